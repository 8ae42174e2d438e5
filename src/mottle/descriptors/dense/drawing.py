"""Draws local descriptors over the picture that they describe."""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.descriptors.dense.points import CELLS, Positions

_SIDE = 768
_MOST_GLYPHS = 16
_FRACTION_BITS = 4
_FRAME, _RAY = (90, 140, 200), (255, 215, 80)


def draw_rays(image: Array, rows: Positions, columns: Positions, rays: Floats) -> Array:
    """A frame at each point, or at some if they are many, with rays from the middles of its 4×4 cells.

    ``rays`` is (rows, columns, 4, 4, rays, 2): rightward and downward lengths, on any scale.
    """
    zoom = _SIDE / max(image.shape)
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    grey = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT if zoom > 1 else cv2.INTER_AREA)
    dimmed = (grey * (0.5 if image.dtype == np.uint8 else 127.5)).astype(np.uint8)
    canvas = cv2.cvtColor(dimmed, cv2.COLOR_GRAY2RGB)

    skip = -(-max(len(rows), len(columns)) // _MOST_GLYPHS)
    side = 0.85 * skip * min(size[0] / len(columns), size[1] / len(rows))
    down, across = (slice(min(skip, len(axis)) // 2, None, skip) for axis in (rows, columns))
    rays = rays[down, across]
    centres = (np.stack(np.meshgrid(columns[across], rows[down]), axis=-1) + 0.5) * zoom
    middles = (np.arange(CELLS) - (CELLS - 1) / 2) * side / CELLS
    starts = centres[:, :, None, None, None] + np.stack(np.meshgrid(middles, middles), axis=-1)[:, :, None]
    longest = np.abs(rays).max(axis=(2, 3, 4, 5), keepdims=True)
    ends = starts + rays / np.where(longest > 0, longest, 1) * (0.6 * side / CELLS)
    frames = centres.reshape(-1, 1, 2) + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2
    lines = np.stack(np.broadcast_arrays(starts, ends), axis=-2).reshape(-1, 2, 2)
    for shapes, colour in ((frames, _FRAME), (lines, _RAY)):
        corners = list(np.rint(shapes * 2**_FRACTION_BITS).astype(np.int32))
        cv2.polylines(canvas, corners, True, colour, 1, cv2.LINE_AA, _FRACTION_BITS)
    return canvas

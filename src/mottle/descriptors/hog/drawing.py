"""The usual picture of HOG: a star of strokes for each cell."""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats

_SIDE = 512
"""Pixels that a small picture's stars should span."""


def stars(cells: Floats, signed: bool) -> Array:
    """Draw (rows, columns, bins) histograms in uint8 grey.

    Strokes run along the edges, at right angles to their gradients. Signed bins get half a stroke each, with
    the brighter side on the left when seen from the cell's centre.
    """
    rows, columns, bins = cells.shape
    side = min(max(_SIDE // max(rows, columns), 9), 64) | 1
    levels = 255 * np.sqrt(cells / (cells.max() or 1))
    canvas = np.zeros((rows, side, columns, side), np.uint8)
    for number in range(bins):
        angle = (number + 0.5) / bins * (2 * np.pi if signed else np.pi)
        reach = (side // 2 - 1) * np.array([-np.sin(angle), np.cos(angle)])
        # OpenCV takes fractional ends as sixteenths of a pixel.
        start, end = (np.rint(16 * (side // 2 + way * reach)).astype(int) for way in (0 if signed else -1, 1))
        stroke = np.zeros((side, side), np.uint8)
        cv2.line(stroke, start.tolist(), end.tolist(), (255,), 1, cv2.LINE_AA, 4)
        lit = levels[:, None, :, None, number] * (stroke[:, None] / np.float32(255))
        np.maximum(canvas, lit.astype(np.uint8), out=canvas)
    return canvas.reshape(rows * side, columns * side)

"""Pictures whose regions are known."""

import numpy as np
import tifffile

from tests.pictures import KINDS, texture


def mosaic(order=(0, 1, 2), side=192, seed=0):
    """Three bands of texture, side by side."""
    return np.hstack([texture(KINDS[kind], seed, (2 * side + 5, side)) for kind in order])


def strokes(values=(1, 2, 3), side=192):
    """Three short strokes in the upper part of each band of a mosaic."""
    marks = np.zeros((2 * side + 5, 3 * side), np.uint8)
    for band, value in enumerate(values):
        for row in (side // 4, side // 2, side):
            marks[row : row + 3, band * side + side // 4 : band * side + 3 * side // 4] = value
    return marks


def bands(labels):
    """The label of each third, which must be nearly pure."""
    thirds = np.array_split(labels, 3, axis=1)
    found = [int(np.bincount(third.ravel()).argmax()) for third in thirds]
    assert all(np.mean(third == label) > 0.85 for third, label in zip(thirds, found, strict=True))
    return found


def tiled(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, tile=(64, 64), compression="zlib", **options)
    return path

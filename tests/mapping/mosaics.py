"""Pictures whose regions are known."""

import numpy as np
import tifffile

from tests.pictures import KINDS, texture


def mosaic(order=(0, 1, 2), side=192, seed=0):
    """Three bands of texture, side by side."""
    return np.hstack([texture(KINDS[kind], seed, (2 * side + 5, side)) for kind in order])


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

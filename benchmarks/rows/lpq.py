"""Decorrelated LPQ histograms with a 7×7 window, beside OpenCV's separable filters and NumPy."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.lpq import LPQ, decorrelation, lpq
from mottle.descriptors.pooling import grid_cells, sliding_cells

_PEER = "OpenCV and NumPy"
_WAVE = np.exp(-2j * np.pi * np.arange(-3, 4) / 7)
_BOX, _COS, _SIN = np.array([np.ones(7), _WAVE.real, _WAVE.imag], np.float32)
_ACROSS = (_COS, _SIN, _BOX, _BOX, _COS, _SIN, _COS, _SIN)
_DOWN = (_BOX, _BOX, _COS, _SIN, _COS, _COS, _SIN, _SIN)
_MIXING = np.eye(8, dtype=np.float32)
_MIXING[4:, 4:] = [[1, 0, 0, -1], [0, 1, 1, 0], [1, 0, 0, 1], [0, 1, -1, 0]]


def _baseline(image: Array) -> Array:
    pixels, products = image.astype(np.float32), np.empty((8, *image.shape), np.float32)
    for product, across, down in zip(products, _ACROSS, _DOWN, strict=True):
        cv2.sepFilter2D(pixels, -1, across, down, dst=product)
    codes = np.zeros(image.size, np.uint8)
    for bit, values in enumerate(decorrelation(7) @ _MIXING @ products.reshape(8, -1)):
        codes |= (values >= 0) * np.uint8(1 << bit)
    counts = cv2.calcHist([codes.reshape(image.shape)[3:-3, 3:-3]], [0], None, [256], [0, 256]).ravel()
    return counts / counts.sum()


def rows() -> Iterator[Row]:
    photo = data.gravel()
    np.testing.assert_allclose(lpq(photo), _baseline(photo), atol=1e-4)
    for size, image in (
        ("32×32", photo[:32, :32].copy()),
        ("200×200", photo[:200, :200].copy()),
        ("12 Mpx", np.tile(photo, (6, 8))[:3000, :4000].copy()),
    ):
        yield Row(f"LPQ, {size}", partial(lpq, image), partial(_baseline, image), _PEER, 2, turns=2)
    tiny = photo.reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    ours = partial(LPQ().describe, tiny, grid_cells((32, 32)))
    yield Row(
        "LPQ, a stack of 32×32",
        ours,
        lambda: [_baseline(each) for each in tiny],
        _PEER,
        2,
        per=(len(tiny), "picture"),
    )
    ours = partial(LPQ().describe, photo[None], sliding_cells(photo.shape, (16, 16), (16, 16)))
    yield Row("LPQ, 16×16 cells", ours, per=(photo.size, "px"))

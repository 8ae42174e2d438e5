"""Blur and Tan-Triggs, beside OpenCV and NumPy."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.rows.color import sized_rows
from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.imageops.blur import blur_reach, blurred
from mottle.imageops.illumination import normalize_light, tan_triggs


def _tan_triggs(image: Array) -> object:
    values = (image / np.float32(255)) ** 0.2
    detail = cv2.GaussianBlur(values, (7, 7), 1) - cv2.GaussianBlur(values, (13, 13), 2)
    detail /= np.mean(np.abs(detail) ** 0.1) ** 10 or 1
    detail /= np.mean(np.minimum(10, np.abs(detail)) ** 0.1) ** 10 or 1
    return cv2.convertScaleAbs(np.tanh(detail / 10), alpha=127.5, beta=127.5)


def rows() -> Iterator[Row]:
    image = cv2.resize(data.camera(), (200, 200))
    for sigma in (0.5, 1, 2, 4):
        side = 2 * blur_reach(sigma) + 1
        sides = partial(blurred, image[None], sigma), partial(cv2.GaussianBlur, image, (side, side), sigma)
        yield Row(f"Blur, sigma {sigma}, 200×200", *sides, "OpenCV", per=(image.size, "px"), turns=3)
    yield from sized_rows(
        "Tan-Triggs", normalize_light, tan_triggs, _tan_triggs, "OpenCV and NumPy", color=False
    )

"""Seven ways to change a test picture, grey or RGB in uint8. They share no code with mottle's augmenter."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


def _warp(pixels: Pixels, degrees: float, zoom: float) -> Pixels:
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    return np.asarray(cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))


def _rounded(levels: NDArray[np.floating]) -> Pixels:
    return np.asarray(np.rint(levels).clip(0, 255), np.uint8)


def _jpeg(pixels: Pixels, quality: int) -> Pixels:
    bgr = np.s_[..., ::-1] if pixels.ndim == 3 else np.s_[...]
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(pixels[bgr]), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))[bgr])


CHANGES: dict[str, Callable[[Pixels, Generator], Pixels]] = {
    "turned": lambda pixels, random: _warp(pixels, random.uniform(0, 360), 1),
    "quarter turn": lambda pixels, _: np.ascontiguousarray(np.rot90(pixels)),
    "enlarged": lambda pixels, _: _warp(pixels, 0, 1.25),
    "blurred": lambda pixels, _: np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1)),
    "noisy": lambda pixels, random: _rounded(pixels + random.normal(0, 5, pixels.shape)),
    "compressed": lambda pixels, _: _jpeg(pixels, 50),
    "darker": lambda pixels, _: _rounded(pixels * np.float32(0.7)),
}

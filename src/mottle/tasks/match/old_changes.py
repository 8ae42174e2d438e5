"""Data augmentation: changes of scale, framing, light and focus that another picture of a thing may show.

Each takes one grey or RGB picture, uint8 or float32 from 0 to 1, and keeps its type. Its size may change.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle.imageops.resize import resized

_CORNER_SHARE = 0.6


def _downscale(factor: float, pixels: Array) -> Array:
    height, width = (max(1, round(side / factor)) for side in pixels.shape[:2])
    return resized(pixels, (height, width))


def _zoom_in(factor: float, pixels: Array) -> Array:
    """Crop the centre and enlarge it to the original size."""
    height, width = pixels.shape[:2]
    middle = center_crop(pixels, max(1, round(height / factor)), max(1, round(width / factor)))
    enlarged = cv2.resize(middle, (width, height), interpolation=cv2.INTER_CUBIC)
    return enlarged if pixels.dtype == np.uint8 else np.asarray(np.clip(enlarged, 0, 1))


def _corner_crop(bottom: bool, right: bool, pixels: Array) -> Array:
    height, width = (max(1, round(side * _CORNER_SHARE)) for side in pixels.shape[:2])
    rows = pixels[-height:] if bottom else pixels[:height]
    return rows[:, -width:] if right else rows[:, :width]


def _adjust_light(pixels: Array, gain: float = 1, gamma: float = 1, warmth: float = 0) -> Array:
    """Apply gamma, then gain, then a colour cast: `warmth` raises red and lowers blue by that share."""
    gains = np.array([1 + warmth, 1, 1 - warmth] if pixels.ndim == 3 else [1], np.float32) * gain
    if pixels.dtype != np.uint8:
        return np.asarray(np.minimum(pixels**gamma * gains, 1))
    curves = np.minimum(np.linspace(0, 1, 256)[:, None, None] ** gamma * gains, 1)
    return cv2.LUT(pixels, np.rint(255 * curves).astype(np.uint8))


def _gaussian_blur(pixels: Array) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), 1.0)


def center_crop(pixels: Array, height: int, width: int) -> Array:
    """A view of the middle of a picture, of at most this height and width."""
    top, left = max(0, pixels.shape[0] - height) // 2, max(0, pixels.shape[1] - width) // 2
    return pixels[top : top + height, left : left + width]


AUGMENTATIONS: tuple[Callable[[Array], Array], ...] = (
    *(partial(rescale, factor) for rescale in (_downscale, _zoom_in) for factor in (2**0.5, 2, 8**0.5)),
    *(partial(_corner_crop, bottom, right) for bottom in (False, True) for right in (False, True)),
    *(partial(_adjust_light, gain=gain) for gain in (0.7, 1.4)),
    *(partial(_adjust_light, gamma=gamma) for gamma in (0.6, 1.6)),
    *(partial(_adjust_light, warmth=warmth) for warmth in (-0.1, 0.1)),
    _gaussian_blur,
)
"""Six scales, four corner crops, six changes of light, and a blur."""

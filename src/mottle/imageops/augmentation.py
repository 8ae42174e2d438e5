"""Data augmentation: random changes of angle, scale, focus, noise and light that another picture of a thing may show.

Each change takes one grey or RGB picture, uint8 or float32 from 0 to 1, and keeps its type. Only a quarter turn
changes its shape. Lengths are in pixels of the size that features are computed at.
"""

import re
from collections.abc import Callable, Iterable
from enum import IntFlag, auto

import cv2
import numpy as np
from numpy.random import Generator

from mottle._core.arrays import Array
from mottle.errors import OptionError, unknown_name
from mottle.imageops.color import as_bytes, as_floats, white_level


class Change(IntFlag):
    """A set of kinds of change. They apply in this order, which is a camera's."""

    MIRROR = auto()
    ROTATE = auto()
    TILT = auto()
    SCALE = auto()
    BLUR = auto()
    BRIGHTNESS = auto()
    COLOR = auto()
    NOISE = auto()
    COMPRESSION = auto()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(kind.name).lower() for kind in self)

    @classmethod
    def named(cls, names: str | Iterable[str]) -> "Change":
        """The kinds in a list, or in a text with commas.

        >>> Change.named("blur, Mirror").names
        ('mirror', 'blur')
        """
        if not isinstance(names, Iterable):
            raise OptionError(f"augment={names!r} is not understood: give auto, none or a list of kinds")
        kinds = cls(0)
        for given in re.split(r"[,+]", names) if isinstance(names, str) else names:
            name = _SYNONYMS.get(name := str(given).strip().lower(), name)
            if name not in EVERY_CHANGE.names:
                raise unknown_name("kind of augmentation", name, ["auto", "none", *EVERY_CHANGE.names])
            kinds |= cls[name.upper()]
        return kinds


EVERY_CHANGE = ~Change(0)
_SYNONYMS = {
    "turn": "rotate",
    "rotation": "rotate",
    "flip": "mirror",
    "colour": "color",
    "jpeg": "compression",
}
_CHANCES = (0.4, 0.7, 0.15, 0.3, 0.2, 0.3, 0.1, 0.2, 0.2)
"""Of each kind in one copy. They are low, so that a copy usually differs in two or three ways and not in all."""

_MAX_TILT_DEGREES = 12
_SCALES = 0.8, 1.35
_BLUR_SIGMAS = 0.5, 1.4
_GAINS, _GAMMAS, _CASTS = (0.62, 1.35), (0.8, 1.25), (0.92, 1.08)
_NOISE_LEVELS = 2, 8
_JPEG_QUALITIES = 30, 85
_LONGEST_WARP = 32_766
"""OpenCV's limit on a side."""


def random_changes(random: Generator, count: int) -> list[Change]:
    """The kinds of change for each of some copies."""
    drawn = random.random((count, len(_CHANCES))) < _CHANCES
    return [Change(bits) for bits in (drawn @ np.array(list(Change))).tolist()]


def augmented(pixels: Array, kinds: Change, random: Generator) -> Array:
    """A contiguous copy of a picture, changed by a random amount of each of these kinds."""
    degrees, zoom = 0.0, 1.0
    if Change.MIRROR in kinds:
        pixels = cv2.flip(pixels, 1)
    if Change.ROTATE in kinds:
        # Quarter turns are exact, so half the copies show no trace of interpolation.
        pixels = np.rot90(pixels, int(random.integers(1, 4)))
        degrees = random.uniform(-90, 90) if random.random() < 0.5 else 0.0
    if Change.TILT in kinds:
        degrees += random.uniform(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES)
    if Change.SCALE in kinds:
        zoom = _log_uniform(random, _SCALES)
    pixels = np.ascontiguousarray(pixels)
    if (degrees or zoom != 1) and max(pixels.shape) <= _LONGEST_WARP:
        pixels = warped(pixels, degrees, zoom, cubic=random.random() < 0.5)
    for kind, change in _PHOTOMETRIC.items():
        if kind in kinds:
            pixels = change(pixels, random)
    return pixels


def warped(pixels: Array, degrees: float, zoom: float, *, cubic: bool = False) -> Array:
    """A picture turned and enlarged about its centre, at the same size, with its border reflected."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    moved = cv2.warpAffine(
        pixels, matrix, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT
    )
    return moved if pixels.dtype == np.uint8 else np.asarray(moved.clip(0, 1))


def relit(pixels: Array, gain: float | Array = 1.0, gamma: float = 1.0) -> Array:
    """A picture under a gamma and then a gain, which is one number or, for RGB, one for each channel."""
    gains = np.atleast_1d(gain).astype(np.float32)
    if pixels.dtype != np.uint8:
        return np.asarray(np.minimum(pixels ** np.float32(gamma) * gains, 1))
    curves = np.minimum(np.linspace(0, 1, 256)[:, None, None] ** gamma * gains, 1)
    return cv2.LUT(pixels, np.rint(255 * curves).astype(np.uint8))


def _blur(pixels: Array, random: Generator) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), random.uniform(*_BLUR_SIGMAS))


def _change_brightness(pixels: Array, random: Generator) -> Array:
    return relit(
        pixels, _log_uniform(random, _GAINS), _log_uniform(random, _GAMMAS) if random.random() < 0.3 else 1
    )


def _cast_color(pixels: Array, random: Generator) -> Array:
    return relit(pixels, random.uniform(*_CASTS, 3)) if pixels.ndim == 3 else pixels


def _add_noise(pixels: Array, random: Generator) -> Array:
    """Gaussian noise, in each channel apart or sometimes the same in all."""
    shape = pixels.shape if pixels.ndim == 2 or random.random() < 0.7 else (*pixels.shape[:2], 1)
    white = white_level(pixels)
    noise = random.standard_normal(shape, np.float32) * np.float32(
        random.uniform(*_NOISE_LEVELS) * white / 255
    )
    noisy = np.clip(pixels + noise, 0, white)
    return np.asarray(np.rint(noisy).astype(np.uint8) if pixels.dtype == np.uint8 else noisy)


def _compress(pixels: Array, random: Generator) -> Array:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*_JPEG_QUALITIES))]
    if max(pixels.shape) > _LONGEST_WARP:
        return pixels
    order = np.s_[..., ::-1] if pixels.ndim == 3 else np.s_[...]  # OpenCV's is BGR.
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(as_bytes(pixels)[order]), quality)[1]
    decoded = np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))[order])
    return decoded if pixels.dtype == np.uint8 else as_floats(decoded)


_PHOTOMETRIC: dict[Change, Callable[[Array, Generator], Array]] = {
    Change.BLUR: _blur,
    Change.BRIGHTNESS: _change_brightness,
    Change.COLOR: _cast_color,
    Change.NOISE: _add_noise,
    Change.COMPRESSION: _compress,
}


def _log_uniform(random: Generator, ends: tuple[float, float]) -> float:
    return float(np.exp(random.uniform(*np.log(ends))))

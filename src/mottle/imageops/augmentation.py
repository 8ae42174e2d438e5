"""Data augmentation: random changes of angle, scale, focus, noise and light that another picture of a thing may show.

Each change takes one picture, grey, RGB or of bands, uint8 or float32 from 0 to 1, and keeps its type. Of the random
ones, only a quarter turn changes its shape. Lengths are in pixels of the size that features are computed at.
"""

import re
from collections.abc import Callable, Iterable
from enum import IntFlag, auto
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from mottle._core.arrays import Array
from mottle.errors import OptionError, unknown_name
from mottle.imageops.color import as_bytes, as_floats, planes_of, white_level
from mottle.imageops.resize import resized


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

_CORNER_SHARE = 0.6


class Amounts(NamedTuple):
    """Chosen amounts of change, which take the place of random ones."""

    mirror: bool = False
    degrees: float | None = None
    zoom: float | None = None
    shrink: float | None = None
    """The picture gets this many times smaller, where a zoom below 1 would reflect its border."""

    corner: int | None = None
    """Only a corner is kept, from 0 to 3 in reading order. That is no kind of change."""

    sigma: float | None = None
    gain: float | None = None
    gamma: float | None = None
    cast: tuple[float, float, float] | None = None
    noise: float | None = None
    """In grey levels."""

    @property
    def kinds(self) -> Change:
        given = {
            Change.MIRROR: self.mirror,
            Change.ROTATE: self.degrees,
            Change.SCALE: self.zoom or self.shrink,
            Change.BLUR: self.sigma,
            Change.BRIGHTNESS: self.gain or self.gamma,
            Change.COLOR: self.cast,
            Change.NOISE: self.noise,
        }
        return Change(sum(kind for kind, amount in given.items() if amount))


_AT_RANDOM = Amounts()


def random_changes(random: Generator, count: int) -> list[Change]:
    """The kinds of change for each of some copies."""
    drawn = random.random((count, len(_CHANCES))) < _CHANCES
    return [Change(bits) for bits in (drawn @ np.array(list(Change))).tolist()]


def augmented(pixels: Array, kinds: Change, random: Generator, chosen: Amounts = _AT_RANDOM) -> Array:
    """A contiguous copy of a picture, changed in each of these kinds by the chosen amount, or else a random one."""
    degrees, zoom = 0.0, 1.0
    if Change.MIRROR in kinds:
        pixels = _by_band(lambda part: cv2.flip(part, 1), pixels)
    if Change.ROTATE in kinds and chosen.degrees:
        pixels, degrees = np.rot90(pixels, int(chosen.degrees // 90)), chosen.degrees % 90
    elif Change.ROTATE in kinds:
        # Quarter turns are exact, so half the copies show no trace of interpolation.
        pixels = np.rot90(pixels, int(random.integers(1, 4)))
        degrees = random.uniform(-90, 90) if random.random() < 0.5 else 0.0
    if Change.TILT in kinds:
        degrees += random.uniform(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES)
    if Change.SCALE in kinds and not chosen.shrink:
        zoom = chosen.zoom or _log_uniform(random, _SCALES)
    pixels = np.ascontiguousarray(pixels)
    if (degrees or zoom != 1) and max(pixels.shape) <= _LONGEST_WARP:
        pixels = warped(pixels, degrees, zoom, cubic=bool(chosen.zoom) or random.random() < 0.5)
    pixels = _reframed(pixels, chosen)
    for kind, change in _PHOTOMETRIC.items():
        if kind in kinds:
            pixels = change(pixels, random, chosen)
    return pixels


def warped(pixels: Array, degrees: float, zoom: float, *, cubic: bool = False) -> Array:
    """A picture turned and enlarged about its centre, at the same size, with its border reflected."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    moved = _by_band(
        lambda part: cv2.warpAffine(
            part, matrix, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT
        ),
        pixels,
    )
    return moved if pixels.dtype == np.uint8 else np.asarray(moved.clip(0, 1))


def relit(pixels: Array, gain: float | Array = 1.0, gamma: float = 1.0) -> Array:
    """A picture under a gamma and then a gain, which is one number or one for each channel."""
    gains = np.atleast_1d(gain).astype(np.float32)
    if pixels.dtype != np.uint8:
        return np.asarray(np.minimum(pixels ** np.float32(gamma) * gains, 1))
    curves = np.minimum(np.linspace(0, 1, 256)[:, None, None] ** gamma * gains, 1)
    tables = np.rint(255 * curves).astype(np.uint8)
    if not _has_bands(pixels):
        return cv2.LUT(pixels, tables)
    each = planes_of(np.broadcast_to(tables, (256, 1, pixels.shape[2])))
    return np.dstack(list(map(cv2.LUT, planes_of(pixels), each)))


def _has_bands(pixels: Array) -> bool:
    return pixels.shape[2:] not in ((), (3,))


def _by_band(change: Callable[[Array], Array], pixels: Array) -> Array:
    """OpenCV takes only a few channels at once."""
    return np.dstack([change(plane) for plane in planes_of(pixels)]) if _has_bands(pixels) else change(pixels)


def _reframed(pixels: Array, chosen: Amounts) -> Array:
    if chosen.shrink:
        height, width = (max(1, round(side / chosen.shrink)) for side in pixels.shape[:2])
        pixels = resized(pixels, (height, width))
    if chosen.corner is not None:
        height, width = (max(1, round(side * _CORNER_SHARE)) for side in pixels.shape[:2])
        rows = pixels[-height:] if chosen.corner // 2 else pixels[:height]
        pixels = rows[:, -width:] if chosen.corner % 2 else rows[:, :width]
    return np.ascontiguousarray(pixels)


def _blur(pixels: Array, random: Generator, chosen: Amounts) -> Array:
    sigma = chosen.sigma or random.uniform(*_BLUR_SIGMAS)
    return _by_band(lambda part: cv2.GaussianBlur(part, (0, 0), sigma), pixels)


def _change_brightness(pixels: Array, random: Generator, chosen: Amounts) -> Array:
    if chosen.gain or chosen.gamma:
        return relit(pixels, chosen.gain or 1, chosen.gamma or 1)
    return relit(
        pixels, _log_uniform(random, _GAINS), _log_uniform(random, _GAMMAS) if random.random() < 0.3 else 1
    )


def _cast_color(pixels: Array, random: Generator, chosen: Amounts) -> Array:
    """Over many bands, a cast is a smooth slope or bend of the spectrum."""
    if pixels.ndim == 2:
        return pixels
    return relit(
        pixels,
        np.interp(np.linspace(0, 2, pixels.shape[2]), range(3), chosen.cast or random.uniform(*_CASTS, 3)),
    )


def _add_noise(pixels: Array, random: Generator, chosen: Amounts) -> Array:
    """Gaussian noise, in each channel apart or sometimes the same in all."""
    shape = pixels.shape if pixels.ndim == 2 or random.random() < 0.7 else (*pixels.shape[:2], 1)
    white = white_level(pixels)
    noise = random.standard_normal(shape, np.float32) * np.float32(
        (chosen.noise or random.uniform(*_NOISE_LEVELS)) * white / 255
    )
    noisy = np.clip(pixels + noise, 0, white)
    return np.asarray(np.rint(noisy).astype(np.uint8) if pixels.dtype == np.uint8 else noisy)


def _compress(pixels: Array, random: Generator, _: Amounts) -> Array:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*_JPEG_QUALITIES))]
    return pixels if max(pixels.shape) > _LONGEST_WARP else _by_band(partial(_through_jpeg, quality), pixels)


def _through_jpeg(quality: list[int], pixels: Array) -> Array:
    order = np.s_[..., ::-1] if pixels.ndim == 3 else np.s_[...]  # OpenCV's is BGR.
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(as_bytes(pixels)[order]), quality)[1]
    decoded = np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))[order])
    return decoded if pixels.dtype == np.uint8 else as_floats(decoded)


_PHOTOMETRIC: dict[Change, Callable[[Array, Generator, Amounts], Array]] = {
    Change.BLUR: _blur,
    Change.BRIGHTNESS: _change_brightness,
    Change.COLOR: _cast_color,
    Change.NOISE: _add_noise,
    Change.COMPRESSION: _compress,
}


def _log_uniform(random: Generator, ends: tuple[float, float]) -> float:
    return float(np.exp(random.uniform(*np.log(ends))))

"""Features for every pixel: blurred colour, gradient size and Hessian eigenvalues by scale, and pooled texture.

Each scale is computed at the coarsest octave of a pyramid that resolves it, and doubled back to the picture's size:

    octave 0    sigma 1, 2 ───────────────────────────────┐
    octave 1    sigma 4 ──────────────────────── double ──┼──  a strip of rows
    octave 2    sigma 8 ────────────── double ── double ──┤
    octave 3    16, texture  double ── double ── double ──┘

Only the blurred planes are held whole. Doubling is linear, so a model may weigh each octave's features where they
lie, and double the sums.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import as_list, checked_switch, require_between, require_choice, require_whole
from mottle._core.arrays import Array, Floats, Range
from mottle._core.threads import cached_property
from mottle._numba.jit import kernel
from mottle.descriptors.texture_energy import BLOCK, BLOCK_OCTAVE, TextureEnergy
from mottle.errors import OptionError, PictureError
from mottle.imageops.blur import blur_reach, blurred
from mottle.imageops.checks import as_array, kernel_ready, unit_stack
from mottle.imageops.color import white_level
from mottle.imageops.octaves import double, halved, shape_at, source_rows

Family: TypeAlias = Literal["intensity", "gradient", "hessian", "texture"]

_FAMILIES: tuple[Family, ...] = get_args(Family)
_SIGMAS, _WINDOWS = (1.0, 2.0, 4.0, 8.0, 16.0), (8.0,)
_KINDS = {"intensity": ["intensity"], "gradient": ["gradient"], "hessian": ["hessian-high", "hessian-low"]}
_RESOLVED = 1.4
"""The least sigma, in an octave's own pixels, at which derivatives hardly depend on where its grid lies."""

_LEAST_POOLING = 1 / 3
"""A narrower Gaussian gives a neighbouring block about 1%, which is not worth a pass over all the texture planes."""

_LARGEST_SIGMA, _MOST_SCALES = 256, 64
_TEXTURE = TextureEnergy()
_COLORS = 3
"""How many of `TextureEnergy`'s values, at their start, are not texture."""

_STRIP_VALUES = 2**19


@dataclass(frozen=True)
class FilterBank:
    """The options of `pixel_features`, which tell the features' names and how to compute them in tiles.

    A tile that starts at a multiple of `period` gives exactly the whole picture's values, except within `reach`
    of where it was cut.

    Attributes:
        sigmas: The Gaussians' standard deviations in pixels, from 0.25 to 256.
        windows: Those of the Gaussians that pool texture, from 2 to 256.
        families: Any of "intensity", "gradient", "hessian" and "texture". They come in that order.

    Examples:
        >>> bank = FilterBank(sigmas=(1, 4), families=("intensity", "gradient"))
        >>> bank.names()
        ['gray-intensity-1', 'gray-gradient-1', 'gray-intensity-4', 'gray-gradient-4']
        >>> bank.reach, bank.period
        (18, 2)
    """

    sigmas: Sequence[float] = _SIGMAS
    windows: Sequence[float] = _WINDOWS
    families: Sequence[Family] = _FAMILIES

    def __post_init__(self) -> None:
        for family in (chosen := as_list(self.families)):
            require_choice("family", family, _FAMILIES)
        sigmas, windows = _scales("sigmas", self.sigmas, 0.25), _scales("windows", self.windows, 2)
        object.__setattr__(self, "families", tuple(family for family in _FAMILIES if family in chosen))
        object.__setattr__(self, "sigmas", sigmas if self._kinds else ())
        object.__setattr__(self, "windows", windows if "texture" in chosen else ())
        if not self.sigmas and not self.windows:
            raise OptionError(
                "no feature is left: give a family with its sigmas, or texture with its windows"
            )

    @property
    def period(self) -> int:
        """Tiles must start at a row and a column that are multiples of this."""
        return 1 << max(octave for octave, _ in self._filters)

    @property
    def reach(self) -> int:
        """How many pixels the features look beyond a pixel: the margin that a tile needs."""
        # Halving, doubling and a pixel's place in its octave's pixel each add up to one of those.
        beyond = [1 << octave for octave, _ in self._filters[: len(self.sigmas)]]
        beyond += [_TEXTURE.margin] * len(self.windows)
        return max(
            ((blur_reach(sigma) + (3 if octave else 0)) << octave) - (2 if octave else 0) + more
            for (octave, sigma), more in zip(self._filters, beyond, strict=True)
        )

    def names(self, channels: int = 1, *, rgb: bool = True) -> list[str]:
        """The name of each feature, such as `lightness-gradient-2` or `o1-slope-45-8`, which ends with its scale.

        Args:
            channels: How many channels the picture has.
            rgb: Whether three channels are red, green and blue, as for `pixel_features`.

        Returns:
            A name for each place on the last axis of `pixel_features`.
        """
        planes = [f"band{n + 1}" for n in range(require_whole("channels", channels, 1, limits.BANDS))]
        planes = (
            ["gray"] if channels == 1 else _TEXTURE.names()[:_COLORS] if rgb and channels == 3 else planes
        )
        names = [
            f"{plane}-{kind}-{sigma:g}" for sigma in self.sigmas for plane in planes for kind in self._kinds
        ]
        return names + [
            f"{name}-{window:g}" for window in self.windows for name in _TEXTURE.names()[_COLORS:]
        ]

    @property
    def _kinds(self) -> list[str]:
        return [kind for family in self.families for kind in _KINDS.get(family, [])]

    @cached_property
    def _filters(self) -> list[tuple[int, float]]:
        """For each sigma and then each window, its octave and the blur that halving and doubling leave to do."""
        filters = []
        for index, sigma in enumerate([*self.sigmas, *self.windows]):
            # Pooled texture is not differentiated, and has many planes, so it is halved as soon as it may be.
            finest = 0 if index < len(self.sigmas) else BLOCK_OCTAVE + (sigma >= 2 * BLOCK)
            octave = max(finest, math.floor(math.log2(sigma / _RESOLVED) + 1e-9))
            blur = math.sqrt(max(0, sigma**2 - (4**octave - 1) / 2)) / 2**octave
            filters.append((octave, 0 if finest and blur < _LEAST_POOLING else blur))
        return filters


def _scales(option: str, values: Any, least: float) -> tuple[float, ...]:
    scales = as_list(values)
    if len(scales) > _MOST_SCALES:
        raise OptionError(f"{option} has {len(scales)} values: give at most {_MOST_SCALES}")
    for scale in scales:
        require_between(option, scale, least, _LARGEST_SIGMA)
    return tuple(map(float, scales))


@dataclass(frozen=True)
class Scale:
    """The features of one sigma or window, at the octave where they are computed."""

    octave: int
    planes: Floats
    """Blurred channels, or pooled texture."""

    sigma: float = 0
    """In the octave's pixels."""

    families: Sequence[Family] = ("intensity",)

    @cached_property
    def length(self) -> int:
        return len(self.planes) * sum(len(_KINDS.get(family, [])) for family in self.families)

    @cached_property
    def _options(self) -> tuple[Any, bool, bool, bool]:
        intensity, gradient, hessian = (family in self.families for family in _KINDS)
        return np.float32(self.sigma), intensity, gradient, hessian

    def fill(self, top: int, out: Floats) -> Floats:
        """Fill a contiguous (`length`, rows, width) array with the octave's rows from `top` on."""
        lines = np.empty((3, out.shape[2] + 2), np.float32)
        _differentiate(self.planes, top, *self._options, lines, out)
        return out


def channel_planes(pixels: Array, *, rgb: bool) -> tuple[Floats, Floats]:
    """The (channels, height, width) planes that are filtered, and the grey one for texture, with white at 1.

    `pixels` are uint8, or float32 from 0 to 1. If `rgb`, three channels become lightness and two opponent colours.
    """
    bands = kernel_ready(pixels).reshape(*pixels.shape[:2], -1)
    planes, white = np.empty((bands.shape[2], *bands.shape[:2]), np.float32), np.float32(white_level(pixels))
    if rgb and len(planes) == 3:
        _opponents(bands.reshape(-1), white, *planes.reshape(3, -1))
        return planes, planes[0]
    np.divide(np.moveaxis(bands, 2, 0), white, out=planes)
    return planes, planes[0] if len(planes) == 1 else sum(planes[1:], planes[0]) / np.float32(len(planes))


def scales_of(bank: FilterBank, planes: Floats, gray: Floats) -> list[Scale]:
    """A bank's scales over `channel_planes`, in the order of its names."""
    pyramid = {0: planes}
    scales = []
    for index, (octave, blur) in enumerate(bank._filters):
        if index == len(bank.sigmas):
            pyramid = {BLOCK_OCTAVE: kernel_ready(_TEXTURE.planes(gray)[_COLORS:])}
        for finer in range(max(pyramid), octave):
            pyramid[finer + 1] = halved(pyramid[finer])
        smooth = blurred(pyramid[octave], blur)
        if index < len(bank.sigmas):
            scales.append(Scale(octave, smooth, bank.sigmas[index] / 2**octave, bank.families))
        else:
            scales.append(Scale(octave, smooth))
    return scales


def feature_strips(
    scales: Sequence[Scale], shape: tuple[int, ...], finest: int = 0
) -> Iterator[tuple[int, Floats]]:
    """Each strip's first row, and its (features, rows, width) planes, which the next strip overwrites.

    They are doubled as far as the octave `finest` of a picture of `shape`.
    """
    height, width = shape_at(shape, finest)
    starts = np.cumsum([0] + [scale.length for scale in scales]).tolist()
    # An even count of rows may crowd a few sets of the processor's cache.
    step = int(max(8, _STRIP_VALUES // (starts[-1] * width))) | 1
    buffer = np.empty(starts[-1] * min(step, height) * width, np.float32)

    def enlarged(scale: Scale, octave: int, rows: range, out: Floats) -> Floats:
        if octave == scale.octave:
            return scale.fill(rows.start, out)
        sources = source_rows(rows, shape_at(shape, octave + 1)[0])
        half = np.empty((len(out), len(sources), (out.shape[2] + 1) // 2), np.float32)
        return double(enlarged(scale, octave + 1, sources, half), rows.start, out)

    for top in range(0, height, step):
        rows = range(top, min(top + step, height))
        strip = buffer[: starts[-1] * len(rows) * width].reshape(-1, len(rows), width)
        for scale, start in zip(scales, starts, strict=False):
            enlarged(scale, finest, rows, strip[start : start + scale.length])
        yield top, strip


def pixel_features(
    image: ArrayLike,
    sigmas: float | Sequence[float] = _SIGMAS,
    *,
    windows: float | Sequence[float] = _WINDOWS,
    families: Family | Sequence[Family] = _FAMILIES,
    rgb: bool = True,
    value_range: Range | None = None,
) -> Floats:
    """Features for every pixel, to train a pixel classifier on. `FilterBank` gives their names and their reach.

    For each sigma and channel: the blurred value, with white at 1; sigma times the gradient's size; and sigma
    squared times the Hessian's higher and lower eigenvalue. Then, for each window, the 69 texture energies and
    pattern shares of the grey picture, or of the bands' mean.

    Args:
        image: (height, width), or (height, width, channels) with any number of channels. The last of four is
            a band, unless it is an alpha that is opaque everywhere.
        sigmas: The Gaussians' standard deviations in pixels, from 0.25 to 256.
        windows: Those of the Gaussians that pool texture, from 2 to 256.
        families: Any of "intensity", "gradient", "hessian" and "texture". They come in that order.
        rgb: Whether three channels are red, green and blue, to be filtered as lightness, red-green and
            yellow-blue. If not, every channel is a band.
        value_range: The values of black and white, if not those of the image's type.

    Returns:
        float32 of shape (height, width, features). By default grey has 89 features, and RGB 129.

    Examples:
        >>> ramp = np.tile(np.arange(21) / 20, (5, 1))
        >>> pixel_features(ramp, 2, families=["intensity", "gradient"])[2, 10].round(3)
        array([0.5, 0.1], dtype=float32)
    """
    bank, pixels = FilterBank(as_list(sigmas), as_list(windows), as_list(families)), as_array(image, "image")
    rgb, channels = checked_switch("rgb", rgb), math.prod(pixels.shape[2:])
    if pixels.ndim not in (2, 3) or not pixels.size or channels > limits.BANDS:
        raise PictureError(
            f"the image has shape {pixels.shape}: give one picture, as (height, width) or with "
            f"1 to {limits.BANDS} channels last"
        )
    if rgb and channels == 4 and _is_opaque(pixels[..., 3]):
        pixels, channels = pixels[..., :3], 3
    shape = (*pixels.shape[:2], len(bank.names(channels)))
    require_feature_memory(shape)
    unit = unit_stack(pixels.reshape(len(pixels), -1), color=None, value_range=value_range)
    scales = scales_of(bank, *channel_planes(unit.reshape(pixels.shape), rgb=rgb))
    features = np.empty(shape, np.float32)
    for top, strip in feature_strips(scales, shape):
        interleave(strip, features[top : top + strip.shape[1]])
    return features


def _is_opaque(alpha: Array) -> bool:
    white = 65535 if alpha.dtype.char == "H" else 255 if alpha.dtype.kind in "iu" else 1
    return bool(alpha[0, 0] == white and (alpha == white).all())


def require_feature_memory(shape: tuple[int, ...]) -> None:
    """Refuse float32 features of a shape that would not fit in memory."""
    if (size := 4 * math.prod(shape)) > limits.MATRIX_BYTES:
        raise PictureError(
            f"features of shape {shape} would take {size / 2**30:,.0f} GiB, and the limit is "
            f"{limits.MATRIX_BYTES >> 30}: work in tiles, or ask for fewer scales"
        )


def interleave(planes: Floats, out: Floats) -> None:
    """Copy (n, rows, width) planes into a contiguous (rows, width, n) array. OpenCV is faster at this than NumPy."""
    cv2.transpose(planes.reshape(len(planes), -1), out.reshape(-1, len(planes)))


@kernel
def _opponents(pixels: Array, white: Any, lightness: Floats, red_green: Floats, yellow_blue: Floats) -> None:
    for x in range(len(lightness)):
        red, green, blue = (
            np.float32(pixels[3 * x]),
            np.float32(pixels[3 * x + 1]),
            np.float32(pixels[3 * x + 2]),
        )
        red, green, blue = red / white, green / white, blue / white
        lightness[x] = green + np.float32(0.299) * (red - green) + np.float32(0.114) * (blue - green)
        red_green[x], yellow_blue[x] = red - green, (red + green) * np.float32(0.5) - blue


@kernel
def _differentiate(
    planes: Floats,
    top: int,
    sigma: Any,
    intensity: bool,
    gradient: bool,
    hessian: bool,
    lines: Floats,
    out: Floats,
) -> None:
    height, width = planes.shape[1:]
    half, kinds = np.float32(0.5), len(out) // len(planes)
    slope_gain, curve_gain = sigma * half, sigma * sigma * half
    for plane in range(len(planes)):
        for y in range(out.shape[1]):
            at = plane * kinds
            if intensity:
                source, values = planes[plane, top + y], out[at, y]
                for x in range(width):
                    values[x] = source[x]
                at += 1
            if not (gradient or hessian):
                continue
            for n in range(2 if y else 0, 3):  # Three rows take turns, each with its ends repeated.
                source, line = planes[plane, min(max(top + y + n - 1, 0), height - 1)], lines[(y + n) % 3]
                for x in range(width):
                    line[x + 1] = source[x]
                line[0], line[width + 1] = source[0], source[width - 1]
            above, row, below = lines[y % 3], lines[(y + 1) % 3], lines[(y + 2) % 3]
            if gradient:
                values = out[at, y]
                for x in range(width):
                    across, down = row[x + 2] - row[x], below[x + 1] - above[x + 1]
                    values[x] = np.sqrt(across * across + down * down) * slope_gain
                at += 1
            if hessian:
                high, low = out[at, y], out[at + 1, y]
                for x in range(width):
                    twice = row[x + 1] + row[x + 1]
                    across, down = (row[x] + row[x + 2]) - twice, (above[x + 1] + below[x + 1]) - twice
                    twist = ((below[x + 2] - below[x]) - (above[x + 2] - above[x])) * half
                    spread = np.sqrt((across - down) * (across - down) + twist * twist)
                    high[x], low[x] = (
                        (across + down + spread) * curve_gain,
                        (across + down - spread) * curve_gain,
                    )

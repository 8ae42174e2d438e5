"""Bit depth: choosing black and white for pictures of more than 8 bits, and scaling them to 0..1.

`Depth` scales one picture. Where no range is stated, `robust_range` surveys each picture of a set and `learn_ranges`
chooses one range for them all, so that differences in brightness between pictures survive. A picture of several bands
has a range for each, even at 8 bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from mottle._core.arguments import checked_range, require_between
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._core.limits import BANDS
from mottle._core.tags import stored
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.band_scales import BandScale, composite, composite_colors, scaled_bands, usual_ranges
from mottle.features.ranges import (
    FLOAT_SLACK,
    RobustRange,
    dtype_range,
    ends_of_set,
    exact_uint8,
    learn_ranges,
    original_uint8,
    robust_range,
)
from mottle.imageops.checks import rescaled
from mottle.imageops.color import as_bytes
from mottle.images.bands import EVERY_BAND, ORDINARY, BandChoice, BandList, Bands, Color
from mottle.images.decode import Picture, read_picture
from mottle.images.no_data import patched, without_gaps
from mottle.images.sources import Source

_MOST_CLIPPED = 0.25
"""The share of a picture that may lie farther out before its range is taken to be wrong."""

_FAR_OUT, _FLAT_BANDS = 4, 1 / 200
"""In spans of a band's range: the distance from its middle that is far out, and the variation that is flat."""


class RangeNeededError(Exception):
    """A deep picture states no range, and the set it belongs to has not been surveyed yet."""


class BandsNeededError(RangeNeededError):
    """A picture has bands, or some were chosen, and the set it belongs to has not been surveyed yet."""


class Survey(NamedTuple):
    """What one picture, or the crops of one slide, add to a set's ranges."""

    bands: Bands | None
    ranges: list[RobustRange]
    """One for each band. For an ordinary picture one for all, or none if it needs no range."""

    usual: Floats | None = None
    """The `usual_ranges` of a picture with bands."""

    @classmethod
    def of(cls, pixels: Array, stated: Range | None, bands: Bands | None, missing: Mask | None) -> "Survey":
        if missing is not None:
            samples = without_gaps(np.atleast_3d(pixels), masked=missing, plain=False)[0]
            pixels = samples.reshape(pixels.shape)
        if bands and not bands.plain:
            known = pixels if missing is None else pixels[~missing][None]
            return cls(
                bands,
                [robust_range(plane.copy()) for plane in np.moveaxis(pixels, 2, 0)],
                usual_ranges(known),
            )
        is_deep = pixels.dtype != np.uint8 and stated is None and original_uint8(pixels) is None
        return cls(bands, [robust_range(pixels)] if is_deep else [])


@stored("depth")
@dataclass(frozen=True)
class Depth:
    """Which bands are read, and which values are black and white in those and in pictures deeper than 8 bits.

    The user's range comes first, then the file's own, then the one learnt from a set, then the type's.
    An 8-bit picture that was only widened shows the type's range by its values, and needs no set.
    """

    given: Range | None = None
    learnt: dict[str, Range] | None = field(default=None, hash=False)
    """By the name of the pixel type. None until a set has been surveyed."""

    bands: BandChoice = EVERY_BAND
    scales: tuple[BandScale, ...] = ()
    """One for each of the bands, once they have been surveyed."""

    patches: bool = field(default=False, compare=False)
    """Whether a whole picture's no-data is filled with copies of its data. It is in all but older files."""

    composites: bool = field(default=False, metadata={"stored": False})
    """Whether `scaled` gives each picture with bands as its own composite."""

    def __post_init__(self) -> None:
        for low, high in filter(None, [self.given, *(self.learnt or {}).values()]):
            if not -np.inf < low < high < np.inf:
                raise OptionError(f"the range {low} to {high} is empty: give black, then white, as in 0 4095")
        require_between("the number of bands", len(self.bands.names), 0, BANDS)
        is_sound = all(
            each.black < each.white and each.shown_black < each.shown_white for each in self.scales
        )
        if not is_sound or (self.learnt is not None and len(self.scales) != self.bands.count):
            raise ValueError("its ranges do not match its bands")

    @classmethod
    def of_picture(cls, picture: Picture) -> "Depth":
        """A range learnt from one picture alone."""
        if picture.has_bands:
            found = picture.bands and picture.bands._replace(has_alpha=False)
            return cls().surveyed([Survey.of(picture.pixels, None, found, picture.missing)])
        return cls(learnt=learn_ranges([robust_range(picture.pixels)], slides=True))

    def with_range(self, value_range: Range | None) -> "Depth":
        return self if value_range is None else replace(self, given=checked_range(value_range))

    def with_bands(self, bands: BandList | BandChoice | None) -> "Depth":
        return self if bands is None else replace(self, bands=self.bands.overridden(bands))

    def with_default_range(self) -> "Depth":
        """A copy that falls back on the type's range, where this one would raise `RangeNeededError`."""
        return self if self.learnt is not None else replace(self, learnt={})

    def surveyed(self, surveys: Sequence[Survey], *, slides: bool = False) -> "Depth":
        """A copy with the bands that most of a set have, unless they are settled already, and with their ranges."""
        choice = self.bands if self.bands.names else self.bands.settled([each.bands for each in surveys])
        if not choice.count:
            ordinary = (each.ranges for each in surveys if each.usual is None)
            choice = choice if choice.names else choice._replace(plain=False)
            return replace(self, learnt=learn_ranges(chain(*ordinary), slides=slides), bands=choice)
        ranges, usual = [], []
        colors: list[Color] = []
        for bands, own, levels in surveys:
            if bands and levels is not None and (order := choice.order_in(bands.names)):
                ranges.append([own[index] for index in order])
                usual.append(levels[order])
                colors = colors or composite_colors(bands)[order].tolist()
        if not ranges:
            raise DataError("found no usable picture: no part that was read has any data")
        shown = np.column_stack(
            [np.quantile(np.array(usual)[..., end], 0.1 + 0.8 * end, axis=0) for end in (0, 1)]
        )
        scales = []
        for band, levels, color in zip(zip(*ranges, strict=True), shown.tolist(), colors, strict=True):
            # A band that one picture lacks is all zero there.
            ends = [(low, high) for _, low, high in band if low or high] or [(0.0, 0.0)]
            dtype = np.result_type(*{kind for kind, *_ in band})
            scales.append(BandScale.of(ends_of_set(dtype.name, ends, slides), levels, color, dtype))
        return replace(self, learnt={}, bands=choice, scales=tuple(scales))

    @property
    def wanted(self) -> BandChoice:
        """The bands to ask of a picture. A set that was surveyed and had none was of ordinary pictures."""
        if self.learnt is None or self.bands.names or self.composites:
            return self.bands
        return self.bands._replace(plain=True) if self.bands.chosen else ORDINARY

    def read(self, source: Source, least_side: int | None = None, data: bytes | None = None) -> Picture:
        """A picture with the bands that `scaled` takes."""
        return read_picture(source, least_side=least_side, bands=self.wanted, data=data)

    def display(self, scaled: Array) -> Array:
        """Scaled pixels as uint8 grey or RGB. Bands give a composite, in which no pixel depends on another."""
        if not self.scales:
            return as_bytes(scaled)
        return composite(scaled, self.scales, self._band_ranges(scaled.dtype))

    def scaled(self, picture: Picture) -> Array:
        """The pixels as uint8, or as float32 from 0 to 1 if 8 bits cannot hold them."""
        if picture.bands is None:
            pixels = self._scaled_ordinary(picture)
        elif self.learnt is None:
            raise BandsNeededError
        elif picture.bands.plain:
            pixels = self._scaled_ordinary(picture)
        elif self.composites:
            own = replace(Depth.of_picture(picture), given=self.given)
            pixels = own.display(own.scaled(picture))
        else:
            pixels = self._scaled_bands(picture.pixels, lenient=self.given is not None)
        return pixels if picture.missing is None or not self.patches else patched(pixels, picture.missing)

    def _band_ranges(self, dtype: np.dtype) -> list[Range]:
        given = None if dtype == np.uint8 else self.given
        return [given or (scale.black, scale.white) for scale in self.scales]

    def _scaled_bands(self, pixels: Array, *, lenient: bool) -> Array:
        ranges = self._band_ranges(pixels.dtype)
        unit = scaled_bands(pixels, ranges)
        ends = min(ranges)[0], max(white for _, white in ranges)
        if not lenient and _in_other_units(pixels, unit, ends[1]):
            raise _range_error(pixels, "do not suit", ends)
        np.clip(unit, 0, 1, out=unit)
        return as_bytes(unit) if pixels.dtype == np.uint8 else unit

    def _scaled_ordinary(self, picture: Picture) -> Array:
        pixels = picture.pixels
        if pixels.dtype == np.uint8 and picture.value_range is None:
            return pixels
        if not (self.given or picture.value_range):
            levels = original_uint8(pixels)
            # One or two values may lie on the 8-bit steps by chance.
            if levels is not None and ((levels > levels.min()) & (levels < levels.max())).any():
                return levels
        unit = self._to_unit(pixels, picture.value_range, lenient=self.given is not None)
        ends = self._range(pixels.dtype, picture.value_range)
        if self._would_be_flat(picture, ends):
            raise _range_error(pixels, "would all be one shade in", ends)
        levels = exact_uint8(unit, pixels.dtype, ends)
        return unit if levels is None else levels

    def underfills_range(self, picture: Picture, scaled: Array) -> bool:
        """Whether a picture fills little of a range that only its type gave, as 12 bits in 16 do."""
        if scaled.dtype == np.uint8 or picture.has_bands or not self._uses_dtype_range(picture):
            return False
        _, low, high = robust_range(picture.pixels)
        return max(-low, high) < dtype_range(picture.pixels.dtype)[1] / 8

    def _uses_dtype_range(self, picture: Picture) -> bool:
        """Whether nothing but its type gives a picture's range."""
        return not (self.given or picture.value_range or picture.pixels.dtype.name in (self.learnt or {}))

    def _would_be_flat(self, picture: Picture, ends: Range) -> bool:
        """Whether a picture of 32 bits or more would be flat in its type's range even at 16 bits."""
        if picture.pixels.dtype.itemsize < 4 or not self._uses_dtype_range(picture):
            return False
        _, low, high = robust_range(picture.pixels)
        # Floats that are nearly equal, but not tiny, are a flat picture with errors of rounding.
        size = max(-low, high) if picture.pixels.dtype.kind == "f" else high - low
        return low < high and size < (ends[1] - ends[0]) / 2**16

    def scaled_tile(self, pixels: Array, stated: Range | None) -> Array:
        """Like `scaled`, but a pixel's value never depends on the others, so that all tiles of a slide agree."""
        if self.scales:
            return self._scaled_bands(pixels, lenient=True)
        if pixels.dtype == np.uint8 and stated is None:
            return pixels
        return self._to_unit(
            pixels, stated, lenient=self.given is not None or pixels.dtype.name in (self.learnt or {})
        )

    def _to_unit(self, pixels: Array, stated: Range | None, *, lenient: bool) -> Array:
        ends = self._range(pixels.dtype, stated)
        unit = rescaled(pixels, *ends)
        if unit.min() < 0 or unit.max() > 1:
            if not lenient and np.mean(np.abs(unit - 0.5) > 0.5 + FLOAT_SLACK) > _MOST_CLIPPED:
                raise _range_error(pixels, "lie far outside", ends)
            np.clip(unit, 0, 1, out=unit)
        return unit

    def _range(self, dtype: np.dtype, stated: Range | None) -> Range:
        stated = stated if dtype == np.uint8 else self.given or stated
        if stated:
            return stated
        if self.learnt is None:
            raise RangeNeededError
        return self.learnt.get(dtype.name) or dtype_range(dtype)


def _in_other_units(pixels: Array, unit: Floats, white: float) -> bool:
    """Whether bands that scale to ``unit`` plainly do not belong to ranges that end at ``white``."""
    sample = unit[:: 1 + len(unit) // 32].reshape(-1, unit.shape[2])
    # One band may well be brighter than any seen, but not most of them.
    is_out = np.mean(np.abs(sample - 0.5) > _FAR_OUT, axis=0) > 1 - _MOST_CLIPPED
    if is_out.mean() > 0.5:
        return True
    if not 0 < np.ptp(sample.clip(-_FAR_OUT, _FAR_OUT), axis=0).max() < _FLAT_BANDS:
        return False
    # An empty field or calm water is flat too, but it is not below black, nor 0..1 or bytes among far higher values.
    type_white = dtype_range(pixels.dtype)[1] * (1 + FLOAT_SLACK)
    return bool(sample.max() < 0 or pixels.max() <= type_white < white / 2)


def _range_error(pixels: Array, fault: str, ends: Range) -> PictureError:
    return PictureError(
        f"its values, {pixels.min():g} to {pixels.max():g}, {fault} the range {ends[0]:.10g} to "
        f"{ends[1]:.10g}: state black and white with --range (value_range in Python)"
    )

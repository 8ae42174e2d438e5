"""Reads the first page of a TIFF at its own depth."""

from math import prod
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from mottle.arrays import Array
from mottle.errors import PictureError
from mottle.images.faults import CUT_SHORT
from mottle.images.pixels import (
    ORIENTATION_TAG,
    Decoded,
    from_cmyk,
    not_flat,
    over_white,
    require_size,
    standard_type,
    to_eight_bits,
    upright,
    white_of,
)

_COLOUR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read_tiff(path: Path) -> Decoded:
    """Grey or RGB pixels. Later pages are passed over, unless the file says that they form a stack."""
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        _require_readable(tiff, page)
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        pixels, value_range = shown(page, samples)
        return Decoded(upright(pixels, page.tags.valueof(ORIENTATION_TAG)), value_range)


def _require_readable(tiff: TiffFile, page: TiffPage) -> None:
    require_size(page.imagewidth, page.imagelength)
    require_flat(tiff, page)
    require_segments(page)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=0) > tiff.filehandle.size:
        raise PictureError(CUT_SHORT)


def require_segments(page: TiffPage) -> None:
    """Refuse a page that lists fewer strips or tiles than its size needs, which tifffile would fill with black."""
    if min(len(page.dataoffsets), len(page.databytecounts)) < prod(page.chunked):
        raise PictureError("its table of tiles or strips is cut short or damaged; copy or download it again")


def require_flat(tiff: TiffFile, page: TiffPage) -> None:
    """Refuse a page that is not one grey or colour picture."""
    if page.is_tiled:
        require_size(page.tilewidth, page.tilelength * page.tiledepth)
    if page.photometric not in _COLOUR_CHANNELS:
        space = getattr(page.photometric, "name", page.photometric)
        raise PictureError(f"its colour space, {space}, is not supported; save it as RGB or grey")
    extra = page.samplesperpixel - _COLOUR_CHANNELS[page.photometric]
    if page.imagedepth > 1 or not 0 <= extra <= 1:
        raise not_flat(page.shape)
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped:
        series = tiff.series[0]
        if any(size > 1 and axis not in "TYXS" for axis, size in zip(series.axes, series.shape, strict=True)):
            raise not_flat(series.shape)


def shown(
    page: TiffPage, samples: Array, peak: int | None = None
) -> tuple[Array, tuple[float, float] | None]:
    """The colours and range of (h, w, samples) values. For a part of a page, ``peak`` is the page's highest."""
    channels = _COLOUR_CHANNELS[page.photometric]
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _palette(page)[samples[..., 0].astype(np.intp)], None
    samples, value_range = _levels(page, samples, peak)
    colour, alpha = samples[..., :channels], samples[..., channels:]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        unbounded = value_range is None and colour.dtype.kind != "f"
        colour = ~colour if unbounded else colour.dtype.type(white_of(colour, value_range)) - colour
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        colour = from_cmyk(colour, value_range)
    elif page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (
        COMPRESSION.JPEG,
        COMPRESSION.OJPEG,
    ):
        from PIL import Image

        size = (colour.shape[1], colour.shape[0])
        if colour.dtype != np.uint8:
            raise PictureError("YCbCr of more than 8 bits is not supported; save it as RGB")
        colour = np.asarray(Image.frombytes("YCbCr", size, colour.tobytes()).convert("RGB"))
    if alpha.size and page.extrasamples and page.extrasamples[0] in _ALPHAS:
        premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
        colour = over_white(colour, alpha, value_range, premultiplied=premultiplied)
    return colour, value_range


def _palette(page: TiffPage) -> Array:
    if page.colormap is None:
        raise PictureError("its palette is missing; save it again")
    colours = page.colormap.T
    # The standard asks for 16-bit entries, but some programs write 8.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _levels(page: TiffPage, samples: Array, peak: int | None) -> tuple[Array, tuple[float, float] | None]:
    """Samples of a standard type, and their range if the file says that they do not fill it."""
    bits = page.bitspersample
    if samples.dtype.kind != "u" or not isinstance(bits, int):
        return standard_type(samples), None
    highest = 2**bits - 1
    if bits <= 8:
        return (samples if bits == 8 else to_eight_bits(samples, highest)), None
    stated = int(np.max(page.tags.valueof("MaxSampleValue", highest)))
    # Some programs store this one picture's maximum there, so only a whole number of bits is believed.
    believable = 255 <= stated < highest and (stated + 1).bit_count() == 1
    if believable and (samples.max() if peak is None else peak) <= stated:
        highest = stated
    return standard_type(samples), None if highest == white_of(samples) else (0.0, float(highest))

"""Reads the first page of a TIFF at its own depth."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np
from imagecodecs import tiff_decode
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.images.codecs.direct import CODESTREAM, jpeg2000_header
from mottle.images.codecs.formats import CUT_SHORT, identify
from mottle.images.codecs.photometric import (
    ORIENTATION_TAG,
    Decoded,
    composited,
    from_cmyk,
    from_ycbcr,
    full_scale,
    require_size,
    stack_error,
    standard_type,
    to_eight_bits,
    upright,
)
from mottle.images.codecs.pillow import read_with_pillow

_COLOR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_YCBCR_JPEG2000S = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG_2000_LOSSY)
_JPEG2000S = (*_YCBCR_JPEG2000S, COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG2000)
_HEAD_BYTES = 64


def read_tiff(path: Path) -> Decoded:
    """Grey or RGB pixels. Later pages are passed over, unless the file says that they form a stack."""
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        correct_tags(page)
        _require_readable(tiff, page)
        if needs_libtiff(page):
            return _read_with_libtiff(page, path.read_bytes())
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        pixels, value_range = to_display_colors(page, samples, whole=True)
        return Decoded(upright(pixels, page.tags.valueof(ORIENTATION_TAG)), value_range)


def correct_tags(page: TiffPage) -> None:
    """Make a page's photometric interpretation say what its decoded samples are. Call it before decoding."""
    if page.samplesperpixel < 3:
        return
    if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 3 and not has_alpha(page):
        page.photometric = PHOTOMETRIC.RGB  # As GDAL writes colour of more than 8 bits.
    elif page.compression in _JPEG2000S and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        page.subsampling = (1, 1)  # The codec undoes its own.
        if page.samplesperpixel == 3 and page.planarconfig == PLANARCONFIG.CONTIG:
            page.photometric = PHOTOMETRIC.YCBCR if _decodes_to_ycbcr(page) else PHOTOMETRIC.RGB
            page.nodata = gray_samples(page, page.nodata)  # type: ignore[assignment]


def gray_samples(page: TiffPage, level: float) -> Array:
    """The samples of a grey pixel, to stand for a tile that the writer left out."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG2000S:
        return np.array([level, *[2 ** (page.bitspersample - 1)] * 2])
    return np.array(level)


def _decodes_to_ycbcr(page: TiffPage) -> bool:
    """Aperio (compression 33003) and libvips (33004) store YCbCr under a tag that says RGB.

    The codec converts it only where it is subsampled. Bio-Formats uses the same two numbers for RGB, but in
    JP2 boxes, which name their own colour space.
    """
    if not (page.compression in _YCBCR_JPEG2000S or page.photometric == PHOTOMETRIC.YCBCR):
        return False
    for head in _segment_heads(page):
        if head.startswith(CODESTREAM) and len(head) == _HEAD_BYTES:
            return not jpeg2000_header(head).subsampled
        if identify(head) == "jpeg2000":
            break
    return page.photometric == PHOTOMETRIC.YCBCR


def _segment_heads(page: TiffPage) -> Iterator[bytes]:
    """The first bytes of each tile or strip that is present, from the last one back."""
    for offset, count in zip(page.dataoffsets[::-1], page.databytecounts[::-1], strict=False):
        if offset and count:
            page.parent.filehandle.seek(offset)
            yield page.parent.filehandle.read(_HEAD_BYTES)


def has_alpha(page: TiffPage) -> bool:
    """Whether the first sample after the colours is transparency."""
    return bool(page.extrasamples) and page.extrasamples[0] in _ALPHAS


def needs_libtiff(page: TiffPage) -> bool:
    """Whether tifffile cannot decode a page: Lab, subsampled YCbCr, or old-style JPEG with its tables apart."""
    if page.compression == COMPRESSION.OJPEG:
        return identify(next(_segment_heads(page), b"")) != "jpeg"
    is_upsampled = page.compression in _JPEGS and page.planarconfig == PLANARCONFIG.CONTIG
    is_subsampled = page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled
    return page.photometric == PHOTOMETRIC.CIELAB or (is_subsampled and not is_upsampled)


def _read_with_libtiff(page: TiffPage, data: bytes) -> Decoded:
    """Only Pillow's libtiff has old-style JPEG, but Pillow bypasses it for uncompressed YCbCr."""
    if page.compression == COMPRESSION.OJPEG or page.photometric == PHOTOMETRIC.CIELAB:
        return read_with_pillow(data, "tiff", None)
    if page.compression not in _JPEGS:
        # libtiff would carry on past a strip that does not decompress, where these raise.
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True):
            TIFF.DECOMPRESSORS[page.compression](data[offset : offset + count])
    orientation = page.tags.valueof(ORIENTATION_TAG)
    # libtiff mirrors for orientations 5 to 8 as it does for 1 to 4, and never transposes.
    mirrored = orientation - 4 if orientation in (5, 6, 7, 8) else orientation
    return Decoded(upright(upright(tiff_decode(data, asrgb=True)[..., :3], mirrored), orientation))


def _require_readable(tiff: TiffFile, page: TiffPage) -> None:
    require_size(page.imagewidth, page.imagelength)
    require_flat(tiff, page)
    if page.compression != COMPRESSION.OJPEG:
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
    if page.photometric not in _COLOR_CHANNELS:
        space = getattr(page.photometric, "name", page.photometric)
        raise PictureError(f"its colour space, {space}, is not supported; save it as RGB or grey")
    extra = page.samplesperpixel - _COLOR_CHANNELS[page.photometric]
    if page.imagedepth > 1 or not 0 <= extra <= 1:
        raise stack_error(page.shape)
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped:
        series = tiff.series[0]
        if any(size > 1 and axis not in "TYXS" for axis, size in zip(series.axes, series.shape, strict=True)):
            raise stack_error(series.shape)


def to_display_colors(
    page: TiffPage, samples: Array, peak: int | None = None, *, whole: bool = False
) -> tuple[Array, tuple[float, float] | None]:
    """The colours and range of (h, w, samples) values. For a part of a page, ``peak`` is the page's highest."""
    channels = _COLOR_CHANNELS[page.photometric]
    if page.photometric == PHOTOMETRIC.PALETTE:
        color, value_range = _palette(page)[samples[..., 0].astype(np.intp)], None
        alpha = to_eight_bits(samples[..., 1:].astype(np.intp), 2**page.bitspersample - 1)
    else:
        samples, value_range = _standard_samples(page, samples, peak)
        color, alpha = samples[..., :channels], samples[..., channels:]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        unbounded = value_range is None and color.dtype.kind != "f"
        color = ~color if unbounded else color.dtype.type(full_scale(color, value_range)) - color
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        color = from_cmyk(color, value_range)
    elif page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
        color = from_ycbcr(color)
    if alpha.size and has_alpha(page):
        premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
        color = composited(color, alpha, value_range, premultiplied=premultiplied, whole=whole)
    return color, value_range


def _palette(page: TiffPage) -> Array:
    if page.colormap is None:
        raise PictureError("its palette is missing; save it again")
    colors = page.colormap.T
    # The standard asks for 16-bit entries, but some programs write 8.
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)


def _standard_samples(
    page: TiffPage, samples: Array, peak: int | None
) -> tuple[Array, tuple[float, float] | None]:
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
    return standard_type(samples), None if highest == full_scale(samples) else (0.0, float(highest))

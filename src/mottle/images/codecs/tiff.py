"""Reads the first picture of a TIFF at its own depth."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from math import prod
from pathlib import Path
from struct import unpack

import numpy as np
from imagecodecs import tiff_decode
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from mottle._core.arrays import Array, Mask, Range
from mottle.errors import PictureError
from mottle.images.bands import ORDINARY, BandChoice, BandLayout, is_plainly_picture, select_bands, take_bands
from mottle.images.codecs.direct import CODESTREAM, jpeg2000_header
from mottle.images.codecs.formats import CUT_SHORT, identify
from mottle.images.codecs.photometric import (
    ORIENTATION_TAG,
    Decoded,
    composited,
    from_cmyk,
    from_samples,
    from_ycbcr,
    full_scale,
    require_size,
    stack_error,
    standard_type,
    to_eight_bits,
    upright,
)
from mottle.images.codecs.pillow import read_with_pillow
from mottle.images.codecs.pixel_size import tiff_microns
from mottle.images.codecs.tiff_bands import (
    ALPHAS,
    band_layout,
    channel_series,
    is_georeferenced,
    mask_pages,
    no_data_value,
)
from mottle.images.no_data import usual_values, without_gaps
from mottle.images.sources import has_bands_last

_COLOR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_JPEGS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_YCBCR_JPEG2000S = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG_2000_LOSSY)
_JPEG2000S = (*_YCBCR_JPEG2000S, COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG2000)
_DESCRIPTION_TAG = 270
_HEAD_BYTES = 64
_PROBED_FOR_ALPHA = 3


def read_tiff(path: Path, choice: BandChoice = ORDINARY) -> Decoded:
    """The chosen bands. Later pages are passed over, unless the file says that they are channels or a stack."""
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        if is_band_array(tiff):
            return from_samples(tiff.series[0].asarray(maxworkers=1), choice)
        correct_tags(page)
        _require_readable(tiff, page)
        microns = tiff_microns(tiff)
        if needs_libtiff(page):
            pixels = _read_with_libtiff(page, path.read_bytes()).pixels
            return from_samples(pixels, choice, from_file=True)._replace(microns_per_pixel=microns)
        samples = _all_samples(tiff, page)
        converter = SampleConverter(tiff, choice, lambda: [samples])
        mask = mask_pages(tiff).get(samples.shape[:2])
        masked = None if mask is None else mask.asarray(maxworkers=1) == 0
        wanted = take_bands(samples, converter.wanted)
        pixels, value_range, missing = converter.convert(page, wanted, masked, whole=True)
        turn = partial(upright, orientation=page.tags.valueof(ORIENTATION_TAG))
        missing = None if missing is None else turn(missing)
        return Decoded(turn(pixels), value_range, 1.0, converter.bands, missing, microns)


def is_band_array(tiff: TiffFile) -> bool:
    """Whether tifffile was given a (height, width, bands) array, and for want of axes wrote each row as a page."""
    if not tiff.is_shaped or tiff.pages.first.samplesperpixel > 1 or tiff.series[0].axes != "QYX":
        return False
    height, width, bands = tiff.series[0].shape
    if is_one := has_bands_last([(height, width, bands)]) and bands < min(height, width):
        require_size(width, height, bands)
    return is_one


def _all_samples(tiff: TiffFile, page: TiffPage) -> Array:
    """(height, width, samples or channels)."""
    if series := channel_series(tiff):
        planes = series.asarray(maxworkers=1).reshape(-1, page.imagelength, page.imagewidth, 1)
    else:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return np.asarray(np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1))


class SampleConverter:
    """Turns a TIFF's samples into the chosen bands, in the same way for every tile and level.

    ``probe`` gives all the samples of some parts of the picture. It is called only if they are needed.
    """

    def __init__(self, tiff: TiffFile, choice: BandChoice, probe: Callable[[], Iterable[Array]]) -> None:
        page, layout = tiff.pages.first, band_layout(tiff)
        alpha = layout.alpha if layout else None
        in_color = _COLOR_CHANNELS[page.photometric] > 1 or page.photometric == PHOTOMETRIC.PALETTE
        self.bands = select_bands(
            layout or BandLayout.of_ordinary(3 if in_color else 1),
            choice,
            lambda: any(is_plainly_picture(part[..., alpha]) for part in islice(probe(), _PROBED_FOR_ALPHA)),
        )
        self.wanted = list(self.bands.indices) if layout and self.bands else None
        """The samples that `convert` takes, if not all as they come."""

        self._channels = len(self.wanted) if self.wanted else _COLOR_CHANNELS[page.photometric]
        self._is_plain = self.bands is None or self.bands.plain
        is_band = alpha is None or (layout and self.bands and self.bands.total == len(layout.names))
        self._alpha_masks = not is_band and (is_georeferenced(page) or not self._is_plain)
        if self.wanted and self._alpha_masks and alpha is not None:
            self.wanted.append(alpha)
        self._no_data = no_data = no_data_value(page)
        self.may_lack_data = self._alpha_masks or self._no_data is not None or page.sampleformat == 3
        kept = self.wanted[: self._channels] if self.wanted else slice(self._channels)
        self._usual = cache(lambda: usual_values((part[..., kept] for part in probe()), no_data))

    def convert(
        self,
        page: TiffPage,
        samples: Array,
        masked: Mask | None = None,
        peak: int | None = None,
        *,
        whole: bool = False,
    ) -> tuple[Array, Range | None, Mask | None]:
        """The pixels, any range that the file states for them, and the pixels that have no data."""
        missing = None
        if self.may_lack_data or masked is not None:
            values, alpha = samples[..., : self._channels], samples[..., self._channels :]
            if self._alpha_masks:
                masked = alpha[..., 0] == 0 if masked is None else masked | (alpha[..., 0] == 0)
            usual = None if whole else self._usual
            filled, missing = without_gaps(values, self._no_data, masked, usual, plain=self._is_plain)
            samples = samples if filled is values else np.dstack([filled, alpha])
        if self.wanted:
            pixels, value_range = _standard_samples(page, samples[..., : self._channels], peak)
        else:
            pixels, value_range = to_display_colors(page, samples, peak, whole=whole)
            pixels = pixels[..., list(self.bands.indices)] if self.bands else pixels
        return (
            pixels[..., 0] if pixels.shape[2] == 1 else pixels,
            value_range if self._is_plain else None,
            missing,
        )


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
    """Whether a sample is called transparency."""
    return any(kind in ALPHAS for kind in page.extrasamples)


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
    require_flat(tiff, page)
    series = channel_series(tiff)
    require_size(
        page.imagewidth, page.imagelength, series.size // page.size if series else page.samplesperpixel
    )
    if page.compression != COMPRESSION.OJPEG:
        require_segments(page)
    for each in series.pages if series else [page]:
        ends = map(sum, zip(each.dataoffsets, each.databytecounts, strict=False))
        if max(ends, default=0) > each.parent.filehandle.size:
            raise PictureError(CUT_SHORT)


def require_segments(page: TiffPage) -> None:
    """Refuse a page that lists fewer strips or tiles than its size needs, which tifffile would fill with black."""
    if min(len(page.dataoffsets), len(page.databytecounts)) < prod(page.chunked):
        raise PictureError("its table of tiles or strips is cut short or damaged; copy or download it again")


def require_flat(tiff: TiffFile, page: TiffPage) -> None:
    """Refuse a file whose first series is not one picture."""
    if page.is_tiled:
        require_size(page.tilewidth, page.tilelength * page.tiledepth)
    if page.photometric not in _COLOR_CHANNELS:
        space = getattr(page.photometric, "name", page.photometric)
        raise PictureError(f"its colour space, {space}, is not supported; save it as RGB or grey")
    extra = page.samplesperpixel - _COLOR_CHANNELS[page.photometric]
    takes_bands = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    if page.imagedepth > 1 or extra < 0 or (extra > 1 and not takes_bands):
        raise stack_error(page.shape)
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped or tiff.is_qpi:
        series = tiff.series[0]
        is_paged = page.samplesperpixel == 1 and channel_series(tiff)
        if series.size != page.size * (series.shape[series.axes.index("C")] if is_paged else 1):
            raise stack_error(series.shape)
        if is_paged and None in series.pages:
            raise PictureError(
                "some of its channels are missing; copy it again, with any files that belong to it"
            )
    stated = tiff.imagej_metadata or {}
    if tiff.is_imagej and int(stated.get("channels", 1)) > page.samplesperpixel and not channel_series(tiff):
        raise PictureError(CUT_SHORT)  # tifffile falls back on the pages that it can find.
    if page.samplesperpixel == 1 and _has_lost_description(tiff, page):
        raise PictureError(CUT_SHORT)


def _has_lost_description(tiff: TiffFile, page: TiffPage) -> bool:
    """Whether further pages follow, and the text that would say what they are lies past the end of the file.

    OME-TIFF has it last. tifffile drops such a tag, and the first channel would pass for the whole picture.
    """
    if _DESCRIPTION_TAG in page.tags:
        return False
    form, file = tiff.tiff, tiff.filehandle
    file.seek(page.offset)
    size = form.tagsize * unpack(form.tagnoformat, file.read(form.tagnosize))[0]
    entries, next_page = file.read(size), file.read(form.offsetsize)
    codes = np.frombuffer(entries, f"{tiff.byteorder}u2")[:: form.tagsize // 2]
    return _DESCRIPTION_TAG in codes and any(next_page)


def to_display_colors(
    page: TiffPage, samples: Array, peak: int | None = None, *, whole: bool = False
) -> tuple[Array, tuple[float, float] | None]:
    """The colours and range of (h, w, samples) values. For a part of a page, ``peak`` is the page's highest."""
    channels = _COLOR_CHANNELS[page.photometric]
    if page.photometric == PHOTOMETRIC.PALETTE:
        color, value_range = palette_of(page)[samples[..., 0].astype(np.intp)], None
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


def palette_of(page: TiffPage) -> Array:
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

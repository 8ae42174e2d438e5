"""Turns one source into the pixels that a viewer would show, or into its bands."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from io import FileIO
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Box
from mottle._core.progress import log
from mottle.errors import PictureError
from mottle.images.bands import EVERY_BAND, BandChoice, Bands, is_plainly_picture
from mottle.images.codecs.direct import read_bmp, read_deep_jpeg2000, read_netpbm, read_png
from mottle.images.codecs.formats import FORMAT_NAMES, decoding_error, identify, quiet_decoders
from mottle.images.codecs.jpeg import read_jpeg
from mottle.images.codecs.photometric import Decoded, from_samples
from mottle.images.codecs.pillow import read_with_pillow
from mottle.images.folders import is_store
from mottle.images.sources import Source

_FIRST_READ = 2**16
_QUIET_FORMATS = "netpbm", "jpeg"
"""Their decoders log nothing."""
_TINY_PIXELS = 2**16
"""A picture that is said to be this small is quicker to decode again than to keep."""
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(eq=False, slots=True)  # Freezing it would cost a tiny picture a twentieth of its time.
class Picture:
    """Decoded pixels. They may be read-only or the caller's own array, so copy before changing them."""

    pixels: Array
    """(h, w), (h, w, 3) or (h, w, bands), C-contiguous: uint8 up to 8 bits, else the file's integers or float32."""

    value_range: tuple[float, float] | None
    """Black and white, only where the file states that its values do not fill their type."""

    scale: float
    """Decoded size over full size."""

    digest: int
    """64 bits that are equal for equal pixels, whatever held them. Reduced decoding changes them."""

    bands: Bands | None = None
    """None for an ordinary picture of which no bands were chosen."""

    missing: Mask | None = None
    """The pixels that have no data, if any. Their values are finite, and set no range."""

    microns_per_pixel: float | None = None

    @property
    def has_bands(self) -> bool:
        """Whether it is anything but grey or RGB."""
        return self.bands is not None and not self.bands.plain


def read_picture(
    source: Source,
    *,
    least_side: int | None = None,
    bands: BandChoice = EVERY_BAND,
    data: bytes | None = None,
) -> Picture:
    """Decode and crop a picture, or raise `PictureError` with the cause.

    With ``least_side``, an uncropped JPEG may come at a half, a quarter or an eighth of its size, as long as
    its shorter side keeps that many pixels. ``data`` is all of the source's file, if that is loaded already.

    >>> source = Source("#0", np.arange(12, dtype=np.uint8).reshape(3, 4), box=(1, 0, 3, 2))
    >>> read_picture(source).pixels.tolist()
    [[1, 2], [5, 6]]
    """
    content, size = source.content, source.stated_size
    if isinstance(content, np.ndarray):
        decoded = cropped(from_samples(content, bands), source)
    elif not is_read_whole(source):
        from mottle.images.slides.boxes import read_box  # Slides are built on this module.

        decoded = read_box(source, content, bands)
    else:
        decoded = cropped(read_file(content, None if size else least_side, bands, data), source)
    pixels, value_range, scale, found, missing, microns = decoded
    if missing is not None and missing.all():
        raise PictureError("it has no data: every pixel is NaN, masked or the no-data value")
    pixels = np.ascontiguousarray(pixels)
    return Picture(pixels, value_range, scale, _digest(pixels), found, missing, microns)


def is_read_whole(source: Source) -> bool:
    """Whether a source is decoded for itself alone, and not cut from a file that is kept open for other boxes."""
    size = source.stated_size
    return not source.box or (size is not None and size[0] * size[1] <= _TINY_PIXELS)


def read_file(path: Path, least_side: int | None, bands: BandChoice, data: bytes | None = None) -> Decoded:
    """All of a file's first picture."""
    try:
        data, format_name = (data, identify(data)) if data else _load(path)
    except (OSError, ValueError) as error:
        if is_store(path):
            from mottle.images.slides.ome_zarr import read_zarr  # zarr is slow to import.

            return read_zarr(path, bands)
        raise PictureError(f"cannot open it: {getattr(error, 'strerror', None) or error}") from error
    if format_name is None:
        raise PictureError(f"it is not a {FORMAT_NAMES} picture" if data else "the file is empty")
    try:
        with nullcontext() if format_name in _QUIET_FORMATS else quiet_decoders():
            if format_name == "tiff":
                from mottle.images.codecs.tiff import read_tiff  # tifffile is slow to import.

                return read_tiff(path, bands)
            decoded = _decode(data, format_name, least_side)
        return _chosen_bands(decoded, bands, path)
    except PictureError:
        raise
    except MemoryError as error:  # A damaged header may ask for it, and the other pictures need not suffer.
        raise PictureError(
            "there is not enough memory to decode it: shrink it, or use fewer workers"
        ) from error
    except Exception as error:  # On damaged input, decoders raise nearly every kind of exception.
        raise decoding_error(f"{format_name.upper()} file", error) from error


def _chosen_bands(decoded: Decoded, bands: BandChoice, path: Path) -> Decoded:
    pixels, is_chosen = decoded.pixels, bands.chosen or bands.names
    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)) and not is_chosen:
        return decoded  # Tiny pictures would feel the checks.
    if pixels.shape[2:] == (4,) and not is_chosen and is_plainly_picture(pixels[..., 3]):
        _warn_of_alpha(path.parent)
    return from_samples(pixels, bands, decoded.value_range, from_file=True)._replace(scale=decoded.scale)


@lru_cache(maxsize=1024)
def _warn_of_alpha(folder: Path) -> None:
    log.warning(
        "The transparency (alpha) of a file in %s looks like a picture. If it is a band, such as infrared, "
        "read it with --bands 1-4 (bands in Python).",
        folder,
    )


def _load(path: Path) -> tuple[bytes, str | None]:
    """A file's bytes and format. Each system call hands over the GIL, so a small file gets only three."""
    descriptor = os.open(path, _READ_FLAGS)
    try:
        data = os.read(descriptor, _FIRST_READ)
        format_name = identify(data)
        if len(data) == _FIRST_READ and format_name not in (None, "tiff"):  # Not all of a video or a slide.
            with FileIO(descriptor, closefd=False) as rest:
                data += rest.readall()
        return data, format_name
    finally:
        os.close(descriptor)


def _decode(data: bytes, format_name: str, least_side: int | None) -> Decoded:
    if format_name == "jpeg":
        return read_jpeg(data, least_side)
    if format_name == "netpbm" and (decoded := read_netpbm(data)):
        return decoded
    if format_name == "bmp" and (decoded := read_bmp(data)):
        return decoded
    if format_name == "png":
        return read_png(data)
    if format_name == "jpeg2000" and (decoded := read_deep_jpeg2000(data)):
        return decoded
    return read_with_pillow(data, format_name, least_side)


def cropped(decoded: Decoded, source: Source) -> Decoded:
    """A source's box of its whole picture."""
    if source.box is None and source.stated_size is None:
        return decoded
    pixels, value_range, scale, bands, missing, microns = decoded
    left, top, width, height = checked_box(source, pixels.shape)
    part = slice(top, top + height), slice(left, left + width)
    # Copies, since the whole may be kept for other boxes.
    missing = None if missing is None else missing[part].copy()
    return Decoded(pixels[part].copy(), value_range, scale, bands, missing, microns)


def checked_box(source: Source, shape: tuple[int, ...]) -> Box:
    """The part that a source means of a picture of this shape, or `PictureError` if its row does not fit that."""
    height, width = shape[:2]
    row = source.origin or "its source"
    if source.stated_size not in (None, (width, height)):
        stated = "{}×{}".format(*source.stated_size or ())
        remedy = (
            "width and height are swapped" if source.stated_size == (height, width) else "correct the row"
        )
        raise PictureError(f"{row} gives its size as {stated}, but it is {width}×{height}: {remedy}")
    left, top, right, bottom = source.box or (0, 0, width, height)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        fault = "is empty" if left >= right or top >= bottom else f"leaves the {width}×{height} picture"
        raise PictureError(
            f"{row} gives a box from ({left}, {top}) to ({right}, {bottom}), which {fault}: correct the row"
        )
    return Box(left, top, right - left, bottom - top)


def _digest(pixels: Array) -> int:
    """An XXH3 hash, the same for grey in one channel or three. It is ample for finding copies, and fast."""
    if pixels.shape[2:] == (3,) and _is_gray(pixels):
        pixels = np.ascontiguousarray(pixels[..., 0])
    return xxh3_64_intdigest(pixels.data, _digest_seed(pixels.dtype, pixels.shape))


@lru_cache(maxsize=4096)
def _digest_seed(dtype: np.dtype, shape: tuple[int, ...]) -> int:
    return xxh3_64_intdigest(f"{dtype.str}{shape}".encode())


def _is_gray(pixels: Array) -> bool:
    y, x = len(pixels) // 2, pixels.shape[1] // 2
    if not pixels.item(y, x, 0) == pixels.item(y, x, 1) == pixels.item(y, x, 2):
        return False
    # A plane at a time, since NumPy is slow along an axis of two.
    parts = pixels[::8, ::8], pixels
    return not any(np.count_nonzero(part[..., 1] != part[..., other]) for part in parts for other in (0, 2))

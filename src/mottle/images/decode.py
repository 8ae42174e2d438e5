"""Turns one source into the pixels that a viewer would show."""

import os
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.images.codecs.direct import read_bmp, read_deep_jpeg2000, read_netpbm, read_png
from mottle.images.codecs.formats import FORMAT_NAMES, decoding_error, identify, quiet_decoders
from mottle.images.codecs.jpeg import read_jpeg
from mottle.images.codecs.photometric import Decoded, to_gray_or_rgb
from mottle.images.codecs.pillow import read_with_pillow
from mottle.images.sources import Source

_FIRST_READ = 2**16
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True, eq=False, slots=True)
class Picture:
    """Decoded pixels. They may be read-only or the caller's own array, so copy before changing them."""

    pixels: Array
    """(h, w) grey or (h, w, 3) RGB, C-contiguous: uint8 up to 8 bits, else the file's integers or float32."""

    value_range: tuple[float, float] | None
    """Black and white, only where the file states that its values do not fill their type."""

    scale: float
    """Decoded size over full size."""

    digest: int
    """64 bits that are equal for equal pixels, whatever held them. Reduced decoding changes them."""


def read_picture(source: Source, *, least_side: int | None = None) -> Picture:
    """Decode and crop a picture, or raise `PictureError` with the cause.

    With ``least_side``, an uncropped JPEG may come at a half, a quarter or an eighth of its size, as long as
    its shorter side keeps that many pixels.

    >>> source = Source("#0", np.arange(12, dtype=np.uint8).reshape(3, 4), box=(1, 0, 3, 2))
    >>> read_picture(source).pixels.tolist()
    [[1, 2], [5, 6]]
    """
    measured = source.box is not None or source.stated_size is not None
    if isinstance(source.content, np.ndarray):
        pixels, value_range, scale = Decoded(source.content)
    else:
        pixels, value_range, scale = _read_file(source.content, None if measured else least_side)
    pixels = to_gray_or_rgb(pixels, value_range, whole=True)
    if measured:
        pixels = _cropped(pixels, source)
    pixels = np.ascontiguousarray(pixels)
    return Picture(pixels, value_range, scale, _digest(pixels))


def _read_file(path: Path, least_side: int | None) -> Decoded:
    try:
        data, format_name = _load(path)
    except (OSError, ValueError) as error:
        raise PictureError(f"cannot open it: {getattr(error, 'strerror', None) or error}") from error
    if format_name is None:
        raise PictureError(f"it is not a {FORMAT_NAMES} picture" if data else "the file is empty")
    try:
        with quiet_decoders():
            return _decode(path, data, format_name, least_side)
    except PictureError:
        raise
    except MemoryError as error:  # A damaged header may ask for it, and the other pictures need not suffer.
        raise PictureError(
            "there is not enough memory to decode it: shrink it, or use fewer workers"
        ) from error
    except Exception as error:  # On damaged input, decoders raise nearly every kind of exception.
        raise decoding_error(f"{format_name.upper()} file", error) from error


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


def _decode(path: Path, data: bytes, format_name: str, least_side: int | None) -> Decoded:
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
    if format_name == "tiff":
        from mottle.images.codecs.tiff import read_tiff  # tifffile is slow to import.

        return read_tiff(path)
    return read_with_pillow(data, format_name, least_side)


def _cropped(pixels: Array, source: Source) -> Array:
    height, width = pixels.shape[:2]
    row = source.origin or "its source"
    if source.stated_size not in (None, (width, height)):
        stated = "{}×{}".format(*source.stated_size or ())
        remedy = (
            "width and height are swapped" if source.stated_size == (height, width) else "correct the row"
        )
        raise PictureError(f"{row} gives its size as {stated}, but it is {width}×{height}: {remedy}")
    if source.box is None:
        return pixels
    left, top, right, bottom = source.box
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        fault = "is empty" if left >= right or top >= bottom else f"leaves the {width}×{height} picture"
        raise PictureError(
            f"{row} gives a box from ({left}, {top}) to ({right}, {bottom}), which {fault}: correct the row"
        )
    return pixels[top:bottom, left:right]


def _digest(pixels: Array) -> int:
    """An XXH3 hash, the same for grey in one channel or three. It is ample for finding copies, and fast."""
    if pixels.ndim == 3 and _is_gray(pixels):
        pixels = np.ascontiguousarray(pixels[..., 0])
    return xxh3_64_intdigest(
        pixels.data.cast("B"), xxh3_64_intdigest(f"{pixels.dtype.str}{pixels.shape}".encode())
    )


def _is_gray(pixels: Array) -> bool:
    red, green, blue = pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()
    if not red == green == blue:
        return False
    return all((part[..., 1:] == part[..., :1]).all() for part in (pixels[::16, ::16], pixels))

"""Reads without Pillow what it would cut to 8 bits or refuse: PNG, PNM, deep JPEG 2000, and BMP with bit masks.

PNG and PNM are also the small files of large data sets, where opening one through Pillow costs about as much as
decoding it, and holds the GIL meanwhile. A reader that returns None leaves the file to Pillow.
"""

import re
from struct import calcsize, unpack_from
from typing import NamedTuple

import numpy as np
from imagecodecs import png_decode

from mottle.errors import PictureError
from mottle.images.codecs.formats import CUT_SHORT
from mottle.images.codecs.photometric import ORIENTATION_TAG, Decoded, require_size, to_eight_bits, upright

_PNG_PIXEL_CHUNKS = frozenset([b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"])

_NETPBM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s")


_BMP_HEADER = "<10xIIii2xHI20x4I"
_BMP_BIT_FIELDS = 3

CODESTREAM = b"\xff\x4f\xff\x51"
"""The markers SOC and SIZ, with which a codestream starts. In a JP2 file, boxes come before it."""

_SIGNED = 0x80


def read_png(data: bytes) -> Decoded:
    """Any PNG at its own depth, or the first frame of an animated one."""
    view = memoryview(data)
    kept = [view[:8]]
    position, name, orientation = 8, b"", None
    while name != b"IEND":
        if position + 12 > len(data):
            raise PictureError(CUT_SHORT)
        length, name = unpack_from(">I4s", data, position)
        end = position + 12 + length
        # Profiles and text change no pixel here, and libpng complains of many that viewers accept.
        if name in _PNG_PIXEL_CHUNKS:
            kept.append(view[position:end])
        if name == b"IHDR":
            require_size(*unpack_from(">II", data, position + 8))
        elif name == b"eXIf":
            orientation = _orientation(data[position + 8 : end - 4])
        position = end
    pixels = png_decode(b"".join(kept))
    return Decoded(upright(pixels, orientation) if orientation else pixels)


def _orientation(block: bytes) -> object:
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(block)
        return exif.get(ORIENTATION_TAG)
    except Exception:  # A viewer shows the picture in spite of damaged metadata.
        return None


def read_netpbm(data: bytes) -> Decoded | None:
    """A PGM or PPM, binary or text.

    >>> read_netpbm(b"P2 2 1 4095 0 4000").value_range
    (0.0, 4095.0)
    """
    header = _NETPBM_HEADER.match(data)
    if header is None:
        return None
    variant, width, height, highest = map(int, header.groups())
    require_size(width, height)
    if not 0 < highest < 2**16:
        raise PictureError(f"its header gives {highest} as the highest value, which must be from 1 to 65535")
    channels = 3 if variant in (3, 6) else 1
    count = height * width * channels
    if variant in (5, 6) and highest == 255:
        if len(data) < header.end() + count:
            raise PictureError(CUT_SHORT)
        return Decoded(
            np.ndarray((height, width, 3) if variant == 6 else (height, width), np.uint8, data, header.end())
        )
    if variant in (2, 3):
        values = np.array(re.sub(rb"#[^\r\n]*", b"", data[header.end() :]).split()[:count], np.uint16)
    else:
        size = 1 if highest < 256 else 2
        present = min(count, (len(data) - header.end()) // size)
        values = np.frombuffer(data, np.uint8 if size == 1 else ">u2", present, header.end())
    if len(values) < count:
        raise PictureError(CUT_SHORT)
    pixels = values.reshape(height, width, channels)
    if pixels.max() > highest:
        raise PictureError(f"it holds values above {highest}, the highest that its header allows")
    if highest < 256:
        return Decoded(to_eight_bits(pixels, highest))
    return Decoded(pixels, None if highest == 65535 else (0.0, float(highest)))


def read_bmp(data: bytes) -> Decoded | None:
    """A 32-bit BMP whose bit masks place the channels.

    Pillow refuses all but the usual masks. OpenCV and imagecodecs give wrong pixels for some of the others.
    """
    if len(data) < calcsize(_BMP_HEADER):
        return None
    start, header_size, width, height, bits, compression, *masks = unpack_from(_BMP_HEADER, data)
    if header_size < 40 or bits != 32 or compression != _BMP_BIT_FIELDS:
        return None
    require_size(width, abs(height))
    words = np.frombuffer(data, "<u4", width * abs(height), start).reshape(-1, width)
    has_alpha = header_size >= 56 and masks[3]
    channels = []
    for mask in masks[: 4 if has_alpha else 3]:
        step = mask & -mask
        if not mask or mask // step > 65535:
            return None
        channels.append(to_eight_bits((words & mask) // step, mask // step))
    return Decoded(np.dstack(channels)[:: -1 if height > 0 else 1])


class Jpeg2000Header(NamedTuple):
    width: int
    height: int
    components: int
    bits: int
    signed: bool
    subsampled: bool


def jpeg2000_header(data: bytes, start: int = 0) -> Jpeg2000Header:
    """The SIZ segment of the codestream at ``start``."""
    right, bottom, left, top, count = unpack_from(">4I16xH", data, start + 8)
    depth, *others = unpack_from(f"{3 * min(count, 3)}B", data, start + 42)
    subsampled = count >= 3 and others[3:5] != [1, 1]
    return Jpeg2000Header(
        right - left, bottom - top, count, depth % _SIGNED + 1, depth >= _SIGNED, subsampled
    )


def read_deep_jpeg2000(data: bytes) -> Decoded | None:
    """An RGB picture of 9 to 16 bits at its own depth; None for any other, which is left to Pillow."""
    if (start := data.find(CODESTREAM)) < 0:
        return None
    header = jpeg2000_header(data, start)
    if header.components != 3 or header.signed or not 8 < header.bits <= 16:
        return None
    require_size(header.width, header.height)
    from imagecodecs import jpeg2k_decode

    return Decoded(jpeg2k_decode(data), None if header.bits == 16 else (0.0, 2.0**header.bits - 1))

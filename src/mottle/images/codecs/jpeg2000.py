"""What a JPEG 2000 header says, and the files that Pillow would cut to 8 bits."""

from struct import unpack_from
from typing import NamedTuple

from mottle.images.codecs.photometric import Decoded, require_size

CODESTREAM = b"\xff\x4f\xff\x51"
"""The markers SOC and SIZ, with which a codestream starts. In a JP2 file, boxes come before it."""

_SIGNED = 0x80


class Header(NamedTuple):
    width: int
    height: int
    components: int
    bits: int
    signed: bool
    subsampled: bool


def header_of(data: bytes, start: int = 0) -> Header:
    """The SIZ segment of the codestream at ``start``."""
    right, bottom, left, top, count = unpack_from(">4I16xH", data, start + 8)
    depth, *others = unpack_from(f"{3 * min(count, 3)}B", data, start + 42)
    subsampled = count >= 3 and others[3:5] != [1, 1]
    return Header(right - left, bottom - top, count, depth % _SIGNED + 1, depth >= _SIGNED, subsampled)


def read_deep_jpeg2000(data: bytes) -> Decoded | None:
    """An RGB picture of 9 to 16 bits at its own depth; None for any other, which is left to Pillow."""
    if (start := data.find(CODESTREAM)) < 0:
        return None
    header = header_of(data, start)
    if header.components != 3 or header.signed or not 8 < header.bits <= 16:
        return None
    require_size(header.width, header.height)
    from imagecodecs import jpeg2k_decode

    return Decoded(jpeg2k_decode(data), None if header.bits == 16 else (0.0, 2.0**header.bits - 1))

"""Reads JPEG, and notices the lost data that libjpeg would replace with grey.

A strict decoder is no substitute for these checks: it lets a progressive file that lacks whole scans pass, and
refuses sound files for stray bytes between their segments.
"""

import re
from collections.abc import Callable
from itertools import product
from struct import unpack_from
from typing import NamedTuple

import numpy as np
from imagecodecs import jpeg8_decode

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.images.codecs.formats import CUT_SHORT
from mottle.images.codecs.photometric import Decoded, require_size
from mottle.images.codecs.pillow import read_with_pillow

JPEG_END = b"\xff\xd9"

_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_PROGRESSIVE_FRAMES = frozenset([0xC2, 0xCA])
_BLOCK_PIXELS = 64
_SCAN, _RESTART_INTERVAL, _METADATA = 0xDA, 0xDD, 0xE1
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_END_OF_SCAN = re.compile(rb"\xff\xff*+[^\x00\xd0-\xd7]")
_FILLER = bytes(range(1, 255))
_PADDING_GRAY = 128


class _Header(NamedTuple):
    precision: int
    height: int
    width: int
    channels: int
    markers: set[int]
    scan_start: int


def read_jpeg(data: bytes, least_side: int | None) -> Decoded:
    """Upright pixels, reduced while decoding if the shorter side then still has ``least_side`` pixels."""
    header = _header(data)
    decoded = _decode(data, header, least_side)
    skips_restart = header and _RESTART_INTERVAL in header.markers and not _restarts_in_order(data, header)
    if (
        skips_restart
        or (header and _lacks_scans(data, header))
        or was_padded(data, decoded.pixels, lambda other: _decode(other, header, least_side).pixels)
    ):
        raise PictureError("part of this JPEG's data is missing or damaged; copy or download it again")
    return decoded


def was_padded(data: bytes, pixels: Array, decode: Callable[[bytes], Array]) -> bool:
    """Whether ``decode`` ran out of data in the first scan, and so finished these pixels in grey.

    The bindings drop libjpeg's warning of that. But only then does it read bytes that are added to the scan.
    """
    if not _has_gray_corner(pixels) or (header := _header(data)) is None:
        return False
    end = _end_of_scan(data, header)
    return not np.array_equal(pixels, decode(data[:end] + _FILLER + data[end:]))


def _header(data: bytes) -> _Header | None:
    """What precedes the first scan, or None if it is irregular."""
    position, markers, frame = 2, set(), None
    while position + 10 < len(data):
        start, marker, length = unpack_from(">BBH", data, position)
        if start != 0xFF:
            return None
        markers.add(marker)
        if marker in _FRAMES:
            frame = unpack_from(">BHHB", data, position + 4)
            require_size(frame[2], frame[1])
            if marker in _HUFFMAN_FRAMES and 8 * len(data) < frame[1] * frame[2] // _BLOCK_PIXELS:
                raise PictureError(CUT_SHORT)  # Each block takes a bit at least.
        position += 2 + length
        if marker == _SCAN and frame:
            precision, height, width, channels = frame
            return _Header(precision, height, width, channels, markers, position)
    return None


def _decode(data: bytes, header: _Header | None, least_side: int | None) -> Decoded:
    """Use imagecodecs unless turning or reducing: opening through Pillow costs as much as decoding a small file."""
    # The direct decoder would pad a file that lacks its end, where Pillow refuses it.
    if header and header.channels in (1, 3) and data.endswith(JPEG_END):
        if header.precision != 8:
            value_range = None if header.precision == 16 else (0.0, 2.0**header.precision - 1)
            return Decoded(jpeg8_decode(data), value_range)
        reducible = least_side and min(header.width, header.height) >= 2 * least_side
        if not reducible and _METADATA not in header.markers:
            return Decoded(jpeg8_decode(data))
    return read_with_pillow(data, "jpeg", least_side)


def _has_gray_corner(pixels: Array) -> bool:
    """Whether the last block, wherever turning has put it, may be padding."""
    row, pixel, item = pixels.size // len(pixels), pixels.size // len(pixels) // pixels.shape[1], pixels.item
    return _PADDING_GRAY in (item(0), item(row - pixel), item(-row), item(-pixel))


def _end_of_scan(data: bytes, header: _Header) -> int:
    marker = _END_OF_SCAN.search(data, header.scan_start)
    return marker.start() if marker else len(data)


def _lacks_scans(data: bytes, header: _Header) -> bool:
    """Whether a progressive file ends before the last bit of each coefficient, which libjpeg lets pass."""
    if not header.markers & _PROGRESSIVE_FRAMES:
        return False
    finished: set[tuple[int, int]] = set()
    position = data.rindex(b"\xff\xda", 0, header.scan_start)
    while position + 4 < len(data) and not data.startswith(JPEG_END, position):
        end = position + 2 + int.from_bytes(data[position + 2 : position + 4])
        if data[position + 1] == _SCAN and end <= len(data):
            first, last, bits = data[end - 3 : end]
            if bits % 16 == 0:
                finished.update(product(data[position + 5 : end - 3 : 2], range(first, last + 1)))
        marker = _END_OF_SCAN.search(data, end)
        position = marker.end() - 2 if marker else len(data)
    return len(finished) < header.channels * _BLOCK_PIXELS


def _restarts_in_order(data: bytes, header: _Header) -> bool:
    found = b"".join(_RESTART.findall(data, header.scan_start, _end_of_scan(data, header)))
    return (bytes(range(0xD0, 0xD8)) * (len(found) // 8 + 1)).startswith(found)

"""What a feature file says about its rows, besides the extractor that made them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.tags import stored
from mottle.io.model_file import require_format, unknown_part
from mottle.io.packing import UnknownPartError, pack, unpack

FORMAT_VERSION = 1
EXTRACTOR_MEMBER = "mottle-features"
LEGEND_MEMBER = "mottle-legend"
PATHS_KEY = "mottle-paths"
"""Parquet's text is UTF-8. Paths that are not are kept under this metadata key, as JSON, by row number."""


@stored("legend")
@dataclass(frozen=True)
class Legend:
    checksum: int
    """The `checksum` of all the rows."""

    levels_up: int | None
    """How many folders above the file's own the relative paths start. A count gives away no folder's name."""

    boxes: dict[str, tuple[int, int, int, int]]
    """The part of its picture that a row describes, by the row's number, where that is not the whole."""

    def to_bytes(self) -> bytes:
        packed = pack(self, {})
        del packed["type"]  # Its place in the file says what it is.
        return json.dumps({"format": FORMAT_VERSION, **packed}, default=int).encode()

    @classmethod
    def from_bytes(cls, text: bytes, file: Path) -> "Legend":
        packed = json.loads(text)
        require_format(file, packed["format"], FORMAT_VERSION)
        del packed["format"]
        try:
            legend: Legend = unpack(packed, cls, {})
        except UnknownPartError as error:
            raise unknown_part(file, error) from None
        return legend


def checksum(rows: Floats, before: int = 0) -> int:
    """The sum of the values' bits, modulo 2³². A CRC of a large file would take longer than searching it.

    >>> hex(checksum(np.array([[1, 2]], np.float32)))
    '0x7f800000'
    """
    return (before + int(rows.view(np.uint32).sum(dtype=np.uint32))) % 2**32


def levels_up(file: Path) -> int | None:
    """How far the working folder lies above a file's folder, if it does."""
    folders, here = file.resolve().parents, Path.cwd().resolve()
    return folders.index(here) if here in folders else None

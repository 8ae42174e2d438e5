"""Writes tables as CSV, reads them back, and keeps a spreadsheet from running their text."""

import csv
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from mottle.io.atomic import AnyPath
from mottle.io.outputs import Kind, replacing

# Apostrophes before a formula are escaped too, which is what makes the escape reversible.
_FORMULA = re.compile(r"'*(?![-+]\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r\n])")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|\A\s|\s\Z')


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run.

    >>> escape("=1+1"), escape("wool"), escape("-1")
    ("'=1+1", 'wool', '-1')
    """
    return "'" + text if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    """Undo `escape`.

    >>> unescape("'=1+1"), unescape("'tis")
    ('=1+1', "'tis")
    """
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Iterable[object]], *, escape: bool
) -> None:
    """Write a header and rows. None is empty, and booleans are ``true`` and ``false``.

    >>> import sys
    >>> write_csv(sys.stdout, ["label", "known", "name"], [("=1+1", True, None)], escape=True)
    label,known,name
    '=1+1,true,
    """
    stream.writelines(f"{csv_line(row, escape=escape)}\n" for row in chain([columns], rows))


def csv_line(row: Iterable[object], *, escape: bool) -> str:
    """One row, without its line end. `csv.writer` would leave a lone CR, a semicolon and outer blanks unquoted."""
    return ",".join([_cell(value, escape) for value in row]) or '""'


def read_csv(path: Path) -> Generator[list[str], None, None]:
    """The rows of a table that mottle saved, header included and still escaped."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as stream:
        yield from filter(None, csv.reader(stream))


def read_header(path: Path) -> list[str]:
    """The first row of a table, or nothing if the file is no table."""
    with suppress(OSError, ValueError, csv.Error), closing(read_csv(path)) as lines:
        return next(lines, [])
    return []


def save_csv(
    path: AnyPath, columns: Sequence[str], rows: Iterable[Iterable[object]], *, kind: Kind = "table"
) -> None:
    """Save an escaped table atomically, over nothing but an earlier one with the same columns."""
    with (
        replacing(path, kind, columns=[escape(name) for name in columns]) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        write_csv(stream, columns, rows, escape=True)


def _cell(value: object, escaped: bool) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = escape(value) if escaped else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

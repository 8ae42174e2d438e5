"""Writes tables as CSV, and keeps a spreadsheet from running their text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

import numpy as np

from mottle.outputs import AnyPath, Kind, replacing

# Apostrophes before a formula are escaped too, which is what makes the escape reversible.
_FORMULA = re.compile(r"'*(?![-+]\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r\n])")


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
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([_cell(name, escape) for name in columns])
    writer.writerows([_cell(value, escape) for value in row] for row in rows)


def save_csv(
    path: AnyPath, columns: Sequence[str], rows: Iterable[Iterable[object]], *, kind: Kind = "table"
) -> None:
    """Save an escaped table atomically, over nothing but an earlier one with the same columns."""
    with (
        replacing(path, kind, columns=[escape(name) for name in columns]) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        write_csv(stream, columns, rows, escape=True)


def _cell(value: object, escaped: bool) -> object:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return escape(value) if escaped and isinstance(value, str) else value

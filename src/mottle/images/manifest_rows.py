"""Parses a manifest into rows: a CSV as spreadsheets save it and people type it, or a pandas DataFrame."""

import csv
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError
from mottle.images.codecs.formats import PICTURE_SUFFIXES
from mottle.io.tables import escape, unescape

_SYNONYMS = {
    "path": "path filepath imagepath filename file imagename image picture photo "
    "imgpath imagefile imgname fname imageid imgid img idcode id",
    "label": "label labels class classname classid category "
    "labelname classlabel labelid categoryid target species breed diagnosis dx",
    "group": "group groups groupid groupname "
    "patientid patient subjectid subject specimenid specimen slideid slide lesionid",
    "left": "left roix1 x1 xmin x",
    "top": "top roiy1 y1 ymin y",
    "right": "right roix2 x2 xmax",
    "bottom": "bottom roiy2 y2 ymax",
    "width": "width w",
    "height": "height h",
}
_HEADINGS = {field: text.split() for field, text in _SYNONYMS.items()}
"""The headings for each field, best first, as `plain_heading` spells them."""

_MASK_HEADINGS = ("mask", "maskpath", "maskfile", "groundtruth")
_CORNERS = ("left", "top", "right", "bottom")
_SIZE = ("width", "height")
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_PATH_WORD = re.compile("path|file|image|picture|photo|img|fname|id")
_KEPT_VALUES = 50
_TYPO_SHARE = 0.2
_ONE_HOT_SHARE = 0.75
_PUNCTUATION = re.compile(r"[\W_]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

_Record: TypeAlias = tuple[str, list[str], Array | None]
"""A row's origin, its cells as text, and any pixels that it holds in place of a path."""


@dataclass(slots=True)
class Row:
    """What a manifest says of one picture."""

    path: str
    origin: str
    label: str | None = None
    group: str | None = None
    box: tuple[int, int, int, int] | None = None
    stated_size: tuple[int, int] | None = None
    masks: tuple[str, ...] = ()
    fault: str | None = None
    """Why the row cannot be used."""

    label_fault: str | None = None
    """Why it has no label, if it is not simply blank."""

    pixels: Array | None = None
    """The picture that a DataFrame holds in place of a path. ``path`` is then its name, such as ``#3``."""

    def absorb(self, repeat: "Row") -> None:
        """Take in a later row for the same picture: it may fill blanks, but must not disagree."""
        for field in ("label", "group", "box", "stated_size"):
            mine, theirs = getattr(self, field), getattr(repeat, field)
            if mine is None:
                setattr(self, field, theirs)
            elif theirs not in (None, mine):
                self.fault = self.fault or (
                    f"{self.origin} gives the {field.replace('_', ' ')} {mine!r}, "
                    f"but {repeat.origin} gives {theirs!r} for the same picture: keep one"
                )
        self.masks += tuple(mask for mask in repeat.masks if mask not in self.masks)
        self.fault = self.fault or repeat.fault


@dataclass(frozen=True)
class Manifest:
    """A manifest's rows, repeats included."""

    name: str
    """What messages call it."""

    rows: list[Row]
    header: list[str]
    columns: dict[str, int]
    """The place of each known field."""

    class_columns: list[int]
    """In place of a label column: those that hold a 1 for the pictures of their class."""

    unused: dict[str, set[str]]
    """The headings that stand for no field, and what their columns hold, up to a few dozen values."""

    @property
    def lists_verdicts(self) -> bool:
        """Whether it is a table from `defects`, perhaps edited, whose boxes are the worst places and not parts to use."""
        headings = set(map(plain_heading, self.header))
        if not headings >= {"score", "x", "y", "width", "height"}:
            return False
        labels = {row.label.lower() for row in self.rows if row.label}
        return "verdict" in headings or (bool(labels) and labels <= {"good", "defective"})


def read_manifest(path: Path, *, exact: bool = False) -> Manifest:
    """Parse a manifest. A fault in one row is kept with that row; one in the whole file is raised.

    ``exact`` is for a table that mottle saved: its blanks, line ends and stray bytes are those of file names.
    """
    try:
        errors, newline = ("surrogateescape", "") if exact else ("strict", None)
        with path.open(encoding="utf-8-sig", errors=errors, newline=newline) as stream:
            text = stream.read()
    except OSError as error:
        raise DataError(f"cannot open {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    name, (delimiter, titles, header) = str(path), _find_header(text, path)
    records: list[_Record] = [
        (f"{name} row {line}", cells + [""] * (len(header) - len(cells)), None)
        for line, cells in islice(_records(text, delimiter, path), titles + 1, None)
        if cells != header
    ]
    return _parse(name, header, _columns(header, name), records, exact=exact)


def read_frame(
    frame: Any, given: Mapping[str, list[str | None]], load: Callable[[object], tuple[str, Array]]
) -> Manifest:
    """Parse a DataFrame as the CSV that it would be saved as.

    ``given`` columns replace those of their names. ``load`` gives the name and pixels of a picture held in a cell.
    """
    name, values = "the DataFrame", [(str(heading), column) for heading, column in frame.items()]
    taken = {plain_heading(heading) for heading, _ in values}
    for level, heading in enumerate(frame.index.names):  # As after set_index("path").
        if isinstance(heading, str) and plain_heading(heading) not in taken:
            values.append((heading, frame.index.get_level_values(level)))
    values = [*(each for each in values if plain_heading(each[0]) not in given), *given.items()]
    header = [heading for heading, _ in values]
    columns = _columns(header, name)
    if "path" not in columns:
        raise DataError(
            f"{name} has no 'path' column (it has {', '.join(header[:8]) or 'none'}): rename the column that "
            "holds the pictures' paths or arrays to 'path' or 'image'"
        )
    records = []
    for index, *row in zip(frame.index, *(column for _, column in values), strict=True):
        origin, cells = f"{name} row {index}", [cell_text(value) for value in row]
        for field, column in columns.items():
            if field != "path" and cells[column] is None:
                raise DataError(f"{origin} has {row[column]!r:.60} for {header[column]}: give a single value")
        path = cells[columns["path"]]
        path, pixels = load(row[columns["path"]]) if path is None else (path, None)
        cells[columns["path"]] = os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises on a file named ~x
        records.append((origin, [escape(text or "") for text in cells], pixels))
    return _parse(name, header, columns, records, exact=True)


def is_pandas(item: object, kind: str = "DataFrame") -> bool:
    """Whether something is of a pandas class. Nobody holds one unless pandas is loaded, so it is not imported."""
    return isinstance(item, getattr(sys.modules.get("pandas"), kind, ()))


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def cell_text(value: Any) -> str | None:
    """A value from pandas as text: blank if it is missing, and None if it is a picture, a list or the like.

    One missing value turns a column of integers into floats, so whole floats are written as integers.

    >>> [cell_text(value) for value in (1.0, 0.5, True, float("nan"), Path("a.png"), [1, 2])]
    ['1', '0.5', 'True', '', 'a.png', None]
    """
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, np.generic):
        return str(value)
    is_picture = hasattr(value, "__array__") or hasattr(value, "getbands")  # The second is Pillow's.
    return None if is_picture or isinstance(value, Iterable) else str(value)


def _parse(
    name: str, header: list[str], columns: dict[str, int], records: list[_Record], *, exact: bool
) -> Manifest:
    box_fields = _box_fields(columns, name)
    size_fields = _SIZE if "width" not in box_fields and columns.keys() >= set(_SIZE) else ()
    box_columns, size_columns = ([columns[field] for field in fields] for fields in (box_fields, size_fields))
    records = [record for record in records if "".join(record[1]).strip()]
    if plain_heading(header[columns["path"]]) == "id" and records:  # Often a mere row number.
        named = (column for column in range(len(header)) if _names_picture(records[0][1][column]))
        columns["path"] = next(named, columns["path"])
    for column, heading in enumerate(map(plain_heading, header)):  # Unless it says who wears a mask.
        if heading in _MASK_HEADINGS and any(_names_picture(cells[column]) for _, cells, _ in records):
            columns.setdefault("mask", column)
    class_columns = _class_columns([cells for _, cells, _ in records], header, columns)
    rows = []
    for origin, cells, pixels in records:
        text = cells[columns["path"]]
        row = Row(unescape(text if exact else text.strip()), origin, pixels=pixels)
        row.label, row.group = _text(cells, columns.get("label")), _text(cells, columns.get("group"))
        if "mask" in columns and "." in cells[columns["mask"]]:  # Others hold a dash, "none" or the like.
            row.masks = (unescape(cells[columns["mask"]].strip()),)
        try:
            if "".join(cells[len(header) :]).strip():
                raise DataError("has more cells than the header: quote text that holds the delimiter")
            if not row.path:
                raise DataError("has no path: fill it in or delete the row")
            if box := _numbers(cells, box_columns, header):
                left, top, right, bottom = box
                is_extent = "width" in box_fields
                row.box = (left, top, left + right, top + bottom) if is_extent else (left, top, right, bottom)
            if size := _numbers(cells, size_columns, header):
                row.stated_size = (size[0], size[1])
        except DataError as error:
            row.fault = f"{origin} {error}"
        if class_columns:
            _label_by_columns(row, {header[column].strip(): cells[column] for column in class_columns})
        rows.append(row)
    used = {*columns.values(), *class_columns}
    unused = {
        heading.strip(): _some_values(records, column)
        for column, heading in enumerate(header)
        if column not in used and heading.strip()
    }
    return Manifest(name, rows, header, columns, class_columns, unused)


def _some_values(records: list[_Record], column: int) -> set[str]:
    values = set()
    for _, cells, _ in records:
        values.add(cells[column])
        if len(values) == _KEPT_VALUES:
            break
    return values


def _names_picture(cell: str) -> bool:
    return cell.strip().rpartition(".")[2].lower() in PICTURE_SUFFIXES


def _class_columns(records: list[list[str]], header: list[str], columns: dict[str, int]) -> list[int]:
    """Without a label column, the one-hot columns: two or more unknown ones of 0 and 1, but for a few typos."""
    if "label" in columns:
        return []
    found = []
    for column, heading in enumerate(header):
        if heading.strip() and column not in columns.values():
            flags = [_flag(cells[column]) for cells in records if cells[column].strip()]
            if flags and flags.count(None) <= _TYPO_SHARE * len(flags):
                found.append(column)
    marks = [sum(_flag(cells[column]) is True for column in found) for cells in records]
    # Flags such as sex and age group are set independently, so many rows have two or none.
    return found if len(found) > 1 and marks.count(1) >= _ONE_HOT_SHARE * len(marks) else []


def _label_by_columns(row: Row, cells: dict[str, str]) -> None:
    marked = [name for name, text in cells.items() if _flag(text)]
    if odd := [name for name, text in cells.items() if _flag(text) is None]:
        row.label_fault = f"{row.origin} has {cells[odd[0]]!r} for the class {odd[0]!r}: give 0 or 1"
    elif len(marked) > 1:
        row.label_fault = f"{row.origin} marks several classes ({', '.join(marked)}): mark one"
    elif marked:
        row.label = marked[0]


@lru_cache(maxsize=64)
def _flag(text: str) -> bool | None:
    """None for anything but 0, 1, false, true or a blank."""
    with suppress(ValueError):
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    return {"": False, "false": False, "true": True}.get(text.strip().lower())


def _reader(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Rows numbered as a spreadsheet shows them."""
    number, checked = 0, False
    try:
        for number, cells in enumerate(_reader(text, delimiter), 1):
            if not checked and "\n" in "".join(cells):
                # Either a note of several lines, or an open quote that swallowed the rows after it.
                list(_reader(text, delimiter, strict=True))
                checked = True
            yield number, cells
    except csv.Error as error:
        raise DataError(f"{path} is not valid CSV near row {number} ({error}): check its quotes") from error


@lru_cache(maxsize=256)
def plain_heading(heading: str) -> str:
    """A heading in lower case and without punctuation."""
    return _PUNCTUATION.sub("", heading.casefold())


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The delimiter, the number of title rows, and the header: the row with most known headings."""
    # Only the lines up to the last that may name a path column are worth splitting four ways.
    lines = text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
    while lines and not _PATH_WORD.search(lines[-1].lower()):
        lines.pop()
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            for index, cells in enumerate(_reader("\n".join(lines), delimiter)):
                headings = set(map(plain_heading, cells))
                if not headings.isdisjoint(_HEADINGS["path"]):
                    known = sum(not headings.isdisjoint(names) for names in _HEADINGS.values())
                    candidates.append(((known, -index, len(cells)), (delimiter, index, cells)))
    if not candidates:
        first = text.strip().partition("\n")[0][:60]
        found = f"it starts with {first!r}" if first else "it is empty"
        raise DataError(f"{path} has no 'path' column ({found}): start it with a row such as path,label")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _columns(header: list[str], manifest: str) -> dict[str, int]:
    """The place of each known field in a header."""
    headings = [plain_heading(heading) for heading in header]
    columns = {}
    for name, choices in _HEADINGS.items():
        if heading := next((choice for choice in choices if choice in headings), None):
            if headings.count(heading) > 1:
                raise DataError(f"{manifest} has more than one {heading!r} column: rename all but one")
            columns[name] = headings.index(heading)
    # A lone x and y are a position on a slide or a target value, and no part of a box.
    if columns.keys().isdisjoint(["right", "bottom", *_SIZE]):
        columns = {name: index for name, index in columns.items() if headings[index] not in ("x", "y")}
    return columns


def _box_fields(columns: dict[str, int], manifest: str) -> tuple[str, ...]:
    for fields in (_CORNERS, ("left", "top", *_SIZE)):
        if columns.keys() >= set(fields):
            return fields
    if present := [name for name in _CORNERS if name in columns]:
        raise DataError(
            f"{manifest} gives only part of a box ({', '.join(present)}): "
            "use the columns left,top,right,bottom or x,y,width,height"
        )
    return ()


def _text(cells: list[str], column: int | None) -> str | None:
    return None if column is None else unescape(cells[column].strip()) or None


def _numbers(cells: list[str], columns: list[int], header: list[str]) -> list[int]:
    """Whole numbers from all of these columns, or none if all are blank."""
    try:
        return [int(cells[column]) for column in columns]
    except ValueError:
        texts = [cells[column].strip() for column in columns]
    if not any(texts):
        return []
    return [_whole_number(text, header[column]) for column, text in zip(columns, texts, strict=True)]


def _whole_number(text: str, heading: str) -> int:
    """Accepts 12.0, 12,0 and 1.2e1, but not 1.000, which is a thousand to some."""
    with suppress(ValueError):
        value = float(text.replace(",", "."))
        if value.is_integer() and not _THOUSANDS.fullmatch(text):
            return int(value)
    raise DataError(f"has {text!r} for {heading.strip()}: give a whole number of pixels, in plain digits")

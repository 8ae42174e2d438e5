"""Reads the rows of a CSV manifest, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import StringIO
from itertools import islice
from pathlib import Path

from mottle.errors import DataError
from mottle.images.codecs.formats import PICTURE_SUFFIXES
from mottle.io.tables import unescape

_IDENTIFIERS = ("imgpath", "imagefile", "imgname", "fname", "imageid", "imgid", "img", "idcode", "id")
# Headings for each field, best first, in lower case and without punctuation.
_HEADINGS = {
    "path": (
        "path",
        "filepath",
        "imagepath",
        "filename",
        "file",
        "imagename",
        "image",
        "picture",
        "photo",
        *_IDENTIFIERS,
    ),
    "label": (
        *("label", "labels", "class", "classname", "classid", "category"),
        *(
            "labelname",
            "classlabel",
            "labelid",
            "categoryid",
            "target",
            "species",
            "breed",
            "diagnosis",
            "dx",
        ),
    ),
    "group": (
        *("group", "groups", "groupid", "groupname"),
        *(unit + end for unit in ("patient", "subject", "specimen", "slide") for end in ("id", "")),
        "lesionid",
    ),
    "left": ("left", "roix1", "x1", "xmin", "x"),
    "top": ("top", "roiy1", "y1", "ymin", "y"),
    "right": ("right", "roix2", "x2", "xmax"),
    "bottom": ("bottom", "roiy2", "y2", "ymax"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
_CORNERS = ("left", "top", "right", "bottom")
_SIZE = ("width", "height")
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_PATH_WORD = re.compile("path|file|image|picture|photo|img|fname|id")
_SLIP_SHARE = 0.2
_SINGLE_SHARE = 0.75
_PUNCTUATION = re.compile(r"[\W_]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(slots=True)
class Row:
    """What a manifest says of one picture."""

    path: str
    origin: str
    label: str | None = None
    group: str | None = None
    box: tuple[int, int, int, int] | None = None
    stated_size: tuple[int, int] | None = None
    fault: str | None = None
    """Why the row cannot be used."""

    label_fault: str | None = None
    """Why it has no label, if it is not simply blank."""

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
        self.fault = self.fault or repeat.fault


@dataclass(frozen=True)
class Manifest:
    """A manifest's rows, repeats included."""

    rows: list[Row]
    header: list[str]
    columns: dict[str, int]
    """The place of each known field."""

    class_columns: list[int]
    """In place of a label column: those that hold a 1 for the pictures of their class."""

    @property
    def unused(self) -> list[str]:
        """The headings that stand for no field."""
        used = {*self.columns.values(), *self.class_columns}
        return [name.strip() for index, name in enumerate(self.header) if index not in used and name.strip()]

    @property
    def is_gtsrb(self) -> bool:
        return "roix1" in map(_simplified, self.header)


def read_manifest(path: Path, *, exact: bool = False) -> Manifest:
    """Parse a manifest. A fault in one row is kept with that row; one in the whole file is raised.

    A table that mottle saved is read ``exact``ly: its blanks, line ends and stray bytes are those of file names.
    """
    try:
        errors, newline = ("surrogateescape", "") if exact else ("strict", None)
        with path.open(encoding="utf-8-sig", errors=errors, newline=newline) as stream:
            text = stream.read()
    except OSError as error:
        raise DataError(f"cannot open {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    delimiter, titles, header = _find_header(text, path)
    columns = _columns(header, path)
    box_fields = _box_fields(columns, path)
    size_fields = _SIZE if "width" not in box_fields and columns.keys() >= set(_SIZE) else ()
    box_columns, size_columns = ([columns[name] for name in names] for names in (box_fields, size_fields))
    records = [
        (line, cells + [""] * (len(header) - len(cells)))
        for line, cells in islice(_records(text, delimiter, path), titles + 1, None)
        if cells != header and "".join(cells).strip()
    ]
    if _simplified(header[columns["path"]]) == "id" and records:  # Often a mere row number.
        named = (
            n
            for n, cell in enumerate(records[0][1])
            if cell.strip().rpartition(".")[2].lower() in PICTURE_SUFFIXES
        )
        columns["path"] = next((column for column in named if column < len(header)), columns["path"])
    class_columns = _class_columns([cells for _, cells in records], header, columns)
    rows = []
    for line, cells in records:
        name = cells[columns["path"]]
        row = Row(unescape(name if exact else name.strip()), f"{path} row {line}")
        row.label, row.group = _text(cells, columns.get("label")), _text(cells, columns.get("group"))
        try:
            _require_shape(row, cells[len(header) :])
            if box := _numbers(cells, box_columns, header):
                left, top, right, bottom = box
                is_extent = "width" in box_fields
                row.box = (left, top, left + right, top + bottom) if is_extent else (left, top, right, bottom)
            if size := _numbers(cells, size_columns, header):
                row.stated_size = (size[0], size[1])
        except DataError as error:
            row.fault = f"{row.origin} {error}"
        if class_columns:
            _label_by_columns(row, {header[column].strip(): cells[column] for column in class_columns})
        rows.append(row)
    return Manifest(rows, header, columns, class_columns)


def _class_columns(records: list[list[str]], header: list[str], columns: dict[str, int]) -> list[int]:
    """Without a label column, the two or more unknown columns that hold 0 and 1, but for a few slips."""
    if "label" in columns:
        return []
    found = []
    for column, heading in enumerate(header):
        if heading.strip() and column not in columns.values():
            flags = [_flag(cells[column]) for cells in records if cells[column].strip()]
            if flags and flags.count(None) <= _SLIP_SHARE * len(flags):
                found.append(column)
    marks = [sum(_flag(cells[column]) is True for column in found) for cells in records]
    # Flags such as sex and age group are set independently, so many rows have two or none.
    return found if len(found) > 1 and marks.count(1) >= _SINGLE_SHARE * len(marks) else []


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


def _simplified(heading: str) -> str:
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
                headings = set(map(_simplified, cells))
                if not headings.isdisjoint(_HEADINGS["path"]):
                    known = sum(not headings.isdisjoint(names) for names in _HEADINGS.values())
                    candidates.append(((known, -index, len(cells)), (delimiter, index, cells)))
    if not candidates:
        first = text.strip().partition("\n")[0][:60]
        found = f"it starts with {first!r}" if first else "it is empty"
        raise DataError(f"{path} has no 'path' column ({found}): start it with a row such as path,label")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _columns(header: list[str], path: Path) -> dict[str, int]:
    headings = [_simplified(heading) for heading in header]
    columns = {}
    for name, choices in _HEADINGS.items():
        if heading := next((choice for choice in choices if choice in headings), None):
            if headings.count(heading) > 1:
                raise DataError(f"{path} has more than one {heading!r} column: rename all but one")
            columns[name] = headings.index(heading)
    # A lone x and y are a position on a slide or a target value, and no part of a box.
    if columns.keys().isdisjoint(["right", "bottom", *_SIZE]):
        columns = {name: index for name, index in columns.items() if headings[index] not in ("x", "y")}
    return columns


def _box_fields(columns: dict[str, int], path: Path) -> tuple[str, ...]:
    for fields in (_CORNERS, ("left", "top", *_SIZE)):
        if columns.keys() >= set(fields):
            return fields
    if present := [name for name in _CORNERS if name in columns]:
        raise DataError(
            f"{path} gives only part of a box ({', '.join(present)}): "
            "use the columns left,top,right,bottom or x,y,width,height"
        )
    return ()


def _text(cells: list[str], column: int | None) -> str | None:
    return None if column is None else unescape(cells[column].strip()) or None


def _require_shape(row: Row, surplus: list[str]) -> None:
    if surplus and "".join(surplus).strip():
        raise DataError("has more cells than the header: quote text that holds the delimiter")
    if not row.path:
        raise DataError("has no path: fill it in or delete the row")


def _numbers(cells: list[str], columns: list[int], header: list[str]) -> list[int]:
    """Whole numbers from all of these columns, or none if all are blank."""
    texts = [cells[column].strip() for column in columns]
    with suppress(ValueError):
        return list(map(int, texts))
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

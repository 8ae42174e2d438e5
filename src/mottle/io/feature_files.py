"""Feature files: a row for each picture, as npz, CSV or Parquet, written and read a few rows at a time.

Beside its rows, a file holds the bytes of the model that made them, and a `Legend`. A CSV has no room for those, so
they go in a companion file.
"""

import base64
import csv
import json
import os
import shutil
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.errors import ModelFileError, MottleError, OptionError, require_extra
from mottle.io.model_file import DAMAGE, read_member, require_format, unknown_part
from mottle.io.outputs import FEATURES_MEMBER, MARK, companion_of, replacing
from mottle.io.packing import UnknownPartError, pack, unpack
from mottle.io.tables import csv_line, read_csv, unescape, write_csv

FORMAT_VERSION = 1
_LEGEND_MEMBER = "mottle-legend"
_PATHS_KEY = "mottle-paths"
"""Parquet's text is UTF-8. Paths that are not are kept under this metadata key, as JSON, by row number."""

_NPZ_VALUES = 2**23
_CSV_VALUES = 2**17
_ROW_GROUP_BYTES = 2**26
_ZIP_ENTRY = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of its name and its extra fields."""


# A zip field that readers pass over. It makes the first member's header 128 bytes long, so its rows can be mapped.
_PADDING = struct.pack("<HH", 0xD935, 62) + bytes(62)


Edges: TypeAlias = tuple[int, int, int, int]
Rows: TypeAlias = tuple[Array | list[str], Floats]
"""Some paths and their rows."""


@stored("legend")
@dataclass(frozen=True)
class Legend:
    """What a feature file records besides its rows, paths and model."""

    checksum: int
    """The `_checksum` of all the rows."""

    levels_up: int | None
    """How many folders above the file's own the relative paths start. A count gives away no folder's name."""

    boxes: dict[str, Edges]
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


def _checksum(rows: Floats, before: int = 0) -> int:
    """The sum of the values' bits, modulo 2³². A CRC of a large file would take longer than searching it.

    >>> hex(_checksum(np.array([[1, 2]], np.float32)))
    '0x7f800000'
    """
    return (before + int(rows.view(np.uint32).sum(dtype=np.uint32))) % 2**32


def require_known_suffix(path: Path) -> None:
    """Refuse a name under which features cannot be written."""
    if path.suffix.lower() not in _WRITERS:
        raise OptionError(f"cannot write features as {path}: end its name in .npz, .csv or .parquet")
    if path.suffix.lower() == ".parquet":
        require_extra("pyarrow", "parquet", "Parquet")


def write_features(
    path: Path,
    model: bytes,
    names: list[str],
    batches: Iterable[tuple[list[str], list[Edges | None], Floats]],
    replaceable: Sequence[str],
) -> None:
    """Write batches of paths, boxes and rows. An existing CSV is replaced only if it has the ``replaceable`` header."""
    content = _Content(path, model, names, batches)
    with ExitStack() as files:
        # A CSV and its companion are both whole before either is renamed. After a kill between the two renames,
        # the checksum refuses the pair, and the same command mends it.
        is_csv = path.suffix.lower() == ".csv"
        companion = files.enter_context(replacing(companion_of(path), "features")) if is_csv else None
        temporary = files.enter_context(replacing(path, "features", columns=replaceable))
        _WRITERS[path.suffix.lower()](temporary, content)
        if companion:
            with zipfile.ZipFile(companion, "w") as archive:
                _add_members(archive, content)


@dataclass
class _Content:
    """What goes into a file. Iterating gives its rows, and gathers what its legend needs."""

    target: Path
    model: bytes
    names: list[str]
    batches: Iterable[tuple[list[str], list[Edges | None], Floats]]
    paths: list[str] = field(default_factory=list)
    boxes: dict[str, Edges] = field(default_factory=dict)
    checksum: int = 0

    def __iter__(self) -> Iterator[tuple[list[str], Floats]]:
        for paths, boxes, rows in self.batches:
            self.boxes |= {str(row): box for row, box in enumerate(boxes, len(self.paths)) if box}
            self.paths += paths
            self.checksum = _checksum(rows, self.checksum)
            yield paths, rows

    def legend(self) -> bytes:
        folders, here = self.target.resolve().parents, Path.cwd().resolve()
        return Legend(self.checksum, folders.index(here) if here in folders else None, self.boxes).to_bytes()


def _add_members(archive: zipfile.ZipFile, content: _Content, **arrays: Array) -> None:
    for name, data in ((FEATURES_MEMBER, content.model), (_LEGEND_MEMBER, content.legend())):
        arrays[name] = np.frombuffer(data, np.uint8)
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array)


def _write_npz(path: Path, content: _Content) -> None:
    # An array's header states its length, which is known only at the end.
    with TemporaryFile(dir=path.parent) as spool, zipfile.ZipFile(path, "w") as archive:
        for _, rows in content:
            spool.write(rows.astype("<f4", copy=False).data)
        spool.seek(0)
        entry = zipfile.ZipInfo("features.npy")
        entry.extra = _PADDING
        with archive.open(entry, "w", force_zip64=True) as member:
            header = {
                "descr": "<f4",
                "fortran_order": False,
                "shape": (len(content.paths), len(content.names)),
            }
            np.lib.format.write_array_header_1_0(member, header)
            shutil.copyfileobj(spool, member, 2**20)
        _add_members(archive, content, paths=np.array(content.paths), names=np.array(content.names))


def _write_csv(path: Path, content: _Content) -> None:
    numbers = ",%.9g" * len(content.names) + "\n"  # Nine digits give a float32 back exactly.
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        write_csv(stream, ["path", *content.names], [], escape=True)
        for paths, rows in content:
            for name, row in zip(paths, rows, strict=True):
                stream.write(csv_line([name], escape=True) + numbers % tuple(row.tolist()))


def _write_parquet(path: Path, content: _Content) -> None:
    import pyarrow
    from pyarrow import parquet

    columns = [("path", pyarrow.string()), *((name, pyarrow.float32()) for name in content.names)]
    schema = pyarrow.schema(columns, metadata={MARK: base64.b64encode(content.model)})
    held_paths: list[str] = []
    held_rows: list[Floats] = []

    def flush() -> None:
        writer.write_table(pyarrow.table([held_paths, *np.concatenate(held_rows).T.copy()], schema=schema))
        held_paths.clear()
        held_rows.clear()

    # Features hardly compress, so compression would only slow a search.
    options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with path.open("wb") as stream, parquet.ParquetWriter(stream, schema, **options) as writer:
        for paths, rows in content:
            held_paths += map(_as_utf8, paths)
            held_rows.append(rows)
            if 4 * len(held_paths) * len(columns) >= _ROW_GROUP_BYTES:
                flush()
        if held_rows:
            flush()
        writer.add_key_value_metadata({_LEGEND_MEMBER: content.legend()})
        if exact := {row: name for row, name in enumerate(content.paths) if name != _as_utf8(name)}:
            writer.add_key_value_metadata({_PATHS_KEY: json.dumps(exact)})


def _as_utf8(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """A feature file whose rows are yet to be read. A CSV that has lost its companion has no model or legend."""

    path: Path
    model: bytes | None
    legend: Legend | None
    _read: Callable[[list[str]], Iterable[Rows]]

    @classmethod
    def open(cls, path: Path) -> "FeatureFile":
        """Read a file's model and legend, or raise `ModelFileError`."""
        with _reporting_damage(path):
            if path.suffix.lower() == ".npz":
                return cls(path, *_archive_members(path), partial(_read_npz, path))
            if path.suffix.lower() == ".parquet":
                return _open_parquet(path)
            path.open("rb").close()
        with _reporting_damage(companion := companion_of(path)):
            model, legend = _archive_members(companion) if companion.exists() else (None, None)
        return cls(path, model, legend, partial(_read_csv, path))

    def rows(self, names: list[str]) -> Iterator[Rows]:
        """All the rows, a few at a time, which must have these columns. Damage may show only after the last."""
        total = count = 0
        with _reporting_damage(self.path):
            for paths, rows in self._read(names):
                total, count = _checksum(rows, total), count + len(rows)
                yield paths, rows
            if not count:
                raise ValueError("it has no rows")
            if self.legend and total != self.legend.checksum:
                raise ValueError("its values are not those that were saved")

    def picture(self, row: int, path: str) -> tuple[str, Edges | None]:
        """A row's path, made to open from the working folder if its picture can be found, and its box."""
        if self._start and os.path.isfile(moved := self._start / path):  # noqa: PTH113 - never raises
            path = str(moved)
        return path, self.legend.boxes.get(str(row)) if self.legend else None

    @cached_property
    def _start(self) -> Path | None:
        """The folder at which relative paths start, if known."""
        folders = self.path.resolve().parents
        if self.legend is None or self.legend.levels_up not in range(len(folders)):
            return None
        start = folders[self.legend.levels_up or 0]
        here = Path.cwd().resolve()
        return start if self.path.is_absolute() and start != here else Path(os.path.relpath(start, here))


@contextmanager
def _reporting_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except MottleError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise ModelFileError(f"cannot open the feature file {file}: {error.strerror}") from None
    except (*DAMAGE, csv.Error) as error:
        raise ModelFileError(
            f"{file} is damaged or was edited ({error}): make it again with `mottle features`"
        ) from None


def _not_a_feature_file(file: Path) -> ModelFileError:
    return ModelFileError(f"{file} is not a feature file of mottle's: make one with `mottle features`")


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    return read_member(archive, archive.getinfo(f"{name}.npy"))


def _archive_members(file: Path) -> tuple[bytes, Legend]:
    with file.open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _not_a_feature_file(file)
        with zipfile.ZipFile(stream) as archive:
            if f"{FEATURES_MEMBER}.npy" not in archive.namelist():
                raise _not_a_feature_file(file)
            legend = Legend.from_bytes(_member(archive, _LEGEND_MEMBER).tobytes(), file)
            return _member(archive, FEATURES_MEMBER).tobytes(), legend


def _read_npz(file: Path, names: list[str]) -> Iterator[Rows]:
    width, step = len(names), max(1, _NPZ_VALUES // len(names))
    with file.open("rb") as raw, zipfile.ZipFile(raw) as archive:
        paths, entry = _member(archive, "paths"), archive.getinfo("features.npy")
        if paths.dtype.kind != "U" or paths.ndim != 1:
            raise ValueError("its paths are not text")
        raw.seek(entry.header_offset)
        lengths = _ZIP_ENTRY.unpack(raw.read(_ZIP_ENTRY.size).ljust(_ZIP_ENTRY.size))
        with archive.open(entry) as stream:
            np.lib.format.read_magic(stream)
            if np.lib.format.read_array_header_1_0(stream) != ((len(paths), width), False, np.dtype("<f4")):
                raise ValueError("its rows do not match its paths and its recipe")
            start = entry.header_offset + _ZIP_ENTRY.size + sum(lengths) + stream.tell()
            # Another program may have packed the same arrays again, compressed or out of alignment.
            mappable = entry.compress_type == zipfile.ZIP_STORED and start % 4 == 0
            for first in range(0, len(paths), step):
                some = paths[first : first + step]
                shape = len(some), width
                if mappable:  # A map for each batch of rows, so that those already searched leave memory.
                    rows = np.asarray(np.memmap(file, "<f4", "c", start + 4 * width * first, shape))
                else:
                    rows = np.frombuffer(bytearray(stream.read(4 * width * shape[0])), "<f4").reshape(shape)
                yield some, rows


def _open_parquet(file: Path) -> FeatureFile:
    require_extra("pyarrow", "parquet", "Parquet")
    import pyarrow
    from pyarrow import parquet

    with file.open("rb") as stream:
        if stream.read(4) != b"PAR1":
            raise _not_a_feature_file(file)
    table = parquet.ParquetFile(pyarrow.OSFile(os.fsencode(file)))  # As text, a path would have to be UTF-8.
    metadata = table.metadata.metadata or {}
    if MARK.encode() not in metadata:
        raise _not_a_feature_file(file)
    legend = Legend.from_bytes(metadata[_LEGEND_MEMBER.encode()], file)
    exact = dict(json.loads(metadata.get(_PATHS_KEY.encode(), b"{}")))
    return FeatureFile(
        file, base64.b64decode(metadata[MARK.encode()]), legend, partial(_read_parquet, table, exact)
    )


def _read_parquet(table: Any, exact_paths: dict[str, str], names: list[str]) -> Iterator[Rows]:
    if table.schema.names != ["path", *names]:
        raise ValueError("its columns do not match its recipe")
    first = 0
    for group in range(table.num_row_groups):
        for batch in table.read_row_group(group).to_batches():
            rows = np.asarray(batch.remove_column(0).to_tensor(row_major=True))
            paths = batch.column(0).to_pylist()
            if exact_paths:
                paths = [exact_paths.get(str(row), path) for row, path in enumerate(paths, first)]
            first += len(paths)
            yield paths, np.require(rows, np.float32, ["C", "W"])


def _read_csv(file: Path, names: list[str]) -> Iterator[Rows]:
    with closing(read_csv(file)) as lines:
        if next(lines, [])[1:] != names:
            raise ValueError(f"its columns are not those that {companion_of(file).name} describes")
        while some := list(islice(lines, max(1, _CSV_VALUES // len(names)))):
            for line in some:
                if len(line) != len(names) + 1:
                    raise ValueError(f"the row of {line[0]} has {len(line) - 1:,} of {len(names):,} values")
            yield [unescape(line[0]) for line in some], np.array([line[1:] for line in some], np.float32)

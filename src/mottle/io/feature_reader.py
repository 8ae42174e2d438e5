"""An open feature file, of any format."""

import base64
import csv
import io
import json
import os
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from csv import Error as CsvError
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.forking import cached_property
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import ModelFileError, MottleError, OptionError, require_extra
from mottle.features.encoder import Encoder
from mottle.features.extraction import extract_all
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.io.feature_legend import EXTRACTOR_MEMBER, LEGEND_MEMBER, PATHS_KEY, Legend, checksum
from mottle.io.model_file import DAMAGE, load_as, read_member, read_model
from mottle.io.outputs import MARK, companion_of
from mottle.io.tables import read_csv, unescape
from mottle.learning.distances import slabs
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor

Slab = tuple[Array | list[str], Floats]
"""Some paths and their rows."""


@dataclass(frozen=True, eq=False)
class Store:
    file: Path
    extractor: Extractor
    legend: Legend | None
    """None for a CSV that has lost its companion."""

    read: Callable[[], Iterable[Slab]]
    notes: tuple[str, ...] = ()

    def slabs(self) -> Iterator[Slab]:
        """All the rows, a few at a time. Damage may show only after the last."""
        total = count = 0
        with reporting_damage(self.file):
            for paths, rows in self.read():
                total, count = checksum(rows, total), count + len(rows)
                yield paths, rows
            if not count:
                raise ValueError("it has no rows")
            if self.legend and total != self.legend.checksum:
                raise ValueError("its values are not those that were saved")

    def source(self, row: int, path: str) -> Source:
        """A row's picture, under a name that opens from the working folder if it can be found."""
        if self._start and os.path.isfile(moved := self._start / path):  # noqa: PTH113 - never raises
            path = str(moved)
        return Source(path, Path(path), box=self.legend.boxes.get(str(row)) if self.legend else None)

    @cached_property
    def _start(self) -> Path | None:
        """The folder at which relative paths start, if known."""
        folders = self.file.resolve().parents
        if self.legend is None or self.legend.levels_up not in range(len(folders)):
            return None
        start = folders[self.legend.levels_up or 0]
        here = Path.cwd().resolve()
        return start if self.file.is_absolute() and start != here else Path(os.path.relpath(start, here))


@contextmanager
def reporting_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except MottleError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise ModelFileError(f"cannot open the feature file {file}: {error.strerror}") from None
    except (*DAMAGE, CsvError) as error:
        raise ModelFileError(
            f"{file} is damaged or was edited ({error}): make it again with `mottle features`"
        ) from None


# MERGED Opening feature files, whose rows are then read a few at a time.

_CSV_VALUES = 2**17
_CHECKED_PICTURES = 5
_ZIP_ENTRY = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of its name and its extra fields."""


def is_feature_file(path: Path) -> bool:
    """Whether a path stands for a feature file. A manifest is a CSV too, so there a companion or the columns decide."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        if os.path.isfile(companion_of(path)):  # noqa: PTH113 - never raises
            return True
        with suppress(OSError, ValueError, csv.Error), closing(read_csv(path)) as lines:
            first, *names = next(lines, [""])
            described = all("_" in name and name.partition("_")[0] in DESCRIPTORS for name in names)
            return first == "path" and bool(names) and described
    return suffix in (".npz", ".parquet") and not os.path.isdir(path)  # noqa: PTH112 - never raises


def open_store(file: Path, recipe: Recipe | None) -> Store:
    """A feature file, which must have been made by a recipe's spec if one is given."""
    with reporting_damage(file):
        opener = {".npz": _open_npz, ".parquet": _open_parquet, ".csv": partial(_open_csv, recipe=recipe)}
        store: Store = opener[file.suffix.lower()](file)  # type: ignore[operator]
    if recipe and recipe.blocks != store.extractor.recipe.blocks:
        raise OptionError(
            f"{file} holds other features ({store.extractor.recipe}): leave out --features, or make the file "
            "again with those"
        )
    return store


def saved_columns(file: Path) -> list[str] | None:
    """The header of a CSV of features, if it is the one that its companion describes."""
    with suppress(ModelFileError), reporting_damage(file), closing(read_csv(file)) as lines:
        columns = ["path", *_archive_description(companion_of(file))[0].names()]
        return columns if next(lines, None) == columns else None
    return None


def _foreign(file: Path) -> ModelFileError:
    return ModelFileError(f"{file} is not a feature file of mottle's: make one with `mottle features`")


def _described(file: Path, model: bytes, legend: bytes) -> tuple[Extractor, Legend]:
    read = Legend.from_bytes(legend, file)  # First, since a newer file may differ in anything else.
    return load_as(Extractor, read_model(io.BytesIO(model), file)), read


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    return read_member(archive, archive.getinfo(f"{name}.npy"))


def _archive_description(file: Path) -> tuple[Extractor, Legend]:
    with file.open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _foreign(file)
        with zipfile.ZipFile(stream) as archive:
            if f"{EXTRACTOR_MEMBER}.npy" not in archive.namelist():
                raise _foreign(file)
            return _described(
                file, *(_member(archive, n).tobytes() for n in (EXTRACTOR_MEMBER, LEGEND_MEMBER))
            )


def _open_npz(file: Path) -> Store:
    extractor, legend = _archive_description(file)
    return Store(file, extractor, legend, partial(_npz_slabs, file, len(extractor.names())))


def _npz_slabs(file: Path, width: int) -> Iterator[Slab]:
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
            for slab in slabs(len(paths), width):
                shape = len(paths[slab]), width
                if mappable:  # A map for each slab, so that those already searched leave memory.
                    rows = np.asarray(np.memmap(file, "<f4", "c", start + 4 * width * slab.start, shape))
                else:
                    rows = np.frombuffer(bytearray(stream.read(4 * width * shape[0])), "<f4").reshape(shape)
                yield paths[slab], rows


def _open_parquet(file: Path) -> Store:
    require_extra("pyarrow", "parquet", "Parquet")
    import pyarrow
    from pyarrow import parquet

    with file.open("rb") as stream:
        if stream.read(4) != b"PAR1":
            raise _foreign(file)
    table = parquet.ParquetFile(pyarrow.OSFile(os.fsencode(file)))  # As text, a path would have to be UTF-8.
    metadata = table.metadata.metadata or {}
    if MARK.encode() not in metadata:
        raise _foreign(file)
    extractor, legend = _described(
        file, base64.b64decode(metadata[MARK.encode()]), metadata[LEGEND_MEMBER.encode()]
    )
    if table.schema.names != ["path", *extractor.names()]:
        raise ValueError("its columns do not match its recipe")
    exact = dict(json.loads(metadata.get(PATHS_KEY.encode(), b"{}")))
    return Store(file, extractor, legend, partial(_parquet_slabs, table, exact))


def _parquet_slabs(table: Any, exact_paths: dict[str, str]) -> Iterator[Slab]:
    first = 0
    for group in range(table.num_row_groups):
        for batch in table.read_row_group(group).to_batches():
            rows = np.asarray(batch.remove_column(0).to_tensor(row_major=True))
            paths = batch.column(0).to_pylist()
            if exact_paths:
                paths = [exact_paths.get(str(row), path) for row, path in enumerate(paths, first)]
            first += len(paths)
            yield paths, np.require(rows, np.float32, ["C", "W"])


def _open_csv(file: Path, recipe: Recipe | None) -> Store:
    with closing(read_csv(file)) as lines:
        names = next(lines, [])[1:]
    read = partial(_csv_slabs, file, len(names))
    if companion_of(file).exists():
        with reporting_damage(companion_of(file)):
            extractor, legend = _archive_description(companion_of(file))
        if names != extractor.names():
            raise ValueError(f"its columns are not those that {companion_of(file).name} describes")
        return Store(file, extractor, legend, read)
    missing = f"{companion_of(file)}, which says how the rows of {file.name} were made, is missing"
    if recipe is None:
        raise OptionError(f"{missing}: put it back, or give the --features that the file was made with")
    if recipe.learns:
        raise OptionError(
            f"{missing}, and with it the steps that were fitted to the pictures: put it back, or make the file "
            "again with `mottle features`"
        )
    extractor = Extractor(recipe.settled(), Encoder.fit(recipe, np.empty((0, recipe.length), np.float32)))
    if names != extractor.names():
        raise OptionError(
            f"the columns of {file} are not those of {recipe}: give the --features it was made with"
        )
    return Store(file, extractor, None, read, _spot_check(file, extractor.recipe, next(read(), None)))


def _spot_check(file: Path, recipe: Recipe, first: Slab | None) -> tuple[str, ...]:
    """Column names do not show a radius or a size, so describe a few of the pictures again."""
    saved = {
        Source(path, Path(path)): row
        for path, row in islice(zip(*first or (), strict=True), _CHECKED_PICTURES)
    }
    again = extract_all(list(saved), recipe, Pool(1))
    if not again.sources:
        return (f"Only the column names show that {file} holds {recipe}: its pictures were not found.",)
    if not any(np.allclose(saved[each], row) for each, row in zip(again.sources, again.rows, strict=True)):
        raise OptionError(
            f"the values in {file} are not what {recipe} gives for its pictures: give the --features and "
            "--range it was made with"
        )
    return ()


def _csv_slabs(file: Path, width: int) -> Iterator[Slab]:
    lines = islice(read_csv(file), 1, None)
    while some := list(islice(lines, max(1, _CSV_VALUES // width))):
        for line in some:
            if len(line) != width + 1:
                raise ValueError(f"the row of {line[0]} has {len(line) - 1:,} of {width:,} values")
        yield [unescape(line[0]) for line in some], np.array([line[1:] for line in some], np.float32)

"""Writing feature rows as they arrive."""

import base64
import json
import shutil
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.errors import OptionError, require_extra
from mottle.images.sources import Source
from mottle.io.feature_legend import EXTRACTOR_MEMBER, LEGEND_MEMBER, PATHS_KEY, Legend, checksum, levels_up
from mottle.io.outputs import MARK, companion_of, replacing
from mottle.io.tables import csv_line, write_csv
from mottle.tasks.base.extractor import Extractor

Batches = Iterable[tuple[list[Source], Floats]]
Writer = Callable[[AbstractContextManager[Path], Path, Extractor, Batches], None]
"""Enters the context, and writes to the temporary file that it gives, which then becomes the path."""

_ROW_GROUP_BYTES = 2**26
# A zip field that readers pass over. It makes the first member's header 128 bytes long, so its rows can be mapped.
_PADDING = struct.pack("<HH", 0xD935, 62) + bytes(62)


def writer_for(path: Path) -> Writer:
    writers = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
    if path.suffix.lower() not in writers:
        raise OptionError(f"cannot write features as {path}: end its name in .npz, .csv or .parquet")
    if path.suffix.lower() == ".parquet":
        require_extra("pyarrow", "parquet", "Parquet")
    return writers[path.suffix.lower()]


class _Tally:
    """Passes batches on, and keeps what their legend needs."""

    def __init__(self, batches: Batches) -> None:
        self.sources: list[Source] = []
        self._batches = batches
        self._checksum = 0

    def __iter__(self) -> Iterator[tuple[list[Source], Floats]]:
        for sources, rows in self._batches:
            self.sources += sources
            self._checksum = checksum(rows, self._checksum)
            yield sources, rows

    def legend(self, target: Path) -> bytes:
        boxes = {str(row): each.box for row, each in enumerate(self.sources) if each.box}
        return Legend(self._checksum, levels_up(target), boxes).to_bytes()


def _add_members(archive: zipfile.ZipFile, extractor: Extractor, legend: bytes, **arrays: Array) -> None:
    for name, content in ((EXTRACTOR_MEMBER, extractor.to_bytes()), (LEGEND_MEMBER, legend)):
        arrays[name] = np.frombuffer(content, np.uint8)
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array)


def _write_npz(
    output: AbstractContextManager[Path], target: Path, extractor: Extractor, batches: Batches
) -> None:
    names, tally = extractor.names(), _Tally(batches)
    # An array's header states its length, which is known only at the end.
    with output as path, TemporaryFile(dir=path.parent) as spool, zipfile.ZipFile(path, "w") as archive:
        for _, rows in tally:
            spool.write(rows.astype("<f4", copy=False).data)
        spool.seek(0)
        entry = zipfile.ZipInfo("features.npy")
        entry.extra = _PADDING
        with archive.open(entry, "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(tally.sources), len(names))}
            np.lib.format.write_array_header_1_0(member, header)
            shutil.copyfileobj(spool, member, 2**20)
        paths = np.array([source.name for source in tally.sources])
        _add_members(archive, extractor, tally.legend(target), paths=paths, names=np.array(names))


def _write_csv(
    output: AbstractContextManager[Path], target: Path, extractor: Extractor, batches: Batches
) -> None:
    names, tally = extractor.names(), _Tally(batches)
    numbers = ",%.9g" * len(names) + "\n"  # Nine digits give a float32 back exactly.
    # Both files are whole before either is renamed. After a kill between the two renames, the checksum refuses
    # the pair, and the same command mends it.
    with replacing(companion_of(target), "features") as companion, output as path:
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            write_csv(stream, ["path", *names], [], escape=True)
            for sources, rows in tally:
                for source, row in zip(sources, rows, strict=True):
                    stream.write(csv_line([source.name], escape=True) + numbers % tuple(row.tolist()))
        with zipfile.ZipFile(companion, "w") as archive:
            _add_members(archive, extractor, tally.legend(target))


def _write_parquet(
    output: AbstractContextManager[Path], target: Path, extractor: Extractor, batches: Batches
) -> None:
    import pyarrow
    from pyarrow import parquet

    columns = [("path", pyarrow.string()), *((name, pyarrow.float32()) for name in extractor.names())]
    schema = pyarrow.schema(columns, metadata={MARK: base64.b64encode(extractor.to_bytes())})
    tally = _Tally(batches)
    paths: list[str] = []
    held: list[Floats] = []

    def flush() -> None:
        writer.write_table(pyarrow.table([paths, *np.concatenate(held).T.copy()], schema=schema))
        paths.clear()
        held.clear()

    # Features hardly compress, so compression would only slow a search.
    options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with (
        output as path,
        path.open("wb") as stream,
        parquet.ParquetWriter(stream, schema, **options) as writer,
    ):
        for sources, rows in tally:
            paths += [_as_utf8(source.name) for source in sources]
            held.append(rows)
            if 4 * len(paths) * len(columns) >= _ROW_GROUP_BYTES:
                flush()
        if held:
            flush()
        writer.add_key_value_metadata({LEGEND_MEMBER: tally.legend(target)})
        names = (source.name for source in tally.sources)
        if exact := {row: name for row, name in enumerate(names) if name != _as_utf8(name)}:
            writer.add_key_value_metadata({PATHS_KEY: json.dumps(exact)})


def _as_utf8(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()

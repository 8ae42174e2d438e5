"""Writing feature rows as they arrive."""

import base64
import io
import shutil
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from mottle.arrays import Floats
from mottle.errors import OptionError, require_extra
from mottle.images.sources import Source
from mottle.images.tables import write_csv
from mottle.outputs import MARK
from mottle.tasks.extractor import Extractor

Batches = Iterable[tuple[list[Source], Floats]]
Writer = Callable[[Path, Extractor, Batches], None]
EXTRACTOR_MEMBER = "mottle-features"
_ROW_GROUP_BYTES = 2**26


def writer_for(path: Path) -> Writer:
    writers = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
    if path.suffix.lower() not in writers:
        raise OptionError(f"cannot write features as {path}: end its name in .npz, .csv or .parquet")
    if path.suffix.lower() == ".parquet":
        require_extra("pyarrow", "parquet", "Parquet")
    return writers[path.suffix.lower()]


def _model_bytes(extractor: Extractor) -> bytes:
    extractor.write(stream := io.BytesIO())
    return stream.getvalue()


def _write_npz(path: Path, extractor: Extractor, batches: Batches) -> None:
    names = extractor.names()
    sources: list[Source] = []
    # An array's header states its length, which is known only at the end.
    with TemporaryFile(dir=path.parent) as spool, zipfile.ZipFile(path, "w") as archive:
        for some, rows in batches:
            sources += some
            spool.write(rows.astype("<f4", copy=False).data)
        spool.seek(0)
        with archive.open("features.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(sources), len(names))}
            np.lib.format.write_array_header_1_0(member, header)
            shutil.copyfileobj(spool, member, 2**20)
        arrays = {
            "paths": np.array([source.name for source in sources]),
            "names": np.array(names),
            EXTRACTOR_MEMBER: np.frombuffer(_model_bytes(extractor), np.uint8),
        }
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def _write_csv(path: Path, extractor: Extractor, batches: Batches) -> None:
    names = extractor.names()
    numbers = ",%.9g" * len(names) + "\n"  # Nine digits give a float32 back exactly.
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        write_csv(stream, ["path", *names], [], escape=True)
        for sources, rows in batches:
            for source, row in zip(sources, rows.tolist(), strict=True):
                write_csv(cell := io.StringIO(), [source.name], [], escape=True)
                stream.write(cell.getvalue()[:-1] + numbers % tuple(row))


def _write_parquet(path: Path, extractor: Extractor, batches: Batches) -> None:
    import pyarrow
    from pyarrow import parquet

    columns = [("path", pyarrow.string()), *((name, pyarrow.float32()) for name in extractor.names())]
    schema = pyarrow.schema(columns, metadata={MARK: base64.b64encode(_model_bytes(extractor))})
    paths: list[str] = []
    held: list[Floats] = []

    def flush() -> None:
        writer.write_table(pyarrow.table([paths, *np.concatenate(held).T.copy()], schema=schema))
        paths.clear()
        held.clear()

    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for sources, rows in batches:
            # Parquet's text is UTF-8, and a file's name need not be.
            paths += [source.name.encode(errors="backslashreplace").decode() for source in sources]
            held.append(rows)
            if 4 * len(paths) * len(columns) >= _ROW_GROUP_BYTES:
                flush()
        if held:
            flush()

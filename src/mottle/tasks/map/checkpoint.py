"""The checkpoint from which a stopped run resumes, and the Zarr store of cell features that resumes with it.

Everything is stored under a key that hashes all it depends on, so changed input never finds old work.
SQLite makes each tile all there or absent, whatever stops the process. When a run ends, its labels stay, so
that a later run need not work them out again, and everything that shows a picture goes.
"""

import hashlib
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from imagecodecs import ZstdError, zstd_decode, zstd_encode

from mottle import __version__
from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box, Shape
from mottle.errors import OutputError
from mottle.features.recipe import Recipe
from mottle.features.spec import column_prefixes
from mottle.features.tiles import CellGrid
from mottle.io.atomic import explain_write_errors
from mottle.io.outputs import MARK

_FILE_NAME = ".mottle-work.sqlite"
TISSUE_PREFIX = "tissue-"
"""How the key of a mask of tissue begins."""
_UNFINISHED = ".mottle-unfinished"
"""The hidden folder in which stores of features are filled."""
_STORE_FORMAT = 1
_COMMIT_SECONDS = 0.5
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE IF NOT EXISTS tiles (
        key TEXT, top INT, left INT, bottom INT, right INT, labels BLOB, uncertainty BLOB, preview BLOB, sound INT,
        PRIMARY KEY (key, top, left)
    );
"""


class LabelledTile(NamedTuple):
    """What a worker gives for a tile, without its halo."""

    labels: bytes
    """Compressed, with one for each cell or for each of its squares."""

    uncertainty: bytes | None
    preview: bytes
    """The tile's part of the overview, from `TilePreview.encode`."""

    damaged: list[Box]
    features: Floats | None

    @classmethod
    def of(cls, labels: Array, uncertainty: Array | None, *others: Any) -> "LabelledTile":
        return cls(_packed(labels), None if uncertainty is None else _packed(uncertainty), *others)


def _packed(plane: Array) -> bytes:
    return bytes(zstd_encode(plane.tobytes(), level=1))


def key_of(*parts: object) -> str:
    """A hash of this release, and of all that some work depends on."""
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()


class Checkpoint:
    """Single values by key, such as masks and the fitted model, and the labelled tiles of each picture's key."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._committed = time.monotonic()
        self._used: set[str] = set()
        self.reading = threading.Lock()

    def get(self, key: str) -> bytes | None:
        self._used.add(key)
        row = self._connection.execute("SELECT value FROM notes WHERE key = ?", [key]).fetchone()
        return None if row is None else bytes(row[0])

    def put(self, key: str, value: bytes) -> None:
        self._connection.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])
        self._connection.commit()

    def finished_tiles(self, key: str) -> set[Box]:
        """The tiles that need no more work. One with damage is tried again, in case the fault has passed."""
        self._used.add(key)
        query = "SELECT top, left, bottom, right FROM tiles WHERE key = ? AND sound"
        return {Box.from_edges(*edges) for edges in self._connection.execute(query, [key])}

    def delete_tiles(self, key: str) -> None:
        self._connection.execute("DELETE FROM tiles WHERE key = ?", [key])
        self._connection.commit()

    def add_tile(self, key: str, tile: Box, done: LabelledTile) -> None:
        row = [key, *tile.edges, done.labels, done.uncertainty, done.preview, not done.damaged]
        self._connection.execute("REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if time.monotonic() > self._committed + _COMMIT_SECONDS:
            self._connection.commit()
            self._committed = time.monotonic()

    def tiles_without_preview(self, key: str) -> set[Box]:
        """The finished tiles whose previews were erased when a run ended."""
        query = "SELECT top, left, bottom, right FROM tiles WHERE key = ? AND sound AND preview IS NULL"
        return {Box.from_edges(*edges) for edges in self._connection.execute(query, [key])}

    def add_preview(self, key: str, tile: Box, preview: bytes) -> None:
        query = "UPDATE tiles SET preview = ? WHERE key = ? AND top = ? AND left = ?"
        self._connection.execute(query, [preview, key, tile.top, tile.left])

    def previews(self, key: str) -> Iterator[bytes]:
        """The preview of each of a picture's tiles, in reading order."""
        query = "SELECT preview FROM tiles WHERE key = ? ORDER BY top, left"
        for (preview,) in self._connection.execute(query, [key]):
            yield preview

    def erase_pictures(self) -> None:
        """Drop the previews and the masks of tissue, and rewrite the file so that its free pages keep none."""
        self._connection.execute("UPDATE tiles SET preview = NULL")
        self._connection.execute("DELETE FROM notes WHERE key LIKE ?", [f"{TISSUE_PREFIX}%"])
        self._connection.commit()
        self._connection.execute("VACUUM")

    def read_tiles(self, key: str, column: str, within: Box) -> Iterable[tuple[Box, bytes]]:
        """One column of each tile that overlaps some cells. Other threads may ask, while this one writes nothing."""
        query = (
            f"SELECT top, left, bottom, right, {column} FROM tiles "
            "WHERE key = ? AND bottom > ? AND right > ? AND top < ? AND left < ?"
        )
        with self.reading:
            rows = self._connection.execute(query, [key, *within.edges]).fetchall()
        return ((Box.from_edges(*row[:4]), row[4]) for row in rows)

    def delete_unused(self) -> None:
        """Drop what this run has not asked for, so that the file does not grow from run to run."""
        for table in ("notes", "tiles"):
            keys = self._connection.execute(f"SELECT DISTINCT key FROM {table}").fetchall()
            self._connection.executemany(
                f"DELETE FROM {table} WHERE key = ?", [k for k in keys if k[0] not in self._used]
            )
        self._connection.commit()


@dataclass(frozen=True, eq=False)
class StoredRaster:
    """One picture's labels or uncertainty, read a window at a time. Where no tile was needed it is 0."""

    checkpoint: Checkpoint
    key: str
    column: str
    shape: Shape
    factor: int = 1
    """A tile's cell has so many values along each side."""

    table: Array | None = None
    """What each stored value is read as."""

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        rows, columns = window
        wanted = Box.from_edges(rows.start, columns.start, rows.stop, columns.stop)
        values = np.zeros(wanted.shape, np.uint8)
        cells = Box(*(length // self.factor for length in wanted.aligned(self.factor)))
        for tile, packed in self.checkpoint.read_tiles(self.key, self.column, cells):
            tile = tile.scaled(self.factor)
            plane = np.frombuffer(zstd_decode(packed, out=tile.width * tile.height), np.uint8).reshape(
                tile.shape
            )
            shared = tile.clipped(wanted)
            values[shared.slices(wanted)] = plane[shared.slices(tile)]
        if self.table is None or (self.table == np.arange(256)).all():
            return values
        return np.asarray(cv2.LUT(values, self.table))


@contextmanager
def open_checkpoint(folder: Path | None) -> Iterator[Checkpoint]:
    """Open a folder's checkpoint, or one in memory. What was added is kept however the block ends."""
    place = ":memory:" if folder is None else folder / _FILE_NAME
    try:
        with closing(sqlite3.connect(place, check_same_thread=False)) as connection:
            connection.executescript(_SCHEMA)
            checkpoint = Checkpoint(connection)
            try:
                yield checkpoint
            finally:
                with checkpoint.reading:  # After an error, a thread may still be reading.
                    connection.commit()
                    connection.close()
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"cannot keep the work in {place} ({error}). Once that is mended, the same command goes on"
        ) from None
    except (sqlite3.DatabaseError, ZstdError) as error:
        raise OutputError(f"{place} is damaged ({error}): delete it to start again") from None


class CellStore:
    """A Zarr array of shape (rows, columns, features), with a chunk for each tile.

    Background and damaged cells are NaN. It is filled in a hidden folder and gets its name when whole, since
    missing tiles would pass for background.
    """

    def __init__(
        self, path: Path, key: str, recipe: Recipe, grid: CellGrid, tile_shape: Shape, *, begun: bool
    ) -> None:
        """``begun`` says that an earlier run finished some tiles under this key."""
        import zarr

        self._target, hidden = path, path.parent / _UNFINISHED / path.name
        earlier = [each for each in (hidden, path) if begun and _header(each).get("key") == key]
        self.resumed = bool(earlier)
        self._path = earlier[0] if earlier else hidden
        with explain_write_errors(path):
            if self.resumed:
                self._array: Any = zarr.open_array(self._path, mode="r+")
                return
            prefixes = enumerate(column_prefixes(recipe.blocks))
            names = [f"{prefix}_{name}" for index, prefix in prefixes for name in recipe.value_names(index)]
            header = {
                "format": _STORE_FORMAT,
                "key": key,
                "recipe": recipe.spec,
                "cell": grid.cell,
                "stride": grid.stride,
            }
            shutil.rmtree(hidden, ignore_errors=True)
            self._array = zarr.create_array(
                hidden,
                shape=(*grid.shape, recipe.length),
                chunks=(*tile_shape, recipe.length),
                dtype="float32",
                fill_value=np.nan,
                attributes={MARK: header, "names": names},  # type: ignore[dict-item, unused-ignore]
                overwrite=True,
            )

    def add(self, tile: Box, features: Floats) -> None:
        with explain_write_errors(self._path):
            self._array[tile.slices()] = features

    def finish(self) -> None:
        """Give the store its name, in place of an earlier one."""
        if self._path == self._target:
            return
        check_store(self._target)
        with explain_write_errors(self._target):
            for chunk in self._path.rglob("*.partial"):  # Zarr was writing it when a run was killed.
                chunk.unlink()
            if self._target.exists():
                shutil.rmtree(former := self._path.with_suffix(".former"), ignore_errors=True)
                self._target.rename(former)
            self._path.rename(self._target)


def features_path(folder: Path, stem: str) -> Path:
    return folder / f"{stem}.features.zarr"


def remove_unfinished_stores(folder: Path) -> None:
    """Delete the stores that were replaced, and those of runs that were given up."""
    shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)


def check_store(path: Path) -> None:
    """Refuse a path that holds anything but a store of mottle's."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())) and not _header(path):
        raise OutputError(f"{path} exists and is not mottle's: choose another folder, or delete it first")


def _header(path: Path) -> dict[str, Any]:
    import zarr

    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(zarr.open_array(path, mode="r").attrs[MARK])  # type: ignore[arg-type]
    return {}

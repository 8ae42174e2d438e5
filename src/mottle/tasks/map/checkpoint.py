"""Finished work, kept so that a run that stops can go on.

Everything is stored under a key that hashes all it depends on, so changed input never finds old work.
SQLite makes each tile all there or absent, whatever stops the process. When a run ends, its labels stay, so
that a later run need not work them out again, and everything that shows a picture goes.
"""

import hashlib
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mottle import __version__
from mottle._core.arrays import Array
from mottle._core.geometry import Tile
from mottle.errors import OutputError
from mottle.tasks.map.tile_jobs import Labelled

FILE_NAME = ".mottle-work.sqlite"
TISSUE = "tissue-"
"""How the key of a mask of tissue begins."""
_COMMIT_SECONDS = 0.5
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE IF NOT EXISTS tiles (
        key TEXT, top INT, left INT, bottom INT, right INT, labels BLOB, uncertainty BLOB, preview BLOB, sound INT,
        PRIMARY KEY (key, top, left)
    );
"""


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()


class Checkpoint:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._committed = time.monotonic()
        self._used: set[str] = set()

    def recall(self, key: str) -> bytes | None:
        self._used.add(key)
        row = self._connection.execute("SELECT value FROM notes WHERE key = ?", [key]).fetchone()
        return None if row is None else bytes(row[0])

    def remember(self, key: str, value: bytes) -> None:
        self._connection.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])
        self._connection.commit()

    def finished(self, key: str) -> set[Tile]:
        """The tiles that need no more work. One with damage is tried again, in case the fault has passed."""
        self._used.add(key)
        rows = self._connection.execute(
            "SELECT top, left, bottom, right FROM tiles WHERE key = ? AND sound", [key]
        )
        return set(map(Tile._make, rows))

    def restarted(self, key: str) -> set[Tile]:
        """Forget a picture's tiles, and return those that are now finished: none."""
        self._connection.execute("DELETE FROM tiles WHERE key = ?", [key])
        self._connection.commit()
        return set()

    def add(self, key: str, tile: Tile, done: Labelled) -> None:
        planes = (zlib.compress(plane.tobytes(), 1) for plane in (done.labels, done.uncertainty))
        row = [key, *tile, *planes, done.preview, not done.damaged]
        self._connection.execute("REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if time.monotonic() > self._committed + _COMMIT_SECONDS:
            self._connection.commit()
            self._committed = time.monotonic()

    def without_preview(self, key: str) -> set[Tile]:
        """The finished tiles of a run that ended."""
        query = "SELECT top, left, bottom, right FROM tiles WHERE key = ? AND sound AND preview IS NULL"
        return set(map(Tile._make, self._connection.execute(query, [key])))

    def add_preview(self, key: str, tile: Tile, preview: bytes) -> None:
        query = "UPDATE tiles SET preview = ? WHERE key = ? AND top = ? AND left = ?"
        self._connection.execute(query, [preview, key, tile.top, tile.left])

    def erase_pictures(self) -> None:
        """Drop the previews and the masks of tissue, and rewrite the file so that its free pages keep none."""
        self._connection.execute("UPDATE tiles SET preview = NULL")
        self._connection.execute("DELETE FROM notes WHERE key LIKE ?", [f"{TISSUE}%"])
        self._connection.commit()
        self._connection.execute("VACUUM")

    def stored(self, key: str, column: str, within: Tile) -> Iterable[tuple[Tile, bytes]]:
        """One column of each tile that overlaps some cells."""
        query = (
            f"SELECT top, left, bottom, right, {column} FROM tiles "
            "WHERE key = ? AND bottom > ? AND right > ? AND top < ? AND left < ?"
        )
        return ((Tile(*row[:4]), row[4]) for row in self._connection.execute(query, [key, *within]))

    def forget_the_rest(self) -> None:
        """Drop what this run has not asked for, so that the file does not grow from run to run."""
        for table in ("notes", "tiles"):
            keys = self._connection.execute(f"SELECT DISTINCT key FROM {table}").fetchall()
            self._connection.executemany(
                f"DELETE FROM {table} WHERE key = ?", [k for k in keys if k[0] not in self._used]
            )
        self._connection.commit()


@dataclass(frozen=True)
class StoredGrid:
    """One picture's labels or uncertainty, read a window at a time. Where no tile was needed it is 0."""

    checkpoint: Checkpoint
    key: str
    column: str
    shape: tuple[int, int]

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        (top, bottom, _), (left, right, _) = (
            part.indices(side) for part, side in zip(window, self.shape, strict=True)
        )
        wanted = Tile(top, left, bottom, right)
        values = np.zeros(wanted.shape, np.uint8)
        for tile, packed in self.checkpoint.stored(self.key, self.column, wanted):
            plane = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(tile.shape)
            if shared := tile.overlap(wanted):
                values[shared.inside(wanted)] = plane[shared.inside(tile)]
        return values


@contextmanager
def open_checkpoint(folder: Path | None) -> Iterator[Checkpoint]:
    """In a folder, or in memory. What was added is kept however the block ends."""
    place = ":memory:" if folder is None else folder / FILE_NAME
    try:
        with closing(sqlite3.connect(place)) as connection:
            connection.executescript(_SCHEMA)
            try:
                yield Checkpoint(connection)
            finally:
                connection.commit()
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"cannot keep the work in {place} ({error}). Once that is mended, the same command goes on"
        ) from None
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise OutputError(f"{place} is damaged ({error}): delete it to start again") from None

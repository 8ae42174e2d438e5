"""Keeping a gallery in a file that several processes may change."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mottle.io.atomic import explained
from mottle.io.model_file import load_as
from mottle.io.outputs import check_output
from mottle.tasks.faces.gallery import Gallery


class Keeper:
    """Holds the current gallery, in memory or in a file."""

    def __init__(self, path: Path | None, gallery: Gallery | None = None) -> None:
        self.path, self._gallery = path, gallery
        self._stamp: tuple[int, ...] | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for another process, has its own lock and reads the file for itself."""
        return Keeper, (self.path, self._gallery if self.path is None else None)

    def current(self) -> Gallery | None:
        """Read again whenever the file has changed, so that a running program forgets whoever is removed."""
        with self._lock:
            if self.path is not None and (stamp := _stamp(self.path)) != self._stamp:
                self._gallery, self._stamp = load_as(Gallery, self.path) if stamp else None, stamp
            return self._gallery

    def change(self, changed: Callable[[Gallery | None], Gallery]) -> Gallery:
        """Apply a change to the latest gallery while nobody else can, and replace the file in one step."""
        with self._lock:
            if self.path is None:
                self._gallery = changed(self._gallery)
                return self._gallery
            from filelock import FileLock

            check_output(self.path, "faces")
            target = self.path.resolve()
            with explained(self.path), FileLock(target.with_name(f".{target.name}.lock")):
                self._gallery, self._stamp = None, None
                gallery = changed(self.current())
                gallery.save(target)  # This also clears leftovers, which may hold someone who is removed.
                self._gallery, self._stamp = gallery, _stamp(target)
            return gallery


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.stat()
        if status.st_size:
            return status.st_ino, status.st_mtime_ns, status.st_size
    return None

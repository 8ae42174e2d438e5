"""Writes files whole or not at all, and tidies up after processes that were killed."""

import os
import re
import shutil
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from mottle._core.interrupts import is_unfinished, unfinished
from mottle._core.progress import log
from mottle.errors import OutputError

AnyPath: TypeAlias = str | os.PathLike[str]

_LOCK_FILE = ".mottle-lock"
_TEMPORARY = re.compile(r"\.mottle-[0-9a-f]{8}-(?:(?P<process>[0-9]{1,7})-)?[0-9a-f]{16}(\.[^.]*)?")
_tidied_folders: list[Path] = []
"""A folder for each `tidied` block that is open."""

_LARGE_FOLDER, _CLEAN_SECONDS = 500, 60
_clean_folders: dict[Path, float] = {}
"""When each large folder was seen to have no leftovers. Writing many files there need not list it for each."""


@contextmanager
def atomically(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds. Unlike `replacing`, it replaces anything."""
    named = Path(path)
    with explain_write_errors(named):
        target = named.resolve()  # A link stays a link.
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.parent not in _tidied_folders and not _was_clean(target.parent):
            remove_leftovers(target)
        with _temporary_for(target, named.suffix) as temporary:
            if target.exists():  # Whoever could not read the old file cannot read the new.
                temporary.chmod(target.stat().st_mode | stat.S_IWUSR)
            yield temporary
            _flush(temporary)
            temporary.replace(target)


def copy_new(file: Path, target: Path) -> None:
    """Copy a file or store whole or not at all, or raise FileExistsError. The caller holds the folder `locked`."""
    with _temporary_for(target.parent.resolve() / target.name, "") as temporary:
        if file.is_dir():
            temporary.unlink()
            shutil.copytree(file, temporary)
            temporary.rename(target)
            return
        shutil.copyfile(file, temporary)
        _flush(temporary)
        shutil.copystat(file, temporary)
        try:
            os.link(temporary, target)  # Unlike a rename, this fails if the name is taken.
        except OSError:  # FAT and many network shares have no hard links.
            if os.path.lexists(target):
                raise FileExistsError(target) from None
            temporary.rename(target)


@contextmanager
def _temporary_for(target: Path, suffix: str) -> Iterator[Path]:
    temporary = target.with_name(f"{_temporary_prefix(target)}{os.getpid()}-{os.urandom(8).hex()}{suffix}")
    with unfinished(temporary):
        try:
            temporary.touch(exist_ok=False)
            yield temporary
        finally:
            _remove(temporary)


def _remove(temporary: Path) -> None:
    if temporary.is_dir() and not temporary.is_symlink():
        shutil.rmtree(temporary)
    temporary.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def remove_leftovers(path: Path) -> None:
    """Delete what killed processes left half-written in place of a file or, given a folder, of any file in it."""
    target = path.resolve()
    folder, prefix = (target, "") if target.is_dir() else (target.parent, _temporary_prefix(target))
    with suppress(OSError):  # Another user's leftovers are no reason to fail.
        names = os.listdir(folder)  # noqa: PTH208 - a Path for each name is slow in large folders
        if len(names) >= _LARGE_FOLDER and not any(map(_TEMPORARY.fullmatch, names)):
            _clean_folders[folder] = time.monotonic()
        for name in names:
            found = name.startswith(prefix) and _TEMPORARY.fullmatch(name)
            if found and not _is_being_written(folder / name, int(found["process"] or 0)):
                _remove(folder / name)


def _was_clean(folder: Path) -> bool:
    return time.monotonic() - _clean_folders.get(folder, -_CLEAN_SECONDS) < _CLEAN_SECONDS


@contextmanager
def tidied(folder: Path) -> Iterator[None]:
    """Remove a folder's leftovers once, so that the writes within the block need not each list it."""
    resolved = folder.resolve()
    remove_leftovers(resolved)
    _tidied_folders.append(resolved)
    try:
        yield
    finally:
        _tidied_folders.remove(resolved)


def _is_being_written(temporary: Path, process: int) -> bool:
    if process == os.getpid():  # In containers, the killed process may have had the same number.
        return is_unfinished(temporary)
    if process and os.name == "posix":  # Windows itself refuses to delete an open file.
        with suppress(OSError):  # A killed process is listed as a zombie until its parent collects it.
            if b"\nState:\tZ" in Path(f"/proc/{process}/status").read_bytes():
                return False
        with suppress(ProcessLookupError):
            with suppress(PermissionError):  # It is another user's.
                os.kill(process, 0)  # Sends nothing, and fails if there is no such process.
            return True
    return False


def _temporary_prefix(target: Path) -> str:
    return f".mottle-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder, and keep other runs of mottle from filling it meanwhile. They wait their turn."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK_FILE)
    with explain_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another run that is writing in %s.", folder)
            lock.acquire()
        except NotImplementedError:
            log.debug("The file system of %s has no locks, so start no other run there meanwhile.", folder)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into an `OutputError`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}. Choose another place") from error

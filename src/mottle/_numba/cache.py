"""Keeps compiled kernels between runs, and never gives back a stale one.

Numba chooses the folder and serialises the code, but its index and data files are replaced by one file for each
compiled kernel. Its index looks only at the file that defines a kernel, though helpers and constants from other
files are compiled in. Two processes that compile at once can pair its index with the wrong code, and one damaged
file fails every later run.
"""

import hashlib
import os
import pickle
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize

from mottle._core.interrupts import unfinished

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (mottle[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source(module: str) -> bytes:
    """Empty if there is no such module."""
    path = _ROOT.joinpath(*module.split("."))
    for file in (path / "__init__.py", path.with_suffix(".py")):
        with suppress(OSError):
            return file.read_bytes()
    return b""


@cache
def _imports(module: str) -> set[str]:
    found = set()
    for origin, names in _IMPORT.findall(_source(module)):
        found.add(origin.decode())
        found.update(f"{origin.decode()}.{name.decode()}" for name in re.findall(rb"\w+", names))
    return {name for name in found if _source(name)}


@cache
def _source_digest(module: str) -> str:
    """Of a module and all of mottle's modules that it imports, however indirectly."""
    reached = {module}
    while more := set().union(*map(_imports, reached)) - reached:
        reached |= more
    return hashlib.sha256(b"\0".join(map(_source, sorted(reached)))).hexdigest()


def _private_folder() -> Path | None:
    """A temporary folder that is this user's alone. Whoever can write a cached kernel can run code."""
    if hasattr(os, "getuid"):
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"mottle-kernels-{os.getuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            own, parent = folder.lstat(), folder.parent.stat()
            others_can_swap_it = parent.st_mode & 0o022 and not parent.st_mode & stat.S_ISVTX
            closed = stat.S_ISDIR(own.st_mode) and not own.st_mode & 0o077
            if closed and own.st_uid == os.getuid() and not others_can_swap_it:
                return folder
    return None


class _KernelFiles:
    """Stands in for Numba's index and data files. A key is a signature, a processor and the bytecode."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder = folder
        self._name = f"{function.__module__}.{function.__name__}"
        self._origin = (
            _source_digest(function.__module__),
            numba.__version__,
            llvmlite.__version__,
            np.__version__,
        )

    def load(self, key: Any) -> Any:
        # Unpickling a damaged file raises anything. The kernel is then compiled again.
        with suppress(Exception), self._path(key).open("rb") as stream:
            if pickle.load(stream) == self._origin and pickle.load(stream) == key:
                return pickle.load(stream)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        path = self._path(key)
        temporary = path.with_suffix(f".{os.urandom(8).hex()}")
        with unfinished(temporary):
            try:
                temporary.write_bytes(b"".join(map(serialize.dumps, (self._origin, key, compiled))))
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        variant = hashlib.sha256(repr((key, bool(config.BOUNDSCHECK))).encode()).hexdigest()[:16]  # type: ignore[attr-defined]
        return self._folder / f"{self._name}.{variant}.nbc"


def enable_cache(dispatcher: Any) -> None:
    """Cache a kernel where Numba would or, failing that, in a private temporary folder. With neither, do nothing."""
    if not _try_caching(dispatcher):  # The install is read-only, and there is no writable home.
        folder = _private_folder()
        if folder is None or not _try_caching(dispatcher, folder):
            return
    kept = vars(dispatcher)["_cache"]
    kept._cache_file = _KernelFiles(Path(kept.cache_path), dispatcher.py_func)
    kept.save_overload = partial(_save_if_possible, kept.save_overload)


def _try_caching(dispatcher: Any, folder: Path | None = None) -> bool:
    """Turn on Numba's cache, as if NUMBA_CACHE_DIR were `folder`. False if it finds no place, or no source file."""
    settings = vars(config)
    users_folder = settings["CACHE_DIR"]
    settings["CACHE_DIR"] = str(folder or users_folder)
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        return False
    finally:
        settings["CACHE_DIR"] = users_folder
    return True


def _save_if_possible(save: Callable[..., None], *arguments: Any) -> None:
    with suppress(OSError):  # A full disk or a lost folder costs only the next run's time.
        save(*arguments)

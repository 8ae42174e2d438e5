"""Loads many small files in one call. From Python, each file's three system calls would each hand over the GIL."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, types

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.images.decode import is_read_whole
from mottle.images.sources import Source

_FILE_BYTES, _ALL_BYTES = 2**16, 2**21
_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0) | getattr(os, "O_NONBLOCK", 0)

_open: Any = types.ExternalFunction("open", types.intc(types.uintp, types.intc))
_read: Any = types.ExternalFunction("read", types.intp(types.intc, types.uintp, types.uintp))
_close: Any = types.ExternalFunction("close", types.intc(types.intc))


def small_contents(sources: Sequence[Source]) -> dict[int, bytes]:
    """The bytes of some of the sources that are small files, by index. The others are left to the usual reading."""
    if os.name != "posix" or vars(config)["DISABLE_JIT"]:
        return {}
    paths = {
        index: str(source.content)
        for index, source in enumerate(sources)
        if isinstance(source.content, Path) and is_read_whole(source)
    }
    try:
        names = np.frombuffer(bytearray(os.fsencode("\0".join(["", *paths.values(), ""]))), np.uint8)
    except UnicodeError:
        return {}
    starts = np.flatnonzero(names == 0)[:-1] + 1
    if not paths or len(starts) != len(paths):
        return {}
    contents, ends = np.empty(_ALL_BYTES, np.uint8), np.zeros(len(paths) + 1, np.int64)
    _load(starts + names.ctypes.data, contents.ctypes.data, ends)
    spans = zip(paths, ends.tolist(), ends[1:].tolist(), strict=False)
    view = contents.data
    return {index: bytes(view[start:stop]) for index, start, stop in spans if start < stop}


@kernel
def _load(names: Array, contents: int, ends: Array) -> None:
    """``names`` and ``contents`` are addresses. A file that fails, or may be longer than what was read, is empty."""
    for index in range(len(names)):
        ends[index + 1] = ends[index]
        file = _open(names[index], _FLAGS) if ends[index] + _FILE_BYTES <= _ALL_BYTES else -1
        if file >= 0:
            size = _read(file, contents + ends[index], _FILE_BYTES)
            _close(file)
            if 0 < size < _FILE_BYTES:
                ends[index + 1] += size

"""Helper processes, which take over work from threads that would otherwise wait for the GIL.

Work always starts on threads, since a process needs half a second to load. Once they have waited that long while
cores lay idle, a helper is started, and from then on one thread only passes its items to it. Helpers are added for as
long as the waiting goes on, and each ends after some seconds without work.

A helper is a fresh interpreter that runs only mottle's own code. It is not forked and never imports ``__main__``, so
scripts need no guard. It is outside the terminal's process group, so Ctrl-C reaches only its parent, and it ends when
its pipe closes. Whatever a helper fails at, raises or warns of is done again by the thread, so errors and messages are
the same as without it.
"""

import io
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from operator import sub
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeAlias, TypeVar, cast

from mottle import __version__
from mottle._core.machine import free_bytes, idle_seconds
from mottle._core.progress import log
from mottle._core.threads import after_fork

T = TypeVar("T")
R = TypeVar("R")
_Process: TypeAlias = "subprocess.Popen[bytes]"
_Request: TypeAlias = Callable[[], bytes]

_MOST_HELPERS = 15
_START_SECONDS = 0.6
"""About the processor time that a helper takes to load."""

_WINDOW_SECONDS = 0.2
"""The machine's idle time is looked up each time that threads have waited this long."""

_LONGEST_WAIT = 0.1
"""A wait that is longer than this and than the item's own work is for the compiler or a disk, and is cut short."""

_BUSY_CORES = 0.8
"""Threads that wait for the GIL keep one core busy among them. Those that use less than this wait for a disk."""

_IDLE_SECONDS = 5.0
_HELPER_BYTES, _SPARED_BYTES = 2**28, 2**30
_OWN_PACKAGES = ("mottle", "numpy", "builtins", "functools", "copyreg", "collections")
_BLAS_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
_IDENTITY = f"{__version__} {__file__}"


def offloadable(function: Callable[[T], R], most: int) -> Callable[[T], R]:
    """The same function for several threads to call, which up to ``most`` helpers may run. It has no side effects."""
    if most < 1 or not _can_start():
        return function
    packed = cache(partial(_packed, function))

    def call(item: T) -> R:
        def request() -> bytes:
            return pickle.dumps((os.getcwd(), packed(), item), pickle.HIGHEST_PROTOCOL)  # noqa: PTH109

        if helpers.idle and packed() and (answer := helpers.ask(request)):
            return cast(R, answer[0])
        start, own_start = time.perf_counter(), time.thread_time()
        result = function(item)
        worked = time.thread_time() - own_start
        waited = min(time.perf_counter() - start - worked, max(worked, _LONGEST_WAIT))
        if helpers.is_due(waited, most) and packed():
            helpers.start(request)
        return result

    return call


def _can_start() -> bool:
    """In a frozen program, or one that embeds Python as QGIS does, the executable is that program itself."""
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    return is_python and os.environ.get("MOTTLE_PROCESSES") != "0"


class _OwnPickler(pickle.Pickler):
    """Refuses a user's functions and classes, which may depend on state that another process lacks."""

    def reducer_override(self, value: Any) -> Any:
        named = value if isinstance(value, type | FunctionType | BuiltinFunctionType) else type(value)
        if (named.__module__ or "builtins").partition(".")[0] not in _OWN_PACKAGES:
            raise pickle.PicklingError(named)
        return NotImplemented


def _packed(function: Callable[..., Any]) -> bytes | None:
    stream = io.BytesIO()
    with suppress(Exception):  # Pickling raises anything.
        _OwnPickler(stream, pickle.HIGHEST_PROTOCOL).dump(function)
        return stream.getvalue()
    return None


class _Waiting:
    """The account of threads' waiting, which says when another process would have paid for its start."""

    def __init__(self) -> None:
        self._waited = self._wasted = 0.0
        self._clocks: tuple[float, float, float] | None = None
        """At the last look: the time, the machine's idle time, and this process's own processor time."""

    def pays_for_helper(self, waited: float) -> bool:
        """Count one item's waiting. It is wasted only while cores lie idle and the GIL is what threads wait for."""
        self._waited += waited
        if self._waited < _WINDOW_SECONDS:
            return False
        before, self._clocks = self._clocks, (time.monotonic(), idle_seconds(), time.process_time())
        elapsed, idle, busy = map(sub, self._clocks, before or self._clocks)
        if elapsed > _IDLE_SECONDS:
            self._wasted = 0
        elif busy >= _BUSY_CORES * elapsed:
            self._wasted += min(self._waited, idle)
        self._waited = 0
        starts, self._wasted = divmod(self._wasted, _START_SECONDS)
        return starts > 0


class _Helpers:
    """This process's helpers. Each has a thread that starts it and ends it."""

    def __init__(self) -> None:
        self.idle: list[_Process] = []
        self._last_used: dict[_Process, float] = {}
        self._lock, self._waiting = threading.Lock(), _Waiting()
        self._count, self._failed = 0, False

    def is_due(self, waited: float, most: int) -> bool:
        """Count one item's waiting, and say whether to start a helper now."""
        with self._lock:
            return (
                not self._failed
                and self._count < min(most, _MOST_HELPERS)
                and self._waiting.pays_for_helper(waited)
                and free_bytes() > _SPARED_BYTES + _HELPER_BYTES * (self._count + 1)
            )

    def start(self, request: _Request) -> None:
        """Add a helper in the background. It loads its modules and kernels by answering a request that is not needed."""
        with self._lock, suppress(RuntimeError):  # The interpreter is ending, or may have no more threads.
            threading.Thread(target=self._keep, args=[request], name="mottle-helper", daemon=True).start()
            self._count += 1

    def ask(self, request: _Request) -> tuple[Any, ...]:
        """An idle helper's result in a tuple, which is empty if there is no such helper or it has no result."""
        with suppress(IndexError):
            return self._exchange(self.idle.pop(), request)
        return ()

    def _exchange(self, process: _Process, request: _Request) -> tuple[Any, ...]:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request())
            process.stdin.flush()
            answer: tuple[Any, ...] = pickle.load(process.stdout)
        except Exception as error:
            self._give_up(error)
            process.kill()
            return ()
        self._last_used[process] = time.monotonic()
        self.idle.append(process)
        return answer

    def _keep(self, request: _Request) -> None:
        """One helper's whole life."""
        try:
            with _spawn() as process:
                self._last_used[process] = time.monotonic()
                self._exchange(process, request)
                while process.poll() is None and not self._retires(process):
                    time.sleep(_IDLE_SECONDS / 5)
                process.kill()
                del self._last_used[process]
        except Exception as error:
            self._give_up(error)
        with self._lock:
            self._count -= 1

    def _retires(self, process: _Process) -> bool:
        if time.monotonic() - self._last_used[process] > _IDLE_SECONDS:
            with suppress(ValueError):  # It is at work.
                self.idle.remove(process)
                return True
        return False

    def _give_up(self, error: Exception) -> None:
        self._failed = True
        log.debug("A helper process failed (%r), so no more are started.", error)

    def disown(self) -> None:
        """A forked child must neither talk to its parent's helpers nor keep their pipes open."""
        for process in self._last_used:
            for pipe in process.stdin, process.stdout:
                cast(io.BufferedReader, pipe).raw.close()  # A buffer would be flushed, or wait for its lock.
            process.returncode = 0
        vars(self).update(vars(_Helpers()))


helpers = _Helpers()
after_fork(helpers.disown)


def _spawn() -> _Process:
    options = ["-I" if sys.flags.ignore_environment else "-P", f"-Xutf8={sys.flags.utf8_mode}"]
    paths = [os.path.abspath(each) for each in sys.path]  # noqa: PTH100
    flags = (getattr(subprocess, name, 0) for name in ("CREATE_NEW_PROCESS_GROUP", "CREATE_NO_WINDOW"))
    return subprocess.Popen(
        [sys.executable, *options, "-c", _PROGRAM, _IDENTITY, *paths],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict.fromkeys([*_BLAS_SETTINGS, "OPENCV_FOR_THREADS_NUM"], "1"),
        start_new_session=True,
        creationflags=sum(flags),
    )


def serve(identity: str) -> None:
    """A helper's program."""
    if identity != _IDENTITY:  # It was upgraded while the parent ran.
        return
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    remarks: list[object] = []
    log.setLevel(logging.INFO)
    log.addFilter(lambda record: bool(remarks.append(record)))  # type: ignore[func-returns-value]
    warnings.showwarning = lambda *warning, **_: remarks.append(warning)
    unpacked = lru_cache(4)(pickle.loads)
    with suppress(Exception):  # Above all, a closed pipe.
        while True:
            (folder, function, item), answer = pickle.load(requests), pickle.dumps(())
            with suppress(Exception):
                os.chdir(folder)
                result = unpacked(function)(item)
                answer = answer if remarks else pickle.dumps((result,), pickle.HIGHEST_PROTOCOL)
            remarks.clear()
            os.chdir(sys.base_prefix)  # Windows cannot delete a folder that is some process's working one.
            answers.write(answer)
            answers.flush()
    os._exit(0)

"""Ends a command promptly when it is told to stop, and leaves nothing half-written.

Python acts on a signal only between bytecodes, so one long call into BLAS, LIBSVM or a kernel would delay
Ctrl-C until it returned. The signal also wakes a thread, which ends the process if the command has not.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

INTERRUPTED = 130
_GRACE_SECONDS = 0.3
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SHOW_CURSOR_ON_A_CLEAR_LINE = b"\r\x1b[2K\x1b[?25h"

_unfinished: set[Path] = set()
_ending = threading.Lock()


@contextmanager
def unfinished(path: Path) -> Iterator[None]:
    """Mark a file for deletion, should the process be ended before the block is left."""
    _unfinished.add(path)
    try:
        if _ending.locked():  # The files may have been deleted already, so no other may be started.
            raise KeyboardInterrupt
        yield
    finally:
        _unfinished.discard(path)


def is_unfinished(path: Path) -> bool:
    """Whether this process is writing a file now."""
    return path in _unfinished


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """End the process with a command's status, or with `INTERRUPTED`. For the main thread of a program."""
    interrupted = False

    def raise_once(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:  # A second Ctrl-C must not break off the tidying up.
            interrupted = True
            sys.unraisablehook = lambda _: None  # It may be raised in a callback from C, and be lost.
            raise KeyboardInterrupt

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=_exit_after_signal, args=[reader], name="mottle-interrupts", daemon=True).start()
    try:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, raise_once)
        status = command()
        if not interrupted:
            # Every output is closed by now, and unloading the libraries would add a fifth of a second.
            os._exit(status)
    except BaseException:
        if not interrupted:  # Otherwise it is the interruption, perhaps disguised as an ImportError.
            raise
    _clean_up_and_exit()


def _exit_after_signal(reader: socket.socket) -> None:
    while reader.recv(1)[0] not in _SIGNALS:
        pass
    time.sleep(_GRACE_SECONDS)
    _clean_up_and_exit()


def _clean_up_and_exit() -> NoReturn:
    _ending.acquire()
    for path in _unfinished.copy():
        with suppress(OSError):
            path.unlink()
    with suppress(OSError):  # Not through sys.stderr, whose lock another thread may hold.
        os.write(2, _SHOW_CURSOR_ON_A_CLEAR_LINE * os.isatty(2) + b"Interrupted.\n")
    os._exit(INTERRUPTED)

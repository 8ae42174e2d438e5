"""Keeps BLAS on one thread while mottle runs threads of its own.

BLAS threads spin while they wait, which on a busy machine makes small products several times slower. OpenBLAS
also stops its threads at a fork, and a product that another thread had under way then waits for them for ever.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mottle._core.forking import after_fork, fork_safe

_lock = fork_safe(threading.Lock())
_callers: list[threading.Thread] = []
"""A thread for each `serial_blas` block that is open."""

_process_settings: dict[Any, int] = {}
"""The user's number of threads for each library whose setting is the whole process's."""


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep matrix products on the calling thread, and restore the user's setting afterwards.

    The OpenBLAS in NumPy's wheels has one setting for the process, which the last caller to leave restores.
    MKL, and OpenBLAS built on OpenMP, have one for each thread, which each caller restores for itself.
    """
    caller = threading.current_thread()
    with _lock:
        process_wide, per_thread = _libraries()
        _process_settings.update(_limit(process_wide))
        own_settings = _limit(per_thread)
        _callers.append(caller)
    try:
        yield
    finally:
        with _lock:
            _callers.remove(caller)
            _restore(own_settings)
            if not _callers:
                _restore(_process_settings)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """threadpoolctl's controllers: those with a setting for the process, and the rest."""
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    shared = [each for each in found if each.internal_api == "openblas" and each.threading_layer != "openmp"]
    return shared, [each for each in found if each not in shared]


def _limit(libraries: Iterable[Any]) -> dict[Any, int]:
    """Set libraries to one thread, and return the settings that this changed."""
    settings = {library: threads for library in libraries if (threads := library.num_threads or 1) > 1}
    for library in settings:
        _set_threads(library, 1)
    return settings


def _restore(settings: dict[Any, int]) -> None:
    while settings:
        library, threads = settings.popitem()
        if library.num_threads == 1:  # Otherwise the user has chosen anew since.
            _set_threads(library, threads)


def _set_threads(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8, OpenBLAS's public setter silently ignores every thread but the first to call it,
    # which may be one of the user's. The private one neither asks for that ownership nor takes it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)


def _forget_other_threads() -> None:
    """A forked child has one thread, so the blocks that others had open will never close."""
    _callers[:] = [caller for caller in _callers if caller is threading.current_thread()]
    if not _callers:
        _restore(_process_settings)


after_fork(_forget_other_threads)

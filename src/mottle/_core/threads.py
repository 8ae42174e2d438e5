"""What makes mottle's threads safe beside forks and beside BLAS's own threads.

A forked child must not inherit a lock that another thread held, since it could never take it.

BLAS threads spin while they wait, which on a busy machine makes small products several times slower. OpenBLAS
also stops its threads at a fork, and a product that another thread had under way then waits for them for ever.
So BLAS is kept on one thread while mottle runs threads of its own.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        """`functools.cached_property` without the lock that, in Python 3.11, all instances of a class share."""

        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = vars(instance)[self.compute.__name__] = self.compute(instance)
            return value


L = TypeVar("L", bound=Any)

_register: Callable[..., None] = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no fork.


def fork_safe(lock: L) -> L:
    """Make a fork wait for a module's lock. Its holder must never wait for another such lock."""
    _register(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call ``reset`` in each forked child, to drop locks and work that belong to the parent's other threads."""
    _register(after_in_child=reset)


_blas_lock = fork_safe(threading.Lock())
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
    with _blas_lock:
        process_wide, per_thread = _blas_libraries()
        _process_settings.update(_limit(process_wide))
        own_settings = _limit(per_thread)
        _callers.append(caller)
    try:
        yield
    finally:
        with _blas_lock:
            _callers.remove(caller)
            _restore(own_settings)
            if not _callers:
                _restore(_process_settings)


@cache
def _blas_libraries() -> tuple[list[Any], list[Any]]:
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

"""Ordered, bounded parallel work on any `concurrent.futures.Executor`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from mottle.errors import require_whole
from mottle.forking import fork_safe

T = TypeVar("T")
R = TypeVar("R")
_IN_FLIGHT_PER_WORKER = 3


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Pool:
    """Where work runs: on ``executor`` if there is one, else on threads that live as long as one `map`."""

    workers: int | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", require_whole("workers", self.workers, 1, 4096))

    @property
    def size(self) -> int:
        return cores() if self.workers is None else self.workers

    @property
    def local(self) -> "Pool":
        """Threads of this process, for work on data that is already here."""
        return self if self.executor is None else Pool()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """Results in the items' order. Only a few items for each worker are under way or waiting at once."""
        if self.executor is None and self.size == 1:
            yield from map(function, items)
            return
        executor = self.executor or ThreadPoolExecutor(self.size, thread_name_prefix="mottle")
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) >= _IN_FLIGHT_PER_WORKER * self.size:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
            if self.executor is None:
                executor.shutdown(wait=False)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock = fork_safe(threading.Lock())
_blas_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep matrix products on the calling thread, for work that mottle spreads over the cores itself.

    BLAS threads spin while they wait, which on a busy machine makes small products several times slower.
    The setting is the whole process's, so the last caller to leave restores what the first one found.
    """
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()

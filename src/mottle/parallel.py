"""Ordered, bounded parallel work on any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from mottle._core.arguments import require_whole
from mottle._core.cluster import supervised
from mottle._core.machine import usable_cores
from mottle._core.processes import offloadable
from mottle._core.threads import serial_blas as serial_blas

T = TypeVar("T")
R = TypeVar("R")
_IN_FLIGHT_PER_WORKER = 3


def cores() -> int:
    """How many cores this process may use."""
    return usable_cores()


@dataclass(frozen=True)
class Pool:
    """Where work runs: on an executor, or else on threads that live as long as one `map`.

    Args:
        workers: How many items to work on at once. By default, one for each core.
        executor: Any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`. It stays open.

    >>> list(Pool(2).map(abs, [-1, 2, -3]))
    [1, 2, 3]
    """

    workers: int | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", require_whole("workers", self.workers, 1, 4096))

    @property
    def size(self) -> int:
        """How many items are worked on at once."""
        return cores() if self.workers is None else self.workers

    @property
    def local(self) -> "Pool":
        """Threads of this process, for work on data that is already here."""
        return self if self.executor is None else Pool()

    def map(
        self, function: Callable[[T], R], items: Iterable[T], *, pure: bool = False
    ) -> Generator[R, None, None]:
        """Apply a function to each item. Only a few for each worker are under way or waiting at once.

        Args:
            function: From an item to its result. An error that it raises is raised here.
            items: Any iterable, which is read only as fast as the results are.
            pure: Whether the function has no side effects. If it is mottle's own, helper processes may then take
                over from threads that wait long for the GIL.

        Yields:
            The results, in the items' order.
        """
        if self.executor is None and self.size == 1:
            yield from map(function, items)
            return
        executor = self.executor or ThreadPoolExecutor(self.size, thread_name_prefix="mottle")
        if pure and self.executor is None:
            function = offloadable(function, min(self.size, cores()) - 1)
        task = partial(_with_serial_blas, function)
        pending: deque[Future[R]] = deque()
        try:
            with supervised(executor) as (submit, result_of):
                for item in items:
                    pending.append(submit(task, item))
                    if len(pending) >= _IN_FLIGHT_PER_WORKER * self.size:
                        yield result_of(pending.popleft())
                while pending:
                    yield result_of(pending.popleft())
        finally:
            for future in pending:
                future.cancel()
            if self.executor is None:
                executor.shutdown(wait=False)


def _with_serial_blas(function: Callable[[T], R], item: T) -> R:
    """The worker sets the limit itself, since it may be another process, or BLAS may have one for each thread."""
    with serial_blas():
        return function(item)

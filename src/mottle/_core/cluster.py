"""Connecting to a Dask cluster, and ending a run that the cluster cannot finish.

Dask itself waits for a worker for ever, and a worker with another version of Dask dies at its first task.
"""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from mottle import __version__
from mottle._core.progress import log
from mottle.errors import MottleError, require_extra

R = TypeVar("R")
_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
_WORKER_TIMEOUT = "60 seconds"
_QUEUE_TIMEOUT = "24 hours"
_TIMEOUT_SETTING = "distributed.scheduler.no-workers-timeout"
_TIMEOUT_EXAMPLE = "DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT=1h"


@contextmanager
def connected(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at an address, and how many threads its workers have."""
    require_extra("distributed", "cluster", "--scheduler")
    from importlib.metadata import version

    from distributed import Client

    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MottleError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    except TypeError as error:  # An older scheduler does not know the arguments of a newer client.
        raise MottleError(
            f"the scheduler at {address} cannot talk to Dask {_dask_version()} ({error}): "
            "install the same version of Dask on every machine"
        ) from None
    with _without_tracebacks(), client:
        with _Watchdog(client) as watchdog:
            while not (threads := watchdog.check()):
                time.sleep(_POLL_SECONDS)
            for worker, found in client.run(version, "mottle", on_error="return").items():
                if found != __version__:
                    raise MottleError(
                        f"the worker {worker} does not have mottle {__version__}: install that version there"
                    )
        yield client.get_executor(pure=False), threads


@contextmanager
def supervised(executor: Executor) -> Iterator[tuple[Callable[..., Future[R]], Callable[[Future[R]], R]]]:
    """A function that submits a task, and one that waits for its result. For Dask, that watches the cluster."""
    if type(executor).__module__ != "distributed.cfexecutor":
        yield executor.submit, Future.result
        return
    client, options = vars(executor)["_client"], vars(executor)["_kwargs"]
    with _Watchdog(client) as watchdog:
        watchdog.check()  # Before any task, which would kill a worker of another version unseen.
        yield partial(_submit, client, **options), watchdog.result


def _submit(client: Any, *call: Any, **options: Any) -> Future[Any]:
    """Like the `submit` of Dask's executor, which takes a result for an error if its worker leaves as it arrives."""
    import asyncio

    async def fetch(task: Any) -> Any:
        try:
            return await task
        except CancelledError:  # asyncio would pass it on as its own kind.
            raise asyncio.CancelledError from None
        finally:
            task.release()

    return asyncio.run_coroutine_threadsafe(fetch(client.submit(*call, **options)), client.loop.asyncio_loop)


class _Watchdog:
    """Checks a client's workers. As a context manager, it turns Dask's failures into mottle's errors."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._address = getattr(client.scheduler, "address", "its address")  # A closed client has none.
        self._checked_addresses: set[str] = set()
        self._joined_names: set[object] = set()
        self._empty_since: float | None = None
        self._announced_timeout: str | None = None

    def __enter__(self) -> "_Watchdog":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        if isinstance(error, KilledWorker):
            raise MottleError(
                "one task killed several workers in turn: give them more memory, and check that they have "
                f"Dask {_dask_version()}"
            ) from None
        if isinstance(error, CancelledError | CommClosedError) or (
            isinstance(error, Exception) and self._client.status != "running"
        ):
            raise MottleError(
                f"lost the Dask scheduler at {self._address}: start it again, and repeat the command"
            ) from None

    def result(self, future: Future[R]) -> R:
        try:
            while not wait([future], _POLL_SECONDS).done:
                self.check()
        except BaseException:
            future.cancel()  # Or a worker that joins later would run it.
            raise
        return future.result()

    def check(self) -> int:
        """The workers' threads. Raises if one has another version of Dask, or there has been none for too long."""
        threads: dict[str, int] = self._client.nthreads()
        if not threads:
            self._check_timeout()
            return 0
        self._empty_since = self._announced_timeout = None
        self._joined_names.update(getattr(self._client.cluster, "observed", ()))
        if threads.keys() - self._checked_addresses:
            self._check_versions()
            self._checked_addresses.update(threads)
        return sum(threads.values())

    def _check_versions(self) -> None:
        versions = self._client.get_versions()
        ours = versions["client"]["packages"]["distributed"]
        peers = {f"scheduler at {self._address}": versions["scheduler"]}
        peers |= {f"worker {address}": each for address, each in versions["workers"].items()}
        for name, peer in peers.items():
            if (theirs := peer["packages"]["distributed"]) != ours:
                raise MottleError(
                    f"the {name} has Dask {theirs}, and this machine has {ours}: "
                    "install the same version on every machine"
                )

    def _check_timeout(self) -> None:
        import dask.config
        from dask.utils import parse_timedelta

        timeout = dask.config.get(_TIMEOUT_SETTING, None) or (
            _QUEUE_TIMEOUT if self._has_queued_workers() else _WORKER_TIMEOUT
        )
        if self._empty_since is None:
            self._empty_since = time.monotonic()
        if time.monotonic() - self._empty_since > parse_timedelta(timeout):
            raise MottleError(
                f"the Dask scheduler at {self._address} has had no worker for {timeout}: start one with "
                f"Dask {_dask_version()} and repeat the command, or wait longer with {_TIMEOUT_EXAMPLE}"
            )
        if timeout != self._announced_timeout:
            self._announced_timeout = timeout
            log.warning("The Dask scheduler at %s has no worker. Waiting up to %s.", self._address, timeout)

    def _has_queued_workers(self) -> bool:
        """Whether a cluster manager, such as one for a batch queue, is still to bring workers."""
        cluster = self._client.cluster
        if cluster is None:  # The manager is in another process, and the scheduler knows only its type.
            manager = self._client.get_metadata("cluster-manager-info", {}).get("type", "")
            return manager.startswith("dask_jobqueue.") and not self._checked_addresses
        adapts = getattr(cluster, "_adaptive", None) is not None
        return adapts or bool(set(getattr(cluster, "requested", ())) - self._joined_names)


def _dask_version() -> str:
    from importlib.metadata import version  # Slow to import, and every command loads this module.

    return version("distributed")


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask logs one for each try at a lost scheduler or a lost result, which would bury the error."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    loggers = [logging.getLogger(name) for name in ("distributed.client", "tornado.application")]
    for logger in loggers:
        logger.addFilter(is_plain)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_plain)

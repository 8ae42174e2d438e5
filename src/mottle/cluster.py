"""Connecting to a Dask cluster. Beyond this, mottle knows only its `Executor`."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from mottle import __version__
from mottle.errors import MottleError, require_extra
from mottle.progress import log

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at an address, and how many threads its workers have."""
    require_extra("distributed", "cluster", "--scheduler")
    from distributed import Client, KilledWorker
    from distributed.comm.core import CommClosedError

    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MottleError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with _without_tracebacks(), client:
        if not client.nthreads():
            log.info("Waiting for a worker to join %s.", address)
            client.wait_for_workers(1)
        for worker, found in client.run(version, "mottle", on_error="return").items():
            if found != __version__:
                raise MottleError(
                    f"the worker {worker} does not have mottle {__version__}: install that version there"
                )
        try:
            yield client.get_executor(pure=False), sum(client.nthreads().values())
        except KilledWorker:
            raise MottleError(
                "one task killed several workers in turn, so they may lack memory: give them more"
            ) from None
        except (CancelledError, CommClosedError):
            raise MottleError(
                f"lost the Dask scheduler at {address}: start it again, and repeat the command"
            ) from None


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """The client logs one for each try at a lost scheduler, which would bury the error."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_plain)
    try:
        yield
    finally:
        logger.removeFilter(is_plain)

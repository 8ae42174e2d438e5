"""Machine learning on matrices with a row for each sample. Nothing here knows of pixels or files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

SEED = 0
"""The default seed of every random choice, so that runs repeat."""

_seed = ContextVar("seed", default=SEED)


def current_seed() -> int:
    """The seed of the enclosing `seeded` block, or else the default."""
    return _seed.get()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the folds, samples and fits that this thread makes, however deep in a recipe they lie."""
    token = _seed.set(seed)
    try:
        yield
    finally:
        _seed.reset(token)


def with_current_seed(function: Callable[[T], R]) -> Callable[[T], R]:
    """A function for other threads to run, since they do not inherit this one's seed."""
    seed = current_seed()

    def run(item: T) -> R:
        with seeded(seed):
            return function(item)

    return run

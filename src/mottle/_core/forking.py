"""Keeps a forked child from inheriting a lock that another thread held, which it could never take."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

L = TypeVar("L", bound=Any)

_register: Callable[..., None] = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no fork.


def fork_safe(lock: L) -> L:
    """Make a fork wait for a module's lock. Its holder must never wait for another such lock."""
    _register(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call ``reset`` in each forked child, to drop locks and work that belong to the parent's other threads."""
    _register(after_in_child=reset)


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

"""Keeps a forked child from inheriting a lock that another thread held, which it could never take."""

import os
import sys
import threading
from functools import cached_property
from typing import Any, TypeVar

L = TypeVar("L", bound=Any)


def fork_safe(lock: L) -> L:
    """Make a fork wait for a module's lock."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def _unlock_cached_properties() -> None:
    """Python 3.11 computes each under a lock that the whole class shares."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("mottle.")]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork") and sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_unlock_cached_properties)

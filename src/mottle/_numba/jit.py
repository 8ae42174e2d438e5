"""The one way mottle compiles a hot loop."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from mottle._core.progress import log
from mottle._core.threads import fork_safe
from mottle._numba.cache import enable_cache

F = TypeVar("F", bound=Callable[..., Any])
fork_safe(global_compiler_lock)


def _compiled(function: F, **options: Any) -> F:
    options["no_cfunc_wrapper"] = True  # No kernel is called from C, and the wrapper takes time to compile.
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    enable_cache(dispatcher)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, with strict floating-point arithmetic."""
    return _compiled(function)


def summing_kernel(function: F) -> F:
    """Like `kernel`, but sums may be reordered and fused, which lets float reductions vectorise."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


@cache
def _announce() -> None:
    log.info("Compiling kernels for this processor. This happens once.")


class _Announcer(event.Listener):
    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("mottle."):
            _announce()

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call, unused-ignore]

"""The one way mottle compiles a hot loop.

Users wait while kernels compile, so what a kernel does not need is left out: the entry point for C, the one for
Python where the caller is another kernel, and the counting of references to arrays, which also slows every call and
slice. A kernel that makes an array (by `np.empty`, `ravel`, `a + b` or `a[:] = b`) needs that counting, and is
compiled a second time to get it. So pass scratch arrays in.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, update_wrapper
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import typeof_impl

from mottle._core.progress import log
from mottle._core.threads import fork_safe
from mottle._numba.cache import enable_cache

F = TypeVar("F", bound=Callable[..., Any])
fork_safe(global_compiler_lock)

_counting = ContextVar("counting", default=True)
"""Whether the code being compiled counts references. A caller and its callees must agree."""


class _Kernel(partial[Any]):
    """Python calls the cached dispatcher `func`. Kernels call a `subroutine`, which is cached as a part of them."""

    subroutine: Callable[[bool], Any]


@typeof_impl.register(_Kernel)
def _type_in_kernels(called: _Kernel, context: Any) -> Any:
    return numba.typeof(called.subroutine(_counting.get()))


def _compiled(function: F, **options: Any) -> F:
    if vars(numba.config)["DISABLE_JIT"]:
        return function

    def dispatcher(counting: bool, *, for_python: bool) -> Any:
        lean: dict[str, Any] = {
            "_nrt": counting,
            "no_cfunc_wrapper": True,
            "no_cpython_wrapper": not for_python,
        }
        made = numba.njit(nogil=True, error_model="numpy", **lean, **options)(function)
        if for_python:
            enable_cache(made)
        return made

    def compile_leanest(signature: Any) -> Any:
        token = _counting.set(False)
        try:
            with suppress(numba.NumbaError):
                return type(entry).compile(entry, signature)
        finally:
            _counting.reset(token)
        with global_compiler_lock:
            if signature not in entry.overloads:  # Both share one cache, so later runs load this at once.
                counted = dispatcher(True, for_python=True)
                counted.compile(signature)
                entry.add_overload(counted.overloads[signature])
        return entry.overloads[signature].entry_point

    entry = dispatcher(False, for_python=True)
    entry.compile = compile_leanest
    compiled = _Kernel(entry)
    compiled.subroutine = cache(partial(dispatcher, for_python=False))
    return cast(F, update_wrapper(compiled, function))


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, with strict floating-point arithmetic."""
    return _compiled(function)


def summing_kernel(function: F) -> F:
    """Like `kernel`, but sums may be reordered and fused, which lets float reductions vectorise."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


@cache
def _announce() -> None:
    log.info("Compiling kernels for this processor. This happens once.")


class _Compilation(event.Listener):
    """Announces compiling, and pauses the garbage collector, which would take an eighth of its time.

    Numba's lock is held throughout, so one thread at a time comes here.
    """

    _paused_for: Any = None

    def on_start(self, happening: Any) -> None:
        if str(happening.data["dispatcher"].py_func.__module__).startswith("mottle."):
            _announce()
            if gc.isenabled():
                self._paused_for = happening.data
                gc.disable()

    def on_end(self, happening: Any) -> None:
        if happening.data is self._paused_for:
            self._paused_for = None
            gc.enable()


event.register("numba:compile", _Compilation())  # type: ignore[no-untyped-call, unused-ignore]

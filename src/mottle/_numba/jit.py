"""The one way mottle compiles a hot loop.

Users wait while kernels compile, so what a kernel does not need is left out: the entry point for C, the one for
Python where the caller is another kernel, and the counting of references to arrays, which also slows every call and
slice. A kernel that makes an array (by `np.empty`, `ravel`, `a + b` or `a[:] = b`), or gives one to Python, needs
that counting, and is compiled a second time to get it. So pass scratch arrays in.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.targetconfig import ConfigStack
from numba.extending import typeof_impl

from mottle._core.progress import log
from mottle._core.threads import fork_safe
from mottle._numba.cache import enable_cache

F = TypeVar("F", bound=Callable[..., Any])
fork_safe(global_compiler_lock)

_uncounted_internals: dict[Any, Any] = {}
"""Numba's own helpers, compiled without counting. It would keep both kinds under one key, and mixing them leaks."""


class _Kernel(partial[Any]):
    """Python calls the cached dispatcher `func`. Kernels call a `subroutine`, which is cached as a part of them."""

    subroutine: Callable[[bool], Any]
    """Given whether its caller counts references, since the two must agree."""


@typeof_impl.register(_Kernel)
def _type_in_kernels(called: _Kernel, context: Any) -> Any:
    caller = ConfigStack.top_or_none()
    return numba.typeof(called.subroutine(caller is None or caller.nrt))


def _compile_leanest(entry: Any, uncounted: Any, counted: Callable[[], Any], *signature: Any) -> Any:
    """Compile without counting references where that is safe. Numba's lock is held."""
    target = entry.targetctx
    internals, target.cached_internal_func = target.cached_internal_func, _uncounted_internals
    try:
        with suppress(numba.NumbaError):
            result = uncounted(*signature)
            # In place of a view, Python would get the whole of its base.
            if "array(" not in str(result.signature.return_type):
                return result
    finally:
        target.cached_internal_func = internals
    return counted()._compiler.compile(*signature)


def _compiled(function: F, **options: Any) -> F:
    if vars(numba.config)["DISABLE_JIT"]:
        return function

    def dispatcher(counting: bool, *, for_python: bool) -> Any:
        lean: dict[str, Any] = {
            "_nrt": counting,
            "no_cfunc_wrapper": True,
            "no_cpython_wrapper": not for_python,
        }
        return numba.njit(nogil=True, error_model="numpy", **lean, **options)(function)

    entry, counted = dispatcher(False, for_python=True), partial(dispatcher, True, for_python=True)
    entry._compiler.compile = partial(_compile_leanest, entry, entry._compiler.compile, counted)
    enable_cache(entry)
    compiled = _Kernel(entry)
    compiled.subroutine = cache(partial(dispatcher, for_python=False))
    return cast(F, update_wrapper(compiled, function))


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, with strict floating-point arithmetic."""
    return _compiled(function)


def inlined_kernel(function: F) -> F:
    """Like `kernel`, for a helper that returns vectors, which a call would pass through memory."""
    return _compiled(function, forceinline=True)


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

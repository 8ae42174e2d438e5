"""What the kernel decorators leave out does not show."""

import gc
import sys
import tracemalloc

import numba
import numpy as np
import pytest

from mottle._numba.jit import kernel


def in_mottle(source, **names):
    """A function without a file, so that it is never cached."""
    names["__name__"] = "mottle._numba.jit"
    exec(source, names)
    return names["function"]


def test_a_kernel_may_make_arrays_and_share_a_helper_with_one_that_does_not():
    halves = kernel(in_mottle("def function(values): return values[:1], values[1:]"))
    last = kernel(in_mottle("def function(values): return halves(values)[1][-1]", halves=halves))
    copied = kernel(in_mottle("def function(values): return halves(values)[1].copy()", halves=halves))
    values = np.arange(3)
    last(values), copied(values), gc.collect()
    references = sys.getrefcount(values)
    assert (last(values), copied(values).tolist()) == (2, [1, 2])
    assert sys.getrefcount(values) == references


def test_python_gets_the_views_that_a_kernel_returns():
    halves = kernel(in_mottle("def function(values): return values[:1], values[1:]"))
    assert [half.tolist() for half in halves(np.arange(3))] == [[0], [1, 2]]


def test_a_kernel_frees_an_array_made_by_code_that_another_kernel_compiled_first():
    first, second = (kernel(in_mottle("def function(values): return values.flatten()[0]")) for _ in range(2))
    values = np.ones(10**5)
    first(values), second(values)
    tracemalloc.start()
    try:
        assert second(values) == 1
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < values.nbytes <= peak


@pytest.mark.parametrize("enabled", [False, True])
def test_the_garbage_collector_is_left_as_it_was_even_if_compiling_fails(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert kernel(in_mottle("def function(): return 1"))() == 1
        with pytest.raises(numba.TypingError):
            kernel(in_mottle("def function(): return missing"))()
        assert gc.isenabled() == enabled
    finally:
        gc.enable()

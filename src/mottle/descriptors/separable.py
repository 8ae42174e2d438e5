"""Windowed complex waves, applied down the columns and then along the rows. Gabor and LPQ are made of them.

A symmetric window times a wave has an even (cosine) and an odd (sine) part, so the two pixels at each distance
are folded into a sum and a difference first. The four products of parts down and across then give two filters:

    wave (across, down)     real: cos·cos - sin·sin     imaginary: sin·cos + cos·sin
    wave (across, -down)    real: cos·cos + sin·sin     imaginary: sin·cos - cos·sin
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mottle._core.arrays import Array, Floats
from mottle._numba.intrinsics import LANES, load, multiply_add, repeat
from mottle._numba.jit import inlined_kernel


def wave_taps(window: Floats, frequency: float) -> Floats:
    """Weights for `fold`, from a window's centre outwards. `frequency` is in cycles a pixel.

    >>> wave_taps(np.ones(2), 1 / 4).round(3).tolist()
    [[1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    """
    phases = 2 * np.pi * frequency * np.arange(len(window))
    return np.column_stack([window, window * np.cos(phases), window * np.sin(phases)]).astype(np.float32)


def flat_run(stack: Array, dtype: DTypeLike) -> Array:
    """A stack's pixels in one run, with room for a vector that starts at the last of them."""
    run = np.empty(stack.size + LANES, dtype)
    run[: stack.size] = stack.reshape(-1)
    run[stack.size :] = 0
    return run


@inlined_kernel
def fold(run: Array, center: int, step: int, taps: Array) -> tuple[Any, Any, Any]:
    """Vectors of sums under the window alone, its cosine and its sine, of values `step` apart."""
    plain = even = load(run, center) * repeat(taps[0, 0])
    odd = repeat(0)
    for distance in range(1, len(taps)):
        after, before = load(run, center + distance * step), load(run, center - distance * step)
        both = after + before
        plain = multiply_add(both, repeat(taps[distance, 0]), plain)
        even = multiply_add(both, repeat(taps[distance, 1]), even)
        odd = multiply_add(after - before, repeat(taps[distance, 2]), odd)
    return plain, even, odd

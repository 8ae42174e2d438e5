import numba
import numpy as np
import pytest

from mottle._numba import integer_vectors as vectors
from mottle._numba.intrinsics import LANES, absolute, at_least, exp2, load, log2, repeat, store


@numba.njit(boundscheck=True)
def apply(values, count, out):
    for at in range(0, count, LANES):
        store(out[0], at, log2(load(values, at)))
        store(out[1], at, absolute(load(values, at) - repeat(1)))
        store(out[2], at, at_least(load(values, at), repeat(1)))
    for at in range(count):
        out[3, at] = log2(values[at])
        out[4, at] = exp2(np.float32(at / 8.1))


def test_they_agree_with_numpy():
    values, out = np.exp2(np.arange(-512, 512) / 25).astype(np.float32), np.empty((5, 1024), np.float32)
    apply(values, 1024, out)
    np.testing.assert_allclose(out[0], np.log2(values), atol=1e-4)
    np.testing.assert_array_equal(out[0, 12::25], np.arange(-20, 21))  # Powers of two are exact.
    np.testing.assert_array_equal(out[1:4], [abs(values - 1), values >= 1, out[0]])
    np.testing.assert_allclose(out[4], np.exp2(np.arange(1024) / 8.1), rtol=1e-4)


def test_a_vector_past_the_end_is_caught_when_bounds_are_checked():
    with pytest.raises(IndexError, match="vector"):
        apply(np.ones(20, np.float32), 20, np.empty((5, 32), np.float32))


@numba.njit(boundscheck=True)
def apply_to_bytes(left, right, out):
    one, other = vectors.load_bytes(left, 0), vectors.load_bytes(right, 0)
    vectors.store_bytes(out[0], 0, vectors.append_at_least(one, one, other))
    scale = vectors.repeat_integer(np.uint32(0x01800000))
    first, second = vectors.byte_of(one, 0) * scale, vectors.byte_of(one, 1) * scale
    third, fourth = vectors.byte_of(one, 2) * scale, vectors.byte_of(one, 3) * scale
    vectors.store_bytes(out[1], 0, vectors.top_bytes(first, second, third, fourth) - other)


def test_integer_vectors_keep_their_order_and_wrap_round():
    left, right = np.random.default_rng(0).integers(0, 256, (2, vectors.BYTES), np.uint8)
    right[::5] = left[::5]
    out = np.empty((2, vectors.BYTES), np.uint8)
    apply_to_bytes(left, right, out)
    np.testing.assert_array_equal(out, [2 * left + (left >= right), left + left // 2 - right])

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from mottle.learning.boundaries import NO_LABEL, REACH, enlarged, evidence_of, refine_labels


def naive_refine(cells, evidence, inside):
    def summed(planes, weights):
        return ndimage.correlate(planes.astype(int), np.outer(weights, weights)[None], mode="constant")

    factor, each = len(inside) // len(cells), np.arange(len(evidence))[:, None, None]
    prior = summed(cells == each, [1, 2, 1])
    free = enlarged(((prior > 0).sum(axis=0) > 1) & (cells != NO_LABEL), factor) & inside
    unary = summed(evidence, [3, 10, 3]) // 256 + prior.repeat(factor, 1).repeat(factor, 2)
    labels = np.where(inside, enlarged(cells, factor), NO_LABEL)
    for vote in (0, 31, 31, 31, 31, 31):
        labels = np.where(free, (unary + vote * summed(labels == each, [1] * 5)).argmax(axis=0), labels)
    return labels


def random_case(seed, shape, factor, k):
    random = np.random.default_rng(seed)
    cells = (
        ndimage.gaussian_filter(random.normal(size=(k, *shape)), (0, 2, 2)).argmax(axis=0).astype(np.uint8)
    )
    cells[random.random(shape) < 0.1] = NO_LABEL
    inside = enlarged(cells != NO_LABEL, factor) & (random.random(np.multiply(shape, factor)) < 0.97)
    return cells, evidence_of(random.normal(size=(k, *inside.shape)) * 2), inside


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.tuples(st.integers(1, 9), st.integers(1, 50)),
    st.integers(2, 7),
    st.integers(1, 5),
)
def test_it_equals_the_formula(seed, shape, factor, k):
    case = random_case(seed, shape, factor, k)
    np.testing.assert_array_equal(refine_labels(*case), naive_refine(*case))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 5))
def test_a_tile_with_its_margin_equals_the_whole(seed, factor):
    cells, evidence, inside = random_case(seed, (20, 20), factor, 3)
    first = 8 - (-(-(REACH - 1) // factor) + 1)
    squares = np.s_[..., first * factor :, first * factor :]
    part = refine_labels(cells[first:, first:], evidence[squares], inside[squares])
    kept = np.s_[-12 * factor :, -12 * factor :]
    np.testing.assert_array_equal(part[kept], refine_labels(cells, evidence, inside)[kept])


def test_one_odd_square_does_not_outweigh_its_neighbors():
    scores = np.zeros((2, 12, 12), np.float32)
    scores[0, :, :6], scores[1, :, 6:], scores[1, 5, 3] = 2, 2, 1e6
    labels = refine_labels(np.array([[0, 0, 1]] * 3, np.uint8), evidence_of(scores), np.ones((12, 12), bool))
    assert (labels == (np.arange(12) >= 6)).all()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
@pytest.mark.parametrize("factor", [1, 2, 3, 4, 6, 16])
def test_enlarging_repeats_each_cell(dtype, factor):
    cells = np.array([[0, 255, 1], [7, 0, 128]]).astype(dtype).T
    np.testing.assert_array_equal(
        enlarged(cells, factor), cells.repeat(factor, 0).repeat(factor, 1), strict=True
    )

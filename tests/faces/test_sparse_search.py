import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mottle.errors import DataError
from mottle.faces.sparse_search import SparseSearch


def naive(queries, rows):
    a, b = (each / each.sum(axis=1, keepdims=True) for each in (queries, rows))
    return ((a[:, None] - b) ** 2 / np.maximum(a[:, None] + b, 1e-300)).sum(axis=2)


@given(st.integers(1, 70), st.integers(1, 1500), st.sampled_from([0.1, 2, 100, 5000]), st.integers(0, 99))
def test_equals_the_dense_sum(count, bins, mean, seed):
    rows = np.random.default_rng(seed).poisson(mean, (count + 2, bins))
    rows[:, 0] += 1
    rows = rows.astype(np.min_scalar_type(rows.max()))
    np.testing.assert_allclose(SparseSearch(rows[2:])(rows[:3]), naive(rows[:3], rows[2:]), rtol=3e-5, atol=0)


def test_a_distance_depends_on_its_two_rows_alone():
    rows = np.random.default_rng(0).poisson(0.6, (150, 2000)).astype(np.uint8)
    together = SparseSearch(rows)(rows[:1])[0]
    assert together.tolist() == [SparseSearch(row[None])(rows[:1]).item() for row in rows]


def test_refuses_another_length():
    with pytest.raises(DataError, match="3 and 4 values"):
        SparseSearch(np.ones((2, 4), np.uint8))(np.ones((1, 3), np.uint8))

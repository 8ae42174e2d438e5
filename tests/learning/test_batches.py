import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mottle.learning.batches import equal_batches, rowwise_product


@settings(derandomize=True)
@given(st.integers(0, 30), st.lists(st.integers(0, 30)), st.integers(1, 8))
def test_batches_are_the_same_however_the_rows_arrive(count, cuts, size):
    rows = np.arange(2.0 * count).reshape(count, 2)
    batches = np.array(list(equal_batches(np.split(rows, sorted(cuts)), size)))
    assert len(batches) == -(-count // size)
    np.testing.assert_array_equal(batches.reshape(-1, 2)[:count], rows)
    np.testing.assert_array_equal(batches, list(equal_batches([rows], size)))


@pytest.mark.parametrize("outputs", [1, 7, 20])
@pytest.mark.parametrize("length", [3, 37, 300])
def test_a_rows_product_is_the_same_alone_to_the_last_bit(length, outputs):
    values = np.random.default_rng(0).standard_normal((51 + outputs, length), np.float32)
    rows, origin, weights = values[:50], values[50], values[51:]
    together = rowwise_product(rows, origin, weights)
    np.testing.assert_allclose(together, (rows - origin) @ weights.T, atol=1e-3)
    alone = [rowwise_product(row[None], origin, weights)[0] for row in rows]
    np.testing.assert_array_equal(alone, together)

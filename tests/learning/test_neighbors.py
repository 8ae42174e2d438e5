import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mottle.learning.neighbors import nearest_by_class, nearest_neighbors


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("grouped", [False, True])
def test_nearest_neighbors_agree_with_sorting_across_batches(count, grouped, monkeypatch):
    monkeypatch.setattr("mottle.learning.batches._BATCH_VALUES", 400)
    rows, references = np.split(np.random.default_rng(0).standard_normal((70, 5), np.float32), [40])
    groups = np.arange(40) % 3, np.arange(30) % 3
    expected = cdist(rows, references, "sqeuclidean")
    if grouped:
        expected[groups[0][:, None] == groups[1]] = np.inf
    indices, squares = nearest_neighbors(rows, references, count, groups if grouped else None)
    np.testing.assert_array_equal(np.sort(indices), np.sort(expected.argsort()[:, :count]))
    np.testing.assert_allclose(squares, np.take_along_axis(expected, indices, axis=1), atol=1e-5)


def test_the_nearest_of_a_class_is_the_first_among_equals():
    columns, least = nearest_by_class(np.array([[3.0, 1, 1, 5, 4, 2]]), np.array([3, 1, 2]))
    assert (columns.tolist(), least.tolist()) == ([[1, 3, 5]], [[1, 5, 2]])

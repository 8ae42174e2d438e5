import numpy as np

from mottle.learning.classifiers.linear import solve_regularized
from mottle.learning.transforms import Projection


def test_a_few_very_wide_rows_get_their_exact_principal_axes():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(12, 5)) * [9, 5, 3, 2, 1] @ random.normal(size=(5, 5000)) + 7).astype(
        np.float32
    )
    axes = Projection.principal(rows, 8).axes
    expected = np.linalg.svd(rows - rows.mean(axis=0, dtype=float), full_matrices=False)[2][:5]
    np.testing.assert_allclose(np.abs(expected @ axes[:, :5]), np.eye(5), atol=1e-3)
    assert axes.shape == (5000, 8) and not axes[:, 5:].any()
    assert not Projection.principal(np.ones((3, 5000), np.float32), 2).axes.any()


def test_a_system_that_is_not_positive_definite_is_still_solved():
    gram, targets = np.array([[4.0, 2, 6], [2, 5, 1], [6, 1, -3]]), np.array([[1.0, 0], [2, 1], [3, 5]])
    expected = np.linalg.solve(gram + 0.5 * np.eye(3), targets)
    np.testing.assert_allclose(solve_regularized(gram, targets, 0.5), expected, rtol=1e-5)

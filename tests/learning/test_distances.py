from typing import get_args

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from mottle.errors import DataError, OptionError
from mottle.learning.neighbors import SMOOTHING, Distance, pairwise


def smoothed(histogram):
    return (1 - SMOOTHING) * histogram + SMOOTHING / len(histogram)


NAIVE = {
    "euclidean": lambda a, b: np.linalg.norm(a - b),
    "kl": lambda a, b: entropy(smoothed(a), smoothed(b)),
    "jensen-shannon": lambda a, b: jensenshannon(a, b) ** 2,
    "chi-square": lambda a, b: sum((x - y) ** 2 / (x + y) for x, y in zip(a, b, strict=True) if x + y),
    "intersection": lambda a, b: 1 - np.minimum(a, b).sum(),
    "hellinger": lambda a, b: np.sqrt(max(0, 1 - np.sqrt(a * b).sum())),
}
HISTOGRAM_DISTANCES = [name for name in get_args(Distance) if name != "euclidean"]


def histograms(number, count, bins):
    rng = np.random.default_rng(number)
    rows = rng.random((count, bins)) * (rng.random((count, bins)) < 0.6)
    rows[:, 0] += 0.01
    return rows / rows.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("distance", get_args(Distance))
@seed(0)
@settings(max_examples=15, deadline=None)
@given(number=st.integers(0, 1000), bins=st.sampled_from([2, 7, 59, 300]))
def test_agrees_with_the_formula(distance, number, bins):
    rows = histograms(number, 7, bins)
    expected = [[NAIVE[distance](a, b) for b in rows[3:]] for a in rows[:3]]
    found = pairwise(rows[:3], rows[3:], distance)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=5e-4)


def test_kl_with_empty_bins_is_positive_and_runs_from_query_to_reference():
    query, reference = np.array([[0.9, 0.1, 0]]), np.array([[0, 0.5, 0.5]])
    assert pairwise(query, reference, "kl").item() == pytest.approx(6.943, abs=1e-3)
    assert pairwise(reference, query, "kl").item() == pytest.approx(4.455, abs=1e-3)
    assert pairwise(query, query, "kl").item() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("distance", ["kl", "jensen-shannon", "intersection"])
def test_joined_histograms_give_the_mean_over_them(distance):
    cells = histograms(1, 6, 10)
    each = np.diag(pairwise(cells[:3], cells[3:], distance))
    joined = pairwise(cells[:3].reshape(1, -1), cells[3:].reshape(1, -1), distance)
    assert joined.item() == pytest.approx(each.mean(), rel=1e-4)


@pytest.mark.parametrize("distance", HISTOGRAM_DISTANCES)
def test_long_and_empty_rows(distance):
    rows = histograms(2, 5, 30_000)
    rows[0] = 0
    found = pairwise(rows, rows, distance)
    np.testing.assert_allclose(np.diag(found), 0, atol=2e-3)
    assert found[4, 1] == pytest.approx(NAIVE[distance](rows[4], rows[1]), rel=1e-3)


@pytest.mark.parametrize("distance", HISTOGRAM_DISTANCES)
def test_negative_values_are_no_histogram(distance):
    with pytest.raises(DataError, match=r"negative values such as -0\.5: use euclidean"):
        pairwise(np.ones((1, 2)), np.array([[1, -0.5]]), distance)


def test_unknown_distance():
    with pytest.raises(OptionError, match="hellinger"):
        pairwise(np.ones((1, 2)), np.ones((1, 2)), "helinger")

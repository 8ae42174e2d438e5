import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import stdtrit

from mottle.learning.scoring import effective_count, student_t_95, wilson_interval


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=60))
def test_the_effective_count_lies_between_one_and_the_count(rows):
    right, unit, truth = map(np.array, zip(*rows, strict=True))
    assert 1 <= effective_count(right, unit, truth) <= len(rows)
    assert effective_count(right, np.arange(len(rows)), truth) == len(rows)


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.99])
@pytest.mark.parametrize("correlation", [0.001, 0.03, 0.3])
@pytest.mark.parametrize("sizes", [[200] * 4, [3] * 60, [5, 10, 20, 40, 80, 160]])
def test_the_interval_covers_the_accuracy_of_clustered_pictures(accuracy, correlation, sizes):
    rng, weight = np.random.default_rng(0), 1 / correlation - 1
    unit = np.repeat(np.arange(len(sizes)), sizes)
    covered = []
    for shares in rng.beta(accuracy * weight, (1 - accuracy) * weight, (300, len(sizes))):
        right = rng.random(len(unit)) < shares[unit]
        low, high = wilson_interval(right.mean(), effective_count(right, unit, unit))
        covered.append(low <= accuracy <= high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("degrees", [1, 1.3, 2, 3.7, 24, 26, 670, 1e6])
def test_student_t_agrees_with_scipy(degrees):
    assert student_t_95(degrees) == pytest.approx(stdtrit(degrees, 0.975), rel=1e-4)

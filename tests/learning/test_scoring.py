import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import stdtrit
from sklearn.metrics import roc_curve

from mottle.learning.decisions import RecallThreshold
from mottle.learning.scoring import (
    OperatingPoint,
    Score,
    effective_count,
    error_curve,
    student_t_95,
    wilson_interval,
)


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


def score_of(truth, predicted):
    return Score.of(truth, np.eye(3)[predicted], np.zeros_like(truth))


def test_the_error_curve_is_scikit_learns():
    random = np.random.default_rng(0)
    probability, positive = random.integers(0, 20, 200) / 20, random.random(200) < 0.2
    alarms, found, _ = roc_curve(positive, probability, drop_intermediate=False)
    np.testing.assert_allclose(error_curve(probability, positive), [alarms, 1 - found])


def test_the_balanced_interval_holds_the_truth():
    random, truth, held = np.random.default_rng(0), np.repeat([0, 1], [200, 20]), 0
    for _ in range(300):
        right = random.random(220) < np.where(truth, 0.7, 0.95)
        low, high = score_of(truth, np.where(right, truth, 1 - truth)).balanced_interval
        held += low <= 0.825 <= high
    assert 0.92 < held / 300 < 0.99


def test_a_class_that_was_not_scored_makes_no_set_uneven():
    even, uneven = np.repeat([0, 1], [6, 4]), np.repeat([0, 1], [8, 2])
    assert score_of(even, 0 * even).headline == "60.0% right"
    assert score_of(uneven, 0 * uneven).headline == "50.0% balanced accuracy, 80.0% right"
    assert score_of(uneven, 0 * uneven).worst_classes == [1, 0]


@pytest.mark.parametrize(("recall", "needed"), [(0.5, 1), (0.8, 4), (0.9, 9), (0.95, 19), (0.99, 99)])
def test_vouching_for_a_recall_takes_enough_pictures(recall, needed):
    score, threshold = score_of(np.array([0, 1]), np.array([1, 1])), RecallThreshold(1, recall, 0.2, 2)
    assert OperatingPoint.of("crack", threshold, score, needed).caveat is None
    assert OperatingPoint.of("crack", threshold, score, needed - 1).caveat.endswith(f"at least {needed}.")

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from mottle.learning.decisions import RecallThreshold
from mottle.learning.scoring import OperatingPoint, Score, error_curve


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
    score, threshold = score_of(np.array([0, 1]), np.array([1, 1])), RecallThreshold(1, recall, 0.2)
    assert OperatingPoint.of("crack", threshold, score, needed).caveat is None
    assert OperatingPoint.of("crack", threshold, score, needed - 1).caveat.endswith(f"at least {needed}.")

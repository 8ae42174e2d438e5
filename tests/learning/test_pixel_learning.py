import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from mottle.learning import stacking
from mottle.learning.perceptron import Perceptron, fit_perceptron
from mottle.learning.stroke_folds import SAMPLE, StrokeScore, stroke_folds


@pytest.mark.parametrize("count", [1, 32, 77])
def test_a_network_agrees_with_matrix_products(count):
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape).astype(np.float32) for shape in [(3, 6), 6, (6, 5), 5]]
    network = Perceptron(np.array([4, 0, 2]), np.array([0, 3, 0], np.float32), *layers)
    planes = random.normal(size=(5, count)).astype(np.float32)
    inputs = planes[[4, 0, 2]].T
    inputs[:, 1] = np.sign(inputs[:, 1]) * np.log2(1 + 3 * abs(inputs[:, 1]))
    expected = np.maximum(inputs @ layers[0] + layers[1], 0) @ layers[2] + layers[3]
    np.testing.assert_allclose(network.scores(planes).T, expected, atol=1e-3)
    np.testing.assert_array_equal(network.scores(planes[:, ::-1].copy())[:, ::-1], network.scores(planes))
    with pytest.raises(ValueError, match="features"):
        network.scores(planes[:4])


def test_a_network_learns_exclusive_or_and_drops_what_it_cannot_use():
    random = np.random.default_rng(0)
    rows = random.normal(size=(800, 4)).astype(np.float32) * np.float32([100, 0.01, 0, 1])
    labels = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    options = {"noise": np.array([0.2, 0.2, 1, np.inf]), "heavy_tailed": np.array([1, 0, 1, 0], bool)}
    network = fit_perceptron(rows[:400], labels[:400], 2, steps=200, random=random, **options)
    assert network.inputs.tolist() == [0, 1]
    assert (network.scores(rows[400:].T.copy()).argmax(axis=0) == labels[400:]).mean() > 0.93


def test_decisions_follow_the_softmax():
    scores = np.random.default_rng(0).normal(0, 30, (3, 1100)).astype(np.float32)
    expected, (labels, confidence) = softmax(scores, axis=0), np.empty((2, 1100), np.uint8)
    stacking.decide(scores, np.array([2, 7, 255], np.uint8), labels, confidence)
    np.testing.assert_array_equal(labels, np.array([2, 7, 255])[expected.argmax(axis=0)])
    np.testing.assert_allclose(confidence, 255 * expected.max(axis=0), atol=0.55)


def test_weights_are_those_of_a_general_solver():
    random = np.random.default_rng(0)
    labels, default = np.arange(600) % 3, np.full(3, 0.3)
    votes = random.normal(size=(3, 3, 600)) + np.array([2, 0.5, -2])[:, None, None] * np.eye(3)[:, labels]

    def loss(weights):
        logs = log_softmax(np.tensordot(weights, votes, 1), axis=0)[labels, np.arange(600)]
        return stacking._RIDGE * ((weights - default) ** 2).sum() - logs.mean()

    weights = stacking.fit_weights(votes, labels, default)
    np.testing.assert_allclose(weights, minimize(loss, default, bounds=[(0, 9)] * 3).x, atol=5e-3)
    assert weights[0] > weights[1] > weights[2] == 0


def test_priors_count_only_where_classes_are_confused():
    labels, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=(2, 400))
    unlabelled = np.repeat([[4.0], [0]], 50, axis=1)
    assert -np.diff(stacking.prior_bias(unlabelled, 2 * noise + 4 * np.eye(2)[:, labels], labels))[0] > 1.2
    assert -np.diff(stacking.prior_bias(unlabelled, np.eye(2)[:, labels], labels))[0] < 1


def test_a_run_without_mistakes_is_not_taken_for_certainty():
    labels, default = np.arange(600) % 2, np.ones(1)
    votes, everything = np.eye(2)[None, :, labels], np.ones(600, bool)
    stack, confusion = stacking.cross_fit(votes, votes, labels, np.arange(600) % 3, everything, default)
    assert confusion.tolist() == [[300, 0], [0, 300]]
    assert 1 < stack.weights[0] < 2


def samples_of(*strokes):
    """Twenty samples for each (label, picture)."""
    rows = [
        (label, picture, n, 20, 30 * n, x) for n, (label, picture) in enumerate(strokes) for x in range(20)
    ]
    return np.array(rows, SAMPLE)


def test_strokes_are_held_out_whole_and_a_lone_one_never():
    folds = stroke_folds(samples_of(*[(0, 0)] * 3, (1, 0), (1, 1), (2, 0)))
    fold = folds.fold.reshape(-1, 20)
    assert folds.unit == "strokes"
    assert (fold == fold[:, :1]).all()
    assert sorted(fold[:3, 0]) == [0, 1, 2]
    assert fold[3, 0] != fold[4, 0]
    assert (fold[5, 0], folds.scored.sum()) == (-1, 100)


@pytest.mark.parametrize(("down", "across"), [(16, 0), (0, 16), (16, -16)])
def test_near_strokes_of_one_class_are_held_out_together(down, across):
    points = [
        (label, picture, 3 * n + dash, 1, 70 * n + down * dash, 33 + across * dash)
        for picture, label in [(0, 0), (0, 1), (1, 1)]
        for n in range(2)
        for dash in range(3)
    ]
    groups = stroke_folds(np.array(points, SAMPLE)).group.reshape(-1, 3)
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) == 6


def test_polygons_are_held_out_whole_where_a_class_has_several():
    pixels = [
        (n % 2, 0, n, 10_000, 200 * n + y, x) for n in range(6) for y in range(0, 100, 9) for x in (9, 99)
    ]
    folds = stroke_folds(np.array(pixels, SAMPLE))
    assert folds.unit == "strokes" and folds.scored.all()
    assert not np.ptp(folds.fold.reshape(6, -1), axis=1).any()
    assert stroke_folds(np.array([each for each in pixels if each[2] < 4], SAMPLE)).unit == "areas"


def test_pictures_are_held_out_when_every_class_is_in_several():
    strokes = [(label, picture) for picture in range(4) for label in (0, 0, 1)]
    folds = stroke_folds(samples_of(*strokes))
    assert folds.unit == "pictures"
    assert (np.ptp(folds.fold.reshape(4, -1), axis=1) == 0).all()
    assert stroke_folds(samples_of(*strokes, (2, 0), (2, 0))).unit == "strokes"


def test_a_full_mask_is_held_out_in_squares_apart_from_what_is_learnt():
    samples = np.array(
        [(x >= 150, 0, 0, 45000, y, x) for y in range(0, 300, 7) for x in range(0, 300, 7)], SAMPLE
    )
    folds, places = stroke_folds(samples), np.column_stack([samples["row"], samples["column"]])
    assert folds.unit == "areas"
    for fold in range(3):
        held = folds.scored & (folds.fold == fold)
        assert set(samples["label"][held]) == {0, 1}
        assert abs(places[held, None] - places[folds.fold != fold]).max(axis=2).min() > 8


def test_a_score_worked_by_hand():
    score = StrokeScore(np.array([1, 2, 5]), np.array([[90, 10, 0], [2, 7, 1], [0, 0, 0]]), "strokes", 6)
    np.testing.assert_allclose(score.recall, [0.9, 0.7, np.nan])
    np.testing.assert_allclose(score.iou, [0.9 / 1.2, 0.7 / 1.1, np.nan])
    sentence = score.sentence({5: "crack"})
    assert all(words in sentence for words in ("80.0%", "held-out strokes (6", "single stroke", "crack"))

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

from mottle.learning.classifiers import ESTIMATORS, FittedClassifier, instance_based, parse_classifier
from mottle.learning.scoring import calibration_error, fit_inverse_temperature, softmax


def blobs(classes, count=300, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    centers = np.random.default_rng(99).normal(size=(classes, 12))
    return (10 + centers[labels] + noise * rng.normal(size=(count, 12))).astype(np.float32), labels


def scores(name, rows, labels, queries):
    return FittedClassifier.fit(parse_classifier(name), rows, labels).scores(queries, labels.max() + 1)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_learns_separate_classes_at_any_scale(name, classes):
    (rows, labels), (queries, truth) = blobs(classes, noise=0.3), blobs(classes, seed=1, noise=0.3)
    for scale in (1, 1e-3):
        assert np.mean(scores(name, rows * scale, labels, queries * scale).argmax(axis=1) == truth) > 0.98


@pytest.mark.parametrize("name", ESTIMATORS)
def test_constant_rows_and_an_absent_class_give_finite_scores(name):
    found = scores(name, np.ones((4, 3), np.float32), np.array([0, 0, 2, 2]), np.ones((1, 3), np.float32))
    assert np.isfinite(found).all()
    assert found.argmax() != 1


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("most_rows", [280, 1000])
def test_stored_svm_arrays_give_libsvm_margins(classes, most_rows, monkeypatch):
    monkeypatch.setattr(instance_based, "_MAX_SVM_ROWS", most_rows)
    (rows, labels), (queries, _) = blobs(classes), blobs(classes, seed=1)
    peer = SVC(C=10, gamma=0.5 / rows.var(axis=0).sum(), decision_function_shape="ovo").fit(rows, labels)
    margins = peer.decision_function(queries)
    expected = -margins if classes == 2 else margins[:, : classes - 1].min(axis=1)
    np.testing.assert_allclose(scores("svm", rows, labels, queries)[:, 0], expected, atol=5e-3)


@pytest.mark.parametrize("classes", [2, 5])
def test_stored_logistic_arrays_give_the_peers_probabilities(classes):
    (rows, labels), (queries, _) = blobs(classes), blobs(classes, seed=1)
    mean, spread = rows.mean(axis=0), np.sqrt(rows.var(axis=0).sum())
    expected = (
        LogisticRegression(C=2).fit((rows - mean) / spread, labels).predict_proba((queries - mean) / spread)
    )
    np.testing.assert_allclose(softmax(scores("logistic:c=2", rows, labels, queries), 1), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("distance", "metric"),
    [("euclidean", "euclidean"), ("chi-square", lambda a, b: np.sum((a - b) ** 2 / (a + b)))],
)
@pytest.mark.parametrize("neighbors", [1, 5])
def test_knn_agrees_with_scikit_learn(distance, metric, neighbors):
    (rows, labels), (queries, _) = blobs(2, 80, noise=2), blobs(2, 60, seed=1, noise=2)
    expected = (
        KNeighborsClassifier(neighbors, metric=metric, algorithm="brute").fit(rows, labels).predict(queries)
    )
    found = scores(f"knn:neighbors={neighbors},distance={distance}", rows, labels, queries)
    np.testing.assert_array_equal(found.argmax(axis=1), expected)


def test_calibration_recovers_the_true_inverse_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(8000, 4)).astype(np.float32)
    truth = (3 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    inverse_temperature = fit_inverse_temperature(logits, truth)
    assert inverse_temperature == pytest.approx(3, rel=0.08)
    assert (
        calibration_error(
            softmax(logits, inverse_temperature).max(axis=1), 1.0 * (logits.argmax(axis=1) == truth)
        )
        < 0.02
    )


def test_kernel_ridge_agrees_with_scikit_learn_and_landmarks_come_close():
    (rows, labels), (queries, _) = blobs(3), blobs(3, seed=1)
    peer = KernelRidge(alpha=0.01, kernel="rbf", gamma=0.3 / rows.var(axis=0).sum())
    expected = peer.fit(rows.astype(float), np.eye(3)[labels] - 1 / 3).predict(queries) + 1 / 3
    np.testing.assert_allclose(scores("ridge", rows, labels, queries), expected, atol=2e-3)
    np.testing.assert_allclose(scores("ridge:landmarks=299", rows, labels, queries), expected, atol=0.05)


@pytest.mark.parametrize("count", [9, 300])
def test_linear_ridge_and_lda_agree_with_scikit_learn(count):
    (rows, labels), (queries, _) = blobs(3, count), blobs(3, seed=1)
    expected = Ridge(alpha=0.5 * rows.var(axis=0).sum()).fit(rows, np.eye(3)[labels]).predict(queries)
    np.testing.assert_allclose(
        scores("ridge:kernel=linear,alpha=0.5", rows, labels, queries), expected, atol=1e-3
    )
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2).fit(rows.astype(float), labels)
    np.testing.assert_allclose(
        softmax(scores("lda", rows, labels, queries), 1), peer.predict_proba(queries), atol=1e-3
    )


@pytest.mark.parametrize("c", [0.1, 1, 30])
@pytest.mark.parametrize("classes", [2, 5])
def test_the_linear_svm_agrees_with_liblinear(classes, c):
    (rows, labels), (queries, _) = blobs(classes, noise=1.5), blobs(classes, seed=1)
    mean, spread = rows.mean(axis=0), np.sqrt(rows.var(axis=0).sum())
    peer = LinearSVC(C=c, tol=1e-6).fit((rows - mean) / spread, labels)
    expected = peer.decision_function((queries - mean) / spread).reshape(len(queries), -1)
    found = scores(f"linear-svm:c={c}", rows, labels, queries)
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, atol=0.03)


def test_an_svm_with_too_many_support_vectors_keeps_to_its_limit(monkeypatch):
    (rows, labels), (queries, truth) = blobs(3, 900, noise=2), blobs(3, seed=1, noise=2)
    exact = np.mean(scores("svm", rows, labels, queries).argmax(axis=1) == truth)
    monkeypatch.setattr(instance_based, "_MAX_SVM_ROWS", 300)
    scorer = FittedClassifier.fit(parse_classifier("svm"), rows, labels)
    assert scorer.fitted.counts.sum() <= 300
    assert np.mean(scorer.scores(queries, 3).argmax(axis=1) == truth) > exact - 0.06

"""A user's own classifiers, splits and seeds."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import mottle
from mottle.errors import DataError, OptionError, OutputError
from tests.pictures import save, textures

# Noise, so that classifiers disagree and make mistakes.
PICTURES = list(np.random.default_rng(0).integers(0, 256, (36, 24, 24), dtype=np.uint8))
WORDS = np.array(["b10", "crack", "b9"] * 12)
NUMBERS = np.array([10, -2, 3] * 12)
GROUPS = np.arange(36) // 3


def trained(labels=WORDS, pictures=PICTURES, **options):
    return mottle.train(pictures, labels, **{"features": "lbp", "classifier": "knn", **options})


def assert_as_scikit_learn(estimator, labels, cv, groups=None):
    training = trained(labels, classifier=estimator, cv=cv, groups=groups)
    rows = mottle.extract(PICTURES, "lbp")
    expected = selection.cross_val_predict(estimator, rows, labels, cv=list(cv.split(rows, labels, groups)))
    assert training["predicted"].tolist() == list(map(str, expected))
    assert training.predict(PICTURES).labels == list(map(str, training.model.estimator.predict(rows)))
    np.testing.assert_allclose(training.evaluation.predictions.probabilities.sum(axis=1), 1)


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = KNeighborsClassifier(1).fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


class WantsRanks(OnlyPredicts):
    def fit(self, X, y):
        if np.unique(y).tolist() != list(range(len(set(y)))):
            raise ValueError("Invalid classes")
        return super().fit(X, y)


class Contrary(OnlyPredicts):
    def predict_proba(self, X):
        return (1 - self.inner_.predict_proba(X)) / 2


@pytest.mark.parametrize("labels", [WORDS, NUMBERS], ids=["words", "numbers"])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")),
        RandomForestClassifier(4, random_state=1, n_jobs=2),
        selection.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [2, 4]}, cv=2),
        SGDClassifier(random_state=3),
        OnlyPredicts(),
        Contrary(),
    ],
    ids=lambda each: type(each).__name__,
)
def test_predictions_are_those_of_cross_val_predict(estimator, labels):
    assert_as_scikit_learn(estimator, labels, selection.StratifiedKFold(3, shuffle=True, random_state=0))
    assert not [name for name in vars(estimator) if name.endswith("_")]


@pytest.mark.parametrize(("labels", "key"), [(WORDS, "crack"), (NUMBERS, 3), (NUMBERS > 0, False)])
def test_class_weights_are_keyed_by_the_users_labels(labels, key):
    assert_as_scikit_learn(RidgeClassifier(class_weight={key: 5}), labels, selection.KFold(3))


@pytest.mark.parametrize("cv", [selection.GroupKFold(5), selection.LeaveOneGroupOut()])
def test_group_splitters_get_the_groups(cv):
    assert_as_scikit_learn(DecisionTreeClassifier(random_state=0), WORDS, cv, GROUPS)
    assert "keeping each group on one side" in trained(cv=cv, groups=GROUPS).split


def test_a_classifier_may_have_no_predict_until_it_is_fitted():
    pictures, labels = textures(6)
    assert trained(labels, pictures, classifier=StackingClassifier([("svc", SVC())], cv=2)).accuracy > 0.8


def test_folds_may_lack_a_class():
    assert_as_scikit_learn(KNeighborsClassifier(2), np.sort(WORDS), selection.KFold(3))
    weighted = LogisticRegression(class_weight={"crack": 5})
    assert trained(np.sort(WORDS), classifier=[weighted, "knn"], cv=selection.KFold(3)).accuracy == 0


def test_a_classifier_that_wants_ranks_gets_them():
    ranked, plain = (trained(classifier=each) for each in (WantsRanks(), OnlyPredicts()))
    assert ranked["predicted"].tolist() == plain["predicted"].tolist()


def test_an_own_classifier_repeats_reports_and_pickles_but_is_not_saved(tmp_path):
    forest = RandomForestClassifier(3)
    first, again, other = (trained(classifier=forest, seed=seed) for seed in (1, 1, 2))
    importances = [each.model.estimator.feature_importances_.tolist() for each in (first, again, other)]
    assert importances[0] == importances[1] != importances[2]
    assert forest.random_state is None
    assert pickle.loads(pickle.dumps(first.model)).predict(PICTURES).labels == first.predict(PICTURES).labels
    assert "RandomForestClassifier(n_estimators=3)" in first._repr_html_()
    trained().save(path := tmp_path / "model")
    before = path.read_bytes()
    with pytest.raises(OutputError, match=r"RandomForestClassifier.*pickle"):
        first.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "wrong", [SVC, Ridge(), KMeans(2), StandardScaler(), make_pipeline(Ridge()), 3, None]
)
def test_what_is_no_classifier_is_refused(wrong):
    with pytest.raises(OptionError, match="classifier="):
        trained(classifier=wrong)


def test_leave_one_out_takes_one_fit_a_picture():
    fits = []

    class Counting(OnlyPredicts):
        def fit(self, X, y):
            fits.append(len(X))
            return super().fit(X, y)

    training = trained(classifier=Counting(), cv=selection.LeaveOneOut())
    assert fits.count(35) == 36 == len(training)
    assert len(fits) == 36 + 5 + 1
    assert "LeaveOneOut" in training._repr_html_()


def test_training_parts_are_exact_and_the_choice_stays_inside_them():
    rows, seen = mottle.extract(PICTURES, "lbp"), []

    class Watching(OnlyPredicts):
        def fit(self, X, y):
            seen.append([int(np.flatnonzero((rows == row).all(axis=1))[0]) for row in X])
            return super().fit(X, y)

    train = list(range(20, 2, -1))
    training = trained(classifier=[Watching(), Watching()], cv=[(train, [30, 25])])
    assert seen[-1] == train
    assert all(set(each) < set(train) for each in seen[-11:-1])
    assert training["path"].tolist() == ["#25", "#30"]


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_scoring_pictures_again_does_not_narrow_the_interval(groups):
    splits = list(selection.KFold(3).split(PICTURES))
    once, often = (trained(cv=splits * times, groups=groups) for times in (1, 4))
    assert often.summary()["interval"] == pytest.approx(once.summary()["interval"])
    assert len(often) == 144
    assert "144 predictions are of 36 pictures" in often.split


def test_the_sentence_names_the_splitter_and_its_leaks():
    pictures = [*PICTURES[:-1], PICTURES[2]]
    split = trained(pictures=pictures, cv=selection.KFold(5), groups=GROUPS).split
    assert "5 splits by KFold" in split
    assert "pictures of one group lay on both sides" in split
    assert "copies of one picture lay on both sides" in split


def test_indices_count_unreadable_pictures(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(36)]
    for path, picture in zip(paths[1:], PICTURES[1:], strict=True):
        save(path, picture)
    training = trained(pictures=paths, cv=selection.PredefinedSplit([0, -1, 0, 1] + [-1] * 32))
    assert [(row.path, row.fold) for row in training] == [(str(paths[2]), 1), (str(paths[3]), 2)]


def test_indices_are_refused_if_a_frame_loses_rows(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(6)]
    for path, picture in zip(paths, PICTURES, strict=False):
        save(path, picture)
    for first in (paths[0], tmp_path / "missing.png"):
        columns = {"path": list(map(str, [first, *paths])), "label": [WORDS[0], *WORDS[:6]]}
        with pytest.raises(DataError, match="shift the indices"):
            trained(None, pytest.importorskip("pandas").DataFrame(columns), cv=[([1, 2, 3], [4])])


def test_auto_and_a_number_of_folds_run_under_cv():
    pictures, labels = textures(8)
    assert mottle.train(pictures, labels, cv=selection.ShuffleSplit(2, test_size=4)).accuracy == 1
    assert trained(cv=6, groups=GROUPS).split.startswith("6-fold cross-validation, keeping each of 12 groups")
    with pytest.raises(DataError, match="too many folds"):
        trained(cv=13, groups=GROUPS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": [([0, 1, 2], [2, 3])]}, "#2 in both"),
        ({"cv": [([0, 1], [36])]}, "from 0 to 35"),
        ({"cv": [0, 1]}, "not a pair"),
        ({"cv": []}, "no split"),
        ({"cv": 1}, "out of range"),
        ({"cv": "5"}, "not understood"),
        ({"cv": selection.KFold}, "not understood"),
        ({"cv": selection.GroupKFold(2)}, "Give groups="),
        ({"cv": 3, "test_size": 0.3}, "only one"),
        ({"seed": -1}, "seed"),
    ],
)
def test_wrong_protocols_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        trained(**options)


@pytest.mark.parametrize("cv", [None, selection.KFold(3, shuffle=True)])
def test_a_seed_changes_the_folds_and_fits_whatever_the_threads(cv):
    first, again, other = (
        trained(classifier=["elm:hidden=20", "lda"], cv=cv, seed=seed, workers=workers)
        for seed, workers in ((1, 1), (1, 3), (2, 1))
    )
    assert first["fold"].tolist() == again["fold"].tolist() != other["fold"].tolist()
    np.testing.assert_allclose(first["probability"], again["probability"], atol=1e-4)
    assert [each.training_accuracy for each in first.trials] == [
        each.training_accuracy for each in again.trials
    ]


def test_a_test_set_may_be_pictures_with_labels(tmp_path):
    (pictures, labels), (new, answers) = textures(4), textures(2, first=20)
    paths = [tmp_path / label / f"{index}.png" for index, label in enumerate(answers)]
    for path, picture in zip(paths, new, strict=True):
        save(path, picture)
    for test in ((new, answers), (np.array(new), np.array(answers)), (paths, answers)):
        assert trained(labels, pictures, test=test)["label"].tolist() == list(answers)


def test_a_test_set_may_be_two_folders_or_two_series(tmp_path):
    (pictures, labels), (new, answers) = textures(4), textures(2, first=20)
    paths = [str(tmp_path / "ab"[index % 2] / label / f"{index}.png") for index, label in enumerate(answers)]
    for path, picture in zip(paths, new, strict=True):
        save(Path(path), picture)
    assert len(trained(labels, pictures, test=(str(tmp_path / "a"), str(tmp_path / "b")))) == len(new)
    series = pytest.importorskip("pandas").Series
    assert trained(labels, pictures, test=(series(paths), series(answers)))["label"].tolist() == list(answers)

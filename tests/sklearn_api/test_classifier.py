import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import mottle
from mottle.errors import OptionError, PictureError
from mottle.sklearn import ImageClassifier
from tests.pictures import save, textures

PICTURES, LABELS = textures(6)


def test_it_gives_what_train_gives_and_keeps_the_labels_type():
    numbers = np.repeat([10, -2, 3], 6)
    fitted = pickle.loads(pickle.dumps(ImageClassifier().fit(PICTURES, numbers)))
    queries = textures(1, first=20)[0]
    assert fitted.predict(queries).tolist() == [10, -2, 3]
    expected = mottle.train(PICTURES, numbers).predict(queries).probability
    np.testing.assert_array_equal(fitted.predict_proba(queries).max(axis=1), expected)


def test_it_cross_validates():
    scores = cross_val_score(
        ImageClassifier("lbp", "lda"), np.array(PICTURES), LABELS, cv=2, error_score="raise"
    )
    assert scores.tolist() == [1, 1]


def test_an_unreadable_picture_is_an_error_and_no_missing_row():
    with pytest.raises(PictureError, match=r"missing\.png"):
        ImageClassifier("lbp", "knn").fit(PICTURES, LABELS).predict([PICTURES[0], "missing.png"])


def test_a_search_reaches_the_parameters_of_an_own_classifier():
    def spread(picture):
        return [picture.std(), np.abs(np.diff(picture.astype(float))).mean()]

    inner = KNeighborsClassifier()
    search = GridSearchCV(
        ImageClassifier(spread, inner, cv=2, seed=3),
        {"classifier__n_neighbors": [1, 2]},
        cv=2,
        error_score="raise",
    ).fit(PICTURES, LABELS)
    assert (
        search.best_estimator_.model_.estimator.n_neighbors == search.best_params_["classifier__n_neighbors"]
    )
    assert search.best_estimator_.training_.split.startswith("2-fold")
    assert inner.n_neighbors == 5


def test_x_may_be_a_data_frame(tmp_path):
    pandas = pytest.importorskip("pandas")
    paths = [tmp_path / f"{index}.png" for index in range(len(PICTURES))]
    for path, picture in zip(paths, PICTURES, strict=True):
        save(path, picture)
    frame = pandas.DataFrame({"path": list(map(str, paths)), "label": LABELS})
    for X in (frame, frame[["path"]]):
        assert ImageClassifier("lbp", "knn").fit(X, frame["label"]).predict(X).tolist() == list(LABELS)


def brightness(picture):
    return [picture.mean()]


def overlapping(count=40):
    """Two classes whose grey levels overlap, and pictures from between them."""
    random = np.random.default_rng(0)
    levels = np.concatenate(
        [random.normal(110, 15, count), random.normal(140, 15, count), np.linspace(110, 140, 31)]
    )
    pictures = list(
        (levels[:, None, None] + random.normal(0, 9, (len(levels), 32, 32))).clip(0, 255).astype(np.uint8)
    )
    return pictures[: 2 * count], pictures[2 * count :]


@pytest.mark.parametrize(
    ("labels", "key"), [([0, 1], 1), (["a", "b"], "b"), ([False, True], 1), ([0.0, 1.0], True)]
)
def test_a_class_weight_multiplies_its_odds_whatever_the_type_of_label(labels, key):
    (pictures, between), y = overlapping(), np.repeat(labels, 40)
    plain = ImageClassifier(brightness, "lda", class_weight=None).fit(pictures, y)
    weighted = clone(clone(plain).set_params(class_weight={key: 5})).fit(pictures, y)
    odds = [np.divide(*each.predict_proba(between).T[::-1]) for each in (plain, weighted)]
    assert np.median(odds[1] / odds[0]) == pytest.approx(5, rel=0.1)
    assert np.sum(weighted.predict(between) == labels[1]) > np.sum(plain.predict(between) == labels[1])


def test_a_weight_for_an_absent_class_is_refused_only_if_a_class_has_none():
    weights = dict.fromkeys([*LABELS, "wool"], 2)
    assert (
        ImageClassifier("lbp", "lda", class_weight=weights).fit(PICTURES, LABELS).score(PICTURES, LABELS) == 1
    )
    with pytest.raises(OptionError, match="wool"):
        ImageClassifier("lbp", "lda", class_weight={"wool": 2}).fit(PICTURES, LABELS)


def test_sample_weights_pass_through_a_pipeline_and_silence_wrong_labels():
    assert has_fit_parameter(ImageClassifier(), "sample_weight")
    wrong = ["grain", *LABELS[1:]]
    pipeline = Pipeline([("model", ImageClassifier("lbp", "knn"))])
    assert pipeline.fit(PICTURES, wrong).predict(PICTURES[:1]).tolist() == ["grain"]
    pipeline.fit(PICTURES, wrong, model__sample_weight=[0] + [1] * 17)
    assert pipeline.predict(PICTURES[:1]).tolist() == ["blobs"]


def test_heavier_pictures_pull_the_boundary():
    (pictures, between), y = overlapping(), np.repeat([0, 1], 40)
    bright = np.array(
        [picture.mean() > (110, 140)[label] for picture, label in zip(pictures, y, strict=True)]
    )
    model = ImageClassifier(brightness, "lda", class_weight="balanced")
    ones = [
        model.fit(pictures, y, sample_weight=weights).predict(between).sum()
        for weights in (1 + 9 * bright, None, 1 + 9 * ~bright)
    ]
    assert ones[0] < ones[1] < ones[2]


def test_augment_reaches_the_model():
    assert ImageClassifier("lbp", "lda", augment=["blur"]).fit(PICTURES, LABELS).model_.augmentation == (
        "blur",
    )

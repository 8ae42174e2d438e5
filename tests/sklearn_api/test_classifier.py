import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import mottle
from mottle.errors import PictureError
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

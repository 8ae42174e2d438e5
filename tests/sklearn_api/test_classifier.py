import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import mottle
from mottle.errors import PictureError
from mottle.sklearn import ImageClassifier
from tests.pictures import textures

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

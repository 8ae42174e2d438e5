import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

import mottle
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DataError
from mottle.sklearn import HOG, LBP, Features
from tests.pictures import save, textures

PICTURES, LABELS = textures(6)


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_each_descriptor_has_a_transformer_that_clones_and_pickles(name):
    transformer = clone(getattr(mottle.sklearn, DESCRIPTORS[name].__name__)()).fit(PICTURES)
    rows = pickle.loads(pickle.dumps(transformer)).transform(PICTURES)
    np.testing.assert_array_equal(rows, mottle.extract(PICTURES, name))
    assert len(transformer.get_feature_names_out()) == rows.shape[1]


def test_grid_search_over_a_descriptors_options():
    grid = {"lbp__radius": np.array([1, 2]), "lbp__grid": [None, (1, 2)]}
    search = GridSearchCV(make_pipeline(LBP(sqrt=True), SVC()), grid, cv=3, error_score="raise")
    assert search.fit(np.array(PICTURES), LABELS).best_score_ == 1


def test_a_union_of_paths_has_named_columns(tmp_path):
    paths = np.array([str(save(tmp_path / f"{n}.png", picture)) for n, picture in enumerate(PICTURES)])
    union = make_union(LBP(), HOG(size=(32, 24)))
    assert union.fit_transform(paths).shape == (18, 10 + 216)
    assert union.get_feature_names_out()[9] == "lbp__lbp_nonuniform"


def test_learnt_steps_need_fitting_and_keep_what_they_learnt():
    with pytest.raises(NotFittedError):
        Features("lbp:pca=2").transform(PICTURES)
    fitted = Features("lbp:standardize").fit(PICTURES)
    np.testing.assert_array_equal(fitted.transform(PICTURES[:1]), fitted.transform(PICTURES)[:1])


def test_flattened_pictures_get_a_message():
    with pytest.raises(DataError, match="reshape"):
        LBP().fit(np.zeros((10, 64)))

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

import mottle
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DataError
from mottle.features.recipe import Recipe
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


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_a_pipeline_of_what_learns_nothing_needs_no_fitting(name):
    pipeline = make_pipeline(getattr(mottle.sklearn, DESCRIPTORS[name].__name__)())
    if Recipe.of(name).learns:
        with pytest.raises(NotFittedError):
            pipeline.transform(PICTURES)
    else:
        np.testing.assert_array_equal(pipeline.transform(PICTURES), mottle.extract(PICTURES, name))


@pytest.mark.filterwarnings("error")  # Early versions of scikit-learn only warn of an unfitted pipeline.
def test_an_unfitted_union_works_until_a_step_is_told_to_learn():
    pipeline = make_pipeline(make_union(LBP(sqrt=True), Features("mean-rgb")))
    np.testing.assert_array_equal(pipeline.transform(PICTURES), mottle.extract(PICTURES, "lbp:sqrt+mean-rgb"))
    with pytest.raises(NotFittedError):
        check_is_fitted(pipeline.set_params(featureunion__lbp__pca=2))


@pytest.mark.parametrize("shape", [(64, 64, 8), (3, 64, 64), (2, 64, 64, 3)])
def test_a_sample_is_never_taken_for_several_pictures(shape):
    with pytest.raises(DataError, match=r"X\[1\] has the shape|#1: it has 8 bands"):
        LBP().transform([PICTURES[0], np.zeros(shape, np.uint8)])

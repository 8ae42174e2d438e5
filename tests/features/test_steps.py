import cv2
import numpy as np
import pytest
from sklearn.decomposition import PCA

import mottle
from mottle.errors import OptionError, PictureError
from mottle.learning.codebooks import BagOfWords, FisherVector
from mottle.learning.transforms import Projection
from tests.pictures import KINDS, texture, textures

COLOR = np.dstack([texture(kind, 0) for kind in KINDS])


def test_channel_rgb_repeats_the_descriptor():
    each = [mottle.extract([COLOR[..., index]], "lbp")[0] for index in range(3)]
    np.testing.assert_array_equal(mottle.extract([COLOR], "lbp:channel=rgb")[0], np.concatenate(each))


def test_crop_and_equalisation_equal_doing_so_first():
    gray = texture("blobs", 1)
    np.testing.assert_array_equal(
        mottle.extract([gray], "hog:crop=3x5x40x30,size=none,light=equalize"),
        mottle.extract([cv2.equalizeHist(gray[5:35, 3:43])], "hog:size=40x30"),
    )
    with pytest.raises(PictureError, match="leaves"):
        mottle.extract([gray], "lbp:crop=20x0x40x30")


def test_a_block_gives_the_same_beside_others():
    specs = [
        "lbp:blur=1",
        "lbp:blur=1,light=tan-triggs",
        "lbp:channel=lab-a",
        "hog:channel=color",
        "mean-rgb",
    ]
    alone = np.concatenate([mottle.extract([COLOR], spec) for spec in specs], axis=1)
    np.testing.assert_array_equal(mottle.extract([COLOR], "+".join(specs)), alone)


@pytest.mark.parametrize(
    "spec", ["lbp:channel=color", "mean-rgb:channel=red", "lbp:pool=bow", "hog:size=none"]
)
def test_steps_that_do_not_fit_the_descriptor_are_refused(spec):
    with pytest.raises(OptionError):
        mottle.extract([COLOR], spec)


def test_square_root_standardising_and_weight():
    pictures = textures(5)[0]
    np.testing.assert_allclose(
        mottle.extract(pictures, "lbp:sqrt") ** 2, mottle.extract(pictures, "lbp"), atol=1e-6
    )
    np.testing.assert_allclose(mottle.extract(pictures, "lbp:standardize").std(axis=0), 1, atol=1e-4)
    assert mottle.extract(pictures, "hog:weight=2").var(axis=0).sum() == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("columns", [30, 700])
def test_principal_components_agree_with_scikit_learn(columns):
    rows = (np.random.default_rng(0).normal(size=(200, columns)) * 0.8 ** np.arange(columns)).astype(
        np.float32
    )
    expected = PCA(5, svd_solver="full").fit_transform(rows)
    np.testing.assert_allclose(Projection.principal(rows, 5).apply(rows), expected, atol=1e-3)


def test_variance_bins_are_learnt_and_saved(tmp_path):
    pictures, labels = textures(4)
    np.testing.assert_allclose(mottle.extract(pictures, "var:bins=4").mean(axis=0), 0.25, atol=0.05)
    mottle.train(pictures, labels, features="lbp-var:sqrt", classifier="knn").save(tmp_path / "m")
    assert mottle.load(tmp_path / "m").predict([texture("stripes", 30)]).labels == ["stripes"]


def test_bag_of_words_counts_nearest_centers():
    bag = BagOfWords(np.array([[0, 0], [9, 9]], np.float32))
    assert bag.apply(np.array([[1, 0, 8, 8, 9, 7, 7, 9]], np.float32)).tolist() == [[0.25, 0.75]]


def test_fisher_vector_follows_its_formula():
    rows = np.random.default_rng(0).random((6, 50 * 4), np.float32)
    fisher = FisherVector.fit(rows, length=4, words=3)
    z = (fisher.projection.apply(rows[0].reshape(-1, 4))[:, None] - fisher.means) / fisher.spreads
    belief = fisher.shares * np.exp(-0.5 * (z**2).sum(axis=2)) / fisher.spreads.prod(axis=1)
    belief = (belief / belief.sum(axis=1, keepdims=True) / np.sqrt(fisher.shares))[..., None]
    vector = np.concatenate([(belief * z).sum(axis=0), (belief * (z**2 - 1)).sum(axis=0) / 2**0.5]).ravel()
    vector = np.sign(vector) * np.sqrt(np.abs(vector))
    np.testing.assert_allclose(fisher.apply(rows)[0], vector / np.linalg.norm(vector), atol=2e-3)


@pytest.mark.parametrize("spec", ["sift:pool=fisher,words=4", "surf:pool=bow,words=16,sqrt,pca=5"])
def test_a_codebook_is_saved_with_its_model(spec, tmp_path):
    training = mottle.train(*textures(6), features=spec, classifier="logistic")
    training.save(tmp_path / "m")
    pictures, labels = textures(3, first=20)
    predictions = mottle.load(tmp_path / "m").predict(pictures)
    np.testing.assert_array_equal(predictions.probabilities, training.predict(pictures).probabilities)
    assert np.mean(np.array(predictions.labels) == labels) > 0.7


@pytest.mark.parametrize(
    ("groups", "scores"), [(list("abcde") * 3, 1), (None, 2)], ids=["by group", "cautiously too"]
)
def test_fitted_steps_see_only_the_training_fold(monkeypatch, groups, scores):
    seen, principal = [], Projection.principal

    def spy(rows, components):
        seen.extend([len(rows)] * (components == 7))
        return principal(rows, components)

    monkeypatch.setattr(Projection, "principal", spy)
    mottle.train(*textures(5), features="lbp:pca=7", classifier="knn", groups=groups)
    # The whole set is fitted for the model, and for the cautious score's clusters, whose folds vary in size.
    assert seen.count(15) == scores and seen.count(12) >= 5
    assert len(seen) == 6 if groups else len(seen) > 8

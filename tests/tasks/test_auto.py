import cv2
import numpy as np
import pytest

import mottle
from benchmarks.classify import accuracy
from benchmarks.protocols import CLASSIFY
from mottle.learning.classifiers import FittedClassifier
from mottle.learning.classifiers.instance_based import Ridge
from mottle.learning.feature_selection import BlockDistances, FeatureSubset
from mottle.learning.transforms import Scaling
from tests.pictures import KINDS, texture, textures


def tinted(gray, tint):
    return (gray[..., None] * np.asarray(tint)).astype(np.uint8)


def test_color_is_used_when_it_names_the_class():
    tints = [(1, 0.5, 0.5), (0.5, 0.75, 0.5)]
    pictures = [tinted(texture(KINDS[n // 2 % 3], n), tints[n % 2]) for n in range(40)]
    training = mottle.train(pictures, [n % 2 for n in range(40)])
    assert "colors" in training.model.features
    assert training.accuracy == 1


def test_color_is_dropped_when_it_only_names_the_sample_and_is_then_not_computed():
    pictures, labels = textures(12)
    groups = [n // 3 for n in range(36)]
    tints = np.random.default_rng(0).uniform(0.4, 1, (12, 3))
    training = mottle.train(
        [tinted(p, tints[g]) for p, g in zip(pictures, groups, strict=True)], labels, groups=groups
    )
    assert training.accuracy == 1
    assert not any(block.color for block in training.model.recipe.blocks)


def test_color_is_added_when_it_is_weak_alone_but_completes_texture():
    tints = [(1, 0.5, 0.5), (0.5, 0.75, 0.5)]
    kinds = [(kind, turned) for kind in KINDS for turned in range(1 + (kind == "stripes"))]
    pictures, labels = [], []
    for n in range(96):
        kind, turned = kinds[n % 4]
        pictures.append(tinted(np.rot90(texture(kind, n), turned), tints[n // 4 % 2]))
        labels.append(n % 8)
    assert mottle.train(pictures, labels).accuracy > 0.95


def test_shape_is_used_when_only_position_differs():
    pictures = []
    for n in range(40):
        picture = texture("grain", n, (64, 64))
        cv2.circle(picture, (30 + n % 5, (16 if n % 2 else 40) + n // 2 % 8), 9, 255, -1)
        pictures.append(picture)
    training = mottle.train(pictures, [n % 2 for n in range(40)])
    assert "shape" in training.model.features
    assert training.accuracy > 0.95


@pytest.mark.parametrize("shape", [(8, 8), (48, 48), (600, 900)])
def test_two_pictures_a_class_are_enough(shape):
    training = mottle.train(*textures(2, shape=shape))
    pictures, labels = textures(2, first=9, shape=shape)
    assert np.mean(np.array(training.predict(pictures).labels) == labels) >= (0.5 if shape == (8, 8) else 1)


def test_a_rare_class_is_still_found():
    pictures = [texture("blobs", n) for n in range(150)] + [texture("stripes", n) for n in range(3)]
    model = mottle.train(pictures, ["blobs"] * 150 + ["stripes"] * 3).model
    assert model.predict([texture("stripes", 50)]).labels == ["stripes"]


def test_shifted_crops_of_one_scene_do_not_leak():
    rng = np.random.default_rng(0)
    pictures, labels = [], []
    for scene in range(40):
        whole = texture("blobs", scene, (104, 104))
        pictures += [whole[top : top + 96, left : left + 96] for top, left in rng.integers(0, 8, (10, 2))]
        labels += [scene % 4] * 10
    assert mottle.train(pictures, labels).accuracy < 0.45


def test_near_copies_of_training_pictures_are_not_scored():
    pictures, labels = textures(3, shape=(96, 96))
    test = {"blobs": [pictures[0][3:, 3:], texture("blobs", 40, (96, 96))]}
    training = mottle.train(pictures, labels, features="lbp", classifier="knn", test=test)
    assert len(training) == 1
    assert "1 near-copy" in training.intake.notes[0]


def test_a_picture_unlike_any_class_is_unfamiliar():
    model = mottle.train(*textures(30)).model
    board = np.kron(np.indices((6, 6)).sum(axis=0) % 2, np.full((8, 8), 255)).astype(np.uint8)
    assert model.predict([board, np.zeros((48, 48), np.uint8)]).unfamiliar.all()
    assert model.predict(textures(40, first=100)[0]).unfamiliar.mean() < 0.08


def test_lists_and_repeats_are_compared_and_each_descriptor_is_computed_once(monkeypatch):
    from mottle.descriptors.lbp import LBP

    described, describe = [], LBP.describe
    monkeypatch.setattr(
        LBP,
        "describe",
        lambda self, stack, cells: described.append(len(stack)) or describe(self, stack, cells),
    )
    training = mottle.train(
        *textures(20), features=["lbp", "lbp+gray:size=4/8"], classifier=["svm:c=1/10", "lda"]
    )
    assert len(training.trials) == 9
    assert sum(trial.chosen for trial in training.trials) == 1
    assert 60 <= sum(described) < 120  # A few pictures are read again, to time each recipe.


@pytest.mark.parametrize("estimator", [Ridge(), Ridge(kernel="linear", alpha=0.3)])
def test_the_quick_search_scores_what_the_real_classifier_would(estimator):
    rng = np.random.default_rng(0)
    blocks = [(scale * rng.normal(size=(60, 5))).astype(np.float32) for scale in (1, 9, 0.1)]
    labels, fitted, scored = np.arange(60) % 3, np.arange(40), np.arange(40, 60)
    distances = BlockDistances.among(np.arange(60), labels, {"a": blocks[:2], "b": blocks[2:]})
    weighted = [Scaling.weighting(b[fitted], w).apply(b) for b, w in zip(blocks, (0.5, 0.5, 1), strict=True)]
    rows = np.concatenate(weighted, axis=1)
    expected = FittedClassifier.fit(estimator, rows[fitted], labels[fitted]).scores(rows[scored], 3)
    np.testing.assert_allclose(
        distances.fit_and_score(FeatureSubset(("a", "b"), estimator), fitted, scored), expected, atol=2e-3
    )


@pytest.mark.parametrize(("name", "required"), [("kth-tips", 0.993), ("leaves", 0.915), ("weather", 0.935)])
def test_accuracy_on_public_sets(shared, name, required):
    assert accuracy(CLASSIFY[name]()) >= required


def test_unseen_samples_are_named_and_weather_is_unfamiliar(shared):
    training = mottle.train(shared / "kth-tips2b-6")
    assert training.accuracy >= 0.81
    assert training.predict(shared / "weather").unfamiliar.mean() >= 0.8

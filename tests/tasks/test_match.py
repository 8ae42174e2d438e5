import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from skimage import data

import mottle
from mottle.errors import DataError, ModelFileError, OptionError
from mottle.learning.neighbors import pairwise
from tests.pictures import KINDS, save, texture, textures

SHAPE = (96, 96)
REFERENCES = {kind: texture(kind, 99, SHAPE) for kind in KINDS}
PICTURES, LABELS = textures(4, shape=SHAPE)


@pytest.fixture(scope="module")
def model():
    return mottle.match(REFERENCES).model


def test_default_names_pictures_and_flags_a_stranger(model):
    matches = model.predict([*PICTURES, data.coffee()])
    assert matches.labels[:-1] == LABELS
    assert matches.unfamiliar.tolist() == [False] * 12 + [True]
    assert matches.probability[:-1].min() > 0.9
    np.testing.assert_allclose(matches.probabilities.sum(axis=1), 1)
    assert (matches.divergences.argmin(axis=1) == matches.predicted).all()
    assert (model.divergence, model.picture_shape) == ("adapted", SHAPE)


def test_a_reference_is_at_no_distance_from_itself(model):
    row = model.predict(REFERENCES["grain"])[0]
    assert (row.label, row.reference, row.divergence) == ("grain", "#1", pytest.approx(0, abs=1e-6))


@seed(0)
@settings(max_examples=8, deadline=None)
@given(st.lists(st.integers(0, 11), min_size=1, max_size=9))
def test_an_answer_does_not_depend_on_the_company(model, chosen):
    whole, part = model.predict(PICTURES), model.predict([PICTURES[index] for index in chosen], workers=1)
    np.testing.assert_allclose(part.probabilities, whole.probabilities[chosen], rtol=1e-6)
    np.testing.assert_allclose(part.divergences, whole.divergences[chosen], rtol=1e-6)


def test_classic_recipe_is_kl_from_the_picture_to_the_reference():
    matches = mottle.match(REFERENCES, PICTURES, features="uniform-lbp")
    rows = [mottle.extract(each, "uniform-lbp") for each in (PICTURES, list(REFERENCES.values()))]
    assert rows[0].shape == (12, 59)
    np.testing.assert_allclose(matches.divergences, pairwise(*rows, "kl"), rtol=1e-6)
    assert matches.labels == LABELS


@pytest.mark.parametrize(
    "name", ["kl", "jensen-shannon", "chi-square", "intersection", "hellinger", "euclidean"]
)
def test_every_divergence_works_with_default_features(name):
    assert mottle.match(REFERENCES, PICTURES, divergence=name).labels == LABELS


def test_cells_bring_pictures_to_the_size_of_the_references():
    matches = mottle.match(
        REFERENCES, texture("stripes", 1, (90, 120)), features="uniform-lbp:cell=16,stride=8"
    )
    assert (matches.labels, matches.model.recipe.length) == (["stripes"], 11 * 11 * 59)
    assert "96×96" in matches.intake.notes[0]


@pytest.mark.parametrize("features", ["mean-rgb", "hog:size=32", "lbp:sqrt,pca=4"])
def test_features_that_are_no_histograms_get_the_adapted_divergence(features):
    assert mottle.match(REFERENCES, features=features).model.divergence == "adapted"


def test_one_reference():
    matches = mottle.match({"grain": REFERENCES["grain"]}, PICTURES[4:])  # Blobs are grain seen closer.
    assert set(matches.probability) == {1}
    assert matches.unfamiliar.tolist() == [False] * 4 + [True] * 4
    assert "cannot find defects" in matches.intake.notes[0]


def test_many_references_for_each_label():
    pictures, labels = textures(30, first=100)
    matches = mottle.match(pictures, textures(4)[0], labels=labels)
    assert matches.labels == LABELS
    assert [labels[int(name[1:])] for name in matches["reference"]] == LABELS


def test_labels_that_cannot_be_told_apart_get_even_odds():
    pictures = [texture("grain", number) for number in range(70)]
    matches = mottle.match(pictures[:60], pictures[60:], labels=["a", "b"] * 30)
    assert matches.probability.mean() < 0.65


@pytest.mark.parametrize("features", ["auto", "uniform-lbp"])
def test_identical_flat_references(features):
    black = np.zeros((20, 20), np.uint8)
    matches = mottle.match({"a": black, "b": black}, black, features=features)
    assert (matches[0].probability, matches[0].unfamiliar) == (pytest.approx(0.5), False)
    assert "same picture" in matches.intake.notes[0]


def test_deep_pictures():
    rng = np.random.default_rng(0)
    deep = [each * np.uint16(16) + rng.integers(0, 16, SHAPE, np.uint16) for each in PICTURES]
    assert mottle.match(deep[::4], deep, labels=KINDS).labels == LABELS


@pytest.mark.parametrize("features", ["auto", "uniform-lbp"])
def test_saved_references_answer_alike(features, tmp_path):
    before = mottle.match(REFERENCES, PICTURES, features=features)
    before.save(tmp_path / "kinds")
    assert list(mottle.match(tmp_path / "kinds", PICTURES)) == list(before)
    probabilities, unfamiliar = mottle.load(tmp_path / "kinds").predict_rows(
        before.model.recipe.describe(np.array(PICTURES))
    )
    np.testing.assert_allclose(probabilities, before.probabilities, rtol=1e-6)
    assert not unfamiliar.any()


@pytest.mark.parametrize(
    "change", [{"names": ("a",)}, {"classes": ("a", "a", "b")}, {"picture_shape": (0, 4)}]
)
def test_inconsistent_model_is_refused(model, change, tmp_path):
    replace(model, **change).save(tmp_path / "bad.mottle")
    with pytest.raises(ModelFileError, match="damaged"):
        mottle.load(tmp_path / "bad.mottle")


def test_saved_table_has_each_probability(tmp_path):
    matches = mottle.match({"=1+1": REFERENCES["grain"], "b c": REFERENCES["blobs"]}, PICTURES[0])
    matches.save_csv(tmp_path / "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert row["probability_b c"] == row["probability"]
    assert float(row["probability_=1+1"]) == pytest.approx(1 - matches[0].probability, abs=1e-4)


def test_mistakes_are_explained(model, tmp_path):
    with pytest.raises(OptionError, match="hellinger"):
        mottle.match(REFERENCES, divergence="helinger")
    with pytest.raises(OptionError, match="already have"):
        mottle.match(model, PICTURES, features="lbp")
    with pytest.raises(DataError, match="negative values"):
        mottle.match(REFERENCES, features="gradients", divergence="kl")
    save(tmp_path / "grain.png", REFERENCES["grain"])
    (tmp_path / "cork.png").write_bytes((tmp_path / "grain.png").read_bytes()[:200])
    with pytest.raises(DataError, match="no reference for 'cork'"):
        mottle.match(tmp_path, PICTURES)


def test_one_reference_for_each_real_material(shared):
    files = [
        sorted(folder.iterdir()) for folder in sorted((shared / "kth-tips").iterdir()) if folder.is_dir()
    ]
    asked = [path for each in files for path in each[1::4]]
    matches = mottle.match({each[0].parent.name: each[40] for each in files}, asked)
    right = np.mean([label == path.parent.name for label, path in zip(matches.labels, asked, strict=True)])
    assert right > 0.6
    assert matches.probability.mean() == pytest.approx(right, abs=0.12)


def test_a_blank_reference_that_everything_would_match_is_noted():
    assert "blank" in mottle.match({"black": np.zeros((48, 48), np.uint8)}).intake.notes[-1]

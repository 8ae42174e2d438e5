"""Copies, groups and unusual scales flatter neither a score, nor its interval, nor a prediction."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

import mottle
from mottle.errors import DataError, ModelFileError
from mottle.learning.scoring import wilson_interval
from tests.pictures import save, texture, texture_folder, textures
from tests.specimens import arrows, as_jpeg, tiles

QUICK = {"features": "lbp", "classifier": "knn"}


def cut(rows, side=64):
    return {name: tiles(getattr(data, name)()[rows], side) for name in ("brick", "grass", "gravel")}


def changed(pictures, change):
    return {name: [change(picture) for picture in each] for name, each in pictures.items()}


KNOWN, NEW = cut(np.s_[:256]), cut(np.s_[256:])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    mottle.train(KNOWN).save(path := tmp_path_factory.mktemp("tiles") / "tiles.mottle")
    return mottle.load(path)


def test_arbitrary_labels_of_augmented_tiles_score_about_half():
    pictures = [
        copy
        for tile in tiles(data.gravel())[:40]
        for copy in (tile, tile[:, ::-1], np.rot90(tile), tile // 2)
    ]
    training = mottle.train(pictures, np.repeat(np.arange(40) % 2, 4))
    assert 0.3 < training.accuracy < 0.7
    assert (training["fold"].reshape(40, 4) == training["fold"][::4, None]).all()
    low, high = training.summary()["interval"]
    assert high - low > 0.24


def test_classes_that_differ_by_a_mirror_or_by_brightness_are_learnt():
    assert mottle.train(*arrows(40, 6)).accuracy > 0.9
    veneer = KNOWN["grass"]
    assert (
        mottle.train({"light": veneer, "dark": [tile // 2 for tile in veneer]}, features="mean-rgb").accuracy
        == 1
    )


def test_one_surface_in_two_tones_is_two_classes():
    rng, tile = np.random.default_rng(0), KNOWN["grass"][0]
    tones = {"light": 1, "dark": 0.5}
    pictures = {
        name: [rng.normal(tile * gain, 9).clip(0, 255).astype(np.uint8) for _ in range(10)]
        for name, gain in tones.items()
    }
    assert mottle.train(pictures, features="mean-rgb").accuracy == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda tile: as_jpeg(tile, 75),
        lambda tile: cv2.resize(tile, (90, 90)),
        lambda tile: as_jpeg(np.rot90(tile[::-1] // 4 * 3), 95),
    ],
)
def test_evaluate_leaves_out_copies_and_keeps_new_pictures(model, change):
    copies = changed(KNOWN, change)
    evaluation = model.evaluate({name: copies[name] + NEW[name] for name in NEW})
    assert (evaluation.summary()["seen_in_training"], len(evaluation)) == (96, 96)
    assert evaluation.intake.notes == ["Left out 96 near-copies of training pictures from the test."]
    assert evaluation.split == "96 separate pictures that the model was not trained on"
    with pytest.raises(DataError, match="or on copies of them"):
        model.evaluate(copies)


def test_impossible_sizes_in_a_file_are_damage(model, tmp_path):
    replace(model, sides=model.sides._replace(usual=0)).save(tmp_path / "m")
    with pytest.raises(ModelFileError, match="damaged"):
        mottle.load(tmp_path / "m")


def test_only_a_model_without_signatures_has_a_caveat(model):
    assert "cannot tell altered copies" in replace(model, signatures=None).evaluate(NEW).split


def test_a_test_set_of_copies_gives_way_to_cross_validation():
    training = mottle.train(KNOWN, test=changed(KNOWN, np.fliplr), **QUICK)
    assert "cross-validation" in training.split
    assert "Every test picture is a copy" in training.intake.notes[-1]


def test_a_test_set_from_training_groups_is_not_scored(tmp_path):
    for part, first in (("train", 0), ("test", 20)):
        for n in range(8):
            kind = ("blobs", "grain")[n % 2]
            save(tmp_path / part / kind / f"patient{n % 4}" / f"{n}.png", texture(kind, first + n))
    training = mottle.train(tmp_path, **QUICK)
    assert "cross-validation, keeping each of 4 groups" in training.split
    with pytest.raises(DataError, match=r"all 8 .* from groups .* --groups none"):
        training.model.evaluate(tmp_path / "test")
    assert len(training.model.evaluate(tmp_path / "test", groups="none")) == 8


def test_folders_that_every_class_numbers_alike_may_be_other_objects(tmp_path):
    texture_folder(tmp_path / "train", 4, samples=2)
    texture_folder(tmp_path / "test", 2, first=20, samples=2)
    training = mottle.train(tmp_path, **QUICK)
    assert len(training) == len(training.model.evaluate(tmp_path / "test")) == 6
    assert "taken to hold other objects" in training.split
    assert "cross-validation" in mottle.train(tmp_path, groups=r"sample_\d", **QUICK).split


def test_groups_and_copies_count_once_in_a_perfect_score():
    pictures, labels = textures(8)
    training = mottle.train(pictures, labels, groups=list("abcd" * 6), **QUICK)
    assert training.summary()["interval"] == pytest.approx(wilson_interval(1, 4))
    pictures, labels = textures(2, first=30)
    evaluation = training.model.evaluate(pictures + [each[::-1] for each in pictures], labels * 2)
    assert evaluation.score.interval == pytest.approx(wilson_interval(1, 6))
    evaluation = training.model.evaluate(pictures, labels, groups=list("xyxyxy"))
    assert evaluation.score.interval == pytest.approx(wilson_interval(1, 2))


def test_the_interval_of_four_samples_spans_their_folds(shared):
    score = mottle.train(shared / "kth-tips2b-6", features="classic-lbp", classifier="knn").evaluation.score
    assert score.interval[1] - score.interval[0] > np.ptp(score.fold_accuracies)


@pytest.mark.parametrize("factor", [0.5, 1.5, 2, 4])
def test_resized_tiles_are_right_or_flagged(model, factor):
    method = cv2.INTER_CUBIC if factor > 1 else cv2.INTER_AREA
    for name, each in changed(
        NEW, lambda p: cv2.resize(p, None, fx=factor, fy=factor, interpolation=method)
    ).items():
        assert all(row.label == name or row.unfamiliar for row in model.predict(each))


@pytest.mark.parametrize("side", [96, 128, 256])
def test_wider_views_at_the_same_scale_are_right_and_familiar(model, side):
    for name, each in cut(np.s_[256:], side).items():
        assert {(row.label, bool(row.unfamiliar)) for row in model.predict(each)} == {(name, False)}


def test_copies_are_named_as_the_cause_of_having_no_score():
    photos = {"grass": data.grass(), "gravel": data.gravel()}
    shifted = {name: [photo[:64, left : left + 64] for left in range(6)] for name, photo in photos.items()}
    training = mottle.train(shifted, **QUICK)
    assert training.accuracy is None
    assert training.split.startswith("not scored: 10 of the 12 pictures are copies of others")


def test_prediction_does_not_load_the_search_for_copies(model, tmp_path):
    model.save(path := tmp_path / "tiles.mottle")
    program = (
        "import sys, mottle, numpy; mottle.load(sys.argv[1]).predict(numpy.eye(64, dtype='u1'));"
        "assert 'mottle.features.copies.poses' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)


def test_a_test_tuple_may_have_groups_and_the_sentence_says_when_it_has_none():
    (pictures, labels), (new, truth) = textures(4), textures(2, first=9)
    options = {"groups": list("abcd") * 3, "features": "lbp", "classifier": "knn"}
    assert "they have no groups" in mottle.train(pictures, labels, test=(new, truth), **options).split
    grouped = mottle.train(pictures, labels, test=(new, truth, list("az") * 3), **options)
    assert grouped["group"].tolist() == ["z"] * 3
    assert "no groups" not in grouped.split

import re
import shutil

import numpy as np
import pytest

import mottle
from mottle.errors import DataError, OptionError
from mottle.tasks.classify import search
from tests.pictures import KINDS, save, texture, texture_folder, textures

QUICK = {"features": "lbp", "classifier": "knn"}


def test_defaults_learn_textures_and_repeat_exactly(tmp_path):
    first, second = (mottle.train(*textures(), workers=workers) for workers in (1, 2))
    assert first.accuracy == 1
    pictures, labels = textures(3, first=50)
    assert first.predict(pictures).labels == labels
    first.save(tmp_path / "a")
    second.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_folders_below_the_class_are_groups(tmp_path):
    training = mottle.train(texture_folder(tmp_path, samples=3), **QUICK)
    assert len({(row.group, row.fold) for row in training}) == 3
    assert "3-fold" in training.split
    assert "3 groups" in training.split
    assert "by picture" in mottle.train(tmp_path, groups="none", **QUICK).split


def test_a_class_with_one_group_is_named_in_the_split():
    pictures, labels = textures(4)
    split = mottle.train(pictures, labels, groups=list("aaaabbccddee"), **QUICK).split
    assert "class 'blobs' had only one group" in split


def test_identical_pictures_share_a_fold():
    pictures = [texture("grain", n) for n in range(40)]
    labels = [n % 2 for n in range(40)]
    training = mottle.train(pictures * 3, labels * 3, groups="none", **QUICK)
    assert training.accuracy < 0.7
    assert (training["fold"].reshape(3, 40) == training["fold"][:40]).all()


def test_a_single_split_scores_its_share_and_the_model_learns_from_all():
    training = mottle.train(*textures(10), test_size=0.3, **QUICK)
    assert len(training) == 9
    assert training.model.counts.sum() == 30
    assert "30%" in training.split


def test_a_test_folder_is_scored_and_never_learnt(tmp_path):
    texture_folder(tmp_path / "train", 4)
    texture_folder(tmp_path / "test", 2, first=20)
    shutil.copy(tmp_path / "train/blobs/0.png", tmp_path / "test/blobs/copy.png")
    training = mottle.train(tmp_path, **QUICK)
    assert training.model.classes == KINDS
    assert training.model.counts.tolist() == [4, 4, 4]
    assert (len(training), training.evaluation.seen) == (6, 1)
    with pytest.raises(OptionError, match="test set already"):
        mottle.train(tmp_path, test_size=0.3)


def test_test_pictures_of_a_training_group_are_not_scored(tmp_path):
    texture_folder(tmp_path / "train", 4, samples=2)
    texture_folder(tmp_path / "test", 3, first=20, samples=3)
    assert set(mottle.train(tmp_path, **QUICK)["group"]) == {"sample_2"}


def test_evaluate_leaves_out_what_was_trained_on():
    model = mottle.train(*textures(4), **QUICK).model
    evaluation = model.evaluate(*textures(6))
    assert (evaluation.seen, len(evaluation)) == (12, 6)
    with pytest.raises(DataError, match="trained on all 12"):
        model.evaluate(*textures(4))


def test_evaluate_names_pictures_of_unknown_classes():
    model = mottle.train(*textures(4), **QUICK).model
    pictures, labels = textures(1, first=9)
    evaluation = model.evaluate(pictures, [*labels[:2], "silk"])
    assert [each.reason for each in evaluation.intake.skipped] == ["the model has no class 'silk'"]


def test_one_picture_a_class_gives_a_model_but_no_score():
    training = mottle.train(*textures(1))
    assert training.accuracy is None
    assert training.predict(textures(1, first=5)[0]).labels == list(KINDS)


def test_one_class_is_refused():
    with pytest.raises(DataError, match=r"two classes|one class"):
        mottle.train([texture("grain", 0), texture("grain", 1)], ["a", "a"])


def test_the_range_of_deep_training_pictures_is_saved(tmp_path):
    pictures, labels = textures(4)
    mottle.train([p.astype(np.uint16) * 15 for p in pictures], labels, **QUICK).save(tmp_path / "m")
    assert mottle.load(tmp_path / "m").recipe.depth.learnt == {"uint16": (0, 4095)}


def test_the_classic_recipe_is_flattered_by_a_random_split(shared):
    classic = {"features": "classic-lbp", "classifier": "knn"}
    assert mottle.train(shared / "kth-tips2b-6", groups="none", **classic).accuracy == pytest.approx(
        0.93, abs=0.02
    )
    assert mottle.train(shared / "kth-tips2b-6", **classic).accuracy == pytest.approx(0.51, abs=0.02)


@pytest.mark.parametrize("count", [2, 5])
def test_few_training_pictures_do_not_make_their_own_kinds_unfamiliar(count):
    training = mottle.train(*textures(count))
    assert training.predict(textures(15, first=100)[0]).unfamiliar.mean() < 0.12
    assert training.predict(np.full((48, 48, 3), (200, 30, 30), np.uint8)).unfamiliar.all()


def test_one_picture_under_two_labels_is_named():
    pictures, labels = textures(3)
    notes = mottle.train([*pictures, pictures[0]], [*labels, "grain"], **QUICK).intake.notes
    assert notes == ["#0 and #9 are the same picture under different labels."]


def test_the_split_says_when_a_copy_joins_the_groups():
    pictures, labels = textures(4)
    pictures[1] = pictures[0]
    split = mottle.train(pictures, labels, groups=list("ab" * 6), **QUICK).split
    assert "by picture" in split
    assert "groups that hold copies of one picture count as one" in split


def test_a_test_set_of_other_classes_is_refused_before_any_picture_is_read(monkeypatch):
    monkeypatch.setattr("mottle.tasks.classify.training.read_rows", None)
    with pytest.raises(DataError, match="none of the classes to score"):
        mottle.train(*textures(2), test={"silk": [texture("grain", 9)]})


def test_a_pattern_groups_the_test_pictures_too(tmp_path):
    data, test = texture_folder(tmp_path / "data", 4), tmp_path / "test"
    for name, seed in (("1", 20), ("7", 21)):
        save(test / "grain" / f"{name}.png", texture("grain", seed))
    training = mottle.train(data, test=test, groups=re.compile(r"(\d+)\.png"), **QUICK)
    assert training["group"].tolist() == ["7"]
    assert training.model.evaluate(test, groups=r"(\d+)\.png")["group"].tolist() == ["7"]
    unmatched = mottle.train(data, test=test, groups=r"([02-3])\.png", **QUICK)
    assert len(unmatched) == 2
    assert "matches no test picture" in unmatched.intake.notes[-1]


def test_evaluate_knows_large_jpegs_that_were_decoded_small(tmp_path):
    for kind in KINDS:
        save(tmp_path / kind / "0.jpg", texture(kind, 0, (1100, 1100)))
    with pytest.raises(DataError, match="trained on all 3"):
        mottle.train(tmp_path).model.evaluate(tmp_path)


def test_on_a_large_set_models_are_compared_on_a_sample_and_the_winner_is_scored_on_all(monkeypatch):
    monkeypatch.setattr(search, "_COMPARED_WHOLE", 40)
    monkeypatch.setattr(search, "_COMPARED_SAMPLE", 30)
    training = mottle.train(*textures(20), features=["gray:size=4", "lbp"], classifier="knn")
    assert (training.model.features, len(training), training.accuracy) == ("lbp", 60, 1)
    assert "compared on 30 of the pictures" in training.intake.notes[0]


@pytest.mark.parametrize("share", [0, 1, float("nan"), "a third"])
def test_a_test_size_must_be_a_share(share):
    with pytest.raises(OptionError, match="no share"):
        mottle.train(*textures(2), test_size=share)


@pytest.mark.parametrize("options", [{"classifier": None}, {"classifier": object()}, {"features": [3]}])
def test_options_that_are_not_text_are_refused(options):
    with pytest.raises(OptionError, match=r"is not (text|a spec)"):
        mottle.train(*textures(2), **options)

import re

import numpy as np
import pytest
from PIL import Image

import mottle
from mottle.errors import OutputError
from mottle.tasks.classify.demo import demo


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "new"


@pytest.fixture(scope="module")
def training(folder):
    return demo(folder)


def test_task_is_neither_trivial_nor_hopeless(training):
    assert training.model.classes == ("brick", "cat", "coffee", "grass", "gravel", "tissue")
    assert (len(training.sources), len(training.table)) == (324, 162)
    assert 0.7 < training.accuracy < 1
    assert len({source.group for source in training.sources}) == 6


def test_scored_patches_share_no_pixel_with_training_ones(training, folder):
    for label in training.model.classes:
        covered = np.zeros((2, 600, 600), bool)
        for part, mask in zip(("train", "test"), covered, strict=True):
            for path in (folder / "patches" / part / label).rglob("*.png"):
                top, left = map(int, re.findall(r"\d+", path.name))
                with Image.open(path) as patch:
                    mask[top : top + patch.height, left : left + patch.width] = True
        assert covered.any(axis=(1, 2)).all()
        assert not covered.all(axis=0).any()


def test_saved_model_predicts_the_patches(training, folder):
    predictions = mottle.load(folder / "demo.mottle").predict(folder / "patches" / "test")
    assert predictions.labels == training.table["predicted"].tolist()


def test_second_run_gives_the_same(training, folder):
    assert demo(folder).accuracy == training.accuracy


@pytest.mark.parametrize("name", ["demo.mottle", "patches/test/brick/region-1/brick-y0-x0.png"])
def test_other_files_are_never_overwritten(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    with pytest.raises(OutputError, match=path.name):
        demo(tmp_path)
    assert path.read_text() == "mine"


def test_folder_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(OutputError, match="not a folder"):
        demo(tmp_path / "taken")

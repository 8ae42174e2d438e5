import json
import os
import re
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mottle
from mottle.errors import ModelFileError
from mottle.features.recipe import Recipe
from mottle.report.nearest_pictures import nearest_pictures
from mottle.report.thumbnails import Thumbnails
from tests.pictures import KINDS, save, texture, texture_folder, textures

QUICK = {"features": "patterns", "classifier": "knn"}
QUERIES = textures(1, first=40)[0]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with `data` and `models/m.mottle`, outside the working folder."""
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    mottle.train(texture_folder(tmp_path / "project/data"), **QUICK).save("../project/models/m.mottle")
    return tmp_path / "project"


def nearest(model, pictures=QUERIES):
    return nearest_pictures(model.predict(pictures), Thumbnails())


def page_of(model, folder):
    model.predict(QUERIES).save_report(folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "options", [QUICK, {"features": "patterns", "classifier": "ridge", "augment": "noise"}]
)
def test_a_training_picture_is_its_own_nearest_and_the_next_are_of_its_class(tmp_path, options):
    data = texture_folder(tmp_path / "data")
    mottle.train(data, **options).save(tmp_path / "m.mottle")
    model = mottle.load(tmp_path / "m.mottle")
    assert (model.picture_index.axes is None) == ("augment" in options)
    rows = nearest(model, data).rows
    assert len(rows) == 18
    for picture, first, *others in rows:
        assert Path(picture.name) == data / first.name
        assert [card.caption for card in others] == [Path(picture.name).parent.name] * 3


def test_files_are_found_after_moving_with_the_model_or_saving_it_elsewhere(project, tmp_path):
    moved = project.rename(tmp_path / "moved")
    mottle.load(moved / "models/m.mottle").save("again.mottle")
    for path in (moved / "models/m.mottle", "again.mottle"):
        assert nearest(mottle.load(path)).lost == 0
    assert "Why this label?" in page_of(mottle.load("again.mottle"), tmp_path)


def test_a_model_names_no_folder_or_file_and_says_what_it_holds(project, tmp_path):
    model = mottle.load(project / "models/m.mottle")
    with np.load(project / "models/m.mottle") as file:
        folder = json.loads(file["mottle"].tobytes())["model"]["picture_index"]["folder"]
    assert folder.startswith("../#")
    assert "data" not in folder
    assert not re.search(b"blobs|png", zlib.decompress(model.picture_index.files))
    assert tmp_path.name.encode() not in model.to_bytes()
    assert "digests of the paths" in model.info()["holds"]


def test_changed_and_missing_files_are_not_shown(project, tmp_path):
    model = mottle.load(project / "models/m.mottle")
    for file in (project / "data/blobs").iterdir():
        shutil.copy(project / "data/grain" / file.name, file)  # Another training picture has not its digest.
    found = nearest(model)
    assert (found.found, found.lost) == (8, 4)
    assert {card.caption for row in found.rows for card in row if not card.thumbnail} == {"blobs"}
    assert "gone or changed: 4 training pictures" in page_of(model, tmp_path)
    shutil.rmtree(project / "data")
    assert "nearest training pictures cannot be shown" in page_of(model, tmp_path)


def test_only_regular_files_named_as_pictures_are_opened(project, monkeypatch):
    model, opened = mottle.load(project / "models/m.mottle"), []
    (project / "data/notes.txt").write_text("mine")
    (project / "data/folder.png").mkdir()
    names = ["notes.txt", "folder.png", os.fspath(project / "data/blobs/0.png"), 7, "blobs/0.png"]
    files = zlib.compress(json.dumps([[name, None, None] for name in names]).encode())
    index, read = replace(model.picture_index, files=np.frombuffer(files, np.uint8)), Recipe.read
    monkeypatch.setattr(
        Recipe, "read", lambda recipe, source: opened.append(source.name) or read(recipe, source)
    )
    assert not any(index.source(each, model.recipe) for each in range(6))
    assert opened == ["blobs/0.png"]
    assert replace(index, files=np.zeros(9, np.uint8)).source(0, model.recipe) is None


def test_boxes_of_large_jpegs_are_found_again(tmp_path):
    lines = ["path,label,left,top,right,bottom"]
    for kind in KINDS:
        save(tmp_path / f"{kind}.jpg", texture(kind, 0, (600, 600)))
        lines += [f"{kind}.jpg,{kind},{left},0,{left + 60},60" for left in range(0, 400, 100)]
    (tmp_path / "boxes.csv").write_text("\n".join(lines))
    mottle.train(tmp_path / "boxes.csv", **QUICK).save(tmp_path / "m.mottle")
    found = nearest(mottle.load(tmp_path / "m.mottle"))
    assert (found.found, found.lost) == (12, 0)


def test_pictures_that_were_not_fitted_are_not_neighbors(tmp_path):
    data = texture_folder(tmp_path / "data")
    model = mottle.train(data, sample_weight=[0, 1, 1, 1, 1, 1] * 3, **QUICK).model
    names = {card.name for row in nearest(model, data).rows for card in row[1:]}
    assert names == {f"{kind}/{number}.png" for kind in KINDS for number in range(1, 6)}


def test_arrays_have_no_files(tmp_path):
    model = mottle.train(*textures(4), **QUICK).model
    assert "Why this label?" not in page_of(model, tmp_path)
    assert "paths" not in model.info()["holds"]


@pytest.mark.parametrize("damage", [{"axes": None}, {"scale": 0.0}, {"labels": np.full(18, 3)}])
def test_an_index_that_does_not_fit_its_model_is_refused(project, damage):
    model = mottle.load(project / "models/m.mottle")
    replace(model, picture_index=replace(model.picture_index, **damage)).save("bad.mottle")
    with pytest.raises(ModelFileError, match="index of pictures"):
        mottle.load("bad.mottle")

"""A run keeps what earlier ones made of other pictures, and leaves no pixels in hidden files."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import mottle
from mottle.errors import OutputError
from mottle.images.provenance import RECORD_FILE
from mottle.tasks.map import checkpoint, streaming
from tests.mapping.mosaics import mosaic
from tests.pictures import save
from tests.slides import on_glass, stained, write_svs

JPEG = b"\xff\xd8\xff\xe0"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(name, seed=0):
    return save(Path(name), mosaic(side=64, seed=seed))


def run(images, folder="out", **options):
    return mottle.texture_map(
        images, folder, **options if "model" in options else {"k": 2, "features": "lbp"} | options
    )


def files(pattern="*"):
    return {path: path.read_bytes() for path in Path("out").rglob(pattern) if path.is_file()}


def listed():
    with Path("out/areas.csv").open(newline="") as stream:
        return [row["path"] for row in csv.DictReader(stream) if row["label"] == "1"]


@pytest.mark.parametrize("other", ["b/scan.png", "a/scan.tif", "a/SCAN.png"])
def test_another_picture_of_the_same_stem_is_refused_before_any_change(other):
    run(picture("a/scan.png"), save_features=True)
    before = files()
    with pytest.raises(OutputError, match=r"belongs to another picture, a.scan\.png"):
        run(picture(other, seed=1), save_features=True)
    assert files() == before
    run(Path("a/scan.png").absolute(), k=3)
    assert listed() == [str(Path("a/scan.png").absolute())]


def test_equal_paths_from_two_working_folders_are_refused(monkeypatch):
    picture("a/scan.png"), picture("b/scan.png", seed=1)
    monkeypatch.chdir("a")
    run("scan.png", "../out")
    monkeypatch.chdir("../b")
    with pytest.raises(OutputError, match="another picture"):
        run("scan.png", "../out")


def test_another_array_takes_the_stem_and_the_earlier_map_is_kept():
    maps = [run(mosaic(side=64, seed=seed)).pictures[0].labels_tiff.read_bytes() for seed in (0, 1, 2, 2)]
    stem = listed()[-1].lstrip("#")
    assert listed() == [f"{stem}-earlier-1", f"{stem}-earlier-2", f"#{stem}"]
    assert [Path("out", f"{name.lstrip('#')}.labels.tiff").read_bytes() for name in listed()] == maps[:3]
    assert len(files("*-earlier-?.textures.mottle")) == 2


@pytest.mark.parametrize("other", ["b/scan.png", "a/scan.tif", "a/SCAN.png"])
def test_without_a_record_only_a_listed_picture_replaces_its_map(other):
    run(picture("a/scan.png"))
    Path("out", RECORD_FILE).unlink()
    first = run(same := Path("a/scan.png").absolute(), k=3).pictures[0].labels_tiff.read_bytes()
    assert (listed(), files("*earlier*")) == ([str(same)], {})
    Path("out", RECORD_FILE).unlink()
    run(picture(other, seed=1))
    assert Path("out/scan-earlier-1.labels.tiff").read_bytes() == first
    assert listed() == [str(same), str(Path(other))]


def test_an_edited_or_moved_picture_is_the_same_one(tmp_path):
    run(picture("a/scan.png"))
    run(picture("a/scan.png", seed=1))
    shutil.move("a", "b")
    run("b/scan.png")
    assert listed() == [str(Path("b/scan.png"))]
    assert not any(str(tmp_path).encode() in content for content in files().values())


def test_a_map_of_unknown_origin_is_set_aside():
    run(picture("a/x.png"))
    first = Path("out/x.labels.tiff").read_bytes()
    for name in (RECORD_FILE, "areas.csv"):
        Path("out", name).unlink()
    run(picture("y.png", seed=1))
    for _ in range(2):
        run(picture("b/x.png", seed=2))
    assert Path("out/x-earlier-1.labels.tiff").read_bytes() == first
    assert [path.name for path in files("*earlier*.mottle")] == ["x-earlier-1.textures.mottle"]


def test_added_pictures_may_shift_numbered_stems():
    for seed in (2, 1, 0):
        picture(f"in/{seed}/he/scan.png", seed)
        run("in")
    assert len(listed()) == len(set(listed())) == 3


def test_earlier_maps_keep_their_areas_and_their_model():
    first = run(picture("x.png")).pictures[0].labels
    assert not run(picture("y.png", seed=1), model="out/textures.mottle").intake.notes
    for _ in range(2):
        assert "x.labels.tiff and 1 more" in run(picture("z.png", seed=2), k=3).intake.notes[0]
    assert listed() == ["x.png", "y.png", "z.png"]
    assert {path.name for path in files("*.mottle")} == {
        "textures.mottle",
        "x.textures.mottle",
        "y.textures.mottle",
    }
    with tifffile.TiffFile("out/x.labels.tiff") as tiff:
        assert sha256(Path("out/x.textures.mottle").read_bytes()).hexdigest() in tiff.pages.first.description
    np.testing.assert_array_equal(run("x.png", model="out/x.textures.mottle").pictures[0].labels, first)
    run("y.png", k=4)
    assert {path.name for path in files("*.mottle")} == {
        "textures.mottle",
        "x.textures.mottle",
        "z.textures.mottle",
    }
    assert sorted(listed()) == ["x.png", "y.png", "z.png"]


def test_runs_that_start_together_keep_each_others_areas():
    names = [picture(f"{seed}.png", seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run, names))
    assert sorted(listed()) == ["0.png", "1.png", "2.png"]


def test_a_finished_run_leaves_no_pixels_and_its_repeat_shows_the_same(monkeypatch):
    slide = write_svs(Path("a.svs"), on_glass(stained(320, 320), 160))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(streaming, "export_map", lambda *_, **__: 1 / 0)
        run(slide)
    assert all(mark in files()[Path("out/.mottle-work.sqlite")] for mark in (JPEG, b"mask.npy"))
    previews = []
    for _ in range(2):
        previews.append(run(slide).pictures[0].preview)
        assert not any(JPEG in content or b"mask.npy" in content for content in files(".*").values())
        monkeypatch.setattr(streaming, "label_tile", lambda *_: pytest.fail("a tile was labelled again"))
    assert previews[0] == previews[1]


def test_a_store_of_features_gets_its_name_only_when_whole(monkeypatch):
    monkeypatch.setattr(streaming, "TILE_SIDE", 64)
    monkeypatch.setattr(streaming, "_MOST_GROWN", 1)
    run(picture("x.png"), save_features=True)
    old, add, added = zarr.open_array("out/x.features.zarr")[:], checkpoint.CellStore.add, []

    def failing(*arguments):
        added.append(arguments[1])
        if len(added) == 4:
            raise KeyboardInterrupt
        add(*arguments)

    monkeypatch.setattr(checkpoint.CellStore, "add", failing)
    with pytest.raises(KeyboardInterrupt):
        run("x.png", features="lbp:radius=2", save_features=True)
    np.testing.assert_array_equal(zarr.open_array("out/x.features.zarr")[:], old)
    run("x.png", features="lbp:radius=2", save_features=True)
    assert len(added) == len(set(added)) + 1
    new = zarr.open_array("out/x.features.zarr")[:]
    assert np.isfinite(new).all() and not np.array_equal(new, old)
    assert not [path for path in Path("out").glob(".*") if path.is_dir()]

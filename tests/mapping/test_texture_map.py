import sqlite3

import numpy as np
import pytest
import tifffile
import zarr

import mottle
from mottle.errors import OptionError, OutputError
from mottle.tasks.map import checkpoint, streaming, tile_jobs
from mottle.tasks.map.textures import _encode_cells
from tests.mapping.mosaics import mosaic, tiled
from tests.pictures import KINDS, texture, textures
from tests.slides import GLASS, on_glass, stained, write_svs


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(streaming, "TILE_SIDE", 96)
    monkeypatch.setattr(streaming, "_MOST_GROWN", 1)


@pytest.fixture
def labelled(monkeypatch):
    """The tiles that have been labelled. A number in `stop_after` interrupts the run."""

    class Tiles(list):
        stop_after = None

    tiles, label_tile = Tiles(), streaming._label_tile

    def counting(*arguments):
        if len(tiles) == tiles.stop_after:
            raise KeyboardInterrupt
        tiles.append(arguments[-1].tile)
        return label_tile(*arguments)

    monkeypatch.setattr(streaming, "_label_tile", counting)
    return tiles


def bands(labels):
    """The label of each third, which must be nearly pure."""
    thirds = np.array_split(labels, 3, axis=1)
    found = [int(np.bincount(third.ravel()).argmax()) for third in thirds]
    assert all(np.mean(third == label) > 0.85 for third, label in zip(thirds, found, strict=True))
    return found


def test_a_label_means_the_same_on_every_picture_and_on_later_ones(tmp_path):
    first, second = mottle.texture_map([mosaic(), mosaic((2, 0, 1), seed=1)], tmp_path, k=3).pictures
    a, b, c = bands(first.labels)
    assert ({a, b, c}, bands(second.labels)) == ({1, 2, 3}, [c, a, b])
    assert first.labels.shape == (25, 36)
    later = mottle.texture_map(mosaic((1, 1, 0), seed=2), model=tmp_path / "textures.mottle")
    assert bands(later.pictures[0].labels) == [b, b, a]


def test_k_is_chosen():
    assert len(mottle.texture_map(mosaic()).names) == 3


def test_tiles_and_workers_change_nothing(tmp_path, monkeypatch):
    whole = mottle.texture_map(mosaic(), k=5, stride=8, workers=1).pictures[0].labels
    monkeypatch.setattr(streaming, "TILE_SIDE", 80)
    monkeypatch.setattr(tile_jobs, "_PART_SIDE", 56)
    streamed = mottle.texture_map(tiled(tmp_path / "a.tiff", mosaic()), k=5, stride=8, workers=3)
    np.testing.assert_array_equal(streamed.pictures[0].labels, whole)


def test_cell_features_are_kept_on_request(tmp_path, small_tiles):
    for _ in range(2):
        mottle.texture_map(
            tiled(tmp_path / "a.tiff", mosaic()), tmp_path / "out", k=3, features="lbp", save_features=True
        )
    stored = zarr.open_array(tmp_path / "out/a.features.zarr", mode="r")
    np.testing.assert_array_equal(stored[:24], mottle.lbp_histogram(mosaic(), mapping="riu2", cell=16))
    assert stored.attrs["names"][-1] == "lbp_nonuniform"


@pytest.mark.parametrize("make", [mottle.train, lambda *data: mottle.match(data[0][::8], labels=KINDS)])
def test_a_model_of_tiles_labels_windows_of_their_size_with_uncertainty(make):
    result = mottle.texture_map(mosaic(), model=make(*textures(8)).model)
    (picture,) = result.pictures
    assert (list(result.names), picture.stride, bands(picture.labels)) == (list(KINDS), 24, [1, 2, 3])
    assert picture.uncertainty[:, 7:9].mean() > picture.uncertainty[:, 2:5].mean()


def test_twelve_bit_pictures_map_as_eight_bit_ones_do():
    result = mottle.texture_map(mosaic().astype(np.uint16) * 16, k=3)
    assert len(set(bands(result.pictures[0].labels))) == 3
    assert result.model.recipe.depth.learnt == {"uint16": (0, 4095)}


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, small_tiles, labelled):
    slide = tiled(tmp_path / "a.tiff", mosaic())
    expected = mottle.texture_map(slide, tmp_path / "whole", k=3).pictures[0].labels
    total = len(labelled)
    labelled.clear()
    labelled.stop_after = 10
    with pytest.raises(KeyboardInterrupt):
        mottle.texture_map(slide, tmp_path / "out", k=3, workers=1)
    assert not (tmp_path / "out/a.labels.tiff").exists()
    labelled.stop_after = None
    np.testing.assert_array_equal(
        mottle.texture_map(slide, tmp_path / "out", k=3).pictures[0].labels, expected
    )
    assert len(labelled) == total


def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, small_tiles, monkeypatch):
    slide, connect = tiled(tmp_path / "a.tiff", mosaic()), sqlite3.connect

    def cramped(place):
        connection = connect(place)
        connection.execute("PRAGMA max_page_count = 30")
        return connection

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="full"):
        patch.setattr(checkpoint.sqlite3, "connect", cramped)
        mottle.texture_map(slide, tmp_path / "out", k=3)
    resumed = mottle.texture_map(slide, tmp_path / "out", k=3).pictures[0].labels
    np.testing.assert_array_equal(resumed, mottle.texture_map(slide, k=3).pictures[0].labels)


def test_a_changed_slide_or_recipe_reuses_nothing(tmp_path, labelled):
    slide = tiled(tmp_path / "a.tiff", mosaic())
    model = mottle.texture_map(slide, k=3).model
    a, b, c = bands(mottle.texture_map(slide, tmp_path / "out", model=model).pictures[0].labels)
    tiled(slide, mosaic((2, 1, 0)))
    assert bands(mottle.texture_map(slide, tmp_path / "out", model=model).pictures[0].labels) == [c, b, a]
    labelled.clear()
    for features in ("lbp", "lbp:radius=2", "lbp:radius=2"):
        mottle.texture_map(slide, tmp_path / "out", k=3, features=features)
    assert len(labelled) == 2


def test_damage_is_marked_and_stops_nothing(tmp_path):
    tiled(tmp_path / "in/a.tiff", mosaic())
    (tmp_path / "in/b.svs").write_bytes(b"II*\0 not a slide")
    with tifffile.TiffFile(broken := tiled(tmp_path / "in/c.tiff", mosaic())) as tiff:
        offset = tiff.pages.first.dataoffsets[10]
    with broken.open("r+b") as stream:
        stream.seek(offset)
        stream.write(bytes(64))
    for _ in range(2):
        result = mottle.texture_map(tmp_path / "in", tmp_path / "out", k=3)
        assert [each.name[-5:] for each in result.intake.skipped] == ["b.svs", ".tiff"]
    assert np.argwhere(result.pictures[1].labels == 255)[[0, -1]].tolist() == [[4, 4], [7, 7]]
    assert 255 not in result.pictures[0].labels


def test_slides_are_brought_to_one_scale_and_glass_is_skipped(tmp_path):
    stained = np.dstack([mosaic() // 2 + 80, mosaic() // 2, mosaic() // 2 + 60])
    coarse = np.pad(stained, ((0, 0), (0, 384), (0, 0)), constant_values=243)
    for name, pixels, scale in (("coarse", coarse, 1.0), ("fine", coarse.repeat(2, 0).repeat(2, 1), 0.5)):
        tiled(
            tmp_path / f"{name}.svs", pixels, description=f"Aperio Image Library|MPP = {scale}", metadata=None
        )
    one, other = mottle.texture_map(tmp_path, k=3).pictures
    assert np.mean(one.labels == other.labels) > 0.95
    assert one.labels[:, :36].all()
    assert not one.labels[:, 42:].any()
    assert mottle.texture_map(coarse, k=3).pictures[0].labels.all()


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"k": 300}, {"cell": 0}, {"stride": 17}, {"save_features": True}]
)
def test_wrong_options_are_refused(options):
    with pytest.raises(OptionError):
        mottle.texture_map(mosaic(), **options)


@pytest.mark.parametrize("light", ["equalize", "stretch", "tan-triggs"])
def test_each_picture_supplies_its_own_light(light, monkeypatch):
    bright = mosaic() / np.float32(255)
    mapped = mottle.texture_map([bright, bright / 4], k=3, features=f"regions:light={light}")
    first, second = (picture.labels for picture in mapped.pictures)
    assert len(set(bands(first))) == 3
    assert np.mean(first == second) > 0.99
    monkeypatch.setattr(tile_jobs, "_PART_SIDE", 100)
    np.testing.assert_array_equal(mottle.texture_map(bright, model=mapped).pictures[0].labels, first)


@pytest.mark.parametrize("microns", [250, 1e-4])
def test_one_absurd_scale_does_not_ruin_the_others(tmp_path, microns):
    pixels = on_glass(stained(320, 320), 160)
    files = [write_svs(tmp_path / f"{scale}.svs", pixels, microns=scale) for scale in (0.5, microns)]
    mapped = mottle.texture_map(files, k=2)
    assert [picture.labels.shape for picture in mapped.pictures] == [(40, 40)]
    assert f"it states {microns:g} µm a pixel" in mapped.intake.skipped[0].reason


def test_enlarging_bare_glass_and_maps_of_an_earlier_run_are_named(tmp_path):
    tissue = write_svs(tmp_path / "tissue.svs", on_glass(stained(320, 320), 160))
    glass = write_svs(tmp_path / "glass.svs", np.full((640, 640, 3), GLASS, np.uint8))
    notes = mottle.texture_map([tissue, glass], tmp_path / "out", k=2, microns_per_pixel=0.4).intake.notes
    assert notes[0].startswith(f"Enlarged {tissue} and 1 more to 0.4")
    assert notes[1].startswith(f"Found only glass in {glass}")
    glass.write_bytes(glass.read_bytes()[:100])
    (note,) = mottle.texture_map([tissue, glass], tmp_path / "out", k=3).intake.notes
    assert "still holds glass.labels.tiff from an earlier run" in note


def test_large_cells_are_read_a_few_at_a_time(monkeypatch):
    sides, read = [], tile_jobs.read_scaled
    monkeypatch.setattr(tile_jobs, "read_scaled", lambda *given: sides.extend(given[2].shape) or read(*given))
    mottle.texture_map(np.tile(mosaic(), (5, 4, 1)[: mosaic().ndim]), k=2, cell=256, features="lbp")
    assert max(sides) <= tile_jobs._PART_SIDE + 2


def test_features_too_long_to_cluster_are_refused():
    with pytest.raises(OptionError, match="65,536 values a cell"):
        mottle.texture_map(mosaic(), features="lbp:points=16,mapping=raw")


@pytest.mark.parametrize("features", ["regions", "lbp+glcm:standardize", "lbp:pca=4"])
def test_folding_the_scalings_into_the_weights_changes_no_label(features):
    model = mottle.texture_map(mosaic(), k=3, features=features).model
    grid = np.random.default_rng(0).random((20, 20, model.recipe.length), np.float32)
    usable = np.ones((20, 20), bool)
    expected = model.segmenter.label(_encode_cells(model.encoder, grid), usable)
    np.testing.assert_array_equal(model.label(grid, usable), expected)


def test_one_fill_value_does_not_flatten_a_map():
    halves = np.hstack([texture(kind, 0, (384, 192)) for kind in ("blobs", "stripes")])
    pixels = ((halves + np.random.default_rng(0).random(halves.shape)) / 256).astype(np.float32)
    pixels[0, 0] = -3.4e38
    result = mottle.texture_map(pixels, k=2)
    assert result.pixels_of(1) == pytest.approx(pixels.size / 2, rel=0.1)

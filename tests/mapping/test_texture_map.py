import sqlite3

import numpy as np
import pytest
import tifffile
import zarr

import mottle
from mottle.errors import OptionError, OutputError
from mottle.images.slides import Slide
from mottle.learning.boundaries import enlarged
from mottle.tasks.map import checkpoint, streaming, texture_fitting, tile_jobs
from mottle.tasks.map.region_models import encode_cells
from tests.mapping.mosaics import bands, mosaic, tiled
from tests.pictures import KINDS, texture, textures
from tests.slides import GLASS, on_glass, section, stained, write_svs, write_tiff


def test_a_label_means_the_same_on_every_picture_and_on_later_ones(tmp_path):
    first, second = mottle.texture_map([mosaic(), mosaic((2, 0, 1), seed=1)], tmp_path, k=3).pictures
    a, b, c = bands(first.labels)
    assert ({a, b, c}, bands(second.labels)) == ({1, 2, 3}, [c, a, b])
    assert first.labels.shape == (98, 144)
    later = mottle.texture_map(mosaic((1, 1, 0), seed=2), model=tmp_path / "textures.mottle")
    assert bands(later.pictures[0].labels) == [b, b, a]


def test_k_is_chosen():
    assert len(mottle.texture_map(mosaic()).names) == 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 8},
        {"cell": 30},
        {"cell": 5, "stride": 3},
        {"features": "lbp:blur=1"},
        {"boundaries": "cells"},
    ],
    ids=str,
)
def test_tiles_and_workers_change_nothing(tmp_path, monkeypatch, options):
    """With more labels than textures, and holes in the glass, so that many squares are in doubt."""
    pixels = section(shape=(301, 111))
    pixels[:70, :90] = pixels[150:215, 140:230] = GLASS
    whole = mottle.texture_map(pixels, k=5, background="glass", workers=1, **options)
    monkeypatch.setattr(streaming, "TILE_SIDE", 60)
    monkeypatch.setattr(tile_jobs, "_PART_SIDE", 150)
    boundaries = options.get("boundaries", "fine")
    slide = tiled(tmp_path / "a.tiff", pixels)
    streamed = mottle.texture_map(slide, model=whole, background="glass", boundaries=boundaries, workers=3)
    assert whole.pixels_of(0) > 8000
    np.testing.assert_array_equal(streamed.pictures[0].labels, whole.pictures[0].labels)


@pytest.mark.parametrize("shift", [0, 5, 8])
def test_boundaries_follow_a_curve_wherever_the_cells_fall(shift):
    y, x = np.indices((256, 256))
    disc = np.hypot(y - 120 - shift, x - 120 - shift) < 77
    pixels = np.where(disc, texture("grain", 0, disc.shape), texture("stripes", 0, disc.shape))
    fine = mottle.texture_map(pixels, k=2)
    coarse = mottle.texture_map(pixels, model=fine, boundaries="cells")
    wrong = [
        np.sum((enlarged(each.labels, each.stride) == 2) != disc)
        for each in (*fine.pictures, *coarse.pictures)
    ]
    assert (fine.pictures[0].stride, coarse.pictures[0].stride) == (4, 16)
    assert wrong[0] < 2.5 * (2 * np.pi * 77) < wrong[1]  # On average, so many pixels from the circle.


def test_one_texture_gets_one_label():
    noise = np.random.default_rng(0).integers(256, size=(512, 512), dtype=np.uint8)
    assert mottle.texture_map(noise).k == 1


def test_holes_are_background_and_their_rims_take_no_label(tmp_path):
    y, x = np.indices((400, 432))
    hole, pixels = np.hypot(y - 200, x - 216) < 61, section()
    pixels[hole] = GLASS
    result = mottle.texture_map(write_svs(tmp_path / "a.svs", on_glass(pixels, 100)), k=3)
    labels = enlarged(result.pictures[0].labels, 4)
    assert np.mean((labels > 0) == np.pad(~hole, 100)) > 0.99
    left, middle, right = (third[third > 0] for third in np.split(labels[100:-100, 100:-100], 3, axis=1))
    assert len({np.median(third) for third in (left, middle, right)}) == 3
    assert np.mean(middle == np.median(middle)) > 0.95


@pytest.mark.parametrize("fill", [-9999, np.nan])
def test_no_data_is_background(tmp_path, fill, monkeypatch):
    monkeypatch.setattr(texture_fitting, "_SAMPLE_CELLS", 800)
    pixels = mosaic().astype(np.float32) * 3.7
    pixels[:98] = fill
    slide = tiled(tmp_path / "a.tiff", pixels, extratags=[(42113, "s", 0, str(fill), True)])
    labels = mottle.texture_map(slide, k=3).pictures[0].labels
    assert not labels[:24].any() and labels[25:].all()
    assert len(set(bands(labels[25:27]))) == len(set(bands(labels[25:]))) == 3


def test_direction_in_one_band_is_seen():
    rows = texture("stripes", 0, (128, 128))
    pixels = np.random.default_rng(0).integers(256, size=(128, 256, 5), dtype=np.uint8)
    pixels[..., 3] = np.hstack([rows, rows.T])
    labels = mottle.texture_map([pixels], k=2).pictures[0].labels
    assert np.mean(labels[:, :32] != labels[:, 32:]) > 0.9


@pytest.mark.parametrize("count", [9, 40])
def test_many_bands_are_mapped(count):
    pixels = np.random.default_rng(0).normal(1000, 30, (96, 192, count)).astype(np.uint16)
    pixels[:, 64:128, 3] += 120
    pixels[:, 128:, -1] += 120
    for features in (None, "regions")[: 1 + (count < 10)]:
        assert len(set(bands(mottle.texture_map([pixels], k=3, features=features).pictures[0].labels))) == 3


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


def test_unfamiliar_windows_get_an_area_of_their_own(small_tiles):
    model, pixels = mottle.train(*textures(8), augment="none").model, mosaic()
    pixels[96:288, 240:336] = 255
    marked, nearest = (mottle.texture_map(pixels, model=model, unfamiliar=how) for how in ("mark", "nearest"))
    (picture,) = marked.pictures
    assert marked.legend[254] == "unfamiliar" and (picture.labels[5:11, 11:13] == 254).all()
    assert np.mean(picture.labels[:3] == 254) < 0.02  # Not those that straddle two classes.
    np.testing.assert_array_equal(picture.labels == 254, picture.uncertainty == 255)
    assert nearest.pictures[0].labels.max() == 3 and 254 not in nearest.legend


def test_a_model_of_tiles_maps_at_their_scale(tmp_path):
    pictures, labels = textures(6)
    tiles = [write_tiff(tmp_path / f"{n}.tif", each, tile=None, microns=1) for n, each in enumerate(pictures)]
    model = mottle.train(tiles, labels, features="multiscale-lbp", classifier="lda").model
    slide = write_tiff(tmp_path / "slide.tif", enlarged(mosaic(), 4), microns=0.25)
    assert bands(mottle.texture_map(slide, model=model).pictures[0].labels) == [1, 2, 3]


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

    def cramped(place, **options):
        connection = connect(place, **options)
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
    assert np.argwhere(result.pictures[1].labels == 255)[[0, -1]].tolist() == [[16, 16], [31, 31]]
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
    assert one.labels[:, :144].all()
    assert not one.labels[:, 146:].any()
    assert mottle.texture_map(coarse, k=3).pictures[0].labels.all()


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"k": 300},
        {"cell": 0},
        {"stride": 17},
        {"save_features": True},
        {"stain": "he"},
        {"boundaries": 4},
    ],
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
    assert [picture.labels.shape for picture in mapped.pictures] == [(160, 160)]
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
    sides, read = [], Slide.read_masked
    monkeypatch.setattr(Slide, "read_masked", lambda *given: sides.extend(given[3:]) or read(*given))
    mottle.texture_map(np.tile(mosaic(), (5, 4, 1)[: mosaic().ndim]), k=2, cell=256, features="lbp")
    assert max(sides) <= tile_jobs._PART_SIDE + 32


def test_features_too_long_to_cluster_are_refused():
    with pytest.raises(OptionError, match="65,536 values a cell"):
        mottle.texture_map(mosaic(), features="lbp:points=16,mapping=raw")


@pytest.mark.parametrize("features", ["regions", "lbp+glcm:standardize", "lbp:pca=4,weight=1"])
def test_folding_the_scalings_into_the_weights_changes_no_label(features):
    model = mottle.texture_map(mosaic(), k=3, features=features).model
    grid = np.random.default_rng(0).random((20, 20, model.recipe.length), np.float32)
    usable = np.ones((20, 20), bool)
    expected = model.segmenter.smooth(model.segmenter.scores(encode_cells(model.encoder, grid)), usable)
    np.testing.assert_array_equal(model.label(grid, usable), expected)


def test_one_fill_value_does_not_flatten_a_map():
    halves = np.hstack([texture(kind, 0, (384, 192)) for kind in ("blobs", "stripes")])
    pixels = ((halves + np.random.default_rng(0).random(halves.shape)) / 256).astype(np.float32)
    pixels[0, 0] = -3.4e38
    result = mottle.texture_map(pixels, k=2)
    assert result.pixels_of(1) == pytest.approx(pixels.size / 2, rel=0.1)

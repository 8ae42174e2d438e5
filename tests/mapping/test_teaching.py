import json

import numpy as np
import pytest
import tifffile

import mottle
from mottle.errors import DataError, OptionError, OutputError
from mottle.images.slides import Slide
from mottle.tasks.map import labellers, streaming, teaching
from tests.mapping.mosaics import bands, mosaic, strokes, tiled
from tests.pictures import save
from tests.slides import GLASS, damage_tile, on_glass, section, write_svs

SIDE = 96


@pytest.fixture(scope="module")
def taught():
    return mottle.texture_map(mosaic(side=SIDE), annotations=strokes((1, 200, 4), SIDE))


def test_every_pixel_gets_a_marked_value_and_a_probability(taught):
    (picture,) = taught.pictures
    assert picture.labels.shape == picture.probability.shape == mosaic(side=SIDE).shape
    assert bands(picture.labels) == [1, 200, 4]
    is_right = picture.labels == np.repeat([1, 200, 4], SIDE)
    assert (
        is_right.mean() > 0.95
        and picture.probability[is_right].mean() > picture.probability[~is_right].mean()
    )
    summary = taught.summary()
    assert summary["held_out"] == "strokes" and summary["recall"].keys() == {
        "class 1",
        "class 4",
        "class 200",
    }
    assert summary["balanced_accuracy"] > 0.9


def test_the_model_shows_itself(taught):
    assert repr(taught.model) == "<mottle segmentation: labels=3>"


def test_tiles_and_a_saved_model_change_nothing(taught, tmp_path, monkeypatch):
    pixels = np.hstack([mosaic((2, 0, 1), SIDE, seed) for seed in (1, 2, 3)])
    whole = mottle.texture_map(pixels, model=taught, workers=1)
    assert whole.score is None and bands(whole.pictures[0].labels[:, : 3 * SIDE]) == [4, 1, 200]
    taught.save(tmp_path / "model")
    monkeypatch.setattr(streaming, "TILE_SIDE", 170)
    monkeypatch.setattr(labellers, "_PIXEL_TILE_BYTES", 1)
    streamed = mottle.texture_map(tiled(tmp_path / "a.tiff", pixels), model=tmp_path / "model", workers=3)
    np.testing.assert_array_equal(streamed.pictures[0].labels, whole.pictures[0].labels)
    np.testing.assert_array_equal(streamed.pictures[0].uncertainty, whole.pictures[0].uncertainty)


def test_two_long_straight_strokes_of_each_class_are_scored():
    pixels, marks = (
        np.hstack([np.tile(mosaic((kind,), 30), (1, 20)) for kind in (0, 2)]),
        np.zeros((65, 1200), np.uint8),
    )
    for row in (2, 61):
        marks[row : row + 2, 20:580], marks[row : row + 2, 620:1180] = 1, 2
    assert mottle.texture_map(pixels, annotations=marks).score.scored.all()


def test_a_stopped_run_resumes_and_a_new_stroke_starts_afresh(tmp_path, small_tiles, labelled):
    slide, marks = tiled(tmp_path / "a.tiff", mosaic(side=SIDE)), strokes(side=SIDE)
    labelled.stop_after = 4
    with pytest.raises(KeyboardInterrupt):
        mottle.texture_map(slide, tmp_path / "out", annotations=marks, workers=1)
    labelled.stop_after = None
    named = mottle.texture_map(slide, tmp_path / "out", annotations=marks, names="1=background,3=background")
    assert len(labelled) == len(set(labelled)) == 9
    assert named.legend == {1: "background", 2: "class 2"} and bands(named.pictures[0].labels) == [1, 2, 1]
    assert named.summary()["recall"].keys() == {"background", "class 2"}
    marks[150:153, 10:50] = 1
    mottle.texture_map(slide, tmp_path / "out", annotations=marks)
    assert len(labelled) == 18


def test_a_command_with_names_can_be_repeated(tmp_path):
    pixels, marks = mosaic(side=SIDE), strokes(side=SIDE)
    mottle.texture_map(pixels, tmp_path, k=2, boundaries="cells")
    for options in [{"annotations": marks, "names": "class 1=blobs"}] * 2 + [{"names": "blobs=spots"}] * 2:
        result = mottle.texture_map(pixels, tmp_path, **options)
    assert result.names == ("spots", "class 2", "class 3") and result.score.unit == "strokes"


def test_qupaths_names_and_colors_reach_the_outputs(tmp_path):
    def line(name, color, x, y):
        geometry = {"type": "LineString", "coordinates": [[x, y], [x + 50, y + 9]]}
        return {
            "type": "Feature",
            "geometry": geometry,
            "properties": {"classification": {"name": name, "color": color}},
        }

    classes = {"Stroma": [150, 200, 150], "Tumor": [200, 0, 0]}
    lines = [line(*each, 20 + n * SIDE, y) for n, each in enumerate(classes.items()) for y in (30, 90, 150)]
    save(tmp_path / "in/a.png", mosaic((0, 2), SIDE))
    save(tmp_path / "in/b.png", mosaic((2, 0), SIDE, seed=1))
    (marks := tmp_path / "in/a.geojson").write_text(json.dumps(lines))
    result = mottle.texture_map(tmp_path / "in", tmp_path / "out", annotations=tmp_path / "in")
    assert [each.labels[100, 40] for each in result.pictures] == [1, 2]
    features = json.loads((tmp_path / "out/b.geojson").read_text())["features"]
    assert dict(each["properties"]["classification"].values() for each in features) == classes
    with pytest.raises(OutputError, match="also an input"):
        mottle.texture_map(tmp_path / "in", tmp_path / "in", annotations=marks)


def test_only_the_windows_with_marks_are_read_to_learn(tmp_path, monkeypatch):
    pixels, read, areas = np.tile(mosaic(side=SIDE), (16, 11)), Slide.read_masked, []
    marks = np.zeros_like(pixels)
    marks[: 2 * SIDE + 5, : 3 * SIDE] = strokes(side=SIDE)

    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        Slide, "read_masked", lambda *given: areas.append(given[3] * given[4]) or read(*given)
    )
    monkeypatch.setattr(streaming.MapStream, "map", stop)
    with pytest.raises(KeyboardInterrupt):
        mottle.texture_map(pixels, annotations=marks)
    assert 0 < sum(areas) < pixels.size / 8


def test_of_very_many_windows_each_class_keeps_some(monkeypatch):
    for name, value in (("_WINDOW_SIDE", 32), ("_MOST_WINDOWS", 6), ("_LEAST_WINDOWS_A_CLASS", 2)):
        monkeypatch.setattr(teaching, name, value)
    marks = np.ones_like(pixels := mosaic((0, 0, 2), SIDE))
    marks[:, 2 * SIDE :] = 0
    marks[100:104, 230:250] = 2
    assert bands(mottle.texture_map(pixels, annotations=marks).pictures[0].labels) == [1, 1, 2]


def test_glass_is_background_unless_it_is_a_class(tmp_path):
    slide = write_svs(tmp_path / "a.svs", on_glass(section(shape=(2 * SIDE + 5, SIDE)), 96))
    marks = np.pad(strokes(side=SIDE), 96)
    labels = mottle.texture_map(slide, annotations=marks).pictures[0].labels
    assert np.mean((labels > 0) == (tifffile.imread(slide)[..., 1] < GLASS - 30)) > 0.99
    marks[10:13, 20:200] = marks[-13:-10, 200:400] = 9
    result = mottle.texture_map(slide, annotations=marks)
    assert (mottle.texture_map(slide, model=result).pictures[0].labels[:80] == 9).all()


def test_bands_and_no_data(tmp_path):
    pixels = np.random.default_rng(0).normal(900, 30, (2 * SIDE + 5, 3 * SIDE, 5)).astype(np.float32)
    pixels[:, SIDE:, 3] += 60
    pixels[:, 2 * SIDE :, 4] += 60
    pixels[150:, 101:] = np.nan
    slide = tiled(tmp_path / "a.tiff", pixels, photometric="minisblack", planarconfig="contig")
    labels = mottle.texture_map(slide, annotations=strokes(side=SIDE)).pictures[0].labels
    assert bands(labels[:150]) == [1, 2, 3]
    np.testing.assert_array_equal(labels == 0, np.isnan(pixels[..., 0]))


def test_a_class_that_lies_only_on_damage_is_named(tmp_path):
    slide, marks = tiled(tmp_path / "a.tiff", mosaic(side=SIDE)), strokes((1, 2), SIDE)
    marks[10:14, 200:250] = 3
    damage_tile(slide, 3)
    with pytest.raises(DataError, match="every mark of class 3"):
        mottle.texture_map(slide, annotations=marks)


def test_the_marks_of_a_damaged_picture_teach_no_other(tmp_path):
    save(tmp_path / "in/a.png", mosaic(side=SIDE))
    (tmp_path / "in/b.png").write_bytes(b"\x89PNG")
    with pytest.raises(DataError, match=r"b\.png fails"):
        mottle.texture_map(tmp_path / "in", annotations=save(tmp_path / "b.png", strokes(side=SIDE)))


def test_a_place_of_a_new_kind_is_suggested():
    pixels = mosaic(side=SIDE)
    pixels[130:, :SIDE] = mosaic((0,), SIDE, 1)[130:] // 2 + mosaic((1,), SIDE, 1)[130:] // 2
    (picture,) = mottle.texture_map(pixels, annotations=strokes(side=SIDE)).pictures
    assert any(each.x < SIDE + 16 and each.y > 130 for each in picture.suggestions[:2])


def test_the_edges_of_objects_are_suggested_when_all_else_is_sure():
    rows, columns = np.indices((192, 288))
    distances = np.hypot(rows % 96 - 48, columns % 96 - 48)
    pixels = np.random.default_rng(0).normal(70 + 100 * (distances < 14), 8).astype(np.uint8)
    marks = 2 * ((distances < 4) & (rows < 96)) + ((rows < 3) & (columns % 96 < 40))
    result = mottle.texture_map(pixels, annotations=marks)
    places = result.pictures[0].suggestions
    assert result.score.balanced_accuracy == 1 and places
    assert all(distances[each.y, each.x] < each.width and each.uncertainty < 0.1 for each in places)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"features": "lbp"},
        {"cell": 8},
        {"boundaries": "cells"},
        {"names": "5=x"},
        {"names": "clas 1=class 2"},
    ],
)
def test_options_that_do_not_apply_are_refused_before_any_work(tmp_path, options):
    with pytest.raises(OptionError):
        mottle.texture_map(mosaic(side=SIDE), tmp_path / "out", annotations=strokes(side=SIDE), **options)
    assert not (tmp_path / "out").exists()

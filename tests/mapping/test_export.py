import io
import json
import pickle

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage

from mottle._core.display import color_of
from mottle.errors import DataError, OutputError
from mottle.io.outputs import is_own_picture
from mottle.tasks.base.reading import Intake
from mottle.tasks.map import export, rasters
from mottle.tasks.map.export import check_outputs
from mottle.tasks.map.maps import TextureMap, full_legend
from tests.maps import finished

LABELS = [[1, 1, 2], [0, 255, 2]]


def features_of(labels):
    labels, stream = np.asarray(labels, np.uint8), io.BytesIO()
    export.write_geojson(
        stream,
        labels,
        rasters.CellEdges.of(labels.shape, labels.shape, 1),
        full_legend(dict(enumerate("abc", 1))),
    )
    return json.loads(stream.getvalue())["features"]


def inside(ring, shape):
    """The cells within a ring, which must be closed, follow cell edges and never touch itself."""
    assert ring[0] == ring[-1]
    winding, visited = np.zeros((shape[0], shape[1] + 1), int), []
    for (x, y), (next_x, next_y) in zip(ring, ring[1:], strict=False):  # noqa: RUF007
        assert (x == next_x) != (y == next_y)
        across, down = np.sign([next_x - x, next_y - y])
        visited += [(x + n * across, y + n * down) for n in range(abs(next_x - x) + abs(next_y - y))]
        winding[min(y, next_y) : max(y, next_y), x] -= down
    assert len(set(visited)) == len(visited)
    return winding.cumsum(axis=1)[:, :-1]


def assert_tiled(labels):
    painted = np.zeros(labels.shape, int)
    for feature in features_of(labels):
        for shell, *holes in feature["geometry"]["coordinates"]:
            outer, inner = inside(shell, labels.shape), [inside(hole, labels.shape) for hole in holes]
            assert outer.max() == 1 and all(hole.min() == -1 for hole in inner)
            region = outer + sum(inner)
            assert region.min() >= 0 and ndimage.label(region)[1] == 1 and not painted[region > 0].any()
            painted += region * feature["properties"]["label"]
    assert np.array_equal(painted, labels)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=9),
        elements=st.sampled_from([0, 1, 1, 2, 255]),
    )
)
def test_polygons_are_valid_and_tile_the_labels(labels):
    assert_tiled(labels)


def test_polygons_tile_noise_across_chunks_and_batches(monkeypatch):
    monkeypatch.setattr(rasters, "CHUNK_SIDE", 16)
    monkeypatch.setattr(export, "_RINGS_AT_ONCE", 3)
    assert_tiled(np.random.default_rng(0).choice(3, (37, 41), p=[0.1, 0.7, 0.2]))
    assert_tiled(np.indices((16, 16)).sum(axis=0) % 2 + 1)


def test_a_hole_that_touches_the_outline_is_its_own_ring():
    (feature,) = features_of([[1, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert feature["geometry"]["coordinates"] == [
        [[[0, 0], [3, 0], [3, 2], [2, 2], [2, 3], [0, 3], [0, 0]], [[1, 2], [2, 2], [2, 1], [1, 1], [1, 2]]]
    ]
    assert feature["properties"]["objectType"] == "annotation"
    assert feature["properties"]["classification"] == {"name": "a", "color": list(color_of(1))}


def test_files_state_their_meaning_and_stay_inside_the_picture(tmp_path):
    picture = finished(LABELS, tmp_path, shape=(20, 40), full_shape=(40, 80), microns=0.5)
    path = tmp_path / "a.labels.tiff"
    with Image.open(path) as image, tifffile.TiffFile(path) as tiff:
        assert np.asarray(image).tolist() == tiff.asarray().tolist() == picture.labels.tolist() == LABELS
        description = json.loads(tiff.pages.first.description)
        assert tiff.pages.first.get_resolution("micrometer") == pytest.approx((1 / 16, 1 / 16))
    assert is_own_picture(path)
    assert (description["background"], description["names"]["2"], description["cell_width"]) == (
        0,
        "stroma",
        32,
    )
    assert picture.areas == {0: 32 * 8, 1: 64 * 32, 2: 16 * 40, 255: 32 * 8}
    stroma = json.loads((tmp_path / "a.geojson").read_text())["features"][1]
    assert stroma["geometry"]["coordinates"] == [[[[64, 0], [80, 0], [80, 40], [64, 40], [64, 0]]]]


def test_a_raster_of_several_chunks_reads_back(tmp_path):
    labels = np.kron(np.random.default_rng(0).integers(0, 4, (11, 21)), np.ones((100, 100))).astype(np.uint8)
    picture = finished(labels, tmp_path, stride=1, uncertainty=labels * 50)
    assert np.array_equal(picture.labels, labels) and np.array_equal(picture.uncertainty, labels * 50)
    assert np.array_equal(Image.open(tmp_path / "a.labels.tiff"), labels)
    assert picture.areas == dict(enumerate(np.bincount(labels.ravel())))
    assert len(picture.examples) == 24 and len(pickle.dumps(picture)) < 200_000
    for example in picture.examples:
        assert (np.asarray(Image.open(io.BytesIO(example.jpeg))) == example.label).all()


def test_cells_narrower_than_a_pixel_keep_their_width():
    assert rasters.CellEdges.of((16, 17), (4, 4), 16).x.tolist() == [0, 64 / 17, 4]


def test_without_a_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = finished(LABELS)
    assert (picture.labels.tolist(), picture.uncertainty, list(tmp_path.iterdir())) == (LABELS, None, [])


def test_a_second_run_replaces_the_first_and_drops_its_uncertainty(tmp_path):
    for uncertainty in (np.zeros((2, 3), np.uint8), None):
        check_outputs(tmp_path, ["a"], [tmp_path / "a.svs"])
        picture = finished(LABELS, tmp_path, uncertainty=uncertainty, microns=125.0)
        TextureMap([picture], {1: "fat", 2: "=1+1", 3: "tumour"}, "", None, Intake()).save_csv(
            tmp_path / "areas.csv"
        )
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.geojson", "a.labels.tiff", "areas.csv"]
    assert (tmp_path / "areas.csv").read_text().splitlines() == [
        "path,label,name,pixels,square_mm,share",
        "a.svs,1,fat,512,8.0,0.5",
        "a.svs,2,'=1+1,512,8.0,0.5",
        "a.svs,3,tumour,0,0.0,0.0",
        "a.svs,0,background,256,4.0,",
        "a.svs,255,damaged,256,4.0,",
    ]


@pytest.mark.parametrize("name", ["a.labels.tiff", "a.uncertainty.tiff", "a.geojson", "areas.csv"])
def test_other_peoples_files_are_kept(tmp_path, name):
    theirs = '{"type":"FeatureCollection","features":[]}'
    (tmp_path / name).write_text(theirs)
    with pytest.raises(OutputError, match=name):
        check_outputs(tmp_path, ["a"], [])
    if name != "areas.csv":
        with pytest.raises(OutputError, match=name):
            finished(LABELS, tmp_path, uncertainty=np.zeros((2, 3), np.uint8))
    assert (tmp_path / name).read_text() == theirs


def test_inputs_and_repeated_stems_are_refused(tmp_path):
    finished(LABELS, tmp_path)
    with pytest.raises(OutputError, match="also an input"):
        check_outputs(tmp_path, ["a"], [np.zeros(3), str(tmp_path / "a.labels.tiff")])
    with pytest.raises(OutputError, match="two pictures"):
        check_outputs(tmp_path, ["b", "b"], [])


def test_rasters_that_do_not_fit_are_refused():
    with pytest.raises(DataError, match="label 4"):
        finished([[4]])
    with pytest.raises(DataError, match="cover the picture"):
        finished(LABELS, shape=(64, 64))

import io
import json
import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

from mottle._core.geometry import Box
from mottle.errors import DataError, OutputError
from mottle.imageops.resize import resized
from mottle.images.sources import Source
from mottle.io.outputs import is_own_picture
from mottle.tasks.map import rasters
from mottle.tasks.map.export import check_outputs
from mottle.tasks.map.maps import UNFAMILIAR
from mottle.tasks.map.overviews import TiledPicture, TilePreview, plan_overviews
from tests.maps import PaintedSlide, finished, result_of

LABELS = [[1, 1, 2], [0, 255, 2]]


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


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_a_large_raster_is_a_pyramid_that_reads_back(tmp_path):
    labels = np.kron(np.random.default_rng(0).integers(0, 4, (6, 55)), np.ones((171, 150), np.uint8)).astype(
        np.uint8
    )
    picture = finished(labels, tmp_path, stride=1, uncertainty=labels * 50, smooth=True)
    assert np.array_equal(picture.labels, labels) and np.array_equal(picture.uncertainty, labels * 50)
    assert np.array_equal(Image.open(tmp_path / "a.labels.tiff"), labels) and is_own_picture(
        picture.labels_tiff
    )
    with tifffile.TiffFile(picture.labels_tiff) as tiff:
        assert [level.shape for level in tiff.series[0].levels] == [(1026, 8250), (257, 2063), (65, 516)]
        assert (tiff.pages[2].asarray()[:64] == labels[10::16, 8::16][:64]).mean() > 0.95
    with pytest.importorskip("rasterio").open(picture.labels_tiff) as file:
        assert file.overviews(1) == [4, 16]
    assert np.array_equal(picture.preview.labels.cells(), labels[::2, ::2])
    assert picture.areas == dict(enumerate(np.bincount(labels.ravel())))
    assert len(picture.examples) == 18 and len(pickle.dumps(picture)) < 500_000
    for example in picture.examples:
        assert (
            example.width == 128 and (np.asarray(Image.open(io.BytesIO(example.jpeg))) == example.label).all()
        )


def test_examples_are_typical_and_veil_what_is_not_their_label():
    labels = np.ones((256, 256), np.uint8)
    labels[:, 100:102] = 2
    with_hole = np.where(np.arange(256)[:, None] < 40, 250, labels)
    picture = finished(
        labels,
        stride=4,
        slide=PaintedSlide(
            with_hole.astype(np.uint8), 4, (1024, 1024), (1024, 1024), None, Source("", labels)
        ),
    )
    tiles = [(each.label, np.asarray(Image.open(io.BytesIO(each.jpeg)))[..., 0]) for each in picture.examples]
    assert [label for label, _ in tiles] == [1] * 6 + [2] * 6
    assert all(tile.max() < 10 for _, tile in tiles[:6])
    assert all((tile < 100).sum() == 8 * 48 for _, tile in tiles[6:])


def test_examples_come_from_every_region_and_not_only_the_deepest():
    labels = np.zeros((60, 200), np.uint8)
    labels[5:55, 5:55] = labels[10:36, 80:106] = labels[20:46, 150:176] = 1
    regions = {np.digitize(each.x // 4, [70, 130]) for each in finished(labels, stride=4).examples}
    assert len(regions) > 1


@pytest.mark.parametrize(("count", "bands"), [(1, 3), (500, 3), (500, 7)])
def test_tiles_of_an_overview_join_up(count, bands):
    y, x = np.indices((1100, 2300))
    pixels = np.dstack([y // 5, x // 10, *[(x + y) // 14] * (bands - 2)]).astype(np.uint8)
    overviews = plan_overviews([(1100, 2300)] * count + [(10**5, 10**5)] * 999 * (count > 1))
    assert sum(np.prod(each.shape) for each in overviews) <= 40e6
    overview, whole, previews = overviews[0], Box.from_shape(pixels.shape), []
    for tile in whole.tiles((1099, 700)):
        preview = TilePreview(overview, tile, lambda bands: np.ascontiguousarray(bands[..., :3]))
        for part in tile.padded(9).clipped(whole).tiles((333, 333)):
            preview.paste(part, pixels, whole)
        previews.append(preview.encode())
    shown = TiledPicture.of(overview, previews).pixels()
    assert (shown.shape[0] == 1100) == (count == 1)
    assert np.abs(shown.astype(int) - resized(pixels[..., :3], overview.shape)).max() < 12


def test_a_legend_may_have_gaps_and_unfamiliar_windows(tmp_path):
    legend = {1: "tumor", 4: "fat", UNFAMILIAR: "unfamiliar"}
    result = result_of([finished([[1, 4, 4, 254]], tmp_path, legend=legend)], legend)
    assert (result.k, result.names, result.summary()["unfamiliar_pixels"]) == (
        2,
        ("tumor", "", "", "fat"),
        256,
    )
    assert [(row.label, row.share) for row in result][:3] == [(1, 0.25), (4, 0.5), (254, 0.25)]
    last = json.loads((tmp_path / "a.geojson").read_text())["features"][-1]
    assert last["properties"]["classification"] == {"name": "unfamiliar", "color": [150] * 3}
    assert result_of([], {n: str(n) for n in range(1, 255)}).k == 254


def test_cells_narrower_than_a_pixel_keep_their_width():
    assert rasters.CellLayout((16, 17), (4, 4), 16).pixel_edges(1).tolist() == [0, 64 / 17, 4]


def test_without_a_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = finished(LABELS)
    assert (picture.labels.tolist(), picture.uncertainty, list(tmp_path.iterdir())) == (LABELS, None, [])


def test_a_second_run_replaces_the_first_and_drops_its_uncertainty(tmp_path):
    for uncertainty in (np.zeros((2, 3), np.uint8), None):
        check_outputs(tmp_path, ["a"], [tmp_path / "a.svs"])
        picture = finished(LABELS, tmp_path, uncertainty=uncertainty, microns=125.0)
        result_of([picture], {1: "fat", 2: "=1+1", 3: "tumour"}).save_csv(tmp_path / "areas.csv")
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

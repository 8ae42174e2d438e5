"""Every task on pictures with bands."""

import numpy as np
import pytest
import tifffile

import mottle
from mottle._core.limits import CELL_VALUES
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.copies import copy_sets, fingerprint
from mottle.features.encoder import Encoder
from mottle.features.preview import display_pixels
from mottle.features.tiles import cell_recipe
from mottle.imageops.augmentation import Change, augmented
from mottle.images.slides.slide import shared_bands
from mottle.images.sources import Source
from mottle.parallel import Pool
from mottle.sklearn import LBP, ImageClassifier
from tests.band_files import NAMES, banded, write_geotiff, write_imagej, write_ome, write_ome_zarr

QUICK = {"features": "lbp:sqrt,weight=1+color-moments:weight=1", "classifier": "ridge"}


def two_classes(count, odd, kind, first=0, each=8):
    pictures = [banded(first + n, count, odd=odd, kind=kind if n >= each else None) for n in range(2 * each)]
    return pictures, ["usual"] * each + ["odd"] * each


@pytest.mark.parametrize(("count", "odd", "kind"), [(8, 4, "level"), (4, 3, "level"), (2, 1, "texture")])
def test_the_defaults_see_one_faint_band(count, odd, kind):
    (pictures, labels), (new, _) = two_classes(count, odd, kind), two_classes(count, odd, kind, 100)
    trained = mottle.train(pictures, labels)
    assert (trained.copies, trained.predict(new).labels) == (0, labels)
    assert mottle.match({"usual": pictures[0], "odd": pictures[-1]}, new).labels == labels
    groups = mottle.group(pictures, 2).groups
    assert abs(np.corrcoef(groups, np.array(labels) == "usual")[0, 1]) > 0.85
    assert {labels[int(row.path[1:])] for row in mottle.similar(new[-1], pictures, top=6)} == {"odd"}


@pytest.mark.parametrize("same", [False, True])
def test_a_copy_has_every_band_alike(same):
    one, *others = (
        banded(0, 8, 64, odd=2, kind=kind, same=same)[..., :4] / 4e4 for kind in (None, "level", "texture")
    )
    pictures = [one, np.rot90(one) * 0.8, one[2:, 3:], *others]
    prints = np.stack([fingerprint(np.ascontiguousarray(each, np.float32)) for each in pictures])
    assert copy_sets(prints, np.arange(5), Pool(1)).tolist() == [0, 0, 0, 1, 2]


def test_a_model_remembers_its_bands_and_finds_them_by_name(tmp_path):
    pictures, labels = two_classes(5, 3, "level")
    files = [write_ome(tmp_path / f"{n}.ome.tif", each) for n, each in enumerate(pictures)]
    for bands, names in ((None, NAMES), ("4,2", ["PanCK", "CD3"]), (4, ["PanCK"])):
        mottle.train(files, labels, bands=bands, **QUICK).save(tmp_path / "model")
        model, last = mottle.load(tmp_path / "model"), pictures[-1]
        assert (model.info()["bands"], model.info()["microns_per_pixel"]) == (", ".join(names), 0.5)
        result = model.predict(
            [
                files[-1],
                write_imagej(tmp_path / "reversed.tif", last[..., ::-1], NAMES[::-1]),
                write_geotiff(tmp_path / "unnamed.tif", last),
                write_imagej(tmp_path / "others.tif", last, list("vwxyz")),
                write_geotiff(tmp_path / "fewer.tif", last[..., :4]),
                np.zeros((48, 48, 3), np.uint8),
            ]
        )
        assert result.labels == ["odd"] * 3 and np.ptp(result.probabilities, axis=0).max() < 1e-4
        assert ["PanCK" in each.reason and "--bands" in each.reason for each in result.intake.skipped] == [
            True
        ] * 3
    assert model.predict(last[..., 3], bands=1).labels == ["odd"]


def test_an_ordinary_model_takes_true_color_and_names_other_bands(tmp_path):
    pictures = [(each >> 8).astype(np.uint8) for each in two_classes(8, 1, "level")[0]]
    model = mottle.train([each[..., :3] for each in pictures], [0] * 8 + [1] * 8, **QUICK).model
    assert model.microns_per_pixel is None and "bands" not in model.info()
    named = write_geotiff(
        tmp_path / "a.tif", pictures[-1][..., [2, 1, 0, 3]], ["Blue", "Green", "Red", "NIR"]
    )
    result = model.predict([pictures[-1][..., :3], named, write_geotiff(tmp_path / "b.tif", pictures[-1])])
    assert np.allclose(*result.probabilities) and "8 bands" in result.intake.skipped[0].reason
    assert model.predict(tmp_path / "b.tif", bands="1-3").labels == ["1"]


@pytest.mark.parametrize("label", ["C{band}-cell{n}.tif", "cell {n}, plane {band}"])
def test_labels_that_name_the_file_do_not_part_a_set(tmp_path, label):
    for n in range(3):
        write_imagej(tmp_path / f"{n}.tif", banded(n, 2), [label.format(band=band, n=n) for band in (1, 2)])
    assert mottle.extract(tmp_path, "mean-rgb").shape == (3, 2)


def test_pictures_in_other_units_are_named():
    pictures, labels = two_classes(5, 3, "level")
    with pytest.raises(DataError, match="--range"):
        mottle.train(pictures, labels, **QUICK).predict([pictures[0] / 65535])


def test_an_empty_field_is_not_in_other_units():
    random = np.random.default_rng(0)
    empty = [random.integers(90, 110, (48, 48, 2), np.uint16) for _ in range(4)]
    full = [banded(seed)[..., :2] for seed in range(4)]
    model = mottle.train(empty + full, ["empty"] * 4 + ["full"] * 4, **QUICK)
    assert model.predict([empty[0], full[0]]).labels == ["empty", "full"]
    for other_units in (full[0] / 65535, (full[0] >> 8).astype(np.uint8)):
        with pytest.raises(DataError, match="--range"):
            model.predict([other_units])


def test_many_tiny_grey_pictures_stay_a_batch():
    batch = np.random.default_rng(0).integers(0, 256, (100, 32, 16), np.uint8)
    assert (mottle.extract(batch, "lbp") == mottle.extract(list(batch), "lbp")).all()
    assert len(mottle.extract(batch[:48], "lbp")) == 1
    assert len(mottle.extract(batch[:48, ..., None], "lbp")) == 48


def test_a_block_runs_on_each_band():
    pictures = two_classes(5, 3, "texture", each=2)[0]
    rows = mottle.extract(pictures, "lbp:points=4").reshape(4, 5, -1)
    for band in range(5):
        np.testing.assert_allclose(
            rows[:, band], mottle.extract([each[..., band] for each in pictures], "lbp:points=4")
        )
    np.testing.assert_array_equal(mottle.extract(pictures, "lbp:points=4", bands=[2]), rows[:, 1])
    means = mottle.extract(pictures, "mean-rgb", value_range=(0, 50_000))
    np.testing.assert_allclose(means, np.mean(pictures, axis=(1, 2)) / 50_000, rtol=1e-4)
    assert mottle.extract(pictures, lambda image: image.shape)[0].tolist() == [48, 48, 5]
    with pytest.raises(OptionError, match="channel=hue needs RGB"):
        mottle.extract(pictures, "lbp:channel=hue")


def test_hyperspectral_texture_is_described_on_sixteen_means():
    transformer = LBP().fit(cubes := np.array([banded(seed, 200, 16) for seed in range(2)]))
    assert transformer.transform(cubes).shape == (2, 160)
    assert transformer.get_feature_names_out()[0].startswith("lbp_band1-band13_")


def test_objects_have_values_for_each_band():
    pixels, regions = banded(0), np.repeat([[1, 2]], 24, axis=1).repeat(48, axis=0)
    rows = mottle.extract(
        pixels, ["mean-rgb+lbp", lambda image: image.shape[2]], regions=regions, value_range=(0, 5e4)
    )
    np.testing.assert_allclose(rows[1, :5], pixels[:, 24:].mean(axis=(0, 1)) / 5e4, rtol=1e-4)
    assert rows.shape == (2, 56) and rows[0, -1] == 5


def test_no_data_adds_no_texture_or_level(tmp_path):
    pixels = banded(0, 2, 96)[..., 0].astype(np.float32)
    holed = np.where(np.tri(96, k=-20, dtype=bool), np.float32(-9999), pixels)
    given = [
        pixels,
        write_geotiff(tmp_path / "a.tif", holed, no_data=-9999),
        np.where(holed < 0, np.nan, holed),
    ]
    rows = mottle.extract(given, "lbp+mean-rgb")
    assert (rows[1] == rows[2]).all() and np.abs(rows[0] - rows[1]).max() < 0.05
    with pytest.raises(PictureError, match="no data"):
        mottle.extract(np.full((9, 9), np.nan))


@pytest.mark.parametrize("count", [2, 7, 130])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_every_change_keeps_the_bands_apart(count, dtype):
    pixels = np.broadcast_to(
        np.linspace(0.1, 0.6, count) * (255 if dtype == np.uint8 else 1), (16, 16, count)
    )
    for kind in Change:
        changed = augmented(pixels.astype(dtype), kind, np.random.default_rng(0))
        assert (changed.shape, changed.dtype) == (pixels.shape, dtype)
        assert np.corrcoef(changed.mean(axis=(0, 1)), pixels[0, 0])[0, 1] > 0.98


def test_a_composite_is_in_true_color_if_the_names_say(tmp_path):
    pixels = banded(0, 4)
    path = write_geotiff(tmp_path / "a.tif", pixels, ["blue", "green", "red", "nir"])
    shown = display_pixels(Source("a", path), mottle.similar(path, [path]).recipe, 48)
    for channel, band in enumerate((2, 1, 0)):
        assert np.corrcoef(shown[..., channel].ravel(), pixels[..., band].ravel())[0, 1] > 0.99
        assert np.ptp(shown[..., channel]) == 255
    assert mottle.show(path, "lbp+colors").size == mottle.show(pixels[..., 0], "lbp+colors").size


def test_stores_feature_files_reports_and_estimators(tmp_path):
    pictures, labels = two_classes(5, 3, "level", each=4)
    stores = [
        write_ome_zarr(tmp_path / "data" / labels[n] / f"{n}.zarr", each) for n, each in enumerate(pictures)
    ]
    trained = mottle.train(tmp_path / "data", **QUICK)
    trained.save_report(tmp_path / "report.html")
    assert trained.accuracy == 1 and "data:image" in (tmp_path / "report.html").read_text()
    saved = mottle.save_features(tmp_path / "data", tmp_path / "rows.npz", "mean-rgb", bands="panck,1")
    assert saved.names == ["mean-rgb_PanCK_level", "mean-rgb_DAPI_level"]
    assert next(iter(mottle.similar(stores[0], tmp_path / "rows.npz"))) == (str(stores[0]), 0)
    copies = mottle.group(stores, 2, features="mean-rgb").copy_to(tmp_path / "sorted")
    np.testing.assert_array_equal(mottle.extract(copies), mottle.extract(stores))
    assert (
        ImageClassifier(**QUICK, bands="3-4").fit(pictures, labels).predict(np.array(pictures)).tolist()
        == labels
    )


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_saved_features_are_fitted_to_every_band(tmp_path, suffix):
    pictures, path = two_classes(5, 3, "level")[0], tmp_path / f"a.{suffix}"
    mottle.save_features(pictures, path, QUICK["features"])
    if suffix == "npz":
        rows = np.load(path)["features"]
    else:
        rows = np.genfromtxt(path, delimiter=",", skip_header=1, comments=None)[:, 1:]
    assert np.allclose(rows, mottle.extract(pictures, QUICK["features"]))


def test_many_bands_keep_a_cells_features_short():
    recipe = cell_recipe("regions", bands=shared_bands([Source("a", banded(0, 20))]))
    rows = np.random.default_rng(0).random((100, recipe.length), np.float32)
    assert Encoder.fit(recipe, rows).apply(rows).shape[1] <= CELL_VALUES < recipe.length


def test_a_map_sees_one_faint_band():
    halves = [banded(n, 5, 128, odd=4, kind=kind) for n, kind in enumerate((None, "level"))]
    features = "lbp:light=stretch,sqrt,weight=1+color-moments:weight=1"
    labels = mottle.texture_map(np.hstack(halves), k=2, features=features).pictures[0].labels
    left, right = np.array_split(labels, 2, axis=1)
    assert min(np.mean(left == labels[0, 0]), np.mean(right != labels[0, 0])) > 0.9


def test_a_classifier_maps_a_slide_with_its_bands(tmp_path):
    pictures, labels = two_classes(5, 3, "level")
    files = [write_imagej(tmp_path / f"{n}.tif", each) for n, each in enumerate(pictures)]
    model = mottle.train(files, labels, **QUICK).model
    slide = write_imagej(tmp_path / "slide.tif", np.hstack(pictures[6:10])[..., ::-1], NAMES[::-1])
    row = mottle.texture_map(slide, model=model).pictures[0].labels[0]
    assert [model.classes[label - 1] for label in (row[0], row[-1])] == ["usual", "odd"]


@pytest.mark.parametrize(("scales", "expected"), [((1, 1.02), 1.01), ((1, 0.5), None), ((1, None), None)])
def test_a_model_knows_the_scale_that_its_pictures_agree_on(tmp_path, scales, expected):
    for n, scale in enumerate(scales * 2):
        stated = {"resolution": (1e4 / scale,) * 2, "resolutionunit": "CENTIMETER"} if scale else {}
        tifffile.imwrite(tmp_path / f"{n}.tif", (banded(n, 2)[..., 0] >> 8).astype(np.uint8), **stated)
    for result in (mottle.match(tmp_path, features="lbp"), mottle.group(tmp_path, 2, features="lbp")):
        assert result.model.microns_per_pixel == pytest.approx(expected)

"""`extract(..., regions=)`: a row for each object of a label picture."""

import os
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.measure import regionprops

import mottle
from mottle.descriptors.registry import BUILT_IN
from mottle.errors import DataError, OptionError, PictureError

PICTURE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
GRAY = np.ascontiguousarray(PICTURE[..., 1])
ROWS, COLUMNS = np.indices(GRAY.shape)
LABELS = np.zeros(GRAY.shape, np.int64)
LABELS[10:70, 50:110] = 3
LABELS[np.hypot(ROWS - 40, COLUMNS - 35) < 32] = 9
LABELS[85, 5] = 5


@pytest.mark.parametrize(
    ("spec", "function"),
    [("lbp", "lbp_histogram"), *((name, name) for name in ("clbp", "ltp", "lpq", "glcm", "covariance"))],
)
def test_rows_are_those_of_region_property(spec, function):
    options = {"lbp": {"mapping": "riu2"}, "glcm": {"levels": 32}}.get(spec, {})
    measure = mottle.region_property(getattr(mottle, function), **options)
    expected = [measure(each.image, each.image_intensity) for each in regionprops(LABELS, GRAY)]
    np.testing.assert_allclose(mottle.extract(GRAY, spec, regions=LABELS), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        *BUILT_IN,
        *(f"lbp:light={light},blur=1" for light in ("equalize", "clahe", "stretch", "tan-triggs")),
        "classic-lbp",
        "lbp:channel=lab,grid=2",
        "hog:channel=color,light=stretch",
        "patterns:weight=none",
    ],
)
def test_no_other_pixel_reaches_a_row(spec):
    mask = LABELS == 3
    other = np.where(mask[..., None], PICTURE, 255 - PICTURE)
    rows = mottle.extract(PICTURE, spec, regions=mask)
    assert np.isfinite(rows).all()
    np.testing.assert_array_equal(mottle.extract(other, spec, regions=mask), rows)


@pytest.mark.parametrize(
    "spec", ["multiscale-lbp", "patterns:weight=none", "hog", "covariance", "lbp:light=equalize"]
)
def test_a_rectangle_gets_the_features_of_its_crop(spec):
    mask = (ROWS >= 20) & (COLUMNS < 64)
    expected = mottle.extract(PICTURE[20:, :64], spec)
    np.testing.assert_allclose(mottle.extract(PICTURE, spec, regions=mask), expected, atol=1e-6)


def test_blur_and_size_do_not_darken_the_edge():
    flat = np.full_like(PICTURE, 200)
    rows = mottle.extract(flat, "mean-rgb+mean-rgb:blur=3+mean-rgb:size=20", regions=LABELS)
    np.testing.assert_allclose(rows, rows[0, 0], rtol=1e-6)


def test_objects_keep_the_scale_of_the_picture():
    labels = np.where(ROWS < 10, 1, 2)
    expected = mottle.extract(GRAY, "lbp", regions=labels)
    np.testing.assert_array_equal(
        mottle.extract(GRAY, "lbp:min-side=32,max-side=40", regions=labels), expected
    )


@pytest.mark.parametrize(
    "spec", ["patterns+gradients", "lbp:standardize,pca=1", "var", "lbp:size=none,weight=1"]
)
def test_a_tiny_object_keeps_its_row_and_spoils_no_other(spec):
    rows = mottle.extract(PICTURE, spec, regions=LABELS)
    assert np.isnan(rows[1]).all()
    assert np.isfinite(rows[[0, 2]]).all()
    without = mottle.extract(PICTURE, spec, regions=np.where(LABELS == 5, 0, LABELS))
    np.testing.assert_allclose(rows[[0, 2]], without, atol=1e-6)
    assert np.isnan(mottle.extract(PICTURE, spec, regions=LABELS == 5)).all()
    assert mottle.extract(PICTURE, spec, regions=LABELS * 0).shape == (0, rows.shape[1])


def test_every_form_of_labels_gives_the_same_rows(tmp_path):
    palette = Image.fromarray(LABELS.astype(np.uint8))
    palette.putpalette(list(range(255, -1, -1)) * 3)
    palette.save(tmp_path / "palette.png")
    Image.fromarray(LABELS.astype(np.uint16) * 300).save(tmp_path / "deep.png")
    tifffile.imwrite(tmp_path / "16.tif", LABELS.astype(np.uint16))
    tifffile.imwrite(tmp_path / "32.tif", (LABELS + (LABELS > 0) * 2**31).astype(np.uint32))
    forms = [
        LABELS << 40,
        LABELS.astype(float),
        LABELS.tolist(),
        np.asfortranarray(LABELS),
        LABELS[None],
        palette,
    ]
    expected = mottle.extract(PICTURE, regions=LABELS)
    for form in [*forms, *tmp_path.iterdir(), str(tmp_path / "16.tif")]:
        np.testing.assert_array_equal(mottle.extract(PICTURE, regions=form), expected)
    both = mottle.extract([PICTURE, PICTURE], regions=[LABELS == 9, tmp_path / "16.tif"])
    np.testing.assert_array_equal(both, expected[[2, 0, 1, 2]])


@pytest.mark.parametrize(
    ("regions", "error", "message"),
    [
        (LABELS.T, DataError, "120×90 pixels, but its label picture is 90×120"),
        ([LABELS, LABELS], DataError, "2 label pictures for 1 picture"),
        (LABELS / 2, DataError, "not whole numbers"),
        (PICTURE, DataError, "one number for each pixel"),
        ("missing.png", PictureError, "cannot read the label picture missing.png"),
    ],
)
def test_wrong_regions_are_explained(regions, error, message):
    with pytest.raises(error, match=message):
        mottle.extract(PICTURE, regions=regions)


def test_crop_is_refused():
    with pytest.raises(OptionError, match="leave out crop"):
        mottle.extract(PICTURE, "lbp:crop=0x0x9x9", regions=LABELS)


def test_a_deep_picture_has_one_range():
    deep = (LABELS * 400 + 1).astype(np.uint16)
    rows = mottle.extract(deep, np.max, regions=LABELS, value_range=(0, 4095))
    np.testing.assert_allclose(rows[:, 0], np.array([1201, 2001, 3601]) / 4095, atol=1e-3)
    np.testing.assert_array_equal(mottle.extract([deep, deep], np.max, regions=[LABELS] * 2)[:3], rows)


def test_functions_and_descriptors_receive_the_mask():
    @dataclass(frozen=True)
    class Area(mottle.CustomDescriptor):
        name = "area"

        def names(self):
            return ["pixels"]

        def compute(self, image, mask):
            return mask.sum()

    def mean(image, mask):
        return image[mask].mean()

    areas = mottle.FeatureFunction(lambda images, mask: mask.sum(axis=(1, 2)), batch=True)
    expected = [[each.area, each.intensity_mean, each.area] for each in regionprops(LABELS, GRAY)]
    np.testing.assert_allclose(
        mottle.extract(GRAY, [Area(), mean, areas], regions=LABELS), expected, rtol=1e-6
    )
    np.testing.assert_allclose(mottle.extract(GRAY, [Area(), mean]), [[GRAY.size, GRAY.mean()]], rtol=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        *BUILT_IN,
        "lbp:radius=3,points=5",
        "glcm:distance=3,average,channel=hue",
        "glcm:distance=99",
        "lbp:blur=1",
    ],
)
def test_a_sparse_object_gets_the_values_of_its_box(spec, monkeypatch):
    picture = np.random.default_rng(1).integers(0, 256, (900, 900, 3), np.uint8)
    mask = np.abs(np.subtract(*np.indices((900, 900)))) < 25
    mask[5:30, 800:830] = True
    packed = mottle.extract(picture, spec, regions=mask)
    monkeypatch.setattr("mottle.features.objects._SPARSE_BOX", np.inf)
    tolerance = 2e-3 if spec in ("clbp", "mrelbp", "lbp:blur=1") else 1e-6
    np.testing.assert_allclose(packed, mottle.extract(picture, spec, regions=mask), rtol=1e-4, atol=tolerance)


def test_a_thin_diagonal_never_fills_its_box():
    picture, labels = np.zeros((2000, 2000), np.uint8), np.eye(2000, dtype=np.bool_)
    mottle.extract(PICTURE, "patterns+gradients+colors", regions=LABELS)
    tracemalloc.start()
    rows = mottle.extract(picture, "patterns+gradients+colors", regions=labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * picture.size
    assert np.isnan(rows[0, 0])
    assert np.isfinite(rows[0, -1])


def test_workers_in_another_folder_find_relative_paths(tmp_path, monkeypatch):
    Image.fromarray(GRAY).save(tmp_path / "picture.png")
    Image.fromarray(LABELS.astype(np.uint8)).save(tmp_path / "labels.png")
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert executor.submit(os.getcwd).result() != str(tmp_path)
        monkeypatch.chdir(tmp_path)
        rows = mottle.extract(["picture.png", GRAY], np.max, regions=["labels.png"] * 2, executor=executor)
    assert rows.ravel().tolist() == [GRAY[label == LABELS].max() for label in (3, 5, 9)] * 2

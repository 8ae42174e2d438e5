import pickle
from inspect import signature

import numpy as np
import pytest
from skimage.measure import regionprops, regionprops_table

import mottle
from mottle.descriptors.region_properties import region_property
from mottle.errors import DataError, OptionError, PictureError
from tests.descriptors.test_arguments import FUNCTIONS

COLOR = np.random.default_rng(0).integers(0, 256, (70, 80, 3), np.uint8)
GRAY = COLOR[..., 0]
LABELS = np.zeros(GRAY.shape, int)
LABELS[0, 0], LABELS[68, 5:60] = 1, 3
LABELS[np.hypot(*np.ogrid[-34:36, -40:40]) < 30] = 2


@pytest.mark.parametrize("function", [each for each in FUNCTIONS if "mask" in signature(each).parameters])
def test_every_object_gets_the_functions_values_or_nan(function):
    name, options = function.__name__, {"levels": 4} if function is mottle.cooccurrence else {}
    extra = [region_property(function, **options)]
    regions = regionprops(LABELS, GRAY, extra_properties=extra)
    table = regionprops_table(LABELS, GRAY, properties=(), extra_properties=extra)
    rows = np.column_stack(list(table.values()))
    assert list(table)[:2] == [f"{name}-0", f"{name}-1"] and rows.dtype.kind == "f"
    for region, row in zip(regions, rows, strict=True):
        np.testing.assert_array_equal(getattr(region, name), row, strict=True)
        try:
            expected = function(region.image_intensity, mask=region.image, **options)
        except PictureError:
            assert np.isnan(row).all() and region.label != 2
        else:
            expected = expected[1].mean(axis=0) if isinstance(expected, tuple) else expected.ravel()
            np.testing.assert_array_equal(row, expected)
    assert list(regionprops_table(0 * LABELS, GRAY, properties=(), extra_properties=extra)) == list(table)


def test_colour_comes_a_channel_at_a_time_unless_the_property_is_called_directly():
    extra = [region_property(mottle.lpq, name="phase", window=31, grid=2)]
    disc = regionprops(LABELS, COLOR, extra_properties=extra)[1]
    green = mottle.lpq(COLOR[disc.slice][..., 1], 31, mask=disc.image, grid=2)
    np.testing.assert_array_equal(disc.phase[:, 1], green.ravel())
    assert len(regionprops_table(LABELS, COLOR, properties=(), extra_properties=extra)) == 4 * 256 * 3
    joint = pickle.loads(pickle.dumps(region_property(mottle.mean_rgb)))(disc.image, disc.image_intensity)
    np.testing.assert_allclose(joint, COLOR[LABELS == 2].mean(axis=0) / 255, atol=1e-6)


def test_wrong_pixels_are_an_error_and_not_nan():
    def disc(image, function, **options):
        return regionprops(LABELS, image, extra_properties=[region_property(function, name="x", **options)])[
            1
        ].x

    floats = np.where(LABELS, GRAY, np.nan)
    np.testing.assert_allclose(disc(floats, mottle.glcm, value_range=(0, 255)), disc(GRAY, mottle.glcm))
    with pytest.raises(PictureError, match="give the range"):
        disc(floats, mottle.glcm)
    with pytest.raises(PictureError, match="NaN"):
        disc(floats * np.nan, mottle.lbp_histogram)
    with pytest.raises(DataError, match="3 dimensions"):
        region_property(mottle.glcm)(np.ones((4, 4, 3), bool), COLOR[:4, :4])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (mottle.hog, {}, "takes no mask"),
        ("glcm", {}, "takes no mask"),
        (mottle.glcm, {"level": 8}, "levels"),
        (mottle.glcm, {"levels": 1}, "out of range"),
        (mottle.lpq, {"cell": 100}, "would vary"),
        (mottle.lpq, {"cell": 8, "stride": 999}, "would vary"),
        (mottle.covariance, {"window": 32}, "would vary"),
    ],
)
def test_what_cannot_work_is_refused_at_once(function, options, message):
    with pytest.raises(OptionError, match=message):
        region_property(function, **options)


def test_a_function_may_require_its_mask():
    measure = region_property(lambda image, mask: image[mask].max(), name="peak")
    for region in regionprops(LABELS, GRAY, extra_properties=[measure]):
        assert region.peak.tolist() == [region.intensity_max]

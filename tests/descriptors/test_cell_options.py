"""`grid`, `cell` and `stride` on every plain function that pools."""

import numpy as np
import pytest

import mottle
from mottle.descriptors.lbp import var_histogram
from mottle.errors import OptionError, PictureError

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
MASK = np.hypot(*np.ogrid[-32:32, -48:48]) < 46
# With thresholds stated, a cell's values do not depend on the rest of the picture.
POOLING = [
    (mottle.lbp_histogram, {}, 1),
    (mottle.clbp, {"mean_magnitude": 40, "mean_level": 128}, 1),
    (mottle.ltp, {}, 1),
    (var_histogram, {}, 1),
    (mottle.lbp_var, {}, 1),
    (mottle.mrelbp, {"mean_level": 128}, 3),
    (mottle.lpq, {}, 3),
    (mottle.gabor, {"scales": 2}, 6),
    (mottle.glcm, {"offsets": [(0, 1), (-2, 3)]}, 0),
    (mottle.glcm, {"average": True}, 0),
    (mottle.cooccurrence, {"levels": 4, "offsets": [(2, -1), (-1, 3)]}, 0),
    (mottle.cooccurrence, {"levels": 4, "symmetric": True}, 0),
    (mottle.mean_rgb, {}, 0),
    (mottle.color_moments, {}, 0),
    (mottle.color_histogram, {}, 0),
]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("function", "options", "reach"), POOLING)
def test_a_cell_equals_its_crop_with_a_margin(function, options, reach, masked):
    mask = MASK if masked else None
    sliding = function(IMAGE, cell=32, stride=(16, 32), mask=mask, **options)
    assert sliding.shape[:2] == (3, 3)
    for row, column in np.ndindex(3, 3):
        crop = tuple(slice(max(first - reach, 0), first + 32 + reach) for first in (16 * row, 32 * column))
        alone = function(IMAGE[crop], mask=MASK[crop] if masked else None, **options)
        np.testing.assert_allclose(sliding[row, column], alone, atol=1e-5, strict=True)
    np.testing.assert_allclose(function(IMAGE, grid=(2, 3), mask=mask, **options), sliding[::2], atol=1e-6)
    with pytest.raises(OptionError, match="both divide"):
        function(IMAGE, grid=2, cell=8)
    with pytest.raises(OptionError, match="give cell too"):
        function(IMAGE, stride=8)


@pytest.mark.parametrize("mask", [None, MASK])
def test_a_covariance_window_pools_the_blocks_inside_it(mask):
    windows = mottle.covariance(IMAGE, 4, window=32, stride=(16, 32), mask=mask)
    assert windows.shape == (3, 3, 560)
    for row, column in np.ndindex(3, 3):
        # One more pixel all round is read by the gradients, and admits no further block.
        region = np.zeros(MASK.shape, bool)
        region[tuple(slice(max(first - 1, 0), first + 33) for first in (16 * row, 32 * column))] = True
        alone = mottle.covariance(IMAGE, 4, mask=region if mask is None else region & mask)
        np.testing.assert_allclose(windows[row, column], alone, atol=1e-4)
    np.testing.assert_allclose(mottle.covariance(IMAGE, 4, grid=(2, 3), mask=mask), windows[::2], atol=1e-4)


@pytest.mark.parametrize(
    ("spec", "options"),
    [("grid=3x2", {"grid": (2, 3)}), ("size=96x64,window=32,stride=16", {"window": 32, "stride": 16})],
)
def test_covariance_pools_in_a_spec_as_in_the_function(spec, options):
    images = [IMAGE[..., 0], IMAGE[..., 1]]
    expected = [mottle.covariance(image, 4, **options).ravel() for image in images]
    np.testing.assert_allclose(mottle.extract(images, f"covariance:cell=4,{spec}"), expected, atol=1e-4)


def test_covariance_refuses_layouts_that_cannot_work():
    with pytest.raises(OptionError, match="give window too"):
        mottle.covariance(IMAGE, stride=8)
    with pytest.raises(OptionError, match="one size"):
        mottle.extract([IMAGE], "covariance:window=32")


@pytest.mark.parametrize("function", [mottle.glcm, mottle.cooccurrence, mottle.covariance])
def test_cells_too_small_to_hold_anything_are_refused(function):
    with pytest.raises(PictureError, match="nothing to count"):
        function(IMAGE[:16, :16], grid=(16, 1))


def test_cells_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(PictureError, match="GiB"):
        mottle.cooccurrence(np.zeros((999, 999), np.uint8), cell=8, stride=1)

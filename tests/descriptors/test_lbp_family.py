import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, feature

from mottle.descriptors.lbp import (
    CLBP,
    LBPVAR,
    LTP,
    MRELBP,
    VAR,
    clbp,
    completed,
    family,
    lbp_histogram,
    lbp_var,
    ltp,
    mrelbp,
    var,
)
from mottle.descriptors.lbp.robust import inner_medians
from mottle.descriptors.pooling import Cells, grid_cells
from mottle.errors import OptionError, PictureError
from tests.naive import lbp_family as naive
from tests.naive.lbp import counted

PHOTO = data.camera()[100:190, 200:300].copy()
ALL = [CLBP(), CLBP(12, 2.5), LTP(radius=2), VAR(), LBPVAR(16, 2), MRELBP(), MRELBP(radius=6)]
HISTOGRAMS = [clbp, ltp, lbp_var, mrelbp]
seeds = st.integers(0, 2**32 - 1)
rings = st.sampled_from([(8, 1), (8, 2), (4, 1), (12, 1.5), (5, 2)])


def noise(seed, top=256, shape=(11, 13)):
    return np.random.default_rng(seed).integers(0, top, shape).astype(np.uint8)


def whole(descriptor, stack):
    return descriptor.describe(stack, grid_cells(stack.shape[1:]))[:, 0, 0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seeds, rings, st.sampled_from([4, 256]), st.booleans())
def test_against_the_naive_versions(seed, ring, top, masked):
    image = noise(seed, top)
    mask = np.ones(image.shape, bool)
    mask[:4, :5] = not masked
    inside, bins = counted(mask, *ring), ring[0] + 2
    options = {"mask": mask} if masked else {}
    for pixels in (image, image / 255, image * np.uint16(257)):
        expected = naive.shares(naive.clbp(image, *ring, inside, mask), inside, 2 * bins**2)
        assert np.allclose(clbp(pixels, *ring, **options), expected)
        halves = [naive.shares(half, inside, bins) / 2 for half in naive.ltp(image, *ring, 2)]
        assert np.allclose(ltp(pixels, *ring, threshold=2, **options), np.concatenate(halves))
        assert np.allclose(var(pixels, *ring), naive.var(image, *ring), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("radius", "inner", "window", "inner_window"), [(2, 0, 3, 3), (4, 2, 5, 3), (8, 6, 9, 7)]
)
def test_mrelbp_against_the_naive_version(radius, inner, window, inner_window):
    image = PHOTO[:34, :36]
    reach = radius + window // 2
    inside = np.pad(np.ones(np.subtract(image.shape, 2 * reach), bool), reach)
    expected = naive.shares(naive.mrelbp(image, 8, radius, inner, window, inner_window, inside), inside, 200)
    assert np.allclose(mrelbp(image, radius=radius), expected)
    assert np.allclose(mrelbp(image / 255, radius=radius), expected)


@pytest.mark.parametrize("window", [1, 3, 5, 7, 15])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("width", [30, 300])
def test_medians_equal_scipys(window, dtype, width):
    stack = np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, (2, 20, width)).astype(dtype)
    expected = ndimage.median_filter(stack, (1, window, window))
    assert np.array_equal(inner_medians(stack, window)[:, 7:-7, 7:-7], expected[:, 7:-7, 7:-7])


def test_clbp_parts_are_margins_of_the_whole():
    joint = clbp(PHOTO).reshape(10, 10, 2)
    for parts, axes in {"sm": 2, "sc": 1, "mc": 0, "s": (1, 2), "m": (0, 2)}.items():
        assert np.allclose(clbp(PHOTO, parts=parts), joint.sum(axes).ravel())
    for mapping in ("raw", "ri", "u2", "riu2"):
        signs = lbp_histogram(PHOTO, mapping=mapping)
        assert np.allclose(clbp(PHOTO, mapping=mapping).reshape(len(signs), -1).sum(1), signs)
        assert np.allclose(lbp_var(PHOTO, mapping=mapping).reshape(len(signs), -1).sum(1), signs)


@pytest.mark.parametrize("descriptor", ALL, ids=str)
def test_stacks_spans_and_tiles_change_nothing(descriptor, monkeypatch):
    stack = np.stack([PHOTO, PHOTO[::-1] // 3, 255 - PHOTO])
    alone = np.concatenate([whole(descriptor, picture[None]) for picture in stack])
    assert alone.shape == (3, len(set(descriptor.names())))
    assert np.allclose(alone.sum(1), 1)
    assert np.array_equal(whole(descriptor, stack), alone)
    monkeypatch.setattr(family, "_SAMPLES", 20_000)
    monkeypatch.setattr(completed, "_KEPT_SAMPLES", 0)
    assert np.array_equal(whole(descriptor, stack), alone)

    fixed, reach = descriptor.fix_statistics(stack[:1]), descriptor.reach
    assert np.array_equal(whole(fixed, stack[:1]), alone[:1])
    cell = Cells(np.array([[20, 50]]), np.array([[30, 70]]))
    tile = stack[:1, 20 - reach : 50 + reach, 30 - reach : 70 + reach].copy()
    assert np.array_equal(whole(fixed, tile), fixed.describe(stack[:1], cell)[:, 0, 0])
    assert not whole(descriptor, stack[:, :2, :1].copy()).any()
    assert descriptor.visualize(PHOTO).std() > 10


@pytest.mark.parametrize("histogram", HISTOGRAMS)
def test_turns_masks_and_small_pictures(histogram):
    shares = histogram(PHOTO, radius=4)
    for turned in (np.rot90(PHOTO), PHOTO[::-1]):
        assert np.allclose(histogram(turned, radius=4), shares, atol=3e-4 if histogram is lbp_var else 0)
    mask = np.zeros(PHOTO.shape, bool)
    mask[10:60, 20:70] = True
    spoilt = np.where(mask, PHOTO, noise(0, shape=PHOTO.shape))
    assert np.array_equal(histogram(spoilt, mask=mask), histogram(PHOTO[10:60, 20:70]))
    assert histogram(PHOTO, grid=(2, 3)).shape == (2, 3, len(shares))
    with pytest.raises(PictureError, match="nothing to count"):
        histogram(PHOTO[:2])


@pytest.mark.parametrize("flat", [np.uint8(7), np.uint8(255), np.uint16(4095), 23 / 255, np.float32(0.7)])
def test_a_flat_patch_has_no_variance(flat):
    image = np.full((12, 12), flat)
    assert not var(image, 24, 3).any()
    assert lbp_var(image, 16, 2).reshape(18, 128)[16, 0] == 1


def test_var_agrees_with_scikit_image_and_its_bins():
    ours = var(PHOTO, 16, 2)[2:-2, 2:-2]
    assert np.allclose(ours, feature.local_binary_pattern(PHOTO, 16, 2, "var")[2:-2, 2:-2], rtol=1e-3)
    edges = np.outer(2.0 ** np.arange(-18, 14), [1, 1.25, 1.5, 1.75]).ravel()[1:]
    expected = np.bincount(np.digitize(ours.ravel(), edges), minlength=128) / ours.size
    assert np.allclose(whole(VAR(16, 2), PHOTO[None])[0], expected)


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (CLBP, "parts", "x"),
        (CLBP, "mean_level", float("nan")),
        (CLBP, "mean_magnitude", -1),
        (CLBP, "points", 2000),
        (LTP, "threshold", 0),
        (LTP, "threshold", 256),
        (VAR, "bins", 129),
        (LBPVAR, "radius", 0),
        (MRELBP, "window", 4),
        (MRELBP, "window", 17),
        (MRELBP, "inner_window", "3"),
        (MRELBP, "center_window", None),
        (MRELBP, "inner_radius", 2),
    ],
)
def test_bad_options_are_named(kind, option, value):
    with pytest.raises(OptionError, match=option):
        kind(**{option: value})

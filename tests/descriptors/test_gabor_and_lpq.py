import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from mottle.descriptors.gabor import Gabor, gabor
from mottle.descriptors.glcm import GLCM
from mottle.descriptors.lpq import LPQ, decorrelation, lpq
from mottle.descriptors.pooling import Cells, grid_cells, sliding_cells
from mottle.errors import OptionError, PictureError
from tests.naive import waves as naive

PHOTO = data.brick()[:128, :144].copy()
SEEDS = st.integers(0, 999)


@given(SEEDS, st.floats(2, 4), st.integers(1, 7), st.integers(1, 17), st.integers(1, 9), st.booleans())
def test_gabor_cells_agree_with_the_naive_version(seed, wavelength, orientations, side, stride, masked):
    random = np.random.default_rng(seed)
    descriptor = Gabor(wavelength, 2, 1.5, orientations)
    shape, reach = tuple(random.integers(17, 36, 2).tolist()), descriptor.reach
    stack, mask = random.integers(0, 256, (2, *shape), np.uint8), random.random(shape) > 0.004 * masked
    cells = sliding_cells(shape, (side, side), (stride, 9))
    found = descriptor.describe(stack, cells, mask if masked else None)[1].reshape(*cells.shape, 2, 2, -1)
    inside = np.pad(naive.correlate(~mask, np.ones((2 * reach + 1,) * 2)) == 0, reach)
    for scale, turn in np.ndindex(2, orientations):
        angle = np.pi * turn / orientations
        magnitude = np.pad(
            naive.gabor_magnitude(stack[1] / 255, wavelength * 1.5**scale, angle, reach), reach
        )
        expected = np.zeros((*cells.shape, 2))
        for row, column in np.ndindex(cells.shape):
            box = slice(*cells.rows[row]), slice(*cells.columns[column])
            if (values := magnitude[box][inside[box]]).size:
                expected[row, column] = values.mean(), values.std()
        np.testing.assert_allclose(found[:, :, scale, :, turn], expected, atol=1e-6)


def test_gabor_ignores_brightness_and_can_ignore_turns():
    assert gabor(np.full((32, 32), 200, np.uint8)).max() < 1e-6
    np.testing.assert_allclose(gabor(PHOTO / 510 + 0.3), gabor(PHOTO) / 2, atol=1e-6)
    np.testing.assert_allclose(gabor(np.rot90(PHOTO)), np.roll(gabor(PHOTO), 2, axis=2), atol=1e-6)
    np.testing.assert_allclose(
        gabor(np.rot90(PHOTO), invariant=True), gabor(PHOTO, invariant=True), atol=1e-6
    )


@given(SEEDS, st.sampled_from([3, 5, 7, 13, 31]), st.booleans(), st.booleans())
def test_lpq_bits_agree_with_the_naive_version(seed, window, decorrelate, floats):
    random = np.random.default_rng(seed)
    stack = random.integers(0, 256, (2, *random.integers(window, window + 40, 2)), np.uint8)
    values = naive.lpq_values(stack[1], window)
    if decorrelate:
        values = values @ decorrelation(window).T
    inner = slice(window // 2, -(window // 2))
    codes = LPQ(window, decorrelate).codes(stack / np.float32(255) if floats else stack)[1, inner, inner]
    bits = np.unpackbits(codes[..., None], axis=-1, bitorder="little")
    assert bits[values > -1e-9].all()
    assert not bits[values < -2e-6 * 255 * window**2].any()


@pytest.mark.parametrize("window", [3, 7, 15])
def test_lpq_decorrelates_the_papers_model(window):
    places = np.indices((window, window)).reshape(2, -1).T
    filters = decorrelation(window) @ naive.lpq_filters(window).reshape(8, -1)
    covariance = filters @ 0.9 ** np.linalg.norm(places[:, None] - places, axis=2) @ filters.T
    np.testing.assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-5 * covariance.max())


@pytest.mark.parametrize("window", [3, 7, 31])
@pytest.mark.parametrize("decorrelate", [False, True])
def test_lpq_gives_every_flat_window_one_code(window, decorrelate):
    flats = np.arange(256, dtype=np.uint8).repeat(window**2).reshape(256, window, window)
    for stack in (flats, flats / np.float32(255)):
        assert (LPQ(window, decorrelate).describe(stack, grid_cells((window, window)))[..., 255] == 1).all()


def test_lpq_ignores_contrast_and_withstands_blur():
    assert np.abs(lpq(PHOTO / 1000) - lpq(PHOTO)).sum() < 0.002
    blurred, other = cv2.GaussianBlur(PHOTO, (0, 0), 0.8), data.grass()
    assert np.abs(lpq(blurred) - lpq(PHOTO)).sum() < np.abs(lpq(other) - lpq(PHOTO)).sum() / 2


@pytest.mark.parametrize("function", [gabor, lpq])
def test_only_windows_inside_the_mask_count(function):
    mask = np.pad(np.ones(PHOTO.shape, bool), 5)
    np.testing.assert_allclose(function(np.pad(PHOTO, 5), mask=mask), function(PHOTO), rtol=1e-6)
    with pytest.raises(PictureError, match="mask"):
        function(PHOTO, mask=np.eye(*PHOTO.shape))
    with pytest.raises(PictureError, match="144×6"):
        function(PHOTO[:6])


@pytest.mark.parametrize(
    "descriptor", [Gabor(), Gabor(invariant=True), LPQ(), GLCM(), GLCM(average=True)], ids=str
)
@pytest.mark.parametrize("white", [np.uint8(1), np.float32(1 / 255)], ids=["bytes", "floats"])
def test_a_tile_with_its_margin_gives_the_same_bits(descriptor, white):
    image, reach = PHOTO * white, descriptor.reach
    whole = descriptor.describe(np.stack([image[::-1], image]), sliding_cells(image.shape, (16, 16), (7, 7)))
    assert whole.shape[-1] == descriptor.length == len(set(descriptor.names()))
    tile = image[21 - reach : 65 + reach, 35 - reach : 86 + reach].copy()
    cells = sliding_cells((44, 51), (16, 16), (7, 7))
    part = descriptor.describe(tile[None], Cells(cells.rows + reach, cells.columns + reach))
    assert np.array_equal(part[0], whole[1, 3:8, 5:11])
    assert descriptor.visualize(image).dtype == np.uint8


@pytest.mark.parametrize("descriptor", [Gabor(), LPQ()], ids=str)
def test_cells_without_a_whole_window_are_zero(descriptor):
    assert not descriptor.describe(PHOTO[None, :5, :40].copy(), grid_cells((5, 40))).any()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LPQ, {"window": 4}),
        (LPQ, {"window": 33}),
        (Gabor, {"wavelength": 1}),
        (Gabor, {"scales": 9}),
        (Gabor, {"orientations": 0}),
    ],
)
def test_bad_options_are_refused(kind, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        kind(**options)

import numpy as np
import pytest
from scipy import ndimage

from mottle import FilterBank, pixel_features
from mottle.descriptors import filter_bank
from mottle.errors import OptionError, PictureError
from tests.naive import filter_bank as naive
from tests.pictures import texture

NOISE = np.random.default_rng(0).integers(0, 256, (211, 237, 5), np.uint8)
GRAY, RGB = NOISE[:48, :64, 0].copy(), NOISE[:48, :64, :3].copy()
FILTERS = ("intensity", "gradient", "hessian")


def test_a_saddle_worked_by_hand():
    down, across = np.indices((41, 41)) - 20
    features = pixel_features(0.5 + (2 * across**2 - down**2) / 2000, 2, families=FILTERS)
    np.testing.assert_allclose(features[20, 20], [0.5 + 4 / 2000, 0, 4 * 0.002, 4 * -0.001], atol=3e-5)
    assert features[20, 25, 1] == pytest.approx(2 * 20 / 2000, abs=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (45, 1), (37, 50)])
def test_it_agrees_with_the_naive_version(shape, monkeypatch):
    monkeypatch.setattr(filter_bank, "_STRIP_VALUES", 1)
    picture, sigmas, windows = GRAY[: shape[0], : shape[1]], (0.5, 2, 16, 2.8, 6), (12, 8, 3)
    features = pixel_features(picture, sigmas, windows=windows)
    assert features.dtype == np.float32
    expected = naive.pixel_features(picture, sigmas, windows)
    np.testing.assert_allclose(features[..., :20], expected[..., :20], atol=3e-6)
    np.testing.assert_allclose(features[..., 20:], expected[..., 20:], atol=2e-4)


@pytest.mark.parametrize("sigma", [1, 4, 8, 16])
def test_the_pyramid_is_close_to_a_true_gaussian(sigma):
    picture, inner = texture("blobs", 0, (256, 256)), np.s_[64:-64, 64:-64]
    features = pixel_features(picture, sigma, families=FILTERS)[inner]
    smooth = ndimage.gaussian_filter(picture / 255, sigma)[inner]
    assert (features[..., 0] - smooth).std() < 0.03 * smooth.std()
    laplacian = sigma**2 * ndimage.gaussian_laplace(picture / 255 - 0.5, sigma, truncate=6)[inner]
    assert (features[..., 2:].sum(axis=2) - laplacian).std() < 0.25 * laplacian.std()


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (3, {}),
        (1, {"sigmas": [1.5], "families": FILTERS}),
        (5, {"sigmas": [3], "families": FILTERS}),
        (2, {"sigmas": [], "windows": [2]}),
        (1, {"sigmas": [1], "windows": [12]}),
    ],
)
def test_a_tile_with_its_reach_is_exact(channels, options):
    bank, picture = FilterBank(**options), NOISE[..., :channels]
    whole = pixel_features(picture, **options)
    start = 3 * bank.period
    for rows, columns in [((start, 211), (0, 190)), ((0, 189), (start, 237)), ((start, 203), (start, 234))]:
        box = np.s_[slice(*rows), slice(*columns)]
        inner = tuple(
            slice(bank.reach if first else 0, -bank.reach if last < side else None)
            for (first, last), side in zip((rows, columns), picture.shape, strict=False)
        )
        assert whole[box][inner].size
        np.testing.assert_array_equal(pixel_features(picture[box], **options)[inner], whole[box][inner])


def test_a_turn_only_turns_the_filters():
    turned = pixel_features(np.rot90(RGB), families=FILTERS)
    np.testing.assert_allclose(turned, np.rot90(pixel_features(RGB, families=FILTERS)), atol=3e-6)


def test_a_flat_picture_has_no_derivatives():
    features = pixel_features(np.full((30, 30), 77, np.uint8), families=FILTERS).reshape(-1, 4)
    assert (features == np.array([77, 0, 0, 0], np.float32) / 255).all()


def test_names_follow_the_features_whichever_are_chosen():
    names, features = FilterBank().names(3), pixel_features(RGB)
    assert len(set(names)) == features.shape[2] == 129
    for families in (["hessian"], ["texture", "gradient"], ["intensity", "hessian"], "texture"):
        chosen = [names.index(name) for name in FilterBank([8, 1], families=families).names(3)]
        np.testing.assert_array_equal(pixel_features(RGB, [8, 1], families=families), features[..., chosen])
    red = pixel_features(np.full((4, 4, 3), (1.0, 0, 0)), 1, families="intensity")
    assert red[0, 0] == pytest.approx([0.299, 1, 0.5])


def test_bands_are_filtered_one_by_one():
    features = pixel_features(RGB, 2, families=FILTERS, rgb=False)
    np.testing.assert_array_equal(features[..., 8:], pixel_features(RGB[..., 2], 2, families=FILTERS))
    assert FilterBank(2).names(3, rgb=False)[8] == "band3-intensity-2"
    assert pixel_features(NOISE[:9, :9, :4]).shape[2] == len(FilterBank().names(4))


def test_every_depth_gives_the_same():
    expected = pixel_features(GRAY)
    for picture, value_range in [
        (GRAY / 255, None),
        (GRAY[..., None].astype(">u2") * 257, None),
        (GRAY.astype(np.int16) * 4 - 100, (-100, 920)),
    ]:
        np.testing.assert_allclose(pixel_features(picture, value_range=value_range), expected, atol=1e-6)
    np.testing.assert_array_equal(pixel_features(np.dstack([RGB, GRAY * 0 + 255])), pixel_features(RGB))


@pytest.mark.parametrize(
    ("image", "options", "error", "words"),
    [
        (GRAY, {"sigmas": 0}, OptionError, "sigmas=0"),
        (GRAY, {"windows": [np.nan]}, OptionError, "windows=nan"),
        (GRAY, {"families": "hesian"}, OptionError, "hessian"),
        (GRAY, {"sigmas": [], "families": "gradient"}, OptionError, "no feature"),
        (GRAY[0], {}, PictureError, "shape"),
        (GRAY[:0], {}, PictureError, "shape"),
        (GRAY * 1.0, {}, PictureError, "range"),
        (GRAY * np.nan, {}, PictureError, "NaN"),
        (np.broadcast_to(np.uint8(0), (10**5, 10**5)), {}, PictureError, "GiB.*tiles"),
    ],
)
def test_bad_input_is_refused(image, options, error, words):
    with pytest.raises(error, match=words):
        pixel_features(image, **options)

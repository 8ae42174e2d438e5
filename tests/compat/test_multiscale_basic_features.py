from itertools import product

import numpy as np
import pytest
from skimage import data, feature

from mottle.compat import multiscale_basic_features
from mottle.errors import MottleError

RGB = data.astronaut()[100:141, 200:253]
GRAY = RGB[..., 1]


def agrees(image, *arguments, white=1, **options):
    found = multiscale_basic_features(image, *arguments, **options)
    expected = feature.multiscale_basic_features(image, *arguments, **options)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=2e-6 * white, rtol=0)


@pytest.mark.parametrize("kinds", list(product([True, False], repeat=3))[:-1])
def test_every_choice_of_kinds(kinds):
    agrees(RGB, *kinds, channel_axis=-1)


@pytest.mark.parametrize("sigmas", [(0.1, 1), (1, 10), (3, 3), (1, 100, 3), (8, 2, 3), (2, 9, 1)])
def test_sigmas(sigmas):
    agrees(GRAY, True, True, True, *sigmas)


def test_the_widest_sigma_agrees_to_its_stated_bound():
    agrees(GRAY, sigma_min=1024, sigma_max=1024, white=3e-5 / 2e-6)


@pytest.mark.parametrize("axis", [0, 1, 2, -3])
def test_channels_on_any_axis(axis):
    agrees(np.moveaxis(RGB, 2, axis), sigma_max=2, channel_axis=axis)


def test_types_are_scaled_as_scikit_image_does():
    for image in (GRAY > 99, GRAY / 255, GRAY.astype(np.uint16) * 200, GRAY.astype(np.int16) * 99 - 9000):
        agrees(image, sigma_max=2)
    agrees(GRAY.astype(np.float32), white=255)


def test_small_pictures_volumes_and_gaps():
    for image in (GRAY[:2, :2], GRAY[:3, :40], RGB[:9, :9], np.where(GRAY[0, 0] == GRAY, np.nan, 0.5)):
        agrees(image, sigma_max=1)
    agrees(GRAY[:1, :1], texture=False)
    agrees(np.stack([RGB[:6, :6]] * 4), sigma_max=1, channel_axis=-1)


def test_threads_and_strips_change_nothing():
    picture = data.brick()[:150, :400]
    agrees(picture)
    alone = multiscale_basic_features(picture, workers=1)
    np.testing.assert_array_equal(multiscale_basic_features(picture, num_workers=3), alone)


@pytest.mark.parametrize(
    ("image", "options", "words"),
    [
        (GRAY, {"intensity": False, "edges": False, "texture": False}, "at least one"),
        (GRAY, {"sigma_min": 0}, "sigma_min=0"),
        (GRAY, {"sigma_min": 64}, "swap"),
        (GRAY, {"num_sigma": 0}, "num_sigma=0"),
        (RGB, {"channel_axis": 3}, "channel_axis=3"),
        (GRAY[:1], {}, "two pixels"),
        (np.broadcast_to(np.uint8(0), (10**5, 10**5)), {}, "GiB"),
    ],
)
def test_bad_input_is_refused(image, options, words):
    with pytest.raises(MottleError, match=words):
        multiscale_basic_features(image, **options)

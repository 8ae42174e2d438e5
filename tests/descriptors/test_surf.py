import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from mottle.descriptors.surf import surf
from mottle.errors import OptionError
from tests.naive import surf as naive


def test_by_hand():
    """On the ramp 2y - x every wavelet is (-1, 2) times a constant."""
    rows, columns = np.mgrid[:40, :40]
    cells = surf(50 + 2 * rows - columns, 1)[1].reshape(16, 8)
    np.testing.assert_allclose(cells / cells[:, 3:4], [[0, 0, -1, 1, 2, 2, 0, 0]] * 16, atol=1e-6)


def test_a_small_picture_has_all_its_descriptors():
    values = surf(data.grass()[:32, :32])[1]
    assert values.shape == (36, 128)
    np.testing.assert_allclose(np.linalg.norm(values, axis=1), 1, atol=1e-6)


@settings(max_examples=25, deadline=None)
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 40),
    st.integers(1, 40),
    st.integers(4, 90),
    st.sampled_from([64, 128]),
)
def test_equals_the_naive_version(seed, height, width, window, values):
    image = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    for point, row in zip(*surf(image, 2, window=window, values=values), strict=True):
        np.testing.assert_allclose(row, naive.surf(image, point, window, values), atol=1e-5)


@pytest.mark.parametrize("oriented", [False, True])
@pytest.mark.parametrize(("window", "step"), [(13, 100), (20, 30), (40, 50), (512, 200)])
def test_equals_the_naive_version_across_tiles(window, step, oriented):
    image = data.grass()
    points, values = surf(image, step=step, window=window, oriented=oriented)
    diagonal = points[:, 0] == points[:, 1]
    for point, row in zip(points[diagonal], values[diagonal], strict=True):
        np.testing.assert_allclose(row, naive.surf(image, point, window, 128, oriented), atol=1e-5)


def test_a_mirror_permutes_the_values():
    image = data.grass()[:41, :41]
    before, after = (
        surf(each, 1, window=40, values=64)[1].reshape(4, 4, 4) for each in (image, image[:, ::-1])
    )
    np.testing.assert_allclose(after, before[:, ::-1] * [-1, 1, 1, 1], atol=1e-6)


def test_oriented_windows_follow_a_turned_picture():
    image = data.camera()[100:221, 200:321]
    turned = [
        cv2.warpAffine(image, cv2.getRotationMatrix2D((60, 60), a, 1), (121, 121)) for a in (0, 50, 90, 200)
    ]
    oriented, upright = (
        np.concatenate([surf(each, 1, window=60, values=64, oriented=choice)[1] for each in turned])
        for choice in (True, False)
    )
    assert (oriented[1:] @ oriented[0]).min() > 0.9 > (upright[1:] @ upright[0]).max()


@pytest.mark.parametrize("options", [{"values": 32}, {"oriented": "no"}])
def test_bad_options_are_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        surf(np.zeros((8, 8)), **options)

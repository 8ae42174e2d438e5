import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from mottle.descriptors.sift import sift
from tests.naive import sift as naive


def test_by_hand():
    """A ramp that brightens upward votes only for 90°, and its four middle cells are clipped alike."""
    cells = sift(np.tile(np.arange(40, 0, -1)[:, None], 40), 1)[1].reshape(4, 4, 8)
    assert np.flatnonzero(cells.sum(axis=(0, 1))).tolist() == [2]
    assert (cells[1:3, 1:3, 2] == cells.max()).all()
    assert np.linalg.norm(cells) == pytest.approx(1)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 16), st.integers(1, 16), st.integers(4, 40))
def test_equals_the_naive_version(seed, height, width, window):
    image = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    for point, row in zip(*sift(image, 2, window=window), strict=True):
        np.testing.assert_allclose(row**2, naive.sift(image, point, window) ** 2, atol=1e-5)


@pytest.mark.parametrize("step", [9, 70])
def test_tiles_leave_no_seams(step):
    image = data.grass()
    points, values = sift(image, step=step, window=18)
    for (row, column), found in zip(points, values, strict=True):
        if min(row, column) >= 14 and max(row, column) < 498 and abs(row - column) < step:
            alone = sift(image[row - 14 : row + 15, column - 14 : column + 15], 1, window=18)[1][0]
            np.testing.assert_allclose(found, alone, atol=1e-6)


def test_a_quarter_turn_permutes_the_values():
    image = data.grass()[:21, :21]
    before, after = (sift(each, 1)[1].reshape(4, 4, 8) ** 2 for each in (image, np.rot90(image)))
    np.testing.assert_allclose(after, np.roll(np.rot90(before), 2, axis=2), atol=1e-6)


def test_agrees_with_opencv_on_an_image_smoothed_as_it_does():
    image = data.grass()[:200, :200]
    smooth = cv2.GaussianBlur(image / np.float32(255), (0, 0), np.sqrt(1.6**2 - 0.5**2))
    points, values = sift(smooth, 6, window=24)
    _, theirs = cv2.SIFT_create().compute(image, [cv2.KeyPoint(x, y, 4, 0) for y, x in points.tolist()])
    theirs = np.sqrt(theirs / theirs.sum(axis=1, keepdims=True))
    assert (values * theirs).sum(axis=1).min() > 0.997

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mottle.errors import OptionError
from mottle.imageops import illumination
from mottle.imageops.blur import blur_reach, blurred
from mottle.imageops.color import as_floats
from mottle.imageops.resize import resized
from tests.naive import filters as naive

STACK = np.random.default_rng(0).integers(20, 200, (3, 70, 53), np.uint8)
STEPS = [
    illumination.equalized,
    illumination.locally_equalized,
    illumination.stretched,
    illumination.tan_triggs,
]
sides = st.integers(1, 80)


@given(sides, sides, st.sampled_from([(), (3,)]), st.floats(0.2, 5))
def test_blur_is_gaussian(height, width, channels, sigma):
    stack = np.random.default_rng(1).integers(0, 256, (2, height, width, *channels), np.uint8)
    expected = naive.blurred(stack[1], sigma)
    assert np.abs(blurred(stack, sigma)[1] - expected).max() < 0.501
    assert np.abs(blurred(as_floats(stack), sigma)[1] - expected / 255).max() < 1e-5


@pytest.mark.parametrize("stack", [STACK, as_floats(STACK)])
def test_a_blurred_tile_equals_the_whole(stack):
    reach = blur_reach(1.5)
    tile = blurred(stack[:, 20 - reach : 50 + reach, 11 - reach : 30 + reach], 1.5)
    assert np.array_equal(tile[:, reach:-reach, reach:-reach], blurred(stack, 1.5)[:, 20:50, 11:30])


@pytest.mark.parametrize("sigma", [-1, np.nan, 1e9])
def test_bad_blur_is_refused(sigma):
    with pytest.raises(OptionError, match="blur="):
        blurred(STACK, sigma)


@pytest.mark.parametrize("step", STEPS)
def test_depths_agree_and_pictures_are_independent(step):
    whole, floats = step(STACK), step(as_floats(STACK))
    assert (whole.dtype, floats.dtype) == (np.uint8, np.float32)
    assert np.abs(whole - floats * 255).max() < 0.6
    assert np.array_equal(whole[1:2], step(STACK[1:2]))
    assert step(STACK[:, :1, :1].copy()).shape == (3, 1, 1)


def test_steps_match_their_references():
    assert np.array_equal(illumination.equalize(STACK[0]), cv2.equalizeHist(STACK[0]))
    assert np.array_equal(illumination.equalize_locally(STACK[0]), cv2.createCLAHE(2, (3, 4)).apply(STACK[0]))
    image = STACK[0] / 255
    assert np.allclose(illumination.normalize_light(image), naive.tan_triggs(image), atol=1e-3)
    assert np.allclose(illumination.stretch(image), (image - image.mean()) / image.std() / 6 + 0.5, atol=1e-5)


@given(st.integers(0, 255), st.sampled_from([illumination.stretched, illumination.tan_triggs]))
def test_flat_pictures_become_mid_gray(level, step):
    flat = np.full((1, 9, 23), level, np.uint8)
    assert (step(flat) == 128).all()
    assert (step(as_floats(flat)) == 0.5).all()


@given(st.integers(1, 70), st.integers(1, 53), st.booleans())
def test_shrinking_averages_areas(height, width, color):
    image = np.dstack(list(STACK)) if color else STACK[0]
    expected = cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    assert np.abs(resized(image, (height, width)) - expected).max() <= 1.001  # Each axis rounds once.


def test_one_axis_shrinks_without_aliasing_while_the_other_grows():
    assert (resized(np.tile(np.uint8([0, 0, 90]), (2, 5)), (6, 5)) == 30).all()

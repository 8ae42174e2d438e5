import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color

from mottle.descriptors.histograms import ColorHistogram, color_histogram
from mottle.descriptors.moments import ColorMoments, MeanRGB, color_moments, mean_rgb
from mottle.descriptors.pixel_values import HSV, RGB, pixel_values
from mottle.descriptors.pooling import sliding_cells
from mottle.errors import OptionError
from mottle.imageops.color import CHANNELS, as_floats, converted
from tests.naive import color as naive

STACK = np.random.default_rng(0).integers(0, 256, (2, 101, 93, 3), np.uint8)
IMAGE = STACK[0]
spaces = st.sampled_from(["rgb", "hsv", "lab"])


def test_spaces_match_scikit_image_at_both_depths():
    lab = (color.rgb2lab(STACK) * [2.55, 1, 1] + [0, 128, 128]) / 255
    for stack in (STACK, as_floats(STACK)):
        assert np.abs(as_floats(converted(stack, "lab")) - lab).max() < 3 / 255
        apart = np.abs(as_floats(converted(stack, "hsv")) - color.rgb2hsv(STACK))
        assert np.minimum(apart, 1 - apart).max() < 2 / 255


@given(spaces, st.integers(1, 90), st.sampled_from([STACK, as_floats(STACK)]))
def test_conversion_ignores_position(space, left, stack):
    assert np.array_equal(converted(stack[:, 3:, left:], space), converted(stack, space)[:, 3:, left:])


@given(spaces, st.integers(2, 6), st.integers(2, 9))
def test_histograms_match_the_naive_ones(space, bins, hues):
    pixels = converted(IMAGE, space).reshape(-1, 3)
    expected = naive.joint_histogram(pixels, CHANNELS[space], (hues if space == "hsv" else bins, bins, bins))
    assert np.allclose(color_histogram(IMAGE, space, bins, hues=hues), expected, atol=1e-5)
    last = color_histogram(IMAGE, space, bins, joint=False)[-bins:]
    assert np.allclose(last, naive.votes(pixels[:, 2], CHANNELS[space][2], bins).mean(axis=0), atol=1e-5)


def test_hard_bins_take_the_nearest_node():
    expected = np.histogramdd(IMAGE.reshape(-1, 3), 4, [(-42.5, 297.5)] * 3)[0].ravel()
    assert np.allclose(color_histogram(IMAGE, "rgb", 4, soft=False), expected / expected.sum())


def test_moments_match_the_naive_ones():
    for image in (IMAGE, IMAGE / 255, IMAGE * np.uint16(257)):
        assert np.allclose(color_moments(image, "rgb"), naive.moments(IMAGE.reshape(-1, 3) / 255), atol=1e-5)


@pytest.mark.parametrize(
    "descriptor",
    [MeanRGB(), ColorMoments(), ColorMoments("hsv"), ColorHistogram(), ColorHistogram(joint=False)],
)
def test_a_cell_equals_its_crop_and_its_mask(descriptor):
    found = descriptor.describe(STACK, sliding_cells((101, 93), (20, 30), (10, 7)))
    assert found.dtype == np.float32
    assert found.shape[-1] == descriptor.length == len(set(descriptor.names()))
    crop = descriptor.describe(STACK[1:, 10:30, 14:44].copy(), sliding_cells((20, 30), (20, 30), (1, 1)))
    assert np.array_equal(found[1, 1, 2], crop.ravel())
    mask = np.zeros((101, 93), bool)
    mask[10:30, 14:44] = True
    masked = descriptor.describe(STACK, sliding_cells((101, 93), (50, 93), (50, 1)), mask)
    assert np.allclose(masked[1, 0], crop.ravel(), atol=1e-6)
    assert not masked[:, 1].any()


@pytest.mark.parametrize(
    "describe",
    [
        color_histogram,
        lambda image: color_histogram(image, joint=False),
        lambda image: color_moments(image, "hsv"),
        lambda image: pixel_values(image, "hsv", 1, circular=True),
    ],
)
def test_reds_are_neighbors_and_grays_have_no_hue(describe):
    def apart(one, other):
        return np.abs(describe([[one]]) - describe([[other]])).sum()

    assert apart((255, 8, 0), (255, 0, 8)) < apart((255, 8, 0), (0, 255, 255)) / 8
    assert apart((129, 128, 128), (128, 129, 129)) < 0.1


@pytest.mark.parametrize("options", [{"space": "xyz"}, {"bins": 1}, {"bins": 33}, {"bins": 2.5}, {"hues": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        color_histogram(IMAGE, **options)


def test_pixels_are_scaled_and_centered():
    assert np.allclose(RGB().describe(STACK)[0], (IMAGE / 255 - IMAGE.mean() / 255).ravel(), atol=1e-6)
    assert [len(pixel_values(IMAGE, space)) for space in ("gray", "rgb", "hsv")] == [1024, 3072, 3072]
    assert np.allclose(pixel_values([[[255, 0, 0]]], "hsv", 1), [-2 / 3, 1 / 3, 1 / 3])
    assert HSV().names((1, 2))[2:4] == ["y0_x0_value", "y0_x1_hue"]


@pytest.mark.parametrize("space", ["rgb", "lab"])
def test_whole_pictures_sum_as_masked_ones_do_without_overflow(space):
    image = np.full((301, 203, 3), 255, np.uint8)
    image[-20:] = np.random.default_rng(0).integers(0, 256, (20, 203, 3))
    everywhere = np.ones(image.shape[:2], bool)
    assert color_moments(image, space).tolist() == color_moments(image, space, mask=everywhere).tolist()
    assert mean_rgb(image).tolist() == mean_rgb(image, mask=everywhere).tolist()


def test_8_bit_lab_is_opencvs_for_every_color():
    colors = np.moveaxis(np.indices((256, 256, 256), np.uint8), 0, -1).reshape(4096, 4096, 3)
    assert np.array_equal(converted(colors, "lab"), cv2.cvtColor(colors, cv2.COLOR_RGB2Lab))

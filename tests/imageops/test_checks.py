import numpy as np
import pytest

from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import checked_image, checked_mask, gray_image, to_gray, unit_stack

RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), dtype=np.uint8)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "f4", "f8"])
def test_color_becomes_bt601_gray_and_alpha_is_ignored(dtype):
    gray = gray_image(np.dstack([RGB, RGB[..., 0]]).astype(dtype))
    assert np.abs(gray - RGB @ [0.299, 0.587, 0.114]).max() < 0.52


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "f4", "f8"])
def test_any_view_gives_its_values_in_a_plain_array(dtype):
    rgb = RGB.astype(dtype)
    rgba, gray = np.dstack([rgb, rgb[..., 0]]).astype(dtype), rgb[..., 1].copy()
    views = [
        rgb[..., ::-1],
        rgba[..., :3],
        rgb[::-1, 1:],
        rgb[:, ::2],
        rgb.swapaxes(0, 1),
        gray.T,
        gray[:, ::-1],
    ]
    for view, expected in [(rgba, rgb), *zip(views, views, strict=True)]:
        pixels = checked_image(view)
        assert pixels.flags.carray
        assert pixels.dtype == np.dtype(dtype).newbyteorder("=")
        assert np.array_equal(pixels, expected)


def test_a_stack_turns_gray_as_its_pictures_do():
    assert np.array_equal(to_gray(np.stack([RGB, RGB[::-1]]))[1], to_gray(RGB)[::-1])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((4, 8, 8)), "volume"),
        (np.zeros((2, 8, 8, 3)), "volume"),
        (np.zeros(5), "shape"),
        (np.zeros((0, 5)), "empty"),
        ([[1.0, np.nan]], "NaN"),
        ([[1, 2], [3]], "rectangular"),
        (np.zeros((3, 3), complex), "complex"),
        (np.ma.masked_equal([[1, 2]], 1), "masked"),
        ("photo.png", "str"),
        (None, "NoneType"),
    ],
)
def test_bad_images_get_a_message(image, message):
    with pytest.raises(PictureError, match=message):
        checked_image(image)


@pytest.mark.parametrize("mask", [np.ones((3, 2)), np.zeros((2, 3)), np.full((2, 3), np.nan)])
def test_bad_masks_get_a_message(mask):
    with pytest.raises(DataError, match="mask"):
        checked_mask(mask, (2, 3))


def test_every_depth_gives_the_same_unit_stack():
    assert np.array_equal(unit_stack(RGB, color=True), RGB[None])
    assert unit_stack(RGB.astype(int), color=True).dtype == np.uint8
    for image, span in [(RGB * np.uint16(257), None), (RGB / 255, None), (RGB * np.uint16(16), (0, 4080))]:
        stack = unit_stack(image, color=True, value_range=span)
        assert stack.dtype == np.float32
        assert np.allclose(stack, RGB[None] / 255)
    assert unit_stack(RGB[..., 0], color=True).shape == (1, 5, 7, 3)
    assert unit_stack(RGB, color=False).shape == (1, 5, 7)


def test_a_range_is_never_guessed_from_the_picture():
    with pytest.raises(PictureError, match="give the range"):
        unit_stack(RGB.astype(float), color=False)
    with pytest.raises(OptionError, match="black first"):
        unit_stack(RGB, color=False, value_range=(5, 5))

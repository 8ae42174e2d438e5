"""What SIFT and SURF share."""

import numpy as np
import pytest
from skimage import data

from mottle._core import limits
from mottle._core.geometry import Size
from mottle._core.options import build, spelled
from mottle.descriptors.sift import SIFT, sift
from mottle.descriptors.surf import SURF, surf
from mottle.errors import OptionError, PictureError

PHOTO = data.camera()[100:160, 200:280]
functions = pytest.mark.parametrize("function", [sift, surf])
descriptors = pytest.mark.parametrize(
    "descriptor", [SIFT(Size(3, 2)), SIFT(step=7), SURF(), SURF(values=64, oriented=True)], ids=repr
)


@functions
def test_points(function):
    assert function(PHOTO, (1, 2))[0].tolist() == [[30, 20], [30, 60]]
    assert function(PHOTO, Size(1, 2))[0].tolist() == [[15, 40], [45, 40]]
    assert function(PHOTO, step=40)[0].tolist() == [[30, 20], [30, 60]]
    assert function(PHOTO, step=1000)[0].tolist() == [[30, 40]]
    assert function(PHOTO[:2, :1], step=1)[0].tolist() == [[0, 0], [1, 0]]


@functions
def test_a_mask_selects_points(function):
    mask = np.zeros(PHOTO.shape, bool)
    mask[:30] = True
    for kept, every in zip(function(PHOTO, 4, mask=mask), function(PHOTO, 4), strict=True):
        np.testing.assert_array_equal(kept, every[:8])
    with pytest.raises(PictureError, match="inside the mask"):
        function(PHOTO, 1, mask=mask)


@functions
def test_depth_color_and_light_do_not_matter(function):
    dim = PHOTO // 4
    expected = function(dim)[1] ** 2
    for image in (dim / 255, dim * np.uint16(257), np.dstack([dim] * 3), dim * 3 + 20):
        np.testing.assert_allclose(function(image)[1] ** 2, expected, atol=1e-5)
    np.testing.assert_allclose(function(dim * 9.0, value_range=(0, 2295))[1] ** 2, expected, atol=1e-5)


@descriptors
@pytest.mark.parametrize("level", [np.uint8(255), np.float32(0.37)])
@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (250, 230)])
def test_flat_pictures_give_zeros(descriptor, level, shape):
    assert not descriptor.describe(np.full((1, *shape), level)).any()


@descriptors
def test_a_stack_equals_its_pictures(descriptor):
    stack = np.random.default_rng(0).integers(0, 256, (30, 31, 33), np.uint8)
    rows = descriptor.describe(stack)
    assert rows.dtype == np.float32
    assert rows.shape[1] == descriptor.length((31, 33)) == len(set(descriptor.names((31, 33))))
    np.testing.assert_array_equal(rows, [descriptor.describe(image[None])[0] for image in stack])


@descriptors
def test_options_survive_a_spec(descriptor):
    assert build(type(descriptor), spelled(descriptor)) == descriptor


@descriptors
def test_pictures_have_the_image_s_proportions(descriptor):
    assert descriptor.visualize(PHOTO.copy()).shape == (576, 768, 3)
    assert descriptor.visualize(np.zeros((1, 1), np.float32)).dtype == np.uint8


@functions
@pytest.mark.parametrize(
    "options", [{"grid": 0}, {"grid": (1, 2, 3)}, {"grid": 2.5}, {"step": 0}, {"window": 3}, {"window": 513}]
)
def test_bad_options_are_named(function, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        function(PHOTO, **options)


def test_too_many_points_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MATRIX_BYTES", 2**20)
    with pytest.raises(PictureError, match="larger step"):
        sift(PHOTO, step=1)

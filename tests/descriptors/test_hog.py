import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data, feature

from mottle.descriptors.hog import HOG, hog
from mottle.errors import OptionError, PictureError
from tests.naive.hog import raw_blocks

COLOR = data.astronaut()[60:156, 160:280].copy()
GRAY = COLOR[..., 1].copy()


@pytest.mark.parametrize("image", [GRAY, COLOR, GRAY[:32, :32].copy()], ids=["grey", "colour", "tiny"])
@pytest.mark.parametrize(
    ("bins", "cell", "block", "stride", "signed", "gamma"),
    [
        (9, 8, 16, 8, False, False),
        (18, 4, 8, 4, True, False),
        (8, 8, 24, 8, False, True),
        (12, 8, 16, 4, True, True),
    ],
)
def test_gives_opencvs_values(opencv_contrib, image, bins, cell, block, stride, signed, gamma):
    sizes = (image.shape[1::-1], (block, block), (stride, stride), (cell, cell))
    peer = cv2.HOGDescriptor(*sizes, bins, 1, -1, 0, 0.2, gamma, 64, signed).compute(image)
    ours = hog(image, bins=bins, cell=cell, block=block, stride=stride, signed=signed, gamma=gamma)
    assert_allclose(ours, peer, atol=1e-3)


@pytest.mark.parametrize("image", [GRAY, GRAY / 255, GRAY * np.uint16(16)])
def test_gives_scikit_images_values(image):
    assert_allclose(hog(image, style="skimage"), feature.hog(image, cells_per_block=(2, 2)), atol=1e-4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(["opencv", "skimage"]), st.booleans(), st.sampled_from([(), (3,)]))
def test_equals_the_naive_version(draws, style, signed, channels):
    cell, cells = draws.draw(st.integers(1, 4)), draws.draw(st.integers(1, 3))
    block = cell * cells
    stride = (
        draws.draw(st.integers(1, block)) if style == "opencv" else cell * draws.draw(st.integers(1, cells))
    )
    shape = [block + draws.draw(st.integers(0, 7)) for _ in range(2)]
    image = np.random.default_rng(shape).integers(0, 256, (*shape, *channels), np.uint8)
    bins = draws.draw(st.sampled_from([1, 2, 3, 8, 9, 18]))
    options = {"bins": bins, "cell": cell, "block": block, "stride": stride, "signed": signed, "style": style}
    assert_allclose(hog(image, norm="none", **options), raw_blocks(image, **options), rtol=1e-4, atol=0.02)


@pytest.mark.parametrize("style", ["opencv", "skimage"])
def test_a_stack_equals_its_pictures(style):
    stack = COLOR.reshape(3, 32, 120, 3)
    assert_array_equal(HOG(style=style).describe(stack), [hog(image, style=style) for image in stack])
    assert HOG(style=style).describe(stack[:0]).shape == (0, 3 * 14 * 36)


@pytest.mark.parametrize("gamma", [False, True])
def test_depth_does_not_matter(gamma):
    expected = hog(GRAY, gamma=gamma)
    assert_allclose(hog(GRAY / 255, gamma=gamma), expected, atol=1e-4)
    assert_allclose(hog(GRAY * np.uint16(16), gamma=gamma, value_range=(0, 4080)), expected, atol=1e-4)


def test_a_negative_turns_signed_bins_half_way():
    assert_allclose(hog(255 - GRAY), hog(GRAY), atol=1e-5)
    plain, negative = (hog(image, bins=18, signed=True).reshape(-1, 18) for image in (GRAY, 255 - GRAY))
    assert_allclose(negative, np.roll(plain, 9, axis=1), atol=1e-5)


@pytest.mark.parametrize("style", ["opencv", "skimage"])
def test_names_say_where_a_value_comes_from(style):
    image = np.zeros((16, 32), np.uint8)
    image[:4, 26:] = 255
    names = HOG(style=style).names(image.shape)
    assert names[hog(image, style=style, norm="none").argmax()].startswith("block0_2_cell0_1_")
    assert len(names) == HOG().length(image.shape) == 108


def test_strokes_run_along_edges():
    picture = HOG().visualize(np.repeat(np.arange(0, 256, 8, dtype=np.uint8)[:, None], 32, axis=1))
    star = picture[65:130, 65:130]
    assert star[32, 5:60].min() > 200
    assert not star[:28].any()


@pytest.mark.parametrize(
    "options",
    [
        {"bins": 0},
        {"cell": 2.5},
        {"block": 12},
        {"stride": 0},
        {"stride": 17},
        {"norm": "l3"},
        {"gamma": 0.5},
        {"style": "skimage", "stride": 4},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        HOG(**options)


def test_a_picture_must_hold_a_block():
    with pytest.raises(PictureError, match="need 16×16"):
        hog(GRAY[:15])


def test_ties_between_channels_fall_as_in_opencv(opencv_contrib):
    image = np.random.default_rng(0).integers(0, 3, (15, 15, 3), np.uint8) * np.uint8(100)
    peer = cv2.HOGDescriptor((15, 15), (10, 10), (5, 5), (5, 5), 9, 1, -1, 0, 0.2, False)
    assert_allclose(hog(image, cell=5), peer.compute(image), atol=1e-3)

"""`HOGDescriptor` gives the values of OpenCV's, in its order."""

import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from mottle.compat import HOGDescriptor
from mottle.errors import MottleError, OptionError, PictureError

BGR = data.astronaut()[40:190, 160:263, ::-1]
GRAY = BGR[..., 1]
SIZES = ((32, 48), (16, 16), (8, 8), (8, 8), 9)
ATTRIBUTES = (
    *("winSize", "blockSize", "blockStride", "cellSize", "nbins", "derivAperture", "winSigma"),
    *("histogramNormType", "L2HysThreshold", "gammaCorrection", "nlevels", "signedGradient"),
)
UNUSUAL = ((20, 18), (8, 12), (4, 6), (4, 3), 7, 2, 3.0, 0, 0.3, False, 5, True)


def assert_as_opencv(arguments, image, *options, atol=1e-3):
    # OpenCV reads beyond the edge of a view, so it gets a copy.
    peer = cv2.HOGDescriptor(*arguments).compute(image.copy(), *options)
    assert_allclose(HOGDescriptor(*arguments).compute(image, *options), peer, atol=atol, strict=True)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((), {}),
        (SIZES, {"_gammaCorrection": False}),
        (UNUSUAL, {}),
        ((), {f"_{name}": value for name, value in zip(ATTRIBUTES, UNUSUAL, strict=True)}),
    ],
)
def test_has_opencvs_attributes(opencv_contrib, arguments, keywords):
    ours, peer = HOGDescriptor(*arguments, **keywords), cv2.HOGDescriptor(*arguments, **keywords)
    for name in ATTRIBUTES:
        assert repr(getattr(ours, name)) == repr(getattr(peer, name))
        with pytest.raises(AttributeError):
            setattr(ours, name, getattr(ours, name))
    assert (ours.getDescriptorSize(), ours.getWinSigma()) == (peer.getDescriptorSize(), peer.getWinSigma())


@pytest.mark.parametrize(
    "image", [GRAY, GRAY[..., None], BGR, BGR[:128, :64]], ids=["grey", "1", "BGR", "window"]
)
@pytest.mark.parametrize(
    "options",
    [
        (),
        ((0, 0), (-3, -3), []),
        ((4, 16), (5, 9)),
        ((70, 3),),
        ((8, 8), (8, 8), [(0, 0), (-8, -8), (-9, 0), (3, 5), (0, 0), (47, 30), (48, 0), (900, 0)]),
    ],
)
def test_the_default_descriptor_gives_opencvs_values_on_a_photo(opencv_contrib, image, options):
    assert_as_opencv((), image, *options)


@pytest.mark.usefixtures("opencv_contrib")
@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([(), (3,)]), st.booleans(), st.booleans(), st.booleans())
def test_any_layout_gives_opencvs_values(seed, channels, gamma, signed, located):
    rng = np.random.default_rng(seed)
    cell, stride = rng.integers(2, 7, 2), rng.integers(1, 10, 2)
    block = cell * rng.integers(1, 4, 2)
    window = block + stride * rng.integers(0, 3, 2)
    sizes = [each.tolist() for each in (window, block, stride, cell)]
    # OpenCV crashes on a block of fewer than four values.
    arguments = (*sizes, int(rng.integers(4, 13)), 1, rng.choice([-1, 1.5, 6]), 0, 0.2, gamma, 64, signed)
    # Few grey levels make channels tie, which OpenCV decides by the pixel's column.
    levels = rng.choice([0, 64, 100, 225], 256) if rng.random() < 0.5 else np.arange(256)
    image = rng.choice(levels, (*(window + rng.integers(0, 12, 2))[::-1], *channels)).astype(np.uint8)
    locations = rng.integers(-6, 14, (rng.integers(1, 20), 2)).tolist() if located else []
    options = rng.integers(1, 10, 2).tolist(), rng.integers(0, 9, 2).tolist(), locations
    assert_as_opencv(arguments, image, *options, atol=3e-3)


def test_another_threshold_gives_opencvs_values(opencv_contrib, tmp_path):
    # OpenCV keeps the first threshold that a process uses, so this one needs a process of its own.
    arguments, path = (*SIZES, 1, -1, 0, 0.1, True), tmp_path / "values.npy"
    np.save(path, GRAY.copy())
    program = f"numpy.save(sys.argv[1], cv2.HOGDescriptor{arguments}.compute(numpy.load(sys.argv[1])))"
    subprocess.run([sys.executable, "-c", f"import sys, cv2, numpy; {program}", path], check=True)
    assert np.abs(HOGDescriptor(*SIZES).compute(GRAY) - np.load(path)).max() > 0.05
    assert_allclose(HOGDescriptor(*arguments).compute(GRAY), np.load(path), atol=1e-3)


def test_a_window_has_the_same_values_alone_as_among_others():
    descriptor = pickle.loads(pickle.dumps(HOGDescriptor(*SIZES)))
    every = descriptor.compute(BGR, (4, 6)).reshape(18, 18, -1)
    for row, column in ((0, 0), (3, 5), (17, 17)):
        assert_allclose(
            descriptor.compute(BGR, locations=[(4 * column, 6 * row)]), every[row, column], atol=1e-6
        )
    assert_array_equal(descriptor.compute(BGR, locations=np.array([[-1, 0], [72, 0]])), 0)


@pytest.mark.parametrize(
    "options",
    [
        {"_winSize": (65, 128)},
        {"_winSize": (8, 8)},
        {"_winSize": "hog.xml"},
        {"_cellSize": (5, 8)},
        {"_blockStride": (0, 8)},
        {"_nbins": 0},
        {"_winSigma": np.nan},
    ],
)
def test_refuses_unusable_sizes(options):
    with pytest.raises(OptionError, match=next(iter(options))[1:]):
        HOGDescriptor(**options)


def test_refuses_unusable_pictures_and_windows():
    compute = HOGDescriptor().compute
    assert compute(GRAY[:120], padding=(0, 8)).size == 2 * 5 * 3780
    for image in (GRAY[:120], GRAY / 255, GRAY[0], GRAY[:0], np.dstack([GRAY] * 4), None):
        with pytest.raises(PictureError):
            compute(image)
    with pytest.raises(PictureError, match="values"):
        compute(GRAY, (1, 1), (8000, 8000))
    for name, value in (
        ("winStride", (0, 8)),
        ("padding", 8),
        ("locations", [(0.5, 1)]),
        ("locations", [(1, 2), (3,)]),
    ):
        with pytest.raises(OptionError, match=name):
            compute(GRAY, **{name: value})


def test_says_that_it_does_not_detect():
    descriptor = HOGDescriptor()
    for method in (descriptor.detect, descriptor.detectMultiScale, HOGDescriptor.getDefaultPeopleDetector):
        with pytest.raises(MottleError, match="only computes features"):
            method(GRAY)


def test_a_window_narrower_than_the_tail_of_a_row_is_the_same_alone():
    image = np.random.default_rng(0).integers(0, 2, (8, 7, 3), np.uint8) * 255
    descriptor = HOGDescriptor((1, 4), (1, 4), (1, 4), (1, 2), 9)
    among_all = descriptor.compute(image, (1, 1)).reshape(5, 7, -1)[0, 6]
    assert_array_equal(descriptor.compute(image, locations=[(6, 0)]), among_all)

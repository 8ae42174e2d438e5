"""`graycomatrix` and `graycoprops` give scikit-image's values, types and errors."""

import numpy as np
import pytest
import skimage
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data, feature

from mottle.compat import graycomatrix, graycoprops
from mottle.errors import MottleError

ANGLES = np.arange(4) * np.pi / 4
PROPERTIES = ["contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation"]
if not skimage.__version__.startswith("0.24"):
    PROPERTIES += ["mean", "variance", "std", "entropy"]
SMALL = np.array([[0, 1], [2, 3]], np.uint8)
LAYOUTS = [
    np.copy,
    np.asfortranarray,
    lambda array: array[::-1].copy()[::-1],
    lambda array: np.broadcast_to(array, array.shape),
]


def assert_same_properties(matrices, names=PROPERTIES):
    for name in names:
        with np.errstate(all="ignore"):
            ours, peer = graycoprops(matrices, name), feature.graycoprops(matrices, name)
        assert_allclose(ours, peer, rtol=1e-9, atol=1e-11, err_msg=name, strict=True)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    st.sampled_from(
        [("?", 2), ("u1", 1), ("u1", 7), ("u1", None), ("u1", 300), ("i1", None), ("u2", 300), ("i8", 9)]
    ),
    st.lists(st.floats(-25, 25) | st.sampled_from([0, 0.5, 1, 1.5, 2.5, 3]), min_size=1, max_size=3),
    st.lists(st.floats(-7, 7) | st.integers(-12, 12).map(lambda n: n * np.pi / 6), min_size=1, max_size=3),
    st.tuples(st.booleans(), st.booleans()),
    st.sampled_from(LAYOUTS),
)
def test_matrices_equal_scikit_images(shape, kind, distances, angles, switches, layout):
    dtype, levels = kind
    top = 2 if dtype == "?" else min(levels or 256, np.iinfo(dtype).max + 1)
    image = np.random.default_rng(shape).integers(0, top, shape).astype(dtype)
    peer = feature.graycomatrix(image, distances, angles, levels, *switches)
    assert_array_equal(graycomatrix(layout(image), distances, angles, levels, *switches), peer, strict=True)


def test_offsets_near_a_half_round_as_in_scikit_image():
    arguments = (data.grass()[:12, :13] // 64, np.arange(0, 6, 0.5), np.arange(-24, 25) * np.pi / 12, 4)
    assert_array_equal(graycomatrix(*arguments), feature.graycomatrix(*arguments))


@pytest.mark.parametrize("switches", [(False, False), (True, True)])
@pytest.mark.parametrize(
    "image", [data.brick()[:200, :200], np.full((9, 9), 201, np.uint8)], ids=["photo", "flat"]
)
def test_properties_of_pictures(image, switches):
    matrices = graycomatrix(image, [1, 500], ANGLES, None, *switches)
    assert_array_equal(matrices, feature.graycomatrix(image, [1, 500], ANGLES, None, *switches))
    assert_same_properties(matrices)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 40), st.integers(1, 3), st.integers(1, 5)),
    st.sampled_from(
        [("u4", 1), ("u4", 4e6), ("i8", 1e12), ("?", 1), ("f4", 0.1), (">f8", 1e200), ("f8", 1e-200)]
    ),
    st.sampled_from(LAYOUTS),
)
def test_properties_of_a_users_matrices(sizes, kind, layout):
    shape, (dtype, scale) = (sizes[0], *sizes), kind
    rng = np.random.default_rng(sizes)
    matrices = layout((rng.integers(1, 1000, shape) * (rng.random(shape) < 0.7) * scale).astype(dtype))
    before = matrices.copy()
    assert_same_properties(matrices)
    assert_array_equal(matrices, before)


@pytest.mark.parametrize("value", [0, -3, np.nan])
def test_a_matrix_that_is_altered_in_place_is_read_afresh(value):
    matrices = graycomatrix(data.grass()[:50, :50] // 16, [1], ANGLES, 16).astype(float)
    before = graycoprops(matrices)
    matrices[7, :, 0, 1] = value
    assert (graycoprops(matrices) != before).tolist() == [[False, True, False, False]]
    assert_same_properties(matrices)
    assert_same_properties(matrices[1:, 1:])


def test_a_single_level_has_no_variance_and_a_correlation_of_one():
    matrices = np.zeros((256, 256, 1, 40))
    matrices[201] = np.random.default_rng(0).random((256, 1, 40))
    assert not graycoprops(matrices, "variance").any()
    assert (graycoprops(matrices, "correlation") == 1).all()
    assert (graycoprops(matrices.swapaxes(0, 1), "correlation") == 1).all()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("graycomatrix", (SMALL[None], [1], [0])),
        ("graycomatrix", (SMALL[:0], [1], [0])),
        ("graycomatrix", (SMALL / 3, [1], [0], 4)),
        ("graycomatrix", (SMALL.astype("u2"), [1], [0])),
        ("graycomatrix", (SMALL.astype("i1") - 1, [1], [0])),
        ("graycomatrix", (SMALL, [1], [0], 3)),
        ("graycomatrix", (SMALL.astype("u2") * 256, [1], [0], 256)),
        ("graycomatrix", (SMALL, [1], [0], 0)),
        ("graycomatrix", (SMALL, 1, [0])),
        ("graycomatrix", (SMALL, [1], [])),
        ("graycomatrix", (SMALL, ["far"], [0])),
        ("graycoprops", (np.ones((2, 2, 1)),)),
        ("graycoprops", (np.ones((2, 3, 1, 1)),)),
        ("graycoprops", (np.ones((2, 2, 0, 1)),)),
        ("graycoprops", (np.ones((2, 2, 1, 1)), "asm")),
    ],
)
def test_refuses_what_scikit_image_refuses(name, arguments):
    with pytest.raises(ValueError):
        getattr(feature, name)(*arguments)
    with pytest.raises(ValueError) as raised:
        {"graycomatrix": graycomatrix, "graycoprops": graycoprops}[name](*arguments)
    assert isinstance(raised.value, MottleError)


def test_a_huge_distance_finds_no_pairs_and_an_infinite_one_is_refused():
    assert not graycomatrix(SMALL, [1e300], ANGLES).any()
    for distance in (np.inf, np.nan):
        with pytest.raises(MottleError, match="finite"):
            graycomatrix(SMALL, [distance], [0])

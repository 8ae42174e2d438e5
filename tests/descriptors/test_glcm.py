import numpy as np
import pytest
import skimage
from hypothesis import given
from hypothesis import strategies as st
from mahotas.features import haralick
from skimage import data, feature

from mottle.descriptors.glcm import GLCM, cooccurrence, glcm
from mottle.descriptors.pooling import grid_cells, sliding_cells
from mottle.errors import DataError, OptionError, PictureError
from tests.naive import glcm as naive

PHOTO = data.camera()[100:250, 150:300]
OFFSETS = st.tuples(st.integers(-5, 5), st.integers(-5, 5)).filter(any)


@pytest.mark.parametrize("distance", [1, 3])
def test_agrees_with_mahotas(distance):
    expected = haralick(PHOTO, distance=distance, use_x_minus_y_variance=True)
    offsets = GLCM(distance=distance).offsets
    np.testing.assert_allclose(glcm(PHOTO, offsets), expected, rtol=1e-9)
    np.testing.assert_allclose(glcm(PHOTO, offsets, average=True), expected.mean(0), rtol=1e-9)
    described = GLCM(256, distance).describe(PHOTO[None].copy(), grid_cells(PHOTO.shape))
    np.testing.assert_allclose(described.ravel(), expected.ravel(), rtol=1e-6)


def test_agrees_with_scikit_image():
    angles = np.arange(4) * np.pi / 4
    counts = feature.graycomatrix(PHOTO >> 3, [1], angles, 32)
    assert np.array_equal(cooccurrence(PHOTO, levels=32), counts[:, :, 0].transpose(2, 0, 1))
    names = "contrast dissimilarity homogeneity ASM energy correlation mean variance std entropy"
    if skimage.__version__.startswith("0.24."):  # It lacks the last four.
        names = " ".join(names.split()[:-4])
    expected = [feature.graycoprops(counts + counts.swapaxes(0, 1), name)[0] for name in names.split()]
    found = glcm(PHOTO, levels=32, properties="skimage").T
    assert len(found) == 10
    np.testing.assert_allclose(found[: len(expected)], expected, rtol=1e-9)


@given(st.integers(0, 999), OFFSETS, st.integers(2, 256), st.integers(1, 6), st.booleans())
def test_cells_agree_with_the_naive_version(seed, offset, levels, side, masked):
    random = np.random.default_rng(seed)
    stack = random.integers(0, 256, (2, 7, 9), np.uint8)
    mask = random.random((7, 9)) < (0.8 if masked else 2)
    cells = sliding_cells((7, 9), (side, side + 2), (3, 4))
    found = GLCM(levels, row_offset=offset[0], column_offset=offset[1]).describe(
        stack, cells, mask if masked else None
    )
    for row, column in np.ndindex(cells.shape):
        box = slice(*cells.rows[row]), slice(*cells.columns[column])
        expected = naive.haralick(naive.matrix(stack[1][box], offset, levels, mask[box]))
        np.testing.assert_allclose(found[1, row, column], expected, rtol=1e-6, atol=1e-6)


@given(OFFSETS, st.integers(2, 256))
def test_matrices_agree_with_the_naive_version(offset, levels):
    image = PHOTO[:12, 40:55]
    mask = np.arange(image.size).reshape(image.shape) % 7 > 0
    assert np.array_equal(
        cooccurrence(image, offset, levels, mask=mask)[0], naive.matrix(image, offset, levels, mask)
    )
    box = np.s_[2:12, 3:13]
    cells = cooccurrence(image, offset, levels, mask=mask, cell=10, stride=(2, 3))
    assert np.array_equal(cells[1, 1, 0], naive.matrix(image[box], offset, levels, mask[box]))


@pytest.mark.parametrize("level", [0, 23, 255])
def test_flat_pictures_are_finite(level):
    values = glcm(np.full((99, 99), level, np.uint8), average=True)
    assert values.tolist() == [1, 0, 1, 0, 1, 2 * level, 0, 0, 0, 0, 0, 0, 0]


def test_offsets_are_rows_down_and_columns_right():
    assert cooccurrence([[0], [255]], [(1, 0), (-1, 0)], 2).tolist() == [[[0, 1], [0, 0]], [[0, 0], [1, 0]]]
    ramp = np.add.outer(np.arange(9), np.arange(9))
    assert glcm(ramp, [(1, 1), (2, 2), (1, -1)])[:, 1].tolist() == [4, 16, 0]


def test_depth_does_not_matter():
    for levels in (5, 32, 256):
        expected = glcm(PHOTO, levels=levels)
        assert np.array_equal(glcm(PHOTO / 255, levels=levels), expected)
        assert np.array_equal(glcm(PHOTO * np.uint16(257), levels=levels), expected)
        assert np.array_equal(glcm(PHOTO * np.uint16(16), levels=levels, value_range=(0, 4080)), expected)
    deep = np.array([[0, 4095], [7, 9]], np.uint16)
    assert np.array_equal(glcm(deep, value_range=(0, 4095)), glcm([[0, 255], [0, 0]]))


def test_color_is_made_gray_and_volumes_are_refused():
    assert np.array_equal(glcm(np.dstack([PHOTO] * 3)), glcm(PHOTO))
    assert np.array_equal(glcm(np.full((4, 4, 4), 9)), glcm(np.full((4, 4), 9)))
    with pytest.raises(PictureError, match="volume"):
        glcm(np.zeros((5, 5, 5)))


def test_a_mask_counts_only_pairs_wholly_inside():
    mask = np.pad(np.ones(PHOTO.shape, bool), 3)
    assert np.array_equal(glcm(np.pad(PHOTO, 3), mask=mask), glcm(PHOTO))
    with pytest.raises(DataError, match="empty"):
        glcm(PHOTO, mask=np.zeros(PHOTO.shape))
    for function in (glcm, cooccurrence):
        with pytest.raises(PictureError, match=r"offset \(0, 1\)"):
            function(PHOTO, mask=np.eye(150))
        with pytest.raises(PictureError, match="too small"):
            function(PHOTO, (0, 150))


def test_the_average_ignores_turns_and_directions_without_pairs():
    np.testing.assert_allclose(glcm(np.rot90(PHOTO), average=True), glcm(PHOTO, average=True))
    line = GLCM(average=True).describe(PHOTO[None].copy(), grid_cells(PHOTO.shape), np.eye(150, dtype=bool))
    np.testing.assert_allclose(line.ravel(), glcm(PHOTO, (1, 1), 32, mask=np.eye(150))[0], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"levels": 257},
        {"distance": 0},
        {"directions": "up"},
        {"properties": "x"},
        {"row_offset": 0},
        {"row_offset": 1, "distance": 2},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        GLCM(**options)


@pytest.mark.parametrize("offsets", [[], 1, (0, 0), (0.5, 1), [(1, 2, 3)], [(1, 2), (3,)]])
def test_bad_offsets_are_refused(offsets):
    with pytest.raises(OptionError, match="offset"):
        glcm(PHOTO, offsets)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mottle._core.geometry import Box

SIDES = st.integers(1, 20)
BOXES = st.builds(Box, st.integers(0, 20), st.integers(0, 20), SIDES, SIDES)


def painted(box):
    picture = np.zeros((40, 40), int)
    picture[box.top : box.top + box.height, box.left : box.left + box.width] = 1
    return picture


def test_a_box_is_written_with_x_first_and_indexes_with_rows_first():
    box = Box.from_edges(top=2, left=1, bottom=6, right=4)
    assert (str(box), box.shape, box.edges) == ("1x2x3x4", (4, 3), (2, 1, 6, 4))
    assert (box.slices(), box.slices(box.padded(1))) == (np.s_[2:6, 1:4], np.s_[1:5, 1:4])
    assert box.padded(3).clipped((8, 5)) == Box.from_shape((8, 5, 3)) == Box(0, 0, 5, 8)


@given(BOXES, BOXES)
def test_clipping_gives_the_shared_pixels(first, second):
    shared, expected = first.clipped(second), painted(first) * painted(second)
    np.testing.assert_array_equal(painted(shared), expected)
    assert shared.empty == (not expected.any())
    assert first.contains(second) == (shared == second)


@given(BOXES, st.tuples(SIDES, SIDES), st.booleans())
def test_the_fewest_tiles_cover_a_box_once_in_reading_order(box, shape, even):
    tiles = list(box.tiles(shape, even=even))
    np.testing.assert_array_equal(sum(map(painted, tiles)), painted(box))
    assert tiles == sorted(tiles, key=lambda tile: tile.edges)
    assert len(tiles) == np.ceil(np.divide(box.shape, shape)).prod()
    shapes = np.array([tile.shape for tile in tiles])
    assert (shapes <= shape).all()
    assert np.ptp(shapes, axis=0).max() <= 1 if even else (shapes[0] == np.minimum(shape, box.shape)).all()

import pickle

import numpy as np
import pytest
from skimage.measure import label

from mottle._core.geometry import Box
from mottle.images.annotations import Marks
from mottle.images.annotations.runs import Runs


def speckles(seed, shape=(23, 31)):
    random = np.random.default_rng(seed)
    return random.integers(1, 4, shape) * (random.random(shape) < random.uniform(0.02, 0.9))


@pytest.mark.parametrize("seed", range(8))
def test_strokes_are_the_peers_components_in_any_window(seed):
    labels = speckles(seed)
    marks = pickle.loads(pickle.dumps(Marks.of(Runs.of(labels))))
    box = Box(-2, 5, 20, 30)
    inside = Box(box.left + 40, box.top + 40, *box[2:]).slices()
    for got in (marks.raster(box), marks.cropped(box).raster()):
        assert [each.dtype for each in got] == [np.uint8, np.int32]
        assert np.array_equal(got[0], np.pad(labels, 40)[inside])
        assert np.array_equal(got[1], np.pad(label(labels, connectivity=2), 40)[inside])
    tiles = Box.from_shape(labels.shape).tiles((4, 4))
    assert marks.windows(4) == [tile for tile in tiles if labels[tile.slices()].any()]


def test_contacts_count_the_sides_that_marked_pixels_share():
    labels = speckles(3)
    one, other, sides = (runs := Runs.of(labels)).contacts()
    pairs = (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])
    expected = sum(((a != b) & (a > 0) & (b > 0)).sum() for a, b in pairs)
    assert sides[runs.values[one] != runs.values[other]].sum() == 2 * expected


def test_a_full_mask_is_resized_by_its_pixels_centres():
    labels = speckles(0, (30, 33)) + 1
    marks = Marks.of(Runs.of(labels))
    assert np.array_equal(marks.resized((10, 11)).raster()[0], labels[1::3, 1::3])
    assert np.array_equal(marks.resized((60, 66)).raster()[0], labels.repeat(2, 0).repeat(2, 1))


def test_thin_strokes_keep_their_length_and_number_when_reduced():
    labels = np.zeros((160, 160), np.uint8)
    labels[1, :80], labels[17:113, 150], labels[130, 3] = 1, 2, 3
    labels[32:96, 32:96], labels[41, 33:47] = 4, 5
    marks = Marks.of(Runs.of(labels))
    small = marks.resized((20, 20))
    assert small.areas == {1: 10, 2: 13, 3: 1, 4: 62, 5: 2}
    assert small.raster()[1][16, 0] == marks.raster()[1][130, 3]

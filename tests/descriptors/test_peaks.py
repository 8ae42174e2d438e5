import numpy as np
import pytest

import mottle
from mottle.descriptors.peaks import Peaks, peaks
from mottle.errors import OptionError
from tests.naive import peaks as naive


def grain(shape, seed=0):
    return np.random.default_rng(seed).integers(110, 146, shape, np.uint8)


def cracked(picture, top, left):
    """With an upright dark line, 12 pixels long."""
    picture = picture.copy()
    picture[top : top + 12, left] = 40
    return picture


def test_a_dark_line_worked_by_hand():
    picture = np.full((9, 41), 48, np.uint8)
    picture[:, 20] = 0
    # Smoothed, the line is log 4 times -[1, 4, 6, 4, 1]/16. These are its largest differences, in sixteenths.
    differences = np.array([4, 2, 0, 0, 2, 1, 2, 1, 5, 0])
    found = peaks(picture, scales=1, cell=1)[0]
    np.testing.assert_allclose(found[:, 0], np.log1p((differences * np.log(4) / 16) ** 2 / 1e-5), atol=1e-4)
    assert not found[:, -1].any()


@pytest.mark.parametrize(
    ("shape", "scales", "cell"),
    [
        ((90, 83), 4, 4),
        ((40, 50), 5, 1),
        ((70, 34), 4, 7),
        ((5, 200), 3, 3),
        ((99, 3), 2, 4),
        ((30, 99), 2, 64),
    ],
)
def test_it_equals_the_naive_version(shape, scales, cell):
    picture = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    expected = naive.peaks(picture, scales, cell)
    np.testing.assert_allclose(peaks(picture, scales, cell), expected, atol=1e-3)
    np.testing.assert_allclose(peaks(picture / np.float32(255), scales, cell), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "shape", "order"),
    [
        # A mirror needs a pyramid and cells that are symmetric, as they are at these sizes.
        (np.fliplr, (50, 65), [0, 1, 2, 3, 6, 7, 4, 5, 8, 9]),
        (np.flipud, (129, 50), [0, 1, 2, 3, 6, 7, 4, 5, 8, 9]),
        (np.rot90, (65, 65), [2, 3, 0, 1, 6, 7, 4, 5, 9, 8]),
        (np.transpose, (53, 70), [2, 3, 0, 1, 4, 5, 6, 7, 9, 8]),
    ],
)
def test_mirrors_and_turns_permute_the_responses(change, shape, order):
    picture = cracked(grain(shape), 9, 30)
    np.testing.assert_allclose(peaks(change(picture)), peaks(picture)[:, order], atol=1e-3)


def test_a_gain_in_the_light_changes_nothing():
    picture, offset = grain((60, 60)) / 255, 16 / 255
    np.testing.assert_allclose(peaks(1.5 * (picture + offset) - offset), peaks(picture), atol=1e-3)


def test_a_small_flaw_raises_the_peak_wherever_it_is_and_leaves_the_median():
    picture, places = grain((200, 200)), [(0, 1), (188, 198), (51, 77), (120, 30), (7, 160)]
    sound = peaks(picture)[0, 0]
    flawed = np.array([peaks(cracked(picture, *place))[0, 0] for place in places])
    assert (flawed[:, 0] > sound[0] + 1.5).all()
    # In the first two places, the line merges with its mirror image beyond the border, and is less sharp.
    assert np.ptp(flawed[2:, 0]) < 0.6
    np.testing.assert_allclose(flawed[:, -1], sound[-1], atol=0.02)


def test_moving_a_flaw_by_whole_cells_changes_nothing():
    ground = np.full((66, 66), 128, np.uint8)
    here, there = (peaks(cracked(ground, *place), scales=1) for place in ((9, 10), (41, 50)))
    assert here.any()
    np.testing.assert_array_equal(here, there)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (3, 3), (48, 48), (700, 5)])
@pytest.mark.parametrize("shade", [np.uint8(0), np.uint8(255), np.float32(0.3)])
def test_a_flat_picture_is_all_zero_and_drawn_black(shape, shade):
    picture = np.full(shape, shade)
    np.testing.assert_array_equal(peaks(picture), np.zeros((4, 10, 5)))
    assert not Peaks().visualize(picture).any()


@pytest.mark.parametrize("shape", [(3, 3), (7, 19), (33, 18), (48, 48)])
def test_a_stack_equals_its_pictures(shape):
    for stack in grain((5, *shape)), grain((5, *shape)) / np.float32(255):
        np.testing.assert_array_equal(Peaks().describe(stack), [peaks(each).ravel() for each in stack])


def test_names_follow_the_values():
    values = Peaks().describe(cracked(grain((99, 99)), 40, 40).T[None].copy())[0]
    named = dict(zip(Peaks().names(None), values, strict=True))
    assert named["1px_valley_90deg_max"] > named["1px_valley_0deg_max"] + 1


def test_the_drawing_is_brightest_at_the_flaw():
    drawing = Peaks().visualize(cracked(grain((120, 160)), 30, 100))
    y, x = np.unravel_index(drawing.argmax(), drawing.shape)
    assert abs(y - 36) < 16 and abs(x - 100) < 16


def test_the_preset_takes_pictures_of_any_size():
    pictures = [grain(shape) for shape in ((1, 1), (2, 500), (600, 300, 3))]
    rows = mottle.extract(pictures, "flaws")
    assert rows.shape == (3, 200) and np.isfinite(rows).all()


@pytest.mark.parametrize("options", [{"scales": 0}, {"scales": 9}, {"cell": 0}, {"cell": 65}])
def test_options_out_of_range_are_refused(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        Peaks(**options)

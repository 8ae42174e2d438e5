from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mottle.errors import DataError, OptionError
from mottle.io.packing import pack, unpack
from mottle.learning.boundaries import NO_LABEL
from mottle.learning.segmentation import Segmenter, smooth_labels
from mottle.learning.self_training import Patch
from mottle.learning.texture_search import fit_segmenter

BANDS = np.tile(np.repeat([1, 0, 2], [8, 12, 5]), (20, 1))
EVERYWHERE = np.ones(BANDS.shape, bool)


def cells_of(truth, gap=6.0, seed=0):
    """Label i raises value i by ``gap`` times the noise."""
    noise = np.random.default_rng(seed).normal(size=(*truth.shape, 12))
    return (noise + gap * np.eye(12)[truth]).astype(np.float32)


def fit(grids, k):
    """Each cell is its own square."""
    return fit_segmenter(
        [Patch(cells, usable, np.moveaxis(np.nan_to_num(cells), 2, 0)) for cells, usable in grids], k
    )


def label(segmenter, features, usable):
    return segmenter.smooth(segmenter.scores(features), usable)


def segmented(features, k):
    usable = np.ones(features.shape[:2], bool)
    return label(fit([(features, usable)], k)[0], features, usable)


def random_case(seed, shape, k, reach):
    random = np.random.default_rng(seed)
    weights, bias = random.standard_normal((k, 37), np.float32) / 6, random.standard_normal(k, np.float32)
    features = random.standard_normal((*shape, 37), np.float32)
    return Segmenter(weights, bias, 2.0, reach), features, random.random(shape) < 0.85


def test_regions_are_found_and_numbered_by_size():
    labels = segmented(cells_of(BANDS), 3)
    assert labels.dtype == np.uint8
    assert np.array_equal(labels, BANDS)


def test_neighbors_settle_cells_that_are_unclear_alone():
    features = cells_of(BANDS, gap=2)
    assert np.mean(features[..., :3].argmax(axis=2) == BANDS) < 0.9
    assert np.mean(segmented(features, 3) == BANDS) > 0.97


def test_loud_noise_does_not_hide_a_quiet_difference():
    features = cells_of(BANDS)
    features[..., 3:6] *= 10
    assert np.mean(segmented(features, 3) == BANDS) > 0.99


def test_a_clear_region_of_one_cell_survives():
    truth = BANDS.copy()
    truth[10, 14] = 2
    assert np.array_equal(segmented(cells_of(truth, gap=10), 3), truth)


def test_k_is_chosen():
    segmenter, reason = fit([(cells_of(BANDS), EVERYWHERE)], None)
    assert segmenter.k == 3
    assert "silhouette" in reason


def test_a_rare_extreme_does_not_leave_the_rest_one_label():
    truth = np.tile(np.repeat([0, 1], [22, 18]), (40, 1))
    features = cells_of(truth, gap=3)
    truth[:9, :9], features[:9, :9, 2] = 2, 200
    assert np.mean(segmented(features, None) == truth) > 0.98


def test_labels_mean_the_same_in_every_patch():
    truths = [np.full((side, 10), kind) for kind, side in ((1, 12), (0, 9), (2, 7), (0, 8))]
    patches = [(cells_of(truth, seed=seed), truth >= 0) for seed, truth in enumerate(truths)]
    segmenter, _ = fit(patches, 3)
    assert np.array_equal(label(segmenter, cells_of(BANDS, seed=9), EVERYWHERE), BANDS)


def test_fitting_repeats_and_ignores_unusable_cells():
    features, usable = cells_of(BANDS), np.random.default_rng(1).random(BANDS.shape) < 0.8
    spoilt = np.where(usable[..., None], features, np.float32("nan"))
    first, second = (fit([(each, usable)], 3)[0] for each in (features, spoilt))
    assert np.array_equal(first.weights, second.weights)
    assert np.array_equal(label(second, spoilt, usable), np.where(usable, BANDS, NO_LABEL))


@pytest.mark.parametrize("k", [None, 1, 5])
@pytest.mark.parametrize("shape", [(1, 1), (7, 9)])
def test_a_flat_picture_has_one_label(shape, k):
    assert not segmented(np.full((*shape, 4), 0.1, np.float32), k).any()


def test_two_kinds_of_cell_give_two_labels_and_say_so():
    truth = (BANDS == 2).astype(int)
    features = np.eye(4, dtype=np.float32)[truth]
    segmenter, reason = fit([(features, EVERYWHERE)], 6)
    assert np.array_equal(label(segmenter, features, EVERYWHERE), truth)
    assert "as many as 6" in reason


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.tuples(st.integers(1, 7), st.integers(1, 7)), st.none() | st.integers(1, 60))
def test_any_small_grid_uses_each_of_its_labels_in_order_of_size(seed, shape, k):
    _, features, usable = random_case(seed, shape, 1, 0)
    usable[0, 0] = True
    segmenter, _ = fit([(features, usable)], k)
    sizes = np.bincount(label(segmenter, features, usable)[usable])
    assert len(sizes) == segmenter.k <= (k or usable.sum())
    assert (np.diff(sizes) <= 0).all()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 5), st.integers(0, 23), st.integers(0, 23))
def test_a_tile_with_its_margin_equals_the_whole(seed, k, reach, top, left):
    segmenter, features, usable = random_case(seed, (24, 24), k, reach)
    tile = np.s_[max(top - reach, 0) : top + 6 + reach, max(left - reach, 0) : left + 6 + reach]
    placed = np.zeros(usable.shape, np.uint8)
    placed[tile] = label(segmenter, features[tile], usable[tile])
    inner = np.s_[top : top + 6, left : left + 6]
    assert np.array_equal(placed[inner], label(segmenter, features, usable)[inner])


def test_mean_field_smoothing_equals_the_formula():
    _, features, usable = random_case(0, (9, 11), 1, 0)
    scores = current = features[..., :4].astype(np.float64)
    couplings = np.array([[0.7, 1, 0.7], [1, 0, 1], [0.7, 1, 0.7]])
    for _ in range(3):
        beliefs = np.exp(current) / np.exp(current).sum(axis=2, keepdims=True) * usable[..., None]
        padded = np.pad(beliefs, ((1, 1), (1, 1), (0, 0)))
        current = scores + sum(couplings[y, x] * padded[y : y + 9, x : x + 11] for y, x in np.ndindex(3, 3))
    labels = smooth_labels(np.moveaxis(scores, 2, 0), usable, coupling=1, rounds=3)[usable]
    assert np.array_equal(labels, current.argmax(axis=2)[usable])


def test_a_grid_without_usable_cells_has_no_labels():
    segmenter, features, usable = random_case(0, (3, 4), 3, 4)
    assert label(segmenter, features, np.zeros_like(usable)).tolist() == [[NO_LABEL] * 4] * 3


def test_it_survives_packing():
    features, arrays = cells_of(BANDS), {}
    packed = pack(fit([(features, EVERYWHERE)], 3)[0], arrays)
    assert np.array_equal(label(unpack(packed, Segmenter, arrays), features, EVERYWHERE), BANDS)


def test_bad_input_is_refused():
    segmenter, features, usable = random_case(0, (3, 4), 3, 4)
    for patches in ([], [(features, np.zeros_like(usable))]):
        with pytest.raises(DataError, match="no usable cells"):
            fit(patches, 2)
    with pytest.raises(DataError, match="not finite"):
        fit([(features * np.inf, usable)], 2)
    with pytest.raises(OptionError, match="k=255"):
        fit([(features, usable)], 255)
    with pytest.raises(OptionError, match="reach"):
        replace(segmenter, reach=10**6)

"""Finds the textures in a sample of cells, without labels.

k-means starts in the directions with the least noise. Each of its results is self-trained, and the one with the least
energy is kept.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from operator import itemgetter

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Floats, Integers
from mottle._core.limits import MAP_LABELS
from mottle.learning import SEED
from mottle.learning.autocorrelation import (
    autocorrelation_factors,
    trimmed_factors,
    uniform_windows,
    window_means,
)
from mottle.learning.clustering import WEAK_SILHOUETTE, choose_k, kmeans, nearest_centers, score_k_values
from mottle.learning.neighbors import squared_euclidean
from mottle.learning.segmentation import Segmenter
from mottle.learning.self_training import Labeling, Patch, Sample
from mottle.learning.transforms import unit_rows
from mottle.parallel import Pool

_COMPONENTS, _SPARE_COMPONENTS, _CHOOSING_COMPONENTS = 24, 4, 8
_CLUSTERED_CELLS = 4000
_MOST_THREADS = 4
_TRIAL_ROUNDS, _FINAL_ROUNDS = 3, 3
_LEAST_WINDOWS, _MOST_WEAK_LABELS = 12, 4
_DOMINANT_SHARE, _CLEAR_VARIANCE = 0.8, 2.0
"""A label with this share of the cells is divided if they vary this many times as much as neighbours do."""
_MOST_MOVES, _MOVED_VALUES = 8, 400_000
"""Splits and merges that are tried: fewer where cells times labels make each one slow."""
_LEAST_GAIN = 0.3
"""One that lowers the energy by less is as often wrong as right."""


def fit_segmenter(patches: Sequence[Patch], k: int | None, pool: Pool | None = None) -> tuple[Segmenter, str]:
    """A segmenter whose labels run from the commonest to the rarest, and the reason for their number.

    There are fewer than ``k`` labels if the cells do not fall into so many kinds.

    >>> features = np.random.default_rng(0).normal(size=(3, 8, 4)).astype(np.float32)
    >>> features[:, 5:] += 4
    >>> usable = np.ones((3, 8), bool)
    >>> segmenter, _ = fit_segmenter([Patch(features, usable, np.moveaxis(features, 2, 0))], k=2)
    >>> segmenter.smooth(segmenter.scores(features), usable)[0].tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """
    sample, pool = Sample.of(patches), Pool(min(pool.local.size, _MOST_THREADS) if pool else 1)
    if k is not None:
        k = require_whole("k", k, 1, MAP_LABELS)
    count = max(_COMPONENTS, (k or 0) + _SPARE_COMPONENTS)
    factors = trimmed_factors(sample.rows, sample.neighbors, count)
    best, reason = (
        (_search(sample, factors, k, pool), "that number was asked for")
        if k
        else _search_any_count(sample, factors, pool)
    )
    wanted, best = k or best.k, sample.self_train(sample.rows, best, _FINAL_ROUNDS)
    if best.k < wanted:
        reason = f"the search did not find as many as {wanted} kinds of cell"
    return sample.segmenter(best), reason


def _search(sample: Sample, factors: Floats, k: int, pool: Pool) -> Labeling:
    """The labelling with the most labels and the least energy, from several starts and then by splits and merges."""

    def tried(cells: Integers) -> tuple[tuple[int, float], Labeling]:
        labeling = sample.self_train(factors, cells, _TRIAL_ROUNDS)
        return (-labeling.k, sample.energy(factors, labeling)), labeling

    cost, best = min(pool.map(tried, _initial_labelings(factors, sample.neighbors, k)), key=itemgetter(0))
    means = window_means(factors[:, : k + _SPARE_COMPONENTS], sample.neighbors)
    moves, left = _splits_and_merges(means, best.cells), min(_MOST_MOVES, _MOVED_VALUES // (len(factors) * k))
    # Several are tried at once. Those after one that gains do not count, as if they had been tried in turn.
    while some := list(islice(moves, min(left, pool.size))):
        for trial in list(pool.map(tried, some)):
            left -= 1
            if trial[0] < (cost[0], cost[1] - _LEAST_GAIN):
                cost, best = trial
                moves = _splits_and_merges(means, best.cells)
                break
    return best


def _initial_labelings(factors: Floats, neighbors: Integers, k: int) -> Iterator[Integers]:
    """k-means on several views of the cells, since no one view suits all pictures.

    Uniform windows avoid the mixtures along boundaries, but may miss a coarse texture, which wide windows keep.
    Unit length stops one very distinct texture from taking several labels.
    """
    near, uniform = uniform_windows(factors[:, : k + _SPARE_COMPONENTS], neighbors)
    shuffled = np.random.default_rng(SEED).permutation(len(factors))
    for means, cells in ((near, shuffled[uniform[shuffled]]), (window_means(near, neighbors), shuffled)):
        for points in (means, unit_rows(means)):
            sample = points[cells[:_CLUSTERED_CELLS]]
            labels = nearest_centers(points, kmeans(sample, min(k, len(sample)), starts=3))[0]
            yield np.unique(labels, return_inverse=True)[1]


def _splits_and_merges(means: Floats, cells: Integers) -> Iterator[Integers]:
    """Labellings in which one label is shared out among the others and another is halved, the most promising first.

    k-means cannot leave a state in which two textures share a label while a third has two.
    """
    members = [np.flatnonzero(cells == label) for label in range(cells.max() + 1)]
    squares = squared_euclidean(means, np.array([means[own].mean(axis=0) for own in members]))
    nearest = squares[np.arange(len(cells)), cells]
    squares[np.arange(len(cells)), cells] = np.inf
    losses, others = np.bincount(cells, squares.min(axis=1) - nearest), squares.argmin(axis=1)
    gains, halves = [], []
    for own in members:
        centered = means[own] - means[own].mean(axis=0)
        along = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
        halves.append(own[along > 0])
        gains.append(np.abs(along).sum() ** 2 / len(own))
    pairs = permutations(range(len(members)), 2)
    for split, merged in sorted(pairs, key=lambda pair: losses[pair[1]] - gains[pair[0]]):
        moved = np.where(cells == merged, others, cells)
        moved[halves[split]] = merged
        yield np.unique(moved, return_inverse=True)[1]


def _search_any_count(sample: Sample, factors: Floats, pool: Pool) -> tuple[Labeling, str]:
    """A labelling with as many labels as there seem to be textures, and the reason for that number."""
    # By chance alone, the best of many values varies somewhat more than neighbours do.
    chance = 1.1 + 1.2 * np.sqrt(min(sample.rows.shape[1] / len(factors), 0.25))
    if autocorrelation_factors(sample.rows, sample.neighbors, 1).var() <= chance:
        return _search(
            sample, factors, 1, pool
        ), "the cells differ no more from place to place than from their neighbours"
    k, reason = _choose_count(factors, sample.neighbors)
    best = _search(sample, factors, k, pool)
    bulk = best.cells == np.bincount(best.cells).argmax()
    if _DOMINANT_SHARE < bulk.mean() < 1:
        among = np.append(np.where(bulk, np.cumsum(bulk) - 1, -1), -1)[sample.neighbors[bulk]]
        within = autocorrelation_factors(factors[bulk], among, _CHOOSING_COMPONENTS)
        if within[:, 0].var() > _CLEAR_VARIANCE:
            parts, reason = _choose_count(within, among)
            reason = f"{best.k - 1} for what is rare, and {parts} for the rest: {reason}"
            return _search(sample, factors, best.k - 1 + parts, pool), reason
    return best, reason


def _choose_count(factors: Floats, neighbors: Integers) -> tuple[int, str]:
    means, uniform = uniform_windows(factors[:, :_CHOOSING_COMPONENTS], neighbors)
    tried = score_k_values(unit_rows(means[uniform]), least_size=_LEAST_WINDOWS)
    # Overlapping windows resemble each other, so where no number is clear the silhouette creeps up with it.
    is_weak = all((each.silhouette or 0) < WEAK_SILHOUETTE for each in tried)
    return choose_k(tried[:_MOST_WEAK_LABELS] if is_weak else tried)

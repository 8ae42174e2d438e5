"""Finds the textures in a sample of cells, without labels.

One cell is too small a sample of its texture for k-means to tell much. But neighbouring cells usually show the same
texture, so their differences say which variation is only noise, and clustering starts in the directions with the least
of it. Self-training then alternates between two classifiers: one of the squares into which cells are cut, which
places the boundaries, and one of the cells that no boundary crosses. So a mixed cell never gets a label of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import isqrt
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.geometry import Box
from mottle._core.limits import MAP_LABELS
from mottle.errors import DataError
from mottle.learning import SEED
from mottle.learning.boundaries import NO_LABEL, enlarged, evidence_of, refine_labels
from mottle.learning.classifiers.linear import FittedLinear
from mottle.learning.clustering import WEAK_SILHOUETTE, choose_k, kmeans, nearest_centers, score_k_values
from mottle.learning.neighbors import squared_euclidean
from mottle.learning.segmentation import Segmenter, smooth_labels
from mottle.learning.transforms import unit_rows

_REACH, _COUPLING = 2, 0.9
_COMPONENTS, _SPARE_COMPONENTS, _CHOOSING_COMPONENTS = 24, 4, 8
_FACTOR_SHRINKAGE, _CELL_SHRINKAGE, _SQUARE_SHRINKAGE = 0.03, 0.05, 0.01
_UNIFORM_SHARE = 0.6
_PURE_SHARE = 0.85
_DOMINANT_SHARE, _CLEAR_VARIANCE = 0.8, 2.0
"""A label with this share of the cells is divided if they vary this many times as much as neighbours do."""
_CLUSTERED_CELLS = 4000
_LEAST_WINDOWS, _MOST_WEAK_LABELS = 12, 4
_TRIAL_ROUNDS, _FINAL_ROUNDS = 3, 3
_MIXED_COST, _BOUNDARY_COST, _BALANCE_GAIN = 4, 3, 0.75
_LEAST_GAIN = 0.3
"""A split and merge that lowers the energy by less is as often wrong as right."""
_MOST_MOVES, _MOVED_VALUES = 8, 400_000
"""Splits and merges that are tried: fewer where cells times labels make each one slow."""
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))
_GAP = 2
"""Cells between patches that are laid side by side, so that none sways another."""


class Patch(NamedTuple):
    """A rectangle of cells, each of which is cut into n×n squares."""

    features: Floats
    """(rows, columns, values)."""

    usable: Mask
    details: Floats
    """The squares' own features: (values, n × rows, n × columns)."""


def fit_segmenter(patches: Sequence[Patch], k: int | None) -> tuple[Segmenter, str]:
    """A segmenter whose labels run from the commonest to the rarest, and the reason for their number.

    There are fewer than ``k`` labels if the cells do not fall into so many kinds.

    >>> features = np.random.default_rng(0).normal(size=(3, 8, 4)).astype(np.float32)
    >>> features[:, 5:] += 4
    >>> usable = np.ones((3, 8), bool)
    >>> segmenter, _ = fit_segmenter([Patch(features, usable, np.moveaxis(features, 2, 0))], k=2)
    >>> segmenter.smooth(segmenter.scores(features), usable)[0].tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """
    sample = _Sample.of(patches)
    if k is not None:
        k = require_whole("k", k, 1, MAP_LABELS)
    count = max(_COMPONENTS, (k or 0) + _SPARE_COMPONENTS)
    factors = _autocorrelation_factors(sample.rows, sample.neighbors, count)
    best, reason = (
        (_search(sample, factors, k), "that number was asked for")
        if k
        else _search_any_count(sample, factors)
    )
    wanted, best = k or best.k, sample.self_train(sample.rows, best, _FINAL_ROUNDS)
    if best.k < wanted:
        reason = f"the cells do not fall into as many as {wanted} kinds"
    order = np.argsort(-np.bincount(best.cells), kind="stable")
    cells, squares = _only(best.of_cells, order), _only(best.of_squares, order)
    squares = FittedLinear(squares.weights, squares.bias - sample.center @ squares.weights)
    return Segmenter(np.ascontiguousarray(cells.weights.T), cells.bias, _COUPLING, _REACH, squares), reason


class _Labeling(NamedTuple):
    """Labels from 0 with none missing: of the usable cells, and of all the squares."""

    cells: Integers
    squares: Array
    shares: Floats
    """(cells, labels): how much of each cell has each label."""

    of_cells: FittedLinear
    of_squares: FittedLinear
    """The classifiers that gave these labels."""

    @property
    def k(self) -> int:
        return int(self.shares.shape[1])


@dataclass(frozen=True, eq=False)
class _Sample:
    """All the patches, laid out in one grid."""

    usable: Mask
    rows: Floats
    """The usable cells' features, in reading order."""

    neighbors: Integers
    inside: Mask
    details: Floats
    """(values, squares), less their ``center``, and zero where not ``inside``."""

    center: Floats
    scatter: Floats
    """The details' sum of outer products."""

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> "_Sample":
        if not any(patch.usable.any() for patch in patches):
            raise DataError("there are no usable cells to learn from: use larger pictures or smaller cells")
        boxes = _shelved([patch.usable.shape for patch in patches])
        shape = max(box.bottom for box in boxes), max(box.right for box in boxes)
        first = patches[0]
        factor = first.details.shape[1] // len(first.usable)
        usable, features = np.zeros(shape, bool), np.zeros((*shape, first.features.shape[2]), np.float32)
        details = np.zeros((len(first.details), shape[0] * factor, shape[1] * factor), np.float32)
        for box, patch in zip(boxes, patches, strict=True):
            usable[box.slices()], features[box.slices()] = patch.usable, patch.features
            details[:, *Box(*(length * factor for length in box)).slices()] = patch.details
        rows, inside, details = features[usable], enlarged(usable, factor), details.reshape(len(details), -1)
        if not np.isfinite(rows).all():
            raise DataError("some cells have features that are not finite: mask those cells out")
        details -= (origin := details[:, inside.argmax()].copy())[:, None]  # Equal squares give exact zeros.
        details -= (mean := details @ (inside.ravel() / np.float32(inside.sum())).astype(np.float32))[:, None]
        details *= inside.ravel()
        return cls(usable, rows, _grid_neighbors(usable), inside, details, origin + mean, details @ details.T)

    @property
    def factor(self) -> int:
        return len(self.inside) // len(self.usable)

    def self_train(self, rows: Floats, start: "_Labeling | Integers", rounds: int) -> _Labeling:
        """Refit the classifiers to their own labels, several times. After the first, it stops before losing one."""
        if isinstance(start, _Labeling):
            squares, shares = start.squares, start.shares
        else:
            squares, shares = (
                enlarged(self._grid(start), self.factor),
                np.eye(start.max() + 1, dtype=np.float32)[start],
            )
        labeling = self._relabel(rows, squares, shares)
        for _ in range(rounds - 1):
            if (following := self._relabel(rows, labeling.squares, labeling.shares)).k < labeling.k:
                break
            labeling = following
        return labeling

    def _relabel(self, rows: Floats, squares: Array, shares: Floats) -> _Labeling:
        """Fit linear discriminants to the pure cells and to all the squares, and apply them."""
        k, most, pure = shares.shape[1], shares.argmax(axis=1), shares.max(axis=1) > _PURE_SHARE
        pure |= (np.bincount(most[pure], minlength=k) == 0)[most]
        centered = rows[pure] - (mean := rows[pure].mean(axis=0))
        of_cells = _discriminant(centered.T, centered.T @ centered, most[pure], k, _CELL_SHRINKAGE)
        of_cells = FittedLinear(of_cells.weights, of_cells.bias - mean @ of_cells.weights)
        of_squares = _discriminant(self.details, self.scatter, squares.ravel(), k, _SQUARE_SHRINKAGE)
        while True:
            scores = np.zeros((k, *self.usable.shape), np.float32)
            scores[:, self.usable] = of_cells.scores(rows).T
            squares = smooth_labels(scores, self.usable, _COUPLING, _REACH)
            cells = squares[self.usable].astype(np.intp)
            if self.factor > 1:
                fine = of_squares.weights.T @ self.details + of_squares.bias[:, None]
                squares = refine_labels(
                    squares, evidence_of(fine.reshape(k, *self.inside.shape)), self.inside
                )
            shares = self._shares(squares, k)
            kept = np.intersect1d(cells, shares.argmax(axis=1))
            if len(kept) == k:
                return _Labeling(cells, squares, shares, of_cells, of_squares)
            kept = kept if len(kept) else cells[:1]
            k, of_cells, of_squares = len(kept), _only(of_cells, kept), _only(of_squares, kept)

    def energy(self, factors: Floats, labeling: _Labeling) -> float:
        """The log volume of the variation that the labels leave unexplained, plus costs for boundaries and mixed cells.

        A cell is expected to be its labels' means, in proportion to its shares. The residuals are averaged over
        windows, so that a missed region counts for more than the noise of single cells. The labels' entropy is
        a gain, or else a few extreme cells, such as a hole's rim, would take labels before the bulk is divided.
        """
        shares = labeling.shares.astype(np.float64)
        means = np.linalg.lstsq(shares.T @ shares, shares.T @ factors)[0].astype(np.float32)
        left = _window_means(factors - labeling.shares @ means, self.neighbors).astype(np.float64)
        volume = np.linalg.slogdet(left.T @ left / len(left) + 1e-3 * np.eye(left.shape[1]))[1]
        mixed, sizes = np.mean(shares.max(axis=1) <= _PURE_SHARE), np.bincount(labeling.cells) / len(left)
        pairs = _adjacent_pairs(self.neighbors)
        boundary = sum(np.sum(labeling.cells[one] != labeling.cells[other]) for one, other in pairs) / len(
            left
        )
        costs = _MIXED_COST * mixed + _BOUNDARY_COST * boundary
        return float(volume / 2 + costs + _BALANCE_GAIN * sizes @ np.log(sizes))

    def _grid(self, cells: Integers) -> Array:
        grid = np.full(self.usable.shape, NO_LABEL, np.uint8)
        grid[self.usable] = cells
        return grid

    def _shares(self, squares: Array, k: int) -> Floats:
        by_cell = squares.reshape(len(self.usable), self.factor, -1, self.factor).swapaxes(1, 2)[self.usable]
        slots = by_cell.reshape(len(by_cell), -1) + k * np.arange(len(by_cell))[:, None]
        counts = np.bincount(slots.ravel(), minlength=k * len(by_cell)).reshape(-1, k)
        return np.asarray(counts / self.factor**2, np.float32)


def _search(sample: _Sample, factors: Floats, k: int) -> _Labeling:
    """The labelling with the most labels and the least energy, from several starts and then by splits and merges."""

    def tried(cells: Integers) -> tuple[tuple[int, float], _Labeling]:
        labeling = sample.self_train(factors, cells, _TRIAL_ROUNDS)
        return (-labeling.k, sample.energy(factors, labeling)), labeling

    cost, best = min(map(tried, _initial_labelings(factors, sample.neighbors, k)), key=itemgetter(0))
    means = _window_means(factors[:, : k + _SPARE_COMPONENTS], sample.neighbors)
    moves = _splits_and_merges(means, best.cells)
    for _ in range(min(_MOST_MOVES, _MOVED_VALUES // (len(factors) * k))):
        if (cells := next(moves, None)) is None:
            break
        if (trial := tried(cells))[0] < (cost[0], cost[1] - _LEAST_GAIN):
            cost, best = trial
            moves = _splits_and_merges(means, best.cells)
    return best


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


def _shelved(shapes: list[tuple[int, ...]]) -> list[Box]:
    """A place for each rectangle, in rows that make up about a square, with the tallest first."""
    width = isqrt(sum((rows + _GAP) * (columns + _GAP) for rows, columns in shapes))
    boxes, top, left, bottom = {}, 0, 0, 0
    for index in sorted(range(len(shapes)), key=lambda index: -shapes[index][0]):
        rows, columns = shapes[index]
        if left and left + columns > width:
            top, left = bottom + _GAP, 0
        boxes[index] = Box(left, top, columns, rows)
        left, bottom = left + columns + _GAP, max(bottom, top + rows)
    return [boxes[index] for index in range(len(shapes))]


def _only(classifier: FittedLinear, labels: Integers) -> FittedLinear:
    return FittedLinear(classifier.weights[:, labels], classifier.bias[labels])


def _discriminant(columns: Floats, scatter: Floats, labels: Array, k: int, shrinkage: float) -> FittedLinear:
    """LDA of centred (values, samples), given their total scatter. Labels from ``k`` on belong to zero columns.

    Neighbours take the place of the prior. With both, common labels would swallow rare ones.
    """
    members = (labels == np.arange(k, dtype=labels.dtype)[:, None]).astype(np.float32)
    counts = members.sum(axis=1)
    centers = (columns @ members.T / counts).astype(np.float64)
    within = (scatter - centers * counts @ centers.T) / counts.sum()
    level = max(np.trace(within), 1e-3 * np.trace(scatter) / counts.sum()) / len(within) or 1.0
    weights = np.linalg.solve((1 - shrinkage) * within + shrinkage * level * np.eye(len(within)), centers)
    return FittedLinear(weights.astype(np.float32), -(weights * centers).sum(axis=0).astype(np.float32) / 2)


def _autocorrelation_factors(rows: Floats, neighbors: Integers, count: int) -> Floats:
    """The rows' maximum autocorrelation factors (Switzer and Green, 1984).

    These are the directions that vary most against the differences between neighbours, in units of those differences.
    """
    centered = rows - rows[0]  # So that equal cells give exact zeros, which a rounded mean would not.
    centered -= centered.mean(axis=0)
    length = rows.shape[1]
    total, noise = (centered.T @ centered).astype(np.float64) / len(rows), np.zeros((length, length))
    pairs = 0
    for first, second in _adjacent_pairs(neighbors):
        steps = rows[first] - rows[second]
        noise += steps.T @ steps / 2
        pairs += len(steps)
    noise /= max(pairs, 1)
    # With few pairs for each value, some directions would look quiet by chance.
    shrinkage = max(_FACTOR_SHRINKAGE, length / (length + pairs))
    level = max(np.trace(noise), 1e-4 * np.trace(total)) / length or 1.0
    variances, axes = np.linalg.eigh((1 - shrinkage) * noise + shrinkage * level * np.eye(length))
    whitening = axes / np.sqrt(variances)
    rotation = np.linalg.eigh(whitening.T @ (total - noise) @ whitening)[1][:, ::-1][:, :count]
    return np.asarray(centered @ (whitening @ rotation).astype(np.float32))


def _uniform_windows(factors: Floats, neighbors: Integers) -> tuple[Floats, Mask]:
    """The mean of the 3×3 window round each cell, and which windows are uniform enough to hold one texture."""
    means = _window_means(factors, neighbors)
    spread = (_window_means(factors**2, neighbors) - means**2).sum(axis=1)
    return means, spread <= np.quantile(spread, _UNIFORM_SHARE)


def _search_any_count(sample: _Sample, factors: Floats) -> tuple[_Labeling, str]:
    """A labelling with as many labels as there seem to be textures, and the reason for that number."""
    # By chance alone, the best of many values varies somewhat more than neighbours do.
    chance = 1.1 + 1.2 * np.sqrt(min(sample.rows.shape[1] / len(factors), 0.25))
    if factors[:, 0].var() <= chance:
        return _search(
            sample, factors, 1
        ), "the cells differ no more from place to place than from their neighbours"
    k, reason = _choose_count(factors, sample.neighbors)
    best = _search(sample, factors, k)
    bulk = best.cells == np.bincount(best.cells).argmax()
    if _DOMINANT_SHARE < bulk.mean() < 1:
        among = np.append(np.where(bulk, np.cumsum(bulk) - 1, -1), -1)[sample.neighbors[bulk]]
        within = _autocorrelation_factors(factors[bulk], among, _CHOOSING_COMPONENTS)
        if within[:, 0].var() > _CLEAR_VARIANCE:
            parts, reason = _choose_count(within, among)
            reason = f"{best.k - 1} for what is rare, and {parts} for the rest: {reason}"
            return _search(sample, factors, best.k - 1 + parts), reason
    return best, reason


def _choose_count(factors: Floats, neighbors: Integers) -> tuple[int, str]:
    means, uniform = _uniform_windows(factors[:, :_CHOOSING_COMPONENTS], neighbors)
    tried = score_k_values(unit_rows(means[uniform]), least_size=_LEAST_WINDOWS)
    # Overlapping windows resemble each other, so where no number is clear the silhouette creeps up with it.
    is_weak = all((each.silhouette or 0) < WEAK_SILHOUETTE for each in tried)
    return choose_k(tried[:_MOST_WEAK_LABELS] if is_weak else tried)


def _initial_labelings(factors: Floats, neighbors: Integers, k: int) -> Iterator[Integers]:
    """k-means on several views of the cells, since no one view suits all pictures.

    Uniform windows avoid the mixtures along boundaries, but may miss a coarse texture, which wide windows keep.
    Unit length stops one very distinct texture from taking several labels.
    """
    near, uniform = _uniform_windows(factors[:, : k + _SPARE_COMPONENTS], neighbors)
    shuffled = np.random.default_rng(SEED).permutation(len(factors))
    for means, cells in ((near, shuffled[uniform[shuffled]]), (_window_means(near, neighbors), shuffled)):
        for points in (means, unit_rows(means)):
            sample = points[cells[:_CLUSTERED_CELLS]]
            labels = nearest_centers(points, kmeans(sample, min(k, len(sample)), starts=3))[0]
            yield np.unique(labels, return_inverse=True)[1]


def _grid_neighbors(usable: Mask) -> Integers:
    """For each usable cell, the four beside it (east, south, west, north), then the four at its corners, or -1.

    >>> _grid_neighbors(np.array([[True, True], [True, False]]))[0].tolist()
    [1, 2, -1, -1, -1, -1, -1, -1]
    """
    rows, columns = usable.shape
    numbers = np.full((rows + 2, columns + 2), -1, np.int32)
    numbers[1:-1, 1:-1][usable] = np.arange(usable.sum())
    return np.stack(
        [numbers[1 + down :, 1 + across :][:rows, :columns][usable] for down, across in _STEPS], axis=1
    )


def _adjacent_pairs(neighbors: Integers) -> Iterator[tuple[Integers, Integers]]:
    """The cells that have a neighbour to the east, with those neighbours; then the same for the south."""
    for others in neighbors.T[:2]:
        cells = np.flatnonzero(others >= 0)
        yield cells, others[cells]


def _window_means(rows: Floats, neighbors: Integers) -> Floats:
    """The mean of each cell's row and its neighbours' rows.

    >>> _window_means(np.array([[0.0], [6], [3]]), _grid_neighbors(np.ones((1, 3), bool))).ravel().tolist()
    [3.0, 3.0, 4.5]
    """
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    total = sum((padded[column] for column in neighbors.T), rows)
    return np.asarray(total / (1 + (neighbors >= 0).sum(axis=1, keepdims=True)), np.float32)

"""Regions of like texture in grids of cells, found without labels.

One cell is too small a sample of its texture for k-means to tell much. But neighbouring cells usually show
the same texture, so their differences say which variation is only noise. Clustering starts in the directions
with the least of it, and then trains a classifier of single cells on its own smoothed labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.limits import MAP_LABELS
from mottle._core.tags import stored
from mottle._numba.jit import kernel, summing_kernel
from mottle.errors import DataError
from mottle.learning.classifiers.linear import LDA, LinearHead
from mottle.learning.clustering import choose_k, kmeans, nearest, try_counts
from mottle.learning.stages import SEED, unit_rows

_LONGEST_REACH = 16
_REACH = 4
_PULL = 2.0
_COMPONENTS = 24
_SPARE_COMPONENTS = 4
_CHOOSING_COMPONENTS = 8
_LEAST_SHRINKAGE = 0.03
_EVEN_SHARE = 0.6
_CLUSTERED_CELLS = 4000
_RETRAININGS = 3
_BOUNDARY_COST = 2.0


@stored("segmenter")
@dataclass(frozen=True, eq=False)
class Segmenter:
    """Scores each cell for each label, then lets neighbouring cells agree.

    >>> features = np.random.default_rng(0).normal(size=(3, 8, 4)).astype(np.float32)
    >>> features[:, 5:] += 4
    >>> usable = np.ones((3, 8), bool)
    >>> segmenter, _ = Segmenter.fit([(features, usable)], k=2)
    >>> segmenter.label(features, usable)[0].tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """

    weights: Annotated[Floats, "labels features"]
    bias: Annotated[Floats, "labels"]
    pull: float
    """What a neighbour that is sure of its label adds to a cell's score for that label."""

    reach: int
    """How many cells beyond a cell can affect its label: one for each round of agreeing."""

    def __post_init__(self) -> None:
        require_between("k", self.k, 1, MAP_LABELS)
        require_between("the pull", self.pull, 0, 1e6)
        require_whole("the reach", self.reach, 0, _LONGEST_REACH)

    @property
    def k(self) -> int:
        return len(self.bias)

    @classmethod
    def fit(cls, patches: Sequence[tuple[Floats, Mask]], k: int | None) -> tuple["Segmenter", str]:
        """A segmenter whose labels run from the commonest to the rarest, and the reason for their number.

        A patch is features of shape (rows, columns, values) and a mask of its usable cells. There are fewer
        than ``k`` labels if the cells do not fall into so many kinds.
        """
        if k is not None:
            k = require_whole("k", k, 1, MAP_LABELS)
        rows = _usable_rows(patches)
        neighbors = neighbors_in([usable for _, usable in patches])
        slow = _slow_components(rows, neighbors, max(_COMPONENTS, (k or 0) + _SPARE_COMPONENTS))
        if k is None:
            k, reason = _chosen_k(slow, neighbors)
        else:
            reason = "that number was asked for"
        tries = (_retrained(slow, labels, neighbors)[1] for labels in _first_labels(slow, neighbors, k))
        best = min(tries, key=lambda labels: (-labels.max(), _cost(slow, labels, neighbors)))
        head, labels = _retrained(rows, best, neighbors)
        order = np.argsort(-np.bincount(labels), kind="stable")
        if len(order) < k:
            reason = f"the cells do not fall into as many as {k} kinds"
        return cls(np.ascontiguousarray(head.weights.T[order]), head.bias[order], _PULL, _REACH), reason

    def label(self, features: Floats, usable: Mask, origin: Floats | None = None) -> Array:
        """Labels as uint8 for features of shape (rows, columns, values). Unusable cells get 0, and are not read.

        ``origin`` is subtracted from each cell's values first.
        """
        length = self.weights.shape[1]
        _check_shapes(features, usable, length)
        rows = np.ascontiguousarray(features, np.float32).reshape(usable.size, length)
        cells = np.flatnonzero(usable)
        scores = np.empty((len(cells), self.k), np.float32)
        origin = np.zeros(length, np.float32) if origin is None else np.ascontiguousarray(origin, np.float32)
        _project(rows, cells, origin, np.ascontiguousarray(self.weights, np.float32), scores)
        labels = np.zeros(usable.shape, np.uint8)
        labels[usable] = agreed(scores + self.bias, neighbors_in([usable]), self.pull, self.reach)
        return labels


def _check_shapes(features: Floats, usable: Mask, length: int) -> None:
    if usable.ndim != 2 or usable.dtype != bool or features.shape != (*usable.shape, length):
        raise DataError(
            f"features of shape {features.shape} came with a {usable.dtype} mask of shape {usable.shape}: "
            f"give (rows, columns, {length}) and a bool mask of (rows, columns)"
        )


def _usable_rows(patches: Sequence[tuple[Floats, Mask]]) -> Floats:
    for features, usable in patches:
        _check_shapes(features, usable, patches[0][0].shape[-1])
    if not any(usable.any() for _, usable in patches):
        raise DataError("there are no usable cells to learn from: use larger pictures or smaller cells")
    rows = np.concatenate([features[usable] for features, usable in patches], dtype=np.float32)
    if not np.isfinite(rows).all():
        raise DataError("some cells have features that are not finite: mask those cells out")
    return rows


def _slow_components(rows: Floats, neighbors: Integers, count: int) -> Floats:
    """The directions that vary most against the differences between neighbours, in units of those differences.

    These are the maximum autocorrelation factors of Switzer and Green (1984).
    """
    centered = rows - rows[0]  # So that equal cells give exact zeros, which a rounded mean would not.
    centered -= centered.mean(axis=0)
    length = rows.shape[1]
    total, noise = (centered.T @ centered).astype(np.float64) / len(rows), np.zeros((length, length))
    pairs = 0
    for first, second in adjacent_pairs(neighbors):
        steps = rows[first] - rows[second]
        noise += steps.T @ steps / 2
        pairs += len(steps)
    noise /= max(pairs, 1)
    # With few pairs for each value, some directions would look quiet by chance.
    shrinkage = max(_LEAST_SHRINKAGE, length / (length + pairs))
    level = max(np.trace(noise), 1e-4 * np.trace(total)) / length or 1.0
    variances, axes = np.linalg.eigh((1 - shrinkage) * noise + shrinkage * level * np.eye(length))
    whitening = axes / np.sqrt(variances)
    turn = np.linalg.eigh(whitening.T @ (total - noise) @ whitening)[1][:, ::-1][:, :count]
    return np.asarray(centered @ (whitening @ turn).astype(np.float32))


def _windows(slow: Floats, neighbors: Integers) -> tuple[Floats, Mask]:
    """The mean of the 3×3 window round each cell, and which windows are even enough to hold one texture."""
    means = widened(slow, neighbors)
    spread = (widened(slow**2, neighbors) - means**2).sum(axis=1)
    return means, spread <= np.quantile(spread, _EVEN_SHARE)


def _chosen_k(slow: Floats, neighbors: Integers) -> tuple[int, str]:
    if not slow.any():
        return choose_k([])
    means, even = _windows(slow[:, :_CHOOSING_COMPONENTS], neighbors)
    return choose_k(try_counts(unit_rows(means[even])))


def _first_labels(slow: Floats, neighbors: Integers, k: int) -> Iterator[Integers]:
    """k-means on several views of the cells, since no one view suits all pictures.

    Even windows avoid the mixtures along boundaries, but may miss a coarse texture, which wide windows keep.
    Unit length stops one very distinct texture from taking several labels.
    """
    near, even = _windows(slow[:, : k + _SPARE_COMPONENTS], neighbors)
    shuffled = np.random.default_rng(SEED).permutation(len(slow))
    for means, cells in ((near, shuffled[even[shuffled]]), (widened(near, neighbors), shuffled)):
        for points in (means, unit_rows(means)):
            sample = points[cells[:_CLUSTERED_CELLS]]
            labels = nearest(points, kmeans(sample, min(k, len(sample)), starts=3))[0]
            yield np.unique(labels, return_inverse=True)[1]


def _retrained(rows: Floats, labels: Integers, neighbors: Integers) -> tuple[LinearHead, Integers]:
    """A classifier of single cells, trained again and again on its own smoothed labels, and those labels."""
    result = None
    for _ in range(_RETRAININGS):
        head = _discriminant(rows, labels)
        labels = agreed(head.scores(rows), neighbors, _PULL, _REACH)
        kept, labels = np.unique(labels, return_inverse=True)
        if result and len(kept) < head.width:
            break
        result = LinearHead(head.weights[:, kept], head.bias[kept]), labels
    assert result
    return result


def _discriminant(rows: Floats, labels: Integers) -> LinearHead:
    if not labels.any():
        return LinearHead(np.zeros((rows.shape[1], 1), np.float32), np.zeros(1, np.float32))
    head = LDA(shrinkage=0.1).fit(rows, labels)
    # Neighbours take the place of the prior. With both, common labels would swallow rare ones.
    return LinearHead(head.weights, head.bias - np.log(np.bincount(labels) / len(labels), dtype=np.float32))


def _cost(slow: Floats, labels: Integers, neighbors: Integers) -> float:
    """Negative log-likelihood for each cell, of Gaussians with one covariance, plus the boundaries' length."""
    centers = np.array([slow[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    scatter = (slow - centers[labels]).astype(np.float64)
    volume = np.linalg.slogdet(scatter.T @ scatter / len(slow) + 1e-3 * np.eye(slow.shape[1]))[1]
    boundary = sum(np.count_nonzero(labels[one] != labels[other]) for one, other in adjacent_pairs(neighbors))
    return float(volume / 2 + _BOUNDARY_COST * boundary / len(slow))


@summing_kernel
def _project(rows: Floats, cells: Integers, origin: Floats, weights: Floats, scores: Floats) -> None:
    """A matrix product whose rounding, unlike BLAS's, does not depend on a row's place among the others."""
    for index in range(len(cells)):
        row = rows[cells[index]]
        for label in range(len(weights)):
            weight, total = weights[label], np.float32(0)
            for column in range(len(row)):
                total += (row[column] - origin[column]) * weight[column]
            scores[index, label] = total


# MERGED The usable cells of grids as a graph, and smoothing over it.
# MERGED
# MERGED Only usable cells are nodes, numbered in reading order. Every sum runs in a fixed order over one cell's
# MERGED neighbours, so a cell's result does not depend on where it lies in a tile.

_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))
_SIDES = 4
_CORNER_PULL = np.float32(0.7)


def neighbors_in(masks: Sequence[Mask]) -> Integers:
    """For each usable cell, the four beside it (east, south, west, north), then the four at its corners, or -1.

    >>> neighbors_in([np.array([[True, True], [True, False]])])[0].tolist()
    [1, 2, -1, -1, -1, -1, -1, -1]
    """
    tables, first = [], 0
    for mask in masks:
        (rows, columns), count = mask.shape, int(mask.sum())
        numbers = np.full((rows + 2, columns + 2), -1, np.int64)
        numbers[1:-1, 1:-1][mask] = np.arange(first, first + count)
        shifted = [numbers[1 + down :, 1 + across :][:rows, :columns][mask] for down, across in _STEPS]
        tables.append(np.stack(shifted, axis=1))
        first += count
    return np.concatenate(tables)


def adjacent_pairs(neighbors: Integers) -> Iterator[tuple[Integers, Integers]]:
    """The cells that have a neighbour to the east, with those neighbours; then the same for the south."""
    for others in neighbors.T[:2]:
        cells = np.flatnonzero(others >= 0)
        yield cells, others[cells]


def widened(rows: Floats, neighbors: Integers) -> Floats:
    """The mean of each cell's row and its neighbours' rows.

    >>> widened(np.array([[0.0], [6], [3]]), neighbors_in([np.ones((1, 3), bool)])).ravel().tolist()
    [3.0, 3.0, 4.5]
    """
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    total = sum((padded[column] for column in neighbors.T), rows)
    return np.asarray(total / (1 + (neighbors >= 0).sum(axis=1, keepdims=True)), np.float32)


def agreed(scores: Floats, neighbors: Integers, pull: float, rounds: int) -> Integers:
    """Each cell's best label once neighbours have drawn it toward theirs: mean field in a Potts model.

    Scores are log-likelihoods. A neighbour that is sure of a label adds ``pull`` to that label's score.

    >>> line = neighbors_in([np.ones((1, 3), bool)])
    >>> agreed(np.array([[9, 0], [0, 1], [9, 0]]), line, pull=1, rounds=1).tolist()
    [0, 0, 0]
    """
    scores = np.ascontiguousarray(scores, np.float32)
    current, beliefs = scores.copy(), np.empty_like(scores)
    for _ in range(rounds):
        _believe(current, beliefs)
        _draw(scores, beliefs, neighbors, np.float32(pull), current)
    return np.asarray(current.argmax(axis=1))


@kernel
def _believe(scores: Floats, beliefs: Floats) -> None:
    for cell in range(len(scores)):
        own, belief = scores[cell], beliefs[cell]
        best, total = own[0], np.float32(0)
        for label in range(len(own)):
            best = max(best, own[label])
        for label in range(len(own)):
            belief[label] = np.exp(own[label] - best)
            total += belief[label]
        for label in range(len(own)):
            belief[label] /= total


@kernel
def _draw(scores: Floats, beliefs: Floats, neighbors: Integers, pull: np.float32, drawn: Floats) -> None:
    for cell in range(len(scores)):
        for label in range(scores.shape[1]):
            drawn[cell, label] = scores[cell, label]
        for step in range(neighbors.shape[1]):
            other = neighbors[cell, step]
            if other >= 0:
                strength = pull if step < _SIDES else pull * _CORNER_PULL
                for label in range(scores.shape[1]):
                    drawn[cell, label] += strength * beliefs[other, label]

"""Unsupervised segmentation of grids of cells by texture.

One cell is too small a sample of its texture for k-means to tell much. But neighbouring cells usually show
the same texture, so their differences say which variation is only noise. Clustering starts in the directions
with the least of it. Self-training then fits a classifier of single cells to its own smoothed labels.

The usable cells are the nodes of a graph, numbered in reading order. Every sum runs in a fixed order over one cell's
neighbours, so a cell's result does not depend on where it lies in a tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.limits import MAP_LABELS
from mottle._core.tags import stored
from mottle._numba.jit import kernel
from mottle.errors import DataError
from mottle.learning import SEED
from mottle.learning.batches import rowwise_product
from mottle.learning.classifiers.linear import LDA, FittedLinear
from mottle.learning.clustering import choose_k, kmeans, nearest_centers, score_k_values
from mottle.learning.transforms import unit_rows

_MAX_REACH = 16
_REACH = 4
_COUPLING = 2.0
_COMPONENTS = 24
_SPARE_COMPONENTS = 4
_CHOOSING_COMPONENTS = 8
_MIN_SHRINKAGE = 0.03
_UNIFORM_SHARE = 0.6
_CLUSTERED_CELLS = 4000
_SELF_TRAINING_ROUNDS = 3
_BOUNDARY_COST = 2.0
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))
_SIDES = 4
_CORNER_WEIGHT = np.float32(0.7)


@stored("segmenter", coupling="pull")
@dataclass(frozen=True, eq=False)
class Segmenter:
    """A linear classifier of cells, followed by mean-field smoothing.

    >>> features = np.random.default_rng(0).normal(size=(3, 8, 4)).astype(np.float32)
    >>> features[:, 5:] += 4
    >>> usable = np.ones((3, 8), bool)
    >>> segmenter, _ = Segmenter.fit([(features, usable)], k=2)
    >>> segmenter.label(features, usable)[0].tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """

    weights: Annotated[Floats, "labels features"]
    bias: Annotated[Floats, "labels"]
    coupling: float
    """What a neighbour that is sure of its label adds to a cell's score for that label."""

    reach: int
    """How many cells beyond a cell can affect its label: one for each round of smoothing."""

    def __post_init__(self) -> None:
        require_between("k", self.k, 1, MAP_LABELS)
        require_between("the pull", self.coupling, 0, 1e6)
        require_whole("the reach", self.reach, 0, _MAX_REACH)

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
        neighbors = grid_neighbors([usable for _, usable in patches])
        factors = _autocorrelation_factors(rows, neighbors, max(_COMPONENTS, (k or 0) + _SPARE_COMPONENTS))
        if k is None:
            k, reason = _choose_label_count(factors, neighbors)
        else:
            reason = "that number was asked for"
        candidates = (
            _self_train(factors, labels, neighbors)[1] for labels in _initial_labelings(factors, neighbors, k)
        )
        best = min(candidates, key=lambda labels: (-labels.max(), _energy(factors, labels, neighbors)))
        classifier, labels = _self_train(rows, best, neighbors)
        order = np.argsort(-np.bincount(labels), kind="stable")
        if len(order) < k:
            reason = f"the cells do not fall into as many as {k} kinds"
        return cls(
            np.ascontiguousarray(classifier.weights.T[order]), classifier.bias[order], _COUPLING, _REACH
        ), reason

    def label(self, features: Floats, usable: Mask, origin: Floats | None = None) -> Array:
        """Labels as uint8 for features of shape (rows, columns, values). Unusable cells get 0, and are not read.

        ``origin`` is subtracted from each cell's values first.
        """
        length = self.weights.shape[1]
        _check_shapes(features, usable, length)
        origin = np.zeros(length) if origin is None else origin
        rows = features.reshape(usable.size, length)
        scores = rowwise_product(rows, np.flatnonzero(usable), origin, self.weights) + self.bias
        labels = np.zeros(usable.shape, np.uint8)
        labels[usable] = smooth_labels(scores, grid_neighbors([usable]), self.coupling, self.reach)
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
    shrinkage = max(_MIN_SHRINKAGE, length / (length + pairs))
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


def _choose_label_count(factors: Floats, neighbors: Integers) -> tuple[int, str]:
    if not factors.any():
        return choose_k([])
    means, uniform = _uniform_windows(factors[:, :_CHOOSING_COMPONENTS], neighbors)
    return choose_k(score_k_values(unit_rows(means[uniform])))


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


def _self_train(rows: Floats, labels: Integers, neighbors: Integers) -> tuple[FittedLinear, Integers]:
    """LDA, refitted several times to its own smoothed labels, and those labels. It stops before losing one."""
    result = None
    for _ in range(_SELF_TRAINING_ROUNDS):
        classifier = _fit_lda(rows, labels)
        labels = smooth_labels(classifier.scores(rows), neighbors, _COUPLING, _REACH)
        kept, labels = np.unique(labels, return_inverse=True)
        if result and len(kept) < len(classifier.bias):
            break
        result = FittedLinear(classifier.weights[:, kept], classifier.bias[kept]), labels
    assert result
    return result


def _fit_lda(rows: Floats, labels: Integers) -> FittedLinear:
    if not labels.any():
        return FittedLinear.for_one_class(rows.shape[1])
    classifier = LDA(shrinkage=0.1).fit(rows, labels)
    # Neighbours take the place of the prior. With both, common labels would swallow rare ones.
    log_priors = np.log(np.bincount(labels) / len(labels), dtype=np.float32)
    return FittedLinear(classifier.weights, classifier.bias - log_priors)


def _energy(factors: Floats, labels: Integers, neighbors: Integers) -> float:
    """Negative log-likelihood for each cell, of Gaussians with one covariance, plus the boundaries' length."""
    centers = np.array([factors[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    scatter = (factors - centers[labels]).astype(np.float64)
    volume = np.linalg.slogdet(scatter.T @ scatter / len(factors) + 1e-3 * np.eye(factors.shape[1]))[1]
    boundary = sum(
        np.count_nonzero(labels[one] != labels[other]) for one, other in _adjacent_pairs(neighbors)
    )
    return float(volume / 2 + _BOUNDARY_COST * boundary / len(factors))


def grid_neighbors(masks: Sequence[Mask]) -> Integers:
    """For each usable cell, the four beside it (east, south, west, north), then the four at its corners, or -1.

    >>> grid_neighbors([np.array([[True, True], [True, False]])])[0].tolist()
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


def _adjacent_pairs(neighbors: Integers) -> Iterator[tuple[Integers, Integers]]:
    """The cells that have a neighbour to the east, with those neighbours; then the same for the south."""
    for others in neighbors.T[:2]:
        cells = np.flatnonzero(others >= 0)
        yield cells, others[cells]


def _window_means(rows: Floats, neighbors: Integers) -> Floats:
    """The mean of each cell's row and its neighbours' rows.

    >>> _window_means(np.array([[0.0], [6], [3]]), grid_neighbors([np.ones((1, 3), bool)])).ravel().tolist()
    [3.0, 3.0, 4.5]
    """
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    total = sum((padded[column] for column in neighbors.T), rows)
    return np.asarray(total / (1 + (neighbors >= 0).sum(axis=1, keepdims=True)), np.float32)


def smooth_labels(scores: Floats, neighbors: Integers, coupling: float, rounds: int) -> Integers:
    """Each cell's best label after mean-field smoothing in a Potts model.

    Scores are log-likelihoods. A neighbour that is sure of a label adds ``coupling`` to that label's score.

    >>> line = grid_neighbors([np.ones((1, 3), bool)])
    >>> smooth_labels(np.array([[9, 0], [0, 1], [9, 0]]), line, coupling=1, rounds=1).tolist()
    [0, 0, 0]
    """
    scores = np.ascontiguousarray(scores, np.float32)
    current, beliefs = scores.copy(), np.empty_like(scores)
    for _ in range(rounds):
        _softmax_rows(current, beliefs)
        _add_messages(scores, beliefs, neighbors, np.float32(coupling), current)
    return np.asarray(current.argmax(axis=1))


@kernel
def _softmax_rows(scores: Floats, beliefs: Floats) -> None:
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
def _add_messages(
    scores: Floats, beliefs: Floats, neighbors: Integers, coupling: np.float32, updated: Floats
) -> None:
    for cell in range(len(scores)):
        for label in range(scores.shape[1]):
            updated[cell, label] = scores[cell, label]
        for step in range(neighbors.shape[1]):
            other = neighbors[cell, step]
            if other >= 0:
                strength = coupling if step < _SIDES else coupling * _CORNER_WEIGHT
                for label in range(scores.shape[1]):
                    updated[cell, label] += strength * beliefs[other, label]

"""Refits a labelling of cells to itself.

Two classifiers alternate: one of the squares into which cells are cut, which places the boundaries, and one of the cells
that no boundary crosses. So a mixed cell never gets a label of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.geometry import Box
from mottle.errors import DataError
from mottle.learning.autocorrelation import (
    adjacent_pairs,
    grid_neighbors,
    window_means,
)
from mottle.learning.batches import row_batches
from mottle.learning.boundaries import NO_LABEL, enlarged, evidence_of, refine_labels
from mottle.learning.classifiers.linear import FittedLinear
from mottle.learning.segmentation import Segmenter, smooth_labels

_REACH, _COUPLING = 2, 0.9
_CELL_SHRINKAGE, _SQUARE_SHRINKAGE = 0.05, 0.01
_PURE_SHARE = 0.85
_MIXED_COST, _BOUNDARY_COST, _BALANCE_GAIN = 4, 3, 0.75
_GAP = 2
"""Cells between patches that are laid side by side, so that none sways another."""


class Patch(NamedTuple):
    """A rectangle of cells, each of which is cut into n×n squares."""

    features: Floats
    """(rows, columns, values)."""

    usable: Mask
    details: Floats
    """The squares' own features: (values, n × rows, n × columns)."""


class Labeling(NamedTuple):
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
class Sample:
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
    def of(cls, patches: Sequence[Patch]) -> "Sample":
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
            details[:, *box.scaled(factor).slices()] = patch.details
        rows, inside, details = features[usable], enlarged(usable, factor), details.reshape(len(details), -1)
        if not np.isfinite(rows).all():
            raise DataError("some cells have features that are not finite: mask those cells out")
        details -= (origin := details[:, inside.argmax()].copy())[:, None]  # Equal squares give exact zeros.
        details -= (mean := details @ (inside.ravel() / np.float32(inside.sum())).astype(np.float32))[:, None]
        details *= inside.ravel()
        return cls(usable, rows, grid_neighbors(usable), inside, details, origin + mean, details @ details.T)

    @property
    def factor(self) -> int:
        return len(self.inside) // len(self.usable)

    def self_train(self, rows: Floats, start: "Labeling | Integers", rounds: int) -> Labeling:
        """Refit the classifiers to their own labels, several times. After the first, it stops before losing one."""
        if isinstance(start, Labeling):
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

    def _relabel(self, rows: Floats, squares: Array, shares: Floats) -> Labeling:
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
            grid = smooth_labels(scores, self.usable, _COUPLING, _REACH)
            cells = grid[self.usable].astype(np.intp)
            squares = (
                refine_labels(grid, self._evidence(of_squares), self.inside) if self.factor > 1 else grid
            )
            shares = self._shares(squares, k)
            kept = np.intersect1d(cells, shares.argmax(axis=1))
            if len(kept) == k:
                return Labeling(cells, squares, shares, of_cells, of_squares)
            kept = kept if len(kept) else cells[:1]
            k, of_cells, of_squares = len(kept), _only(of_cells, kept), _only(of_squares, kept)

    def energy(self, factors: Floats, labeling: Labeling) -> float:
        """The log volume of the variation that the labels leave unexplained, plus costs for boundaries and mixed cells.

        A cell is expected to be its labels' means, in proportion to its shares. The residuals are averaged over
        windows, so that a missed region counts for more than the noise of single cells. The labels' entropy is
        a gain, or else a few extreme cells, such as a hole's rim, would take labels before the bulk is divided.
        """
        shares = labeling.shares.astype(np.float64)
        means = np.linalg.lstsq(shares.T @ shares, shares.T @ factors)[0].astype(np.float32)
        left = window_means(factors - labeling.shares @ means, self.neighbors).astype(np.float64)
        volume = np.linalg.slogdet(left.T @ left / len(left) + 1e-3 * np.eye(left.shape[1]))[1]
        mixed, sizes = np.mean(shares.max(axis=1) <= _PURE_SHARE), np.bincount(labeling.cells) / len(left)
        cuts = (labeling.cells[one] != labeling.cells[other] for one, other in adjacent_pairs(self.neighbors))
        costs = _MIXED_COST * mixed + _BOUNDARY_COST * sum(map(np.sum, cuts)) / len(left)
        return float(volume / 2 + costs + _BALANCE_GAIN * sizes @ np.log(sizes))

    def segmenter(self, labeling: Labeling) -> Segmenter:
        """The labelling's classifiers, with its labels from the commonest to the rarest."""
        order = np.argsort(-np.bincount(labeling.cells), kind="stable")
        cells, squares = _only(labeling.of_cells, order), _only(labeling.of_squares, order)
        squares = FittedLinear(squares.weights, squares.bias - self.center @ squares.weights)
        return Segmenter(np.ascontiguousarray(cells.weights.T), cells.bias, _COUPLING, _REACH, squares)

    def _evidence(self, classifier: FittedLinear) -> Array:
        evidence = np.empty((len(classifier.bias), self.inside.size), np.uint8)
        for some in row_batches(self.inside.size, 4 * len(evidence)):
            scores = classifier.weights.T @ self.details[:, some] + classifier.bias[:, None]
            evidence[:, some] = evidence_of(scores[:, None])[:, 0]
        return evidence.reshape(-1, *self.inside.shape)

    def _grid(self, cells: Integers) -> Array:
        grid = np.full(self.usable.shape, NO_LABEL, np.uint8)
        grid[self.usable] = cells
        return grid

    def _shares(self, squares: Array, k: int) -> Floats:
        by_cell = squares.reshape(len(self.usable), self.factor, -1, self.factor).swapaxes(1, 2)[self.usable]
        slots = by_cell.reshape(len(by_cell), -1) + k * np.arange(len(by_cell))[:, None]
        counts = np.bincount(slots.ravel(), minlength=k * len(by_cell)).reshape(-1, k)
        return np.asarray(counts / self.factor**2, np.float32)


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
    each, counts = np.arange(k, dtype=labels.dtype)[:, None], np.bincount(labels, minlength=k)[:k]
    # `@` would hold the GIL, since the result is small.
    sums = [
        np.dot(columns, (labels == each[some]).astype(np.float32).T) for some in row_batches(k, len(labels))
    ]
    centers = np.hstack(sums) / counts
    within = (scatter - centers * counts @ centers.T) / counts.sum()
    level = max(np.trace(within), 1e-3 * np.trace(scatter) / counts.sum()) / len(within) or 1.0
    weights = np.linalg.solve((1 - shrinkage) * within + shrinkage * level * np.eye(len(within)), centers)
    return FittedLinear(weights.astype(np.float32), -(weights * centers).sum(axis=0).astype(np.float32) / 2)

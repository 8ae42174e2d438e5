"""Regions of like texture in grids of cells, found without labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle.arrays import Array, Floats, Integers, Mask
from mottle.errors import DataError, require_between
from mottle.jit import summing_kernel
from mottle.learning.classifiers.linear import LDA
from mottle.learning.clustering import choose_k, kmeans, nearest, try_counts
from mottle.learning.lattice import agreed, neighbours_in, widened
from mottle.learning.stages import Projection

MOST_LABELS = 254


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Scores each cell for each label, then lets neighbouring cells agree."""

    weights: Annotated[Floats, "labels features"]
    bias: Annotated[Floats, "labels"]
    pull: float
    reach: int
    """How many cells beyond a cell can affect its label."""

    def __post_init__(self) -> None:
        require_between("k", self.k, 1, MOST_LABELS)
        require_between("the reach", self.reach, 0, 16)

    @property
    def k(self) -> int:
        return len(self.bias)

    @classmethod
    def fit(cls, patches: Sequence[tuple[Floats, Mask]], k: int | None) -> tuple["Segmenter", str]:
        """A segmenter for grids like these, and the reason for its number of labels."""
        if not any(usable.any() for _, usable in patches):
            raise DataError("there are no cells to learn from")
        rows = np.concatenate([features[usable] for features, usable in patches])
        neighbours = neighbours_in([usable for _, usable in patches])
        wide = widened(Projection.principal(rows, 32).apply(rows), neighbours)
        k, reason = choose_k(try_counts(wide)) if k is None else (k, "as asked")
        labels = nearest(wide, kmeans(wide, k, starts=3))[0]
        if labels.min() == labels.max():
            return cls(np.zeros((1, rows.shape[1]), np.float32), np.zeros(1, np.float32), 0.0, 0), reason
        for _ in range(3):
            head = LDA().fit(rows, np.unique(labels, return_inverse=True)[1])
            labels = agreed(head.scores(rows), neighbours, 3.0, 4)
        order = np.argsort(-np.bincount(labels, minlength=head.width), kind="stable")
        return cls(np.ascontiguousarray(head.weights.T[order]), head.bias[order], 3.0, 4), reason

    def label(self, features: Floats, usable: Mask) -> Array:
        """Labels as uint8 for features of shape (rows, columns, values). Unusable cells get 0."""
        if features.shape != (*usable.shape, self.weights.shape[1]):
            raise DataError(f"features of shape {features.shape} do not fit this model")
        rows = np.ascontiguousarray(features, np.float32).reshape(usable.size, self.weights.shape[1])
        cells = np.flatnonzero(usable)
        scores = np.empty((len(cells), self.k), np.float32)
        _project(rows, cells, np.ascontiguousarray(self.weights, np.float32), scores)
        labels = np.zeros(usable.shape, np.uint8)
        labels[usable] = agreed(scores + self.bias, neighbours_in([usable]), self.pull, self.reach)
        return labels


@summing_kernel
def _project(rows: Floats, cells: Integers, weights: Floats, scores: Floats) -> None:
    """A matrix product whose rounding, unlike BLAS's, does not depend on a row's place among the others."""
    for index in range(len(cells)):
        row = rows[cells[index]]
        for label in range(len(weights)):
            weight, total = weights[label], np.float32(0)
            for column in range(len(row)):
                total += row[column] * weight[column]
            scores[index, label] = total

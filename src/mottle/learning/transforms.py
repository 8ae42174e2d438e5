"""Fitted transformations of rows: square roots, merged bins, scaling and PCA."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning import current_seed
from mottle.learning.batches import row_batches

_EXACT_COLUMNS = 512
_GRAM_COLUMNS, _GRAM_RATIO = 4096, 8
_LEAST_VARIANCE = 1e-6
"""As a share of the first component's. Less is lost in the rounding of a Gram matrix."""


class Transformer(ABC):
    """A fitted transformation: a frozen dataclass of arrays that maps float32 rows to float32 rows."""

    @abstractmethod
    def apply(self, rows: Floats) -> Floats:
        """New rows. The given ones are left as they are."""

    def names(self, before: list[str]) -> list[str]:
        """The names of the new columns, given the old."""
        return before


@stored("square-root")
@dataclass(frozen=True, eq=False)
class SquareRoot(Transformer):
    """The signed square root of each value."""

    def apply(self, rows: Floats) -> Floats:
        roots = np.abs(rows)
        return np.asarray(np.copysign(np.sqrt(roots, out=roots), rows, out=roots))


@stored("merged-bins")
@dataclass(frozen=True, eq=False)
class MergedBins(Transformer):
    """Quantile binning: joins each histogram's fine bins into bins that training pictures fill about equally."""

    bin_of: Annotated[Integers, "fine"]
    bins: int

    def __post_init__(self) -> None:
        if not 0 <= self.bin_of.min() <= self.bin_of.max() < self.bins <= len(self.bin_of):
            raise ValueError("its bins do not match")

    @classmethod
    def fit(cls, rows: Floats, fine: int, bins: int) -> "MergedBins":
        """Fit to rows of one or more histograms with ``fine`` bins each.

        >>> MergedBins.fit(np.array([[0.5, 0.1, 0.1, 0.3]]), fine=4, bins=2).bin_of.tolist()
        [0, 1, 1, 1]
        """
        mass = rows.sum(axis=0, dtype=np.float64).reshape(-1, fine).sum(axis=0) + 1e-12
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        return cls(np.minimum(middles * bins, bins - 1).astype(np.int64), bins)

    def apply(self, rows: Floats) -> Floats:
        merge = np.eye(self.bins, dtype=np.float32)[self.bin_of]
        return np.asarray(rows.reshape(-1, len(merge)) @ merge).reshape(len(rows), -1)

    def names(self, before: list[str]) -> list[str]:
        stems = [name.rstrip("0123456789") for name in before[:: len(self.bin_of)]]
        return [f"{stem}{number}" for stem in stems for number in range(self.bins)]


@stored("scaling")
@dataclass(frozen=True, eq=False)
class Scaling(Transformer):
    """Shifts each column, then scales it."""

    mean: Annotated[Floats, "columns"]
    factor: Annotated[Floats, "columns"]

    @classmethod
    def standardizing(cls, rows: Floats) -> "Scaling":
        """Zero mean and unit variance. A column that is constant in training is ignored.

        >>> rows = np.array([[1, 5], [3, 5]], np.float32)
        >>> Scaling.standardizing(rows).apply(rows).tolist()
        [[-1.0, 0.0], [1.0, 0.0]]
        """
        mean, variance = moments(rows)
        varies = variance > (1e-6 * mean) ** 2
        return cls(mean, np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0).astype(np.float32))

    @classmethod
    def weighting(cls, rows: Floats, variance: float) -> "Scaling":
        """Zero mean, and one factor for all columns that makes their variances add up to ``variance``."""
        mean, each = moments(rows)
        varies = each.sum() > 1e-12 * (mean @ mean)
        return cls(mean, np.full_like(mean, np.sqrt(variance / each.sum()) if varies else 0))

    def apply(self, rows: Floats) -> Floats:
        scaled = rows - self.mean
        scaled *= self.factor
        return scaled


@stored("projection")
@dataclass(frozen=True, eq=False)
class Projection(Transformer):
    """A projection onto principal components."""

    mean: Annotated[Floats, "columns"]
    axes: Annotated[Floats, "columns components"]

    @classmethod
    def principal(cls, rows: Floats, components: int, iterations: int = 4) -> "Projection":
        """PCA, with at most one component for each row or column.

        Wide rows go by randomised subspace iteration (Halko, Martinsson and Tropp, 2011). scikit-learn's would cost
        a second to import. A few very wide rows go by their Gram matrix, and any axes beyond their rank are zero.
        """
        mean, _ = moments(rows)
        centered = rows - mean
        components = min(components, *rows.shape)
        if rows.shape[1] > max(_GRAM_COLUMNS, _GRAM_RATIO * len(rows)):
            return cls(mean, _axes_by_gram(centered, components))
        if rows.shape[1] <= _EXACT_COLUMNS:
            basis = np.eye(rows.shape[1], dtype=np.float32)
        else:
            shape = rows.shape[1], min(components + 16, *rows.shape)
            basis = np.random.default_rng(current_seed()).standard_normal(shape, np.float32)
            for _ in range(iterations if shape[1] < len(rows) else 1):  # One round spans all of a few rows.
                basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
        projected = (centered @ basis).astype(np.float64)
        axes = basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :components]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        return cls(mean, np.ascontiguousarray(axes, np.float32))

    def apply(self, rows: Floats) -> Floats:
        return np.asarray((rows - self.mean) @ self.axes)

    def names(self, before: list[str]) -> list[str]:
        return [f"pc{number + 1}" for number in range(self.axes.shape[1])]


def _axes_by_gram(centered: Floats, components: int) -> Floats:
    squares, vectors = np.linalg.eigh((centered @ centered.T).astype(np.float64))
    squares, vectors = squares[::-1][:components], vectors[:, ::-1][:, :components]
    factors = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(components)])
    factors *= (squares > _LEAST_VARIANCE * squares[0]) / np.sqrt(np.maximum(squares, 1e-30))
    return np.asarray(centered.T @ (vectors * factors).astype(np.float32), np.float32)


def unit_rows(rows: Floats) -> Floats:
    """Each row scaled to length 1, unless it is all zero."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-20)))


def moments(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance, as float32."""
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Each fits the cache.
    parts = (rows[batch] - mean for batch in row_batches(len(rows), 32 * rows.shape[1]))
    return mean, np.asarray(sum(np.einsum("ij,ij->j", part, part) for part in parts) / np.float32(len(rows)))

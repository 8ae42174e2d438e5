"""Fitted maps from rows to rows."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from mottle.arrays import Floats

SEED = 0


@dataclass(frozen=True, eq=False)
class Scaling:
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

    def apply(self, rows: Floats) -> Floats:
        scaled = rows - self.mean
        scaled *= self.factor
        return scaled


@dataclass(frozen=True, eq=False)
class Projection:
    """Onto principal components."""

    mean: Annotated[Floats, "columns"]
    axes: Annotated[Floats, "columns components"]

    @classmethod
    def principal(cls, rows: Floats, components: int) -> "Projection":
        """The leading components, by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
        mean, _ = moments(rows)
        centred = rows - mean
        width = min(components + 16, *centred.shape)
        basis = np.random.default_rng(SEED).standard_normal((centred.shape[1], width), np.float32)
        for _ in range(4):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        projected = (centred @ basis).astype(np.float64)
        axes = basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :components]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        return cls(mean, np.ascontiguousarray(axes, np.float32))

    def apply(self, rows: Floats) -> Floats:
        return np.asarray((rows - self.mean) @ self.axes)


Stage: TypeAlias = Scaling | Projection


def moments(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance, as float32."""
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - mean
    return mean, np.einsum("ij,ij->j", centred, centred) / np.float32(len(rows))

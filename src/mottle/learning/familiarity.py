"""Noticing a picture that is unlike every training picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from mottle.arrays import Floats, Integers, Mask
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.stages import SEED, Projection
from mottle.parallel import Pool

FALSE_ALARMS = 0.035
_EXEMPLARS = 4000
_COMPONENTS = 48
_FITTED_ROWS = 1000
_NEVER = 1e30


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The training pictures as one block of features sees them.

    Rows become partly whitened principal components, plus the length of what those leave out.
    """

    projection: Projection
    factors: Annotated[Floats, "coordinates"]
    exemplars: Annotated[Floats, "exemplars coordinates"]
    usual: float = 0.0
    """The median, over held-out pictures, of the log distance to the nearest exemplar."""

    spread: float = 1.0
    """From that median to the 90th percentile."""

    @classmethod
    def fit(cls, rows: Floats, unit: Integers) -> tuple["Neighborhood", Floats]:
        """The neighbourhood, and each row's strangeness when its own unit is left out; NaN if nothing is left."""
        shuffled = np.random.default_rng(SEED).permutation(len(rows))
        # Components fitted to a row leave little of it out, so few are kept when there are few rows.
        projection = Projection.principal(
            rows[shuffled[:_FITTED_ROWS]], min(_COMPONENTS, len(rows) // 20 + 1)
        )
        points = np.concatenate([_reduced(projection, rows[slab]) for slab in slabs(*rows.shape)])
        variances = np.mean(points**2, axis=0)
        floor = variances.sum() / (2 * _COMPONENTS) + np.float32(1e-12)
        factors = np.asarray(1 / np.sqrt(np.append(variances[:-1], np.float32(0)) + floor))
        points *= factors
        kept = shuffled[:_EXEMPLARS]
        nearest = np.empty(len(rows))
        for slab in slabs(len(rows), 8 * len(kept)):
            squares = squared_euclidean(points[slab], points[kept])
            squares[unit[slab, None] == unit[kept]] = np.inf
            nearest[slab] = squares.min(axis=1)
        fitted, known = cls(projection, factors, points[kept]), np.isfinite(nearest)
        if known.any():
            usual, high = np.quantile(_logarithm(nearest[known]), [0.5, 0.9]).tolist()
            fitted = replace(fitted, usual=usual, spread=max(high - usual, 0.1))
        return fitted, np.where(known, fitted._graded(nearest), np.nan)

    def strangeness(self, rows: Floats) -> Floats:
        return self._graded(
            squared_euclidean(_reduced(self.projection, rows) * self.factors, self.exemplars).min(axis=1)
        )

    def _graded(self, squares: Floats) -> Floats:
        """1 at the usual distance and 4 at the 90th percentile. Being very near earns little, so that no block
        can excuse what another finds strange."""
        return np.asarray(np.maximum((_logarithm(squares) - self.usual) / self.spread + 1, 0) ** 2)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Strangeness summed over the blocks, against a limit that few held-out pictures pass."""

    neighborhoods: tuple[Neighborhood, ...]
    limit: float

    @classmethod
    def fit(cls, blocks: Sequence[Floats], unit: Integers, pool: Pool) -> tuple["Familiarity", Mask]:
        """The fitted test, and its verdict on each training row when that row's own unit is left out."""
        neighborhoods, each = zip(*pool.map(lambda rows: Neighborhood.fit(rows, unit), blocks), strict=True)
        strangeness = np.sum(each, axis=0)
        known = strangeness[np.isfinite(strangeness)]
        limit = float(np.quantile(known, 1 - FALSE_ALARMS, method="higher")) + 1e-3 if len(known) else _NEVER
        return cls(neighborhoods, limit), strangeness > limit

    def unfamiliar(self, blocks: Sequence[Floats]) -> Mask:
        pairs = zip(self.neighborhoods, blocks, strict=True)
        return np.asarray(sum(neighborhood.strangeness(rows) for neighborhood, rows in pairs) > self.limit)


def _reduced(projection: Projection, rows: Floats) -> Floats:
    inside = projection.apply(rows)
    outside = rows - projection.mean - inside @ projection.axes.T
    return np.column_stack([inside, np.linalg.norm(outside, axis=1)])


def _logarithm(squares: Floats) -> Floats:
    return np.asarray(np.log(squares + 0.01))

"""Noticing a picture that is unlike every training picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.stages import SEED, Projection
from mottle.parallel import Pool

FALSE_ALARMS = 0.035
_EXEMPLARS = 4000
_COMPONENTS = 48
_FITTED_ROWS = 1000
_FEW_ROWS = 400
_FOLDS = 8
_NEVER = 1e30


@stored("neighborhood")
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
        # Components fitted to a row leave little of it out, so few are kept when there are few rows.
        components = min(_COMPONENTS, len(rows) // 20 + 1)
        fitted, kept = cls._around(rows, components)
        if len(rows) > _FEW_ROWS:
            nearest = fitted._nearest(rows, unit, unit[kept])
        else:
            # Each of a few rows shapes the components, and so looks more usual than a new row would.
            nearest, fold = np.full(len(rows), np.inf), np.unique(unit, return_inverse=True)[1] % _FOLDS
            for held in (fold == each for each in range(fold.max() + 1) if fold.any()):
                nearest[held] = cls._around(rows[~held], components)[0]._nearest(rows[held])
        known = np.isfinite(nearest)
        if known.any():
            usual, high = np.quantile(_logarithm(nearest[known]), [0.5, 0.9]).tolist()
            fitted = replace(fitted, usual=usual, spread=max(high - usual, 0.1))
        return fitted, np.where(known, fitted._graded(nearest), np.nan)

    def strangeness(self, rows: Floats) -> Floats:
        return self._graded(self._nearest(rows))

    @classmethod
    def _around(cls, rows: Floats, components: int) -> tuple["Neighborhood", Integers]:
        """An ungraded neighbourhood, and the rows that are its exemplars."""
        shuffled = np.random.default_rng(SEED).permutation(len(rows))
        projection = Projection.principal(rows[shuffled[:_FITTED_ROWS]], components)
        points = np.concatenate([_reduced(projection, rows[slab]) for slab in slabs(*rows.shape)])
        variances = np.mean(points**2, axis=0)
        floor = variances.sum() / (2 * _COMPONENTS) + np.float32(1e-12)
        factors = np.asarray(1 / np.sqrt(np.append(variances[:-1], np.float32(0)) + floor))
        kept = shuffled[:_EXEMPLARS]
        return cls(projection, factors, points[kept] * factors), kept

    def _nearest(self, rows: Floats, unit: Integers | None = None, owners: Integers | None = None) -> Floats:
        """The squared distance to the nearest exemplar, apart from those whose owner is the row's own unit."""
        nearest = np.empty(len(rows))
        for slab in slabs(len(rows), max(8 * len(self.exemplars), rows.shape[1])):
            squares = squared_euclidean(_reduced(self.projection, rows[slab]) * self.factors, self.exemplars)
            if unit is not None:
                squares[unit[slab, None] == owners] = np.inf
            nearest[slab] = squares.min(axis=1)
        return nearest

    def _graded(self, squares: Floats) -> Floats:
        """1 at the usual distance and 4 at the 90th percentile. Being very near earns little, so that no block
        can excuse what another finds strange."""
        return np.asarray(np.maximum((_logarithm(squares) - self.usual) / self.spread + 1, 0) ** 2)


@stored("novelty")
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """Strangeness summed over the blocks, against a limit that few held-out pictures pass."""

    neighborhoods: tuple[Neighborhood, ...]
    limit: float

    @classmethod
    def fit(cls, blocks: Sequence[Floats], unit: Integers, pool: Pool) -> tuple["NoveltyDetector", Mask]:
        """The fitted test, and its verdict on each training row when that row's own unit is left out."""
        neighborhoods, each = zip(*pool.map(lambda rows: Neighborhood.fit(rows, unit), blocks), strict=True)
        strangeness = np.sum(each, axis=0)
        limit = _limit(strangeness[np.isfinite(strangeness)])
        return cls(neighborhoods, limit), strangeness > limit

    def score(self, blocks: Sequence[Floats]) -> Floats:
        """Each row's novelty score, to compare with `limit`."""
        pairs = zip(self.neighborhoods, blocks, strict=True)
        return np.asarray(sum(neighborhood.strangeness(rows) for neighborhood, rows in pairs))


def _limit(held_out: Floats) -> float:
    """The strangeness that about `FALSE_ALARMS` of new familiar rows pass.

    A new row passes the highest of n others once in n + 1 times. Where that is too often, the limit goes
    further, as if the tail were exponential.
    """
    if not len(held_out):
        return _NEVER
    high = float(np.quantile(held_out, 1 - FALSE_ALARMS, method="higher"))
    shortfall = max(0.0, -np.log(FALSE_ALARMS * (len(held_out) + 1)))
    return high + float(shortfall * held_out.mean()) + 1e-3


def _reduced(projection: Projection, rows: Floats) -> Floats:
    inside = projection.apply(rows)
    outside = rows - projection.mean - inside @ projection.axes.T
    return np.column_stack([inside, np.linalg.norm(outside, axis=1)])


def _logarithm(squares: Floats) -> Floats:
    return np.asarray(np.log(squares + 0.01))

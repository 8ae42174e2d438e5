"""Noticing a picture that is unlike every training picture."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from mottle.arrays import Floats, Integers, Mask
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.stages import SEED, Projection

FALSE_ALARMS = 0.03
_EXEMPLARS = 4000
_COMPONENTS = 48
_FITTED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Distance to the nearest training picture, against a limit that few held-out pictures pass.

    Rows are reduced to their principal components, plus the length of what those leave out.
    """

    projection: Projection
    exemplars: Annotated[Floats, "exemplars coordinates"]
    limit: float

    @classmethod
    def fit(cls, rows: Floats, unit: Integers) -> tuple["Familiarity", Mask]:
        """The fitted test, and its verdict on each training row when that row's own unit is left out."""
        shuffled = np.random.default_rng(SEED).permutation(len(rows))
        # Components fitted to a row leave little of it out, so few are kept when there are few rows.
        components = min(_COMPONENTS, len(rows) // 20 + 1)
        blank = cls(Projection.principal(rows[shuffled[:_FITTED_ROWS]], components), rows[:0], 0.0)
        points = np.concatenate([blank._reduced(rows[slab]) for slab in slabs(*rows.shape)])
        kept = shuffled[:_EXEMPLARS]
        nearest = np.empty(len(rows))
        for slab in slabs(len(rows), len(kept)):
            squares = squared_euclidean(points[slab], points[kept])
            nearest[slab] = squares.min(axis=1, where=unit[slab, None] != unit[kept], initial=np.inf)
        known = nearest[np.isfinite(nearest)]
        limit = float(np.quantile(known, 1 - FALSE_ALARMS, method="higher")) if len(known) else 1e30
        return replace(blank, exemplars=points[kept], limit=limit + 1e-9), np.isfinite(nearest) & (
            nearest > limit
        )

    def unfamiliar(self, rows: Floats) -> Mask:
        return np.asarray(squared_euclidean(self._reduced(rows), self.exemplars).min(axis=1) > self.limit)

    def _reduced(self, rows: Floats) -> Floats:
        inside = self.projection.apply(rows)
        outside = rows - self.projection.mean - inside @ self.projection.axes.T
        return np.column_stack([inside, np.linalg.norm(outside, axis=1)])

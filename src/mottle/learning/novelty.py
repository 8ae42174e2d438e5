"""Novelty detection by the distance to the nearest training row, calibrated on held-out groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats, Halves, Integers
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.learning import current_seed, with_current_seed
from mottle.learning.batches import row_batches
from mottle.learning.neighbors import squared_euclidean, squared_lengths
from mottle.learning.transforms import Projection
from mottle.parallel import Pool

FALSE_ALARMS = 0.035
"""The share of new, familiar rows that a limit is set to flag."""

_EXEMPLARS = 2000, 4000
"""A quarter of the rows, within these bounds."""

_COMPONENTS = 48
_PCA_ROWS = 1000
_FEW_ROWS = 400
_FOLDS = 8
_NO_LIMIT = 1e30


@stored("neighborhood", median="usual")
@dataclass(frozen=True, eq=False)
class _BlockDetector:
    """The novelty score of one block of features.

    Distances are measured in partly whitened principal components, plus the length of the PCA residual.
    """

    projection: Projection
    factors: Annotated[Floats, "coordinates"]
    exemplars: Annotated[Halves, "exemplars coordinates"]
    median: float = 0.0
    """The median, over held-out pictures, of the log distance to the nearest exemplar."""

    spread: float = 1.0
    """From that median to the 90th percentile."""

    @classmethod
    def fit(cls, rows: Floats, groups: Integers, originals: int) -> tuple["_BlockDetector", Floats]:
        """The detector, and each original's score with its own group left out; NaN if there is no other group."""
        # Components fitted to a row leave little of it out, so few are kept when there are few rows.
        components = min(_COMPONENTS, originals // 20 + 1)
        fitted, kept = cls._uncalibrated(rows, components)
        if originals > _FEW_ROWS:
            nearest = fitted._squared_distances(rows[:originals], (groups[:originals], groups[kept]))
        else:
            # Each of a few rows shapes the components, and so looks more usual than a new row would.
            nearest, fold = np.full(originals, np.inf), np.unique(groups, return_inverse=True)[1] % _FOLDS
            for held in (fold == each for each in range(fold.max() + 1) if fold.any()):
                scored = np.flatnonzero(held[:originals])
                nearest[scored] = cls._uncalibrated(rows[~held], components)[0]._squared_distances(
                    rows[scored]
                )
        known = np.isfinite(nearest)
        if known.any():
            median, high = np.quantile(_log_distance(nearest[known]), [0.5, 0.9]).tolist()
            fitted = replace(fitted, median=median, spread=max(high - median, 0.1))
        return fitted, np.where(known, fitted._to_score(nearest), np.nan)

    def score(self, rows: Floats) -> Floats:
        return self._to_score(self._squared_distances(rows))

    @classmethod
    def _uncalibrated(cls, rows: Floats, components: int) -> tuple["_BlockDetector", Integers]:
        """A detector without its median and spread, and the indices of its exemplars."""
        shuffled = np.random.default_rng(current_seed()).permutation(len(rows))
        projection = Projection.principal(rows[shuffled[:_PCA_ROWS]], components)
        points = np.concatenate(
            [_with_residual(projection, rows[batch]) for batch in row_batches(*rows.shape)]
        )
        variances = np.mean(points**2, axis=0)
        floor = variances.sum() / (2 * _COMPONENTS) + np.float32(1e-12)
        factors = np.asarray(1 / np.sqrt(np.append(variances[:-1], np.float32(0)) + floor))
        kept = shuffled[: np.clip(len(rows) // 4, *_EXEMPLARS)]
        return cls(projection, factors, (points[kept] * factors).clip(-6e4, 6e4).astype(np.float16)), kept

    @cached_property
    def _exemplars(self) -> Floats:
        return self.exemplars.astype(np.float32)

    @cached_property
    def _lengths(self) -> Floats:
        return squared_lengths(self._exemplars)

    def _squared_distances(self, rows: Floats, groups: tuple[Integers, Integers] | None = None) -> Floats:
        """To each row's nearest exemplar. Given the ``groups`` of both, a row's own is left out."""
        squares = np.empty(len(rows))
        for batch in row_batches(len(rows), max(8 * len(self.exemplars), rows.shape[1])):
            points = _with_residual(self.projection, rows[batch]) * self.factors
            each = squared_euclidean(points, self._exemplars, self._lengths)
            if groups is not None:
                each[groups[0][batch, None] == groups[1]] = np.inf
            squares[batch] = each.min(axis=1)
        return squares

    def _to_score(self, squares: Floats) -> Floats:
        """1 at the median distance and 4 at the 90th percentile. The score stops at 0, so that a very close
        match in one block cannot cancel a high score in another.
        """
        return np.asarray(np.maximum((_log_distance(squares) - self.median) / self.spread + 1, 0) ** 2)


@stored("novelty", detectors="neighborhoods")
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """The sum of the blocks' novelty scores, and a limit that few held-out pictures exceed."""

    detectors: tuple[_BlockDetector, ...]
    limit: float

    @classmethod
    def fit(
        cls, blocks: Sequence[Floats], groups: Integers, pool: Pool, originals: int | None = None
    ) -> tuple["NoveltyDetector", Floats]:
        """The detector, and each original's score over the limit when its own group is left out.

        Rows from ``originals`` on are augmented copies. They are familiar too, but do not set the limit.
        """
        fit_block = with_current_seed(
            partial(_BlockDetector.fit, groups=groups, originals=originals or len(groups))
        )
        detectors, each = zip(*pool.map(fit_block, blocks), strict=True)
        scores = np.sum(each, axis=0)
        limit = _fit_limit(scores[np.isfinite(scores)])
        return cls(detectors, limit), np.nan_to_num(scores / limit)

    def score(self, blocks: Sequence[Floats]) -> Floats:
        """Each row's novelty score, to compare with `limit`."""
        pairs = zip(self.detectors, blocks, strict=True)
        return np.asarray(sum(detector.score(rows) for detector, rows in pairs))


def _fit_limit(held_out: Floats) -> float:
    """The score that about `FALSE_ALARMS` of new, familiar rows exceed.

    A new row exceeds the highest of n others once in n + 1 times. Where that is too often, the limit goes
    further, as if the tail were exponential.
    """
    if not len(held_out):
        return _NO_LIMIT
    high = float(np.quantile(held_out, 1 - FALSE_ALARMS, method="higher"))
    shortfall = max(0.0, -np.log(FALSE_ALARMS * (len(held_out) + 1)))
    return high + float(shortfall * held_out.mean()) + 1e-3


def _with_residual(projection: Projection, rows: Floats) -> Floats:
    inside = projection.apply(rows)
    outside = rows - projection.mean - inside @ projection.axes.T
    return np.concatenate([inside, np.sqrt(np.add.reduce(outside * outside, axis=1, keepdims=True))], axis=1)


def _log_distance(squares: Floats) -> Floats:
    return np.asarray(np.log(squares + 0.01))

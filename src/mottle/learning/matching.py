"""From divergences to labels, probabilities and a verdict on familiarity, with as little as one row a label."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.forking import cached_property
from mottle._core.tags import stored
from mottle.learning.distances import Distance, slabs
from mottle.learning.metric import AdaptedMetric, Copies, Metric, PlainMetric
from mottle.learning.novelty import FALSE_ALARMS
from mottle.learning.scoring import fit_inverse_temperature, softmax
from mottle.learning.stages import SEED

Divergence: TypeAlias = Literal["adapted", Distance]

_ADAPTED_INVERSE_TEMPERATURE = 5.0
"""The adapted divergence has no unit, so one value serves pictures of all kinds. Its copies are no test of it."""

_LIMIT_IN_DRIFTS = 3.3
_PRIOR_REFERENCES = 15
"""This many held-out references weigh as much as what is assumed without any."""

_LEAST_INVERSE_TEMPERATURE = 0.5
_FOLDS = 3
_MOST_PROBES = 1000
_TINY = 1e-9


class Verdict(NamedTuple):
    """What a `Matcher` says of some rows. The first three have the shape (rows, labels)."""

    probabilities: Floats
    divergences: Floats
    nearest: Integers
    """Each label's reference with the least divergence."""

    unfamiliar: Mask


@stored("matcher")
@dataclass(frozen=True, eq=False)
class Matcher:
    """A label's probability is in proportion to its least divergence to the power of minus ``sharpness``."""

    metric: Metric
    counts: Annotated[Integers, "labels"]
    """References of each label. The references are sorted by label."""

    inverse_temperature: float
    limit: float
    """The remoteness beyond which a row is unfamiliar."""

    def __post_init__(self) -> None:
        if (
            self.counts.dtype.kind != "i"
            or self.counts.min() < 1
            or self.inverse_temperature <= 0
            or self.limit < 0
        ):
            raise ValueError("its counts or its calibration are impossible")

    @classmethod
    def fit(cls, copies: Copies, divergence: Divergence, units: Integers) -> "Matcher":
        """``units`` numbers the references, with one number for those that show the same thing."""
        matcher = cls._assumed(copies, divergence)
        folds = _folds(copies.labels, units)
        scores, truth, remoteness = [], [], []
        for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
            rest = copies.subset(~held)
            trial = cls(_metric(rest, divergence), np.bincount(rest.labels), 1.0, 0.0)
            divergences, _, remote = trial._nearest(copies.originals[held][:_MOST_PROBES])
            scores.append(_scores(divergences))
            truth.append(copies.labels[held][:_MOST_PROBES])
            remoteness.append(remote)
        if not scores:
            return matcher
        trust = (count := sum(map(len, truth))) / (count + _PRIOR_REFERENCES)
        inverse_temperature = fit_inverse_temperature(np.concatenate(scores), np.concatenate(truth))
        limit = float(np.quantile(np.concatenate(remoteness), 1 - FALSE_ALARMS, method="higher"))
        return replace(
            matcher,
            inverse_temperature=_blend(
                matcher.inverse_temperature, max(inverse_temperature, _LEAST_INVERSE_TEMPERATURE), trust
            ),
            limit=_blend(matcher.limit, max(limit, matcher.limit / 10), trust),
        )

    def judge(self, rows: Floats) -> Verdict:
        divergences, nearest, remoteness = self._nearest(rows)
        return Verdict(
            softmax(_scores(divergences), self.inverse_temperature),
            divergences,
            nearest,
            remoteness > self.limit,
        )

    @classmethod
    def _assumed(cls, copies: Copies, divergence: Divergence) -> "Matcher":
        """Calibrated without a second picture of any label."""
        matcher = cls(
            _metric(copies, divergence),
            np.bincount(copies.labels),
            _ADAPTED_INVERSE_TEMPERATURE,
            _LIMIT_IN_DRIFTS,
        )
        if divergence == "adapted":
            return matcher
        probes = np.random.default_rng(SEED).permutation(np.flatnonzero(copies.altered))[:_MOST_PROBES]
        scores = _scores(matcher._nearest(copies.rows[probes])[0])
        inverse_temperature = fit_inverse_temperature(scores, copies.labels[copies.owners[probes]])
        return replace(
            matcher,
            inverse_temperature=max(
                inverse_temperature / _optimism(len(matcher.counts)), _LEAST_INVERSE_TEMPERATURE
            ),
        )

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum(self.counts) - self.counts

    def _nearest(self, rows: Floats) -> tuple[Floats, Integers, Floats]:
        """Each label's least divergence and the reference that has it, and each row's remoteness."""
        references, parts = int(self.counts.sum()), []
        for slab in slabs(len(rows), max(64 * references, 4 * rows.shape[1])):
            divergences, remoteness = self.metric.compare(rows[slab])
            least = np.minimum.reduceat(divergences, self._starts, axis=1)
            is_least = divergences == np.repeat(least, self.counts, axis=1)
            indices = np.where(is_least, np.arange(references, dtype=np.int32), references)
            parts.append((least, np.minimum.reduceat(indices, self._starts, axis=1), remoteness))
        least, nearest, remoteness = map(np.concatenate, zip(*parts, strict=True))
        return least, nearest, remoteness


def _metric(copies: Copies, divergence: Divergence) -> Metric:
    if divergence == "adapted":
        return AdaptedMetric.fit(copies)
    return PlainMetric.fit(copies, divergence)


def _scores(divergences: Floats) -> Floats:
    return np.asarray(-np.log(divergences + np.float32(_TINY)))


def _optimism(labels: int) -> float:
    """How many times too sharp a plain divergence comes out when calibrated on copies, not on new pictures.

    This is measured on public sets. With few labels copies are hardly ever mistaken, so it is greater.
    """
    return 1.2 + 4 / labels


def _blend(assumed: float, measured: float, trust: float) -> float:
    return float(assumed ** (1 - trust) * measured**trust)


def _folds(labels: Integers, units: Integers) -> Integers:
    """The fold in which each reference is held out; -1 if its label would be left with none.

    >>> _folds(np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 2])).tolist()
    [0, 0, 1, -1, -1]
    """
    folds = np.full(len(labels), -1)
    for label in np.unique(labels):
        ranks = np.unique(units[labels == label], return_inverse=True)[1]
        if ranks.any():
            folds[labels == label] = ranks % _FOLDS
    return folds

"""Nearest-reference classification with probabilities and a novelty flag, from as little as one row a label."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle.learning.distances import Distance, slabs
from mottle.learning.metric import AdaptedMetric, Copies, Metric, PlainMetric
from mottle.learning.neighbors import nearest_by_class
from mottle.learning.novelty import FALSE_ALARMS
from mottle.learning.scoring import fit_inverse_temperature, softmax
from mottle.learning.stages import SEED

Divergence: TypeAlias = Literal["adapted", Distance]

_PRIOR_INVERSE_TEMPERATURE = 5.0
"""For the adapted divergence, which has no unit. That metric is fitted to the copies, so they cannot calibrate it."""

_PRIOR_LIMIT = 3.3
"""A novelty score, and so in units of a reference's drift."""

_PRIOR_REFERENCES = 15
"""This many held-out references weigh as much as the prior calibration."""

_MIN_INVERSE_TEMPERATURE = 0.5
_FOLDS = 3
_MAX_PROBES = 1000
_MIN_DIVERGENCE = 1e-9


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
    """A label's probability is proportional to its least divergence to the power of ``-inverse_temperature``."""

    metric: Metric
    counts: Annotated[Integers, "labels"]
    """References of each label. The references are sorted by label."""

    inverse_temperature: float
    limit: float
    """The novelty score beyond which a row is unfamiliar."""

    def __post_init__(self) -> None:
        counts_are_valid = self.counts.dtype.kind == "i" and self.counts.min() >= 1
        if not counts_are_valid or self.inverse_temperature <= 0 or self.limit < 0:
            raise ValueError("its counts or its calibration are impossible")

    @classmethod
    def fit(cls, copies: Copies, divergence: Divergence, groups: Integers) -> "Matcher":
        """Fit the metric, and calibrate on held-out references where a label has several ``groups`` of them."""
        matcher = cls._fit_prior(copies, divergence)
        folds = _folds(copies.labels, groups)
        scores, truth, novelty = [], [], []
        for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
            rest = copies.subset(~held)
            trial = cls(_fit_metric(rest, divergence), np.bincount(rest.labels), 1.0, 0.0)
            _, divergences, held_novelty = trial._nearest(copies.originals[held][:_MAX_PROBES])
            scores.append(_log_scores(divergences))
            truth.append(copies.labels[held][:_MAX_PROBES])
            novelty.append(held_novelty)
        if not scores:
            return matcher
        weight = (count := sum(map(len, truth))) / (count + _PRIOR_REFERENCES)
        measured = fit_inverse_temperature(np.concatenate(scores), np.concatenate(truth))
        measured = max(measured, _MIN_INVERSE_TEMPERATURE)
        limit = float(np.quantile(np.concatenate(novelty), 1 - FALSE_ALARMS, method="higher"))
        return replace(
            matcher,
            inverse_temperature=_geometric_mean(matcher.inverse_temperature, measured, weight),
            limit=_geometric_mean(matcher.limit, max(limit, matcher.limit / 10), weight),
        )

    def judge(self, rows: Floats) -> Verdict:
        nearest, divergences, novelty = self._nearest(rows)
        probabilities = softmax(_log_scores(divergences), self.inverse_temperature)
        return Verdict(probabilities, divergences, nearest, novelty > self.limit)

    @classmethod
    def _fit_prior(cls, copies: Copies, divergence: Divergence) -> "Matcher":
        """A matcher that is calibrated without a second reference of any label."""
        metric = _fit_metric(copies, divergence)
        matcher = cls(metric, np.bincount(copies.labels), _PRIOR_INVERSE_TEMPERATURE, _PRIOR_LIMIT)
        if divergence == "adapted":
            return matcher
        probes = np.random.default_rng(SEED).permutation(np.flatnonzero(copies.augmented))[:_MAX_PROBES]
        scores = _log_scores(matcher._nearest(copies.rows[probes])[1])
        inverse_temperature = fit_inverse_temperature(scores, copies.labels[copies.owners[probes]])
        inverse_temperature /= _optimism(len(matcher.counts))
        return replace(matcher, inverse_temperature=max(inverse_temperature, _MIN_INVERSE_TEMPERATURE))

    def _nearest(self, rows: Floats) -> tuple[Integers, Floats, Floats]:
        """Each label's nearest reference and its divergence, and each row's novelty score."""
        parts = []
        for slab in slabs(len(rows), max(64 * int(self.counts.sum()), 4 * rows.shape[1])):
            divergences, novelty = self.metric.compare(rows[slab])
            parts.append((*nearest_by_class(divergences, self.counts), novelty))
        nearest, least, novelty = map(np.concatenate, zip(*parts, strict=True))
        return nearest, least, novelty


def _fit_metric(copies: Copies, divergence: Divergence) -> Metric:
    if divergence == "adapted":
        return AdaptedMetric.fit(copies)
    return PlainMetric.fit(copies, divergence)


def _log_scores(divergences: Floats) -> Floats:
    return np.asarray(-np.log(divergences + np.float32(_MIN_DIVERGENCE)))


def _optimism(labels: int) -> float:
    """How many times too high an inverse temperature comes out when fitted to copies, not to new pictures.

    With few labels copies are hardly ever mistaken, so the factor is greater. ``python -m benchmarks.match_optimism``
    measures it on public sets.
    """
    return 1.2 + 4 / labels


def _geometric_mean(prior: float, measured: float, weight: float) -> float:
    return float(prior ** (1 - weight) * measured**weight)


def _folds(labels: Integers, groups: Integers) -> Integers:
    """The fold in which each reference is held out; -1 if its label would be left with none.

    >>> _folds(np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 2])).tolist()
    [0, 0, 1, -1, -1]
    """
    folds = np.full(len(labels), -1)
    for label in np.unique(labels):
        ranks = np.unique(groups[labels == label], return_inverse=True)[1]
        if ranks.any():
            folds[labels == label] = ranks % _FOLDS
    return folds

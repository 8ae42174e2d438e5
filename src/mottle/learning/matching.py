"""Nearest-reference classification with probabilities and a novelty flag, from as little as one row a label.

A metric is fitted to augmented copies of the references, and a `Matcher` calibrates its divergences.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.learning import SEED
from mottle.learning.batches import row_batches
from mottle.learning.exemplars import AugmentedRows, Role
from mottle.learning.neighbors import Distance, nearest_by_class, pairwise
from mottle.learning.novelty import FALSE_ALARMS
from mottle.learning.scoring import fit_inverse_temperature, softmax
from mottle.learning.transforms import Projection
from mottle.parallel import Pool

Divergence: TypeAlias = Literal["adapted", Distance]

_PRIOR_INVERSE_TEMPERATURE = 6.4
"""For the adapted divergence, which has no unit. That metric is fitted to the copies, so they cannot calibrate it."""

_PRIOR_LIMIT = 3.3
"""A novelty score, and so in units of a reference's drift."""

_PRIOR_REFERENCES = 15
"""This many held-out references weigh as much as the prior calibration."""

_MIN_INVERSE_TEMPERATURE = 0.5
_FOLDS = 3
_MAX_PROBES = 1000
_WIDEST_BATCH = 2**17
_MIN_DIVERGENCE = 1e-9
_DISCOUNTED_AXES = 48
_PCA_ROWS = 2000
_HALVED_SHARE = 0.002
"""An axis that holds this share of the variance within labels is discounted by half."""

_PULL = 0.2
"""How far a copy moves towards the mean of its reference's copies, where those of other labels are less alike."""

_TURN_PENALTIES = (0.4, 1.4), (1.0, 1.5)
"""As a label's unevenness rises between the first pair, so does the factor for its extra copies between the second."""

_HUB_POWER = 0.4
"""The divergence from an exemplar is divided by this power of the exemplar's own divergence from other labels."""

_HUB_RIVALS, _MAX_HUB_PENALTY = 1000, 2
_COLOR_SLACK = 1.8
"""Copies understate how much colours vary, by about this factor more than they do for texture."""

_MIN_COLOR_SHARE = 0.6
_MIN_GAP = 1e-4
_FLOAT64_VALUES, _FLOAT32_NOISE = 2**23, 1e-5
_MIN_VARIANCE = 1e-12


class Metric(ABC):
    """A frozen dataclass of arrays that compares rows with references."""

    @abstractmethod
    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        """Divergences of shape (rows, references), and each row's novelty score.

        That score is the squared distance from the nearest reference, over that reference's drift.
        """


@stored("plain-metric")
@dataclass(frozen=True, eq=False)
class PlainMetric(Metric):
    """A textbook divergence from each reference as it is."""

    references: Annotated[Floats, "references features"]
    distance: Distance
    drifts: Annotated[Floats, "references"]

    def __post_init__(self) -> None:
        if self.drifts.min() <= 0:
            raise ValueError("its drifts are impossible")

    @classmethod
    def fit(cls, copies: AugmentedRows, distance: Distance) -> "PlainMetric":
        drifts = copies.drifts(lambda augmented, own: _squared(pairwise(augmented, own, distance), distance))
        return cls(copies.originals, distance, drifts)

    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        divergences = pairwise(rows, self.references, self.distance)
        least = _squared(divergences.min(axis=1), self.distance)
        return divergences, least / self.drifts[divergences.argmin(axis=1)]


@stored("adapted-metric")
@dataclass(frozen=True, eq=False)
class AdaptedMetric(Metric):
    """One minus the cosine to a reference's nearest copy, discounting the ways in which one label's copies differ.

    This is within-class covariance normalisation (Hatch, Kajarekar and Stolcke, 2006) along the leading axes.
    The novelty score takes no discount, so that it keeps its scale however many labels there are. It is the
    geometric mean of the scores in all columns and in colour alone, which finds strangers better than either.
    """

    center: Annotated[Floats, "features"]
    exemplars: Annotated[Floats, "exemplars features"]
    """Less the centre, in a run for each reference."""

    counts: Annotated[Integers, "references"]
    discounts: Annotated[Floats, "features axes"]
    """The product of two rows' projections on these is taken from their own product."""

    lift: float
    """Added to every product, as if the rows lay above the centre, so that one near it still has a direction."""

    color: Annotated[Mask, "features"]
    """The columns that describe colour; all of them if none does."""

    drifts: Annotated[Floats, "references"]
    color_drifts: Annotated[Floats, "references"]
    penalties: Annotated[Floats, "exemplars"] | None = None
    """A factor for the divergence from each exemplar."""

    def __post_init__(self) -> None:
        if min(self.drifts.min(), self.color_drifts.min()) <= 0:
            raise ValueError("its drifts are impossible")
        if self.counts.min() < 1 or sum(self.counts.tolist()) != len(self.exemplars) or self.lift <= 0:
            raise ValueError("its copies do not match its references")
        if self.penalties is not None and (
            self.penalties.shape != (len(self.exemplars),) or self.penalties.min() <= 0
        ):
            raise ValueError("its penalties are impossible")

    @classmethod
    def fit(cls, copies: AugmentedRows, pool: Pool) -> "AdaptedMetric":
        metric, labels = cls.without_penalties(copies), copies.labels[copies.owners]
        # Most extra copies are turned. Scenes and objects are mostly seen upright, while a texture has no right way up.
        unevenness = copies.up_to(Role.MILD).unevenness()
        turns = np.where(copies.roles == Role.EXTRA, np.interp(unevenness, *_TURN_PENALTIES)[labels], 1)
        return replace(metric, penalties=(turns * metric._hub_penalties(labels, pool)).astype(np.float32))

    @classmethod
    def without_penalties(cls, copies: AugmentedRows, out: Floats | None = None) -> "AdaptedMetric":
        """``out`` takes the exemplars. It may be the copies' own matrix, if that has just their rows, in order."""
        fitted, mild = copies.up_to(Role.HARSH), copies.up_to(Role.MILD)
        means = fitted.reference_means
        center = np.average(means, axis=0, weights=fitted.counts).astype(np.float32)
        sample = fitted.within_labels(np.random.default_rng(SEED).permutation(len(fitted.places))[:_PCA_ROWS])
        axes = Projection.principal(sample, _DISCOUNTED_AXES).axes
        variances = np.sum((sample @ axes) ** 2, axis=0)
        halved = _HALVED_SHARE * np.sum(sample**2)
        discounts = axes * np.sqrt(variances / (variances + halved + _MIN_VARIANCE))
        color, slack = (copies.color, _COLOR_SLACK) if copies.color.any() else (~copies.color, 1)
        drifts = mild.drifts(lambda augmented, own: (augmented - own) ** 2)
        color_drifts = slack * mild.drifts(lambda augmented, own: (augmented - own)[:, color] ** 2)
        exemplars = np.empty((len(copies.places), len(center)), np.float32) if out is None else out
        for run, mean, start in zip(copies.runs(), means, copies.starts, strict=True):
            own = np.subtract(run, center, out=exemplars[start : start + len(run)])
            own[1:] += _PULL * (mean - run[1:])
        squares = np.einsum("ij,ij->i", exemplars, exemplars) - np.sum((exemplars @ discounts) ** 2, axis=1)
        # A lone label surrounds the centre, so directions say nothing. From high above, angles are distances.
        height = 0.1 if copies.labels[0] != copies.labels[-1] else 30
        lift = height * max(float(squares.mean()), _MIN_VARIANCE)
        return cls(center, exemplars, copies.counts, discounts, lift, color, drifts, color_drifts)

    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        exemplars, squares, projections, lengths = self._exemplar_terms
        queries, _, query_projections, query_lengths = self._terms(rows - self.center)
        products = queries @ exemplars.T
        spare = np.subtract(products, squares / 2)
        closest = spare.argmax(axis=1)
        novelty = self._novelty(queries - exemplars[closest], closest)
        products -= np.matmul(query_projections, projections.T, out=spare)
        products += self.lift
        products /= lengths
        products /= query_lengths[:, None]
        each = np.subtract(1, products, out=products)
        if self.penalties is not None:
            each *= self.penalties
        nearest = np.minimum.reduceat(each, np.cumsum(self.counts) - self.counts, axis=1)
        if nearest.dtype == np.float32:
            return np.where(nearest < _FLOAT32_NOISE, 0, nearest), novelty
        return np.maximum(nearest, 0).round(12).astype(np.float32), novelty.astype(np.float32)

    def _hub_penalties(self, labels: Integers, pool: Pool) -> Floats:
        """Local scaling (Zelnik-Manor and Perona, 2004): an exemplar close to other labels would take their pictures."""
        if labels[0] == labels[-1]:
            return np.ones(len(labels))
        _, _, projections, lengths = self._exemplar_terms
        rivals = np.linspace(0, len(labels) - 1, min(len(labels), _HUB_RIVALS)).astype(np.int64)
        others = self.exemplars[rivals].T

        def least_gaps(batch: slice) -> Floats:
            products = self.exemplars[batch] @ others + self.lift - projections[batch] @ projections[rivals].T
            cosines = products / lengths[rivals] / lengths[batch, None]
            return np.asarray(
                1 - cosines.max(axis=1, where=labels[batch, None] != labels[rivals], initial=-1)
            )

        gaps = np.maximum(
            np.concatenate([*pool.map(least_gaps, row_batches(len(labels), 8 * len(rivals)))]), _MIN_GAP
        )
        return np.asarray(
            np.clip((np.median(gaps) / gaps) ** _HUB_POWER, 1 / _MAX_HUB_PENALTY, _MAX_HUB_PENALTY)
        )

    def _novelty(self, gaps: Floats, closest: Integers) -> Floats:
        references = np.searchsorted(np.cumsum(self.counts), closest, side="right")
        overall = np.sum(gaps**2, axis=1) / self.drifts[references]
        in_color = np.sum(gaps[:, self.color] ** 2, axis=1) / self.color_drifts[references]
        # Colour similarity lowers the novelty score by at most this much.
        return np.asarray(np.sqrt(overall * np.maximum(in_color, _MIN_COLOR_SHARE * overall)))

    @cached_property
    def _exemplar_terms(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._terms(self.exemplars)

    def _terms(self, centered: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The rows, their squared lengths, their projections on the discounts, and their discounted lengths.

        One minus a cosine cancels nearly all its digits for similar rows. In float32, a reference's divergence from
        itself would not be 0, and would show BLAS's rounding. A large model cannot afford float64, and takes any
        divergence within that rounding for 0.
        """
        rows: Floats = centered.astype(
            np.float32 if self.exemplars.size > _FLOAT64_VALUES else np.float64, copy=False
        )
        squares, projections = np.einsum("ij,ij->i", rows, rows), rows @ self.discounts
        lengths = np.sqrt(np.maximum(squares - np.sum(projections**2, axis=1), 0) + self.lift)
        return rows, squares, projections, lengths


def _squared(divergences: Floats, distance: Distance) -> Floats:
    """Growing as the square of a small difference, whatever the distance, so that one limit suits all."""
    return divergences**2 if distance in ("euclidean", "hellinger", "intersection") else divergences


class MatchScores(NamedTuple):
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
    def fit(cls, copies: AugmentedRows, divergence: Divergence, groups: Integers, pool: Pool) -> "Matcher":
        """Fit the metric, and calibrate on held-out references where a label has several ``groups`` of them."""
        folds = _folds(copies.labels, groups)
        truth: list[Integers] = []
        scores, novelty = [], []
        for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
            if sum(map(len, truth)) >= _MAX_PROBES:
                break
            rest, probes = copies.subset(~held), copies.originals[held][:_MAX_PROBES]
            trial = cls(_fit_metric(rest, divergence, pool), np.bincount(rest.labels), 1.0, 0.0)
            _, divergences, held_novelty = trial._nearest(probes, pool)
            del trial  # Two metrics at once would double the memory.
            scores.append(_log_scores(divergences))
            truth.append(copies.labels[held][:_MAX_PROBES])
            novelty.append(held_novelty)
        matcher = cls._fit_prior(copies, divergence, pool)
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

    def predict(self, rows: Floats) -> MatchScores:
        nearest, divergences, novelty = self._nearest(rows, Pool(1))
        probabilities = softmax(_log_scores(divergences), self.inverse_temperature)
        return MatchScores(probabilities, divergences, nearest, novelty > self.limit)

    @classmethod
    def _fit_prior(cls, copies: AugmentedRows, divergence: Divergence, pool: Pool) -> "Matcher":
        """A matcher that is calibrated without a second reference of any label."""
        metric = _fit_metric(copies, divergence, pool)
        matcher = cls(metric, np.bincount(copies.labels), _PRIOR_INVERSE_TEMPERATURE, _PRIOR_LIMIT)
        if divergence == "adapted":
            return matcher
        probes = np.random.default_rng(SEED).permutation(np.flatnonzero(copies.augmented))[:_MAX_PROBES]
        scores = _log_scores(matcher._nearest(copies.rows(probes), pool)[1])
        inverse_temperature = fit_inverse_temperature(scores, copies.labels[copies.owners[probes]])
        inverse_temperature /= _optimism(len(matcher.counts))
        return replace(matcher, inverse_temperature=max(inverse_temperature, _MIN_INVERSE_TEMPERATURE))

    def _nearest(self, rows: Floats, pool: Pool) -> tuple[Integers, Floats, Floats]:
        """Each label's nearest reference and its divergence, and each row's novelty score."""

        def compare(batch: slice) -> tuple[Integers, Floats, Floats]:
            divergences, novelty = self.metric.compare(rows[batch])
            return *nearest_by_class(divergences, self.counts), novelty

        # Each batch reads all the exemplars, so a small one would wait for memory.
        width = max(min(32 * int(self.counts.sum()), _WIDEST_BATCH), 4 * rows.shape[1])
        parts = pool.map(compare, row_batches(len(rows), width))
        nearest, least, novelty = map(np.concatenate, zip(*parts, strict=True))
        return nearest, least, novelty


def _fit_metric(copies: AugmentedRows, divergence: Divergence, pool: Pool) -> Metric:
    if divergence == "adapted":
        return AdaptedMetric.fit(copies, pool)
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

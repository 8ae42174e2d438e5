"""Model selection by cross-validation, and nested cross-validation to score the selection.

A candidate is any hashable value. Only the ``fit_and_score`` function of a `ScoreCache` knows what it stands for.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.threads import cached_property
from mottle.learning import with_current_seed
from mottle.learning.decisions import prior_weights, reweighted
from mottle.learning.scoring import fit_inverse_temperature, softmax
from mottle.learning.splits import NEVER_HELD_OUT, Split, SplitGroups, factorize
from mottle.parallel import Pool

C = TypeVar("C", bound=Hashable)
D = TypeVar("D", bound=Hashable)
_CALIBRATING_ROWS = 5000
_STANDARD_ERRORS = 1.5
_MIN_GAIN = 0.002


@dataclass(eq=False)
class ScoreCache(Generic[C]):
    """A cache of scores, so that each candidate is fitted to each training set at most once."""

    fit_and_score: Callable[[C, Integers, Integers], Floats]
    """From a candidate and the indices of the training and test rows, to scores of shape (test rows, classes)."""

    scope: Mask
    """The rows that it can use."""

    pool: Pool = field(default_factory=lambda: Pool(1))
    """Fits several folds at once."""

    _scores: dict[tuple[C, bytes], Floats] = field(default_factory=dict)

    def has_fitted(self, candidate: C, fitted: Mask) -> bool:
        return (candidate, np.packbits(fitted).tobytes()) in self._scores

    def scores(self, candidate: C, fitted: Mask, scored: Mask) -> Floats:
        key, others = (candidate, np.packbits(fitted).tobytes()), self.scope & ~fitted
        if key not in self._scores:
            self._scores[key] = self.fit_and_score(candidate, np.flatnonzero(fitted), np.flatnonzero(others))
        return self._scores[key][scored[others]]


@dataclass(frozen=True, eq=False)
class CrossValidation(Generic[C]):
    """Cross-validation within some of the rows. A search that is given one sees nothing of the other rows."""

    cache: ScoreCache[C]
    split_groups: SplitGroups
    within: Mask
    fold: Integers
    """For every row; `NEVER_HELD_OUT` outside `within`."""

    shares: Floats | None = None
    """How much each class counts in the choice, and its prior in decisions. By default, its share of the rows."""

    _probabilities: dict[C, Floats] = field(default_factory=dict, init=False)

    @cached_property
    def parts(self) -> list[Mask]:
        """The test rows of each fold that leaves any to train on."""
        parts = [self.fold == each for each in np.unique(self.fold[self.fold != NEVER_HELD_OUT])]
        return [part for part in parts if (self.within & ~part).any()]

    @cached_property
    def rows(self) -> Integers:
        """The held-out rows, fold by fold: the order of `truth` and `scores`."""
        return np.concatenate([np.empty(0, np.int64), *map(np.flatnonzero, self.parts)])

    @cached_property
    def truth(self) -> Integers:
        return self.split_groups.labels[self.rows]

    def scores(self, candidate: C) -> Floats:
        """The out-of-fold scores, of shape (held-out rows, classes)."""
        none = np.empty((0, self.split_groups.labels.max() + 1), np.float32)
        each = map if self.has_scored(candidate) else self.cache.pool.map
        return np.concatenate(
            [none, *each(with_current_seed(partial(self.part_scores, candidate)), self.parts)]
        )

    def part_scores(self, candidate: C, part: Mask) -> Floats:
        return self.cache.scores(candidate, self.within & ~part, part)

    def has_scored(self, candidate: C) -> bool:
        return all(self.cache.has_fitted(candidate, self.within & ~part) for part in self.parts)

    def accuracy(self, candidate: C) -> float:
        """The share of held-out rows that is named right, with each class counting by `shares`."""
        if not self.parts:
            return 0.0
        scores = self.scores(candidate) if self.shares is None else self.probabilities(candidate)
        return float(np.average(scores.argmax(axis=1) == self.truth, weights=self._row_weights))

    def probabilities(self, candidate: C) -> Floats:
        """The out-of-fold probabilities, calibrated on all the folds."""
        if candidate not in self._probabilities:
            calibrated = softmax(self.scores(candidate), self.inverse_temperature(candidate))
            self._probabilities[candidate] = reweighted(calibrated, self.class_weights)
        return self._probabilities[candidate]

    @cached_property
    def class_weights(self) -> Floats | None:
        """The `prior_weights` of a model that is fitted to these rows."""
        return (
            None if self.shares is None else prior_weights(self.split_groups.labels[self.within], self.shares)
        )

    @cached_property
    def _row_weights(self) -> Floats:
        if self.shares is None:
            return np.ones(len(self.truth))
        weights = prior_weights(self.truth, self.shares)[self.truth] + 1e-12
        return np.asarray(weights / weights.mean())

    def best_if_significant(self, default: C, rivals: Iterable[C]) -> C:
        """The rival with the least Brier score among those that beat the default significantly, or else the default.

        Rows of one group and class are correlated, so they count as one observation.
        """
        group_and_class = self.split_groups.ids[self.rows] * (self.truth.max() + 1) + self.truth
        cluster = np.unique(group_and_class, return_inverse=True)[1]

        def is_significant(rival: C) -> bool:
            gains = np.bincount(cluster, self._brier_scores(default) - self._brier_scores(rival))
            standard_error = gains.std() * len(gains) ** 0.5
            return bool(gains.sum() > max(_STANDARD_ERRORS * standard_error, _MIN_GAIN * len(cluster)))

        better = filter(is_significant, rivals)
        return min(better, key=lambda rival: self._brier_scores(rival).mean(), default=default)

    def inverse_temperature(self, candidate: C, ignoring: Mask | None = None) -> float:
        """Calibrate on as many folds as it takes to have enough rows, without the rows in ``ignoring``."""
        fold = self.fold if ignoring is None else np.where(ignoring, NEVER_HELD_OUT, self.fold)
        enough = np.searchsorted(np.cumsum(np.bincount(fold[fold != NEVER_HELD_OUT])), _CALIBRATING_ROWS)
        used = replace(self, fold=np.where(fold <= enough, fold, NEVER_HELD_OUT))
        return fit_inverse_temperature(used.scores(candidate), used.truth)

    def without(self, part: Mask) -> "CrossValidation[C]":
        """The inner validation for one outer fold. Keeping the other folds lets two outer folds share each fit."""
        within = self.within & ~part
        if len(self.parts) < 3:
            return self.refolded(np.flatnonzero(within))
        return self.among(within)

    def among(self, rows: Mask) -> "CrossValidation[C]":
        """The same folds, without any other rows."""
        return replace(self, within=self.within & rows, fold=np.where(rows, self.fold, NEVER_HELD_OUT))

    def refolded(self, rows: Integers) -> "CrossValidation[C]":
        """A validation with new folds, among some rows alone."""
        within, fold = np.zeros_like(self.within), np.full_like(self.fold, NEVER_HELD_OUT)
        within[rows] = True
        fold[within] = self.split_groups.subset(np.flatnonzero(within)).folds()
        return replace(self, within=within, fold=fold)

    def on(self, cache: ScoreCache[D]) -> "CrossValidation[D]":
        """The same folds, among the rows that another cache can use."""
        fold = np.where(cache.scope, self.fold, NEVER_HELD_OUT)
        return CrossValidation(cache, self.split_groups, self.within & cache.scope, fold, self.shares)

    def _brier_scores(self, candidate: C) -> Floats:
        """Each row's Brier score once calibrated. Unlike accuracy, it can tell close candidates apart on few rows."""
        errors = self.probabilities(candidate).copy()
        errors[np.arange(len(errors)), self.truth] -= 1
        return np.asarray(np.sum(errors**2, axis=1) * self._row_weights)


def most_accurate(candidates: Sequence[C], validation: CrossValidation[C]) -> C:
    """The candidate with the highest accuracy, and the first among equals. A lone candidate is not fitted."""
    return candidates[0] if len(candidates) == 1 else max(candidates, key=validation.accuracy)


def nested_probabilities(
    outer: CrossValidation[C], search: Callable[[CrossValidation[C]], C]
) -> Iterator[Floats]:
    """For each outer fold, its probabilities under the model that was chosen and calibrated without it."""
    inners = list(map(outer.without, outer.parts))
    jobs = list(zip(map(search, inners), outer.parts, strict=True))
    scores = list(outer.cache.pool.map(with_current_seed(lambda job: outer.part_scores(*job)), jobs))
    for (chosen, part), inner, own in zip(jobs, inners, scores, strict=True):
        if len(outer.parts) > 1:
            inverse_temperature = outer.inverse_temperature(chosen, ignoring=part)
        else:
            inverse_temperature = inner.inverse_temperature(chosen)
        yield softmax(own, inverse_temperature)


def split_probabilities(
    splits: Sequence[Split],
    validation: CrossValidation[C],
    search: Callable[[CrossValidation[C]], C],
    fit_and_score: Callable[[C, Integers, Integers], Floats],
) -> Iterator[Floats]:
    """`nested_probabilities` for any splits, whose test parts may overlap and need not cover the rows.

    Each split's model is chosen by new folds within its training part. It is calibrated on the other splits that
    chose the same model, less its own test rows, so that leave-one-out costs one fit a split. Where those give too
    few rows, the inner folds calibrate it.
    """
    chosen = [search(validation.refolded(split.train)) for split in splits]

    def score_split(index: int) -> Floats:
        return fit_and_score(chosen[index], *splits[index])

    scores = list(validation.cache.pool.map(with_current_seed(score_split), range(len(splits))))
    all_scores, rows = np.concatenate(scores), np.concatenate([split.test for split in splits])
    choices = factorize(chosen)
    choice_of_row = np.repeat(choices, [len(split.test) for split in splits])
    for split, candidate, choice, own in zip(splits, chosen, choices, scores, strict=True):
        peers = (choice_of_row == choice) & ~np.isin(rows, split.test)
        if 2 * peers.sum() >= len(split.train):
            truth = validation.split_groups.labels[rows[peers]]
            yield softmax(own, fit_inverse_temperature(all_scores[peers], truth))
        else:
            yield softmax(own, validation.refolded(split.train).inverse_temperature(candidate))

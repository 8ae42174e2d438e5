"""Choosing among models by cross-validation, and scoring the choice on rows that took no part in it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from mottle.arrays import Floats, Integers, Mask
from mottle.learning.calibration import fit_sharpness, softmax
from mottle.learning.splits import NEVER_HELD_OUT, Units

C = TypeVar("C", bound=Hashable)
Blend: TypeAlias = dict[C, float]
"""Candidates, each with the weight that its scores have in a sum."""


@dataclass(eq=False)
class Bench(Generic[C]):
    """Fits each candidate to each set of rows at most once."""

    fit_and_score: Callable[[C, Integers, Integers], Floats]
    """Given a candidate, the rows to fit and the rows to score."""

    _scores: dict[tuple[C, bytes], Floats] = field(default_factory=dict)

    def scores(self, candidate: C, fitted: Mask, scored: Mask) -> Floats:
        key = candidate, np.packbits(fitted).tobytes()
        if key not in self._scores:
            self._scores[key] = self.fit_and_score(candidate, np.flatnonzero(fitted), np.flatnonzero(~fitted))
        return self._scores[key][scored[~fitted]]


@dataclass(frozen=True, eq=False)
class Validation(Generic[C]):
    """Cross-validation within some of the rows. It shows a search nothing of the others."""

    bench: Bench[C]
    units: Units
    within: Mask
    fold: Integers
    """For every row; `NEVER_HELD_OUT` outside `within`."""

    @cached_property
    def parts(self) -> list[Mask]:
        return [self.fold == each for each in np.unique(self.fold[self.fold != NEVER_HELD_OUT])]

    @cached_property
    def rows(self) -> Integers:
        """The held-out rows, fold by fold: the order of `truth` and `scores`."""
        return np.concatenate([np.empty(0, np.int64), *map(np.flatnonzero, self.parts)])

    @cached_property
    def truth(self) -> Integers:
        return self.units.labels[self.rows]

    def scores(self, blend: Blend[C]) -> Floats:
        classes = self.units.labels.max() + 1
        return np.concatenate(
            [np.empty((0, classes), np.float32), *(self.part_scores(blend, p) for p in self.parts)]
        )

    def part_scores(self, blend: Blend[C], part: Mask) -> Floats:
        fitted = self.within & ~part
        return np.asarray(
            sum(weight * self.bench.scores(each, fitted, part) for each, weight in blend.items())
        )

    def accuracy(self, blend: Blend[C]) -> float:
        return float(np.mean(self.scores(blend).argmax(axis=1) == self.truth)) if self.parts else 0.0

    def sharpness(self, blend: Blend[C]) -> float:
        return fit_sharpness(self.scores(blend), self.truth)

    def without(self, part: Mask) -> "Validation[C]":
        """Validation within the rest. Keeping the other folds lets two outer folds share each inner fit."""
        within = self.within & ~part
        fold = np.where(within, self.fold, NEVER_HELD_OUT)
        if len(self.parts) < 3:
            fold[within] = self.units.subset(np.flatnonzero(within)).folds()
        return Validation(self.bench, self.units, within, fold)


Search: TypeAlias = Callable[[Validation[C]], Blend[C]]


def best_of(candidates: Sequence[C]) -> Search[C]:
    """The search that takes the most accurate candidate, or the first among equals."""

    def search(validation: Validation[C]) -> Blend[C]:
        if len(candidates) == 1:
            return {candidates[0]: 1.0}
        return {max(candidates, key=lambda candidate: validation.accuracy({candidate: 1.0})): 1.0}

    return search


def nested_probabilities(outer: Validation[C], search: Search[C], *, fixed: bool) -> Iterator[Floats]:
    """For each outer fold, what the model chosen and calibrated without that fold says of it.

    A ``fixed`` search has one candidate. It needs no inner fits, since the other folds' scores can calibrate it.
    """
    for part in outer.parts:
        if fixed and len(outer.parts) > 1:
            blend = search(outer)
            others = ~part[outer.rows]
            sharpness = fit_sharpness(outer.scores(blend)[others], outer.truth[others])
        else:
            inner = outer.without(part)
            blend = search(inner)
            sharpness = inner.sharpness(blend)
        yield softmax(outer.part_scores(blend, part), sharpness)

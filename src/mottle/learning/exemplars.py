"""The rows of references and of their augmented copies, and what they show of how each label varies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.threads import cached_property
from mottle.learning.transforms import Projection

_KEPT_AXES = 8
"""At most this many directions are spared a discount because labels differ by them."""

_PRIOR_COPIES = 2
"""A reference may have few copies, so its drift is shrunk towards the overall mean, as by this many more."""

_MIN_DRIFT = 1e-7


class Role(IntEnum):
    """What an augmented copy is fit for. Each is fit for all that the later ones are."""

    CORNER = auto()
    """It shows how much a reference varies from place to place."""

    MILD = auto()
    """It shows how far a familiar picture may drift. A reference's own row has this role too."""

    HARSH = auto()
    """It shows a direction to discount."""

    EXTRA = auto()
    """It is only compared with. Such copies, turned ones above all, vary so much that they would hide the others."""


@dataclass(frozen=True, eq=False)
class AugmentedRows:
    """The references' rows, in a run for each: first its own, then those of its augmented copies."""

    rows: Floats
    counts: Integers
    """The length of each run."""

    labels: Integers
    """Of each reference, in rising order."""

    color: Mask
    """Which columns describe colour."""

    roles: Integers
    """The `Role` of each row."""

    pairs: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Pairs of labels that differ by a change which other labels' copies show."""

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> Integers:
        """The reference of each row."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def augmented(self) -> Mask:
        return np.asarray(np.arange(len(self.rows)) != self.starts[self.owners])

    @property
    def originals(self) -> Floats:
        return np.asarray(self.rows[self.starts])

    def runs(self) -> list[Floats]:
        return np.split(self.rows, self.starts[1:])

    def subset(self, references: Mask) -> "AugmentedRows":
        return self._taken(references[self.owners], self.counts[references], self.labels[references])

    def up_to(self, role: Role) -> "AugmentedRows":
        rows = self.roles <= role
        return self._taken(rows, np.bincount(self.owners[rows]), self.labels)

    def _taken(self, rows: Mask, counts: Integers, labels: Integers) -> "AugmentedRows":
        return replace(self, rows=self.rows[rows], counts=counts, labels=labels, roles=self.roles[rows])

    def reference_means(self) -> Floats:
        """The mean row of each run."""
        return np.asarray(_run_means(self.rows, self.owners)[self.starts])

    def within_labels(self) -> Floats:
        """Each row less its label's mean. Other labels' rows lose their part along what `pairs` differ by."""
        labels = self.labels[self.owners]
        within = self.rows - _run_means(self.rows, labels)
        if len(self.pairs):
            means = _run_means(self.originals, self.labels)[np.searchsorted(self.labels, self.pairs)]
            gaps = means[:, 0] - means[:, 1]
            axes = Projection.principal(np.vstack([gaps, -gaps]), min(len(gaps), _KEPT_AXES)).axes
            others = ~np.isin(labels, self.pairs)
            within[others] -= within[others] @ axes @ axes.T
        return np.asarray(within)

    def unevenness(self) -> Floats:
        """For each label, how far its corners lie from their references, over how far all its copies do.

        It is near 0 for a texture, and near 1 or more for a scene or an object.
        """
        gaps = np.concatenate([np.sum((run - run[0]) ** 2, axis=1) for run in self.runs()])
        labels = self.labels[self.owners]
        corners, overall = (
            np.bincount(labels, gaps * which) / np.maximum(np.bincount(labels, which), 1)
            for which in (self.roles == Role.CORNER, self.augmented)
        )
        return np.asarray(corners / (overall + _MIN_DRIFT))

    def drifts(self, measure: Callable[[Floats, Floats], Floats]) -> Floats:
        """Each reference's *drift*: the mean of ``measure(an augmented copy, the reference)``."""
        totals = np.array([measure(run[1:], run[:1]).sum() for run in self.runs()])
        overall = totals.sum() / max(self.augmented.sum(), 1)
        return np.asarray((totals + _PRIOR_COPIES * overall) / (self.counts - 1 + _PRIOR_COPIES) + _MIN_DRIFT)


def _run_means(rows: Floats, keys: Integers) -> Floats:
    """For each row, the mean of those with its key. The keys are sorted."""
    _, starts, counts = np.unique(keys, return_index=True, return_counts=True)
    return np.repeat(np.add.reduceat(rows, starts) / counts[:, None].astype(np.float32), counts, axis=0)

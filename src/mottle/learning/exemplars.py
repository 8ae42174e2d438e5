"""The rows of references and of their augmented copies, and what they show of how each label varies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.threads import cached_property
from mottle.learning.transforms import Projection

_KEPT_AXES = 8
"""At most this many directions are spared a discount because labels differ by them."""

_MOST_PAIRS = 2000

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

    matrix: Floats
    """It may have other rows too, since subsets share it."""

    places: Integers
    """Where each row lies in `matrix`."""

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
        return np.asarray(np.arange(len(self.places)) != self.starts[self.owners])

    @property
    def originals(self) -> Floats:
        return self.rows(self.starts)

    def rows(self, which: Integers | slice) -> Floats:
        """A copy of some of the rows."""
        return np.asarray(self.matrix[self.places[which]])

    def runs(self) -> Iterator[Floats]:
        return (
            self.rows(slice(start, start + count))
            for start, count in zip(self.starts, self.counts, strict=True)
        )

    def subset(self, references: Mask) -> "AugmentedRows":
        return self._taken(references[self.owners], self.counts[references], self.labels[references])

    def up_to(self, role: Role) -> "AugmentedRows":
        rows = self.roles <= role
        return self._taken(rows, np.bincount(self.owners[rows]), self.labels)

    def _taken(self, rows: Mask, counts: Integers, labels: Integers) -> "AugmentedRows":
        return replace(self, places=self.places[rows], counts=counts, labels=labels, roles=self.roles[rows])

    @cached_property
    def reference_means(self) -> Floats:
        """The mean row of each run."""
        return np.array([run.mean(axis=0) for run in self.runs()])

    def within_labels(self, which: Integers) -> Floats:
        """Some rows less their labels' means. Other labels' rows lose their part along what `pairs` differ by."""
        labels = self.labels[self.owners[which]]
        sizes = self.counts[:, None].astype(np.float32)
        present, mean_sums = label_means(self.reference_means * sizes, self.labels)
        centers = (mean_sums / label_means(sizes, self.labels)[1]).astype(np.float32)
        within = self.rows(which) - centers[np.searchsorted(present, labels)]
        if len(self.pairs):
            pairs = np.searchsorted(present, self.pairs[:: -(-len(self.pairs) // _MOST_PAIRS)])
            means = label_means(self.originals, self.labels)[1].astype(np.float32)
            gaps = means[pairs[:, 0]] - means[pairs[:, 1]]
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


def label_means(rows: Floats, labels: Integers) -> tuple[Integers, Floats]:
    """The labels that occur, and the mean row of each in float64. The rows are sorted by label."""
    present, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    means = np.empty((len(present), rows.shape[1]))
    # `np.add.reduceat` goes down one column at a time, which is ten times slower for wide rows.
    for count in np.unique(counts):
        alike = counts == count
        means[alike] = rows[starts[alike, None] + np.arange(count)].mean(axis=1, dtype=np.float64)
    return present, means

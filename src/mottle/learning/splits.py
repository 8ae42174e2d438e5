"""Stratified splits that keep groups whole, and stratified samples."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle.learning import current_seed

_MAX_FOLDS = 5
NEVER_HELD_OUT = -1


class Split(NamedTuple):
    """The indices of the rows to fit to, and of those to score. Some rows may be in neither."""

    train: Integers
    test: Integers


def factorize(keys: Iterable[Hashable]) -> Integers:
    """A number for each distinct key, in order of first appearance. Each None is distinct.

    >>> factorize(["b", None, "b", None]).tolist()
    [0, 1, 0, 2]
    """
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(object() if key is None else key, len(numbers)) for key in keys], np.int64
    )


def merge_groups(first: Integers, second: Integers) -> Integers:
    """Group numbers that keep together whatever either grouping does, and nothing else.

    >>> merge_groups(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])).tolist()
    [0, 0, 0, 1]
    """
    leaders = [np.unique(part, return_index=True, return_inverse=True) for part in (first, second)]
    pairs = [np.column_stack([index[inverse], np.arange(len(first))]) for _, index, inverse in leaders]
    return connected_components(len(first), np.concatenate(pairs))


def connected_components(count: int, pairs: Integers) -> Integers:
    """The connected component of each of ``count`` nodes, numbered in order of first appearance.

    This is union-find. Importing scipy.sparse.csgraph for it would add 2% to a short `train` or `match`.

    >>> connected_components(5, np.array([[4, 2], [2, 0]])).tolist()
    [0, 1, 0, 2, 0]
    """
    roots = np.arange(count)
    while len(pairs := np.sort(roots[pairs[roots[pairs[:, 0]] != roots[pairs[:, 1]]]], axis=1)):
        # Each root is hooked to the least one that it is linked to, and the chains are then shortened.
        np.minimum.at(roots, pairs[:, 1], pairs[:, 0])
        while ((higher := roots[roots]) != roots).any():
            roots = higher
    return np.asarray(np.cumsum(roots == np.arange(count))[roots] - 1)


@dataclass(frozen=True, eq=False)
class SplitGroups:
    """The sets of pictures that stay on one side of any split: the user's groups, joined where they share copies."""

    labels: Integers
    ids: Integers
    """The number of each picture's set."""

    copies: Integers
    """Equal for pictures that are copies of one another."""

    ungrouped: Mask
    """For each class, whether it had only one group, so that only its copies stay together."""

    bridged: bool
    """Whether any of those classes had several groups, which copies made one."""

    @classmethod
    def of(cls, labels: Integers, groups: Integers, copies: Integers) -> "SplitGroups":
        ids = merge_groups(groups, copies)
        ungrouped = _groups_per_class(labels, ids) == 1
        if ungrouped.any():
            alone = groups.max() + 1 + np.arange(len(groups))
            ids = merge_groups(np.where(ungrouped[labels], alone, groups), copies)
        had_groups = (_groups_per_class(labels, groups) > 1) & (_groups_per_class(labels, copies) > 1)
        return cls(labels, ids, copies, ungrouped, bool(np.any(ungrouped & had_groups)))

    def subset(self, rows: Integers) -> "SplitGroups":
        """The sets among some rows, with the classes that those hold numbered afresh."""
        labels = np.unique(self.labels[rows], return_inverse=True)[1]
        return SplitGroups.of(labels, self.ids[rows], self.copies[rows])

    @property
    def copy_count(self) -> int:
        """How many pictures are copies of an earlier one."""
        return len(self.copies) - len(np.unique(self.copies))

    @property
    def unscorable(self) -> Mask:
        """For each class, whether all its pictures are in one set, which training cannot spare."""
        return np.asarray(_groups_per_class(self.labels, self.ids) == 1)

    def folds(self, count: int | None = None) -> Integers:
        """A fold for each picture. By default there are as many as the classes have sets for, at most five."""
        if count is None:
            counts = _groups_per_class(self.labels, self.ids)
            # A class that is split by picture must not add folds that hold no other class.
            count = int(min(_MAX_FOLDS, (counts if self.ungrouped.all() else counts[~self.ungrouped]).max()))
        return self._assign(np.full(count, 1 / count))

    def single_split(self, test_size: float) -> Integers:
        """Fold 0 for about ``test_size`` of each class."""
        return np.where(self._assign(np.array([test_size, 1 - test_size])) == 0, 0, NEVER_HELD_OUT)

    def _assign(self, shares: Floats) -> Integers:
        """Split into parts of these shares: each set, largest first, goes to the part that most lacks its classes."""
        order = np.argsort(self.ids, kind="stable")
        members = np.split(self.labels[order], np.flatnonzero(np.diff(self.ids[order])) + 1)
        weights = 1 / np.bincount(self.labels)
        held = np.zeros((len(weights), len(shares)))
        overall = np.zeros(len(shares))
        part = np.full(len(members), NEVER_HELD_OUT)
        always_trained = np.bincount(self.ids, self.unscorable[self.labels])[np.unique(self.ids)] > 0
        shuffled = np.random.default_rng(current_seed()).permutation(len(members))
        for index in sorted(
            shuffled[~always_trained[shuffled]].tolist(), key=lambda each: -len(members[each])
        ):
            labels = members[index]
            fullness = (held.take(labels, axis=0).sum(axis=0) + 1e-9 * overall) / shares
            part[index] = best = fullness.argmin()
            for label in labels.tolist():
                held[label, best] += weights[label]
            overall[best] += len(labels) / len(self.labels)
        return part[self.ids]


def _groups_per_class(labels: Integers, groups: Integers) -> Integers:
    count = int(groups.max()) + 1
    return np.bincount(np.unique(labels * count + groups) // count)


def balanced_sample(labels: Integers, count: int) -> Integers:
    """The indices of a seeded sample of at most ``count``, in which a class's share goes with the root of its size.

    >>> labels = np.repeat([0, 1], [900, 100])
    >>> np.bincount(labels[balanced_sample(labels, 40)]).tolist()
    [30, 10]
    """
    shuffled = np.random.default_rng(current_seed()).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sizes = np.bincount(labels)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    priority = (rank + 0.5) / np.sqrt(np.repeat(sizes, sizes))
    return np.sort(by_class[np.argsort(priority, kind="stable")[:count]])

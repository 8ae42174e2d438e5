"""Whether a model may ignore a kind of change, or the classes differ by it.

Ridge regression is cross-validated on some rows, and then on those rows with a changed copy of each.
"""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle.learning.classifiers.instance_based import Ridge
from mottle.learning.classifiers.kernels import gaussian
from mottle.learning.classifiers.linear import indicator_targets, solve_regularized
from mottle.learning.splits import NEVER_HELD_OUT

_STANDARD_ERRORS = 2.5
_SUSPECT_SHARE, _SUSPECT_COUNT = 0.12, 4
"""The share and the number of two classes' rows and copies that must newly get each other's label."""


@dataclass(frozen=True, eq=False)
class ChangeTrial:
    """The classes that held-out rows were given."""

    truth: Integers
    cluster: Integers
    """Equal for the rows of one group and class, whose errors are correlated."""

    plain: Integers
    """By a model of originals."""

    augmented: Integers
    """By a model of originals and copies: to the originals, and in a second row to their copies."""

    @classmethod
    def run(
        cls, rows: Floats, copies: Floats, labels: Integers, fold: Integers, groups: Integers
    ) -> "ChangeTrial":
        held, mean = fold != NEVER_HELD_OUT, rows.mean(axis=0)
        centered = np.concatenate([rows, copies]) - mean
        gram = gaussian(centered, centered, Ridge.gamma / (float(rows.var(axis=0).sum()) or 1.0))
        plain = _held_out_labels(gram[: len(rows), : len(rows)], labels, fold)
        augmented = _held_out_labels(gram, np.tile(labels, 2), np.tile(fold, 2)).reshape(2, -1)
        cluster = np.unique((groups * (labels.max() + 1) + labels)[held], return_inverse=True)[1]
        return cls(labels[held], cluster, plain[held], augmented[:, held])

    def loses(self, share: float) -> bool:
        """Whether the copies lose this share of the accuracy above chance, as when a turn hides a scratch's direction."""
        weights = 1 / np.bincount(self.truth)[self.truth] / len(np.unique(self.truth))
        before = self.plain == self.truth
        skill = weights @ before - 1 / len(np.unique(self.truth))
        losses = weights * (before.astype(int) - (self.augmented[1] == self.truth))
        return bool(losses.sum() > share * skill) and self._is_significant(losses)

    def misleads(self) -> bool:
        """Whether the originals themselves are named significantly worse."""
        return self._is_significant(
            (self.plain == self.truth).astype(int) - (self.augmented[0] == self.truth)
        )

    def suspect_pairs(self) -> list[tuple[int, int]]:
        """The pairs of classes that are confused far more than before, worst first."""
        classes = max(self.truth.max(), self.plain.max(), self.augmented.max()) + 1

        def pairs(predicted: Integers) -> Array:
            return np.asarray(np.minimum(self.truth, predicted) * classes + np.maximum(self.truth, predicted))

        found, counts = np.unique(pairs(self.augmented)[self.augmented != self.truth], return_counts=True)
        new = counts - 2 * np.sum(pairs(self.plain) == found[:, None], axis=1)
        first, second = np.divmod(found, classes)
        sizes = np.bincount(self.truth, minlength=classes)
        shares = new / (2 * (sizes[first] + sizes[second]))
        suspects = (shares >= _SUSPECT_SHARE) & (new >= _SUSPECT_COUNT)
        return [
            (int(first[at]), int(second[at])) for at in np.argsort(-shares, kind="stable") if suspects[at]
        ]

    def _is_significant(self, losses: Array) -> bool:
        sums = np.bincount(self.cluster, losses)
        return bool(sums.sum() > _STANDARD_ERRORS * sums.std() * len(sums) ** 0.5)


def _held_out_labels(gram: Floats, labels: Integers, fold: Integers) -> Integers:
    """Each row's class under a model of the other folds, in which every class is equally likely."""
    named = np.zeros_like(labels)
    for part in (fold == each for each in np.unique(fold[fold != NEVER_HELD_OUT])):
        present, compact = np.unique(labels[~part], return_inverse=True)
        solution = solve_regularized(gram[np.ix_(~part, ~part)], indicator_targets(compact)[0], Ridge.alpha)
        named[part] = present[(gram[np.ix_(part, ~part)] @ solution).argmax(axis=1)]
    return named

"""Whether a model may ignore a kind of change, or the classes differ by it."""

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.learning.classifiers.instance_based import Ridge
from mottle.learning.classifiers.kernels import gaussian
from mottle.learning.classifiers.linear import indicator_targets, solve_regularized
from mottle.learning.splits import NEVER_HELD_OUT

_MOST_SKILL_LOST = 0.2
_STANDARD_ERRORS = 2.5


def keeps_classes_apart(
    rows: Floats, changed: dict[int, Floats], labels: Integers, fold: Integers, groups: Integers
) -> list[int]:
    """The keys of the changes that leave the classes distinct. Each gives a changed copy of every row.

    Ridge regression is cross-validated on the rows, and then on the rows with their copies. A change fails if held-out
    copies lose much of the accuracy above chance, as when a turn makes scratches of any direction. It also fails if
    held-out originals lose significantly, as when a mirror swaps a few signs among many.
    """
    held = fold != NEVER_HELD_OUT
    mean = rows.mean(axis=0)
    rate = Ridge.gamma / (float(rows.var(axis=0).sum()) or 1.0)
    weights = 1 / np.bincount(labels[held], minlength=labels.max() + 1)[labels[held]]
    weights /= weights.sum()
    before = _held_out_hits(rows - mean, rate, labels, fold)[held]
    skill = weights @ before - 1 / len(np.unique(labels[held]))
    cluster = np.unique((groups * (labels.max() + 1) + labels)[held], return_inverse=True)[1]
    kept = []
    for key, copies in changed.items():
        hits = _held_out_hits(
            np.concatenate([rows, copies]) - mean, rate, np.tile(labels, 2), np.tile(fold, 2)
        )
        originals, others = (before.astype(int) - each[held] for each in np.split(hits, 2))
        blurs = weights @ others > _MOST_SKILL_LOST * skill and _is_significant(weights * others, cluster)
        if not blurs and not _is_significant(originals, cluster):
            kept.append(key)
    return kept


def _is_significant(losses: Array, cluster: Integers) -> bool:
    """Whether the losses sum to more than chance gives. The rows of one group and class count as one observation."""
    sums = np.bincount(cluster, losses)
    return bool(sums.sum() > _STANDARD_ERRORS * sums.std() * len(sums) ** 0.5)


def _held_out_hits(centered: Floats, rate: float, labels: Integers, fold: Integers) -> Mask:
    """Whether each row is named right by a model of the other folds, in which every class is equally likely."""
    gram, hits = gaussian(centered, centered, rate), np.zeros(len(labels), bool)
    for part in (fold == each for each in np.unique(fold[fold != NEVER_HELD_OUT])):
        present, compact = np.unique(labels[~part], return_inverse=True)
        solution = solve_regularized(gram[np.ix_(~part, ~part)], indicator_targets(compact)[0], Ridge.alpha)
        hits[part] = present[(gram[np.ix_(part, ~part)] @ solution).argmax(axis=1)] == labels[part]
    return hits

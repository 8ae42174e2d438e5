"""Whether a model may ignore a kind of change, or the classes differ by it."""

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle.learning.classifiers.instance_based import Ridge
from mottle.learning.classifiers.kernels import gaussian
from mottle.learning.classifiers.linear import indicator_targets, solve_regularized
from mottle.learning.splits import NEVER_HELD_OUT

_MOST_SKILL_LOST = 0.2
_MOST_SWAPPED, _FEWEST_SWAPPED = 0.15, 6
"""The share and the number of two classes' rows and copies that may newly get each other's label."""

_STANDARD_ERRORS = 2.5


def keeps_classes_apart(
    rows: Floats, changed: dict[int, Floats], labels: Integers, fold: Integers, groups: Integers
) -> list[int]:
    """The keys of the changes that leave the classes distinct. Each gives a changed copy of every row.

    Ridge regression is cross-validated on the rows, and then on the rows with their copies. A change fails if held-out
    copies lose much of the accuracy above chance, as when a turn makes scratches of any direction. It also fails if
    held-out originals lose significantly, or if two classes are now often
    taken for each other, as when a mirror swaps a few signs among many.
    """
    held = fold != NEVER_HELD_OUT
    mean = rows.mean(axis=0)
    rate = Ridge.gamma / (float(rows.var(axis=0).sum()) or 1.0)
    weights = 1 / np.bincount(labels[held], minlength=labels.max() + 1)[labels[held]]
    weights /= weights.sum()
    truth, plain = labels[held], _held_out_labels(rows - mean, rate, labels, fold)[held]
    before = plain == truth
    skill = weights @ before - 1 / len(np.unique(labels[held]))
    cluster = np.unique((groups * (labels.max() + 1) + labels)[held], return_inverse=True)[1]
    kept = []
    for key, copies in changed.items():
        named = _held_out_labels(
            np.concatenate([rows, copies]) - mean, rate, np.tile(labels, 2), np.tile(fold, 2)
        )
        named = named.reshape(2, -1)[:, held]
        originals, others = before.astype(int) - (named == truth)
        blurs = weights @ others > _MOST_SKILL_LOST * skill and _is_significant(weights * others, cluster)
        if not blurs and not _is_significant(originals, cluster) and not _swaps_a_pair(truth, plain, named):
            kept.append(key)
    return kept


def _is_significant(losses: Array, cluster: Integers) -> bool:
    """Whether the losses sum to more than chance gives. The rows of one group and class count as one observation."""
    sums = np.bincount(cluster, losses)
    return bool(sums.sum() > _STANDARD_ERRORS * sums.std() * len(sums) ** 0.5)


def _swaps_a_pair(truth: Integers, plain: Integers, named: Integers) -> bool:
    """Whether two classes are confused far more in ``named``, of originals and copies, than in ``plain``."""
    sizes = np.bincount(truth, minlength=max(truth.max(), plain.max(), named.max()) + 1)

    def pairs(predicted: Integers) -> Integers:
        return np.asarray(np.minimum(truth, predicted) * len(sizes) + np.maximum(truth, predicted))

    found, counts = np.unique(pairs(named)[named != truth], return_counts=True)
    new = counts - 2 * np.sum(pairs(plain) == found[:, None], axis=1)
    rows = 2 * (sizes[found // len(sizes)] + sizes[found % len(sizes)])
    return bool(np.any(new >= np.maximum(_MOST_SWAPPED * rows, _FEWEST_SWAPPED)))


def _held_out_labels(centered: Floats, rate: float, labels: Integers, fold: Integers) -> Integers:
    """Each row's class under a model of the other folds, in which every class is equally likely."""
    gram, named = gaussian(centered, centered, rate), np.zeros_like(labels)
    for part in (fold == each for each in np.unique(fold[fold != NEVER_HELD_OUT])):
        present, compact = np.unique(labels[~part], return_inverse=True)
        solution = solve_regularized(gram[np.ix_(~part, ~part)], indicator_targets(compact)[0], Ridge.alpha)
        named[part] = present[(gram[np.ix_(part, ~part)] @ solution).argmax(axis=1)]
    return named

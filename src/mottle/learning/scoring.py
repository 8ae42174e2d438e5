"""Accuracy with its confidence interval, the cost of a threshold, and the calibration of probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.display import counted
from mottle.learning.decisions import RecallThreshold

ABSENT_SCORE = np.float32(-1e9)
"""The score of a class that a model had no training picture of."""

_MAX_CALIBRATION_ROWS = 10_000
_CALIBRATION_BINS = 15
_Z_95 = 1.96
_UNEVEN_RATIO = 2


@dataclass(frozen=True, eq=False)
class Score:
    """Figures for held-out predictions. Shares are 0..1.

    Attributes:
        accuracy: The share of predictions that are right.
        interval: The 95% interval of the accuracy. The pictures of a group, and copies, do not count as
            independent, and a picture that was scored several times counts once.
        fold_accuracies: The accuracy of each held-out part, as float64.
        confusion: Counts of shape (classes, classes), with true classes in rows and predicted ones in columns.
        calibration_error: The mean gap between the stated probability and the share that is right.
        balanced_interval: The 95% interval of the balanced accuracy if the classes are uneven, and otherwise None.
    """

    accuracy: float
    interval: tuple[float, float]
    fold_accuracies: Floats
    confusion: Integers
    calibration_error: float
    balanced_interval: tuple[float, float] | None = None

    @classmethod
    def of(
        cls,
        truth: Integers,
        probabilities: Floats,
        fold: Integers,
        groups: Integers | None = None,
        pictures: Integers | None = None,
        predicted: Integers | None = None,
    ) -> "Score":
        """Score some predictions.

        Args:
            truth: The index of each prediction's true class.
            probabilities: Shape (predictions, classes).
            fold: The held-out part of each prediction.
            groups: Equal for pictures of one group and for copies. By default each picture is independent.
            pictures: Equal for predictions of one picture. By default each was scored once.
            predicted: The index of each predicted class. By default, the most probable.

        Returns:
            The figures.
        """
        classes = probabilities.shape[1]
        predicted = probabilities.argmax(axis=1) if predicted is None else predicted
        right = predicted == truth
        pairs = np.bincount(truth * classes + predicted, minlength=classes**2)
        accuracy = float(right.mean())
        once = np.arange(len(right)) if pictures is None else np.unique(pictures, return_index=True)[1]
        count = len(once) if groups is None else effective_count(right[once], groups[once], truth[once])
        score = cls(
            accuracy=accuracy,
            interval=wilson_interval(accuracy, count),
            fold_accuracies=np.array([right[fold == each].mean() for each in np.unique(fold)]),
            confusion=pairs.reshape(classes, classes),
            calibration_error=calibration_error(
                probabilities[np.arange(len(right)), predicted], right.astype(float)
            ),
        )
        if not score.is_uneven:
            return score
        clusters = once if groups is None else groups[once]
        return replace(score, balanced_interval=_balanced_interval(score, right[once], clusters, truth[once]))

    @property
    def is_uneven(self) -> bool:
        """Whether one class has at least twice the scored pictures of another. Balanced accuracy then says more."""
        counts = self.confusion.sum(axis=1)
        return bool(counts.max() >= _UNEVEN_RATIO * counts[counts > 0].min())

    @property
    def headline(self) -> str:
        """The main figure in words: the accuracy, after the balanced accuracy if the classes are uneven."""
        plain = f"{self.accuracy:.1%} right"
        return f"{self.balanced_accuracy:.1%} balanced accuracy, {plain}" if self.is_uneven else plain

    @property
    def chance(self) -> float:
        """The accuracy of always answering with the commonest class."""
        return float(self.confusion.sum(axis=1).max() / self.confusion.sum())

    @property
    def precision(self) -> Floats:
        """For each class; NaN for one that was never predicted."""
        return self._diagonal_over(self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        """For each class; NaN for one with no scored picture."""
        return self._diagonal_over(self.confusion.sum(axis=1))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, in which every class counts equally."""
        return float(np.nanmean(self.recall))

    @property
    def worst_classes(self) -> list[int]:
        """The indices of the scored classes, from the lowest recall up. Of equals, the commoner comes first."""
        counts = self.confusion.sum(axis=1)
        return [index for index in np.lexsort((-counts, self.recall)).tolist() if counts[index]]

    def _diagonal_over(self, totals: Integers) -> Floats:
        return np.asarray(np.diag(self.confusion) / np.where(totals > 0, totals, np.nan))


@dataclass(frozen=True)
class OperatingPoint:
    """What a threshold for recall finds among held-out pictures, and its cost in false alarms."""

    label: str
    probability: float
    asked_recall: float
    found: int
    missed: int
    recall: float | None
    false_alarms: int
    false_alarm_rate: float | None
    """The share of the other classes' pictures that were given this label."""

    too_few: bool
    """Whether the class has too few pictures for any threshold to promise the recall that was asked for."""

    @classmethod
    def of(cls, label: str, threshold: RecallThreshold, score: Score, pictures: int) -> "OperatingPoint":
        """``pictures`` counts those of the class that set the threshold or that test it, whichever are fewer."""
        index, confusion = threshold.index, score.confusion
        found, own = int(confusion[index, index]), int(confusion[index].sum())
        alarms, others = int(confusion[:, index].sum()) - found, int(confusion.sum()) - own
        return cls(
            label=label,
            probability=threshold.probability,
            asked_recall=threshold.recall,
            found=found,
            missed=own - found,
            recall=found / own if own else None,
            false_alarms=alarms,
            false_alarm_rate=alarms / others if others else None,
            # A new picture scores below all of n others once in n + 1 times.
            too_few=(1 - threshold.recall) * (pictures + 1) < 1 - 1e-9,
        )

    @property
    def setting(self) -> str:
        return f"{self.label} from a probability of {self.probability:.3g}, set to find {100 * self.asked_recall:g}%"

    @property
    def outcome(self) -> str:
        """The recall and its cost, in a sentence."""
        share = "" if self.recall is None else f" ({self.recall:.1%})"
        rate = (
            "" if self.false_alarm_rate is None else f" ({self.false_alarm_rate:.1%} of the other pictures)"
        )
        return (
            f"It found {self.found:,} of {self.found + self.missed:,} held out{share}, "
            f"at a cost of {counted(self.false_alarms, 'false alarm')}{rate}."
        )

    @property
    def caveat(self) -> str | None:
        """A sentence on `too_few`, if they are."""
        if not self.too_few:
            return None
        if self.asked_recall == 1:
            return "No number of held-out pictures can vouch for 100%: a new one may score below them all."
        needed = int(np.ceil(self.asked_recall / (1 - self.asked_recall) - 1e-6))
        return (
            f"Too few pictures of {self.label} were held out to vouch for {100 * self.asked_recall:g}%: "
            f"that takes at least {needed:,}."
        )


def error_curve(probability: Floats, positive: Mask) -> tuple[Floats, Floats]:
    """The false alarm rate and the miss rate at every threshold, from the highest down. Both kinds must occur.

    >>> [each.tolist() for each in error_curve(np.array([0.9, 0.6, 0.6, 0.1]), np.array([True, True, False, False]))]
    [[0.0, 0.0, 0.5, 1.0], [1.0, 0.5, 0.0, 0.0]]
    """
    rank = np.unique(-probability, return_inverse=True)[1] + 1
    alarms, found = np.bincount(rank, ~positive).cumsum(), np.bincount(rank, positive).cumsum()
    return alarms / alarms[-1], 1 - found / found[-1]


def _balanced_interval(score: Score, right: Mask, groups: Integers, truth: Integers) -> tuple[float, float]:
    """The classes' Wilson intervals, combined by the method of variance estimates recovery (Zou and Donner, 2008)."""
    recall, gaps = score.recall, []
    for index in np.unique(truth):
        own = truth == index
        # A class of one group is split by picture, so its pictures count singly.
        count = effective_count(right[own], groups[own], truth[own]) if np.ptp(groups[own]) else own.sum()
        gaps.append(np.subtract(wilson_interval(recall[index], count), recall[index]))
    below, above = (np.linalg.norm(gaps, axis=0) / len(gaps)).tolist()
    return max(0.0, score.balanced_accuracy - below), min(1.0, score.balanced_accuracy + above)


def effective_count(right: Mask, groups: Integers, truth: Integers) -> float:
    """How many independent trials would say as much about the accuracy as these clustered ones.

    This is Korn and Graubard's effective sample size: the count over the design effect, which comes from the
    delete-one-cluster jackknife and is widened by Student's t for few clusters. Few mistakes say little about
    how mistakes cluster, so the design effect is averaged with that of one more mistake which takes its whole
    cluster along. With no mistake at all, each cluster thus counts once. One lone cluster is split by class.

    >>> right, groups = np.ones(400, bool), np.repeat(np.arange(4), 100)
    >>> effective_count(right, groups, groups), effective_count(right, np.arange(400), groups)
    (4.0, 400.0)
    """
    cluster = np.unique(groups if np.ptp(groups) else truth, return_inverse=True)[1]
    sizes, hits = np.bincount(cluster), np.bincount(cluster, right)
    count, share = len(right), float(right.mean())
    greatest = float(sizes @ sizes) / count
    rarer = min(hits.sum(), count - hits.sum())
    if not rarer or len(sizes) in (1, count):
        return count / greatest
    variance = (len(sizes) - 1) * np.var((hits.sum() - hits) / (count - sizes))
    widening = (student_t_95(max(count / greatest - 1, 1)) / _Z_95) ** 2
    seen = max(variance * count / (share * (1 - share)) * widening, 1)
    return count / min(float(rarer * seen + greatest) / float(rarer + 1), greatest)


def student_t_95(degrees: float) -> float:
    """The two-sided 95% point of Student's t, to four figures, for one degree of freedom or more.

    With t = √degrees · tan θ, the density of θ is proportional to cos θ to the power of degrees - 1, which is
    integrated here. Importing scipy.special for this would add several percent to a short `train`.

    >>> round(student_t_95(1), 2), round(student_t_95(10), 3)
    (12.71, 2.228)
    """
    edges = np.linspace(0, np.pi / 2 * min(1, 5 / degrees**0.5), 2001)
    areas = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1))
    return float(degrees**0.5 * np.tan(np.interp(0.95 * areas[-1], areas, edges[1:])))


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval for a share seen in ``count`` independent trials.

    >>> [round(end, 3) for end in wilson_interval(0.5, 100)]
    [0.404, 0.596]
    """
    shrinkage = _Z_95**2 / count
    center = (share + shrinkage / 2) / (1 + shrinkage)
    half = (shrinkage * share * (1 - share) + shrinkage**2 / 4) ** 0.5 / (1 + shrinkage)
    return max(0.0, center - half), min(1.0, center + half)


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over 15 equal-width bins.

    >>> calibration_error(np.array([1.0, 1.0]), np.array([1.0, 0.0]))
    0.5
    """
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def softmax(scores: Floats, inverse_temperature: float) -> Floats:
    """Probabilities as float64. The inverse temperature never changes which class wins."""
    weights = np.exp((scores - scores.max(axis=1, keepdims=True)).astype(np.float64) * inverse_temperature)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_inverse_temperature(scores: Floats, truth: Integers) -> float:
    """The inverse temperature at which the mean confidence on held-out rows equals their accuracy.

    This is temperature scaling (Guo et al., 2017), fitted to the confidence in the winning class and not to
    the likelihood, which a few mislabelled pictures would dominate. As in Laplace's rule of succession, a
    short run without mistakes does not count as certainty.
    """
    if not len(truth):
        return 1.0
    step = -(-len(truth) // _MAX_CALIBRATION_ROWS)
    scores, truth = scores[::step], truth[::step]
    right = (np.sum(scores.argmax(axis=1) == truth) + 0.5) / (len(truth) + 1)
    gaps = scores - scores.max(axis=1, keepdims=True)
    low, high = -5.0, 12.0
    for _ in range(16):
        middle = (low + high) / 2
        confidence = np.mean(1 / np.exp(gaps * np.float32(np.exp(middle))).sum(axis=1))
        low, high = (middle, high) if confidence < right else (low, middle)
    return float(np.exp((low + high) / 2))

"""How good some predictions are."""

from dataclasses import dataclass

import numpy as np

from mottle.arrays import Floats, Integers

_CALIBRATION_BINS = 15
_Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Score:
    """Figures for held-out predictions. Shares are 0..1."""

    accuracy: float
    interval: tuple[float, float]
    """Wilson's 95% interval. It takes pictures as independent, so with groups it is too narrow."""

    fold_accuracies: Floats
    confusion: Integers
    """Counts, with true classes in rows and predicted ones in columns."""

    calibration_error: float

    @classmethod
    def of(cls, truth: Integers, probabilities: Floats, fold: Integers) -> "Score":
        classes = probabilities.shape[1]
        predicted = probabilities.argmax(axis=1)
        right = predicted == truth
        pairs = np.bincount(truth * classes + predicted, minlength=classes**2)
        return cls(
            accuracy=float(right.mean()),
            interval=wilson_interval(float(right.mean()), len(right)),
            fold_accuracies=np.array([right[fold == each].mean() for each in np.unique(fold)]),
            confusion=pairs.reshape(classes, classes),
            calibration_error=calibration_error(probabilities.max(axis=1), right.astype(float)),
        )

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
        return float(np.nanmean(self.recall))

    def _diagonal_over(self, totals: Integers) -> Floats:
        return np.asarray(np.diag(self.confusion) / np.where(totals > 0, totals, np.nan))


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% interval for a share seen in ``count`` independent trials.

    >>> [round(end, 3) for end in wilson_interval(0.5, 100)]
    [0.404, 0.596]
    """
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over 15 equal-width bins.

    >>> calibration_error(np.array([1.0, 1.0]), np.array([1.0, 0.0]))
    0.5
    """
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))

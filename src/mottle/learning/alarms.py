"""Limits for several checks at once, so that a stated share of good samples fails any of them.

A sample's *peak* under a check is its highest value. The logs of held-out peaks are standardised, check by check, and
one threshold on the highest of them is set by conformal prediction. Groups count once each (Lee, Barber and
Willett, 2023). The first check is absolute: its limit is 1, whatever the samples.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored

_TAIL = 0.9
"""The quantile that lies one spread above the median."""

_USUAL_SPREAD, _PRIOR_SAMPLES = 0.15, 4
_GAIN, _ABSOLUTE_GAIN = 0.15, 0.5
_ROBUST_TAIL, _FENCE, _MOST_SUSPECTS = 0.75, 3.0, 0.2
_DOUBT = 12
_LEAST_SPENT = 0.5
"""This part of a share goes to the samples at hand, however much of it a new group's chance to fail takes."""

_TINY, _HIGHEST_SCORE = 1e-3, 100


@stored("alarm-limits")
@dataclass(frozen=True, eq=False)
class Limits:
    limits: Annotated[Floats, "checks"]
    gains: Annotated[Floats, "checks"]

    def __post_init__(self) -> None:
        if min(self.limits.min(), self.gains.min()) <= 0:
            raise ValueError("its limits are not positive")

    def scores(self, values: Floats, check: int | slice = slice(None)) -> Floats:
        """On one scale, where 1 is the limit. The last axis is of the checks, unless one is named.

        >>> Limits(np.array([1.0, 4]), np.array([0.5, 1])).scores(np.array([0.0, 8])).round(2).tolist()
        [0.0, 1.69]
        """
        gains, limits = (each[check].astype(values.dtype) for each in (self.gains, self.limits))
        scores = np.maximum(1 + gains * np.log(np.maximum(values, _TINY) / limits), 0)
        return np.asarray(np.fmin(scores, _HIGHEST_SCORE))  # What is no number must fail.


class Promise(NamedTuple):
    """What a threshold can be said to give."""

    false_alarms: float
    """The most that new good samples like these are expected to give, if the suspects are indeed bad."""

    with_suspects: float
    """The same if they are good."""

    needed: int
    """About how many groups it takes to promise the share that was asked for."""


def _gumbel(quantile: float) -> float:
    """A quantile of the distribution of maxima, in spreads above its median."""
    low, high, value = (-math.log(-math.log(each)) for each in (0.5, _TAIL, quantile))
    return (value - low) / (high - low)


def _doubt(count: int) -> float:
    """By what factor to widen a margin, as spreads from so few samples may be too narrow."""
    return 1 + _DOUBT / count


def _standardized(peaks: Floats, usual: Mask, tail: float) -> tuple[Floats, Floats, Floats]:
    """The peaks in spreads above the median, with each check's median and spread. The absolute check is left out."""
    logs, count = np.log(np.maximum(peaks[:, 1:], _TINY), dtype=np.float64), usual.sum()
    median, high = np.quantile(logs[usual], [0.5, tail], axis=0)
    spread = (count * (high - median) / _gumbel(tail) + _PRIOR_SAMPLES * _USUAL_SPREAD) / (
        count + _PRIOR_SAMPLES
    )
    spread = np.maximum(spread, _USUAL_SPREAD / 3)
    return (logs - median) / spread, median, spread


def find_suspects(peaks: Floats) -> Mask:
    """The few of some supposedly good samples whose (samples, checks) peaks lie far beyond the others'.

    >>> find_suspects(np.array([[0, 2.0], [0, 2.2], [0, 9], [0, 1.9], [0, 2.1]])).tolist()
    [False, False, True, False, False]
    """
    worst = _standardized(peaks, np.ones(len(peaks), bool), _ROBUST_TAIL)[0].max(axis=1)
    worst[peaks[:, 0] > 1] = np.inf
    low, middle, high = np.quantile(worst.clip(max=1e6), [1 - _ROBUST_TAIL, 0.5, _ROBUST_TAIL])
    is_far = worst > middle + _FENCE * _doubt(len(peaks)) * max(high - low, 1)
    is_far[np.argsort(-worst, kind="stable")[int(_MOST_SUSPECTS * len(peaks)) :]] = False
    return np.asarray(is_far)


def fit_limits(
    peaks: Floats, suspects: Mask, groups: Integers, false_alarms: float, allowances: Floats
) -> tuple[Limits, Promise]:
    """The lowest limits that new good samples pass with a chance of 1 - ``false_alarms``.

    Args:
        peaks: Of held-out good samples, of shape (samples, checks).
        suspects: Those that may be bad. They count as false alarms, but the limits never rise to pass them.
        groups: A number for each sample, shared by those that are not independent.
        false_alarms: The share that is asked for.
        allowances: For each check but the first, how many spreads higher than the others' its limit lies.
    """
    standardized, median, spread = _standardized(peaks, ~suspects, _TAIL)
    worst = np.where(peaks[:, 0] > 1, np.inf, (standardized - allowances).max(axis=1))
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    unseen = 1 / (len(sizes) + 1)
    weights, order = unseen / sizes[group], np.argsort(-worst, kind="stable")
    # The share of false alarms with the threshold at each sample in turn.
    shares = unseen + np.cumsum(weights[order]) - weights[order]
    shares = np.minimum(shares, np.arange(1, len(peaks) + 1) / (len(peaks) + 1) / _LEAST_SPENT)
    place = max(int(np.searchsorted(shares, false_alarms + 1e-9, "right")) - 1, 0)
    threshold = min(worst[order[place]], (standardized - allowances)[~suspects].max())
    # Too few samples to reach so far into the tail: its usual shape gives the rest of the way.
    threshold += _doubt(len(peaks)) * max(0, _gumbel(1 - false_alarms) - _gumbel(1 - 1 / (len(peaks) + 1)))
    limits = np.exp(median + (threshold + allowances) * spread)
    alarms = worst > threshold
    needed = math.ceil(min(len(peaks) / len(sizes), 1 / _LEAST_SPENT) / false_alarms - 1 - 1e-9)
    return Limits(np.append(1, limits), np.append(_ABSOLUTE_GAIN, _GAIN / spread)), Promise(
        float(unseen + weights[alarms & ~suspects].sum()), float(unseen + weights[alarms].sum()), needed
    )

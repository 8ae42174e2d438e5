"""The default recipe's threshold: a quantile of a stranger's distance to the nearest template in a gallery."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers

_MOST_COMPARED, _MOST_EACH = 96, 6
_CROWDED_QUANTILE = 0.05
_PRIOR_PEOPLE = 4
"""The gap between people counts half with this many others, since a few may differ by luck or by camera."""
_GAP_RANGE = 0.75, 1.12
"""Bounds on the gap over the usual one. One person may be enrolled under two names."""
_CANDID_RANGE = 0.75, 0.92
"""A person's own faces lie closer than this range if posed, and beyond it if candid."""


class Evidence(NamedTuple):
    """What a gallery shows of how near strangers will come. Fields may also be arrays, for many galleries."""

    gap: Floats | float
    """A low quantile of the distances between different people's templates."""
    candid: Floats | float
    """From 0 to 1, by the median distance from a template to its owner's nearest other one."""

    @classmethod
    def of(cls, templates: Array, person: Integers, compare: Callable[[Array], Floats]) -> "Evidence":
        """``compare`` gives the distances between every two of some templates."""
        if np.ptp(person) == 0:
            return cls(1, 0)
        groups = [np.flatnonzero(person == one) for one in _spread(np.unique(person), _MOST_COMPARED // 3)]
        each = min(_MOST_COMPARED // len(groups), _MOST_EACH)
        sample = np.concatenate([_spread(group, each) for group in groups])
        distances, own = compare(templates[sample]), person[sample, None] == person[sample]
        nearest_own = np.where(own & ~np.eye(len(own), dtype=bool), distances, np.inf).min(axis=1)
        candid = np.interp(np.median(np.nan_to_num(nearest_own, posinf=0)), _CANDID_RANGE, (0, 1))
        return cls(float(np.quantile(distances[~own], _CROWDED_QUANTILE)), float(candid))


def _spread(values: Integers, most: int) -> Integers:
    return np.asarray(values[np.linspace(0, len(values) - 1, min(len(values), most)).astype(np.int64)])


@dataclass(frozen=True)
class ThresholdModel:
    """Takes a stranger's distance from one face as log-normal, about a typical distance.

    Strangers come nearer where all faces are posed and lit alike, and so do the enrolled people to each other. A
    gallery too small to show otherwise is taken to be of that kind.
    """

    typical: float
    """In those strict conditions."""
    log_spread: float
    repeat_exponent: float
    """A person's n faces are alike, so they count as only n to this power independent chances for a stranger."""
    usual_gap: float
    """The gap between people in those conditions."""
    slope: float
    """Of the typical distance on the gap, in logs."""
    candid_slope: float
    """Added to it for a wider gap between candid faces, which is seldom luck."""
    candid_spread: float
    """How the spread grows with that gap, so that large galleries gain less from it."""

    def threshold(self, faces_each: Integers, evidence: Evidence, false_accepts: float) -> Floats:
        others = len(faces_each) - 1
        wider = np.log(np.clip(evidence.gap / self.usual_gap, *_GAP_RANGE))
        lowest = quantile_of_minimum(np.sum(faces_each**self.repeat_exponent), false_accepts)
        candid = evidence.candid * np.maximum(wider, 0)
        shift = self.slope * wider + candid * max(self.candid_slope + self.candid_spread * lowest, 0)
        return np.asarray(
            self.typical * np.exp(shift * others / (others + _PRIOR_PEOPLE) + self.log_spread * lowest)
        )


def quantile_of_minimum(chances: float, share: float) -> float:
    """The quantile ``share`` of the minimum of ``chances`` independent standard normal values.

    >>> round(quantile_of_minimum(1, 0.025), 2), round(quantile_of_minimum(100, 0.025), 2)
    (-1.96, -3.48)
    """
    return NormalDist().inv_cdf(float(np.clip(1 - (1 - share) ** (1 / chances), 1e-300, 1 - 1e-9)))

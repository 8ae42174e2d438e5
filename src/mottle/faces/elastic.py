"""Version 1 of the default face recipe: elastic matching of grids of local histograms, in three channels.

Fine edges after Tan and Triggs' normalisation survive any light but little turning of the head. Local phase
and the plain picture's broad edges survive turning, but not harsh light. So there is one distance for each
difficulty, and the result is a soft minimum of the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.tags import stored
from mottle.descriptors.lpq import LPQ
from mottle.faces.channels import (
    BROAD_EDGES,
    FINE_EDGES,
    SIDE,
    Channel,
    light_normalized,
    phase_votes,
    smoothed,
    soft_minimum,
)
from mottle.faces.elastic_search import CELLS, CellGrids
from mottle.faces.method import Crop, FaceSearch, Method
from mottle.faces.threshold import quantile_of_minimum
from mottle.faces.upright_detection import upright_crops
from mottle.imageops.resize import resized

_INVERSE_TEMPERATURE = 14.0

# Fitted to ORL and Yale B. Galleries of this version keep these values.
_EDGE_WEIGHT, _PHASE_WEIGHT, _SHAPE_WEIGHT = 1.7, 0.85, 4.2
"""These put strangers at about 1 by either distance, with like spreads."""
_LOG_SPREAD, _TEMPLATE_LOG_SPREAD = 0.119, 0.183
"""The standard deviation of the log of a near stranger's distance, from a face and from a template."""
_REPEAT_EXPONENT = 0.54
"""A person's n faces are alike, so they count as only n to this power independent chances for a stranger."""
_TYPICAL_ALONE, _MOST_RAISE = 0.935, 0.19
"""A stranger's median distance from one face in the strictest conditions, and the most that others add to it."""
_TYPICAL_FROM_GAP = np.polynomial.Polynomial([0.136, 0.708])
"""That median, predicted from `_gap_between_people`."""

_LEAST_TYPICAL = 0.85
_CROWDED_QUANTILE = 0.1
_MOST_COMPARED = 64


@stored("elastic")
@dataclass(frozen=True)
class Elastic(Method):
    """The recipe of galleries from before faces were aligned. A face is at 0 from itself and at about 1 from a stranger.

    >>> face = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    >>> templates = Elastic().templates([face])
    >>> templates.shape, Elastic().searcher(templates)([face]).tolist()
    ((1, 4608), [[0.0]])
    """

    name: ClassVar[str] = "elastic"

    version: Literal[1] = field(default=1, kw_only=True)

    def crops(self, gray: Array, *, cropped: bool, recrop: bool = False) -> list[Crop]:
        return upright_crops(gray, cropped=cropped, recrop=recrop)

    def templates(self, faces: Sequence[Array]) -> Array:
        out = np.empty((len(faces), CELLS, _ENDS[-1]), np.uint8)
        for face, cells in zip(faces, out, strict=True):
            cells[:] = np.hstack([channel.template(picture) for channel, picture in _channel_pictures(face)])
        return out.reshape(len(faces), _LENGTH)

    def check(self, templates: Array) -> None:
        if templates.dtype != np.uint8 or templates.shape[1:] != (_LENGTH,):
            raise ValueError(f"its templates are not rows of {_LENGTH} bytes")

    def searcher(self, templates: Array) -> FaceSearch:
        self.check(templates)
        by_channel = _channel_search(templates)

        def search(faces: Sequence[Array]) -> Floats:
            out = np.empty((len(faces), len(templates)), np.float32)
            for face, row in zip(faces, out, strict=True):
                row[:] = _soft_minimum(by_channel(face))
            return out

        return search

    def threshold(
        self, templates: Array, person: Integers, false_accepts: float, *, detected: bool = False
    ) -> float:
        """A quantile of a stranger's distance to the nearest template, taking each distance as log-normal.

        Strangers come nearer where all faces are posed and lit alike, and so do the enrolled people to each
        other. A gallery too small to show this is taken to be of that kind.
        """
        faces_each = np.unique(person, return_counts=True)[1]
        typical = _TYPICAL_ALONE
        if others := len(faces_each) - 1:
            # A few people may differ by luck or by camera, and one person may be enrolled under two names.
            most = _TYPICAL_ALONE + _MOST_RAISE * others / (others + 2)
            typical = np.clip(_TYPICAL_FROM_GAP(_gap_between_people(templates, person)), _LEAST_TYPICAL, most)
        chances = np.sum(faces_each**_REPEAT_EXPONENT)
        return float(typical * np.exp(_LOG_SPREAD * quantile_of_minimum(chances, false_accepts)))


def _channel_search(templates: Array) -> Callable[[Array], list[Floats]]:
    """A function from one face to its distances from each template, in each of the three channels."""
    enrolled = [CellGrids(cells) for cells in _split_channels(templates)]
    return lambda face: [
        grids.distances(channel.query(picture), channel.shifts)
        for grids, (channel, picture) in zip(enrolled, _channel_pictures(face), strict=True)
    ]


def _channel_pictures(face: Array) -> list[tuple[Channel, Array]]:
    """Each channel, with the version of the face that it describes."""
    plain = np.ascontiguousarray(resized(face, (SIDE, SIDE)))
    normalized, smooth = light_normalized(plain), smoothed(plain)
    return [(channel, normalized if channel.tan_triggs else smooth) for channel in _CHANNELS]


def _split_channels(templates: Array) -> list[Array]:
    return np.split(templates.reshape(len(templates), CELLS, _ENDS[-1]), _ENDS[:-1], axis=2)


def _soft_minimum(distances: Iterable[Floats]) -> Floats:
    """One distance from those of the three channels. It is exactly 0 when they all are."""
    edges, phase, shape = (each.astype(np.float64) for each in distances)
    return soft_minimum(
        _EDGE_WEIGHT * edges, _PHASE_WEIGHT * phase + _SHAPE_WEIGHT * shape, _INVERSE_TEMPERATURE
    )


def _gap_between_people(templates: Array, person: Integers) -> float:
    """A low quantile of the distance to the nearest other person, corrected to a gallery of two faces.

    It needs two people or more.
    """
    order = np.argsort(person, kind="stable")
    sample = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_COMPARED)).astype(np.int64)]
    others = person[sample, None] != person[sample]
    nearest = np.where(others, _template_distances(templates[sample]), np.inf).min(axis=1)
    people = len(np.unique(person[sample]))
    chances = (people - 1) * (len(sample) / people) ** _REPEAT_EXPONENT
    correction = np.exp(-_TEMPLATE_LOG_SPREAD * quantile_of_minimum(chances, 0.5))
    return float(np.quantile(nearest, _CROWDED_QUANTILE) * correction)


def _template_distances(templates: Array) -> Floats:
    """Between every two templates. These move by whole cells only, so they lie further apart than faces do."""
    parts = [
        (channel.whole_cell_shifts, cells, CellGrids(cells))
        for channel, cells in zip(_CHANNELS, _split_channels(templates), strict=True)
    ]
    return _soft_minimum(
        np.array([grids.distances(each, shifts) for each in cells]) for shifts, cells, grids in parts
    )


_PHASE = Channel(partial(phase_votes, LPQ(window=9)), 32, tan_triggs=True, spread=0.33, steps=2, reach=1.2)
_CHANNELS = (FINE_EDGES, _PHASE, BROAD_EDGES)
_ENDS = np.cumsum([channel.length for channel in _CHANNELS])
_LENGTH = CELLS * int(_ENDS[-1])

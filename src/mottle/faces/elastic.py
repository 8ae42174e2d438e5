"""The default face recipe: grids of local histograms whose regions may each move to find their match.

Fine edges after Tan and Triggs' normalisation survive any light but little turning of the head. Local phase
and the plain picture's broad edges survive turning, but not harsh light. Each gives a distance, and a pair of
faces is judged mostly by the smaller.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.tags import stored
from mottle.faces.channels import SIDE, Channel, edge_votes, phase_votes
from mottle.faces.elastic_search import CELLS, Grids
from mottle.faces.method import Method, Search
from mottle.imageops.blur import blurred
from mottle.imageops.illumination import tan_triggs
from mottle.imageops.resize import resized

_ASPECTS = (
    Channel(
        edge_votes, 6, evened=True, spread=0.17, steps=3, reach=1.1, parts=2, mirrored=False, stiffness=0.08
    ),
    Channel(phase_votes, 32, evened=True, spread=0.33, steps=2, reach=1.2),
    Channel(edge_votes, 16, evened=False, spread=0.35, steps=2, reach=1.5, region=0.8),
)
_ENDS = np.cumsum([aspect.length for aspect in _ASPECTS])
_LENGTH = CELLS * int(_ENDS[-1])
_SMOOTHING = 0.8

_LIGHT_WEIGHT, _PHASE_WEIGHT, _SHAPE_WEIGHT = 1.7, 0.85, 4.2
"""These put strangers at about 1 by either distance, with like spreads."""
_INVERSE_TEMPERATURE = 14.0
"""How closely the blend of the two distances follows the smaller."""

# The model of strangers, fitted to galleries of 1 to 30 people under several conditions of pose and light.
_TAIL, _TEMPLATE_TAIL = 0.119, 0.183
"""Deviations of the logarithm of a near stranger's distance, from a face and from a template."""
_REPEAT = 0.54
"""A person with n faces gives a stranger n to this power chances, as those faces are alike."""
_TYPICAL_ALONE, _LEAST_TYPICAL, _MOST_RAISE = 0.935, 0.85, 0.19
_TYPICAL_FROM_GAP = np.polynomial.Polynomial([0.136, 0.708])
_CROWDED_SHARE = 0.1
_MOST_COMPARED = 64


@stored("elastic")
@dataclass(frozen=True)
class Elastic(Method):
    """The default recipe. A face is at 0 from itself and at about 1 from a stranger.

    >>> face = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    >>> templates = Elastic().templates([face])
    >>> templates.shape, Elastic().searcher(templates)([face]).tolist()
    ((1, 4608), [[0.0]])
    """

    name: ClassVar[str] = "elastic"

    def templates(self, faces: Sequence[Array]) -> Array:
        out = np.empty((len(faces), CELLS, _ENDS[-1]), np.uint8)
        for face, cells in zip(faces, out, strict=True):
            np.concatenate(
                [aspect.template(picture) for aspect, picture in _pictures(face)], axis=1, out=cells
            )
        return out.reshape(len(faces), _LENGTH)

    def check(self, templates: Array) -> None:
        if templates.dtype != np.uint8 or templates.shape[1:] != (_LENGTH,):
            raise ValueError(f"its templates are not rows of {_LENGTH} bytes")

    def searcher(self, templates: Array) -> Search:
        self.check(templates)
        enrolled = [Grids(cells) for cells in _by_aspect(templates)]

        def search(faces: Sequence[Array]) -> Floats:
            out = np.empty((len(faces), len(templates)), np.float32)
            for face, row in zip(faces, out, strict=True):
                row[:] = _blend(
                    grids.distances(aspect.query(picture), aspect.views)
                    for grids, (aspect, picture) in zip(enrolled, _pictures(face), strict=True)
                )
            return out

        return search

    def threshold(self, templates: Array, person: Integers, false_accepts: float) -> float:
        """A quantile of the distance from a stranger to the nearest template.

        Strangers come nearer where all faces are posed and lit alike, and so do the enrolled people to each
        other. A gallery too small to show this is taken to be of that kind.
        """
        faces_each = np.unique(person, return_counts=True)[1]
        typical = _TYPICAL_ALONE
        if others := len(faces_each) - 1:
            # A few people may differ by luck or by camera, and one person may be enrolled under two names.
            most = _TYPICAL_ALONE + _MOST_RAISE * others / (others + 2)
            typical = np.clip(_TYPICAL_FROM_GAP(_gap_between_people(templates, person)), _LEAST_TYPICAL, most)
        return float(typical * np.exp(_TAIL * _least_of(np.sum(faces_each**_REPEAT), false_accepts)))


def _least_of(chances: float, share: float) -> float:
    """What the least of that many standard normal values falls below, this share of the time.

    >>> round(_least_of(1, 0.025), 2), round(_least_of(100, 0.025), 2)
    (-1.96, -3.48)
    """
    return NormalDist().inv_cdf(float(np.clip(1 - (1 - share) ** (1 / chances), 1e-300, 1 - 1e-9)))


def _pictures(face: Array) -> list[tuple[Channel, Array]]:
    """Each aspect, with the version of the face that it describes."""
    plain = np.ascontiguousarray(resized(face, (SIDE, SIDE)))
    evened = tan_triggs(plain[None])[0]
    smooth = blurred(plain.astype(np.float32)[None], _SMOOTHING)[0]
    return [(aspect, evened if aspect.evened else smooth) for aspect in _ASPECTS]


def _by_aspect(templates: Array) -> list[Array]:
    return np.split(templates.reshape(len(templates), CELLS, _ENDS[-1]), _ENDS[:-1], axis=2)


def _blend(distances: Iterable[Floats]) -> Floats:
    """One distance from the three aspects': a soft minimum that is exactly 0 when they all are."""
    edges, phase, shape = (each.astype(np.float64) for each in distances)
    light, pose = _LIGHT_WEIGHT * edges, _PHASE_WEIGHT * phase + _SHAPE_WEIGHT * shape
    doubt = np.log(2 / (1 + np.exp(-_INVERSE_TEMPERATURE * np.abs(light - pose)))) / _INVERSE_TEMPERATURE
    return np.asarray(np.minimum(light, pose) + doubt, np.float32)


def _gap_between_people(templates: Array, person: Integers) -> float:
    """How far apart two people are where the gallery is crowded, whatever its size. It needs two or more."""
    order = np.argsort(person, kind="stable")
    sample = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_COMPARED)).astype(np.int64)]
    others = person[sample, None] != person[sample]
    nearest = np.where(others, _template_distances(templates[sample]), np.inf).min(axis=1)
    people = len(np.unique(person[sample]))
    chances = (people - 1) * (len(sample) / people) ** _REPEAT
    return float(np.quantile(nearest, _CROWDED_SHARE) * np.exp(-_TEMPLATE_TAIL * _least_of(chances, 0.5)))


def _template_distances(templates: Array) -> Floats:
    """Between every two templates. These move by whole cells only, so they lie further apart than faces do."""
    parts = [
        (aspect.coarse_views, cells, Grids(cells))
        for aspect, cells in zip(_ASPECTS, _by_aspect(templates), strict=True)
    ]
    return _blend(np.array([grids.distances(each, views) for each in cells]) for views, cells, grids in parts)

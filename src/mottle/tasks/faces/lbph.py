"""The classic recipe: histograms of local binary patterns on a grid, compared by chi-square.

Ahonen, Hadid and Pietikäinen, "Face description with local binary patterns", 2006, as OpenCV has it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import ClassVar, get_args

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Size
from mottle._core.limits import PICTURE_PIXELS, WORKING_SIDE
from mottle._core.tags import stored
from mottle.descriptors.lbph import Arithmetic, Layout, cell_counts
from mottle.errors import OptionError, PictureError, unknown_name
from mottle.imageops.resize import resized
from mottle.learning.sparse_search import SparseSearch
from mottle.tasks.faces.method import Method, Search

_CENTRE = (-1.5, 0.368, 0.534, 0.914, -0.287, 0.225)
_LOG_SPREAD = (-0.658, -0.32, 0.07, 0.366, -0.308, -0.153)
"""Coefficients of 1, the log odds of filled bins, and the logs of radius, neighbors, cell area and cells."""

_FEWEST_WITNESSES = 5
"""Fewer people than this may be far apart by chance, which must not loosen the threshold."""

_EXPECTATION_WEIGHT = 8
"""The number of people whose evidence counts as much as the regression does."""

_CAUTION = 1.15
"""Widens a spread that was seen in a few people, and so is itself uncertain."""

_MOST_PROBES = 128


def opencv_distances(rows: Array, layout: Layout) -> Callable[[Array], Floats]:
    """From rows of counts to their distances from these ones: 2·Σ (a - b)² / (a + b), each cell summing to 1."""
    search = SparseSearch(rows)
    return lambda queries: search(queries) * (2 * layout.cells)


@stored("lbph")
@dataclass(frozen=True)
class LBPH(Method):
    """OpenCV's LBPH recogniser, with distances on its scale: from 0 to four times the number of cells.

    >>> face = np.random.default_rng(0).integers(0, 256, (112, 92), np.uint8)
    >>> LBPH().searcher(LBPH().templates([face]))([face]).tolist()
    [[0.0]]
    """

    name: ClassVar[str] = "lbph"

    radius: int = 1
    neighbors: int = 8
    grid_x: int = 8
    grid_y: int = 8
    size: Size | None = Size(92, 112)  # noqa: RUF009 - a tuple
    """The working size. An imported model may have none, as OpenCV's files tell only the area of a cell."""

    arithmetic: Arithmetic = "exact"
    """``opencv`` repeats its rounding faults, which the histograms of an imported model hold."""

    least_area: int | None = None
    most_area: int | None = None
    """Without a size, faces whose cells have this many pixels stay as they are, and others are scaled to it."""

    def __post_init__(self) -> None:
        if self.arithmetic not in get_args(Arithmetic):
            raise unknown_name("arithmetic", str(self.arithmetic), get_args(Arithmetic))
        layout = self.layout
        if (self.size is None) == (self.least_area is None and self.most_area is None):
            raise OptionError("lbph needs one working size: give size, or else least-area and most-area")
        if self.size is None:
            least = require_whole("least-area", self.least_area, 1, PICTURE_PIXELS // layout.cells)
            require_whole("most-area", self.most_area, least, PICTURE_PIXELS // layout.cells)
            return
        size = Size(*(require_whole("size", side, 1, WORKING_SIDE) for side in self.size))
        object.__setattr__(self, "size", size)
        try:
            layout.area(size.shape)
        except PictureError as error:
            raise OptionError(f"size={size} cannot serve, as {error}") from None

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.radius, self.neighbors, self.grid_x, self.grid_y)

    def templates(self, faces: Sequence[Array]) -> Array:
        working = [resized(face, self._working_shape(face.shape)) for face in faces]
        return cell_counts(working, self.layout, self.arithmetic)

    def check(self, templates: Array) -> None:
        layout = self.layout
        if templates.dtype not in (np.uint8, np.uint16, np.uint32) or templates.shape[1:] != (layout.length,):
            raise ValueError(f"its templates are not rows of {layout.length} counts")
        areas = templates.reshape(-1, layout.cells, 1 << layout.neighbors).sum(axis=2, dtype=np.int64)
        if (areas != areas[:, :1]).any() or not areas.all() or (areas * layout.cells > PICTURE_PIXELS).any():
            raise ValueError("the counts in its templates do not add up")

    def searcher(self, templates: Array) -> Search:
        distances = opencv_distances(templates, self.layout)
        return lambda faces: distances(self.templates(faces))

    def threshold(self, templates: Array, person: Integers, false_accepts: float) -> float:
        """A stranger's distance to the nearest template is taken as normal, in log odds of the largest possible.

        Its centre and spread are predicted from the options. In a gallery of several people, each can play the
        stranger to the rest, and the more there are, the more that evidence counts.
        """
        people = len(np.unique(person))
        centre, spread = _expected_strangers(templates, self.layout, people)
        if people >= _FEWEST_WITNESSES and len(seen := _nearest_others(templates, person, self.layout)):
            # Only the lower side matters, and odd pictures stretch the upper one.
            low, middle = np.quantile(seen, [NormalDist().cdf(-1), 0.5])
            weight = people / (people + _EXPECTATION_WEIGHT)
            centre += weight * (middle - centre)
            spread = math.sqrt((1 - weight) * spread**2 + weight * (_CAUTION * (middle - low)) ** 2)
        odds = math.exp(NormalDist(centre, spread).inv_cdf(false_accepts))
        return 4 * self.layout.cells * odds / (1 + odds)

    def _working_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if self.size is not None:
            return self.size.shape
        area = math.prod(self.layout.cell_shape(shape))
        wanted = min(max(area, self.least_area or 1), self.most_area or 1)
        if wanted == area:
            return shape[0], shape[1]
        tallness = (shape[0] / self.grid_y) / (shape[1] / self.grid_x)
        width = min(max(round(math.sqrt(wanted / tallness)), 1), wanted)
        return round(wanted / width) * self.grid_y + 2 * self.radius, width * self.grid_x + 2 * self.radius


def _expected_strangers(templates: Array, layout: Layout, people: int) -> tuple[float, float]:
    """The centre and spread of strangers' nearest log odds, by a regression on faces in even light.

    It was fitted to ORL and to Yale B's near-frontal lights, over 21 sets of options and galleries of 1 to 30
    people. Uneven light only moves strangers farther off. Much of a distance is counting noise, which shows in
    how many bins a face fills for each pixel.
    """
    areas = layout.areas(templates)
    filled = np.median(np.count_nonzero(templates, axis=1) / (areas * layout.cells))
    sizes = np.log([layout.radius, layout.neighbors, np.median(areas), layout.cells])
    terms = np.array([1, _log_odds(np.clip(filled, 0.002, 0.9)), *sizes])
    spread = float(np.clip(np.exp(terms @ _LOG_SPREAD), 0.13, 0.5))
    # The least of many distances lies lower than one does, and varies less.
    extreme = NormalDist().inv_cdf(
        (people - 0.375) / (people + 0.25)
    )  # Blom's estimate of a sample's largest.
    drop = 0.15 + 0.8 * extreme + 0.43 * math.sqrt(math.log(len(templates) / people))
    return float(terms @ _CENTRE) - drop * spread, spread * (0.75 + 0.45 / math.sqrt(people))


def _nearest_others(templates: Array, person: Integers, layout: Layout) -> Floats:
    """The log odds of some templates' distances to anyone else, except where a face has two names."""
    chosen = np.linspace(0, len(templates) - 1, min(len(templates), _MOST_PROBES)).astype(np.int64)
    distances = opencv_distances(templates, layout)(templates[chosen])
    distances[person[chosen, None] == person] = np.inf
    nearest = distances.min(axis=1)
    return _log_odds(np.minimum(nearest[nearest > 0] / (4 * layout.cells), 0.999))


def _log_odds(share: Floats) -> Floats:
    return np.asarray(np.log(share / (1 - share)))

"""The classic face recipe, LBPH: histograms of local binary patterns on a grid, compared by chi-square.

It is Ahonen, Hadid and Pietikäinen's "Face description with local binary patterns" (2006), as OpenCV has it.

The radius is cropped from each side of a picture. Cells are the floor of what is left over the grid, and the
remainder is dropped, so all cells of a face have one *area*. A face's row holds each cell's counts of raw
codes, in reading order. Whole counts lose nothing and take a quarter of the room of OpenCV's float shares.

OpenCV sums four float32 products for a sample, in reading order, and sets the bit if the sum is above the
centre less float32's epsilon. Rounding thus breaks some ties, which ``arithmetic=opencv`` repeats.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Size
from mottle._core.limits import MATRIX_BYTES, PICTURE_PIXELS, WORKING_SIDE
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.basic import inner_labels
from mottle.descriptors.lbp.mappings import make_mapper
from mottle.descriptors.lbp.sampling import LARGEST_RADIUS, make_ring
from mottle.errors import OptionError, PictureError, unknown_name
from mottle.faces.alignment import Frame, Mipmap, Pose
from mottle.faces.detection import find_face_in_crop, find_faces
from mottle.faces.method import Crop, FaceSearch, Method
from mottle.faces.sparse_search import SparseSearch
from mottle.faces.upright_detection import upright_crops
from mottle.faces.views import HEAD
from mottle.imageops.checks import kernel_ready
from mottle.imageops.resize import resized

Arithmetic: TypeAlias = Literal["exact", "opencv"]

_LONGEST_ROW = 2**24
"""Bins in a face's row. OpenCV's users go to 16 neighbours on an 8×8 grid, which is a quarter of this."""

_EPSILON = np.finfo(np.float32).eps

_INNER_FRAME = Frame(0, 0.8, 0.96)
"""Leaves out hair and background, which change from photo to photo."""
_USUAL_FRAMES = HEAD, Frame(0, 1, 1)
"""How people crop for themselves: a portrait with the hair, or a detector's square."""
_LONGEST_CUT = 400

# Fitted constants. `python -m benchmarks.face_thresholds` refits them, and shows how far its values differ.
CENTER = (-1.5, 0.368, 0.534, 0.914, -0.287, 0.225)
LOG_SPREAD = (-0.658, -0.32, 0.07, 0.366, -0.308, -0.153)
"""Coefficients of `regressors`, for a stranger's distance from one face, in log odds."""
DROP = (0.15, 0.8, 0.43)
NARROWING = (0.75, 0.45)
"""Coefficients of `size_regressors`: how many spreads lower the nearest of many faces lies, and its spread."""
ALIGNED_DROP = 0.45
"""How many spreads lower again it lies among aligned faces, which differ less in framing than cropped ones."""

_FEWEST_PEOPLE = 5
"""Fewer people than this may be far apart by chance, which must not loosen the threshold."""
_PRIOR_PEOPLE = 8
"""The number of people whose evidence counts as much as the regression does."""
_SPREAD_MARGIN = 1.15
"""Widens a spread that was seen in a few people, and so is itself uncertain."""
_MOST_PROBES = 128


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
    def layout(self) -> "HistogramLayout":
        return HistogramLayout(self.radius, self.neighbors, self.grid_x, self.grid_y)

    def crops(self, gray: Array, *, cropped: bool, recrop: bool = False) -> list[Crop]:
        """From version 2, a detected face is aligned. One that the user cropped stays as it is, as in OpenCV."""
        if self.version == 1:
            return upright_crops(gray, cropped=cropped, recrop=recrop)
        mipmap = Mipmap(gray)

        def cut(pose: Pose, frame: Frame) -> Array:
            side = min(pose.side, _LONGEST_CUT)
            return mipmap.cut(pose, frame, (round(side * frame.width), round(side * frame.height)))

        if cropped:
            pose = find_face_in_crop(mipmap) if recrop else None
            return [Crop(None, gray, (cut(pose, _INNER_FRAME),) if pose else ())]
        return [
            Crop(pose, cut(pose, _INNER_FRAME), tuple(cut(pose, frame) for frame in _USUAL_FRAMES))
            for pose in find_faces(mipmap)
        ]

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

    def searcher(self, templates: Array) -> FaceSearch:
        distances = opencv_distances(templates, self.layout)
        return lambda faces: distances(self.templates(faces))

    def threshold(
        self, templates: Array, person: Integers, false_accepts: float, *, detected: bool = False
    ) -> float:
        """A stranger's distance to the nearest template is taken as normal, in log odds of the largest possible.

        Its centre and spread are predicted from the options. Each enrolled person is also a stranger to the
        rest, and the more people there are, the more those distances count.
        """
        people = len(np.unique(person))
        center, spread = _expected_strangers(templates, self.layout, people)
        if detected and self.version > 1:
            center -= ALIGNED_DROP * spread
        if people >= _FEWEST_PEOPLE and len(seen := _nearest_others(templates, person, self.layout)):
            # Only the lower side matters, and odd pictures stretch the upper one.
            low, middle = np.quantile(seen, [NormalDist().cdf(-1), 0.5])
            weight = people / (people + _PRIOR_PEOPLE)
            center += weight * (middle - center)
            spread = math.sqrt((1 - weight) * spread**2 + weight * (_SPREAD_MARGIN * (middle - low)) ** 2)
        odds = math.exp(NormalDist(center, spread).inv_cdf(false_accepts))
        return 4 * self.layout.cells * odds / (1 + odds)

    def _working_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if self.size is not None:
            return self.size.shape
        area = math.prod(self.layout.cell_shape(shape))
        wanted = min(max(area, self.least_area or 1), self.most_area or 1)
        if wanted == area:
            return shape[0], shape[1]
        aspect_ratio = (shape[0] / self.grid_y) / (shape[1] / self.grid_x)
        width = min(max(round(math.sqrt(wanted / aspect_ratio)), 1), wanted)
        return round(wanted / width) * self.grid_y + 2 * self.radius, width * self.grid_x + 2 * self.radius


@dataclass(frozen=True)
class HistogramLayout:
    """OpenCV's four settings, which fix what each bin of a row counts."""

    radius: int = 1
    neighbors: int = 8
    grid_x: int = 8
    grid_y: int = 8

    def __post_init__(self) -> None:
        highest = {"radius": LARGEST_RADIUS, "neighbors": 24, "grid_x": WORKING_SIDE, "grid_y": WORKING_SIDE}
        for option, high in highest.items():
            object.__setattr__(self, option, require_whole(option, getattr(self, option), 1, high))
        if self.length > _LONGEST_ROW:
            raise OptionError(
                f"neighbors={self.neighbors} on a {self.grid_x}×{self.grid_y} grid gives {self.length:,} bins, "
                f"and the limit is {_LONGEST_ROW:,}: use fewer neighbors or cells"
            )

    @property
    def cells(self) -> int:
        return self.grid_x * self.grid_y

    @property
    def length(self) -> int:
        return self.cells << self.neighbors

    def cell_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """A cell's height and width in a picture of this shape; zero where it is too small.

        >>> HistogramLayout().cell_shape((112, 92))
        (13, 11)
        """
        rim = 2 * self.radius
        return max(shape[0] - rim, 0) // self.grid_y, max(shape[1] - rim, 0) // self.grid_x

    def area(self, shape: tuple[int, ...]) -> int:
        """The pixels in a cell of a picture, which is refused if there are none."""
        if area := math.prod(self.cell_shape(shape)):
            return area
        raise PictureError(
            f"a {shape[1]}×{shape[0]} face is too small for radius {self.radius} and a {self.grid_x}×"
            f"{self.grid_y} grid: give at least {self.grid_x + 2 * self.radius}×{self.grid_y + 2 * self.radius}"
        )

    def areas(self, rows: Array) -> Integers:
        """The cell area of the face behind each row."""
        return np.asarray(rows[:, : 1 << self.neighbors].sum(axis=1, dtype=np.int64))


def cell_counts(faces: Sequence[Array], layout: HistogramLayout, arithmetic: Arithmetic) -> Array:
    """A row for each checked grey picture, of any size, in the narrowest unsigned type that holds a cell.

    >>> flat = [np.full((4, 4), 2, np.uint8)]
    >>> [int(cell_counts(flat, HistogramLayout(1, 8, 1, 1), each).argmax()) for each in ("exact", "opencv")]
    [255, 223]
    """
    cell_shapes = {shape: layout.cell_shape(shape) for shape in {face.shape for face in faces}}
    dtype = np.min_scalar_type(max(map(layout.area, cell_shapes), default=0))
    if len(faces) * layout.length * dtype.itemsize > MATRIX_BYTES:
        raise OptionError(
            f"{len(faces):,} faces of {layout.length:,} bins take over {MATRIX_BYTES >> 30} GB: "
            "use fewer neighbors or cells"
        )
    rows = np.zeros((len(faces), layout.length), dtype)
    grids = rows.reshape(len(faces), layout.grid_y, layout.grid_x, 1 << layout.neighbors)
    codes = _exact_codes if arithmetic == "exact" else _opencv_codes
    radius, neighbors = layout.radius, layout.neighbors
    for face, grid in zip(faces, grids, strict=True):
        _count_codes(codes(kernel_ready(face), radius, neighbors), radius, *cell_shapes[face.shape], grid)
    return rows


def opencv_shares(rows: Array, layout: HistogramLayout) -> Floats:
    """Rows as OpenCV keeps them, to the last bit: each cell sums to 1."""
    return np.asarray(rows.astype(np.float32) * (1 / layout.areas(rows)).astype(np.float32)[:, None])


def opencv_distances(rows: Array, layout: HistogramLayout) -> Callable[[Array], Floats]:
    """From rows of counts to their distances from these ones: 2·Σ (a - b)² / (a + b), each cell summing to 1."""
    search = SparseSearch(rows)
    return lambda queries: search(queries) * (2 * layout.cells)


def _exact_codes(face: Array, radius: int, neighbors: int) -> Integers:
    return inner_labels(face, make_ring(neighbors, radius), make_mapper(neighbors, "raw", None))


def _opencv_codes(face: Array, radius: int, neighbors: int) -> Integers:
    """Codes of the face's shape. Those within the radius of a border mean nothing."""
    if face.dtype.char not in "Bfd":
        face = face.astype(np.float32)  # As C++ does when it multiplies an integer by a float.
    codes = np.zeros(face.shape, np.uint8 if neighbors <= 8 else np.uint32)
    steps, weights = _opencv_samples(radius, neighbors, face.shape[1], face.dtype.char == "B")
    _opencv_bits(face.ravel(), radius * (face.shape[1] + 1), steps, weights, codes.ravel())
    return codes


@lru_cache(maxsize=1024)
def _opencv_samples(radius: int, neighbors: int, width: int, bytewise: bool) -> tuple[Integers, Floats]:
    """Each sample's four steps from its centre in the flattened picture, and their weights."""
    angles = [2 * math.pi * sample / neighbors for sample in range(neighbors)]
    x = np.array([radius * math.cos(angle) for angle in angles], np.float32)
    y = np.array([-radius * math.sin(angle) for angle in angles], np.float32)
    across, down = x - np.floor(x), y - np.floor(y)
    weights = np.column_stack([a * b for b in (1 - down, down) for a in (1 - across, across)])
    rows, columns = ([side(each).astype(np.int64) for side in (np.floor, np.ceil)] for each in (y, x))
    steps = np.column_stack([row * width + column for row in rows for column in columns])
    if bytewise:
        # On an axis one weight is 1, and the others are too slight to change a bit of 8-bit input.
        for sample, tap in np.argwhere((weights == 1) & (np.sort(weights)[:, 2:3] < 1e-11)):
            steps[sample] = steps[sample, tap]
    return steps, weights


@kernel
def _opencv_bits(pixels: Array, border: int, steps: Array, weights: Array, codes: Array) -> None:
    centers, out = pixels[border:], codes[border : len(codes) - border]
    for sample in range(len(steps)):
        first, second = pixels[border + steps[sample, 0] :], pixels[border + steps[sample, 1] :]
        third, fourth = pixels[border + steps[sample, 2] :], pixels[border + steps[sample, 3] :]
        a, b, c, d = weights[sample, 0], weights[sample, 1], weights[sample, 2], weights[sample, 3]
        bit, nothing = codes.dtype.type(1 << sample), codes.dtype.type(0)
        if steps[sample, 0] == steps[sample, 3] and pixels.itemsize == 1:
            for x in range(len(out)):
                out[x] |= bit if first[x] >= centers[x] else nothing
        else:
            for x in range(len(out)):
                value = np.float32(a * first[x] + b * second[x] + c * third[x] + d * fourth[x])
                out[x] |= bit if value - centers[x] > -_EPSILON else nothing


@kernel
def _count_codes(codes: Array, margin: int, height: int, width: int, grid: Array) -> None:
    """Count into zeroed (rows, columns, bins) cells. `count_labels` would also pass over every bin, thrice."""
    for row in range(grid.shape[0]):
        for y in range(margin + row * height, margin + (row + 1) * height):
            line, cells = codes[y, margin:], grid[row]
            for column in range(grid.shape[1]):
                start = np.uint64(column * width)
                for x in range(start, start + np.uint64(width)):
                    cells[column, line[x]] += 1


def _expected_strangers(templates: Array, layout: HistogramLayout, people: int) -> tuple[float, float]:
    """The centre and spread of strangers' nearest log odds, by a regression on faces in even light.

    It was fitted to ORL and to Yale B's near-frontal lights, over 21 sets of options and galleries of 1 to 30
    people. Uneven light only moves strangers farther off.
    """
    terms = regressors(templates, layout)
    spread = float(np.clip(np.exp(terms @ LOG_SPREAD), 0.13, 0.5))
    drop, narrowing = size_regressors(people, len(templates))
    return float(terms @ CENTER - drop @ DROP * spread), float(narrowing @ NARROWING * spread)


def regressors(templates: Array, layout: HistogramLayout) -> Floats:
    """1, the log odds of filled bins for each pixel, and the logs of radius, neighbors, cell area and cells.

    Much of a distance is counting noise, which shows in how many bins a face fills.
    """
    areas = layout.areas(templates)
    filled = np.median(np.count_nonzero(templates, axis=1) / (areas * layout.cells))
    sizes = np.log([layout.radius, layout.neighbors, np.median(areas), layout.cells])
    return np.array([1, log_odds(np.clip(filled, 0.002, 0.9)), *sizes])


def size_regressors(people: int, faces: int) -> tuple[Floats, Floats]:
    """The minimum of many distances lies lower than one does, and varies less. These terms model each effect."""
    # Blom's estimate of the largest value in a normal sample.
    largest = NormalDist().inv_cdf((people - 0.375) / (people + 0.25))
    return np.array([1, largest, math.sqrt(math.log(faces / people))]), np.array([1, 1 / math.sqrt(people)])


def _nearest_others(templates: Array, person: Integers, layout: HistogramLayout) -> Floats:
    """The log odds of some templates' distances to anyone else, except where a face has two names."""
    chosen = np.linspace(0, len(templates) - 1, min(len(templates), _MOST_PROBES)).astype(np.int64)
    distances = opencv_distances(templates, layout)(templates[chosen])
    distances[person[chosen, None] == person] = np.inf
    nearest = distances.min(axis=1)
    return log_odds(np.minimum(nearest[nearest > 0] / (4 * layout.cells), 0.999))


def log_odds(share: Floats) -> Floats:
    return np.asarray(np.log(share / (1 - share)))

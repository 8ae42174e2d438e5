"""Tiles that show what each label of a map looks like: wholly inside it, from all over it, and typical of it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box
from mottle.images.slides import Slide
from mottle.tasks.map.maps import ExampleTile
from mottle.tasks.map.overviews import as_rgb, encode_jpeg
from mottle.tasks.map.rasters import CHUNK_SIDE, CellLayout, LabelBlock, Raster

_SIDE = 128
_LEAST_SIDE, _VEILED_SIDE = 20, 48
"""A smaller square shows too little. So a thin label's tile is larger than the label, and has the rest veiled."""
_MOST_A_LABEL, _MOST_A_PICTURE, _LEAST_A_PICTURE = 6, 32, 8
_MOST_A_RUN = 8000
"""With hundreds of both pictures and labels, a picture gives examples of its largest labels only."""
_READ_FOR_EACH = 1.5
"""Of the tiles that are read, the least typical third are dropped."""
_SAMPLES_A_PICTURE, _LEAST_SAMPLES_A_BLOCK = 8192, 8
_CELLS_A_PICTURE = 2**23
_CANDIDATES = 64
_QUALITY = 80


class _Place(NamedTuple):
    """A cell, and how many more of its label lie on every side. Places are chosen by that, and then by lot."""

    label: int
    clearance: int
    lot: float
    y: int
    x: int


_PLACE = np.dtype(list(_Place.__annotations__.items()))


class ExampleFinder:
    """Samples each label's cells in proportion to its area, block by block, and keeps those that lie deep inside."""

    def __init__(self, layout: CellLayout) -> None:
        self._layout = layout
        self._half_tile = math.ceil(_SIDE / 2 / layout.stride)  # In cells.
        # A sample costs a look at every cell within its clearance, so fine maps take fewer.
        samples = min(_SAMPLES_A_PICTURE, _CELLS_A_PICTURE / (2 * self._half_tile) ** 2)
        self._samples = samples / math.ceil(math.prod(layout.shape) / CHUNK_SIDE**2)
        self._random = np.random.default_rng(0)
        self._places: Array = np.empty(0, _PLACE)

    def add(self, block: LabelBlock, counts: Floats) -> None:
        """Look through a block, given its number of cells of each label."""
        each = max(self._samples / max(int(np.count_nonzero(counts)), 1), _LEAST_SAMPLES_A_BLOCK)
        spacings = np.maximum(counts / each, 1)
        labels, y, x, clearance = block.runs.sample(spacings, self._half_tile)
        # Weighted reservoir sampling: a sample that stands for more cells draws a higher lot.
        lots = -self._random.exponential(size=len(labels)) / spacings[labels]
        found = np.rec.fromarrays([labels, clearance, lots, y + block.box.top, x + block.box.left], _PLACE)
        places = np.concatenate([self._places, found])
        places = places[np.lexsort((-places["lot"], -places["clearance"], places["label"]))]
        # Only the best place in each small square stays, or one deep region would supply every candidate.
        squares = places["label"], places["y"] // self._half_tile, places["x"] // self._half_tile
        keys = np.ravel_multi_index(squares, (256, *self._layout.shape))
        places = places[np.sort(np.unique(keys, return_index=True)[1])]
        ranks = np.arange(len(places)) - np.searchsorted(places["label"], places["label"])
        self._places = places[ranks < _CANDIDATES]

    def read(
        self,
        wanted: Sequence[int],
        slide: Slide,
        labels: Raster,
        display: Callable[[Array], Array],
        pictures: int,
    ) -> list[ExampleTile]:
        """Tiles of the ``wanted`` labels, which come largest first. Each one's most typical tile is its first.

        A run of many ``pictures`` needs few from each.
        """
        present = sorted(wanted[: max(_MOST_A_RUN // pictures, _LEAST_A_PICTURE)])
        budget = max(_LEAST_A_PICTURE, min(_MOST_A_PICTURE, 8 * _MOST_A_PICTURE // pictures))
        most = min(max(budget // max(len(present), 1), 1), _MOST_A_LABEL)
        largest = _SIDE if len(present) <= 2 * budget else _SIDE // 2
        count = max(math.ceil(most * _READ_FOR_EACH), 3) if len(present) <= budget else 1
        examples = []
        for label in present:
            tiles = []
            places = list(map(_Place._make, self._places[self._places["label"] == label].tolist()))
            for place in self._spaced_apart(places, count):
                box, depth = self._square(place, largest)
                pixels, damaged = slide.read(box.top, box.left, *box.shape)
                if not damaged:
                    tiles.append((box, depth, as_rgb(display(pixels))))
            for index in _most_typical([pixels for *_, pixels in tiles])[:most]:
                box, depth, pixels = tiles[index]
                if depth < _LEAST_SIDE:
                    pixels = np.where(
                        self._labels_at(labels, box)[..., None] == label, pixels, pixels // 5 + 120
                    )
                x, y, width = full_place(slide, box)
                examples.append(ExampleTile(label, x, y, width, encode_jpeg(pixels, _QUALITY)))
        return examples

    def _spaced_apart(self, places: list[_Place], count: int) -> list[_Place]:
        """Of places sorted deepest first, those whose tiles do not overlap and are not far smaller than the first."""
        chosen: list[_Place] = []
        gap = (
            min(max((2 * places[0].clearance + 1) * self._layout.stride, _VEILED_SIDE), _SIDE)
            / self._layout.stride
        )
        for place in places:
            apart = all(max(abs(place.y - other.y), abs(place.x - other.x)) >= gap for other in chosen)
            if apart and place.clearance >= places[0].clearance // 2:
                chosen.append(place)
            if len(chosen) == count:
                break
        return chosen

    def _square(self, place: _Place, largest: int) -> tuple[Box, int]:
        """The working pixels of a place's tile, and the side of the square there that has no other label."""
        stride, shape = self._layout.stride, self._layout.working_shape
        pure = (
            Box(place.x * stride, place.y * stride, stride, stride)
            .padded(place.clearance * stride)
            .clipped(shape)
        )
        depth = min(pure.shape)
        side = min(depth if depth >= _LEAST_SIDE else _VEILED_SIDE, largest, *shape)
        top = min(max(pure.top + (pure.height - side) // 2, 0), shape[0] - side)
        left = min(max(pure.left + (pure.width - side) // 2, 0), shape[1] - side)
        return Box(left, top, side, side), depth

    def _labels_at(self, labels: Raster, box: Box) -> Array:
        """The label of each of some working pixels."""
        rows, columns = (np.arange(each.start, each.stop) // self._layout.stride for each in box.slices())
        cells = labels[int(rows[0]) : int(rows[-1]) + 1, int(columns[0]) : int(columns[-1]) + 1]
        return np.asarray(cells[np.ix_(rows - rows[0], columns - columns[0])])


def full_place(slide: Slide, box: Box) -> list[int]:
    """The x and y of a box's middle, and its width, in full-resolution pixels."""
    scale = slide.full_shape[1] / slide.shape[1]
    return [round(scale * each) for each in (box.left + box.width / 2, box.top + box.height / 2, box.width)]


def _most_typical(tiles: list[Array]) -> list[int]:
    """The tiles' indices, by how near each channel's mean and spread are to the median. A hole in tissue is far."""
    if not tiles:
        return []
    moments = np.array([np.ravel(cv2.meanStdDev(tile)) for tile in tiles])
    distances = np.abs(moments - np.median(moments, axis=0)).sum(axis=1)
    return [int(index) for index in np.argsort(distances, kind="stable")]

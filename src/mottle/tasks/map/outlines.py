"""Labels as GeoJSON polygons that follow the cells' edges, in the form that QuPath imports.

A region is cells of one label that are joined by their sides. Its rings are walked with the region on the
right. Where two of its cells meet only at a corner, the walk crosses from one to the other:

    # # #       The outline and the hole then touch at a point, which a valid polygon allows.
    # . #       Keeping to one cell would give a single ring that touches itself, which it forbids.
    # # .

Each block of the grid is outlined alone, which bounds memory here and the size of an annotation in a viewer.
"""

import json
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel
from mottle.io.outputs import GEOJSON_START
from mottle.tasks.map.grids import Edges, Grid, blocks_of
from mottle.tasks.map.maps import BACKGROUND, label_color

_AFTER_CORNER = np.array([b",", b"],[", b"]],[[", b""])
_SAME_RING, _NEXT_RING, _NEXT_POLYGON, _END = range(4)
_RINGS_AT_ONCE = 20_000


def write_geojson(stream: BinaryIO, labels: Grid, edges: Edges, legend: Mapping[int, str]) -> None:
    """Write an annotation for each label of each block, leaving out the background."""
    stream.write(GEOJSON_START + b'"features":[')
    separator = b"\n"
    for block in blocks_of(labels):
        if (block.cells == BACKGROUND).all():
            continue
        rings = _Rings(block.cells, edges.around(block))
        for label in np.unique(rings.labels).tolist():
            stream.write(separator + _feature_start(label, legend[label]))
            stream.writelines(rings.text(label))
            stream.write(b"]]]}}")
            separator = b",\n"
    stream.write(b"\n]}\n")


def _feature_start(label: int, name: str) -> bytes:
    properties = {
        "objectType": "annotation",
        "classification": {"name": name, "color": label_color(label)},
        "isLocked": True,
        "label": label,
    }
    text = json.dumps(properties, separators=(",", ":")).encode()
    return b'{"type":"Feature","properties":%b,"geometry":{"type":"MultiPolygon","coordinates":[[[' % text


class _Rings:
    """The rings of one block's regions."""

    def __init__(self, cells: Array, edges: Edges) -> None:
        from skimage.measure import label as number_regions

        regions = np.pad(number_regions(cells, background=BACKGROUND, connectivity=1).astype(np.int32), 1)
        self._width = regions.shape[1]
        # At worst each cell is a ring: four corners, and the first again. Untouched pages cost nothing.
        self._corners = np.empty(5 * cells.size, np.int32)
        starts = np.zeros(cells.size + 1, np.int32)
        count = _trace(regions.ravel(), self._width, np.zeros(regions.size, np.bool_), self._corners, starts)
        self._starts = starts[: count + 1]
        first_cells = self._corners[starts[:count]]
        self._regions = regions.ravel()[first_cells]
        self.labels: Array = np.pad(cells, 1).ravel()[first_cells]
        self._x_text, self._y_text = _numerals(b"[%.12g,", edges.x), _numerals(b"%.12g]", edges.y)

    def text(self, label: int) -> Iterator[bytes]:
        """A label's MultiPolygon coordinates, without the three brackets at each end."""
        rings = np.flatnonzero(self.labels == label)
        # Reading order meets a region's outline before its holes, and a stable sort keeps it first.
        rings = rings[np.argsort(self._regions[rings], kind="stable")]
        endings = np.append(np.where(np.diff(self._regions[rings]), _NEXT_POLYGON, _NEXT_RING), _END)
        for first in range(0, len(rings), _RINGS_AT_ONCE):
            part = slice(first, first + _RINGS_AT_ONCE)
            yield self._joined(rings[part], endings[part])

    def _joined(self, rings: Integers, endings: Integers) -> bytes:
        lengths = self._starts[rings + 1] - self._starts[rings]
        ends = np.cumsum(lengths)
        corners = self._corners[np.arange(ends[-1]) + np.repeat(self._starts[rings + 1] - ends, lengths)]
        rows, columns = np.divmod(corners, self._width)
        after = np.full(len(corners), _SAME_RING, np.uint8)
        after[ends - 1] = endings
        pieces = self._x_text[columns - 1], self._y_text[rows - 1], _AFTER_CORNER[after]
        # NumPy pads short strings with zeros. Dropping those is far quicker than formatting each corner.
        return np.rec.fromarrays(pieces).tobytes().translate(None, b"\0")


def _numerals(pattern: bytes, positions: Floats) -> Array:
    return np.array([pattern % position for position in positions.tolist()])


@kernel
def _trace(regions: Array, width: int, walked: Array, corners: Array, starts: Array) -> int:
    """Fill in the closed rings of flattened regions with a border of zeros, and count them.

    A corner is the index of the cell to its lower right. ``walked`` marks cells whose top edge is in a ring.
    """
    steps = (1, width, -1, -width)  # East, south, west, north.
    ahead_right = (0, -1, -width - 1, -width)  # From a corner. Ahead and left is the entry before.
    rings = count = 0
    for start in range(width, len(regions) - width):
        region = regions[start]
        if region == 0 or regions[start - width] == region or walked[start]:
            continue
        corners[count] = start
        count += 1
        corner, heading = start, 0
        while True:
            if heading == 0:
                walked[corner] = True
            corner += steps[heading]
            turned = heading
            if regions[corner + ahead_right[(heading + 3) % 4]] == region:
                turned = (heading + 3) % 4
            elif regions[corner + ahead_right[heading]] != region:
                turned = (heading + 1) % 4
            if turned != heading:
                corners[count] = corner
                count += 1
            heading = turned
            if corner == start:
                break
        rings += 1
        starts[rings] = count
    return rings

"""A map's labels as GeoJSON polygons, for QuPath or, from a GeoTIFF, for QGIS."""

import json
import math
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from mottle.imageops.contours import X, Y, trace_contours
from mottle.imageops.polygons import CLEARANCE, smooth_rings
from mottle.images.slides.georeference import Georeference
from mottle.io.geojson import multipolygon_text
from mottle.io.outputs import GEOJSON_START
from mottle.tasks.map.maps import Color
from mottle.tasks.map.rasters import CellLayout, LabelBlock, edges_of

_EXACT_DIGITS, _MOST_DIGITS = 12, 15


class OutlineWriter:
    """Writes a feature for each label of each block, which bounds memory here and an annotation's size in a viewer."""

    def __init__(
        self,
        stream: BinaryIO,
        layout: CellLayout,
        legend: Mapping[int, str],
        colors: Mapping[int, Color],
        place: Georeference | None,
        smooth: bool,
    ) -> None:
        self._stream, self._legend, self._colors, self._smooth = stream, legend, colors, smooth
        self._separator = b"\n"
        if smooth or place:
            self._edges = layout.edges(1), layout.edges(0)
            to_pixels = np.diag([layout.cell_size(1), layout.cell_size(0), 1])
            self._transform = (place.transform @ to_pixels if place else to_pixels)[:2]
        else:
            self._edges, self._transform = (layout.pixel_edges(1), layout.pixel_edges(0)), np.eye(2, 3)
        # Once turned and rounded, a corner no longer lies on its neighbour's edge, so that needs a vertex there too.
        self._is_turned = bool(self._transform[0, 1] or self._transform[1, 0])
        self._decimals = self._decimals_needed(on_earth=place is not None)
        stream.write(GEOJSON_START)
        if place:
            # RFC 7946 dropped this member, but GDAL reads it, and reprojecting would need PROJ.
            stream.write(
                b'"crs":%b,' % _compact({"type": "name", "properties": {"name": place.projection.name}})
            )
        stream.write(b'"features":[')

    def write(self, features: list[list[bytes]]) -> None:
        for pieces in features:
            self._stream.writelines([self._separator, *pieces])
            self._separator = b",\n"

    def features(self, block: LabelBlock) -> list[list[bytes]]:
        """The text of a block's regions, without the background. Any thread may make it."""
        features = []
        contours = trace_contours(block.runs, block.surrounded if self._smooth or self._is_turned else None)
        x_edges, y_edges = edges_of(block.box, *self._edges)
        if self._smooth:
            points, starts = smooth_rings(contours, x_edges, y_edges)
        else:
            points = np.column_stack([x_edges[contours.corners[:, X]], y_edges[contours.corners[:, Y]]])
            starts = contours.starts
        # A region's outline comes before its holes, and a stable sort keeps it there.
        order = np.lexsort((contours.regions, contours.labels))
        labels, firsts = np.unique(contours.labels[order], return_index=True)
        for label, rings in zip(labels.tolist(), np.split(order, firsts[1:]), strict=False):
            properties = {
                "objectType": "annotation",
                "classification": {"name": self._legend[label], "color": self._colors[label]},
                "isLocked": True,
                "label": label,
            }
            head = b'{"type":"Feature","properties":%b,"geometry":{"type":"MultiPolygon","coordinates":'
            text = multipolygon_text(points, starts, rings, contours.regions, self._transform, self._decimals)
            features.append([head % _compact(properties), *text, b"}}"])
        return features

    def finish(self) -> None:
        self._stream.write(b"\n]}\n")

    def _decimals_needed(self, *, on_earth: bool) -> int:
        x_edges, y_edges = self._edges
        largest = (np.abs(self._transform) @ [x_edges[-1], y_edges[-1], 1]).max()
        digits = max(math.ceil(math.log10(largest)), 1)
        if not self._smooth:
            is_whole = not (on_earth or (x_edges % 1).any() or (y_edges % 1).any())
            return 0 if is_whole else max(_EXACT_DIGITS - digits, 0)
        shortest = np.linalg.svd(self._transform[:, :2], compute_uv=False).min()
        narrowest = shortest * min(np.diff(edges).min() for edges in self._edges)
        # A picture's own corners are seldom round numbers on the earth, so they get two more.
        decimals = math.ceil(-math.log10(2 * CLEARANCE * narrowest)) + 2 * on_earth
        return max(min(decimals, _MOST_DIGITS - digits), 0)


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()

"""Where a GeoTIFF lies on the earth, and the tags that put a raster of its cells in the same place."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.geometry import Shape
from mottle.images.codecs.formats import SIGNATURE_BYTES, identify, quiet_decoders
from mottle.images.codecs.photometric import ORIENTATION_TAG
from mottle.images.folders import head_of
from mottle.images.slides.projections import Projection
from mottle.images.sources import Source

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION = 33550, 33922, 34264
_KEY_DIRECTORY, _DOUBLES, _TEXTS = 34735, 34736, 34737
_RASTER_TYPE, _PIXEL_IS_AREA, _PIXEL_IS_POINT = 1025, 1, 2


@dataclass(frozen=True, eq=False)
class Georeference:
    """A picture's place. Pixels are those of the full resolution, with (0, 0) at the first one's outer corner."""

    transform: Floats
    """3×3, from a pixel's (x, y, 1) to the projection's. With control points, it is their least-squares fit."""

    control_points: Floats | None
    """(points, 6): a pixel's x, y and 0, then the projection's x, y and height."""

    projection: Projection
    key_tags: dict[int, Any]
    """The three tags that define the projection."""

    def tags(self, cell_width: float, cell_height: float) -> list[tuple[int, str, int, Any, bool]]:
        """tifffile's ``extratags`` for a raster whose cells span this many pixels."""
        (a, b, x), (d, e, y), _ = (self.transform * [cell_width, cell_height, 1]).tolist()
        place: dict[int, Any]
        if self.control_points is not None:
            place = {
                _TIE_POINTS: (self.control_points / [cell_width, cell_height, 1, 1, 1, 1]).ravel().tolist()
            }
        elif b == d == 0 and a > 0 > e:
            place = {_PIXEL_SCALE: (a, -e, 0), _TIE_POINTS: (0, 0, 0, x, y, 0)}
        else:
            place = {_TRANSFORMATION: (a, b, 0, x, d, e, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)}
        kinds = {_KEY_DIRECTORY: "H", _TEXTS: "s"}
        return [
            (tag, kinds.get(tag, "d"), len(value), value, True)
            for tag, value in (place | self.key_tags).items()
        ]

    def pixel_areas(self, x: Floats | float, y: Floats | float) -> Floats | None:
        """The square metres of ground under the pixels at some places, or None if the file states no unit."""
        (a, b, _), (d, e, top), _ = self.transform
        meters = self.projection.meters(np.asarray(d * x + e * y + top))
        return None if meters is None else np.asarray(abs(a * e - b * d) * meters[0] * meters[1])

    def pixel_width(self, x: float, y: float) -> float | None:
        """The metres of ground across one pixel, or None likewise."""
        (a, _, _), (d, e, top), _ = self.transform
        meters = self.projection.meters(np.asarray(d * x + e * y + top))
        return None if meters is None else float(np.hypot(a * meters[0], d * meters[1]))


def read_georeference(source: Source) -> Georeference | None:
    """A GeoTIFF's place, as GDAL reads it. None for any other picture, or if the tags make no sense."""
    path = source.content
    if not isinstance(path, Path):
        return None
    with suppress(OSError, ValueError, TypeError, LookupError):
        if path.is_file() and identify(head_of(path, SIGNATURE_BYTES)) == "tiff":
            from tifffile import TiffFile

            with quiet_decoders(), TiffFile(path) as tiff:
                page = tiff.pages.first
                stored = _to_stored(page.tags.valueof(ORIENTATION_TAG), (page.imagelength, page.imagewidth))
                tags = {
                    tag: np.ravel(page.tags[tag].value)
                    for tag in (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEY_DIRECTORY, _DOUBLES)
                    if tag in page.tags
                }
                # Keys point at the texts' bytes, which tifffile strips and decodes.
                if texts := page.tags.get(_TEXTS):
                    tiff.filehandle.seek(texts.valueoffset)
                    tags[_TEXTS] = np.frombuffer(tiff.filehandle.read(texts.count), np.uint8)
            return _from_tags(tags, stored @ _shift(*(source.box or (0, 0))[:2]))
    return None


def _from_tags(tags: dict[int, Any], to_stored: Floats) -> Georeference | None:
    directory = np.array(tags.get(_KEY_DIRECTORY, ()), np.uint16)
    doubles, texts = list(tags.get(_DOUBLES, ())), bytes(tags.get(_TEXTS, b""))
    keys: dict[int, Any] = {}
    for row in range(4, min(len(directory) - 3, 4 + 4 * int(directory[3]) if len(directory) else 0), 4):
        key, tag, count, value = directory[row : row + 4].tolist()
        if tag == _TEXTS:
            keys[key] = texts[value : value + count].decode(errors="replace").rstrip("|\0")
        elif tag == _DOUBLES and count > 1:
            keys[key] = [float(each) for each in doubles[value : value + count]]
        elif tag != _DOUBLES or value < len(doubles):
            keys[key] = float(doubles[value]) if tag == _DOUBLES else value
        if key == _RASTER_TYPE and value == _PIXEL_IS_POINT:
            # Its coordinates count from a pixel's centre. A cell stands for an area, so they are moved to the corner.
            to_stored, directory[row + 3] = _shift(-0.5, -0.5) @ to_stored, _PIXEL_IS_AREA

    ties, control_points = np.array(tags.get(_TIE_POINTS, ()), float).reshape(-1, 6), None
    if len(ties) and _PIXEL_SCALE in tags and all(tags[_PIXEL_SCALE][:2]):
        scale = np.diag([tags[_PIXEL_SCALE][0], -abs(tags[_PIXEL_SCALE][1]), 1])
        transform = _shift(*ties[0, 3:5]) @ scale @ _shift(*-ties[0, :2]) @ to_stored
    elif _TRANSFORMATION in tags:
        transform = np.vstack([tags[_TRANSFORMATION].reshape(4, 4)[:2, [0, 1, 3]], [0, 0, 1]]) @ to_stored
    elif len(ties) >= 3 and np.isfinite(ties).all():
        pixels = np.column_stack([ties[:, :2], np.ones(len(ties))]) @ np.linalg.inv(to_stored).T
        control_points = np.column_stack([pixels[:, :2], ties[:, 2:]])
        transform = np.vstack([np.linalg.lstsq(pixels, ties[:, 3:5])[0].T, [0, 0, 1]])
    else:
        return None
    if not (np.isfinite(transform).all() and np.linalg.det(transform)):
        return None
    key_tags = {_KEY_DIRECTORY: directory.tolist(), _DOUBLES: doubles, _TEXTS: texts}
    return Georeference(transform, control_points, Projection(keys), {t: v for t, v in key_tags.items() if v})


def _shift(x: float, y: float) -> Floats:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _to_stored(orientation: object, shape: Shape) -> Floats:
    """From the upright picture's pixels to the stored ones, to which the tags refer."""
    matrix = np.eye(3)[[1, 0, 2]] if orientation in (5, 6, 7, 8) else np.eye(3)
    if orientation in (2, 3, 7, 8):
        matrix[0] = [0, 0, shape[1]] - matrix[0]
    if orientation in (3, 4, 6, 7):
        matrix[1] = [0, 0, shape[0]] - matrix[1]
    return matrix

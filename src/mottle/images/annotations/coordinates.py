"""Brings GeoJSON's coordinates, in pixels, degrees or a GeoTIFF's own system, onto a picture."""

import re
from dataclasses import replace

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.display import counted
from mottle.errors import DataError
from mottle.images.annotations.shapes import Shapes
from mottle.images.annotations.vector_files import VectorFile
from mottle.images.slides.georeference import Georeference, read_georeference
from mottle.images.slides.slide import Slide

_DEGREES = "4326"
_OVERHANG = 0.02
"""The share of a side by which a stroke may slip over the edge without remark."""
_FEW_PIXELS = 3
"""Marks that all lie within so small a span are not in pixels."""


def placed_shapes(file: VectorFile, slide: Slide, notes: list[str]) -> Shapes:
    """A file's shapes in a slide's working pixels."""
    size, count = np.array(slide.full_shape[::-1]), len(file.classes)
    if not count:
        return file.shapes
    points, is_on_earth = _in_pixels(file, slide)
    lows, highs = replace(file.shapes, points=points).bounds(count)
    outside = int(((highs < 0) | (lows > size)).any(axis=1).sum())
    # A layer of a GIS may span many scenes, and a box is only a part of what was marked.
    if slide.source.box is None and (outside == count or (outside and not is_on_earth)):
        (left, top), (right, bottom) = file.shapes.points.min(axis=0), file.shapes.points.max(axis=0)
        remedy = "in its coordinate system" if is_on_earth else "in pixels of the full resolution"
        raise DataError(
            f"it has {counted(outside, 'object')} outside {slide.source.name}, which is {size[0]}×{size[1]}; "
            f"its coordinates run from ({left:.8g}, {top:.8g}) to ({right:.8g}, {bottom:.8g}): "
            f"check that they were drawn on this picture, {remedy}"
        )
    crossing = (
        int(((lows < -_OVERHANG * size) | (highs > (1 + _OVERHANG) * size)).any(axis=1).sum()) - outside
    )
    if outside and slide.source.box is None:
        notes.append(f"left out {counted(outside, 'object')} outside the picture")
    if crossing > 0 and slide.source.box is None:
        notes.append(f"cut {counted(crossing, 'object')} off at the edge, for reaching outside the picture")
    return replace(file.shapes, points=points * (slide.shape[::-1] / size))


def _in_pixels(file: VectorFile, slide: Slide) -> tuple[Floats, bool]:
    """The full-resolution pixels, and whether they came from places on the earth."""
    points, place, name = file.shapes.points, read_georeference(slide.source), slide.source.name
    fits_degrees = bool((np.abs(points) <= (360, 90)).all())
    is_tiny = fits_degrees and not file.is_qupath and 0 < np.ptp(points, axis=0).max() < _FEW_PIXELS
    # QGIS lays a picture that has no place below the x axis.
    is_below = not file.is_qupath and np.median(points[:, 1]) < 0
    pixels = points * (1, -1 if is_below else 1) - (slide.source.box or (0, 0))[:2]
    if place is None:
        if is_tiny:
            raise DataError(
                f"its coordinates seem to be degrees or fractions, but {name} is no GeoTIFF: give them in pixels"
            )
        return pixels, False
    if file.is_qupath and not file.crs:
        return pixels, False

    own, stated = _code(place.projection.name), file.crs and _code(file.crs)
    projected = place.projection.from_degrees(points) if fits_degrees else None
    native = _from_ground(points, place)
    if stated == own or (
        stated and not own.isdigit() and stated != _DEGREES and _share_inside(native, slide)
    ):
        return native, True
    readings = [] if stated else [(native, True)]
    if projected is not None and stated in (None, _DEGREES):
        readings.insert(0, (_from_ground(projected, place), True))
    if not (stated or is_tiny):
        readings.append((pixels, False))
    best = max(readings, key=lambda each: _share_inside(each[0], slide), default=None)
    is_unconverted = projected is None and is_tiny
    if best is None or (is_unconverted and not _share_inside(best[0], slide)):
        raise DataError(
            f"its coordinates are in {_described(stated or _DEGREES)}, which mottle cannot convert to those of "
            f"{name}, in {_described(own)}: export the layer in the picture's own CRS"
        )
    return best


def _from_ground(points: Floats, place: Georeference) -> Floats:
    inverse = np.linalg.inv(place.transform)
    return np.asarray(points @ inverse[:2, :2].T + inverse[:2, 2])


def _share_inside(pixels: Floats, slide: Slide) -> float:
    return float(((pixels >= -1) & (pixels <= np.add(slide.full_shape[::-1], 1))).all(axis=1).mean())


def _code(crs: str) -> str:
    """The EPSG code in any spelling of a system's name, or else the name.

    >>> _code("urn:ogc:def:crs:EPSG::32618"), _code("EPSG:32618"), _code("urn:ogc:def:crs:OGC:1.3:CRS84")
    ('32618', '32618', '4326')
    """
    found = re.search(r"EPSG[:/][\d.:/]*?(\d+)$", crs, re.IGNORECASE)
    return found[1] if found else _DEGREES if crs.endswith("CRS84") else crs


def _described(code: str) -> str:
    return (
        "longitude and latitude"
        if code == _DEGREES
        else f"EPSG:{code}"
        if code.isdigit()
        else "a custom system"
    )

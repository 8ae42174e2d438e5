"""Reads the objects and classes of GeoJSON, as QuPath and QGIS write it."""

import gzip
import json
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Array
from mottle._core.display import counted
from mottle.errors import DataError
from mottle.images.annotations.legends import MOST_CLASSES, Category, Color, require_few_classes
from mottle.images.annotations.shapes import Shapes

_MOST_BYTES = 2**30
_DEPTHS = {
    "Point": 0,
    "MultiPoint": 1,
    "LineString": 1,
    "MultiLineString": 2,
    "Polygon": 2,
    "MultiPolygon": 3,
}
_QUPATH_KEYS = frozenset(["objectType", "object_type", "isLocked"])
_CLASS_ATTRIBUTES = (
    "classification|class_?name",
    "class",
    "label|category",
    "land_?(?:cover|use)|cover|lulc|type|kind|klasse|classe|clase",
    "class_?(?:id|value|code)|c_?id|code|value|dn",
)
_NO_CLASS = re.compile(
    r"f?id|object_?id|ogc_fid|uuid|(?:shape_)?(?:area|leng(?:th)?)|perimeter|colou?r|layer|path"
)
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}(?:\.0*)?")
_REGION = "Region*"
"""QuPath's class for an area to work in, which says nothing of what is in it."""


@dataclass(frozen=True, eq=False)
class VectorFile:
    shapes: Shapes
    categories: list[Category]
    classes: Array
    """For each object, the index of its category."""

    crs: str | None
    is_qupath: bool
    notes: list[str]


def read_vectors(content: Path | Any) -> VectorFile:
    """The objects that have a class, from a file or from GeoJSON that is already parsed."""
    document = _load(content) if isinstance(content, Path) else content
    try:
        return _parse(document)
    except DataError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError("it is not valid GeoJSON, as an object is malformed: export it again") from error


def _load(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.lower().endswith("json")]
                if len(names) != 1:
                    raise DataError(
                        f"it holds {counted(len(names), 'GeoJSON file')}: unpack it, and give one"
                    )
                data = archive.open(names[0]).read(_MOST_BYTES + 1)
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
                data = stream.read(_MOST_BYTES + 1)
    except DataError:
        raise
    except Exception as error:  # Each archive has errors of its own.
        raise DataError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from error
    if len(data) > _MOST_BYTES:
        raise DataError(
            "it passes the limit of 1 GB: export the annotations without detections or measurements"
        )
    try:
        return json.loads(data, object_hook=_compacted)
    except UnicodeError as error:
        raise DataError("it is not UTF-8 text: export it again, in that encoding") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is cut short or is not JSON ({error}): export it again") from error


def _compacted(node: dict[str, Any]) -> dict[str, Any]:
    """Turn a polygon into arrays as soon as it is parsed. As lists, its vertices take eight times the memory."""
    node.pop("measurements", None)
    if node.get("type") == "Polygon":
        with suppress(TypeError, ValueError, LookupError, OverflowError):  # It is named later.
            node["coordinates"] = [np.array(ring, float) for ring in node["coordinates"]]
    return node


def _parse(document: Any) -> VectorFile:
    features = [each for each in _features(document) if each.get("geometry")]
    properties = [each.get("properties") or {} for each in features]
    is_qupath = any(
        _QUPATH_KEYS & each.keys() or isinstance(each.get("classification"), dict) for each in properties
    )
    notes: list[str] = []
    found = (
        _qupath_classes(features, properties, notes) if is_qupath else _attribute_classes(properties, notes)
    )
    places: dict[object, tuple[int, Category]] = {}
    paths: list[Any] = []
    polygons, objects, classes = list[int](), list[int](), list[int]()
    for feature, category in zip(features, found, strict=True):
        if category is None:
            continue
        before = len(paths)
        for is_polygon, parts in _paths(feature["geometry"]):
            parts = [part for part in parts if len(part)]
            polygons += [len(paths) if is_polygon else -1] * len(parts)
            paths += parts
        if len(paths) > before:
            objects += [len(classes)] * (len(paths) - before)
            classes.append(places.setdefault(category.name or category.number, (len(places), category))[0])
    require_few_classes(len(places))
    if features and not any(found):
        raise DataError("none of its objects has a class: set their classes, and export it again")
    points = np.concatenate([np.empty((0, 2)), *(np.asarray(path, float)[:, :2] for path in paths)])
    if not (np.abs(points) < 1e12).all():
        raise DataError("some of its coordinates are missing or out of range: export it again")
    shapes = Shapes(points, *(np.array(each, np.int64) for each in ([*map(len, paths)], polygons, objects)))
    crs = document.get("crs") if isinstance(document, dict) else None
    crs = crs["properties"]["name"] if isinstance(crs, dict) else crs
    categories = [category for _, category in places.values()]
    return VectorFile(shapes, categories, np.array(classes, np.intp), crs and str(crs), is_qupath, notes)


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for each in node:
            yield from _features(each)
    elif isinstance(node, dict) and "features" in node:
        yield from _features(list(node["features"]))
    elif isinstance(node, dict) and "geometry" in node:
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects") or [])
    elif isinstance(node, dict) and node.get("type") in (*_DEPTHS, "GeometryCollection"):
        yield {"geometry": node}
    else:
        raise DataError("it is JSON but not GeoJSON: export the objects as a GeoJSON FeatureCollection")


def _paths(geometry: dict[str, Any]) -> Iterator[tuple[bool, Any]]:
    """Each polygon's rings, or some lines or points, after whether they are rings."""
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for each in geometry["geometries"]:
            yield from _paths(each)
    elif kind not in _DEPTHS:
        raise DataError(f"it has a geometry of the type {kind}: use polygons, lines and points")
    elif kind == "MultiPoint":
        yield False, [[point] for point in geometry["coordinates"]]
    elif len(nested := geometry["coordinates"]):
        for _ in range(3 - _DEPTHS[kind]):
            nested = [nested]
        for parts in nested:
            yield kind.endswith("Polygon"), parts


def _qupath_classes(features: list[Any], properties: list[Any], notes: list[str]) -> list[Category | None]:
    found = [_classification(each.get("classification"), each.get("label")) for each in properties]
    if not any(each and each.name != _REGION for each in found):
        found = [_category(each.get("name"), _color(each.get("color"))) for each in properties]
    kinds = (
        str(each.get("objectType") or each.get("object_type") or feature.get("id")).lower()
        for feature, each in zip(features, properties, strict=True)
    )
    is_detection = [bool(re.search("detection|cell|tile", kind)) for kind in kinds]
    is_drawn = any(
        each and each.name != _REGION and not flag for each, flag in zip(found, is_detection, strict=True)
    )
    left_out: Counter[str] = Counter()
    for index, each in enumerate(found):
        if is_drawn and is_detection[index]:
            why = "that QuPath detected"
        elif each is None:
            why = "without a class"
        elif each.name == _REGION or (each.name, each.number) in (("unfamiliar", 254), ("damaged", 255)):
            why = f"of the class {each.name}"
        else:
            continue
        found[index] = None
        left_out[why] += 1
    notes += [f"left out {counted(count, 'object')} {why}" for why, count in left_out.items()]
    return found


def _classification(given: Any, label: Any = None) -> Category | None:
    """QuPath's class, in the spellings before and since its version 0.4. ``label`` is in mottle's own outlines."""
    if not isinstance(given, dict):
        return _category(": ".join(given) if isinstance(given, list) else given)
    names = list(given.get("names") or filter(None, [given.get("name")]))
    parent: Any = given
    while (parent := parent.get("parentClass")) and parent.get("name"):
        names.insert(0, parent["name"])
    category = _category(": ".join(map(str, names)), _color(given.get("color", given.get("colorRGB"))))
    return (
        category._replace(number=label) if category and category.name and isinstance(label, int) else category
    )


def _category(value: Any, color: Color | None = None) -> Category | None:
    text = "" if value is None or value != value else unicodedata.normalize("NFC", str(value).strip())
    if _WHOLE_NUMBER.fullmatch(text):
        return Category(None, int(float(text)), color)
    return Category(text, None, color) if text else None


def _color(given: Any) -> Color | None:
    """From a list, `#rrggbb` or Java's packed integer. A colour that makes no sense is done without."""
    with suppress(TypeError, ValueError):
        if isinstance(given, int):
            given = (given & 0xFFFFFF).to_bytes(3)
        red, green, blue = (
            bytes.fromhex(given.lstrip("#"))[:3] if isinstance(given, str) else bytes(given[:3])
        )
        return red, green, blue
    return None


def _attribute_classes(properties: list[Any], notes: list[str]) -> list[Category | None]:
    if not properties:
        return []
    key = _class_attribute(properties)
    found = [_category(each.get(key), _color(each.get("color"))) for each in properties]
    notes.append(f"the classes are in the attribute {key!r}")
    if missing := found.count(None):
        notes.append(f"left out {counted(missing, 'object')} without a class")
    return found


def _class_attribute(properties: list[Any]) -> str:
    """The attribute with a usual name or, failing that, the only one that could hold classes."""
    columns: dict[str, list[Any]] = {}
    for each in properties:
        for key, value in each.items():
            if isinstance(value, str | int | float) and value != "":
                columns.setdefault(key, []).append(value)
    usual = [key for name in _CLASS_ATTRIBUTES for key in columns if re.fullmatch(name, key.strip().lower())]
    if usual:
        return usual[0]
    possible = [
        key
        for key, values in columns.items()
        if not any(isinstance(each, float) and each % 1 for each in values)
        and len(set(values)) <= MOST_CLASSES
    ]
    # QGIS gives a new layer the one attribute `id`, in which people type classes. Then its values repeat.
    repeating = [key for key in possible if 1 < len(set(columns[key])) < len(columns[key])]
    plain = [key for key in possible if not _NO_CLASS.fullmatch(key.lower())]
    varied = [key for key in plain if len(set(columns[key])) > 1]
    choices = [key for key in plain if key in repeating] or varied or repeating or plain
    if len(choices) == 1:
        return choices[0]
    if not columns:
        raise DataError(
            "none of its objects has a class: give each a classification, or an attribute named class"
        )
    raise DataError(
        f"cannot tell which attribute holds the classes ({', '.join(choices or columns)}): name that one class"
    )

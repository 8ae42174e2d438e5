"""Finds which annotations belong to which picture."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle._core.display import counted
from mottle.errors import DataError
from mottle.images.codecs.formats import PICTURE_SUFFIXES, SLIDE_SUFFIXES
from mottle.images.folders import head_of
from mottle.images.masks import looks_like_mask
from mottle.images.names import natural_key
from mottle.images.provenance import Record
from mottle.images.sources import Source

_One: TypeAlias = str | os.PathLike[str] | Array | Mapping[str, Any]
AnnotationsLike: TypeAlias = _One | Iterable[_One | None] | Mapping[Any, _One | None]
"""A file, folder, array or parsed GeoJSON; one or None for each picture; or some by the pictures' names or places."""

Content: TypeAlias = Path | Array | dict[str, Any]

VECTOR_SUFFIXES = frozenset(["geojson", "json", "gz", "zip"])
_READ_SUFFIXES = PICTURE_SUFFIXES | VECTOR_SUFFIXES | {"npy", "btf", "tf8"}
_EXPORTS = {
    **dict.fromkeys(["shp", "gpkg", "kml", "kmz"], "export the layer as GeoJSON"),
    **dict.fromkeys(["qpdata", "qpproj"], "in QuPath, use File > Export objects as GeoJSON"),
    **dict.fromkeys(["psd", "xcf", "kra", "ora", "pdn"], "export the layer of strokes alone, as PNG"),
    **dict.fromkeys(["xml", "roi", "ilp", "h5"], "export the marks as a label picture or as GeoJSON"),
}
_WORD = (
    r"(?:(?:seg)?(?:mask|label|annotation|scribble|stroke|mark|object|roi|polygon|segmentation)s?"
    r"|labell?ed|annotated|classes|ann|annot?|gt|(?:ground[-_ ]?)?truth|seg|lbl|msk|layer)"
)
_AFTER, _BEFORE = re.compile(rf"[-_. ]*{_WORD}$"), re.compile(rf"^{_WORD}[-_. ]+")
_ENDING = re.compile(rf"\.(?:{'|'.join(_READ_SUFFIXES | SLIDE_SUFFIXES | _EXPORTS.keys())}|ome|zarr)$")
_SHOWN = 5


class UnpairedError(DataError):
    """No file of a folder is named after a picture, such as the one with this `stem`."""

    def __init__(self, cause: str, stem: str) -> None:
        super().__init__(cause, stem)
        self.cause, self.stem = cause, stem

    def __str__(self) -> str:
        return f"{self.cause}: name annotations as in {self.stem}_mask.png or {self.stem}.geojson"


def pair_annotations(
    given: AnnotationsLike, sources: Sequence[Source]
) -> tuple[dict[int, Content], list[str]]:
    """The annotations by the place of their picture, and notes."""
    if isinstance(given, str | os.PathLike):
        path = _path(given)
        if path.is_dir():
            return _from_folder(path, sources)
        files = {source.content if isinstance(source.content, Path) else source.name for source in sources}
        pictures = [place for place, source in enumerate(sources) if not _is_same(source, path)]
        if pictures and len(files) - (len(pictures) < len(sources)) == 1:
            return dict.fromkeys(pictures, path), []
        if not pictures:
            raise DataError(
                f"{path} is given both as the picture and as its annotations: give the marks alone"
            )
        if places := _Index(sources).of_file(path):
            return dict.fromkeys(places, path), []
        raise DataError(
            f"{path} is named after none of the {len(pictures):,} pictures: "
            f"give it the stem of the one that it marks, as in {Path(sources[pictures[0]].name).stem}{path.suffix}"
        )
    if isinstance(given, Mapping) and not _is_geojson(given):
        return _from_mapping(given, sources), []
    items: Any = list(given) if isinstance(given, Iterator) else given
    if isinstance(items, list | tuple):
        if _is_geojson(items):  # Features.
            is_one = len(sources) == 1
        else:  # Rows of numbers.
            is_one = bool(items) and not _is_geojson(items[0]) and np.ndim(items[0]) == 1
    elif not (is_one := _is_geojson(items)):
        items = np.asanyarray(items)
        is_color = items.ndim == 3 and items.shape[2] <= 4
        is_one = items.ndim in (0, 2) or is_color or (items.ndim == 3 and len(sources) == 1)
    items = [items] if is_one else list(items)
    if len(items) != len(sources):
        raise DataError(
            f"annotations has {counted(len(items), 'entry', 'entries')} for {counted(len(sources), 'picture')}: "
            "give a list with one for each, in the same order, and None for a picture without marks"
        )
    return {place: _content(each) for place, each in enumerate(items) if each is not None}, []


def without_annotations(given: AnnotationsLike, sources: Sequence[Source]) -> list[Source]:
    """Some pictures, less the files that are annotations of the others, as when both lie in one folder."""
    if not isinstance(given, str | os.PathLike):
        return list(sources)
    files = {
        each.resolve() for each in pair_annotations(given, sources)[0].values() if isinstance(each, Path)
    }
    return [
        each for each in sources if not (isinstance(each.content, Path) and each.content.resolve() in files)
    ]


def suffix_of(path: Path) -> str:
    return path.suffix[1:].lower()


def _path(given: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - Path.expanduser can raise
    if not os.path.exists(path):  # noqa: PTH110 - so can Path.exists
        raise DataError(f"the annotations {path} do not exist: check the path")
    if path.is_file() and (remedy := _EXPORTS.get(suffix_of(path))):
        raise DataError(f"mottle cannot read the annotations {path}: {remedy}")
    return path


def _is_geojson(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(map(_is_geojson, given))
    is_parsed = isinstance(given, Mapping) and given.get("type") in ("FeatureCollection", "Feature")
    return is_parsed or hasattr(given, "__geo_interface__")


def _content(given: Any) -> Content:
    if isinstance(given, str | os.PathLike):
        return _path(given)
    if not _is_geojson(given):
        pixels: Array = np.asanyarray(given)  # A masked array keeps its mask.
        return pixels
    if isinstance(given, list | tuple):
        return {"features": [*map(_content, given)]}
    return dict(getattr(given, "__geo_interface__", given))


def _is_same(source: Source, path: Path) -> bool:
    return isinstance(source.content, Path) and source.content.resolve() == path.resolve()


def _bare_names(name: str) -> Iterator[str]:
    """A name, and then again after each ending that is taken off.

    >>> list(_bare_names("A.ome.TIF"))
    ['a.ome.tif', 'a.ome', 'a']
    """
    name = unicodedata.normalize("NFC", name).casefold()
    yield name
    while (shorter := _ENDING.sub("", name)) != name:
        yield (name := shorter)


class _Index:
    """The pictures by every name that a file of annotations may use."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self.files = [each.content.resolve() if isinstance(each.content, Path) else None for each in sources]
        self.pictures = set(self.files)
        self._places: dict[str, dict[int, None]] = {}
        self._exact: dict[str | Path | None, list[int]] = {}
        for place, source in enumerate(sources):
            for whole in (source.name, self.files[place]):
                self._exact.setdefault(whole, []).append(place)
            path = source.content if isinstance(source.content, Path) else Path(source.name.lstrip("#"))
            # As map names its outputs where stems clash.
            long = f"{path.absolute().parent.name}-{path.stem}-{path.suffix[1:]}"
            for name in (path.name, path.stem, long):
                for key in _bare_names(name):
                    self._places.setdefault(key, {})[place] = None

    def of_key(self, key: str) -> list[int]:
        """The picture that has a path, name or stem, or its boxes."""
        places = self._exact.get(key) or self._exact.get(Path(key).resolve())
        places = places or list(self._places.get(next(_bare_names(key)), ()))
        if len({self.files[place] or place for place in places}) > 1:
            raise DataError(
                f"annotations has the key {key!r}, which fits several pictures: use the whole path"
            )
        return places

    def of_file(self, path: Path) -> list[int]:
        """The picture that a file is named after, or its boxes. If the file is a picture too, it must look like marks."""
        real, names = path.resolve(), list(_bare_names(path.name))[1:] or [path.name.casefold()]
        for _ in range(2):
            shorter = _AFTER.sub("", names[-1])
            names += _bare_names(shorter if shorter != names[-1] else _BEFORE.sub("", shorter))
        for name in names:
            places = [place for place in self._places.get(name, ()) if self.files[place] != real]
            if places and real in self.pictures and not looks_like_mask(path):
                return []
            # Of two drawings with one stem, neither marks the other.
            if real in self.pictures and name == names[0]:
                places = [place for place in places if not looks_like_mask(self.files[place] or path)]
            if len({self.files[place] or place for place in places}) > 1:
                first, second = (self._sources[place].name for place in (places[0], places[-1]))
                example = Path(first).absolute()
                raise DataError(
                    f"{path} could mark either {first} or {second}: "
                    f"name it as in {example.parent.name}-{example.stem}-{example.suffix[1:]}{path.suffix}"
                )
            if places:
                return places
        return []


def _from_folder(folder: Path, sources: Sequence[Source]) -> tuple[dict[int, Content], list[str]]:
    try:
        files = [each for each in folder.iterdir() if not each.name.startswith(".") and each.is_file()]
    except OSError as error:
        raise DataError(f"cannot list {folder}: {error.strerror}") from error
    index, found = _Index(sources), dict[int, Content]()
    pictures = index.pictures
    is_shared = folder.resolve() in {each.parent for each in pictures if each}
    strays, unread, outputs = [], {}, _outputs_in(folder)
    for file in sorted(set(files) - outputs, key=lambda each: natural_key(each.name)):
        suffix = suffix_of(file)
        if suffix in _EXPORTS and not file.name.lower().endswith(".aux.xml"):
            unread[file] = index.of_file(file)
        if suffix not in _READ_SUFFIXES or (is_shared and _is_sidecar(file)):
            continue
        places = index.of_file(file)
        is_named = suffix in VECTOR_SUFFIXES or _AFTER.search(file.stem.casefold())
        if not places and file.resolve() not in pictures and (is_named or not is_shared):
            strays.append(file.name)
        for place in places:
            if found.setdefault(place, file) is not file:
                raise DataError(
                    f"both {found[place]} and {file} mark {sources[place].name}: keep one in that folder"
                )
    notes = [
        f"mottle cannot read {file}: {_EXPORTS[suffix_of(file)]}."
        for file, places in unread.items()
        if not (places and places[0] in found) and (places or not found)
    ]
    shown = ", ".join(strays[:_SHOWN]) + (
        f" and {len(strays) - _SHOWN:,} more" if len(strays) > _SHOWN else ""
    )
    if outputs and not found:
        raise DataError(f"{folder} holds maps, not marks: to learn from a map, name its .labels.tiff")
    if not found:
        stem = Path(sources[0].name.lstrip("#")).stem
        cause = f"no file in {folder} is named after a picture" + (f" (it has {shown})" if strays else "")
        raise DataError(notes[0].rstrip(".")) if notes else UnpairedError(cause, stem)
    if strays:
        notes.append(f"These files in {folder} are named after no picture, and are left out: {shown}.")
    return found, notes


def _outputs_in(folder: Path) -> set[Path]:
    """The files of the maps that were saved in a folder. A lone one was left or put there to serve as marks."""
    outputs = set()
    for stem in (Record.read(folder) or Record()).maps:
        pair = {folder / f"{stem}.geojson", folder / f"{stem}.labels.tiff"}
        if all(each.exists() for each in pair):
            outputs |= {*pair, folder / f"{stem}.uncertainty.tiff"}
    return outputs


def _is_sidecar(path: Path) -> bool:
    """Whether a file beside the pictures is other JSON than GeoJSON, or an archive of something else."""
    if suffix_of(path) == "json":
        return not re.search(rb'"(?:Feature\w*|geometry)"', head_of(path, 2**16))
    return suffix_of(path) in ("gz", "zip") and "json" not in path.name.lower()


def _from_mapping(given: Mapping[Any, Any], sources: Sequence[Source]) -> dict[int, Content]:
    index, found = _Index(sources), dict[int, Content]()
    for key, value in given.items():
        if isinstance(key, int | np.integer):
            places = [int(key)] if 0 <= key < len(sources) else []
        else:
            places = index.of_key(str(key))
        if not places:
            raise DataError(
                f"annotations has the key {key!r}, which is no picture's path, name, stem or place from 0"
            )
        if value is not None:
            found |= dict.fromkeys(places, _content(value))
    return found

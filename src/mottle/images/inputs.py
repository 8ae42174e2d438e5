"""The one way in: turns whatever the caller has into a `Collection`, without decoding a file."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mottle.arrays import Array
from mottle.errors import DataError, OptionError
from mottle.images import gtsrb
from mottle.images.folders import is_store, natural_key
from mottle.images.groups import Groups, one_each, regrouped
from mottle.images.layouts import annotated, from_class_folders, from_folder
from mottle.images.listed import from_manifest
from mottle.images.sources import Collection, Skipped, Source

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["Data", "Groups", "Input", "collect", "collect_labelled", "collect_slides", "natural_key"]

Input: TypeAlias = "str | os.PathLike[str] | Array | Image | Source | Collection | Iterable[Input]"
Data: TypeAlias = "Input | Mapping[Any, Input]"

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def collect(inputs: Input) -> Collection:
    """List pictures, folders, manifests and arrays in the order given. Finding no picture is an error.

    >>> [source.name for source in collect(np.zeros((2, 8, 8), np.uint8)).sources]
    ['#0', '#1']
    """
    return _collect(inputs, slides=False)


def collect_slides(inputs: Input) -> Collection:
    """As `collect`, but slide files and Zarr stores count too, each as one source."""
    return _collect(inputs, slides=True)


def _collect(inputs: Input, *, slides: bool) -> Collection:
    if isinstance(inputs, Collection):
        return inputs
    if isinstance(inputs, str | os.PathLike):
        _existing(inputs)
    return _not_empty(_Gatherer(slides).gather(inputs), inputs)


def collect_labelled(
    data: Data,
    labels: Iterable[object] | os.PathLike[str] | None = None,
    *,
    groups: Groups = None,
    flat: bool = False,
) -> Collection:
    """List labelled pictures: a folder per class, a manifest, a dict by label, or pictures with ``labels``.

    For a folder, ``labels`` may also be a manifest kept elsewhere, whose paths start at that folder.
    ``groups`` is None for the data's own, "none", a regular expression, or a value for each picture.
    With ``flat``, a file outside any class folder is labelled with its own name.

    >>> data = collect_labelled(np.zeros((2, 8, 8), np.uint8), [3, 5], groups=["a", "b"])
    >>> [(source.label, source.group) for source in data.sources]
    [('3', 'a'), ('5', 'b')]
    """
    path = _existing(data) if isinstance(data, str | os.PathLike) else None
    if isinstance(labels, str | os.PathLike):
        if not (path and path.is_dir()):
            raise OptionError(f"labels={labels!r} is one name: give a sequence with a label for each picture")
        collection = from_manifest(_existing(labels), labelled=True, folder=path)
    elif isinstance(data, Mapping):
        if labels is not None:
            raise OptionError("the keys of a dict are its labels: leave out labels")
        collection = _from_mapping(data)
    elif labels is not None:
        collection = _with_labels(collect(data), labels)
    elif path and path.is_dir():
        collection = from_class_folders(path, flat=flat)
    elif path and _is_manifest(path):
        collection = from_manifest(path, labelled=True)
    else:
        collection = _own_labels(collect(data), flat)
    root = path if path is None or path.is_dir() else path.parent
    return regrouped(_noting_similar_labels(_not_empty(collection, data)), groups, root)


class _Gatherer:
    """Lists inputs, numbering the arrays among them and reading each folder's CSVs once."""

    def __init__(self, slides: bool = False) -> None:
        self._slides = slides
        self._arrays = 0
        self._annotations = cache(gtsrb.Annotations.beside)

    def gather(self, inputs: object) -> Collection:
        return _joined(self._expand(inputs))

    def _expand(self, item: object) -> Iterator[Collection | Source | Skipped]:
        if isinstance(item, Collection | Source):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield self._from_path(_path(item))
        elif _is_pillow_image(item):
            yield self._from_pillow(item)
        elif hasattr(item, "__array__") and (array := np.asarray(item)).dtype.kind not in "OUT":
            if isinstance(item, np.ma.MaskedArray):
                raise DataError("the mask of a masked array would be lost: give its .filled() values")
            for picture in _pictures_in(array):
                yield Source(self._next_name(), picture)
        elif isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
            for each in item:
                yield from self._expand(each)
        else:
            raise DataError(f"{item!r:.60} is not a picture: give paths, NumPy arrays or Pillow images")

    def _from_path(self, path: Path) -> Collection | Source | Skipped:
        if self._slides and is_store(path):
            return Source(str(path), path)
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on overlong names
            return from_folder(path, slides=self._slides)
        if _is_manifest(path):
            return from_manifest(path, labelled=False)
        # A missing file keeps its place, so that labels stay in step. Reading names it.
        folder = path.parent
        return annotated(path, self._annotations(folder).of(folder).get(path.name))

    def _from_pillow(self, image: Any) -> Source:
        from mottle.images.pillow import pixels_of

        name = self._next_name()
        try:
            return Source(name, pixels_of(image))
        except (OSError, ValueError, SyntaxError) as error:
            raise DataError(
                f"cannot load the Pillow image {name} ({error}): give its path instead"
            ) from error

    def _next_name(self) -> str:
        self._arrays += 1
        return f"#{self._arrays - 1}"


def _is_pillow_image(item: object) -> bool:
    module = sys.modules.get("PIL.Image")  # Nobody holds one unless Pillow is loaded.
    return module is not None and isinstance(item, module.Image)


def _pictures_in(array: Array) -> Iterable[Array]:
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        return [array]
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3, 4)):
        return array
    raise DataError(
        f"an array of shape {array.shape} is neither a picture nor a batch of them: "
        "give (h, w), (h, w, 3), (n, h, w) or (n, h, w, 3), with the channels last"
    )


def _path(name: str | os.PathLike[str]) -> Path:
    if name == "":  # Path would take it for the working folder.
        raise DataError("the path is empty: name a picture, a folder or a manifest")
    if isinstance(name, Path) and not str(name).startswith("~"):
        return name
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises on a file named ~x


def _existing(name: str | os.PathLike[str]) -> Path:
    path = _path(name)
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on overlong names
        raise DataError(f"{path} does not exist: check its spelling and the working folder")
    return path


def _is_manifest(path: Path) -> bool:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise DataError(f"{path} is a workbook: save it as 'CSV UTF-8' to use it as a manifest")
    return path.suffix.lower() in _MANIFEST_SUFFIXES


def _joined(parts: Iterable[Collection | Source | Skipped]) -> Collection:
    whole, ignored, grouped_by = Collection([]), 0, None
    for part in parts:
        if isinstance(part, Source):
            whole.sources.append(part)
        elif isinstance(part, Skipped):
            whole.skipped.append(part)
        else:
            whole.sources.extend(part.sources)
            whole.skipped.extend(part.skipped)
            whole.notes.extend(part.notes)
            ignored += part.ignored
            grouped_by = grouped_by or part.grouped_by
    if grouped_by is None and any(source.group for source in whole.sources):
        grouped_by = "those that came with the pictures"
    return replace(whole, ignored=ignored, grouped_by=grouped_by)


def _not_empty(collection: Collection, given: object) -> Collection:
    if collection.sources:
        return collection
    given = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    where = given if isinstance(given, str | os.PathLike) else "the input"
    if collection.skipped:
        first = collection.skipped[0]
        raise DataError(
            f"no picture in {where} can be used ({len(collection.skipped):,} skipped). "
            f"{first.name}: {first.reason}"
        )
    others = f", only other files ({collection.ignored:,})" if collection.ignored else ""
    raise DataError(f"{where} holds no pictures{others}: give pictures, a folder of them, or a manifest")


def _noting_similar_labels(collection: Collection) -> Collection:
    spellings: dict[str, str] = {}
    notes = []
    for label in dict.fromkeys(str(source.label) for source in collection.sources):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().strip(". "), label)
        note = f"The labels {first!r} and {label!r} are spelled almost alike, but count as two classes."
        if first != label and note not in collection.notes:
            notes.append(note)
    return replace(collection, notes=collection.notes + notes) if notes else collection


def _with_labels(collection: Collection, labels: Iterable[object]) -> Collection:
    names = one_each(labels, len(collection.sources), "labels")
    if None in names:
        name = collection.sources[names.index(None)].name
        raise DataError(f"the label of {name} is missing: give one, or leave the picture out")
    sources = [replace(source, label=name) for source, name in zip(collection.sources, names, strict=True)]
    return replace(collection, sources=sources)


def _from_mapping(data: Mapping[Any, Input]) -> Collection:
    gatherer = _Gatherer()
    parts = []
    for label, pictures in data.items():
        part = gatherer.gather(pictures)
        if not part.sources:
            part.notes.append(f"The label {label!r} has no pictures, so it is not a class.")
        parts.append(_with_labels(part, [label] * len(part.sources)))
    return _joined(parts)


def _own_labels(collection: Collection, flat: bool) -> Collection:
    labels = [
        source.content.stem
        if flat and source.label is None and isinstance(source.content, Path)
        else source.label
        for source in collection.sources
    ]
    if None in labels:
        raise DataError(
            f"{collection.sources[labels.index(None)].name} has no label: give a folder for each class, "
            "a manifest with path and label columns, or labels with the pictures"
        )
    unchanged = all(source.label is not None for source in collection.sources)
    return collection if unchanged else _with_labels(collection, labels)

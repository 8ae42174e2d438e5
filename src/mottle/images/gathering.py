"""Tells an array that is one picture from one that is a batch, and refuses one that could be read either way."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.folders import is_store
from mottle.images.layouts import (
    annotated,
    from_folder,
)
from mottle.images.manifest_sources import from_manifest
from mottle.images.sources import Collection, Skipped, Source, joined

if TYPE_CHECKING:
    from PIL.Image import Image


_CHANNELS = (1, 3, 4)
_MOST_BANDS = 16


def pictures_in(array: Array) -> Iterable[Array]:
    """The pictures of an array.

    >>> len(pictures_in(np.zeros((8, 9, 3)))), len(pictures_in(np.zeros((5, 8, 9))))
    (1, 5)
    """
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS):
        return [array]
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS):
        return array
    raise DataError(
        f"an array of shape {array.shape} is neither a picture nor a batch of them: "
        "give (h, w), (h, w, 3), (n, h, w) or (n, h, w, 3), with the channels last"
    )


def refuse_banded(items: Sequence[object]) -> None:
    """Refuse an array, or a list of like ones, that is more probably pictures of several bands than batches."""
    shapes = [each.shape for each in items if isinstance(each, np.ndarray) and each.ndim == 3]
    if not shapes or len(shapes) < len(items) or any(shape[2] in _CHANNELS for shape in shapes):
        return
    (first, second, last), several = shapes[0], len(shapes) > 1
    is_square = first == second != last and first > _MOST_BANDS
    is_thin = 2 * last <= min(first, second) and (several or last <= _MOST_BANDS)
    if (is_square or is_thin) and all(shape[2] == last for shape in shapes):
        raise _bands(shapes[0], last)
    if several and 1 < first <= _MOST_BANDS and all(shape[0] == first for shape in shapes):
        raise _bands(shapes[0], first)


def _bands(shape: tuple[int, ...], bands: int) -> DataError:
    return DataError(
        f"an array of shape {shape} may be one picture of {bands} bands, or {shape[0]} grey pictures: "
        "give one band or three, with the channels last; or, if they are pictures, one flat list of them"
    )


# MERGED Lists pictures, folders, manifests and arrays, in the order given.

Input: TypeAlias = "str | os.PathLike[str] | Array | Image | Source | Collection | Iterable[Input]"

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".xlsm", ".xlsb")
_CONTAINERS = {
    ".zip .tar .gz .tgz .bz2 .xz .zst .7z .rar": "an archive: unpack it, and give the folder",
    ".npy .npz .h5 .hdf5 .mat .pkl .parquet": "a file of arrays: if it holds pictures, load them in Python",
    ".json .jsonl .xml": "not a manifest that mottle reads: save its paths and labels as CSV",
    ".mottle": "a model, where pictures are expected: check the order of the arguments",
}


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
        existing(inputs)
    only = inputs[0] if isinstance(inputs, list | tuple) and len(inputs) == 1 else inputs
    if isinstance(only, str | os.PathLike):
        refuse_container(as_path(only))
    return not_empty(Gatherer(slides).gather(inputs), inputs)


class Gatherer:
    """Lists inputs, numbering the arrays among them and reading each folder's CSVs once.

    If the pictures will be ``counted`` against their labels, that shows whether an array was a batch.
    """

    def __init__(self, slides: bool = False, *, counted: bool = False) -> None:
        self._slides, self._counted = slides, counted
        self._arrays = 0
        self._annotations = cache(gtsrb.Annotations.beside)

    def gather(self, inputs: object) -> Collection:
        return joined(self._expand(inputs))

    def _expand(self, item: object) -> Iterator[Collection | Source | Skipped]:
        if isinstance(item, Collection | Source):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield self._from_path(as_path(item))
        elif _is_pillow_image(item):
            yield self._from_pillow(item)
        elif hasattr(item, "__array__") and (array := np.asarray(item)).dtype.kind not in "OUT":
            if isinstance(item, np.ma.MaskedArray):
                raise DataError("the mask of a masked array would be lost: give its .filled() values")
            if not self._counted:
                refuse_banded([array])
            for picture in pictures_in(array):
                yield Source(self._next_name(), picture)
        elif isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
            if isinstance(item, list | tuple) and not self._counted:
                refuse_banded(item)
            for each in item:
                yield from self._expand(each)
        else:
            raise DataError(f"{item!r:.60} is not a picture: give paths, NumPy arrays or Pillow images")

    def _from_path(self, path: Path) -> Collection | Source | Skipped:
        if self._slides and is_store(path):
            return Source(str(path), path)
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on overlong names
            return from_folder(path, slides=self._slides)
        if is_manifest(path):
            return from_manifest(path, labelled=False)
        # A missing file keeps its place, so that labels stay in step. Reading names it.
        folder = path.parent
        return annotated(path, self._annotations(folder).of(folder).get(path.name))

    def _from_pillow(self, image: Any) -> Source:
        from mottle.images.codecs.pillow import pixels_of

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


def as_path(name: str | os.PathLike[str]) -> Path:
    if name == "":  # Path would take it for the working folder.
        raise DataError("the path is empty: name a picture, a folder or a manifest")
    if isinstance(name, Path) and not str(name).startswith("~"):
        return name
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises on a file named ~x


def existing(name: str | os.PathLike[str]) -> Path:
    path = as_path(name)
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on overlong names
        raise DataError(f"{path} does not exist: check its spelling and the working folder")
    return path


def refuse_container(path: Path) -> None:
    for suffixes, cause in _CONTAINERS.items():
        if path.suffix.lower() in suffixes.split() and os.path.isfile(path):  # noqa: PTH113 - never raises
            raise DataError(f"{path} is {cause}")


def is_manifest(path: Path) -> bool:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise DataError(f"{path} is a workbook: save it as 'CSV UTF-8' to use it as a manifest")
    return path.suffix.lower() in _MANIFEST_SUFFIXES


def not_empty(collection: Collection, given: object) -> Collection:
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

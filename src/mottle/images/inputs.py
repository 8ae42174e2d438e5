"""The one way in: turns whatever the caller has into a `Collection` of sources, which `decode` then reads.

`collect` expands each input in turn: a folder through `layouts`, a manifest or DataFrame through `manifests`, and a
file or array directly. `collect_labelled` does the same, and then applies the ``labels`` and ``groups`` options.
"""

import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError, OptionError
from mottle.images import gtsrb
from mottle.images.codecs.photometric import to_gray_or_rgb
from mottle.images.codecs.pillow import pixels_of
from mottle.images.folders import dicom_series, is_store
from mottle.images.layouts import LabelHints, from_data_sets, from_folder, label_by_path
from mottle.images.manifest_rows import is_pandas, read_frame
from mottle.images.manifests import from_frame, from_manifest
from mottle.images.names import unify_spellings
from mottle.images.patterns import (
    GroupsLike,
    LabelsLike,
    Pattern,
    apply_groups,
    compile_pattern,
    group_pattern,
    one_each,
    relative_path,
)
from mottle.images.sources import (
    Collection,
    Skipped,
    Source,
    are_band_pictures,
    has_bands_last,
    joined,
    pictures_in,
)

if TYPE_CHECKING:
    from PIL.Image import Image

Input: TypeAlias = "str | os.PathLike[str] | Array | Image | Source | Collection | Iterable[Input]"
Data: TypeAlias = "Input | Mapping[Any, Input]"
_Columns: TypeAlias = dict[str, list[str | None]]

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".xlsm", ".xlsb")
_CONTAINERS = {
    ".zip .tar .gz .tgz .bz2 .xz .zst .7z .rar": "an archive: unpack it, and give the folder",
    ".npy .npz .h5 .hdf5 .mat .pkl .parquet": "a file of arrays: if it holds pictures, load them in Python",
    ".json .jsonl .xml": "not a manifest that mottle reads: save its paths and labels as CSV",
    ".mottle": "a model, where pictures are expected: check the order of the arguments",
}


@contextmanager
def _without_gc() -> Iterator[None]:
    """Listing makes several objects for each picture and no cycles, so a collection of garbage would be wasted."""
    if was_enabled := gc.isenabled():  # Another thread may be about to enable it, and then has the last word.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect(inputs: Input) -> Collection:
    """List pictures, folders, manifests, DataFrames and arrays in the order given. Finding none is an error.

    >>> [source.name for source in collect(np.zeros((2, 8, 8), np.uint8)).sources]
    ['#0', '#1']
    """
    return _collect(inputs, slides=False)


def collect_slides(inputs: Input) -> Collection:
    """List slides and pictures, without reading them.

    Args:
        inputs: Slide files, Zarr stores, pictures, folders, manifests, DataFrames or arrays, alone or in a list.

    Returns:
        A collection whose `sources` has one entry for each slide or picture, in the order given. The files of a DICOM
        slide count once, under the name of the first.

    Raises:
        DataError: If there is no slide or picture.
    """
    collection = _collect(inputs, slides=True)
    slides: dict[object, Source] = {}
    for place, source in enumerate(collection.sources):
        # OpenSlide finds all of a DICOM slide from any one of its files.
        path = source.content
        series = isinstance(path, Path) and (uid := dicom_series(path)) and (path.absolute().parent, uid)
        slides.setdefault(series or place, source)
    return replace(collection, sources=list(slides.values()))


def collect_labelled(
    data: Data,
    labels: LabelsLike = None,
    *,
    groups: GroupsLike = None,
    flat: bool = False,
    classes: Sequence[str] = (),
    one_class: bool = False,
    try_labels: str | Pattern | None = None,
    try_groups: str | Pattern | None = None,
) -> Collection:
    """List pictures with their labels and groups, as `mottle.train` does, without reading them.

    Args:
        data: A folder with a folder for each class, a manifest or a DataFrame, or a list of those; a dict of
            pictures by label; or pictures, with `labels`.
        labels: A label for each picture or row of a DataFrame, or a regular expression that finds it in the path.
            For a folder, also a DataFrame or a manifest kept elsewhere, whose paths start at that folder.
        groups: None for the data's own, `"none"`, a regular expression, or a value for each picture or row.
        flat: Whether a file outside any class's folder is labelled with its own name.
        classes: Those that are expected, which show at what level of folders the labels are.
        one_class: Whether a single class would do. Otherwise a lone folder is taken to hold the classes.
        try_labels: A regular expression that is used in place of `labels` if it matches any path.
        try_groups: The same for `groups`. These two suit test pictures, which need not be named as the training
            pictures are.

    Returns:
        A collection. Each of its `sources` has a `name`, `label` and `group`; `skipped` lists what cannot be used,
        and `test` holds the test pictures of a split.

    Raises:
        DataError: If there are no pictures or no labels, or the layout can be read in two ways.
        OptionError: If `labels` or `groups` is a pattern that is invalid or matches no path.

    >>> data = collect_labelled(np.zeros((2, 8, 8), np.uint8), [3, 5], groups=["a", "b"])
    >>> [(source.label, source.group) for source in data.sources]
    [('3', 'a'), ('5', 'b')]
    """
    data = list(data) if isinstance(data, Iterator) else data
    paths = _paths_of(data)
    root = None if len(paths) != 1 else paths[0] if os.path.isdir(paths[0]) else paths[0].parent  # noqa: PTH112
    tried_groups = group_pattern(try_groups)
    hints = LabelHints(None, flat, classes, one_class, tried_groups or group_pattern(groups), len(paths) > 1)
    columns = _given_columns(data, labels, groups) if is_pandas(data) else {}
    labels = None if "label" in columns else labels
    groups = None if "group" in columns else groups

    def labelled(labels: LabelsLike) -> Collection:
        pattern = labels_pattern(labels)
        found = _not_empty(_list_labelled(data, labels, replace(hints, pattern=pattern), columns), data)
        return _matched_only(found, pattern, root) if pattern else found

    collection = None
    if try_labels is not None:
        tried_labels = compile_pattern(try_labels, "labels")
        with suppress(OptionError):
            collection = labelled(tried_labels)
    collection = collection or labelled(labels)
    if tried_groups:
        with suppress(OptionError):
            return unify_spellings(apply_groups(collection, tried_groups, root))
    return unify_spellings(apply_groups(collection, groups, root))


def labels_pattern(labels: LabelsLike) -> Pattern | None:
    """The pattern that ``labels`` gives, if it is one. Text is a pattern unless it names a manifest."""
    if isinstance(labels, str) and "(" not in labels and _is_manifest(Path(labels)):
        return None
    if isinstance(labels, str) and os.path.isfile(labels):  # noqa: PTH113 - never raises
        return None
    return compile_pattern(labels, "labels") if isinstance(labels, str | re.Pattern) else None


@_without_gc()
def _collect(inputs: Input, *, slides: bool) -> Collection:
    if isinstance(inputs, Collection):
        return inputs
    if isinstance(inputs, str | os.PathLike):
        _existing(inputs)
    only = inputs[0] if isinstance(inputs, list | tuple) and len(inputs) == 1 else inputs
    if isinstance(only, str | os.PathLike):
        _refuse_container(_as_path(only))
    return _not_empty(_Gatherer(slides).gather(inputs), inputs)


@_without_gc()
def _list_labelled(data: Any, labels: LabelsLike, hints: LabelHints, columns: _Columns) -> Collection:
    """Choose where the labels come from: a dict's keys, ``labels``, the data sets themselves, or the paths."""
    paths = _paths_of(data)
    sets = dict.fromkeys(_existing(path) for path in paths if _is_manifest(path) or os.path.isdir(path))  # noqa: PTH112
    for path in paths if sets or len(paths) == 1 else ():
        _refuse_container(_existing(path))
    if isinstance(data, Mapping):
        if labels is not None:
            raise OptionError("the keys of a dict are its labels: leave out labels")
        return _from_mapping(data)
    if labels is not None and not hints.pattern:
        is_one_folder = len(paths) == 1 and os.path.isdir(paths[0])  # noqa: PTH112
        if is_one_folder and is_pandas(labels):
            return _Gatherer().from_frame(labels, {}, labelled=True, folder=paths[0])
        if not isinstance(labels, str | os.PathLike):
            return _with_labels(_not_empty(_Gatherer(counted=True).gather(data), data), labels)  # type: ignore[arg-type]
        if not is_one_folder:
            raise OptionError(
                f"the manifest {labels} can label only one folder: give that, or the manifest alone"
            )
        return from_manifest(_existing(labels), labelled=True, folder=paths[0])
    given = data if isinstance(data, list | tuple) else [data]
    if frames := list(filter(is_pandas, given)):
        gatherer = _Gatherer()
        parts = [gatherer.from_frame(frame, columns, labelled=not hints.pattern) for frame in frames]
        collection = label_by_path(joined(parts), hints)
        if not (others := [each for each in given if not is_pandas(each)]):
            return collection
        rest = _list_labelled(others, labels, replace(hints, one_of_several=True), {})
        return replace(joined([collection, rest]), test=rest.test)
    if not sets:
        return label_by_path(collect(data), hints)
    collection = from_data_sets(list(sets), hints)
    if files := [path for path in paths if path not in sets]:
        return replace(joined([collection, label_by_path(collect(files), hints)]), test=collection.test)
    return collection


def _paths_of(data: object) -> list[Path]:
    """The paths that were given, if nothing else was."""
    given: Any = data if isinstance(data, list | tuple) else [data]
    return list(map(_as_path, given)) if all(isinstance(each, str | os.PathLike) for each in given) else []


def _given_columns(frame: Any, labels: LabelsLike, groups: GroupsLike) -> _Columns:
    """Values given beside a DataFrame, as columns, which stay in step with rows that are skipped or repeated."""
    columns = {}
    for field, values in (("label", labels), ("group", groups)):
        if isinstance(values, str) and values in list(frame.columns):
            raise OptionError(
                f"{field}s={values!r} would be a pattern for paths: for the column, give frame[{values!r}]"
            )
        if values is not None and not isinstance(values, str | re.Pattern | os.PathLike):
            columns[field] = one_each(values, len(frame), f"{field}s")
    return columns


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
    return joined(parts)


def _matched_only(collection: Collection, pattern: Pattern, root: Path | None) -> Collection:
    """Skip the pictures in whose paths the pattern found no label."""
    missed = [source for source in collection.sources if source.label is None]
    if len(missed) == len(collection.sources):
        raise OptionError(
            f"the labels pattern '{pattern.pattern}' matches no picture's path, "
            f"such as '{relative_path(missed[0].name, root)}': change it"
        )
    return collection.only_labelled("the labels pattern does not match its path")


class _Gatherer:
    """Lists inputs, numbering the arrays among them and reading each folder's CSVs once.

    If the pictures will be ``counted`` against their labels, that shows whether an array was a batch.
    """

    def __init__(self, slides: bool = False, *, counted: bool = False) -> None:
        self._slides, self._counted = slides, counted
        self._arrays = 0
        self._adapter_for = cache(lambda folder: gtsrb.Adapter.beside(Path(folder)))

    def gather(self, inputs: object) -> Collection:
        return joined(self._expand(inputs))

    def from_frame(
        self, frame: object, columns: _Columns, *, labelled: bool, folder: Path | None = None
    ) -> Collection:
        return from_frame(read_frame(frame, columns, self._load), labelled=labelled, folder=folder)

    def _expand(self, item: object, has_bands: bool = False) -> Iterator[Collection | Source | Skipped]:
        if isinstance(item, Collection | Source):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield self._from_path(_as_path(item))
        elif _is_pillow_image(item):
            yield Source(*self._load(item))
        elif is_pandas(item):
            yield self.from_frame(item, {}, labelled=False)
        elif hasattr(item, "__array__") and (array := _pixels(item)).dtype.kind not in "OUT":
            if array.ndim == 3 and not (has_bands or self._counted):
                # Nobody maps a batch of slivers.
                has_bands = has_bands_last([array.shape] * (2 if self._slides else 1))
            for picture in pictures_in(array, has_bands=has_bands):
                yield Source(self._next_name(), picture)
        elif isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
            are_bands = isinstance(item, list | tuple) and self._are_band_pictures(item)
            for each in item:
                yield from self._expand(each, are_bands)
        else:
            raise _not_a_picture(item)

    def _are_band_pictures(self, items: Sequence[object]) -> bool:
        with suppress(*[DataError] if self._counted else []):
            return are_band_pictures(items)
        return False

    def _from_path(self, path: Path) -> Collection | Source | Skipped:
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on overlong names
            return Source(str(path), path) if is_store(path) else from_folder(path, slides=self._slides)
        if _is_manifest(path):
            return from_manifest(path, labelled=False)
        # A missing file keeps its place, so that labels stay in step. Reading names it.
        return self._adapter_for(os.path.dirname(path)).source_of(path)  # noqa: PTH120 - a Path is slow

    def _load(self, picture: Any) -> tuple[str, Array]:
        """The name and pixels of one Pillow image or array."""
        name = self._next_name()
        if not _is_pillow_image(picture):
            if not hasattr(picture, "__array__"):
                raise _not_a_picture(picture)
            return name, _pixels(picture)
        try:
            pixels = pixels_of(picture)
            # Its mode says that a last channel is alpha, where an array's shape cannot.
            return name, to_gray_or_rgb(pixels, whole=True) if pixels.shape[2:] in ((2,), (4,)) else pixels
        except (OSError, ValueError, SyntaxError) as error:
            raise DataError(
                f"cannot load the Pillow image {name} ({error}): give its path instead"
            ) from error

    def _next_name(self) -> str:
        self._arrays += 1
        return f"#{self._arrays - 1}"


def _pixels(item: object) -> Array:
    if isinstance(item, np.ma.MaskedArray):
        raise DataError("the mask of a masked array would be lost: give its .filled() values")
    return np.asarray(item)


def _not_a_picture(item: object) -> DataError:
    return DataError(f"{item!r:.60} is not a picture: give paths, NumPy arrays or Pillow images")


def _is_pillow_image(item: object) -> bool:
    module = sys.modules.get("PIL.Image")  # Nobody holds one unless Pillow is loaded.
    return module is not None and isinstance(item, module.Image)


def _as_path(name: str | os.PathLike[str]) -> Path:
    if isinstance(name, Path) and not str(name).startswith("~"):
        return name
    if name == "":  # Path would take it for the working folder.
        raise DataError("the path is empty: name a picture, a folder or a manifest")
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises on a file named ~x


def _existing(name: str | os.PathLike[str]) -> Path:
    path = _as_path(name)
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on overlong names
        raise DataError(f"{path} does not exist: check its spelling and the working folder")
    return path


def _refuse_container(path: Path) -> None:
    for suffixes, cause in _CONTAINERS.items():
        if path.suffix.lower() in suffixes.split() and os.path.isfile(path):  # noqa: PTH113 - never raises
            raise DataError(f"{path} is {cause}")


def _is_manifest(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in _WORKBOOK_SUFFIXES:
        raise DataError(f"{path} is a workbook: save it as 'CSV UTF-8' to use it as a manifest")
    return suffix in _MANIFEST_SUFFIXES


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

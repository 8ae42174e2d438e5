"""Where pictures come from, before any is decoded: a file, or an array that may be one of a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError

_CHANNELS = (1, 3, 4)
_MOST_BANDS = 16
_TINY_HEIGHT = 64


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Source:
    """One picture: a file or an array, and what its folder or manifest says of it."""

    name: str
    """What tables call it: a path that opens from the working folder, or `#3` for the fourth array."""

    content: Path | Array
    """The file, or the pixels themselves."""

    label: str | None = None
    """Its class, if known."""

    group: str | None = None
    """Pictures of one group show the same physical thing, and never lie on both sides of a split."""

    box: tuple[int, int, int, int] | None = None
    """The part to use: left, top, right and bottom, the last two excluded."""

    stated_size: tuple[int, int] | None = None
    """Width and height according to the manifest, checked on reading."""

    origin: str | None = None
    """The manifest and row that listed it, for messages."""

    masks: tuple[Path | Array, ...] = ()
    """Those that were given, or that the search of a folder found. A manifest may have one for each defect."""

    def __reduce__(self) -> tuple[Any, ...]:
        """The usual way takes longer than it does to describe a tiny picture, and holds the GIL."""
        content = str(self.content) if isinstance(self.content, Path) else self.content
        facts = self.label, self.group, self.box, self.stated_size, self.origin, self.masks
        return _unpickled, (self.name, content, *facts)


def _unpickled(name: str, content: str | Array, *facts: Any) -> Source:
    return Source(name, Path(content) if isinstance(content, str) else content, *facts)


@dataclass(frozen=True)
class Skipped:
    """A picture that could not be read or used."""

    name: str
    """As in `Source.name`."""

    reason: str
    """The cause, and the remedy if there is one."""


@dataclass(frozen=True)
class Collection:
    """The pictures that some input stands for, in a repeatable order."""

    sources: list[Source]
    """One for each picture."""

    ignored: int = 0
    """How many files were no pictures: videos, sidecars and the like."""

    skipped: list[Skipped] = field(default_factory=list)
    """What was already found unusable while listing."""

    notes: list[str] = field(default_factory=list)
    """Sentences on anything done that the user may not expect."""

    grouped_by: str | None = None
    """Where the groups came from, to follow "groups are": "the folders below each class"."""

    test: "Collection | None" = None
    """The pictures under `test/`, when the data is split into `train/` and `test/`."""

    layout: str | None = None
    """How a folder was read, if not as a folder for each class."""

    @property
    def labels(self) -> set[str]:
        """The classes that occur."""
        return {source.label for source in self.sources if source.label is not None}

    def only_labelled(self, why: str) -> "Collection":
        """Move the pictures that have no label to `skipped`, with `why` as the reason."""
        loose = [Skipped(each.name, f"it has no label: {why}") for each in self.sources if each.label is None]
        sources = [source for source in self.sources if source.label is not None]
        return replace(self, sources=sources, skipped=self.skipped + loose)


def joined(parts: Iterable[Collection | Source | Skipped]) -> Collection:
    """One collection of all the parts, in order, without any test pictures."""
    whole, ignored, grouped_by, layouts = Collection([]), 0, None, []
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
            layouts.append(part.layout)
    if grouped_by is None and any(source.group for source in whole.sources):
        grouped_by = "those that came with the pictures"
    return replace(whole, ignored=ignored, grouped_by=grouped_by, layout=next(filter(None, layouts), None))


def pictures_in(array: Array, *, has_bands: bool = False) -> Iterable[Array]:
    """The pictures of an array. With ``has_bands``, one of three dimensions is a single picture.

    >>> len(pictures_in(np.zeros((8, 9, 3)))), len(pictures_in(np.zeros((5, 8, 9))))
    (1, 5)
    """
    if array.ndim == 2 or (array.ndim == 3 and (has_bands or array.shape[2] in _CHANNELS)):
        return [array]
    if array.ndim == 3 or (array.ndim == 4 and not has_bands_first(array.shape[1:])):
        return array
    raise DataError(
        f"an array of shape {array.shape} is neither a picture nor a batch of them: "
        "give (h, w), (h, w, bands), (n, h, w) or (n, h, w, bands), with the channels last"
    )


def has_bands_first(shape: tuple[int, ...]) -> bool:
    """Whether a picture's shape is more probably (bands, height, width) than (height, width, bands)."""
    first, second, last = shape
    return last not in _CHANNELS and first <= _MOST_BANDS and 2 * first <= min(second, last)


def has_bands_last(shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether some arrays of three dimensions are more probably pictures of several bands than batches of grey ones.

    >>> has_bands_last([(64, 48, 8)]), has_bands_last([(145, 145, 200)]), has_bands_last([(100, 32, 32)])
    (True, True, False)
    """
    (first, second, last), several = shapes[0], len(shapes) > 1
    is_square = first == second != last and (first > _MOST_BANDS or several)
    are_tiny_pictures = second <= _TINY_HEIGHT and first > 2 * second
    is_thin = 2 * last <= min(first, second) and (several or (last <= _MOST_BANDS and not are_tiny_pictures))
    return (is_square or is_thin) and all(shape[2] == last for shape in shapes)


def are_band_pictures(items: Sequence[object]) -> bool:
    """Whether an array, or each of a list of like ones, is one picture of several bands.

    Raises `DataError` if they seem to have their bands first.
    """
    shapes = [each.shape for each in items if isinstance(each, np.ndarray) and each.ndim == 3]
    if not shapes or len(shapes) < len(items) or any(shape[2] in _CHANNELS for shape in shapes):
        return False
    if has_bands_last(shapes):
        return True
    first = shapes[0][0]
    if len(shapes) > 1 and 1 < first <= _MOST_BANDS and all(shape[0] == first for shape in shapes):
        raise DataError(
            f"an array of shape {shapes[0]} may be one picture of {first} bands, or {first} grey pictures: "
            "put the bands last, as numpy.moveaxis does; or, if they are pictures, give one flat list of them"
        )
    return False

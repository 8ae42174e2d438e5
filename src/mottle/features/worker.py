"""One worker's job: reading some pictures, and describing those of one size in one call."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.threads import after_fork
from mottle.errors import DataError, PictureError
from mottle.features.copies import FINGERPRINT, fingerprint
from mottle.features.mixed_sizes import gray_stacks
from mottle.features.preview import keep_thumbnail
from mottle.features.recipe import Recipe, WorkingSize
from mottle.images.small_files import small_contents
from mottle.images.sources import Source

Faults: TypeAlias = dict[int, str]
"""Why each unusable picture of a chunk failed, by its index in the chunk."""

Transform: TypeAlias = Callable[[Array], Array]
"""Changes a picture before the recipe sees it. It must pickle, to reach a worker elsewhere."""

_HELD_PIXEL_BYTES = 2**22
_TINY_PIXELS = 80 * 80
_MANY_FILES = 32
"""Only small files make so long a chunk."""

_MIXED_SIZES = 8
"""From this many sizes among the pictures that are held, they are resized together."""


class Chunk(NamedTuple):
    """What a worker sends back, for the usable pictures of its chunk."""

    rows: Floats
    digests: Array
    shapes: Array
    fingerprints: Array
    doubtful: list[str]
    """The names of deep pictures whose range may be wrong."""

    scales: list[float]
    """The microns per pixel of those that state any."""


_reading_tiny = threading.Lock()
"""Threads that read tiny pictures together spend their time passing the GIL back and forth, so they take turns."""

after_fork(lambda: globals().update(_reading_tiny=threading.Lock()))


@cache
def _keep_freed_memory() -> None:
    """Spare each chunk from faulting its pages in anew, and from unmapping them while it holds the GIL.

    glibc keeps free memory up to twice the size of the largest block that was ever freed.
    """
    np.empty(4 * _HELD_PIXEL_BYTES, np.uint8)


def describe_sources(
    recipe: Recipe, sources: list[Source], *, fingerprints: bool = False, transform: Transform | None = None
) -> tuple[Chunk, Faults]:
    """The rows and facts of some pictures, and the faults of any that give none. ``transform`` changes only the rows."""
    _keep_freed_memory()
    count = len(sources)
    chunk = Chunk(
        np.zeros((count, recipe.length), np.float32),
        np.zeros(count, np.uint64),
        np.zeros((count, 2), np.int64),
        np.zeros(count if fingerprints else 0, FINGERPRINT),
        [],
        [],
    )
    worker, waiting = _Worker(recipe, sources, chunk, transform), iter(range(count))
    for first in waiting:
        with _reading_tiny if worker.read(first) <= _TINY_PIXELS else nullcontext():
            while worker.held_bytes < _HELD_PIXEL_BYTES and (index := next(waiting, None)) is not None:
                worker.read(index)
            stacks = worker.resize()
        worker.describe(stacks)
    if worker.faults:
        rows, digests, shapes, prints = (
            np.delete(each, list(worker.faults), axis=0) if len(each) else each for each in chunk[:4]
        )
        chunk = Chunk(rows, digests, shapes, prints, chunk.doubtful, chunk.scales)
    return chunk, worker.faults


def describe_arrays(recipe: Recipe, pictures: Iterable[Array | None], count: int) -> Floats:
    """A row for each of some scaled pictures, which are held only a few at a time. It is NaN for any that gives none."""
    rows = np.full((count, recipe.length), np.nan, np.float32)
    batch = _Batch(recipe, rows, DataError)
    for index, pixels in enumerate(pictures):
        if pixels is not None:
            batch.hold(index, pixels)
        if batch.held_bytes >= _HELD_PIXEL_BYTES or index == count - 1:
            batch.describe(batch.resize())
    rows[list(batch.faults)] = np.nan
    return rows


_Stacks: TypeAlias = dict[tuple[Any, ...], list[tuple[list[int], Array]]]
"""Resized stacks with their pictures' indices, by working size, shape and type."""


class _Batch:
    """Fills some rows from the pictures that it holds, with one call for those of one size."""

    def __init__(self, recipe: Recipe, rows: Floats, excused: type[Exception]) -> None:
        """An error of the ``excused`` kind is only its picture's fault."""
        self._recipe, self._rows, self._excused = recipe, rows, excused
        self._held: defaultdict[tuple[Any, ...], dict[int, Array]] = defaultdict(dict)
        self.held_bytes = 0
        self.faults: Faults = {}

    def hold(self, index: int, scaled: Array) -> None:
        self._held[scaled.shape, scaled.dtype][index] = scaled
        self.held_bytes += max(scaled.nbytes, self._recipe.least_resized_bytes)

    def resize(self) -> _Stacks:
        """Bring the held pictures to their working sizes, with one call for those of one shape, and let them go."""
        stacks: _Stacks = defaultdict(list)
        if len(self._held) >= _MIXED_SIZES and self._recipe.gray_shapes:
            self._resize_mixed(stacks)
        for alike in self._held.values():
            try:
                resized = self._recipe.resize(_stacked(list(alike.values())))
            except self._excused as error:
                self.faults |= dict.fromkeys(alike, str(error))
                continue
            for position, stack in enumerate(resized):
                stacks[position, stack.shape[1:], stack.dtype].append((list(alike), stack))
        self._held.clear()
        self.held_bytes = 0
        return stacks

    def _resize_mixed(self, stacks: _Stacks) -> None:
        for dimensions in (2, 3):
            keys = [key for key in self._held if len(key[0]) == dimensions and key[1] == np.uint8]
            if held := {index: each for key in keys for index, each in self._held.pop(key).items()}:
                for position, stack in enumerate(gray_stacks(list(held.values()), self._recipe.gray_shapes)):
                    stacks[position, stack.shape[1:], stack.dtype].append((list(held), stack))

    def describe(self, stacks: _Stacks) -> None:
        sizes = list(self._recipe.blocks_by_size)
        for (position, *_), parts in stacks.items():
            indices = [index for some, _ in parts for index in some]
            self._fill(sizes[position], _joined([stack for _, stack in parts]), indices)

    def _fill(self, size: WorkingSize, stack: Array, indices: list[int]) -> None:
        try:
            self._recipe.fill(size, stack, self._rows, indices)
            return
        except Exception as error:
            if len(indices) == 1 and isinstance(error, self._excused):
                self.faults[indices[0]] = str(error)
                return
            if len(indices) == 1:
                self._annotate(error, indices[0])
                raise
        # A user's descriptor may fail on one picture of a stack alone.
        for position, index in enumerate(indices):
            self._fill(size, stack[position : position + 1], [index])

    def _annotate(self, error: Exception, index: int) -> None:
        """Say which picture an error that is passed on came from, if it has a name."""


class _Worker(_Batch):
    """Fills a chunk's arrays, reading a few pictures at a time."""

    def __init__(
        self, recipe: Recipe, sources: list[Source], chunk: Chunk, transform: Transform | None
    ) -> None:
        super().__init__(recipe, chunk.rows, PictureError)
        self._sources, self._chunk, self._transform = sources, chunk, transform
        self._loaded = small_contents(sources) if len(sources) >= _MANY_FILES else {}

    def read(self, index: int) -> int:
        """Read and hold one picture, and return how many pixels it had."""
        recipe, source, chunk = self._recipe, self._sources[index], self._chunk
        try:
            picture = recipe.read(source, self._loaded.pop(index, None))
            scaled = recipe.depth.scaled(picture)
        except PictureError as error:
            self.faults[index] = str(error)
            return 0
        chunk.digests[index] = picture.digest
        height, width = scaled.shape[:2]
        chunk.shapes[index, 0], chunk.shapes[index, 1] = height / picture.scale, width / picture.scale
        if recipe.depth.underfills_range(picture, scaled):
            chunk.doubtful.append(source.name)
        if picture.microns_per_pixel:
            chunk.scales.append(picture.microns_per_pixel)
        keep_thumbnail(source, recipe, scaled, picture.scale)
        if len(chunk.fingerprints):
            chunk.fingerprints[index] = fingerprint(scaled, has_bands=picture.has_bands)
        if self._transform is not None:
            scaled = self._transform(scaled)
        self.hold(index, scaled)
        return int(height * width)

    def _annotate(self, error: Exception, index: int) -> None:
        error.add_note(f"The picture was {self._sources[index].name}.")


def _stacked(alike: list[Array]) -> Array:
    """`np.stack` makes a view of each picture first."""
    return _joined(alike).reshape(len(alike), *alike[0].shape)


def _joined(stacks: list[Array]) -> Array:
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)

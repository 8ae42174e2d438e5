"""One worker's job: reading some pictures, and describing those of one size in one call."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.threads import after_fork
from mottle.errors import PictureError
from mottle.features.copies import FINGERPRINT, fingerprint
from mottle.features.preview import keep_thumbnail
from mottle.features.recipe import Recipe, WorkingSize
from mottle.images.sources import Source

Faults: TypeAlias = dict[int, str]
"""Why each unusable picture of a chunk failed, by its index in the chunk."""

Transform: TypeAlias = Callable[[Array], Array]
"""Changes a picture before the recipe sees it. It must pickle, to reach a worker elsewhere."""

_HELD_PIXEL_BYTES = 2**21
_TINY_PIXELS = 80 * 80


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


def describe_sources(
    recipe: Recipe, sources: list[Source], *, fingerprints: bool = False, transform: Transform | None = None
) -> tuple[Chunk, Faults]:
    """The rows and facts of some pictures, and the faults of any that give none. ``transform`` changes only the rows."""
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


_Stacks: TypeAlias = dict[tuple[Any, ...], list[tuple[list[int], Array]]]
"""Resized stacks with their pictures' indices, by working size, shape and type."""


class _Worker:
    """Fills a chunk's arrays, holding a few pictures at a time."""

    def __init__(
        self, recipe: Recipe, sources: list[Source], chunk: Chunk, transform: Transform | None
    ) -> None:
        self._recipe, self._sources, self._chunk, self._transform = recipe, sources, chunk, transform
        self._held: defaultdict[tuple[object, ...], dict[int, Array]] = defaultdict(dict)
        self.held_bytes = 0
        self.faults: Faults = {}

    def read(self, index: int) -> int:
        """Read and hold one picture, and return how many pixels it had."""
        recipe, source, chunk = self._recipe, self._sources[index], self._chunk
        try:
            picture = recipe.read(source)
            scaled = recipe.depth.scaled(picture)
        except PictureError as error:
            self.faults[index] = str(error)
            return 0
        chunk.digests[index] = picture.digest
        chunk.shapes[index] = scaled.shape[0] / picture.scale, scaled.shape[1] / picture.scale
        if recipe.depth.underfills_range(picture, scaled):
            chunk.doubtful.append(source.name)
        if picture.microns_per_pixel:
            chunk.scales.append(picture.microns_per_pixel)
        keep_thumbnail(source, recipe, scaled, picture.scale)
        if len(chunk.fingerprints):
            chunk.fingerprints[index] = fingerprint(scaled, has_bands=picture.has_bands)
        if self._transform is not None:
            scaled = self._transform(scaled)
        self._held[scaled.shape, scaled.dtype][index] = scaled
        self.held_bytes += max(scaled.nbytes, recipe.least_resized_bytes)
        return int(picture.pixels.shape[0] * picture.pixels.shape[1])

    def resize(self) -> _Stacks:
        """Bring the held pictures to their working sizes, with one call for those of one shape, and let them go."""
        stacks: _Stacks = defaultdict(list)
        for alike in self._held.values():
            try:
                resized = self._recipe.resize(_joined([each[None] for each in alike.values()]))
            except PictureError as error:
                self.faults |= dict.fromkeys(alike, str(error))
                continue
            for position, stack in enumerate(resized):
                stacks[position, stack.shape[1:], stack.dtype].append((list(alike), stack))
        self._held.clear()
        self.held_bytes = 0
        return stacks

    def describe(self, stacks: _Stacks) -> None:
        sizes = list(self._recipe.blocks_by_size)
        for (position, *_), parts in stacks.items():
            indices = [index for some, _ in parts for index in some]
            self._fill(sizes[position], _joined([stack for _, stack in parts]), indices)

    def _fill(self, size: WorkingSize, stack: Array, indices: list[int]) -> None:
        try:
            self._recipe.fill(size, stack, self._chunk.rows, indices)
            return
        except Exception as error:
            if len(indices) == 1 and isinstance(error, PictureError):
                self.faults[indices[0]] = str(error)
                return
            if len(indices) == 1:
                error.add_note(f"The picture was {self._sources[indices[0]].name}.")
                raise
        # A user's descriptor may fail on one picture of a stack alone.
        for position, index in enumerate(indices):
            self._fill(size, stack[position : position + 1], [index])


def _joined(stacks: list[Array]) -> Array:
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)

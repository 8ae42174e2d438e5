"""One worker's job: reading some pictures, and describing those of one size in one call."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.errors import PictureError
from mottle.features.copies import FINGERPRINT, fingerprint
from mottle.features.preview import keep_thumbnail
from mottle.features.recipe import Recipe
from mottle.images.decode import read_picture
from mottle.images.sources import Source

Transform = Callable[[Array], Array]
"""Changes a picture before the recipe sees it. It must pickle, to reach a worker elsewhere."""

_HELD_PIXEL_BYTES = 2**21
_TINY_PIXELS = 80 * 80

_reading_tiny = threading.Lock()
"""Threads that read tiny pictures together spend their time passing the GIL back and forth, so they take turns."""


def _new_lock() -> None:
    global _reading_tiny
    _reading_tiny = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


class Described(NamedTuple):
    """Arrays with a place for each source, used or not."""

    rows: Floats
    digests: Array
    shapes: Array
    fingerprints: Array | None
    faults: dict[int, str]
    """The cause for each index that has no row."""

    doubtful: list[int]
    """The indices of deep pictures whose range may be wrong."""


def describe_sources(
    recipe: Recipe, sources: list[Source], *, fingerprints: bool = False, transform: Transform | None = None
) -> Described:
    """Each source's row, digest, shape and, if asked, fingerprint. ``transform`` changes only the rows."""
    batch = _Batch(recipe, len(sources), fingerprints, transform)
    waiting = enumerate(sources)
    for index, source in waiting:
        tiny = batch.read(index, source) <= _TINY_PIXELS
        with _reading_tiny if tiny else nullcontext():
            batch.read_until_full(waiting)
            batch.frame()
        batch.describe()
    return Described(
        batch.rows, batch.digests, batch.shapes, batch.fingerprints, batch.faults, batch.doubtful
    )


class _Batch:
    def __init__(self, recipe: Recipe, count: int, fingerprints: bool, transform: Transform | None) -> None:
        self.recipe, self._transform = recipe, transform
        self.rows = np.zeros((count, recipe.length), np.float32)
        self.digests = np.zeros(count, np.uint64)
        self.shapes = np.zeros((count, 2), np.int64)
        self.fingerprints = np.zeros(count, FINGERPRINT) if fingerprints else None
        self.faults: dict[int, str] = {}
        self.doubtful: list[int] = []
        self._unframed: dict[tuple[object, ...], dict[int, Array]] = {}
        self._frames: list[tuple[list[int], list[Array]]] = []
        self._held = 0

    def read(self, index: int, source: Source) -> int:
        """Read one picture, and return how many pixels it had."""
        try:
            picture = read_picture(source, least_side=self.recipe.decoded_side)
            scaled = self.recipe.depth.scaled(picture)
        except PictureError as error:
            self.faults[index] = str(error)
            return 0
        self.digests[index] = picture.digest
        self.shapes[index] = scaled.shape[0] / picture.scale, scaled.shape[1] / picture.scale
        if self.recipe.depth.is_doubtful(picture, scaled):
            self.doubtful.append(index)
        keep_thumbnail(source, scaled, picture.scale)
        if self.fingerprints is not None:
            self.fingerprints[index] = fingerprint(scaled)
        if self._transform is not None:
            scaled = self._transform(scaled)
        self._unframed.setdefault((scaled.shape, scaled.dtype), {})[index] = scaled
        self._held += max(scaled.nbytes, self.recipe.least_framed_bytes)
        return int(picture.pixels.shape[0] * picture.pixels.shape[1])

    def read_until_full(self, waiting: Iterator[tuple[int, Source]]) -> None:
        while self._held < _HELD_PIXEL_BYTES and (item := next(waiting, None)):
            self.read(*item)

    def frame(self) -> None:
        """Bring the pictures that are held to their working sizes, with one call for those that are alike."""
        for alike in self._unframed.values():
            with self._blaming(alike):
                self._frames.append(
                    (list(alike), self.recipe.framed(_joined([each[None] for each in alike.values()])))
                )
        self._unframed, self._held = {}, 0

    def describe(self) -> None:
        """Fill the rows of the pictures that are framed, and let them go."""
        for position, view in enumerate(self.recipe.views):
            alike: dict[tuple[object, ...], tuple[list[int], list[Array]]] = {}
            for own, frames in self._frames:
                indices, stacks = alike.setdefault(
                    (frames[position].shape[1:], frames[position].dtype), ([], [])
                )
                indices += own
                stacks.append(frames[position])
            for indices, stacks in alike.values():
                with self._blaming(indices):
                    self.recipe.fill(view, _joined(stacks), self.rows, indices)
        self._frames = []

    @contextmanager
    def _blaming(self, indices: Iterable[int]) -> Iterator[None]:
        try:
            yield
        except PictureError as error:
            self.faults |= dict.fromkeys(indices, str(error))


def _joined(stacks: list[Array]) -> Array:
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)

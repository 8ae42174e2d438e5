"""One worker's job: reading some pictures, and describing those of one size in one call."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.forking import after_fork
from mottle._core.limits import MATRIX_BYTES
from mottle._core.progress import Progress, log
from mottle.errors import DataError, PictureError
from mottle.features.copies import FINGERPRINT, fingerprint
from mottle.features.depth import Extremes, RangeNeededError, extremes, learn_ranges, unwidened
from mottle.features.preview import keep_thumbnail
from mottle.features.recipe import Recipe
from mottle.images.decode import read_picture
from mottle.images.sources import Skipped, Source
from mottle.parallel import Pool

Transform = Callable[[Array], Array]
"""Changes a picture before the recipe sees it. It must pickle, to reach a worker elsewhere."""

_HELD_PIXEL_BYTES = 2**21
_TINY_PIXELS = 80 * 80

_reading_tiny = threading.Lock()
"""Threads that read tiny pictures together spend their time passing the GIL back and forth, so they take turns."""


def _new_lock() -> None:
    global _reading_tiny
    _reading_tiny = threading.Lock()


after_fork(_new_lock)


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


# MERGED Running a recipe over many pictures: in parallel, in order, and a few at a time.

_CHUNK_PICTURES = 256
_CHUNK_STORED_BYTES = 2**20
_CHUNK_ROW_BYTES = 2**24
_STACK_BYTES = 2**19
_DOUBTFUL_RANGE = (
    "%s fills less than an eighth of its type's range, so it is read as nearly flat. If it holds fewer bits, "
    "state black and white, as in --range 0 4095 (value_range in Python)."
)


@dataclass(frozen=True, eq=False)
class Extracted:
    """A row for each picture that could be used, and the reason for each that could not."""

    sources: list[Source]
    rows: Floats
    digests: Array
    """A uint64 for each, equal for identical pictures."""

    shapes: Integers
    """Each picture's height and width at full size, after any box."""

    skipped: list[Skipped]
    recipe: Recipe
    fingerprints: Array | None = None
    """What `copy_sets` needs of each, if asked for. Those of several extractions can be concatenated."""

    @property
    def usual_shape(self) -> tuple[int, int]:
        """The median height and width."""
        height, width = np.median(self.shapes, axis=0)
        return round(height), round(width)

    def subset(self, keep: Mask) -> "Extracted":
        if keep.all():
            return self
        sources = [self.sources[index] for index in np.flatnonzero(keep)]
        prints = None if self.fingerprints is None else self.fingerprints[keep]
        return Extracted(
            sources, self.rows[keep], self.digests[keep], self.shapes[keep], self.skipped, self.recipe, prints
        )


def extract_batches(
    sources: Sequence[Source],
    recipe: Recipe,
    pool: Pool,
    *,
    fingerprints: bool = False,
    transform: Transform | None = None,
) -> Iterator[Extracted]:
    """The rows of consecutive runs of pictures. May raise `RangeNeededError` unless the depth is settled."""
    progress = Progress("Reading pictures", len(sources))
    most = max(1, min(len(sources) // (4 * pool.size), _CHUNK_ROW_BYTES // (4 * recipe.length)))
    chunks = chunked(sources, most, pool)
    start, warned = 0, False
    describe = partial(describe_sources, recipe, fingerprints=fingerprints, transform=transform)
    for rows, digests, shapes, prints, faults, doubtful in pool.map(describe, chunks):
        chunk = sources[start : start + len(rows)]
        start += len(rows)
        skipped = [Skipped(chunk[index].name, reason) for index, reason in sorted(faults.items())]
        if doubtful and not warned:
            warned = True
            log.warning(_DOUBTFUL_RANGE, chunk[doubtful[0]].name)
        usable = np.ones(len(rows), bool)
        usable[list(faults)] = False
        progress.advance(len(rows))
        yield Extracted(list(chunk), rows, digests, shapes, skipped, recipe, prints).subset(usable)


def extract_all(
    sources: Sequence[Source], recipe: Recipe, pool: Pool, *, fingerprints: bool = False
) -> Extracted:
    """All the rows in one matrix, with the recipe's depth learnt from these pictures if it is not settled."""
    rows = _matrix(len(sources), recipe)
    digests = np.empty(len(sources), np.uint64)
    shapes = np.empty((len(sources), 2), np.int64)
    prints = np.empty(len(sources) if fingerprints else 0, FINGERPRINT)
    kept: list[Source] = []
    skipped: list[Skipped] = []
    try:
        for batch in extract_batches(sources, recipe, pool, fingerprints=fingerprints):
            span = slice(len(kept), len(kept) + len(batch.sources))
            rows[span], digests[span], shapes[span] = batch.rows, batch.digests, batch.shapes
            if batch.fingerprints is not None:
                prints[span] = batch.fingerprints
            kept += batch.sources
            skipped += batch.skipped
    except RangeNeededError:
        return extract_all(sources, surveyed(sources, recipe, pool), pool, fingerprints=fingerprints)
    used = slice(len(kept))
    return Extracted(
        kept,
        rows[used],
        digests[used],
        shapes[used],
        skipped,
        recipe.settled(),
        prints[used] if fingerprints else None,
    )


def extract_alike(pictures: Array | Sequence[Array], recipe: Recipe, pool: Pool) -> Floats:
    """The rows of uint8 arrays of one shape, with no work in Python for each picture."""
    rows = _matrix(len(pictures), recipe)
    step = max(1, _STACK_BYTES // max(pictures[0].size, recipe.length, recipe.least_framed_bytes // 3))

    def describe(start: int) -> None:
        rows[start : start + step] = recipe.describe(np.ascontiguousarray(pictures[start : start + step]))

    deque((pool if len(pictures) > step else Pool(1)).map(describe, range(0, len(pictures), step)), maxlen=0)
    return rows


def _matrix(count: int, recipe: Recipe) -> Floats:
    if 4 * count * recipe.length > MATRIX_BYTES:
        raise DataError(
            f"{count:,} pictures of {recipe.length:,} features each pass the limit of "
            f"{MATRIX_BYTES >> 30} GB in memory: use shorter features or fewer pictures"
        )
    return np.empty((count, recipe.length), np.float32)


def surveyed(sources: Sequence[Source], recipe: Recipe, pool: Pool) -> Recipe:
    """The recipe with the range of the deep pictures among these, which costs one more reading of them all."""
    chunks = chunked(sources, max(1, len(sources) // (4 * pool.size)), pool)
    learnt = learn_ranges(each for found in pool.map(partial(_extremes, recipe), chunks) for each in found)
    for kind, (low, high) in learnt.items():
        log.info("Taking %.10g as black and %.10g as white in the %s pictures.", low, high, kind)
    return replace(recipe, depth=replace(recipe.depth, learnt=learnt))


def chunked(sources: Sequence[Source], most: int, pool: Pool) -> Iterator[list[Source]]:
    """Runs of pictures that are long enough to hide the cost of a task, and short enough to share out."""
    chunk: list[Source] = []
    weight = 0
    for source in sources:
        # A worker elsewhere has a working folder of its own.
        elsewhere = pool.executor is not None and isinstance(source.content, Path)
        chunk.append(replace(source, content=Path(str(source.content)).absolute()) if elsewhere else source)
        weight += _weight(source)
        if weight >= _CHUNK_STORED_BYTES or len(chunk) >= min(most, _CHUNK_PICTURES):
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def _weight(source: Source) -> int:
    """Roughly the bytes that a picture is stored in."""
    if not isinstance(source.content, Path):
        return source.content.size
    if source.stated_size:
        return abs(source.stated_size[0] * source.stated_size[1])
    try:
        return source.content.stat().st_size
    except (OSError, ValueError):  # Reading names the fault.
        return 0


def _extremes(recipe: Recipe, chunk: list[Source]) -> list[Extremes]:
    found = []
    for source in chunk:
        with suppress(PictureError):  # Extraction names the fault.
            picture = read_picture(source, least_side=recipe.decoded_side)
            pixels = picture.pixels
            if pixels.dtype != np.uint8 and picture.value_range is None and unwidened(pixels) is None:
                found.append(extremes(pixels))
    return found

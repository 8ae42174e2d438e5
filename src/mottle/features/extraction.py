"""Running a recipe over many pictures: in parallel, in order, and a few at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.limits import MATRIX_BYTES
from mottle._core.progress import Progress, log
from mottle.errors import DataError, PictureError
from mottle.features.copies import FINGERPRINT
from mottle.features.depth import Depth, RangeNeededError, Survey
from mottle.features.recipe import Recipe
from mottle.features.worker import Chunk, Faults, Transform, describe_sources
from mottle.images.bands import listed_bands
from mottle.images.decode import is_read_whole
from mottle.images.sources import Skipped, Source
from mottle.parallel import Pool

T = TypeVar("T")

_CHUNK_PICTURES, _LAST_CHUNK_PICTURES = 256, 32
_SIZED_TOGETHER = 16
_CHUNK_STORED_BYTES = 2**20
_CHUNK_ROW_BYTES = 2**24
_STACK_BYTES = 2**19
_AGREEING_SCALES = 0.1
"""Scanners differ by about this share at one nominal magnification."""

DOUBTFUL_RANGE = (
    "%s fills less than an eighth of its type's range, so it is read as nearly flat. If it holds fewer bits, "
    "state black and white, as in --range 0 4095 (value_range in Python)."
)


class Extraction:
    """One pass of a recipe over some pictures. Iterating gives the usable ones and their rows, a chunk at a time.

    It raises `RangeNeededError` at a deep picture if the recipe has no range for it yet. The attributes cover the
    pictures read so far.
    """

    rows: Floats
    """All the rows, if `extract_all` made this. Iterating then gives them again without reading."""

    def __init__(
        self,
        sources: Sequence[Source],
        recipe: Recipe,
        pool: Pool,
        *,
        fingerprints: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.recipe, self.pool = recipe, pool
        self.sources: list[Source] = []
        self.skipped: list[Skipped] = []
        self._scales: list[float] = []
        self._digests = np.empty(len(sources), np.uint64)
        self._shapes = np.empty((len(sources), 2), np.int64)
        self._fingerprints = np.empty(len(sources) if fingerprints else 0, FINGERPRINT)
        describe = partial(describe_sources, recipe, fingerprints=fingerprints, transform=transform)
        self._chunks: Iterator[tuple[list[Source], list[Skipped], Chunk]] = read_chunks(
            sources, describe, pool, most=_CHUNK_ROW_BYTES // (4 * recipe.length), pure=are_whole(sources)
        )

    @property
    def digests(self) -> Array:
        """A uint64 for each usable picture, equal for identical ones."""
        return self._digests[: len(self.sources)]

    @property
    def shapes(self) -> Array:
        """Each usable picture's height and width at full size, after any box."""
        return self._shapes[: len(self.sources)]

    @property
    def fingerprints(self) -> Array:
        """What the search for copies needs of each usable picture. Empty unless they were asked for."""
        return self._fingerprints[: len(self.sources)]

    @property
    def median_shape(self) -> tuple[int, int]:
        height, width = np.median(self.shapes, axis=0)
        return round(height), round(width)

    @property
    def microns_per_pixel(self) -> float | None:
        """The scale that the pictures state, if most state one and those agree."""
        if 2 * len(self._scales) <= len(self.sources):
            return None
        usual = float(np.median(self._scales))
        return usual if np.allclose(self._scales, usual, rtol=_AGREEING_SCALES, atol=0) else None

    def __iter__(self) -> Iterator[tuple[list[Source], Floats]]:
        if hasattr(self, "rows"):
            yield from [(self.sources, self.rows)] if self.sources else []
            return
        warned = False
        for sources, skipped, chunk in self._chunks:
            if chunk.doubtful and not warned:
                warned = True
                log.warning(DOUBTFUL_RANGE, chunk.doubtful[0])
            span = slice(len(self.sources), len(self.sources) + len(sources))
            self._digests[span], self._shapes[span] = chunk.digests, chunk.shapes
            if len(chunk.fingerprints):
                self._fingerprints[span] = chunk.fingerprints
            self._scales += chunk.scales
            self.sources += sources
            self.skipped += skipped
            if sources:
                yield sources, chunk.rows


def extract_all(
    sources: Sequence[Source], recipe: Recipe, pool: Pool, *, fingerprints: bool = False
) -> Extraction:
    """A finished pass that holds its rows. Its recipe has the range of any deep pictures among these."""
    rows = empty_rows(len(sources), recipe)
    extraction = Extraction(sources, recipe, pool, fingerprints=fingerprints)
    try:
        for _, some in extraction:
            end = len(extraction.sources)
            rows[end - len(some) : end] = some
    except RangeNeededError:
        return extract_all(
            sources, with_learnt_ranges(sources, recipe, pool), pool, fingerprints=fingerprints
        )
    extraction.rows, extraction.recipe = rows[: len(extraction.sources)], recipe.with_default_range()
    return extraction


def extract_stack(pictures: Array | Sequence[Array], recipe: Recipe, pool: Pool) -> Floats:
    """The rows of uint8 arrays of one shape, with no work in Python for each picture."""
    rows = empty_rows(len(pictures), recipe)
    step = max(1, _STACK_BYTES // max(pictures[0].size, recipe.length, recipe.least_resized_bytes // 3))

    def describe(start: int) -> None:
        rows[start : start + step] = recipe.describe(np.ascontiguousarray(pictures[start : start + step]))

    deque((pool if len(pictures) > step else Pool(1)).map(describe, range(0, len(pictures), step)), maxlen=0)
    return rows


def empty_rows(count: int, recipe: Recipe) -> Floats:
    """Room for so many rows, unless that would pass the limit on memory."""
    if 4 * count * recipe.length > MATRIX_BYTES:
        raise DataError(
            f"{count:,} pictures of {recipe.length:,} features each pass the limit of "
            f"{MATRIX_BYTES >> 30} GB in memory: use shorter features or fewer pictures"
        )
    return np.empty((count, recipe.length), np.float32)


def with_learnt_ranges(sources: Sequence[Source], recipe: Recipe, pool: Pool) -> Recipe:
    """The recipe with the bands and ranges of these pictures, which costs one more reading of them all."""
    return recipe.with_depth(surveyed_depth(sources, recipe.depth, pool, recipe.decoded_side))


def surveyed_depth(
    sources: Sequence[Source], depth: Depth, pool: Pool, least_side: int | None = None
) -> Depth:
    found = pool.map(partial(_surveys, depth, least_side), chunked(sources, _CHUNK_PICTURES, pool))
    depth = depth.surveyed([each for chunk in found for each in chunk])
    for kind, (low, high) in (depth.learnt or {}).items():
        log.info("Taking %.10g as black and %.10g as white in the %s pictures.", low, high, kind)
    if depth.scales:
        log.info("Reading %s, each with a range of its own.", listed_bands(depth.bands.names))
    return depth


def _surveys(depth: Depth, least_side: int | None, chunk: list[Source]) -> list[Survey]:
    found = []
    for source in chunk:
        with suppress(PictureError):  # Extraction names the fault.
            picture = depth.read(source, least_side)
            found.append(Survey.of(picture.pixels, picture.value_range, picture.bands, picture.missing))
    return found


def read_chunks(
    sources: Sequence[Source],
    read: Callable[[list[Source]], Any],
    pool: Pool,
    *,
    then: Callable[[Any], tuple[T, Faults]] | None = None,
    most: int = _CHUNK_PICTURES,
    title: str = "Reading pictures",
    pure: bool = False,
) -> Iterator[tuple[list[Source], list[Skipped], T]]:
    """Share pictures out in chunks of up to ``most``, and give each chunk's usable ones, skipped ones and value.

    ``read`` runs on the pool, and returns a value for the chunk's usable pictures and the `Faults` of the others.
    If ``then`` is given, it makes that pair of what ``read`` returned, on this process's threads.
    ``pure`` is as for `Pool.map`, of ``read``.
    """
    pool = Pool(1) if len(sources) == 1 and pool.executor is None else pool  # A thread would only delay it.
    progress = Progress(title, len(sources))
    chunks, originals = tee(chunked(sources, most, pool))
    results = pool.map(read, chunks, pure=pure)
    start = 0
    for (value, faults), sent in zip(
        pool.local.map(then, results) if then else results, originals, strict=True
    ):
        chunk = sources[start : start + len(sent)]
        start += len(chunk)
        progress.advance(len(chunk))
        usable = [each for index, each in enumerate(chunk) if index not in faults] if faults else list(chunk)
        yield usable, [Skipped(chunk[index].name, faults[index]) for index in sorted(faults)], value


def chunked(sources: Sequence[Source], most: int, pool: Pool) -> Iterator[list[Source]]:
    """Runs of pictures that are long enough to hide the cost of a task, and short enough to share out.

    The last ones are shorter, so that the workers finish together.
    """
    start, most = 0, min(most, _CHUNK_PICTURES)
    while start < len(sources):
        share = (len(sources) - start) // (2 * pool.size) if pool.size > 1 else most
        longest = min(most, max(share, min(len(sources) // (8 * pool.size), _LAST_CHUNK_PICTURES)))
        stop, end, stored = start, min(start + max(longest, 1), len(sources)), 0
        while stop < end and stored < _CHUNK_STORED_BYTES:
            # Asking for a size hands over the GIL, so a small file stands for the next few.
            size = _stored_bytes(sources[stop])
            count = min(end - stop, _SIZED_TOGETHER if 0 < size < _CHUNK_STORED_BYTES // 32 else 1)
            stop, stored = stop + count, stored + count * size
        chunk, start = sources[start:stop], stop
        yield list(chunk if pool.executor is None else map(with_absolute_path, chunk))


def are_whole(sources: Sequence[Source]) -> bool:
    """Whether none is a box of a large file, whose decoded pixels each process would keep in a cache of its own."""
    return all(map(is_read_whole, sources))


def with_absolute_path(source: Source) -> Source:
    """A source for a worker elsewhere, which has a working folder of its own."""
    return replace(source, content=source.content.absolute()) if isinstance(source.content, Path) else source


def _stored_bytes(source: Source) -> int:
    """Roughly the size of a picture's file or array."""
    if not isinstance(source.content, Path):
        return source.content.size
    if source.box:
        return abs((source.box[2] - source.box[0]) * (source.box[3] - source.box[1]))
    if source.stated_size:
        return abs(source.stated_size[0] * source.stated_size[1])
    try:
        return source.content.stat().st_size
    except (OSError, ValueError):  # Reading names the fault.
        return 0

"""Running a recipe over many pictures: in parallel, in order, and a few at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.limits import MATRIX_BYTES
from mottle._core.progress import Progress, log
from mottle.errors import DataError, PictureError
from mottle.features.batching import Transform, describe_sources
from mottle.features.copies import FINGERPRINT
from mottle.features.depth import Extremes, RangeNeededError, extremes, learn_ranges, unwidened
from mottle.features.recipe import Recipe
from mottle.images.decode import read_picture
from mottle.images.sources import Skipped, Source
from mottle.parallel import Pool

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

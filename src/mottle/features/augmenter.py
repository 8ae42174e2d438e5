"""The features of augmented copies of pictures, each computed once, when it is first asked for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.progress import Progress
from mottle.errors import PictureError
from mottle.features.extraction import are_whole, chunked
from mottle.features.recipe import Recipe
from mottle.features.spec import Block
from mottle.features.steps import Resize
from mottle.features.worker import describe_arrays
from mottle.imageops.augmentation import Amounts, Change, augmented
from mottle.images.sources import Source
from mottle.parallel import Pool

_PICTURES_PER_TASK = 16


class Copy(NamedTuple):
    """One augmented copy. With the seed, this settles its pixels."""

    original: int
    """An index into the augmenter's pictures."""

    number: int
    """It tells apart the copies of one original."""

    kinds: Change
    exact: bool = False
    """Whether any turn is by quarters, which need no interpolation."""


class Augmenter:
    """Describes copies of some pictures, which it reads again as a recipe does."""

    def __init__(self, sources: Sequence[Source], recipe: Recipe, pool: Pool, seed: int) -> None:
        self._sources, self._recipe, self._pool, self._seed = sources, recipe, pool, seed
        self._are_whole = are_whole(sources)
        self._known: defaultdict[Block, dict[Copy, Floats]] = defaultdict(dict)

    def rows(self, copies: Sequence[Copy], blocks: Sequence[Block]) -> tuple[Floats, Mask]:
        """The values of some blocks, side by side, for each copy that can be described; and which those are."""
        wanted = set(copies)
        lacking = {block: absent for block in blocks if (absent := wanted.difference(self._known[block]))}
        if lacking:
            self._describe(set().union(*lacking.values()), list(lacking))
        ends = np.cumsum([0, *(self._recipe.lengths[self._recipe.blocks.index(block)] for block in blocks)])
        rows = np.empty((len(copies), ends[-1]), np.float32)
        for block, start, stop in zip(blocks, ends, ends[1:], strict=False):
            if copies:
                rows[:, start:stop] = list(map(self._known[block].__getitem__, copies))
        usable = np.asarray(np.isfinite(rows).all(axis=1))
        return rows if usable.all() else rows[usable], usable

    def _describe(self, copies: set[Copy], blocks: list[Block]) -> None:
        recipe, ordered = self._recipe.only(blocks), sorted(copies)
        wanted = [list(some) for _, some in groupby(ordered, lambda copy: copy.original)]
        waiting = iter(wanted)
        chunks = chunked([self._sources[some[0].original] for some in wanted], _PICTURES_PER_TASK, self._pool)
        jobs = ([(source, next(waiting)) for source in chunk] for chunk in chunks)
        progress, parts = Progress("Augmenting pictures", len(ordered)), []
        for part in self._pool.map(partial(_describe_copies, recipe, self._seed), jobs, pure=self._are_whole):
            parts.append(part)
            progress.advance(len(part))
        rows = np.concatenate(parts)
        for block, span in zip(recipe.blocks, recipe.spans, strict=True):
            self._known[block].update(zip(ordered, rows[:, span], strict=True))


def working_pixels(source: Source, recipe: Recipe) -> tuple[Array, int]:
    """A picture on the recipe's scale, no larger than its features need, and its digest."""
    picture = recipe.read(source)
    pixels = recipe.depth.scaled(picture)
    if recipe.decoded_side:
        pixels = Resize(max_side=recipe.decoded_side).apply(pixels[None])[0]
    return pixels, picture.digest


def _describe_copies(recipe: Recipe, seed: int, jobs: list[tuple[Source, list[Copy]]]) -> Floats:
    """One worker's job. A copy that cannot be described, as when a turn takes it out of a crop, is NaN."""

    def changed() -> Iterator[Array | None]:
        for source, copies in jobs:
            try:
                pixels, digest = working_pixels(source, recipe)
            except PictureError:  # The file has changed since it was first read.
                yield from [None] * len(copies)
                continue
            for copy in copies:
                # The seed comes from the pixels, so a picture's copies do not depend on its name or place in the set.
                yield _changed(pixels, copy, np.random.default_rng([seed, digest, copy.number]))

    return describe_arrays(recipe, changed(), sum(len(copies) for _, copies in jobs))


def _changed(pixels: Array, copy: Copy, random: np.random.Generator) -> Array:
    return augmented(
        pixels, copy.kinds, random, Amounts(degrees=90 * int(random.integers(1, 4)) if copy.exact else None)
    )

"""The steps of a recipe that learn from training pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.limits import FEATURE_LENGTH
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.features.recipe import Recipe
from mottle.features.spec import Block, column_prefixes
from mottle.learning.batches import row_batches
from mottle.learning.transforms import Scaling, Transformer, moments
from mottle.parallel import Pool

_MOST_EMPHASIS = 4


@stored("encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a recipe's rows into the rows that a model learns from."""

    spans: Annotated[Integers, "blocks 2"]
    """The first column that each block reads, and the one after its last."""

    stages: tuple[tuple[Transformer, ...], ...]

    def __post_init__(self) -> None:
        require_between("the last column", self.spans.max(), 1, FEATURE_LENGTH)

    @classmethod
    def fit(
        cls,
        recipe: Recipe,
        rows: Floats,
        blocks: Sequence[Block] | None = None,
        using: Integers | None = None,
    ) -> "Encoder":
        """Fit some of a recipe's blocks (by default all) to some of its rows (by default all)."""
        blocks = blocks or recipe.blocks
        spans = _spans(recipe, blocks)
        chosen = slice(None) if using is None else using
        stages = (
            _fitted(block, rows[chosen, start:stop], len(recipe.planes_of(block))) if block.learns else ()
            for block, (start, stop) in zip(blocks, spans, strict=True)
        )
        return cls(spans, tuple(stages))

    def moved_to(self, recipe: Recipe) -> "Encoder":
        """The same steps, for the rows of a recipe that starts with these blocks."""
        return Encoder(_spans(recipe, recipe.blocks[: len(self.stages)]), self.stages)

    def split(self, encoded: Floats) -> list[Floats]:
        """Each block's columns of some encoded rows."""
        return [encoded[:, start:stop] for start, stop in pairwise([0, *self._ends.tolist()])]

    @cached_property
    def _ends(self) -> Integers:
        blank = np.zeros((1, self.spans.max()), np.float32)
        return np.cumsum([part.shape[1] for part in self._parts(blank, slice(None))])

    def _parts(self, rows: Floats, which: slice | Integers) -> list[Floats]:
        return [
            reduce(lambda part, stage: stage.apply(part), stages, rows[which, start:stop])
            for (start, stop), stages in zip(self.spans.tolist(), self.stages, strict=True)
        ]

    def apply(
        self,
        rows: Floats,
        using: Integers | None = None,
        *,
        overwrite: bool = False,
        pool: Pool | None = None,
    ) -> Floats:
        """Some of the rows, by default all, encoded a few at a time so that no large copy is made on the way.

        With ``overwrite``, the result takes the rows' own memory if every block keeps its columns.
        """
        shape = len(rows if using is None else using), self._ends[-1]
        fits = overwrite and using is None and shape == rows.shape and (self._ends == self.spans[:, 1]).all()
        if fits and not any(self.stages):
            return rows
        encoded = rows if fits else np.empty(shape, np.float32)

        def encode(batch: slice) -> None:
            parts = self._parts(rows, batch if using is None else using[batch])
            np.concatenate(parts, axis=1, out=encoded[batch])

        batches = row_batches(len(encoded), 4 * rows.shape[1])
        list(pool.local.map(encode, batches) if pool else map(encode, batches))
        return encoded

    def names(self, recipe: Recipe) -> list[str]:
        """A distinct name for each column that `apply` gives."""
        columns = []
        for index, (prefix, stages) in enumerate(
            zip(column_prefixes(recipe.blocks), self.stages, strict=True)
        ):
            names = recipe.value_names(index)
            for stage in stages:
                names = stage.names(names)
            columns += [f"{prefix}_{name}" for name in names]
        return columns


def _fitted(block: Block, rows: Floats, planes: int) -> tuple[Transformer, ...]:
    """A block's fitted steps. Over several bands, its weight is that of as many bands like the median one.

    Otherwise a difference that only one band shows would share the weight with the noise of all the others, and count
    no more than a block of nothing but noise.
    """
    stages = block.fit(rows)
    if planes == 1 or len(stages) != 1 or not block.postprocess.weight or not isinstance(stages[0], Scaling):
        return stages
    variances = np.sort(moments(rows)[1].reshape(planes, -1).sum(axis=1))
    usual = max(variances[(planes - 1) // 2], variances.mean() / _MOST_EMPHASIS)
    gain = np.sqrt(variances.mean() / usual) if usual else 1
    return (replace(stages[0], factor=stages[0].factor * np.float32(gain)),)


def _spans(recipe: Recipe, blocks: Sequence[Block]) -> Integers:
    spans = [recipe.span_of(block) for block in blocks]
    return np.array([(span.start, span.stop) for span in spans], np.int64)

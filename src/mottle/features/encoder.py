"""The steps of a recipe that learn from training pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.features.block import Block
from mottle.features.recipe import Recipe
from mottle.features.spec import column_prefixes
from mottle.learning.stages import Stage


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a recipe's rows into the rows that a model learns from."""

    spans: Annotated[Integers, "blocks 2"]
    """The first column that each block reads, and the one after its last."""

    stages: tuple[tuple[Stage, ...], ...]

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
            block.fit(rows[chosen, start:stop]) if block.learns else ()
            for block, (start, stop) in zip(blocks, spans, strict=True)
        )
        return cls(spans, tuple(stages))

    def moved_to(self, recipe: Recipe, blocks: Sequence[Block]) -> "Encoder":
        """The same steps, for the rows of another recipe that has these blocks."""
        return Encoder(_spans(recipe, blocks), self.stages)

    def apply(self, rows: Floats, using: Integers | None = None) -> Floats:
        parts = []
        for (start, stop), stages in zip(self.spans, self.stages, strict=True):
            part = rows[slice(None) if using is None else using, start:stop]
            for stage in stages:
                part = stage.apply(part)
            parts.append(part)
        return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts, axis=1)

    def names(self, blocks: Sequence[Block]) -> list[str]:
        """A distinct name for each column that `apply` gives."""
        columns = []
        for prefix, block, stages in zip(column_prefixes(blocks), blocks, self.stages, strict=True):
            names = block.names()
            for stage in stages:
                names = stage.names(names)
            columns += [f"{prefix}_{name}" for name in names]
        return columns


def _spans(recipe: Recipe, blocks: Sequence[Block]) -> Integers:
    spans = [recipe.spans[recipe.blocks.index(block)] for block in blocks]
    return np.array([(span.start, span.stop) for span in spans], np.int64)

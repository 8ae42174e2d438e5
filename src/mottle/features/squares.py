"""Texture energies of the squares into which a map's cells are cut, by which its boundaries are placed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Box
from mottle._core.threads import cached_property
from mottle.descriptors.pooling import Cells
from mottle.descriptors.texture_energy import BLOCK, TextureEnergy, pool_blocks
from mottle.features.band_blocks import TEXTURE_PLANES
from mottle.features.recipe import Lighting, Recipe
from mottle.features.spec import Block, parse_spec
from mottle.features.steps import Postprocess, Preprocess
from mottle.features.tiles import CellGrid, preprocessed

_SQUARES_A_CELL = 4
_LEAST_SIDE = 3


def square_side(cell: int, stride: int) -> int:
    """The divisor of a stride that is nearest to a quarter of the cell, or to a block if that is more.

    >>> square_side(16, 16), square_side(16, 8), square_side(64, 64), square_side(10, 10), square_side(16, 2)
    (4, 4, 16, 5, 2)
    """
    wanted = max(BLOCK, cell / _SQUARES_A_CELL)
    sides = [side for side in range(_LEAST_SIDE, stride) if stride % side == 0]
    return min([*sides, stride], key=lambda side: max(side / wanted, wanted / side))


def square_means(pixels: Array, side: int) -> Array:
    """The mean of uint8 pixels in each square. A square that the border cuts short repeats its last pixels."""
    height, width = pixels.shape[:2]
    whole = cv2.copyMakeBorder(pixels, 0, -height % side, 0, -width % side, cv2.BORDER_REPLICATE)
    return np.asarray(
        cv2.resize(whole, (-(-width // side), -(-height // side)), interpolation=cv2.INTER_AREA)
    )


@dataclass(frozen=True)
class SquareFeatures:
    """A recipe of one block of texture energies, and how its values are pooled in squares of ``side`` pixels."""

    recipe: Recipe
    side: int

    def __post_init__(self) -> None:
        if len(self.recipe.blocks) > 1 or not isinstance(self.recipe.blocks[0].descriptor, TextureEnergy):
            raise ValueError("its boundaries are not placed by texture energies")

    @staticmethod
    def block_for(blocks: Sequence[Block], bands: int) -> Block:
        """The cells' own texture energies, or else ones that see the colour and the light that they see."""
        for block in blocks:
            if isinstance(block.descriptor, TextureEnergy):
                return replace(block, postprocess=Postprocess())
        in_color = any(block.color for block in blocks) and bands <= TEXTURE_PLANES
        light = next(filter(None, (block.preprocess.light for block in blocks)), None)
        (usual,) = parse_spec(TextureEnergy.name + ":directions=0" * bool(bands))
        return replace(usual, preprocess=Preprocess("color" if in_color else "gray", light))

    @cached_property
    def _descriptor(self) -> TextureEnergy:
        descriptor = self.recipe.blocks[0].descriptor
        assert isinstance(descriptor, TextureEnergy)
        return descriptor

    @cached_property
    def sharp(self) -> Mask:
        """Which of the recipe's values a square has."""
        return np.tile(self._descriptor.sharp, self.recipe.length // self._descriptor.length)

    def planes(self, pixels: Array, lighting: Lighting, weights: Floats | None = None) -> Floats:
        """The recipe's values in each block of some scaled pixels, or only their sums under (sums, values) weights."""
        ((_, stack),) = preprocessed(self.recipe, pixels, lighting)
        if weights is None:
            return np.concatenate([self._descriptor.planes(plane) for plane in stack])
        first, *others = zip(stack, weights.reshape(len(weights), len(stack), -1).swapaxes(0, 1), strict=True)
        total = self._descriptor.planes(*first)
        for each in others:
            total += self._descriptor.planes(*each)
        return total

    def in_squares(self, planes: Floats, grid: CellGrid, tile: Box, region: Box) -> Floats:
        """A ``region``'s planes in those of a tile's squares that lie in the picture: (values, rows, columns)."""
        top, left, bottom, right = grid.squares(tile).edges
        if self.side == BLOCK:
            rows = slice((top - region.top) // BLOCK, -((region.top - bottom) // BLOCK))
            return planes[:, rows, (left - region.left) // BLOCK : -((region.left - right) // BLOCK)]
        spans = (
            np.minimum(np.arange(start, stop, self.side)[:, None] + [0, self.side], stop) - origin
            for start, stop, origin in ((top, bottom, region.top), (left, right, region.left))
        )
        return pool_blocks(planes, Cells(*spans))

    def in_cells(self, planes: Floats, grid: CellGrid, tile: Box, region: Box) -> Floats:
        """The same in the tile's cells."""
        rows, columns = grid.spans(tile)
        return pool_blocks(planes, Cells(rows - region.top, columns - region.left))

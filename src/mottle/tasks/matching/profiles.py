"""A short curve for each picture, which a report can lay over a reference's."""

import numpy as np

from mottle._core.arrays import Floats
from mottle.descriptors.base import MapDescriptor
from mottle.features.recipe import Recipe

_MOST_POINTS = 128


def profiles(recipe: Recipe, rows: Floats) -> Floats:
    """The first block's values, averaged over its cells, and over neighbouring bins if there are many.

    >>> profiles(Recipe.of("classic-lbp+hog"), np.ones((2, 900), np.float32)).shape
    (2, 64)
    """
    block = recipe.blocks[0]
    bins = block.descriptor.length if isinstance(block.descriptor, MapDescriptor) else block.length
    values = rows[:, recipe.spans[0]].reshape(len(rows), -1, bins).mean(axis=1)
    starts = np.arange(0, bins, -(-bins // _MOST_POINTS))
    return np.asarray(np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=bins), np.float32)

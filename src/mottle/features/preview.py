"""Pictures, and what descriptors see in them, for people to look at."""

from math import ceil, sqrt
from weakref import WeakKeyDictionary

import numpy as np

from mottle._core.arrays import Array
from mottle.features.band_blocks import TEXTURE_PLANES
from mottle.features.recipe import Recipe
from mottle.imageops.resize import resized
from mottle.images.sources import Source

THUMBNAIL_SIDE = 112
_COSTLY_PIXELS = 2**20
_MOST_KEPT = 2000
_kept: WeakKeyDictionary[Source, Array] = WeakKeyDictionary()


def keep_thumbnail(source: Source, recipe: Recipe, pixels: Array, scale: float) -> None:
    """Spare a report from decoding a large photo again. The thumbnail lives as long as its source."""
    if pixels.shape[0] * pixels.shape[1] >= _COSTLY_PIXELS * scale**2 and len(_kept) < _MOST_KEPT:
        _kept[source] = _shrunk(pixels, recipe, THUMBNAIL_SIDE)


def display_pixels(source: Source, recipe: Recipe, side: int) -> Array:
    """The picture as uint8, shrunk until its longer side is at most ``side``."""
    if side == THUMBNAIL_SIDE and source in _kept:
        return _kept[source]
    depth = recipe.depth.with_default_range()
    return _shrunk(depth.scaled(depth.read(source, side)), recipe, side)


def _shrunk(pixels: Array, recipe: Recipe, side: int) -> Array:
    factor = min(1.0, side / max(pixels.shape[:2]))
    return recipe.depth.display(
        resized(pixels, (max(1, round(pixels.shape[0] * factor)), max(1, round(pixels.shape[1] * factor))))
    )


def descriptor_views(source: Source, recipe: Recipe, most: int | None = None) -> list[tuple[str, Array]]:
    """The spec and the picture of each block, or of the first ``most``. Bands are laid side by side."""
    recipe = recipe.with_default_range()
    pixels = recipe.depth.scaled(recipe.read(source))

    def view(index: int, stack: Array) -> Array:
        if recipe.bands and stack.ndim == 4:
            return recipe.depth.display(stack[0])
        shown = stack[:: -(-len(stack) // TEXTURE_PLANES)]
        return _montage([recipe.applied[index].descriptor.visualize(plane) for plane in shown])

    views = {
        index: (recipe.blocks[index].text(), view(index, stack))
        for size, sized in zip(recipe.blocks_by_size, recipe.resize(pixels[None]), strict=True)
        for index, stack in recipe.preprocess(size, sized)
        if most is None or index < most
    }
    return [views[index] for index in sorted(views)]


def _montage(views: list[Array]) -> Array:
    """Pictures of one shape in reading order, in about a square."""
    columns = ceil(sqrt(len(views)))
    views = views + [np.full_like(views[0], 255)] * (-len(views) % columns)
    return np.vstack([np.hstack(views[start : start + columns]) for start in range(0, len(views), columns)])

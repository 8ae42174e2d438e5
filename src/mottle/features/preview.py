"""Pictures, and what descriptors see in them, for people to look at."""

from weakref import WeakKeyDictionary

from mottle._core.arrays import Array
from mottle.features.recipe import Recipe
from mottle.imageops.color import as_bytes
from mottle.imageops.resize import resized
from mottle.images.decode import read_picture
from mottle.images.sources import Source

THUMBNAIL_SIDE = 112
_COSTLY_PIXELS = 2**20
_MOST_KEPT = 2000
_kept: WeakKeyDictionary[Source, Array] = WeakKeyDictionary()


def keep_thumbnail(source: Source, pixels: Array, scale: float) -> None:
    """Spare a report from decoding a large photo again. The thumbnail lives as long as its source."""
    if pixels.shape[0] * pixels.shape[1] >= _COSTLY_PIXELS * scale**2 and len(_kept) < _MOST_KEPT:
        _kept[source] = _shrunk(pixels, THUMBNAIL_SIDE)


def display_pixels(source: Source, recipe: Recipe, side: int) -> Array:
    """The picture as uint8, shrunk until its longer side is at most ``side``."""
    if side == THUMBNAIL_SIDE and source in _kept:
        return _kept[source]
    return _shrunk(recipe.depth.with_default_range().scaled(read_picture(source, least_side=side)), side)


def _shrunk(pixels: Array, side: int) -> Array:
    factor = min(1.0, side / max(pixels.shape[:2]))
    return as_bytes(
        resized(pixels, (max(1, round(pixels.shape[0] * factor)), max(1, round(pixels.shape[1] * factor))))
    )


def descriptor_views(source: Source, recipe: Recipe, most: int | None = None) -> list[tuple[str, Array]]:
    """The spec and the picture of each block, or of the first ``most``."""
    pixels = recipe.depth.with_default_range().scaled(read_picture(source, least_side=recipe.decoded_side))
    views = {
        index: (recipe.blocks[index].text(), recipe.blocks[index].descriptor.visualize(stack[0]))
        for size, sized in zip(recipe.blocks_by_size, recipe.resize(pixels[None]), strict=True)
        for index, stack in recipe.preprocess(size, sized)
        if most is None or index < most
    }
    return [views[index] for index in sorted(views)]

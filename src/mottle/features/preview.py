"""Pictures, and what descriptors see in them, for people to look at."""

import numpy as np

from mottle.arrays import Array
from mottle.descriptors.resizing import resized
from mottle.features.recipe import Recipe
from mottle.features.spec import block_text
from mottle.images.decode import read_picture
from mottle.images.sources import Source


def display_pixels(source: Source, recipe: Recipe, side: int) -> Array:
    """The picture as uint8, shrunk until its longer side is at most ``side``."""
    pixels = recipe.depth.settled().scaled(read_picture(source, least_side=side))
    factor = min(1.0, side / max(pixels.shape[:2]))
    small = resized(
        pixels, (max(1, round(pixels.shape[0] * factor)), max(1, round(pixels.shape[1] * factor)))
    )
    return small if small.dtype == np.uint8 else np.rint(small * 255).astype(np.uint8)


def descriptor_views(source: Source, recipe: Recipe, most: int | None = None) -> list[tuple[str, Array]]:
    """The spec and the picture of each block, or of the first ``most``."""
    pixels = recipe.depth.settled().scaled(read_picture(source, least_side=recipe.decoded_side))
    views = {
        index: (block_text(recipe.blocks[index]), recipe.blocks[index].descriptor.picture(stack[0]))
        for view, frames in zip(recipe.views, recipe.framed(pixels[None]), strict=True)
        for index, stack in recipe.toned(view, frames)
        if most is None or index < most
    }
    return [views[index] for index in sorted(views)]

"""What the plain functions share: a `MapDescriptor` applied to one picture of a user's."""

from numpy.typing import ArrayLike

from mottle._core.arguments import Sides
from mottle._core.arrays import Floats, Range
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import chosen_cells
from mottle.descriptors.pooling import count_pixels
from mottle.errors import PictureError
from mottle.imageops.checks import checked_mask, unit_stack


def describe_image(
    descriptor: MapDescriptor,
    image: ArrayLike,
    value_range: Range | None,
    mask: ArrayLike | None,
    grid: Sides | None = None,
    cell: Sides | None = None,
    stride: Sides | None = None,
) -> Floats:
    """Features of shape (length,), or (cell rows, cell columns, length). It is an error if no pixel counts."""
    stack = unit_stack(image, colour=descriptor.colour, value_range=value_range)
    shape, reach = stack.shape[1:3], descriptor.reach
    region, cells = checked_mask(mask, shape), chosen_cells(shape, grid, cell, stride)
    values = descriptor.describe(stack, cells, region)
    # A black picture may give zeros too, so they only prompt the count.
    if (reach or region is not None) and not values.any():
        inside = None if region is None else descriptor.inside(region)
        if not count_pixels(shape, cells, inside, margin=reach).any():
            raise nothing_to_count(shape, reach, masked=region is not None)
    return values.ravel() if grid is None and cell is None else values.reshape(values.shape[1:])


def nothing_to_count(shape: tuple[int, ...], reach: int, *, masked: bool) -> PictureError:
    """The error for a picture in which no pixel's neighbourhood fits."""
    side = 2 * reach + 1
    return PictureError(
        f"nothing to count: no pixel of the {shape[1]}×{shape[0]} image has its whole "
        f"{side}×{side} neighbourhood inside the {'image and the mask' if masked else 'image'}; "
        "use a smaller radius or window, or a larger region"
    )

"""LBP as plain functions of a user's image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import Sides, checked_switch, listed, remembered
from mottle._core.arrays import Array, Integers
from mottle.descriptors.cells import chosen_cells
from mottle.descriptors.lbp.mappings import Labelling, Mapping, make_labelling
from mottle.descriptors.lbp.maps import histogram_labelling, histograms, reflected_labels
from mottle.descriptors.lbp.ring import Neighborhood, Ring, make_ring
from mottle.descriptors.single import nothing_to_count
from mottle.errors import OptionError
from mottle.imageops.checks import checked_mask, grey_image


def lbp(
    image: ArrayLike,
    points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: Mapping = "raw",
    *,
    neighborhood: Neighborhood = "circle",
    bins: int | None = None,
) -> Integers:
    """Each pixel's local binary pattern, in the smallest unsigned type that holds the codes.

    Sample i lies ``radius`` pixels from the centre at the angle 2πi/``points``, starting east and going
    anticlockwise, and is interpolated bilinearly. Bit i is set when the sample is at least the centre; ties
    are decided exactly. The image is mirrored about its outermost pixels. After Ojala, Pietikäinen and
    Mäenpää (2002), with scikit-image's order of samples and labels.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: Samples on the ring.
        radius: In pixels; may be fractional. If this or ``points`` is a sequence, each is a scale.
        mapping: "raw" codes, "ri" (the smallest rotation), "u2" (a label for each uniform pattern and one
            for the rest) or "riu2" (the ones in a uniform pattern, and ``points + 1`` for the rest).
        neighborhood: "square" takes the 3×3 neighbours themselves in place of a circle.
        bins: Give the number of the label's bin, among this many equal ranges of labels.

    Returns:
        (height, width), or (scales, height, width) if a sequence was given.

    >>> image = [[9, 9, 9], [1, 5, 5], [1, 1, 1]]
    >>> print(lbp(image)[1, 1], lbp(image, mapping="riu2")[1, 1])
    15 4
    """
    scales, several = _scales(points, radius, mapping, neighborhood, bins)
    pixels = grey_image(image)
    if several:
        return np.stack([reflected_labels(pixels, *scale) for scale in scales])
    return reflected_labels(pixels, *scales[0])


def lbp_histogram(
    image: ArrayLike,
    points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: Mapping = "raw",
    *,
    neighborhood: Neighborhood = "circle",
    bins: int | None = None,
    mask: ArrayLike | None = None,
    grid: Sides | None = None,
    cell: Sides | None = None,
    stride: Sides | None = None,
    normalize: bool = True,
) -> Array:
    """Histograms of `lbp`'s labels, with a bin for every label whether or not it occurs.

    Only pixels whose whole ring is inside the image and the mask are counted. Codes come first and cells
    second, so a ring may cross from one cell into the next. Sizes are one number, or (rows, columns).

    Args:
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells.
        cell: Or slide a cell of this many pixels from the top left, keeping whole cells only.
        stride: Pixels between sliding cells; by default they touch.
        normalize: Give float32 shares that sum to 1 for each cell and scale, or else int64 counts.
            A cell in which nothing counts is all zero.

    Returns:
        (bins,), or (cell rows, cell columns, bins) with ``grid`` or ``cell``. Scales are joined along bins.

    >>> lbp_histogram(np.full((4, 5), 7), mapping="riu2", normalize=False).tolist()
    [0, 0, 0, 0, 0, 0, 0, 0, 6, 0]
    """
    pixels = grey_image(image)
    region = checked_mask(mask, pixels.shape)
    cells = chosen_cells(pixels.shape, grid, cell, stride)
    scales = []
    for ring, labels in _scales(points, radius, mapping, neighborhood, bins)[0]:
        labelling = histogram_labelling(labels)
        inside = None if region is None else ring.inside(region)
        counts = histograms(
            pixels[None], ring, labelling, cells, inside, checked_switch("normalize", normalize)
        )[0]
        if not counts.any():
            raise nothing_to_count(pixels.shape, ring.reach, masked=region is not None)
        scales.append(counts)
    joined = scales[0] if len(scales) == 1 else np.concatenate(scales, axis=-1)
    return np.asarray(joined[0, 0] if grid is None and cell is None else joined)


@remembered
def _scales(
    points: Any, radius: Any, mapping: Mapping, neighborhood: Neighborhood, bins: int | None
) -> tuple[list[tuple[Ring, Labelling]], bool]:
    """Each scale's ring and labelling, and whether scales were given as a sequence."""
    counts, radii = listed(points), listed(radius)
    if len(counts) == 1:
        counts *= len(radii)
    elif len(radii) == 1:
        radii *= len(counts)
    if not counts or len(counts) != len(radii):
        raise OptionError(
            f"points={points} and radius={radius} do not pair up: give one of each for every scale"
        )
    rings = [make_ring(count, size, neighborhood) for count, size in zip(counts, radii, strict=True)]
    several = not (np.isscalar(points) and np.isscalar(radius))
    return [(ring, make_labelling(ring.points, mapping, bins)) for ring in rings], several

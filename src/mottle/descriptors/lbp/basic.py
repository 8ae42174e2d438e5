"""Local binary patterns: the descriptor, its plain functions, and the label maps that its relatives build on.

A picture passes through three steps, in pieces that fit the cache: `sampling` compares samples with their centre,
`mappings` turns the bits into labels, and `pooling` counts the labels in cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import IntOrPair, as_list, cache_by_options, checked_switch
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.descriptors.base import MapDescriptor, nothing_to_count
from mottle.descriptors.lbp.mappings import MappingName, PatternMapper, make_mapper
from mottle.descriptors.lbp.sampling import Ring, RingShape, comparable, make_ring, make_sampler, ring_bits
from mottle.descriptors.lbp.uint8_signs import group_mirrored_samples, unit_circle_bits
from mottle.descriptors.pooling import Cells, chosen_cells, count_labels
from mottle.errors import OptionError
from mottle.imageops.checks import checked_mask, gray_image, kernel_ready
from mottle.imageops.color import draw_labels

_PIECE = 2**18
"""Bytes handed from one kernel to the next."""

_MOST_BUFFERED = 2**22
"""Bytes of interpolated samples that `MirroredSamples` may hold."""


@dataclass(frozen=True)
class LBP(MapDescriptor):
    """Local binary patterns: which samples on a ring are at least as bright as its centre.

    >>> LBP(points=4).names()
    ['0', '1', '2', '3', '4', 'nonuniform']
    """

    name: ClassVar[str] = "lbp"

    points: int = 8
    radius: float = 1.0
    mapping: MappingName = "riu2"
    neighborhood: RingShape = "circle"
    bins: int | None = None

    def check(self) -> None:
        _ = self._mapper  # Making it checks every option.

    @property
    def _ring(self) -> Ring:
        return make_ring(self.points, self.radius, self.neighborhood)

    @property
    def _mapper(self) -> PatternMapper:
        return histogram_mapper(make_mapper(self._ring.points, self.mapping, self.bins))

    @property
    def reach(self) -> int:
        return self._ring.reach

    @property
    def length(self) -> int:
        return self.bins or self._mapper.label_count

    def names(self) -> list[str]:
        if self.length < self._mapper.label_count:
            return [f"bin{number}" for number in range(self.length)]
        names = [str(label) for label in self._mapper.labels().tolist()]
        return [*names[:-1], "nonuniform"] if self.mapping in ("u2", "riu2") else names

    def inside(self, mask: Mask) -> Mask:
        return self._ring.inside(mask)

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        ring = self._ring
        return _histograms(stack, ring, self._mapper, cells, None if mask is None else ring.inside(mask))

    def visualize(self, image: Array) -> Array:
        return draw_labels([_reflected_labels(image, self._ring, self._mapper)], [self.length])


def lbp(
    image: ArrayLike,
    points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: MappingName = "raw",
    *,
    neighborhood: RingShape = "circle",
    bins: int | None = None,
) -> Integers:
    """Each pixel's local binary pattern.

    Sample i lies `radius` pixels from the centre at the angle 2πi/`points`, starting east and going
    anticlockwise, and is interpolated bilinearly. Bit i is set when the sample is at least the centre; ties
    are decided exactly. The image is mirrored about its outermost pixels. After Ojala, Pietikäinen and
    Mäenpää (2002), with scikit-image's order of samples and labels.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring. A sequence gives one scale each.
        radius: The ring's radius in pixels; may be fractional. A sequence gives one scale each.
        mapping: "raw" codes, "ri" (the smallest rotation), "u2" (a label for each uniform pattern and one for
            the rest) or "riu2" (the ones in a uniform pattern, and `points + 1` for the rest).
        neighborhood: "circle", or "square" for the 3×3 neighbours themselves.
        bins: Merge the labels into this many equal ranges, and give the range's number.

    Returns:
        Labels of shape (height, width), or (scales, height, width) if a sequence was given, in the smallest
        unsigned type that holds them.

    Examples:
        >>> image = [[9, 9, 9], [1, 5, 5], [1, 1, 1]]
        >>> print(lbp(image)[1, 1], lbp(image, mapping="riu2")[1, 1])
        15 4
    """
    scales, several = _scales(points, radius, mapping, neighborhood, bins)
    pixels = gray_image(image)
    if several:
        return np.stack([_reflected_labels(pixels, *scale) for scale in scales])
    return _reflected_labels(pixels, *scales[0])


def lbp_histogram(
    image: ArrayLike,
    points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: MappingName = "raw",
    *,
    neighborhood: RingShape = "circle",
    bins: int | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
    normalize: bool = True,
) -> Array:
    """The histogram of `lbp`'s labels, with a bin for every label whether or not it occurs.

    Only pixels whose whole ring is inside the image and the mask count. Labels are computed before the image
    is divided, so a ring may cross from one cell into the next.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring. A sequence gives one scale each.
        radius: The ring's radius in pixels; may be fractional. A sequence gives one scale each.
        mapping: How a pattern becomes a label: "raw", "ri", "u2" or "riu2", as in `lbp`.
        neighborhood: "circle", or "square" for the 3×3 neighbours themselves.
        bins: Merge the labels into this many equal ranges.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.
        normalize: Give shares that sum to 1 for each cell and scale, or else counts.

    Returns:
        float32 of shape (bins,), or (cell rows, cell columns, bins) with `grid` or `cell`. Scales are joined
        along the bins. Without `normalize`, the type is int64. A cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole ring is inside the image and the mask.

    Examples:
        >>> lbp_histogram(np.full((4, 5), 7), mapping="riu2", normalize=False).tolist()
        [0, 0, 0, 0, 0, 0, 0, 0, 6, 0]
    """
    pixels = gray_image(image)
    region = checked_mask(mask, pixels.shape)
    cells = chosen_cells(pixels.shape, grid, cell, stride)
    scales = []
    for ring, labels in _scales(points, radius, mapping, neighborhood, bins)[0]:
        mapper = histogram_mapper(labels)
        inside = None if region is None else ring.inside(region)
        counts = _histograms(
            pixels[None], ring, mapper, cells, inside, checked_switch("normalize", normalize)
        )[0]
        if not counts.any():
            raise nothing_to_count(pixels.shape, ring.reach, masked=region is not None)
        scales.append(counts)
    joined = scales[0] if len(scales) == 1 else np.concatenate(scales, axis=-1)
    return np.asarray(joined[0, 0] if grid is None and cell is None else joined)


@cache_by_options
def _scales(
    points: Any, radius: Any, mapping: MappingName, neighborhood: RingShape, bins: int | None
) -> tuple[list[tuple[Ring, PatternMapper]], bool]:
    """Each scale's ring and mapper, and whether scales were given as a sequence."""
    counts, radii = as_list(points), as_list(radius)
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
    return [(ring, make_mapper(ring.points, mapping, bins)) for ring in rings], several


def inner_labels(pixels: Array, ring: Ring, mapper: PatternMapper) -> Integers:
    """Labels for a picture or stack. Those within the ring's reach of a border are undefined."""
    shape = pixels.shape
    fill = sign_kernel(ring, shape[-1], pixels.dtype)
    labels = np.empty(shape, mapper.dtype)
    run, flat = comparable(pixels).ravel(), labels.ravel()
    border = ring.reach * (shape[-1] + 1)
    end = len(run) - border
    if mapper.is_first_plane and border < end:
        fill(run, border, flat[None, border:end])
        return labels
    plane_count, step = (ring.points + 7) // 8, _run_length(ring)
    for start in range(border, end, step):
        out = flat[start : min(start + step, end)]
        planes = np.empty((plane_count, len(out)), np.uint8)
        fill(run, start, planes)
        mapper.apply(planes, out)
    return labels


def _reflected_labels(image: Array, ring: Ring, mapper: PatternMapper) -> Integers:
    """Labels for every pixel of a picture, mirrored about its outermost pixels."""
    reach = ring.reach
    height, width = image.shape
    step = max(_PIECE // (width * image.itemsize), 4 * reach)
    if height <= step:
        return inner_labels(_reflect(image, reach, reach, reach), ring, mapper)[
            reach:-reach, reach:-reach
        ].copy()
    labels = np.empty((height, width), mapper.dtype)
    for top in range(0, height, step):
        above, below = reach - top, top + step + reach - height
        band = image[max(-above, 0) : top + step + reach]
        padded = _reflect(band, max(above, 0), min(max(below, 0), reach), reach)
        labels[top : top + step] = inner_labels(padded, ring, mapper)[reach:-reach, reach:-reach]
    return labels


def _reflect(band: Array, above: int, below: int, beside: int) -> Array:
    # NumPy's padding alone takes longer than a small picture's codes, but OpenCV lacks some types.
    if band.dtype.char in "BHfd":
        return cv2.copyMakeBorder(band, above, below, beside, beside, cv2.BORDER_REFLECT_101)
    return np.pad(band, ((above, below), (beside, beside)), mode="reflect")


def histogram_mapper(mapper: PatternMapper) -> PatternMapper:
    """The mapper whose results are a histogram's bin numbers."""
    bins = mapper.bins or mapper.label_count
    if bins > limits.FEATURE_LENGTH:
        raise OptionError(
            f"points={mapper.points} with mapping {mapper.mapping} gives {bins:,} bins, and the limit is "
            f"{limits.FEATURE_LENGTH:,}: use fewer points or bins, or mapping riu2"
        )
    return make_mapper(mapper.points, mapper.mapping, bins)


def _histograms(
    stack: Array, ring: Ring, mapper: PatternMapper, cells: Cells, inside: Mask | None, normalize: bool = True
) -> Array:
    """Histograms of shape (n, cell rows, cell columns, bins). `inside` comes from `Ring.inside`."""
    bins = mapper.bins or mapper.code_range
    out = np.empty((len(stack), *cells.shape, bins), np.float32 if normalize else np.int64)
    step = max(1, _PIECE // (stack.shape[1] * stack.shape[2]))
    for first in range(0, len(stack), step):
        piece = slice(first, first + step)
        labels = inner_labels(kernel_ready(stack[piece]), ring, mapper)
        count_labels(labels, bins, cells, inside, margin=ring.reach, normalize=normalize, out=out[piece])
    return out


@lru_cache(maxsize=256)
def sign_kernel(ring: Ring, width: int, dtype: np.dtype[Any]) -> Callable[[Array, int, Array], None]:
    """The quickest `fill(pixels, start, planes)` for a ring, given a flat run of `comparable` pixels.

    It sets bit `i % 8` of `planes[i // 8, x]` where sample i is at least the centre `pixels[start + x]`.
    """
    sampler = make_sampler(ring, width, dtype)
    if (dtype.itemsize <= 2 or dtype.kind == "f") and np.array_equal(ring.weights, make_ring(8, 1).weights):
        return partial(unit_circle_bits, width, sampler.weights)
    # Sharing pays only while the rows beyond a run are few, and many points make runs short.
    if dtype.itemsize == 1 and ring.points % 2 == 0 and 2 * sampler.border < _run_length(ring):
        mirrored = group_mirrored_samples(ring, sampler, width)
        if mirrored.buffer_bytes <= _MOST_BUFFERED:
            return mirrored.bits
    return partial(ring_bits, sampler.steps, sampler.weights)


def _run_length(ring: Ring) -> int:
    return _PIECE // ((ring.points + 7) // 8)

"""Label maps and histograms of checked pixels: sampling, mapping and pooling, in pieces that fit the cache."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array, Integers, Mask
from mottle.descriptors.cells import Cells
from mottle.descriptors.lbp.mappings import Labelling, make_labelling
from mottle.descriptors.lbp.mirrors import BLOCK, make_mirrors
from mottle.descriptors.lbp.ring import Ring, make_ring
from mottle.descriptors.lbp.sampling import comparable, make_sampler, ring_bits
from mottle.descriptors.lbp.unit_circle import unit_circle_bits
from mottle.descriptors.pooling import count_labels
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_ready

_PIECE = 2**18
"""Bytes handed from one kernel to the next."""


@lru_cache(maxsize=256)
def sign_kernel(ring: Ring, width: int, dtype: np.dtype[Any]) -> Callable[[Array, int, Array], None]:
    """The quickest ``fill(pixels, start, planes)`` for a ring, given a flat run of `comparable` pixels.

    It sets bit ``i % 8`` of ``planes[i // 8, x]`` where sample i is at least the centre ``pixels[start + x]``.
    """
    sampler = make_sampler(ring, width, dtype)
    if (dtype.itemsize <= 2 or dtype.kind == "f") and np.array_equal(ring.weights, make_ring(8, 1).weights):
        return partial(unit_circle_bits, width, sampler.weights)
    # Sharing pays only while the rows beyond a run are few, and many points make runs short.
    if (
        dtype.itemsize == 1
        and ring.points % 2 == 0
        and 4 * sampler.border < min(BLOCK, 2 * _run_length(ring))
    ):
        return make_mirrors(ring, sampler, width).bits
    return partial(ring_bits, sampler.steps, sampler.weights)


def _run_length(ring: Ring) -> int:
    return _PIECE // ((ring.points + 7) // 8)


def inner_labels(pixels: Array, ring: Ring, labelling: Labelling) -> Integers:
    """Labels for a picture or stack. Those within the ring's reach of a border mean nothing."""
    shape = pixels.shape
    fill = sign_kernel(ring, shape[-1], pixels.dtype)
    labels = np.empty(shape, labelling.dtype)
    run, flat = comparable(pixels).ravel(), labels.ravel()
    border = ring.reach * (shape[-1] + 1)
    end = len(run) - border
    if labelling.is_first_plane and border < end:
        fill(run, border, flat[None, border:end])
        return labels
    plane_count, step = (ring.points + 7) // 8, _run_length(ring)
    for start in range(border, end, step):
        out = flat[start : min(start + step, end)]
        planes = np.empty((plane_count, len(out)), np.uint8)
        fill(run, start, planes)
        labelling.apply(planes, out)
    return labels


def reflected_labels(image: Array, ring: Ring, labelling: Labelling) -> Integers:
    """Labels for every pixel of a picture, mirrored about its outermost pixels."""
    reach = ring.reach
    height, width = image.shape
    step = max(_PIECE // (width * image.itemsize), 4 * reach)
    if height <= step:
        return inner_labels(_reflect(image, reach, reach, reach), ring, labelling)[
            reach:-reach, reach:-reach
        ].copy()
    labels = np.empty((height, width), labelling.dtype)
    for top in range(0, height, step):
        above, below = reach - top, top + step + reach - height
        band = image[max(-above, 0) : top + step + reach]
        padded = _reflect(band, max(above, 0), min(max(below, 0), reach), reach)
        labels[top : top + step] = inner_labels(padded, ring, labelling)[reach:-reach, reach:-reach]
    return labels


def _reflect(band: Array, above: int, below: int, beside: int) -> Array:
    # NumPy's padding alone takes longer than a small picture's codes, but OpenCV lacks some types.
    if band.dtype.char in "BHfd":
        return cv2.copyMakeBorder(band, above, below, beside, beside, cv2.BORDER_REFLECT_101)
    return np.pad(band, ((above, below), (beside, beside)), mode="reflect")


def histogram_labelling(labelling: Labelling) -> Labelling:
    """The labelling whose results are a histogram's bin numbers."""
    bins = labelling.bins or labelling.label_count
    if bins > limits.FEATURE_LENGTH:
        raise OptionError(
            f"points={labelling.points} with mapping {labelling.mapping} gives {bins:,} bins, and the limit is "
            f"{limits.FEATURE_LENGTH:,}: use fewer points or bins, or mapping riu2"
        )
    return make_labelling(labelling.points, labelling.mapping, bins)


def histograms(
    stack: Array, ring: Ring, labelling: Labelling, cells: Cells, inside: Mask | None, normalize: bool = True
) -> Array:
    """Histograms of shape (n, cell rows, cell columns, bins). ``inside`` comes from `Ring.inside`."""
    bins = labelling.bins or labelling.code_range
    out = np.empty((len(stack), *cells.shape, bins), np.float32 if normalize else np.int64)
    step = max(1, _PIECE // (stack.shape[1] * stack.shape[2]))
    for first in range(0, len(stack), step):
        piece = slice(first, first + step)
        labels = inner_labels(kernel_ready(stack[piece]), ring, labelling)
        count_labels(labels, bins, cells, inside, margin=ring.reach, normalize=normalize, out=out[piece])
    return out

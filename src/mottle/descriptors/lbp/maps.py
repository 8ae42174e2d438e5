"""Label maps and histograms of checked pixels: sampling, mapping and pooling, in pieces that fit the cache."""

import cv2
import numpy as np

from mottle import limits
from mottle.arrays import Array, Integers, Mask
from mottle.descriptors.cells import Cells
from mottle.descriptors.lbp.mappings import Labelling, make_labelling
from mottle.descriptors.lbp.ring import Ring
from mottle.descriptors.lbp.sampling import comparable, make_sampler, sign_bits
from mottle.descriptors.pixels import kernel_ready
from mottle.descriptors.pooling import count_labels
from mottle.errors import OptionError

_PIECE = 2**18
"""Bytes handed from one kernel to the next."""


def inner_labels(pixels: Array, ring: Ring, labelling: Labelling) -> Integers:
    """Labels for a picture or stack. Those within the ring's reach of a border mean nothing."""
    sampler = make_sampler(ring, pixels.shape[-1], pixels.dtype)
    labels = np.empty(pixels.shape, labelling.dtype)
    run, flat = comparable(pixels).ravel(), labels.ravel()
    end = len(run) - sampler.border
    plane_count = (ring.points + 7) // 8
    step = _PIECE // plane_count
    for start in range(sampler.border, end, step):
        out = flat[start : min(start + step, end)]
        if labelling.is_first_plane:
            sign_bits(run, start, sampler, out[None])
        else:
            planes = np.empty((plane_count, len(out)), np.uint8)
            sign_bits(run, start, sampler, planes)
            labelling.apply(planes, out)
    return labels


def reflected_labels(image: Array, ring: Ring, labelling: Labelling) -> Integers:
    """Labels for every pixel of a picture, mirrored about its outermost pixels."""
    reach = ring.reach
    if image.dtype.char in "BHfd":
        padded = cv2.copyMakeBorder(image, reach, reach, reach, reach, cv2.BORDER_REFLECT_101)
    else:
        padded = np.pad(image, reach, mode="reflect")
    return inner_labels(padded, ring, labelling)[reach:-reach, reach:-reach].copy()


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

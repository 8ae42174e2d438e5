"""Samples of marked pixels from any number of crops, in bounded memory.

Every crop gives samples to learn from. Some crops are also kept, since smoothing can be judged only where a held-out
stroke's surroundings are predicted too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.geometry import Box
from mottle.descriptors.texture_energy import BLOCK
from mottle.errors import DataError
from mottle.features.pixel_classifier import (
    BLOCK_FILTERS,
    DETAIL_FILTERS,
    MARGIN,
    PERIOD,
    PixelFilters,
    planes_for,
)
from mottle.learning import current_seed
from mottle.learning.stroke_folds import SAMPLE
from mottle.parallel import Pool

_CLASS_SAMPLES, _ALL_SAMPLES = 4000, 40_000
_CROP_SAMPLES, _UNMARKED_SAMPLES = 1500, 2000
_KEPT_BYTES, _KEPT_PIXELS = 2**27, 2**24


@dataclass(frozen=True)
class MarkedCrop:
    """A part of a picture that starts on the `PERIOD`, and holds the `MARGIN` round its marks."""

    pixels: Array
    """uint8, or float32 from 0 to 1, of shape (height, width) or (height, width, channels)."""

    classes: Array
    """uint8 of shape (height, width), with 0 where unmarked. A mark belongs to one crop, and is 0 in others' margins."""

    strokes: Integers
    """Likewise a number for each stroke, which is the same in every crop of its picture."""

    top: int = 0
    left: int = 0
    picture: int = 0
    foreground: Mask | None = None
    """The pixels that will get a label, if not all: the classes' shares are estimated on these."""


class Samples(NamedTuple):
    origins: Array
    """Of the type `SAMPLE`, with the marks' own values as labels."""

    keys: Floats
    """Random. The samples with the lowest are kept."""

    detail: Floats
    blocks: Floats


class KeptCrop(NamedTuple):
    """A crop to validate on. Its `places` and `detail` are those of its marked samples, and then of random pixels."""

    key: float
    pixels: Array
    origins: Array
    places: Integers
    detail: Floats
    labels: list[int]
    """Those that occur in `origins`."""


def sample_crops(crops: Iterable[MarkedCrop], pool: Pool) -> tuple[Samples, list[KeptCrop], int]:
    """The samples to learn from, the crops to validate on, and the first crop's number of channels."""
    marked = (crop for crop in crops if crop.classes.any())
    if (first := next(marked, None)) is None:
        raise DataError("nothing is marked: draw a few strokes on each class")
    channels = np.atleast_3d(first.pixels).shape[2]
    waiting: list[Samples] = []
    kept: list[KeptCrop] = []
    crops = _with_copies_as_one(chain([first], marked))
    for samples, crop in pool.map(partial(_sample, channels, current_seed()), crops):
        waiting.append(samples)
        if sum(len(each.keys) for each in waiting) > 2 * _ALL_SAMPLES:
            waiting = [_thinned(waiting)]
        kept = _within_budget([*kept, crop])
    return _thinned(waiting), kept, channels


def _with_copies_as_one(crops: Iterable[MarkedCrop]) -> Iterator[MarkedCrop]:
    """A crop that repeats an earlier one counts as of that picture, so that neither is scored on the other."""
    pictures: dict[tuple[int, int, bytes], int] = {}
    for crop in crops:
        key = crop.top, crop.left, xxh3_128_digest(np.ascontiguousarray(crop.pixels).data)
        yield replace(crop, picture=pictures.setdefault(key, crop.picture))


def _lowest(keys: Floats, labels: Integers, most: int) -> Integers:
    """The indices of each class's lowest keys, ascending: `most` of them, or fewer if the classes are many."""
    order = np.lexsort((keys, labels))
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    ranks = np.arange(len(order)) - np.repeat(starts, counts)
    return np.sort(order[ranks < min(most, _ALL_SAMPLES // len(counts))])


def _thinned(parts: list[Samples]) -> Samples:
    keys, labels = (
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.origins["label"] for part in parts]),
    )
    chosen = _lowest(keys, labels, _CLASS_SAMPLES)
    return Samples(*(np.concatenate(field)[chosen] for field in zip(*parts, strict=True)))


def _within_budget(crops: list[KeptCrop]) -> list[KeptCrop]:
    """A random few, which the classes take turns to choose so that rare ones are there."""
    by_class: dict[int, list[int]] = {}
    for index in np.argsort([crop.key for crop in crops]).tolist():
        for label in crops[index].labels:
            by_class.setdefault(label, []).append(index)
    chosen: set[int] = set()
    spent = 0.0
    for index in chain.from_iterable(zip_longest(*by_class.values())):
        if index is not None and index not in chosen and spent < 1:
            chosen.add(index)
            pixels, size = crops[index].pixels, crops[index].pixels.nbytes + crops[index].detail.nbytes
            spent += max(size / _KEPT_BYTES, pixels.shape[0] * pixels.shape[1] / _KEPT_PIXELS)
    return [crops[index] for index in sorted(chosen)]


def _sample(channels: int, seed: int, crop: MarkedCrop) -> tuple[Samples, KeptCrop]:
    random = np.random.default_rng([seed, crop.picture, crop.top, crop.left])
    origins, keys = _marked_pixels(crop, random)
    places = np.array([origins["row"] - crop.top, origins["column"] - crop.left])
    box = Box.from_edges(*places.min(axis=1).tolist(), *(places.max(axis=1) + 1).tolist())
    box = box.padded(MARGIN).aligned(PERIOD).clipped(crop.classes.shape)
    places -= [[box.top], [box.left]]
    anywhere = random.integers(box.shape, size=(_UNMARKED_SAMPLES, 2)).T
    if crop.foreground is not None:
        anywhere = anywhere[:, crop.foreground[box.slices()][*anywhere]]
    pixels, everywhere = crop.pixels[box.slices()].copy(), np.hstack([places, anywhere])
    planes = planes_for(pixels, channels)
    detail, blocks = (
        _rows_at(DETAIL_FILTERS, planes, everywhere),
        _rows_at(BLOCK_FILTERS, planes, places // BLOCK),
    )
    return Samples(origins, keys, detail[: len(keys)], blocks), KeptCrop(
        random.random(), pixels, origins, everywhere, detail, np.unique(origins["label"]).tolist()
    )


def _marked_pixels(crop: MarkedCrop, random: np.random.Generator) -> tuple[Array, Floats]:
    """Some of each class, with their keys. A stroke's share grows as the root of its area, so small ones count."""
    flat = np.flatnonzero(crop.classes)
    labels = crop.classes.reshape(-1)[flat]
    # A first thinning spares a full mask the sorting.
    chances = np.minimum(1, 8 * _CROP_SAMPLES / np.maximum(np.bincount(labels), 1))
    flat = flat[random.random(len(flat), np.float32) < chances.astype(np.float32)[labels]]
    rows, columns = np.divmod(flat, crop.classes.shape[1])
    origins = np.empty(len(flat), SAMPLE)
    origins["label"], origins["stroke"] = crop.classes[rows, columns], crop.strokes[rows, columns]
    origins["row"], origins["column"], origins["picture"] = rows + crop.top, columns + crop.left, crop.picture
    _, strokes, counts = np.unique(
        origins["stroke"] * 256 + origins["label"], return_inverse=True, return_counts=True
    )
    origins["area"] = counts[strokes] / chances[origins["label"]]
    keys = random.random(len(flat)) * np.sqrt(origins["area"]) * chances[origins["label"]]
    chosen = _lowest(keys, origins["label"], _CROP_SAMPLES)
    return origins[chosen], keys[chosen]


def _rows_at(filters: PixelFilters, planes: tuple[Floats, Floats], places: Integers) -> Floats:
    rows = np.empty((places.shape[1], len(filters.names(len(planes[0])))), np.float32)
    for top, strip in filters.strips(*planes):
        inside = np.flatnonzero((places[0] >= top) & (places[0] < top + strip.shape[1]))
        rows[inside] = strip[:, places[0, inside] - top, places[1, inside]].T
    return rows

"""Learning a `PixelClassifier` from marked crops, in bounded memory.

Every crop gives samples to learn from. Some crops are also kept, since smoothing can be judged only where a held-out
stroke's surroundings are predicted too. The held-out strokes then weigh the networks and their smoothings.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.geometry import Box
from mottle._core.threads import serial_blas
from mottle.descriptors.texture_energy import BLOCK, block_means
from mottle.errors import DataError
from mottle.features.pixel_classifier import (
    BLOCK_OCTAVE,
    BlockVote,
    PixelClassifier,
    PixelFilters,
    margin_for,
    planes_for,
)
from mottle.learning import current_seed
from mottle.learning.perceptron import Perceptron, fit_perceptron
from mottle.learning.scoring import fit_inverse_temperature
from mottle.learning.stacking import fit_weights, prior_bias, to_probabilities, vote_of
from mottle.learning.stroke_folds import FOLDS, SAMPLE, Folds, StrokeScore, stroke_folds
from mottle.parallel import Pool

_DETAIL = PixelFilters((0.7, 1.4, 2.8, 5.6), (), 0)
_BLOCKS = PixelFilters((5.6, 11.2, 22.4), (3.0, 8.0, 24.0), BLOCK_OCTAVE)


class _Expert(NamedTuple):
    """The noise under which a network learns each kind of feature, and the widest scale that it reads."""

    filters: PixelFilters
    widest: float
    intensity: float
    derivatives: float
    texture: float


_EXPERTS = (
    _Expert(_DETAIL, 5.6, 0.5, 0.5, np.inf),
    _Expert(_BLOCKS, 5.6, 1, 1, 1),
    _Expert(_BLOCKS, 32, 0.7, 1, 1.6),
)
# Their weights stand where nothing can be held out.
_DETAIL_WEIGHT = 0.5
_VOTES = (BlockVote(0, 1.5, False, 0.2), BlockVote(0, 2.5, True, 0.2), BlockVote(1, 2, True, 0.2))

MARGIN = margin_for(_BLOCKS, _VOTES)
"""How far a crop must reach beyond its marks, unless the picture ends."""

PERIOD = _BLOCKS.bank.period
"""A crop's first row and column are multiples of this."""

_CLASS_SAMPLES, _ALL_SAMPLES = 4000, 40_000
_CROP_SAMPLES, _UNMARKED_SAMPLES = 1500, 2000
_KEPT_BYTES, _KEPT_PIXELS = 2**27, 2**24
_STACKED_SAMPLES = 6000
_STEPS = 200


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


class _Samples(NamedTuple):
    origins: Array
    """Of the type `SAMPLE`, with the marks' own values as labels."""

    keys: Floats
    """Random. The samples with the lowest are kept."""

    detail: Floats
    blocks: Floats


class _Kept(NamedTuple):
    """A crop to validate on. Its `places` and `detail` are those of its marked samples, and then of random pixels."""

    key: float
    pixels: Array
    origins: Array
    places: Integers
    detail: Floats


def fit_pixel_classifier(crops: Iterable[MarkedCrop], pool: Pool | None = None) -> tuple[PixelClassifier, StrokeScore]:
    """Learn from some crops, which are read once and may be any number. The work runs on this process's threads."""
    pool, seed = (pool or Pool()).local, current_seed()
    with serial_blas():
        samples, kept, channels = _gather(crops, pool, seed)
        origins = np.concatenate([samples.origins, *(crop.origins for crop in kept)])
        classes, origins["label"] = np.unique(origins["label"], return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"only class {classes[0]} is marked: mark at least two, such as the rest of the picture")
        folds, learnt = stroke_folds(origins), len(samples.origins)
        labels = origins["label"][:learnt]
        steps = int(_STEPS * np.clip(len(labels) / len(classes) / 1500, 1, 3) ** 1.5 * max(1, len(classes) / 8))

        def fit(job: tuple[int, int]) -> Perceptron:
            fold, expert = job[0], _EXPERTS[job[1]]
            used = folds.fold[:learnt] != fold
            rows = (samples.detail if expert.filters is _DETAIL else samples.blocks)[used]
            names, random = expert.filters.names(channels), np.random.default_rng([seed, *job])
            noise, tailed = np.array([_noise(expert, name) for name in names]), np.array([*map(_is_derivative, names)])
            return fit_perceptron(rows, labels[used], len(classes), noise=noise, heavy_tailed=tailed, steps=steps, random=random)

        # The last fold holds nothing out.
        fitted = list(pool.map(fit, np.ndindex(FOLDS + 1, len(_EXPERTS))))
        *by_fold, (detail, *networks) = (fitted[n : n + len(_EXPERTS)] for n in range(0, len(fitted), len(_EXPERTS)))
        folds = folds._replace(fold=folds.fold[learnt:], scored=folds.scored[learnt:])
        crop_folds = np.split(folds.fold, np.cumsum([len(crop.origins) for crop in kept[:-1]], dtype=int))
        votes = pool.map(partial(_held_out_votes, by_fold, channels), zip(kept, crop_folds, strict=True))
        marked, unmarked = (np.concatenate(each, axis=2) for each in zip(*votes, strict=True))
        weights, bias, confusion = _stack(marked, unmarked, origins["label"][learnt:], folds)
    chosen = tuple(replace(vote, weight=weight) for vote, weight in zip(_VOTES, weights[1:], strict=True) if weight)
    model = PixelClassifier(classes, channels, _DETAIL, detail, weights[0], _BLOCKS, tuple(networks), chosen, bias)
    return model, StrokeScore(classes, confusion, folds.unit, folds.units)


def _is_derivative(name: str) -> bool:
    return "-gradient-" in name or "-hessian-" in name


def _noise(expert: _Expert, name: str) -> float:
    if float(name.rpartition("-")[2]) > expert.widest:
        return np.inf
    return expert.intensity if "-intensity-" in name else expert.derivatives if _is_derivative(name) else expert.texture


def _gather(crops: Iterable[MarkedCrop], pool: Pool, seed: int) -> tuple[_Samples, list[_Kept], int]:
    """The samples to learn from, the crops to validate on, and the first crop's number of channels."""
    marked = (crop for crop in crops if crop.classes.any())
    if (first := next(marked, None)) is None:
        raise DataError("nothing is marked: draw a few strokes on each class")
    channels = np.atleast_3d(first.pixels).shape[2]
    waiting: list[_Samples] = []
    kept: list[_Kept] = []
    for samples, crop in pool.map(partial(_sample, channels, seed), chain([first], marked)):
        waiting.append(samples)
        if sum(len(each.keys) for each in waiting) > 2 * _ALL_SAMPLES:
            waiting = [_thinned(waiting)]
        kept = _within_budget([*kept, crop])
    return _thinned(waiting), kept, channels


def _lowest(keys: Floats, labels: Integers, most: int) -> Integers:
    """The indices of each class's lowest keys, ascending: `most` of them, or fewer if the classes are many."""
    order = np.lexsort((keys, labels))
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    ranks = np.arange(len(order)) - np.repeat(starts, counts)
    return np.sort(order[ranks < min(most, _ALL_SAMPLES // len(counts))])


def _thinned(parts: list[_Samples]) -> _Samples:
    keys, labels = np.concatenate([part.keys for part in parts]), np.concatenate([part.origins["label"] for part in parts])
    chosen = _lowest(keys, labels, _CLASS_SAMPLES)
    return _Samples(*(np.concatenate(field)[chosen] for field in zip(*parts, strict=True)))


def _within_budget(crops: list[_Kept]) -> list[_Kept]:
    """A random few, which the classes take turns to choose so that rare ones are there."""
    by_class: dict[int, list[int]] = {}
    for index in np.argsort([crop.key for crop in crops]).tolist():
        for label in np.unique(crops[index].origins["label"]).tolist():
            by_class.setdefault(label, []).append(index)
    chosen: set[int] = set()
    spent = 0.0
    for index in chain.from_iterable(zip_longest(*by_class.values())):
        if index is not None and index not in chosen and spent < 1:
            chosen.add(index)
            pixels, size = crops[index].pixels, crops[index].pixels.nbytes + crops[index].detail.nbytes
            spent += max(size / _KEPT_BYTES, pixels.shape[0] * pixels.shape[1] / _KEPT_PIXELS)
    return [crops[index] for index in sorted(chosen)]


def _sample(channels: int, seed: int, crop: MarkedCrop) -> tuple[_Samples, _Kept]:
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
    detail, blocks = _rows_at(_DETAIL, planes, everywhere), _rows_at(_BLOCKS, planes, places // BLOCK)
    return _Samples(origins, keys, detail[: len(keys)], blocks), _Kept(random.random(), pixels, origins, everywhere, detail)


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
    _, strokes, counts = np.unique(origins["stroke"] * 256 + origins["label"], return_inverse=True, return_counts=True)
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


def _held_out_votes(by_fold: list[list[Perceptron]], channels: int, job: tuple[_Kept, Integers]) -> tuple[Floats, Floats]:
    """The (members, classes, samples) votes at a crop's marked samples, each by its own fold, and at its random ones."""
    crop, folds = job
    present = np.unique(folds.clip(0))
    folds = np.concatenate([folds.clip(0), np.resize(present, len(crop.detail) - len(folds))])
    planes, gray = planes_for(crop.pixels, channels)
    networks = [network for fold in present for network in by_fold[fold][1:]]
    probabilities, guide = _BLOCKS.probabilities(networks, planes, gray), block_means(gray)[0]
    votes = np.empty((1 + len(_VOTES), len(probabilities[0]), len(folds)), np.float32)
    for index, fold in enumerate(present):
        own = np.flatnonzero(folds == fold)
        votes[0][:, own] = to_probabilities(by_fold[fold][0].scores(crop.detail[own].T.copy()))
        for member, vote in enumerate(_VOTES, 1):
            smooth = vote.smoothed(probabilities[index * (len(_EXPERTS) - 1) + vote.network], guide)
            votes[member][:, own] = smooth[:, *crop.places[:, own] // BLOCK]
    votes = vote_of(votes)
    return votes[..., : len(crop.origins)], votes[..., len(crop.origins) :]


def _stack(marked: Floats, unmarked: Floats, labels: Integers, folds: Folds) -> tuple[list[float], Floats, Integers]:
    """The members' weights, the classes' biases, and the confusion of each fold under those that the others choose."""
    default, classes = np.array([_DETAIL_WEIGHT, *(vote.weight for vote in _VOTES)]), marked.shape[1]
    spread = np.random.default_rng(0).random(len(labels))

    def chosen_by(used: Mask) -> tuple[Floats, Floats]:
        some = np.flatnonzero(used & folds.scored)
        some = some[_lowest(spread[some], labels[some], _STACKED_SAMPLES // classes)] if len(some) else some
        weights = fit_weights(marked[..., some], labels[some], default)
        if not unmarked.size or not used.any():
            return weights, np.zeros(classes)
        scores = np.tensordot(weights, marked[..., used], 1)
        return weights, prior_bias(np.tensordot(weights, unmarked, 1), scores, labels[used])

    scores = np.zeros(marked.shape[1:])
    for fold in range(FOLDS):
        weights, bias = chosen_by(folds.fold != fold)
        scores[:, folds.fold == fold] = np.tensordot(weights, marked[..., folds.fold == fold], 1) + bias[:, None]
    scores, truth = scores[:, folds.scored].T, labels[folds.scored]
    confusion = np.bincount(truth * classes + scores.argmax(axis=1), minlength=classes**2).reshape(classes, -1)
    sharpness = np.clip(fit_inverse_temperature(scores, truth), 0.25, 4)
    weights, bias = chosen_by(np.ones(len(labels), np.bool_))
    return (sharpness * weights).tolist(), (sharpness * bias).astype(np.float32), confusion

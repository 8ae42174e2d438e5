"""Learning a `PixelClassifier` from marked crops.

Three networks learn from the marks, and again without each fold. Their votes on the held-out strokes then weigh the
networks and their smoothings, and give the score.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.threads import serial_blas
from mottle.descriptors.texture_energy import BLOCK, block_means
from mottle.errors import DataError
from mottle.features.marked_crops import KeptCrop, MarkedCrop, sample_crops
from mottle.features.pixel_classifier import (
    BLOCK_FILTERS,
    DETAIL_FILTERS,
    DETAIL_WEIGHT,
    VOTES,
    PixelClassifier,
    planes_for,
)
from mottle.learning import current_seed
from mottle.learning.perceptron import Perceptron, fit_perceptron
from mottle.learning.stacking import Stack, cross_fit, to_probabilities, vote_of
from mottle.learning.stroke_folds import FOLDS, StrokeScore, stroke_folds
from mottle.parallel import Pool

_STEPS, _MOST_STEPS = 200, 2000
_STEPS_PER_PLACE, _PLACE = 2, 32
"""Batches for each square of so many pixels that holds a sample, once those are many."""


class _Noise(NamedTuple):
    """The noise under which a network learns each kind of feature, in standard deviations. Infinity leaves it out."""

    intensity: float
    derivatives: float
    texture: float
    scales: tuple[float, ...]
    """The sigmas and windows that it reads."""

    growth: float = 0
    """The power of the scale by which noise grows, from 2 pixels. It makes narrow filters place the edges."""

    def of(self, name: str) -> float:
        scale = float(name.rpartition("-")[2])
        return self._of_kind(name) * (scale / 2) ** self.growth if scale in self.scales else np.inf

    def _of_kind(self, name: str) -> float:
        if _is_derivative(name):
            return self.derivatives
        return self.intensity if "-intensity-" in name else self.texture


_NETWORKS = (
    _Noise(0.6, 0.5, np.inf, DETAIL_FILTERS.sigmas, growth=0.7),
    _Noise(0.7, 1, 1, (BLOCK_FILTERS.sigmas[0], BLOCK_FILTERS.windows[0])),
    _Noise(0.5, 1, 1.4, BLOCK_FILTERS.sigmas + BLOCK_FILTERS.windows[1:]),
)
"""Of detail, at each pixel; then of texture and of context, in blocks."""


def _is_derivative(name: str) -> bool:
    return "-gradient-" in name or "-hessian-" in name


def fit_pixel_classifier(
    crops: Iterable[MarkedCrop], pool: Pool | None = None
) -> tuple[PixelClassifier, StrokeScore]:
    """Learn from some crops, which are read once and may be any number. The work runs on this process's threads."""
    pool, seed = (pool or Pool()).local, current_seed()
    samples, kept, channels = sample_crops(crops, pool)
    origins = np.concatenate([samples.origins, *(crop.origins for crop in kept)])
    classes, origins["label"] = np.unique(origins["label"], return_inverse=True)
    if len(classes) < 2:
        raise DataError(
            f"only class {classes[0]} is marked: mark at least two, such as the rest of the picture"
        )
    folds, learnt = stroke_folds(origins), len(samples.origins)
    (labels, truth), (learnt_fold, kept_fold) = (
        np.split(origins["label"], [learnt]),
        np.split(folds.fold, [learnt]),
    )
    places = len(
        np.unique([origins["picture"], origins["row"] // _PLACE, origins["column"] // _PLACE], axis=1).T
    )
    steps = min(max(_STEPS, _STEPS * len(classes) // 8, _STEPS_PER_PLACE * places), _MOST_STEPS)

    def fit(job: tuple[int, ...]) -> Perceptron:
        fold, network = job
        filters, rows = (BLOCK_FILTERS, samples.blocks) if network else (DETAIL_FILTERS, samples.detail)
        names, used = filters.names(channels), learnt_fold != fold
        return fit_perceptron(
            rows[used],
            labels[used],
            len(classes),
            noise=np.array([_NETWORKS[network].of(name) for name in names]),
            heavy_tailed=np.array([_is_derivative(name) for name in names]),
            steps=steps,
            random=np.random.default_rng([seed, *job]),
        )

    with serial_blas():
        count = len(_NETWORKS)
        fitted = list(pool.map(fit, np.ndindex(FOLDS + 1, count)))  # The last fold holds nothing out.
        *by_fold, whole = (fitted[first : first + count] for first in range(0, len(fitted), count))
        crop_folds = np.split(kept_fold, np.cumsum([len(crop.origins) for crop in kept])[:-1])
        votes = pool.map(partial(_held_out_votes, by_fold, channels), zip(kept, crop_folds, strict=True))
        marked, unmarked = (np.concatenate(each, axis=2) for each in zip(*votes, strict=True))
        default = np.array([DETAIL_WEIGHT, *(vote.weight for vote in VOTES)])
        stack, confusion = cross_fit(marked, unmarked, truth, kept_fold, folds.scored[learnt:], default)
    units = len(np.unique(folds.group[learnt:][folds.scored[learnt:]]))
    return _assembled(classes, channels, whole, stack), StrokeScore(classes, confusion, folds.unit, units)


def _assembled(classes: Integers, channels: int, networks: list[Perceptron], stack: Stack) -> PixelClassifier:
    """The classifier, without the votes and networks that have no weight."""
    detail_weight, *weights = stack.weights.tolist()
    votes = [replace(vote, weight=weight) for vote, weight in zip(VOTES, weights, strict=True) if weight]
    used = sorted({vote.network for vote in votes})
    return PixelClassifier(
        classes,
        channels,
        DETAIL_FILTERS,
        networks[0],
        detail_weight,
        BLOCK_FILTERS,
        tuple(networks[1 + index] for index in used),
        tuple(replace(vote, network=used.index(vote.network)) for vote in votes),
        stack.bias.astype(np.float32),
    )


def _held_out_votes(
    by_fold: list[list[Perceptron]], channels: int, job: tuple[KeptCrop, Integers]
) -> tuple[Floats, Floats]:
    """The (members, classes, samples) votes at a crop's marked samples, each by its own fold, and at its random ones."""
    crop, folds = job
    present = np.unique(folds.clip(0))
    folds = np.concatenate([folds.clip(0), np.resize(present, len(crop.detail) - len(folds))])
    planes, gray = planes_for(crop.pixels, channels)
    networks = [network for fold in present for network in by_fold[fold][1:]]
    probabilities, guide = BLOCK_FILTERS.probabilities(networks, planes, gray), block_means(gray)[0]
    votes = np.empty((1 + len(VOTES), len(probabilities[0]), len(folds)), np.float32)
    for index, fold in enumerate(present):
        own = np.flatnonzero(folds == fold)
        votes[0][:, own] = to_probabilities(by_fold[fold][0].scores(crop.detail[own].T.copy()))
        for member, vote in enumerate(VOTES, 1):
            smooth = vote.smoothed(probabilities[index * (len(_NETWORKS) - 1) + vote.network], guide)
            votes[member][:, own] = smooth[:, *crop.places[:, own] // BLOCK]
    votes = vote_of(votes)
    return votes[..., : len(crop.origins)], votes[..., len(crop.origins) :]

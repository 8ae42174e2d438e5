"""Stacking (Wolpert, 1992): several classifiers' log probabilities, summed with weights fitted on held-out samples.

Classes are on the first axis of scores and probabilities. Votes are (members, classes, samples).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.intrinsics import exp2, log2
from mottle._numba.jit import kernel
from mottle.learning.scoring import fit_inverse_temperature
from mottle.learning.splits import balanced_sample

_DOUBT = 0.02
"""Added to a member's probabilities, so that none has a veto."""

_RIDGE = 0.08
"""How strongly weights are drawn toward their defaults: a dozen strokes are little evidence."""

_RAREST = 0.01
"""Added to each class's share before its logarithm becomes a bias."""

_LEAST_LOSS, _MOST_LOSS = 0.05, 0.4
_OVERSHOOT = 1.25
"""A bias is tried this much stronger, so that none is taken that only just spares the labelled samples."""

_GAINS = 0.25, 1.5
"""The range of the calibration. Strokes avoid hard places, so no mistakes on them is no ground for certainty."""

_FITTED_SAMPLES = 6000
_ENOUGH = 0.99
_RUN = 1024


class Stack(NamedTuple):
    weights: Floats
    bias: Floats


def cross_fit(
    votes: Floats, unlabelled: Floats, labels: Integers, fold: Integers, scored: Mask, default: Floats
) -> tuple[Stack, Integers]:
    """A calibrated stack, and the confusion of the `scored` samples, each under a stack that its fold had no say in.

    `votes` come from members that did not learn from the sample's fold. `unlabelled` are their votes on random samples.
    The first member is the simplest, and decides alone if it is all but always right.
    """
    classes = votes.shape[1]

    def chosen_by(used: Mask) -> Stack:
        some = np.flatnonzero(used & scored)
        some = some[balanced_sample(labels[some], _FITTED_SAMPLES)] if len(some) else some
        if (
            len(np.unique(labels[some])) == classes
            and _recall(votes[0][:, some], labels[some]).min() >= _ENOUGH
        ):
            weights = np.eye(len(default))[0] * default.sum()
        else:
            weights = fit_weights(votes[..., some], labels[some], default)
        if not unlabelled.size or not used.any():
            return Stack(weights, np.zeros(classes))
        scores = np.tensordot(weights, votes[..., used], 1)
        bias = prior_bias(np.tensordot(weights, unlabelled, 1), scores, labels[used])
        # Nothing shows what a bias would cost a class that cannot be held out.
        return Stack(
            weights, np.where(np.isin(np.arange(classes), labels[scored]), bias, bias.clip(bias.max() - 1))
        )

    scores, predicted = np.zeros((len(labels), classes)), np.zeros_like(labels)
    for each in np.unique(fold[scored]):
        stack, held = chosen_by(fold != each), fold == each
        scores[held] = np.tensordot(stack.weights, votes[..., held], 1).T
        predicted[held] = (scores[held] + stack.bias).argmax(axis=1)
    confusion = np.bincount((labels * classes + predicted)[scored], minlength=classes**2).reshape(classes, -1)
    # The bias is for a whole picture's shares, which the marks do not have.
    gain = np.clip(fit_inverse_temperature(scores[scored], labels[scored]), *_GAINS)
    stack = chosen_by(np.ones(len(labels), np.bool_))
    return Stack(gain * stack.weights, gain * stack.bias), confusion


def to_probabilities(scores: Floats) -> Floats:
    """The softmax of contiguous float32 scores, in place.

    >>> to_probabilities(np.log(np.array([[1], [3]], np.float32))).round(3).tolist()
    [[0.25], [0.75]]
    """
    _softmax(scores.reshape(len(scores), -1), *np.empty((2, _RUN), np.float32))
    return scores


def add_vote(total: Floats, probabilities: Floats, weight: float) -> Floats:
    """Add a member's weighted log probabilities to a total, in place. Both are contiguous float32."""
    _add_logs(total.reshape(-1), probabilities.reshape(-1), np.float32(weight * math.log(2)))
    return total


def vote_of(probabilities: Floats) -> Floats:
    """What `add_vote` adds at a weight of 1."""
    return add_vote(np.zeros_like(probabilities), probabilities, 1)


def decide(scores: Floats, classes: Array, labels: Array, confidence: Array) -> None:
    """Fill contiguous uint8 arrays with each winner among `classes`, and its probability out of 255."""
    probabilities = to_probabilities(scores).reshape(len(scores), -1)
    _winners(probabilities, classes, np.empty(_RUN, np.float32), labels.reshape(-1), confidence.reshape(-1))


def fit_weights(votes: Floats, labels: Integers, default: Floats) -> Floats:
    """Weights from 0 up, with the least log loss when classes count equally. Without two classes, `default`."""
    if len(np.unique(labels)) < 2:
        return default
    shares = 1 / np.bincount(labels)[labels]
    shares /= shares.sum()
    gaps = (votes - votes[:, labels, np.arange(len(labels))][:, None]).astype(np.float64)

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        odds = np.exp(np.tensordot(weights, gaps, 1))
        penalty = _RIDGE * (weights - default) @ (weights - default)
        return np.log(odds.sum(axis=0)) @ shares + penalty, odds / odds.sum(axis=0)

    weights, (loss, probabilities) = default, evaluate(default)
    for _ in range(12):  # Newton's method, on the weights that are not held at 0.
        means = (gaps * probabilities).sum(axis=1)
        slope = means @ shares + 2 * _RIDGE * (weights - default)
        spread = ((gaps - means[:, None]) * np.sqrt(probabilities * shares)).reshape(len(weights), -1)
        curvature = spread @ spread.T + 2 * _RIDGE * np.eye(len(weights))
        free, step = (weights > 0) | (slope < 0), np.zeros(len(weights))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        if abs(step).max() < 1e-3:
            break
        for halvings in range(12):
            tried = np.maximum(weights - step / 2**halvings, 0)
            if (outcome := evaluate(tried))[0] < loss:
                weights, (loss, probabilities) = tried, outcome
                break
    return weights


def prior_bias(unlabelled: Floats, scores: Floats, labels: Integers) -> Floats:
    """A bias for each class toward its share of some unlabelled samples, given their scores.

    This is one step of Saerens, Latinne and Decaestecker (2002); further steps drive rare classes out. It is
    weakened until no class loses much more recall on the labelled samples than twice their error rate: where classes
    are seldom confused, there are no false alarms for it to remove.
    """
    bias = np.log(to_probabilities(np.array(unlabelled, np.float32, order="C")).mean(axis=1) + _RAREST)
    plain = _recall(scores, labels)
    least = plain * (1 - min(_MOST_LOSS, _LEAST_LOSS + 2 * (1 - plain.mean())))
    weaker: list[Floats] = [strength * bias for strength in np.linspace(1, 0, 9)]
    return next(
        each for each in weaker if (_recall(scores + _OVERSHOOT * each[:, None], labels) >= least).all()
    )


def _recall(scores: Floats, labels: Integers) -> Floats:
    """Of each class that has samples."""
    counts = np.bincount(labels)
    return np.asarray(np.bincount(labels, scores.argmax(axis=0) == labels)[counts > 0] / counts[counts > 0])


@kernel
def _softmax(scores: Floats, highest: Floats, total: Floats) -> None:
    gain, headroom = np.float32(1 / math.log(2)), np.float32(60)  # `exp2` takes no negative power.
    for start in range(0, scores.shape[1], _RUN):
        run = min(_RUN, scores.shape[1] - start)
        for x in range(run):
            highest[x], total[x] = -np.inf, 0
        for index in range(len(scores)):
            row = scores[index, start:]
            for x in range(run):
                highest[x] = row[x] if row[x] > highest[x] else highest[x]
        for index in range(len(scores)):
            row = scores[index, start:]
            for x in range(run):
                power = (row[x] - highest[x]) * gain + headroom
                row[x] = odds = exp2(power if power > 0 else np.float32(0))
                total[x] += odds
        for index in range(len(scores)):
            row = scores[index, start:]
            for x in range(run):
                row[x] /= total[x]


@kernel
def _add_logs(total: Floats, probabilities: Floats, weight: Any) -> None:
    for x in range(len(total)):
        total[x] += weight * log2(probabilities[x] + np.float32(_DOUBT))


@kernel
def _winners(probabilities: Floats, classes: Array, best: Floats, labels: Array, confidence: Array) -> None:
    for start in range(0, len(labels), _RUN):
        run, winners, levels = min(_RUN, len(labels) - start), labels[start:], confidence[start:]
        for x in range(run):
            best[x] = -1
        for index in range(len(classes)):
            row, label = probabilities[index, start:], classes[index]
            for x in range(run):
                wins = row[x] > best[x]
                best[x], winners[x] = row[x] if wins else best[x], label if wins else winners[x]
        for x in range(run):
            levels[x] = np.int32(best[x] * np.float32(255) + np.float32(0.5))

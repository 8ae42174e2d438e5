"""A multilayer perceptron with one hidden layer, trained with noise on its inputs (Bishop, 1995).

Noise keeps it from leaning on any one feature of a few, highly correlated samples. It predicts from a plane for each
feature, so that a vector holds sixteen samples, and no sample's answer depends on its place.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import LANES, absolute, at_least, load, log2, multiply_add, repeat, store
from mottle._numba.jit import kernel

_HIDDEN, _BATCH = 32, 128
_RATE, _DECAY = 0.01, 0.1
_LEAST_SPREAD = 1e-4
"""A feature that varies less than this among the samples is left out."""

_RUN = 2 * LANES
"""Samples that go through the network together."""


@stored("perceptron")
@dataclass(frozen=True, eq=False)
class Perceptron:
    inputs: Annotated[Integers, "inputs"]
    """Which of the features it reads."""

    gains: Annotated[Floats, "inputs"]
    """If not 0, an input x is compressed to ±log2(1 + gain·|x|)."""

    hidden: Annotated[Floats, "inputs hidden"]
    hidden_bias: Annotated[Floats, "hidden"]
    output: Annotated[Floats, "hidden classes"]
    output_bias: Annotated[Floats, "classes"]

    def scores(self, planes: Floats) -> Floats:
        """Logits of shape (classes, ...), from contiguous float32 of shape (features, ...)."""
        if len(planes) < self._least_features:
            raise ValueError(f"a network reads features other than the {len(planes)} that it is given")
        inputs, gains, hidden, output = self._layers
        scores = np.empty((len(self.output_bias), *planes.shape[1:]), np.float32)
        values, units, logits = (np.zeros((n, _RUN), np.float32) for n in (len(inputs), *self._widths))
        flat = planes.reshape(len(planes), -1), scores.reshape(len(scores), -1)
        _forward(*flat, inputs, gains, hidden, output, values, units, logits)
        return scores

    @cached_property
    def _least_features(self) -> float:
        return np.inf if self.inputs.min(initial=0) < 0 else int(self.inputs.max(initial=-1)) + 1

    @cached_property
    def _widths(self) -> list[int]:
        return [len(bias) + -len(bias) % 4 for bias in (self.hidden_bias, self.output_bias)]

    @cached_property
    def _layers(self) -> tuple[Integers, Floats, Floats, Floats]:
        """As the kernel takes them: in fours of units, with the bias first. It doubles what it rectifies."""
        layers = []
        for bias, weights, width in zip(
            (self.hidden_bias, self.output_bias), (self.hidden, self.output / 2), self._widths, strict=True
        ):
            padded = np.pad(np.vstack([bias, weights]), ((0, 0), (0, width - len(bias))))
            layers.append(np.array(padded.reshape(len(padded), -1, 4).swapaxes(0, 1), np.float32, order="C"))
        return self.inputs.astype(np.int64), self.gains.astype(np.float32), layers[0], layers[1]


def fit_perceptron(
    rows: Floats,
    labels: Integers,
    classes: int,
    *,
    noise: Floats,
    heavy_tailed: Mask,
    steps: int,
    random: np.random.Generator,
) -> Perceptron:
    """Fit by Adam, drawing every class equally often.

    Args:
        rows: (samples, features).
        labels: Each sample's class, from 0.
        classes: How many classes there are.
        noise: For each feature, the noise to add, in its own standard deviations. Infinity leaves it out.
        heavy_tailed: The features to compress first.
        steps: How many batches to learn from.
        random: The source of every choice.
    """
    inputs = np.flatnonzero(np.isfinite(noise) & (rows.std(axis=0) > _LEAST_SPREAD))
    rows, tailed = rows[:, inputs], heavy_tailed[inputs]
    gains = np.where(tailed, 2 / abs(rows).mean(axis=0), 0).astype(np.float32)
    rows[:, tailed] = np.sign(rows[:, tailed]) * np.log2(1 + gains[tailed] * abs(rows[:, tailed]))
    mean, scale = rows.mean(axis=0), (1 / (rows.std(axis=0) * noise[inputs])).astype(np.float32)
    chances = 1 / np.bincount(labels)[labels]
    batches = random.choice(len(rows), (steps, _BATCH), p=chances / chances.sum())
    targets = np.eye(classes, dtype=np.float32)[labels]
    hidden, hidden_bias, output, output_bias = _descend((rows - mean) * scale, targets, batches, random)
    hidden = hidden * scale[:, None]
    return Perceptron(inputs, gains, hidden, hidden_bias - mean @ hidden, output, output_bias)


@cache
def _unit_noise() -> Floats:
    """Drawing fresh noise would take longer than the training. Each batch takes a run of this."""
    return np.random.default_rng(0).standard_normal(2**19, np.float32)


def _descend(rows: Floats, targets: Floats, batches: Integers, random: np.random.Generator) -> list[Floats]:
    width, classes = rows.shape[1], targets.shape[1]
    shapes = [(width, _HIDDEN), (_HIDDEN,), (_HIDDEN, classes), (classes,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    weights, slopes, momentum, power = np.zeros((4, ends[-1]), np.float32)
    layers, gradients = (
        [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
        for flat in (weights, slopes)
    )
    hidden, hidden_bias, output, output_bias = layers
    hidden[:], output[:] = (
        random.normal(0, 0.5 / (width + 1) ** 0.5, shapes[0]),
        random.normal(0, 0.1, shapes[2]),
    )
    noise, ones = np.resize(_unit_noise(), max(2**19, 2 * _BATCH * width)), np.ones(_BATCH, np.float32)
    starts = random.integers(len(noise) - _BATCH * width, size=len(batches))
    for step, (batch, start) in enumerate(zip(batches, starts, strict=True), 1):
        inputs = rows[batch]
        inputs += noise[start : start + inputs.size].reshape(inputs.shape)
        units = np.maximum(inputs @ hidden + hidden_bias, 0)
        logits = output.T @ units.T + output_bias[:, None]
        odds = np.exp(np.maximum(logits - logits.max(axis=0), -30))  # Subnormal numbers would be slow.
        errors = (odds / odds.sum(axis=0)).T - targets[batch]
        blame = (errors @ output.T) * (units > 0)
        for left, right, gradient in zip(
            (inputs.T, ones, units.T, ones), (blame, blame, errors, errors), gradients, strict=True
        ):
            np.matmul(left, right, out=gradient)
        rate = _RATE * min(1, 2 - 2 * (step - 1) / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        momentum += 0.1 * (slopes - momentum)
        power += 0.01 * (slopes * slopes - power)
        weights -= rate * (momentum / (np.sqrt(power) + 1e-6) + _DECAY * weights)
    return layers


@kernel
def _layer(values: Floats, weights: Floats, out: Floats) -> None:
    for four in range(len(weights)):
        own = weights[four]
        a, b, c, d = repeat(own[0, 0]), repeat(own[0, 1]), repeat(own[0, 2]), repeat(own[0, 3])
        e, f, g, h = a, b, c, d
        for index in range(1, len(own)):
            left, right = load(values, (index - 1) * _RUN), load(values, (index - 1) * _RUN + LANES)
            weight = repeat(own[index, 0])
            a, e = multiply_add(left, weight, a), multiply_add(right, weight, e)
            weight = repeat(own[index, 1])
            b, f = multiply_add(left, weight, b), multiply_add(right, weight, f)
            weight = repeat(own[index, 2])
            c, g = multiply_add(left, weight, c), multiply_add(right, weight, g)
            weight = repeat(own[index, 3])
            d, h = multiply_add(left, weight, d), multiply_add(right, weight, h)
        at = 4 * four * _RUN
        store(out, at, a)
        store(out, at + LANES, e)
        store(out, at + 2 * LANES, b)
        store(out, at + 3 * LANES, f)
        store(out, at + 4 * LANES, c)
        store(out, at + 5 * LANES, g)
        store(out, at + 6 * LANES, d)
        store(out, at + 7 * LANES, h)


@kernel
def _forward(
    planes: Floats,
    scores: Floats,
    inputs: Integers,
    gains: Floats,
    hidden: Floats,
    output: Floats,
    values: Floats,
    units: Floats,
    logits: Floats,
) -> None:
    count = planes.shape[1]
    for start in range(0, count, _RUN):
        run = min(_RUN, count - start)
        for index in range(len(inputs)):
            if run < _RUN:
                for x in range(run):
                    values[index, x] = planes[inputs[index], start + x]
            for half in range(0, _RUN, LANES):
                at = index * _RUN + half
                value = load(values, at) if run < _RUN else load(planes, inputs[index] * count + start + half)
                if gains[index]:
                    size = log2(multiply_add(absolute(value), repeat(gains[index]), repeat(1)))
                    value = multiply_add(at_least(value, repeat(0)), size + size, repeat(0) - size)
                store(values, at, value)
        _layer(values, hidden, units)
        for at in range(0, units.size, LANES):
            store(units, at, load(units, at) + absolute(load(units, at)))
        _layer(units, output, logits)
        for index in range(len(scores)):
            if run < _RUN:
                for x in range(run):
                    scores[index, start + x] = logits[index, x]
            else:
                store(scores, index * count + start, load(logits, index * _RUN))
                store(scores, index * count + start + LANES, load(logits, index * _RUN + LANES))

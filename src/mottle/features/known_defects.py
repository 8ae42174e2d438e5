"""Perceptrons that tell the cells of known defects from those of good pictures.

A picture is scored by its worst cell, so they learn as in multiple-instance learning: each round takes the cells of good
pictures that the last round found most like defects, and those of bad pictures that it found so too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle.descriptors.surface import Surface
from mottle.features.good_surface import Map
from mottle.learning.perceptron import Perceptron, fit_perceptron

_ROUNDS, _STEPS, _NOISE = 3, 800, 0.5
_GOOD_CELLS, _BAD_CELLS = 16, 24
"""How many cells of each picture a round learns from."""

_SURE_CELLS, _SURE_SHARE = 3, 0.5
"""Of a bad picture without a mask, and of a mask, the worst so many are taken for the defect."""

_STRIP_CELLS = 2**13
_TEMPERATURE, _MOST_LOGIT = 4, 100


def _strips(surface: Surface, maps: Sequence[Map]) -> Iterator[tuple[int, Floats]]:
    """Each strip's first cell, and its (features, cells): every level, every other check, and nearness to the sides."""
    height, width = surface.patches[0].shape[1:]
    parts = [
        *enumerate(surface.patches),
        *enumerate(map(np.sqrt, surface.lines)),
        *((level, np.log1p(values)[None]) for level, values in maps[1:]),
    ]
    down, across = (np.exp(-np.minimum(np.arange(n), np.arange(n)[::-1]) / 2) for n in (height, width))
    starts, step = np.cumsum([0] + [len(planes) for _, planes in parts]), max(1, _STRIP_CELLS // width)
    for top in range(0, height, step):
        rows = np.arange(top, min(top + step, height))
        strip = np.empty((starts[-1] + 2, len(rows), width), np.float32)
        for (level, planes), start in zip(parts, starts, strict=False):
            coarse = planes[:, top >> level : (rows[-1] >> level) + 1]
            if level:
                coarse = coarse.repeat(1 << level, axis=2)[:, (rows >> level) - (top >> level), :width]
            strip[start : start + len(planes)] = coarse
        strip[-2], strip[-1] = down[rows, None], across
        yield top * width, strip.reshape(len(strip), -1)


class Bag(NamedTuple):
    """Some cells of one picture, the oddest first. If it is bad, some of them show the defect."""

    cells: Floats
    """(features, cells)."""

    is_bad: bool
    is_masked: bool

    @classmethod
    def of(
        cls,
        surface: Surface,
        maps: Sequence[Map],
        is_bad: bool,
        mask: Mask | None,
        size: int,
        random: np.random.Generator,
    ) -> "Bag":
        """The oddest cells under any check, and as many random ones. With a ``mask`` of cells, only those in it."""
        shape = surface.patches[0].shape[1:]
        oddness = np.max(
            [Map(level, values / (values.mean() + 1e-6)).cells(shape) for level, values in maps[1:]], axis=0
        )
        inside = np.arange(oddness.size) if mask is None else np.flatnonzero(mask)
        inside = inside[np.argsort(-oddness.ravel()[inside], kind="stable")]
        chosen = np.append(inside[: size // 2], random.permutation(inside[size // 2 :])[: size // 2])
        cells = None
        for start, strip in _strips(surface, maps):
            cells = np.empty((len(strip), len(chosen)), np.float32) if cells is None else cells
            here = (chosen >= start) & (chosen < start + strip.shape[1])
            cells[:, here] = strip[:, chosen[here] - start]
        return cls(np.asarray(cells), is_bad, mask is not None)

    def examples(self, network: Perceptron | None, random: np.random.Generator) -> Floats:
        """(cells, features) to learn from: half are the worst, and half are any that have the picture's label."""
        count = self.cells.shape[1]
        order: Integers = np.argsort(-_logits([network], self.cells)) if network else np.arange(count)
        if not self.is_bad:
            chosen = np.append(order[: _GOOD_CELLS // 2], random.integers(count, size=_GOOD_CELLS // 2))
        elif self.is_masked:
            worst = order[: max(_SURE_CELLS, int(_SURE_SHARE * count))]
            chosen = np.concatenate([random.choice(each, _BAD_CELLS // 2) for each in (worst, order)])
        else:
            chosen = np.resize(order[:_SURE_CELLS], _BAD_CELLS)
        return np.asarray(self.cells[:, chosen].T)


def _logits(networks: Sequence[Perceptron], cells: Floats) -> Floats:
    good, bad = np.mean([network.scores(cells) for network in networks], axis=0)
    return np.asarray(bad - good)


@stored("known-defects")
@dataclass(frozen=True, eq=False)
class KnownDefects:
    networks: tuple[Perceptron, ...]
    """One from each round. Their mean is steadier than the last."""

    @classmethod
    def fit(cls, bags: Sequence[Bag], random: np.random.Generator) -> "KnownDefects":
        networks: list[Perceptron] = []
        for _ in range(_ROUNDS):
            examples = [bag.examples(networks[-1] if networks else None, random) for bag in bags]
            labels = np.repeat([int(bag.is_bad) for bag in bags], [len(each) for each in examples])
            noise = np.full(len(bags[0].cells), _NOISE)
            networks.append(
                fit_perceptron(
                    np.concatenate(examples),
                    labels,
                    2,
                    noise=noise,
                    heavy_tailed=noise < 0,
                    steps=_STEPS,
                    random=random,
                )
            )
        return cls(tuple(networks))

    def map(self, surface: Surface, maps: Sequence[Map]) -> Map:
        """A root of the odds that each cell shows a known kind of defect, given the other checks' maps."""
        logits = np.concatenate([_logits(self.networks, strip) for _, strip in _strips(surface, maps)])
        return Map(
            0, np.exp(logits.clip(max=_MOST_LOGIT) / _TEMPERATURE).reshape(surface.patches[0].shape[1:])
        )

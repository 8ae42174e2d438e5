"""A class and its probability for every pixel, from perceptrons over the filter bank.

    narrow filters, at each pixel ───────── detail network ──────────────────────────┐
    wide filters and texture,     ┌─────── texture network ──── smoothed ── doubled ─┼── weighted sum of logs
    in blocks of 4×4 pixels ──────┴─────── context network ──── smoothed ── doubled ─┘

Features pass through the networks a strip at a time, and are never held whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Box
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.descriptors.filter_bank import FilterBank, channel_planes, feature_strips, scales_of
from mottle.descriptors.texture_energy import BLOCK, BLOCK_OCTAVE, block_means
from mottle.errors import PictureError
from mottle.imageops.blur import blur_reach, blurred, guided
from mottle.imageops.checks import with_color
from mottle.imageops.octaves import double, shape_at, source_rows
from mottle.learning.perceptron import Perceptron
from mottle.learning.stacking import add_vote, decide, to_probabilities

_FILTERED_BANDS = 8
"""More bands than this are filtered as so many means of neighbouring bands, and each is also blurred once."""

_FLAT_VARIANCE = 0.001


@stored("pixel-filters")
@dataclass(frozen=True)
class PixelFilters:
    """The features that some networks read, and the octave at which they read them."""

    sigmas: tuple[float, ...]
    windows: tuple[float, ...]
    octave: int

    @cached_property
    def bank(self) -> FilterBank:
        return FilterBank(self.sigmas, self.windows)

    def names(self, channels: int) -> list[str]:
        if self._shapes_in_gray(channels):
            colors = [name for name in self._levels.names(channels) if not name.startswith("lightness")]
            return self.bank.names() + colors
        names = self.bank.names(min(channels, _FILTERED_BANDS))
        return names + self._each_band.names(channels) if channels > _FILTERED_BANDS else names

    def strips(self, planes: Floats, gray: Floats) -> Iterator[tuple[int, Floats]]:
        """`feature_strips` of `channel_planes`."""
        if len(planes) > _FILTERED_BANDS:
            means = [sum(some[1:], some[0]) / len(some) for some in np.array_split(planes, _FILTERED_BANDS)]
            scales = scales_of(self.bank, np.array(means), gray) + scales_of(self._each_band, planes, gray)
        elif self._shapes_in_gray(len(planes)):
            scales = scales_of(self.bank, planes[:1], gray) + scales_of(self._levels, planes[1:], gray)
        else:
            scales = scales_of(self.bank, planes, gray)
        return feature_strips(scales, gray.shape, self.octave)

    def probabilities(self, networks: Sequence[Perceptron], planes: Floats, gray: Floats) -> list[Floats]:
        """Each network's, of shape (classes, rows, columns) in this octave."""
        strips = [[network.scores(strip) for network in networks] for _, strip in self.strips(planes, gray)]
        return [to_probabilities(np.concatenate(scores, axis=1)) for scores in zip(*strips, strict=True)]

    def _shapes_in_gray(self, channels: int) -> bool:
        """At single pixels, the derivatives of the two opponent colours are mostly noise and compression."""
        return channels == 3 and self.octave == 0

    @property
    def _levels(self) -> FilterBank:
        return FilterBank(self.sigmas, families=["intensity"])

    @property
    def _each_band(self) -> FilterBank:
        return FilterBank(self.sigmas[:1], families=["intensity"])


@stored("block-vote")
@dataclass(frozen=True)
class BlockVote:
    """One network's probabilities for blocks, smoothed in one way."""

    network: int
    sigma: float
    """In blocks."""

    keeps_edges: bool
    weight: float

    @property
    def reach(self) -> int:
        return BLOCK * blur_reach(self.sigma) * (1 + self.keeps_edges)

    def smoothed(self, probabilities: Floats, guide: Floats) -> Floats:
        if self.keeps_edges:
            return guided(probabilities, guide, self.sigma, _FLAT_VARIANCE).clip(0, 1)
        return blurred(probabilities, self.sigma)


def margin_for(filters: PixelFilters, votes: Sequence[BlockVote]) -> int:
    """How far the votes look beyond a pixel, up to a multiple of the period. Doubling adds a block, and its own one."""
    reach = filters.bank.reach + max((vote.reach for vote in votes), default=0) + 2 * BLOCK
    return reach + -reach % filters.bank.period


DETAIL_FILTERS = PixelFilters((0.7, 1.4, 2.8, 5.6), (), 0)
BLOCK_FILTERS = PixelFilters((5.6, 11.2, 22.4), (3.0, 8.0, 32.0), BLOCK_OCTAVE)
# What a new classifier starts from. These weights stand where no strokes can be held out.
DETAIL_WEIGHT = 0.35
VOTES = (BlockVote(0, 1.5, False, 0.2), BlockVote(0, 2.3, True, 0.2), BlockVote(1, 2.0, True, 0.3))

MARGIN = margin_for(BLOCK_FILTERS, VOTES)
"""How far a crop to learn from must reach beyond its marks, unless the picture ends."""

PERIOD = BLOCK_FILTERS.bank.period
"""Its first row and column are multiples of this."""


def planes_for(pixels: Array, channels: int) -> tuple[Floats, Floats]:
    """`channel_planes` for a classifier of so many channels. Grey and RGB serve for each other."""
    given = pixels.shape[2] if pixels.ndim == 3 else 1
    if {given, channels} == {1, 3}:
        pixels = with_color(
            (pixels if given == 3 else pixels.reshape(pixels.shape[:2]))[None], channels == 3
        )[0]
    elif given != channels:
        raise PictureError(
            f"it has {given} bands, where the marked pictures have {channels}: give the same bands"
        )
    return channel_planes(pixels, rgb=True)


@stored("pixel-classifier")
@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """A tile that starts at a multiple of `period` gets exactly the whole picture's answers, `margin` from its cuts."""

    classes: Annotated[Integers, "classes"]
    """The classes' values in the marks, ascending."""

    channels: int
    detail_filters: PixelFilters
    detail: Perceptron
    detail_weight: float
    block_filters: PixelFilters
    networks: tuple[Perceptron, ...]
    votes: tuple[BlockVote, ...]
    bias: Annotated[Floats, "classes"]

    @cached_property
    def period(self) -> int:
        return max(self.detail_filters.bank.period, self.block_filters.bank.period, BLOCK)

    @cached_property
    def margin(self) -> int:
        reach = max(
            margin_for(self.detail_filters, []),
            margin_for(self.block_filters, self.votes) if self.votes else 0,
        )
        return reach + -reach % self.period

    def check(self) -> None:
        """Raise `ValueError` if the parts of one that was read from a file do not fit together."""
        parts = [(self.detail_filters, 0, [self.detail]), (self.block_filters, BLOCK_OCTAVE, self.networks)]
        for filters, octave, networks in parts:
            length = len(filters.names(self.channels))
            if filters.octave != octave or not filters.sigmas or (octave and min(filters.sigmas) < 5.6):
                raise ValueError("its filters do not suit their octave")
            for network in networks:
                if network.scores(np.zeros((length, 1), np.float32)).size != len(self.classes):
                    raise ValueError("a network has the wrong number of classes")
        if not all(0 <= vote.network < len(self.networks) and vote.reach >= 0 for vote in self.votes):
            raise ValueError("a vote has no network")
        if not len(self.classes) or not 0 < self.classes.min() <= self.classes.max() <= limits.MAP_LABELS + 1:
            raise ValueError("its classes do not fit a byte")

    def predict(self, pixels: Array, window: Box | None = None) -> tuple[Array, Array]:
        """Each pixel's class, and its probability out of 255, as uint8 of shape (height, width).

        Args:
            pixels: uint8, or float32 from 0 to 1, of shape (height, width) or (height, width, channels).
            window: The part of `pixels` to answer for, such as a tile without its margin. By default, all.
        """
        planes, gray = planes_for(pixels, self.channels)
        whole = Box.from_shape(gray.shape)
        window = window or whole
        # The detail needs less of a margin than the blocks.
        period = max(self.detail_filters.bank.period, BLOCK)
        near = window.padded(margin_for(self.detail_filters, [])).aligned(period).clipped(gray.shape)
        blocks = Box(near.left // BLOCK, near.top // BLOCK, *shape_at(near.shape, BLOCK_OCTAVE)[::-1])
        totals = self._block_totals(planes, gray)[:, *blocks.slices()].copy()
        halves = double(totals, 0, np.empty((len(totals), *shape_at(near.shape, 1)), np.float32))
        labels, confidence = np.empty((2, *near.shape), np.uint8)
        classes = self.classes.astype(np.uint8)
        for top, strip in self.detail_filters.strips(planes[:, *near.slices()], gray[near.slices()]):
            rows = range(top, top + strip.shape[1])
            sources = source_rows(rows, halves.shape[1])
            scores = np.empty((len(classes), *strip.shape[1:]), np.float32)
            double(halves[:, sources.start : sources.stop].copy(), top, scores)
            add_vote(scores, to_probabilities(self.detail.scores(strip)), self.detail_weight)
            decide(scores, classes, labels[top : rows.stop], confidence[top : rows.stop])
        return labels[window.slices(near)], confidence[window.slices(near)]

    def _block_totals(self, planes: Floats, gray: Floats) -> Floats:
        totals = np.empty((len(self.bias), *shape_at(gray.shape, BLOCK_OCTAVE)), np.float32)
        totals[:] = self.bias[:, None, None]
        if not self.votes:
            return totals
        probabilities, guide = (
            self.block_filters.probabilities(self.networks, planes, gray),
            block_means(gray)[0],
        )
        for vote in self.votes:
            add_vote(totals, vote.smoothed(probabilities[vote.network], guide), vote.weight)
        return totals

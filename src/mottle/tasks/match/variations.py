"""Which augmented copies `match` makes of each reference, and which of them it must drop.

One reference has to stand for its whole label, so the amounts are wider than `train`'s, and spread evenly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.progress import Progress, log
from mottle.features.augmenter import working_pixels
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction, are_whole, chunked
from mottle.features.recipe import Recipe
from mottle.features.worker import describe_arrays
from mottle.imageops.augmentation import Amounts, Change, augmented
from mottle.images.sources import Source
from mottle.learning import SEED
from mottle.learning.batches import row_batches
from mottle.learning.exemplars import AugmentedRows, Role, label_means
from mottle.learning.matching import AdaptedMetric
from mottle.learning.neighbors import squared_euclidean
from mottle.learning.transforms import unit_rows
from mottle.parallel import Pool

_FACTORS = 2**0.5, 2, 8**0.5
_SCALES = *(Amounts(shrink=factor) for factor in _FACTORS), *(Amounts(zoom=factor) for factor in _FACTORS)

BASIC = (
    *_SCALES,
    *(Amounts(corner=corner) for corner in range(4)),
    *(Amounts(gain=gain) for gain in (0.7, 1.4)),
    *(Amounts(gamma=gamma) for gamma in (0.6, 1.6)),
    *(Amounts(cast=cast) for cast in ((0.9, 1, 1.1), (1.1, 1, 0.9))),
    Amounts(sigma=1),
)
"""The copies that every divergence is calibrated on."""

_HARSH = Amounts(noise=7), Amounts(gamma=0.4), Amounts(gamma=2.3)
FURTHER = (
    *(Amounts(degrees=degrees) for degrees in (90, 45, 135, 180, 270)),
    Amounts(mirror=True),
    *_HARSH,
    Amounts(shrink=4),
    Amounts(zoom=4),
    *(scale._replace(gamma=gamma) for scale in _SCALES for gamma in (0.6, 1.6)),
    *(scale._replace(degrees=90) for scale in _SCALES),
    *(scale._replace(degrees=degrees) for scale, degrees in zip(_SCALES, (45, 135) * 3, strict=True)),
)
"""For the adapted divergence alone, which compares a picture with the copies themselves."""

_VARIATIONS = Amounts(), *BASIC, *FURTHER
_KINDS = np.array([each.kinds for each in _VARIATIONS])


def _role(amounts: Amounts) -> Role:
    if amounts in FURTHER:
        return Role.HARSH if amounts in _HARSH else Role.EXTRA
    return Role.MILD if amounts.corner is None else Role.CORNER


_ROLES = np.array([_role(each) for each in _VARIATIONS])
_REVERSALS = [_VARIATIONS.index(each) for each in (Amounts(mirror=True), Amounts(degrees=180))]

# Limits on one call of `with_copies`: the values of all the copies, and the side of a picture.
_COPIED_VALUES, _LARGEST_SIDE = 2**26, 1024

_COPIES_PER_TASK = 128

_GAPS, _COSINES = (0.25, 1.2, 2, 4, 10), (0.35, 0.56, 0.76, 0.86, 0.9)
"""The cosine between a change and the way to another label, above which that is what the two differ by.

It depends on their squared distance over that of a reference from its corners. The less that is, the more of the
distance is sampling noise, which no change can explain.
"""

_LOW_COSINE, _MERGED_DIVERGENCE = 0.62, 0.28
"""The limit for two labels whose divergence would fall below the second figure if every change were ignored.

It is also the limit for a turn or a mirror, which seldom leads towards another texture by chance.
"""

_MERGED_GAP = 8
_OPPOSED_COSINE = -0.1
_FEW_LABELS, _COLOR_SHARE = 12, 0.1
_ROUNDING = 1e-6
_LABELS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class VariedRows:
    """The rows of references and of their copies, in any order."""

    matrix: Floats
    """It may have other rows too, since subsets share it."""

    places: Integers
    """Where each row lies in `matrix`."""

    owners: Integers
    """The reference of each row."""

    variations: Integers
    """Each row's index into `_VARIATIONS`, which is 0 for a picture as it is."""

    def __getitem__(self, which: Mask | Integers) -> "VariedRows":
        return VariedRows(self.matrix, self.places[which], self.owners[which], self.variations[which])

    @classmethod
    def originals(cls, rows: Floats) -> "VariedRows":
        return cls(rows, np.arange(len(rows)), np.arange(len(rows)), np.zeros(len(rows), np.int64))

    @property
    def kinds(self) -> Integers:
        """The bits of each row's `Change`."""
        return np.asarray(_KINDS[self.variations])

    @property
    def roles(self) -> Integers:
        return np.asarray(_ROLES[self.variations])

    def encoded(self, recipe: Recipe, labels: Integers, pool: Pool) -> tuple[Encoder, AugmentedRows]:
        """An encoder that is fitted to all but the extra rows, and all the rows as it gives them."""
        encoder = Encoder.fit(recipe, self.matrix, using=self.places[self.roles != Role.EXTRA])
        order = np.lexsort((self.variations, self.owners))
        rows = encoder.apply(self.matrix, self.places[order], pool=pool)
        widths = [part.shape[1] for part in encoder.split(rows)]
        color = np.repeat([block.color for block in recipe.blocks], widths)
        return encoder, AugmentedRows(
            rows, np.arange(len(rows)), np.bincount(self.owners), labels, color, self.roles[order]
        )


def with_copies(
    known: VariedRows,
    extraction: Extraction,
    labels: Integers,
    variations: Sequence[Amounts],
    per_label: int,
    pool: Pool,
) -> VariedRows:
    """Add copies of the references, about ``per_label`` at most. A label's references take the variations in turn."""
    # Their levels are measurements, and one band's may be all that tells two labels apart.
    if extraction.recipe.bands:
        variations = [each for each in variations if not each.kinds & (Change.BRIGHTNESS | Change.COLOR)]
    counts, room = np.bincount(labels), _COPIED_VALUES // extraction.rows.size
    by_label, once = per_label // counts, -(-len(variations) // counts)
    if room < len(variations):  # A label then gets each variation only once, which bounds the time too.
        by_label = np.minimum(by_label, once)
    if room < np.minimum(by_label, once).min():
        log.warning(
            "With this many references, each gets only some of the changed copies, so fewer changes are ignored."
        )
    wanted = np.clip(by_label, 1, max(1, min(room, len(variations))))[labels]
    numbers = np.resize([_VARIATIONS.index(each) for each in variations], wanted.sum())
    own = iter(np.split(numbers, np.cumsum(wanted)[:-1]))
    chunks = chunked(extraction.sources, -(-_COPIES_PER_TASK // int(wanted.max())), pool)
    jobs = ([(source, next(own)) for source in chunk] for chunk in chunks)
    progress = Progress("Studying changed references", len(numbers))
    start = len(known.matrix)
    matrix, usable = np.empty((start + len(numbers), extraction.recipe.length), np.float32), []
    for part in pool.map(partial(_copy_rows, extraction.recipe), jobs, pure=are_whole(extraction.sources)):
        matrix[start + progress.done :][: len(part)] = part
        usable.append(np.isfinite(part).all(axis=1))
        progress.advance(len(part))
    matrix[:start], added = known.matrix, np.flatnonzero(np.concatenate(usable))
    return VariedRows(
        matrix,
        np.append(known.places, start + added),
        np.append(known.owners, np.repeat(np.arange(len(labels)), wanted)[added]),
        np.append(known.variations, numbers[added]),
    )


class Confusions(NamedTuple):
    """Where copies of one label imitate another."""

    mended: VariedRows
    """The rows without those copies."""

    heeded: list[Change]
    """The kinds of change that each label differs from another by."""

    pairs: Integers
    """Of shape (pairs, 2): the labels that differ by a change."""


def find_confusions(
    copies: VariedRows, recipe: Recipe, encoder: Encoder, labels: Integers, pool: Pool
) -> Confusions:
    """Find the labels that differ by a change. The references' own rows must come first.

    Each variation shifts a label's rows in some direction. If another label lies that way, near or far, both lose
    every copy with that kind of change. A variation of two kinds cannot say which is to blame, so it goes alone.

    The features barely tell left from right. So where two labels are each other's mirror image or half turn, they swap
    those copies, and the accidents of each reference then count for neither label.
    """
    originals = encoder.apply(copies.matrix[: len(labels)])
    counts, owners = np.bincount(labels), labels[copies.owners]

    def shifts(members: Mask) -> Floats:
        return np.asarray(
            encoder.apply(copies.matrix, copies.places[members]) - originals[copies.owners[members]]
        )

    means, corners = label_means(originals, labels)[1], copies.roles == Role.CORNER
    noise = np.zeros(len(counts))
    cropped, spreads = label_means(np.sum(shifts(corners) ** 2, axis=1, keepdims=True), owners[corners])
    noise[cropped] = spreads[:, 0] / counts[cropped]
    merged = _merged(copies.encoded(recipe, labels, pool)[1], pool) if len(means) > 2 else None
    color = np.repeat(
        [block.color for block in recipe.blocks], [p.shape[1] for p in encoder.split(originals)]
    )
    colors = means[:, color]
    rounded = means.astype(np.float32) if len(means) > _LABELS_AT_ONCE else means
    numbers = np.unique(copies.variations[copies.kinds != 0]).tolist()

    def imitations(first: int) -> list[Integers]:
        """For each variation, the imitators among some labels and those that they imitate, of shape (2, pairs)."""
        some = slice(first, first + _LABELS_AT_ONCE)
        found: list[Integers] = []
        distances = _distances(means[some], means)
        gaps = distances**2 / ((noise[some, None] + noise) / 2 + _ROUNDING)
        # Two lone labels lie on opposite sides of the centre, so their divergence is high however alike they are.
        close = gaps < _MERGED_GAP if merged is None else merged[some]
        cosines = np.minimum(np.interp(gaps, _GAPS, _COSINES), np.where(close, _LOW_COSINE, 1))
        # Among many labels some lie in any direction by chance. No turn or blur explains a pair whose colours differ.
        same_color = _distances(colors[some], colors) <= _COLOR_SHARE**0.5 * distances + _ROUNDING
        same_color |= len(means) <= _FEW_LABELS or color.all()
        for number in numbers:
            members = (copies.variations == number) & (owners >= some.start) & (owners < some.stop)
            if not members.any():
                found.append(np.empty((2, 0), np.int64))
                continue
            moved, mean_shifts = label_means(shifts(members), owners[members])
            kinds, own = _VARIATIONS[number].kinds, moved - first
            limits = cosines[own].clip(max=_LOW_COSINE if kinds in Change.MIRROR | Change.ROTATE else 1)
            along = unit_rows(mean_shifts).astype(rounded.dtype) @ rounded.T
            along -= along[np.arange(len(moved)), moved, None]
            possible = same_color[own] | bool(kinds & (Change.COLOR | Change.BRIGHTNESS))
            rows, imitated = np.nonzero(possible & (along > limits * distances[own] + _ROUNDING))
            found.append(np.array([moved[rows], imitated]))
        return found

    heeded, pairs = np.zeros(len(counts), np.int64), np.zeros((len(counts), len(counts)), bool)
    harmless, swaps = np.ones(len(owners), bool), []
    for number, *parts in zip(
        numbers, *pool.map(imitations, range(0, len(means), _LABELS_AT_ONCE)), strict=True
    ):
        members, kinds = copies.variations == number, _VARIATIONS[number].kinds
        imitators, imitated = np.hstack(parts)
        pairs[np.minimum(imitators, imitated), np.maximum(imitators, imitated)] = True
        harmless[members] = ~np.isin(owners[members], imitators)
        if number in _REVERSALS and len(imitators):
            moved, mean_shifts = label_means(shifts(members), owners[members])
            firsts = np.flatnonzero(members)[np.searchsorted(owners[members], np.arange(moved[-1] + 1))]
            swaps += [
                (firsts[giver], taker)
                for giver, taker in sorted(_opposed(mean_shifts, moved, imitators, imitated))
            ]
        if len(kinds) == 1:
            heeded[np.union1d(imitators, imitated)] |= kinds
    harmless &= copies.kinds & heeded[owners] == 0
    given, takers = np.array(swaps, np.int64).reshape(-1, 2).T
    mended = copies[np.concatenate([np.flatnonzero(harmless), given])]
    mended.owners[harmless.sum() :], mended.variations[harmless.sum() :] = np.searchsorted(labels, takers), 0
    return Confusions(mended, [Change(bits) for bits in heeded.tolist()], np.argwhere(pairs))


def _merged(copies: AugmentedRows, pool: Pool) -> Mask:
    """For each two labels, whether little would separate them if every change were ignored. It spoils the copies."""
    classes, means = label_means(copies.originals, copies.labels)
    metric = AdaptedMetric.without_penalties(copies, copies.matrix)
    starts = np.searchsorted(copies.labels, classes)

    def is_close(batch: slice) -> Mask:
        return np.asarray(
            np.minimum.reduceat(metric.compare(means[batch])[0], starts, axis=1) < _MERGED_DIVERGENCE
        )

    close = np.vstack([*pool.map(is_close, row_batches(len(means), len(copies.places)))])
    return np.asarray(close | close.T)


def _opposed(
    shifts: Floats, moved: Integers, imitators: Integers, imitated: Integers
) -> set[tuple[int, int]]:
    """In both orders, the pairs of an imitator and an imitated label that one variation shifts in opposite ways."""
    directions = dict(zip(moved.tolist(), unit_rows(shifts), strict=True))
    return {
        pair
        for one, other in zip(imitators.tolist(), imitated.tolist(), strict=True)
        if other in directions and directions[one] @ directions[other] < _OPPOSED_COSINE
        for pair in ((one, other), (other, one))
    }


def _distances(some: Floats, means: Floats) -> Floats:
    return np.sqrt(squared_euclidean(some, means))


def _copy_rows(recipe: Recipe, jobs: list[tuple[Source, Integers]]) -> Floats:
    """A row for each of some variations of some references. It is NaN if the copy is too small for the recipe."""
    copies = (copy for job in jobs for copy in _copies(recipe, *job))
    return describe_arrays(recipe, copies, sum(len(numbers) for _, numbers in jobs))


def _copies(recipe: Recipe, source: Source, numbers: Integers) -> Iterator[Array]:
    pixels, _ = working_pixels(source, recipe)
    if not recipe.decoded_side and not any(block.resize.crop for block in recipe.blocks):
        top, left = (max(0, side - _LARGEST_SIDE) // 2 for side in pixels.shape[:2])
        pixels = pixels[top : top + _LARGEST_SIDE, left : left + _LARGEST_SIDE]
    for amounts in (_VARIATIONS[number] for number in numbers):
        yield augmented(pixels, amounts.kinds, np.random.default_rng(SEED), amounts)

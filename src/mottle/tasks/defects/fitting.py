"""Learning a `Detector`, and judging each of its pictures by a detector that never saw it.

The pictures are read several times, and only samples of them are held. Each reading but the first is by fold:

    1. fingerprints, and samples of good cells   →  folds, and what good looks like without each
    2. peaks, and bags of cells                  →  suspects; if there are any, this is repeated without them
    3. with known defects, the peaks once more   →  the limits
    4. scores and boxes
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.display import counted
from mottle._core.geometry import Shape
from mottle.descriptors.surface import CELL
from mottle.errors import DataError
from mottle.features.copies import copy_sets, fingerprint
from mottle.features.depth import Depth, RangeNeededError
from mottle.features.extraction import surveyed_depth
from mottle.features.good_surface import GoodSurface, Grid, SurfaceSample
from mottle.features.known_defects import Bag, KnownDefects
from mottle.images.defect_masks import masked_cells
from mottle.images.layouts import GROUPED_ABOVE, GROUPED_BY
from mottle.images.names import some_of
from mottle.images.sources import Source, joined
from mottle.learning import current_seed
from mottle.learning.alarms import Promise, find_suspects, fit_limits
from mottle.learning.splits import SplitGroups, factorize
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.reading import log_note, refuse_skipped, report_intake
from mottle.tasks.defects.checks import Checks, SurfaceReader, peaks_of, read_each
from mottle.tasks.defects.detector import Detector, Verdicts
from mottle.tasks.defects.lots import Lots

K = TypeVar("K")
T = TypeVar("T")
_LEAST_PICTURES = 3
_FOLDS, _PEEKED_PICTURES = 5, 7
_LEARNT_PICTURES, _SAMPLED_CELLS = 400, 100_000
"""Good pictures beyond this many serve only to set the limits."""

_BAG_CELLS, _ALL_BAG_CELLS = 1000, 300_000
_NOVELTY_ALLOWANCE = 0.5
"""With known defects, the other checks' limits lie so many spreads higher, which leaves most false alarms to theirs."""

_FAILING_SHARE = 0.25
"""If this share of good pictures fails whenever its group is held out, the groups are products and not batches."""

_MOST_PRODUCTS = 10
"""More groups than this are never taken for products, unless they are folders."""


class Seen(NamedTuple):
    """What the first reading keeps of a picture."""

    digest: int
    fingerprint: Array
    is_masked: bool = False
    sample: SurfaceSample | None = None


class Learnt(NamedTuple):
    model: Detector
    held_out: Verdicts
    """The good pictures, and then the bad."""

    is_bad: Mask
    suspects: Mask
    promise: Promise
    seen: list[Seen]
    groups: set[str]
    """Those whose other pictures would flatter a score. It is empty if the groups are products."""

    split: str
    units: str
    """How many independent good pictures or groups there are."""


def look_at(
    reader: SurfaceReader, source: Source, grid: Grid | None = None, cells: int = 0, seed: int = 0
) -> Seen:
    """With a ``grid``, about so many ``cells`` of each level are sampled too."""
    picture, pixels = reader.read(source)
    seen = Seen(picture.digest, fingerprint(pixels, has_bands=picture.has_bands))
    if grid is None:
        return seen._replace(is_masked=masked_cells(source, pixels.shape[:2], CELL) is not None)
    random = np.random.default_rng([seed, picture.digest])
    return seen._replace(sample=SurfaceSample.of(reader.describe(pixels), grid, cells, random))


def copies_among(seen: Sequence[Seen], is_bad: Mask, pool: Pool) -> Integers:
    """A number shared by near-copies. Parts in a jig all pass for copies, and then only identical pictures count."""
    digests = np.array([each.digest for each in seen], np.uint64)
    copies = copy_sets(np.stack([each.fingerprint for each in seen]), digests, pool)
    distinct = np.unique(digests, return_index=True)[1]
    sizes = np.bincount(copies[distinct[~is_bad[distinct]]], minlength=1)
    return factorize(digests.tolist()) if 2 * sizes.max() >= sizes.sum() else copies


@serial_blas()
def learn(lots: Lots, depth: Depth, false_alarms: float, pool: Pool) -> Learnt:
    try:
        return _Learner(lots, depth, false_alarms, pool).learn()
    except RangeNeededError:
        depth = surveyed_depth(lots.good.sources + lots.bad.sources, depth, pool)
        return _Learner(lots, depth, false_alarms, pool).learn()


def _shape_of(depth: Depth, source: Source) -> tuple[int, ...]:
    return np.atleast_3d(depth.scaled(depth.read(source))).shape


def _usual_shape(sources: list[Source], depth: Depth, pool: Pool) -> tuple[Shape, int]:
    """The median height and width of a few usable pictures, and their most channels."""
    step = -(-len(sources) // _PEEKED_PICTURES)
    for start in range(step):
        if shapes := read_each(sources[start::step], partial(_shape_of, depth), pool, "Reading pictures")[0]:
            height, width, _ = np.quantile(list(shapes.values()), 0.5, axis=0, method="lower").tolist()
            return (height, width), max(shape[2] for shape in shapes.values())
    return (1, 1), 1


def _peaks_and_bag(
    checks: Checks, is_bad: bool, size: int, seed: int, source: Source
) -> tuple[Floats, Bag | None]:
    picture, pixels = checks.reader.read(source)
    surface = checks.reader.describe(pixels)
    maps, bag = checks.maps(surface), None
    if size:
        mask = masked_cells(source, pixels.shape[:2], CELL)
        bag = Bag.of(surface, maps, is_bad, mask, size, np.random.default_rng([seed, picture.digest]))
    return peaks_of(maps), bag


def _deal(sets: Integers, is_bad: Mask, random: np.random.Generator) -> Integers:
    """A fold for each picture. Sets go round in turn: the good, the mixed, the bad. So both kinds are spread out."""
    has_good, has_bad = (np.bincount(sets, each) > 0 for each in (~is_bad, is_bad))
    order = np.lexsort((random.random(len(has_bad)), has_bad, ~has_good))
    return np.asarray(np.argsort(order) % min(_FOLDS, has_good.sum()))[sets]


class _Round(NamedTuple):
    """Each fold's checks and, last, those of all the pictures; and what they find in their held-out pictures."""

    checks: list[Checks]
    peaks: Floats
    """Of the good pictures."""

    bags: Sequence[Bag | None]


class _Learner:
    def __init__(self, lots: Lots, depth: Depth, false_alarms: float, pool: Pool) -> None:
        self.lots, self.false_alarms, self.pool, self.seed = lots, false_alarms, pool, current_seed()
        good = [replace(source, masks=()) for source in lots.good.sources]
        self.shape, channels = _usual_shape(good, depth, pool)
        self.grid = Grid.for_shape(self.shape)
        reader = SurfaceReader(depth, channels, self.grid.levels)
        learnt = [good[index] for index in self._some(len(good), _LEARNT_PICTURES)]
        sample = partial(look_at, reader, grid=self.grid, cells=_SAMPLED_CELLS // len(learnt), seed=self.seed)
        seen, skipped = read_each(learnt, sample, pool, "Learning good pictures")
        sampled = set(learnt)
        others = [source for source in good + lots.bad.sources if source not in sampled]
        more, also_skipped = read_each(others, partial(look_at, reader), pool, "Reading pictures")
        seen |= more
        self.sources = [source for source in good + lots.bad.sources if source in seen]
        self.seen = [seen[source] for source in self.sources]
        self.is_bad = np.arange(len(seen)) >= sum(source in seen for source in good)
        self.reader = replace(reader, depth=depth.with_default_range())
        self.intake = report_intake(
            joined([lots.good, lots.bad]), skipped + also_skipped, int((~self.is_bad).sum())
        )
        if (count := len({each.digest for each in self.seen[: (~self.is_bad).sum()]})) < _LEAST_PICTURES:
            raise DataError(
                f"there {'is' if count == 1 else 'are'} only {counted(count, 'distinct good picture')}: give at least "
                f"{_LEAST_PICTURES}, and better 50, so that some can be held out to set the threshold"
            )
        self.copies = copies_among(self.seen, self.is_bad, pool)
        self.suspects = np.zeros(len(seen), bool)
        self._split(factorize(source.group for source in self.sources))

    def _some(self, count: int, most: int) -> Integers:
        return np.sort(np.random.default_rng(self.seed).permutation(count)[:most])

    def _split(self, groups: Integers) -> None:
        self.groups = SplitGroups.of(self.is_bad.astype(np.int64), groups, self.copies)
        self.folds = _deal(self.groups.ids, self.is_bad, np.random.default_rng(self.seed))
        self.fold_count = int(self.folds.max()) + 1

    def learn(self) -> Learnt:
        good = ~self.is_bad
        found = self._judge(self._fit_good())
        groups = {source.group for source in self.sources if source.group}
        if self._groups_are_products(found):
            names = some_of(source.group for source in compress(self.sources, good) if source.group)
            self.intake += log_note(
                f"The groups of good pictures ({names}) look like different products, so pictures are held out one "
                "by one. The share of false alarms holds for these products, and not for a new one."
            )
            groups.clear()
            self._split(np.arange(len(good)))
            found = self._judge(self._fit_good())
        self.suspects[good] = find_suspects(found.peaks)
        if self.suspects.any():
            found = self._judge(self._fit_good())
        allowances = np.zeros(found.peaks.shape[1] - 1)
        if self.is_bad.any():
            found = self._judge(self._fit_known(found), bags=False)
            allowances = np.append(allowances + _NOVELTY_ALLOWANCE, 0)
        limits, promise = fit_limits(
            found.peaks, self.suspects[good], self.groups.ids[good], self.false_alarms, allowances
        )
        promised, counts = (
            max(promise.false_alarms, self.false_alarms),
            (int(good.sum()), int(self.is_bad.sum())),
        )
        detectors = [
            Detector(each, limits, self.false_alarms, promised, *counts, self.shape) for each in found.checks
        ]
        judges = [detectors[fold] for fold in self.folds]
        if self._bad_in_one_fold:  # Every perceptron has learnt them.
            judges[counts[0] :] = [
                replace(judges[-1], checks=replace(judges[-1].checks, known=None))
            ] * counts[1]
        places = self._read_by(judges, lambda judge: judge.worst_place)
        held_out = Verdicts.of(dict(zip(self.sources, places, strict=True)), judges, self.intake)
        return Learnt(
            detectors[-1],
            held_out,
            self.is_bad,
            self.suspects,
            promise,
            self.seen,
            groups,
            *self._describe_split(),
        )

    @property
    def _bad_in_one_fold(self) -> bool:
        return len(np.unique(self.folds[self.is_bad])) == 1

    def _fit_good(self) -> list[Checks]:
        def fit(fold: int) -> Checks:
            used = np.flatnonzero((self.folds != fold) & ~self.suspects)
            samples = [sample for index in used if (sample := self.seen[index].sample)]
            samples = samples or [each.sample for each in self.seen if each.sample]
            return Checks(
                self.reader, GoodSurface.fit(samples, self.grid, np.random.default_rng([self.seed, fold]))
            )

        return list(self.pool.local.map(fit, range(self.fold_count + 1)))

    def _fit_known(self, found: _Round) -> list[Checks]:
        def fit(fold: int) -> Checks:
            used = ((self.folds != fold) & ~self.suspects) | (self.is_bad & self._bad_in_one_fold)
            bags = [bag for bag in compress(found.bags, used) if bag]
            return replace(
                found.checks[fold], known=KnownDefects.fit(bags, np.random.default_rng([self.seed, fold]))
            )

        return list(self.pool.local.map(fit, range(self.fold_count + 1)))

    def _judge(self, checks: list[Checks], *, bags: bool = True) -> _Round:
        """Read every picture under its fold's checks."""
        bagged = np.array([each.sample is not None for each in self.seen]) | self.is_bad
        bagged &= bags and self.is_bad.any()
        size = max(2, min(_BAG_CELLS, _ALL_BAG_CELLS // max(1, int(bagged.sum()))))
        jobs = zip(
            [checks[fold] for fold in self.folds], self.is_bad.tolist(), (size * bagged).tolist(), strict=True
        )
        found = self._read_by(list(jobs), lambda job: partial(_peaks_and_bag, *job, self.seed))
        peaks, some = zip(*found, strict=True)
        return _Round(checks, np.array(peaks)[~self.is_bad], some)

    def _read_by(self, keys: Sequence[K], function_for: Callable[[K], Callable[[Source], T]]) -> list[T]:
        """For each picture, what the function for its key gives."""
        parts: dict[K, list[Source]] = {}
        for key, source in zip(keys, self.sources, strict=True):
            parts.setdefault(key, []).append(source)
        found: dict[Source, T] = {}
        for key, sources in parts.items():
            some, skipped = read_each(sources, function_for(key), self.pool, "Judging held-out pictures")
            refuse_skipped(skipped)
            found |= some
        return [found[source] for source in self.sources]

    def _groups_are_products(self, found: _Round) -> bool:
        count = len({source.group for source in compress(self.sources, ~self.is_bad)})
        are_folders = self.lots.good.grouped_by in (GROUPED_BY, GROUPED_ABOVE)
        if count < 2 or (count > _MOST_PRODUCTS and not are_folders) or self.groups.ungrouped[0]:
            return False
        inside = self._judge([found.checks[-1]] * len(found.checks), bags=False).peaks
        suspects, alone = find_suspects(inside), np.arange(len(inside))
        limits = fit_limits(inside, suspects, alone, 0.01, np.zeros(inside.shape[1] - 1))[0]
        return bool(np.mean(limits.scores(found.peaks).max(axis=1) > 1) > _FAILING_SHARE)

    def _describe_split(self) -> tuple[str, str]:
        good = ~self.is_bad
        count = len(np.unique(self.groups.ids[good]))
        by_group = count < len(np.unique(self.copies[good]))
        grouped_by = (self.lots.good.grouped_by or "").replace(GROUPED_BY, "the folders of good pictures")
        split = f"{self.fold_count}-fold cross-validation, by " + (
            f"group (groups are {grouped_by})" if by_group else "picture"
        )
        if self.groups.copy_count:
            split += f", with {counted(self.groups.copy_count, 'near-copy', 'near-copies')} kept beside their originals"
        if self._bad_in_one_fold:
            split += (
                ". The known defects are too few to hold any out, so they are scored as new kinds would be"
            )
        return split, counted(count, "group") + " of good pictures" if by_group else counted(
            count, "distinct good picture"
        )

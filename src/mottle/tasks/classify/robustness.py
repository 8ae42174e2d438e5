"""Augmentation in training: which kinds of change to learn, the copies to learn from, and how a model stands each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from xxhash import xxh3_128_digest

from mottle._core.arrays import Floats, Integers, Mask
from mottle.features.augmenter import Augmenter, Copy
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.presets import is_auto
from mottle.features.spec import Block
from mottle.imageops.augmentation import EVERY_CHANGE, Change, random_changes
from mottle.learning import current_seed
from mottle.learning.invariance import ChangeTrial
from mottle.learning.splits import NEVER_HELD_OUT, balanced_sample
from mottle.learning.validation import CrossValidation
from mottle.parallel import Pool

_PROBED_PER_CLASS, _PROBED = 8, (100, 400)
_WIDER = 4
_PAIRS_CHECKED, _PROBED_PER_SUSPECT = 3, 40
_SKILL_LOST, _PAIR_SKILL_LOST = 0.2, 0.5
"""The share of the accuracy above chance whose loss rules a kind out: among all classes, and between two."""

_MIN_HELD_OUT = 8
_MILD = Change.TILT | Change.NOISE | Change.COMPRESSION
"""Used when there are too few pictures to validate on, since classes seldom differ by these."""

_COPIES = 3200
_COPIED_PIXELS = 2**27
_COPIED_VALUES = 2**26
_MOST_PER_PICTURE = 8


@dataclass(frozen=True)
class Robustness:
    """How a model stands one kind of change, on pictures that it was not fitted to.

    Attributes:
        change: The kind, such as `"blur"`, or `"none"` for the same pictures unchanged.
        augmented: Whether training used copies with this change. If not, and `augment` was `"auto"`, it confuses
            the classes.
        accuracy: The share of the changed pictures that is named right.
        pictures: How many were scored.
    """

    change: str
    augmented: bool
    accuracy: float
    pictures: int


class CopiedRows(NamedTuple):
    """The rows of some augmented copies."""

    rows: Floats
    originals: Integers
    kinds: Integers

    def of(self, pictures: Mask) -> "CopiedRows":
        """The copies of some pictures."""
        own = pictures[self.originals]
        return CopiedRows(self.rows[own], self.originals[own], self.kinds[own])


class AugmentOption(NamedTuple):
    kinds: Change | None
    """None if validation is to choose them."""

    covers_named: bool
    """Whether named features are augmented too, and not only those that ``auto`` chooses."""

    @classmethod
    def of(cls, augment: Any) -> "AugmentOption":
        augment = augment[0] if isinstance(augment, list | tuple) and len(augment) == 1 else augment
        if augment is None or augment is True or is_auto(augment):
            return cls(None, augment is not None)
        if augment is False or (isinstance(augment, str) and augment.strip().lower() == "none"):
            return cls(Change(0), False)
        return cls(Change.named(augment), True)


class Augmentation:
    """The copies of one training's pictures.

    A sample of the pictures gets a *probe* for each kind: a copy with that change alone. Validation chooses the kinds
    by those. Further copies then mix the chosen kinds, within a budget, so that large sets get few.
    """

    def __init__(
        self,
        extraction: Extraction,
        labels: Integers,
        option: AugmentOption,
        further: tuple[Block, ...],
        pool: Pool,
    ) -> None:
        """Every row of a copy has its model's blocks, and then the ``further`` ones."""
        self._extraction, self._labels, self._further = extraction, labels, further
        self._given, self.covers_named = option
        self._augmenter = Augmenter(extraction.sources, extraction.recipe, pool, current_seed())
        self._chosen: dict[tuple[tuple[Block, ...], bytes], Change] = {}
        self._probe_rows: dict[tuple[Block, ...], CopiedRows] = {}
        self._copy_rows: dict[tuple[tuple[Block, ...], Change], CopiedRows | None] = {}
        most_values = _COPIED_VALUES // extraction.recipe.length
        probed = int(np.clip(_PROBED_PER_CLASS * (labels.max() + 1), *_PROBED))
        self._probed = balanced_sample(labels, max(1, min(probed, most_values // len(Change))))
        short, long = np.median(np.sort(extraction.shapes), axis=0)
        pixels = short * long * min(1, (extraction.recipe.decoded_side or short) / short) ** 2
        budget = min(_COPIES, most_values, max(int(_COPIED_PIXELS / pixels), _COPIES // 8))
        if len(labels) > budget // 2:  # A large set shows much variety of its own.
            budget //= 2
        each = int(np.clip(budget // len(labels), 1, _MOST_PER_PICTURE))
        places = [
            (index, number) for index in balanced_sample(labels, budget).tolist() for number in range(each)
        ]
        drawn = random_changes(np.random.default_rng(current_seed()), len(places))
        self._mixed = [Copy(*place, kinds) for place, kinds in zip(places, drawn, strict=True)]

    def prepare(self, blocks: tuple[Block, ...], validation: CrossValidation[Any]) -> Change:
        """Choose the kinds to learn by the pictures of a validation alone, and describe their copies.

        This uses the pool, so the threads that fit models only look the rows up.
        """
        if blocks not in self._probe_rows:
            self._probe_rows[blocks] = self._rows(self._probes(self._given or EVERY_CHANGE), blocks)
        key = blocks, xxh3_128_digest(validation.fold.tobytes() + validation.within.tobytes())
        if key not in self._chosen:
            self._chosen[key] = self._validated(blocks, validation) if self._given is None else self._given
        kinds = self._chosen[key]
        if kinds and (blocks, kinds) not in self._copy_rows:
            rows = self.copies(blocks, kinds)
            # The first choice is the usual one.
            self._copy_rows[blocks, kinds] = None if self._copy_rows else rows
        return kinds

    def probes(self, blocks: tuple[Block, ...]) -> CopiedRows:
        """The probes of every kind, or of those that the user named."""
        return self._probe_rows[blocks]

    def copies(self, blocks: tuple[Block, ...], kinds: Change) -> CopiedRows:
        """The copies to train on, with the probes of those kinds."""
        # Each copy loses the kinds that were not chosen, so choices that nearly agree share most of theirs.
        mixed = (copy._replace(kinds=copy.kinds & kinds) for copy in self._mixed if copy.kinds & kinds)
        if self._copy_rows.get((blocks, kinds)):
            return cast(CopiedRows, self._copy_rows[blocks, kinds])
        copies = [*self._probes(kinds), *mixed]
        # Interpolation blurs too, so turns are by quarters.
        if self._given is None and Change.BLUR not in kinds:
            copies = [copy._replace(exact=True) if copy.kinds & Change.ROTATE else copy for copy in copies]
        return self._rows(copies, blocks)

    def why_left_out(self, validation: CrossValidation[Any]) -> str | None:
        """Why `prepare` leaves any kinds out, unless the user chose them."""
        if self._given is not None:
            return None
        return (
            "there are too few pictures to try them on"
            if self._too_few(validation)
            else "they confuse the classes"
        )

    def _too_few(self, validation: CrossValidation[Any]) -> bool:
        fold = validation.fold[self._probed[validation.within[self._probed]]]
        return bool(np.sum(fold != NEVER_HELD_OUT) < _MIN_HELD_OUT or len(np.unique(fold)) < 2)

    def _probes(self, kinds: Change, sample: Integers | None = None) -> list[Copy]:
        pictures = (self._probed if sample is None else sample).tolist()
        return [Copy(index, _MOST_PER_PICTURE + kind, kind) for kind in kinds for index in pictures]

    def _rows(self, copies: list[Copy], blocks: Sequence[Block]) -> CopiedRows:
        rows, usable = self._augmenter.rows(copies, [*blocks, *self._further])
        originals, _, kinds, _ = np.array(copies, np.int64).reshape(-1, 4)[usable].T
        return CopiedRows(rows, originals, kinds)

    def _validated(self, blocks: tuple[Block, ...], validation: CrossValidation[Any]) -> Change:
        if self._too_few(validation):
            return _MILD
        sample = self._probed[validation.within[self._probed]]
        encoder = Encoder.fit(self._extraction.recipe, self._extraction.rows, blocks, sample)
        wider = balanced_sample(self._labels, _WIDER * len(self._probed))
        wider, kinds = wider[validation.within[wider]], Change(0)
        for kind in Change:
            trial = self._trial(kind, sample, blocks, encoder, validation)
            if trial and _fails(trial) and not trial.loses(_PAIR_SKILL_LOST) and len(wider) > 2 * len(sample):
                # A few pictures cannot teach every change.
                trial = self._trial(kind, wider, blocks, encoder, validation)
            if trial is None or _fails(trial):
                continue
            # A mirror may swap two signs among many. Few of their pictures were probed, so more of those decide.
            pairs = trial.suspect_pairs()[:_PAIRS_CHECKED]
            samples = (
                np.sort(np.concatenate([self._of_class(c, validation) for c in pair])) for pair in pairs
            )
            trials = (self._trial(kind, each, blocks, encoder, validation) for each in samples)
            if not any(each and each.loses(_PAIR_SKILL_LOST) for each in trials):
                kinds |= kind
        return kinds if Change.BLUR in kinds else kinds & ~(Change.TILT | Change.SCALE)  # They interpolate.

    def _of_class(self, label: int, validation: CrossValidation[Any]) -> Integers:
        members = np.flatnonzero(self._labels == label)
        members = members[:: -(-len(members) // _PROBED_PER_SUSPECT)]
        return np.asarray(members[validation.within[members]])

    def _trial(
        self,
        kind: Change,
        sample: Integers,
        blocks: tuple[Block, ...],
        encoder: Encoder,
        validation: CrossValidation[Any],
    ) -> ChangeTrial | None:
        """None if these features cannot describe such copies, or the pictures cannot be held out."""
        probes, fold = self._rows(self._probes(kind, sample), blocks), validation.fold[sample]
        if len(probes.rows) < len(sample) or len(np.unique(fold)) < 2:
            return None
        rows = encoder.apply(self._extraction.rows, sample)
        copies = encoder.moved_to(self._extraction.recipe.only(blocks)).apply(probes.rows)
        return ChangeTrial.run(rows, copies, self._labels[sample], fold, validation.split_groups.ids[sample])


def _fails(trial: ChangeTrial) -> bool:
    return trial.loses(_SKILL_LOST) or trial.misleads()


def robustness_table(kinds: Integers, right: Mask, learnt: Change) -> list[Robustness]:
    """From the kind of each held-out probe, or 0 for an unchanged picture, and whether it was named right."""
    return [
        Robustness(
            change=Change(kind).names[0] if kind else "none",
            augmented=bool(kind & learnt),
            accuracy=float(right[kinds == kind].mean()),
            pictures=int(np.sum(kinds == kind)),
        )
        for kind in np.unique(kinds).tolist()
    ]

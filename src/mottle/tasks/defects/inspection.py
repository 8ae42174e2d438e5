"""`defects`: learn what good looks like, say how well that works, and inspect."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Floats, Mask, Range
from mottle._core.display import counted
from mottle._core.progress import log
from mottle._core.threads import cached_property
from mottle.errors import DataError, OptionError
from mottle.features.depth import Depth
from mottle.images.annotations import AnnotationsLike
from mottle.images.bands import BandList
from mottle.images.inputs import Data, Input
from mottle.images.names import some_of
from mottle.images.patterns import GroupsLike, LabelsLike
from mottle.io.outputs import model_kind
from mottle.learning import SEED, seeded
from mottle.learning.scoring import error_curve
from mottle.parallel import Pool
from mottle.tasks.base.models import load_as
from mottle.tasks.base.reading import Intake, log_note
from mottle.tasks.defects.checks import read_each
from mottle.tasks.defects.detector import Detector, Verdicts
from mottle.tasks.defects.fitting import Learnt, copies_among, learn, look_at
from mottle.tasks.defects.lots import collect_grouped, collect_lots, truth_of

FALSE_ALARMS = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class DefectScore:
    """How well a detector tells defective pictures from good ones that it did not learn from.

    Attributes:
        verdicts: Those of the pictures that were scored.
        truth: Bool of shape (pictures,): whether each is really defective.
        split: Which pictures those are, in words.
    """

    verdicts: Verdicts
    truth: Mask
    split: str

    @cached_property
    def curve(self) -> tuple[Floats, Floats]:
        """The shares of false alarms and of misses at every threshold, from the highest down."""
        return error_curve(self.verdicts.scores, self.truth)

    @property
    def auc(self) -> float:
        """The area under the ROC curve: the chance that a defective picture scores higher than a good one."""
        alarms, misses = self.curve
        return float(np.trapezoid(1 - misses, alarms))

    @property
    def missed(self) -> Verdicts:
        """The defective pictures that passed, lowest score first."""
        return self.verdicts.ranked(self.truth & ~self.verdicts.defective, highest_first=False)

    @property
    def false_alarms(self) -> Verdicts:
        """The good pictures that failed, highest score first."""
        return self.verdicts.ranked(~self.truth & self.verdicts.defective)

    @property
    def miss_rate(self) -> float:
        """The share of the defective pictures that passed."""
        return float(np.mean(~self.verdicts.defective[self.truth]))

    @property
    def false_alarm_rate(self) -> float:
        """The share of the good pictures that failed."""
        return float(np.mean(self.verdicts.defective[~self.truth]))

    def __repr__(self) -> str:
        return (
            f"AUC {self.auc:.1%}; missed {len(self.missed):,} of {self.truth.sum():,} defective pictures, with false "
            f"alarms on {len(self.false_alarms):,} of {(~self.truth).sum():,} good ones"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Verdicts):
    """What `defects` gives: the verdicts, with the model and how far it can be trusted.

    Attributes:
        model: The `Detector`, which `save` writes.
        good: The verdicts of the good pictures, each by a detector that was made without it.
        suspects: Those of them that were set aside as probably not good, highest score first.
        promise: What the threshold can be said to give, in words.
        score: A `DefectScore`, if any defective pictures were known to be so.
    """

    model: Detector
    good: Verdicts
    suspects: Verdicts
    promise: str
    score: DefectScore | None

    def save(self, path: str | PathLike[str]) -> None:
        """Save the model, which `mottle.load` opens.

        Args:
            path: Where to write. An existing file is replaced only if it is a model of the same kind.
        """
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "false_alarms": self.model.false_alarms,
            "promised_false_alarms": self.model.promised_false_alarms,
            "promise": self.promise,
            "suspects": self.suspects["path"].tolist(),
        }
        if score := self.score:
            facts |= {
                "auc": score.auc,
                "miss_rate": score.miss_rate,
                "false_alarm_rate": score.false_alarm_rate,
                "missed": score.missed["path"].tolist(),
                "split": score.split,
            }
        return facts | super().summary()


def defects(
    good: Data,
    images: "Input | None" = None,
    *,
    bad: "Input | None" = None,
    masks: AnnotationsLike | None = None,
    false_alarms: float = FALSE_ALARMS,
    labels: LabelsLike = None,
    groups: GroupsLike = None,
    seed: int = SEED,
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Inspection:
    """Learn what good pictures look like, and find the pictures that depart from it anywhere.

    Args:
        good: Pictures, folders, manifests or arrays of good samples. Or labelled pictures, of which the class `good`
            (or `ok`, `normal` and the like) is good and the others are known defects, as in MVTec's layout.
        images: The pictures to inspect. By default those under `test/`, or else the given ones, each held out.
        bad: Pictures of known defects, to learn from too.
        masks: Where those defects are: a folder of masks named after the pictures, or a file or array for each.
        false_alarms: The share of good pictures that may fail, from 0.0001 to 0.5.
        labels: For `good`, a label for each picture, or a regular expression that finds it in the path.
        groups: None for the folders below `good` or a manifest's own; `"none"`; a regular expression; or a value
            for each picture of `good`. Pictures of one group are held out together.
        seed: Another number gives other folds and samples.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read: numbers from 1, ranges or names. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        An `Inspection`, whose table has each picture's `verdict`, `score` and worst place.

    Raises:
        DataError: If there are under three good pictures, or the labels do not say which are good.

    Examples:
        >>> from skimage import data
        >>> tiles = data.gravel().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
        >>> tiles[-1, 30:33, 8:56] = 0
        >>> defects(tiles[:-2], tiles[-2:])["verdict"].tolist()
        ['good', 'defective']
    """
    require_between("the share false_alarms", false_alarms, 1e-4, 0.5)
    if isinstance(good, Detector) or (isinstance(good, str | PathLike) and model_kind(Path(good))):
        load_as(Detector, good)
        raise OptionError("good is a saved model: to inspect pictures with it, use predict")
    pool, depth = Pool(workers, executor), Depth(patches=True).with_range(value_range).with_bands(bands)
    lots = collect_lots(good, labels, groups, bad, masks)
    given = None if images is None else collect_grouped(images, groups)
    with seeded(require_whole("seed", seed, 0, 2**32 - 1)):
        learnt = learn(lots, depth, float(false_alarms), pool)
    held_out, inputs = learnt.held_out, given or lots.test
    suspects = held_out.ranked(learnt.suspects)
    intake = held_out.intake + _notes(learnt, suspects)
    promise = _promise(learnt)
    log.info("%s", promise)

    verdicts = learnt.model.inspect(inputs, pool) if inputs else replace(held_out, intake=Intake())
    score = _score_of(verdicts, learnt, pool) if inputs and (not given or _is_one_set(images)) else None
    if score is None and given and lots.test:
        tested = learnt.model.inspect(lots.test, pool)
        score, intake = _score_of(tested, learnt, pool), intake + tested.intake
    if score is None and learnt.is_bad.any():
        score = DefectScore(held_out, learnt.is_bad, learnt.split)
    if score:
        log.info("%r. Split: %s.", score, score.split)
    return Inspection(
        verdicts.sources,
        verdicts.scores,
        verdicts.boxes,
        intake + verdicts.intake,
        verdicts.detectors,
        learnt.model,
        held_out.chosen(np.flatnonzero(~learnt.is_bad)),
        suspects,
        promise,
        score,
    )


def _is_one_set(images: object) -> bool:
    """Whether labels among the pictures to inspect can be meant as such. `good/ today/` does not call today's bad."""
    return not isinstance(images, list | tuple) or len(images) == 1


def _notes(learnt: Learnt, suspects: Verdicts) -> Intake:
    notes = Intake()
    if bad := int(learnt.is_bad.sum()):
        masked = sum(each.is_masked for each in learnt.seen)
        notes += log_note(
            f"Learnt from {counted(bad, 'picture')} of known defects, {masked:,} of them with a mask."
        )
    if suspects.sources:
        notes += log_note(
            f"Set aside {counted(len(suspects), 'good picture')} far unlike the others, to check by eye: "
            f"{some_of(source.name for source in suspects.sources)}."
        )
    return notes


def _percent(share: float) -> str:
    """To two figures.

    >>> _percent(1 / 31), _percent(0.999)
    ('3.2%', '100%')
    """
    return f"{float(f'{100 * share:.2g}'):g}%"


def _promise(learnt: Learnt) -> str:
    asked, (promised, with_suspects, needed) = learnt.model.false_alarms, learnt.promise
    share = f"{100 * asked:.3g}%"
    text = f"The threshold allows {share} of false alarms on pictures like the {learnt.units}."
    if promised > asked + 1e-9:
        text = (
            f"The threshold aims at {share} of false alarms on pictures like these. With {learnt.units}, no fewer "
            f"than {_percent(promised)} can be promised for new ones; {share} takes {needed:,} of them."
        )
    if with_suspects > max(asked, promised) + 1e-9:
        text += f" If the pictures that were set aside are good after all, expect up to {_percent(with_suspects)}."
    return text


def _score_of(verdicts: Verdicts, learnt: Learnt, pool: Pool) -> DefectScore | None:
    """If the pictures have labels: the score of those that share no group or near-copy with any that was learnt."""
    if (labels := truth_of(verdicts.sources)) is None:
        return None
    seen = read_each(
        verdicts.sources, partial(look_at, learnt.model.checks.reader), pool, "Looking for copies"
    )[0]
    if len(seen) < len(labels):
        raise DataError("some pictures changed while they were read: run it again")
    is_bad, count = np.append(learnt.is_bad, labels), len(learnt.is_bad)
    # A defect is small, so a picture with one may pass for a copy of the same part without it.
    sets = 2 * copies_among([*learnt.seen, *seen.values()], is_bad, pool) + is_bad
    is_new = ~np.isin(sets[count:], sets[:count]) & [
        source.group not in learnt.groups for source in verdicts.sources
    ]
    truth = is_bad[count:][is_new]
    if len(set(truth.tolist())) < 2:
        log.warning("The labelled pictures give no score, as they repeat those that were learnt from.")
        return None
    split = f"{counted(len(truth), 'separate picture')}, of which those not labelled good count as defective"
    if left_out := int((~is_new).sum()):
        split += (
            f"; {left_out:,} more are left out, as they share a group or a near-copy with those learnt from"
        )
    return DefectScore(verdicts.chosen(np.flatnonzero(is_new)), truth, split)

"""Saying in plain words how pictures were held out."""

from collections.abc import Sequence

import numpy as np

from mottle._core.arrays import Integers, Mask
from mottle._core.progress import counted
from mottle.images.sources import Source
from mottle.learning.splits import NEVER_HELD_OUT, Units

_NAMED = 5


def describe_split(units: Units, fold: Integers, classes: tuple[str, ...], grouped_by: str | None) -> str:
    """One or two sentences, to stand beside a score."""
    folds, held = int(fold.max()) + 1, int(np.sum(fold != NEVER_HELD_OUT))
    how = (
        f"{folds}-fold cross-validation" if folds > 1 else f"one split that holds out {held / len(fold):.0%}"
    )
    ungrouped = units.ungrouped & ~units.unscorable
    if grouped_by is None or units.ungrouped.all():
        why = "" if grouped_by is None else ", since no class has two groups"
        text = f"{how}, by picture{why}; different views of one object may lie on both sides"
    else:
        groups = counted(len(np.unique(units.unit[~units.ungrouped[units.labels]])), "group")
        text = f"{how}, keeping each of {groups} on one side (groups are {grouped_by})"
        if ungrouped.any():
            text += f"; {_names(classes, ungrouped)} had only one group and so was split by picture, which flatters it"
    if units.bridged and grouped_by is not None:
        text += "; groups that hold copies of one picture count as one, so remove those copies"
    if copies := units.copy_count:
        text += f"; {counted(copies, 'copy', 'copies')} stayed beside the original"
    if units.unscorable.any():
        text += f"; {_names(classes, units.unscorable)} had only one distinct picture and so was not scored"
    return text


def describe_test(sources: list[Source], trained_groups: Sequence[str], *, checked: bool) -> str:
    """The same for a test set. ``checked`` says whether copies of the training pictures were looked for."""
    text = f"{counted(len(sources), 'separate picture')} that the model was not trained on"
    if sources[0].group in trained_groups:
        text += (
            f"; folders such as {sources[0].group!r} recur in several classes and in training, and are taken to hold "
            "other objects here (if they are the same objects, give --groups a pattern that finds them)"
        )
    return (
        text
        if checked
        else f"{text}; this older model cannot tell altered copies of its pictures, so train it again"
    )


def _names(classes: tuple[str, ...], which: Mask) -> str:
    names = [repr(classes[index]) for index in np.flatnonzero(which)]
    if len(names) == 1:
        return f"class {names[0]}"
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"each of the classes {', '.join(names[:_NAMED])}{more}"

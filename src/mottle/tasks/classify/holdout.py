"""The cross-validated score: mottle's folds or a user's own splits, and the sentence that stands beside it."""

import warnings
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.display import counted
from mottle.errors import DataError, OptionError
from mottle.features.extraction import Extraction
from mottle.images.manifest_rows import is_pandas
from mottle.images.sources import Collection, Source
from mottle.learning.classifiers.adapter import fill_random_states
from mottle.learning.decisions import RecallThreshold, faded, prior_weights, reweighted
from mottle.learning.splits import NEVER_HELD_OUT, Split, SplitGroups, factorize
from mottle.learning.validation import nested_probabilities, split_probabilities
from mottle.tasks.base.models import Predictions
from mottle.tasks.base.reading import Intake
from mottle.tasks.classify.classifier import Classifier
from mottle.tasks.classify.evaluation import Evaluation
from mottle.tasks.classify.search import Search

_NAMED = 5
_MAX_FOLDS = 10_000


@dataclass(frozen=True)
class GivenSplits:
    """The splits of a splitter or a list, which are made and checked before any picture is read."""

    name: str
    splits: list[Split]
    listed: list[Source]
    """The pictures that the indices count, readable or not."""

    @classmethod
    def of(cls, cv: Any, data: Any, collection: Collection, labels: object, groups: object) -> "GivenSplits":
        """``data``, ``labels`` and ``groups`` are as the user gave them: a splitter sorts by their types."""
        sources, is_splitter = collection.sources, hasattr(cv, "split")
        if isinstance(cv, type | str | bytes) or not (is_splitter or isinstance(cv, Iterable)):
            raise OptionError(
                f"cv={cv!r:.60} is not understood: give a number of folds, a splitter such as KFold(5), or pairs of "
                "training and test indices"
            )
        if hasattr(cv, "test_fold") or not is_splitter:
            _refuse_shifted_indices(data, collection)
        if hasattr(cv, "test_fold") and len(cv.test_fold) != len(sources):
            raise OptionError(
                f"cv has folds for {len(cv.test_fold):,} pictures, but there are {len(sources):,}"
            )
        pairs = _run_splitter(cv, sources, labels, groups) if is_splitter else cv
        splits = [_checked_split(pair, number, sources) for number, pair in enumerate(pairs, 1)]
        if not splits:
            raise OptionError("cv gives no split: if it is a generator that has been used, make it again")
        return cls(type(cv).__name__ if is_splitter else "the given indices", splits, sources)

    def among(self, read: list[Source]) -> dict[int, Split]:
        """The splits by number, as indices into the pictures that were read. One with nothing to score is left out."""
        readable = set(read)
        is_read = np.array([source in readable for source in self.listed])
        row = (np.cumsum(is_read) - 1).astype(np.int32)
        splits = (Split(*(row[part[is_read[part]]] for part in split)) for split in self.splits)
        scored = {number: split for number, split in enumerate(splits) if len(split.test)}
        if not scored or not all(len(split.train) for split in scored.values()):
            raise DataError(
                "cv leaves no readable picture to train on, or none to score: mend the skipped ones"
            )
        return scored

    def describe(
        self, splits: list[Split], sources: list[Source], copies: Integers, grouped_by: str | None
    ) -> str:
        """Name the splitter, and say what it let lie on both sides."""
        text = f"{counted(len(splits), 'split')} by {self.name}"
        if grouped_by is None:
            text += "; no groups are known, so different views of one object may lie on both sides"
        elif leaks := _count_leaks(splits, factorize(source.group for source in sources)):
            text += (
                f"; in {leaks:,} of them pictures of one group lay on both sides, which flatters the score "
                f"(groups are {grouped_by})"
            )
        else:
            text += f", keeping each group on one side (groups are {grouped_by})"
        if leaks := _count_leaks(splits, copies):
            text += f"; in {counted(leaks, 'split')} copies of one picture lay on both sides, which flatters the score"
        times = np.bincount(np.concatenate([split.test for split in splits]), minlength=len(sources))
        if times.max() > 1:
            text += (
                f"; the {times.sum():,} predictions are of {counted(int(np.count_nonzero(times)), 'picture')}, "
                "and the interval counts each picture once"
            )
        if never := int(np.sum(times == 0)):
            text += f"; no split scored {never:,} of the {len(sources):,} pictures"
        return text


def checked_cv(
    cv: Any, data: Any, collection: Collection, labels: object, groups: object
) -> int | GivenSplits | None:
    """The ``cv`` option as a number of folds or as splits."""
    if isinstance(cv, Number):
        return require_whole("cv", cv, 2, _MAX_FOLDS)
    return None if cv is None else GivenSplits.of(cv, data, collection, labels, groups)


def numbered_folds(fold: Integers, count: int) -> dict[int, Split]:
    """The splits of ``count`` folds, none of which may be empty."""
    splits = {
        each: Split(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(count)
    }
    if (filled := sum(bool(len(split.test)) for split in splits.values())) < count:
        raise DataError(
            f"cv={count} is too many folds: with groups and copies kept whole, these pictures fill {filled:,}. "
            "Ask for fewer, or give a splitter"
        )
    return splits


def original_values(texts: Sequence[str], given: object) -> Array:
    """Labels or groups, which mottle holds as text, in the type that the user gave them.

    Those that came from files are integers or bools if they all read as such.

    >>> original_values(["2", "10"], None).tolist(), original_values(["2", "10"], ["10", "2"]).tolist()
    ([2, 10], ['2', '10'])
    """
    if isinstance(given, Iterable) and not isinstance(given, str):
        values = {str(value): value for value in given if np.isscalar(value)}
        if values.keys() >= set(texts):
            return np.array([values[text] for text in texts])
    if all(
        text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text for text in texts
    ):
        return np.array(list(map(int, texts)))
    return np.array([text == "True" for text in texts] if set(texts) == {"False", "True"} else texts)


def _refuse_shifted_indices(data: Any, collection: Collection) -> None:
    """A list keeps the place of a missing file, but a manifest drops its row, so the later ones move up."""
    if collection.skipped:
        cause = f"{collection.skipped[0].name} could not be listed ({collection.skipped[0].reason})"
    elif is_pandas(data) and len(data) != len(collection.sources):
        cause = "the DataFrame has empty or repeated rows"
    else:
        return
    raise DataError(f"{cause}, which would shift the indices of cv: mend it, or give the pictures as a list")


def _run_splitter(splitter: Any, sources: list[Source], labels: object, groups: object) -> list[Any]:
    splitter = deepcopy(splitter)
    fill_random_states(splitter)
    classes = original_values([str(source.label) for source in sources], labels)
    names = [source.group or f"picture {index}" for index, source in enumerate(sources)]
    known = original_values(names, groups) if any(source.group for source in sources) else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        try:
            return list(splitter.split(np.zeros((len(sources), 1)), classes, known))
        except ValueError as error:
            remedy = (
                " Give groups=, since these pictures have none."
                if known is None and "groups" in str(error)
                else ""
            )
            raise OptionError(
                f"cv={type(splitter).__name__} cannot split these pictures: {error}{remedy}"
            ) from error


def _checked_split(pair: Any, number: int, sources: list[Source]) -> Split:
    try:
        train, test = map(np.asarray, pair)
    except (TypeError, ValueError):
        raise OptionError(f"split {number} of cv is not a pair: give training and test indices") from None
    parts = []
    for given in (train, test):
        part = np.flatnonzero(given) if given.dtype == bool and given.shape == (len(sources),) else given
        if (
            part.ndim != 1
            or not len(part)
            or part.dtype.kind not in "iu"
            or part.min() < 0
            or part.max() >= len(sources)
        ):
            raise OptionError(
                f"split {number} of cv is not usable: give each part one or more indices from 0 to {len(sources) - 1}"
            )
        parts.append(part.astype(np.int32))
    split = Split(*parts)
    if len(shared := split.test[np.isin(split.test, split.train)]):
        raise OptionError(
            f"split {number} of cv has {sources[shared[0]].name} in both its parts: a model cannot be scored on a "
            "picture that it was trained on"
        )
    return split


def _count_leaks(splits: list[Split], sets: Integers) -> int:
    """How many splits have members of one set on both sides."""
    return sum(bool(np.isin(sets[split.test], sets[split.train]).any()) for split in splits)


def describe_split(
    split_groups: SplitGroups, fold: Integers, classes: tuple[str, ...], grouped_by: str | None
) -> str:
    """The sentence for mottle's own folds."""
    folds, held = int(fold.max()) + 1, int(np.sum(fold != NEVER_HELD_OUT))
    how = (
        f"{folds}-fold cross-validation" if folds > 1 else f"one split that holds out {held / len(fold):.0%}"
    )
    ungrouped = split_groups.ungrouped & ~split_groups.unscorable
    if grouped_by is None or split_groups.ungrouped.all():
        why = "" if grouped_by is None else ", since no class has two groups"
        text = f"{how}, by picture{why}; different views of one object may lie on both sides"
    else:
        groups = counted(
            len(np.unique(split_groups.ids[~split_groups.ungrouped[split_groups.labels]])), "group"
        )
        text = f"{how}, keeping each of {groups} on one side (groups are {grouped_by})"
        if ungrouped.any():
            text += f"; {_names(classes, ungrouped)} had only one group and so was split by picture, which flatters it"
    if split_groups.bridged and grouped_by is not None:
        text += "; groups that hold copies of one picture count as one, so remove those copies"
    if copies := split_groups.copy_count:
        text += f"; {counted(copies, 'copy', 'copies')} stayed beside the original"
    if split_groups.unscorable.any():
        text += f"; {_names(classes, split_groups.unscorable)} had only one distinct picture and so was not scored"
    return text


def _names(classes: tuple[str, ...], which: Mask) -> str:
    names = [repr(classes[index]) for index in np.flatnonzero(which)]
    if len(names) == 1:
        return f"class {names[0]}"
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"each of the classes {', '.join(names[:_NAMED])}{more}"


def cross_validated(
    search: Search,
    model: Classifier,
    extraction: Extraction,
    novelty: Floats,
    grouped_by: str | None,
    cv: int | GivenSplits | None,
    test_size: float | None,
) -> Evaluation | None:
    """The nested score: each held-out part is named by a model that was chosen and fitted without it."""
    outer, split_groups = search.validation, search.validation.split_groups
    fitted: list[Integers]
    if cv is None:
        outer = replace(outer, fold=split_groups.single_split(test_size)) if test_size else outer
        if not outer.parts:
            return None
        rows, fold = outer.rows, outer.fold[outer.rows]
        parts, fitted = (
            nested_probabilities(outer, search.choose),
            [np.flatnonzero(~part) for part in outer.parts],
        )
        sentence = describe_split(split_groups, outer.fold, model.classes, grouped_by)
    else:
        if isinstance(cv, GivenSplits):
            splits = cv.among(extraction.sources)
            sentence = cv.describe(list(splits.values()), extraction.sources, split_groups.copies, grouped_by)
        else:
            folds = split_groups.folds(cv)
            splits = numbered_folds(folds, cv)
            sentence = describe_split(split_groups, folds, model.classes, grouped_by)
        rows = np.concatenate([split.test for split in splits.values()])
        fold = np.repeat(list(splits), [len(split.test) for split in splits.values()])
        parts = split_probabilities(list(splits.values()), outer, search.choose, search.scores)
        fitted = [split.train for split in splits.values()]
    if outer.shares is not None:  # Each model's priors are those of its own training part.
        weights = [prior_weights(split_groups.labels[each], outer.shares) for each in fitted]
        parts = map(reweighted, parts, weights)
    order = np.argsort(rows, kind="stable")
    rows, fold, probabilities = rows[order], fold[order], np.concatenate(list(parts))[order]
    probabilities = faded(probabilities, novelty[rows])
    truth, decided = split_groups.labels[rows], probabilities.argmax(axis=1)
    if model.threshold:  # Each part is decided by a threshold that it took no part in setting.
        for part in (fold == each for each in np.unique(fold)):
            index, recall, known = model.threshold.index, model.threshold.recall, ~np.isin(rows, rows[part])
            if np.any(truth[known] == index):
                threshold = RecallThreshold.fit(probabilities[known], truth[known], index, recall)
            else:  # A single split has only the folds of its training part to go by.
                inner = search.validation.refolded(np.setdiff1d(np.arange(len(novelty)), rows[part]))
                held = faded(inner.probabilities(search.choose(inner)), novelty[inner.rows])
                threshold = RecallThreshold.fit(held, inner.truth, index, recall)
            decided[part] = threshold.decide(probabilities[part])
    sources = [extraction.sources[row] for row in rows]
    predictions = Predictions(
        sources, model.classes, probabilities, novelty[rows] > 1, model.recipe, Intake(), _decided=decided
    )
    return Evaluation(
        predictions, truth, fold, sentence, Intake(), 0, split_groups.ids[rows], model.threshold
    )

"""The pages of a `Training`, an `Evaluation` and some `Predictions`. The first holds the sections of the second."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mottle._core.arrays import Integers
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.learning.scoring import OperatingPoint, error_curve
from mottle.report.nearest_pictures import nearest_pictures
from mottle.report.page import SHEET_PICTURES, ErrorChart, Page, Sheet, percent
from mottle.report.thumbnails import Card, Thumbnails, data_uri, share_budget
from mottle.tasks.base.models import Predictions
from mottle.tasks.classify.evaluation import Evaluation
from mottle.tasks.classify.training import Training

_MOST_CLASSES = 200
_FEW_CLASSES = 12
_VIEWS_WHEN_FEW = 3
_RELIABILITY_BINS = 10
_CLASS_PICTURES = 400
_PICTURES_PER_CLASS = 16
_WHOLE_CLASSES = 48
_EXCERPT_CLASSES = 24
_LISTED_CONFUSIONS = 10
_USUAL_PICTURES = 300
_MOST_PICTURES = 700
_OVERVIEW_SIDE = 1000
_HEADLINE_CLASSES = 4
_RIGHT, _WRONG = (13, 148, 136), (226, 88, 34)

Cell = tuple[int, int]
"""A true class and a predicted one."""


def training_page(result: Training, thumbnails: Thumbnails) -> Page:
    model = result.model
    values = {
        "evaluation": None,
        "cautious": result.cautious,
        "classes": model.classes,
        "trained": Counter(source.label for source in result.sources),
        "samples": _samples_of(result.sources, model.classes, model.recipe, thumbnails),
    }
    if result.evaluation is not None:
        values |= _scored_sections(result.evaluation, result.evaluation.operating_point, thumbnails)
    return Page("training.html", values)


def evaluation_page(result: Evaluation, thumbnails: Thumbnails) -> Page:
    predictions = result.predictions
    samples = _samples_of(predictions.sources, predictions.classes, predictions.recipe, thumbnails)
    scored = _scored_sections(result, result.operating_point, thumbnails)
    return Page("evaluation.html", {**scored, "samples": samples, "cautious": None})


def predictions_page(result: Predictions, thumbnails: Thumbnails) -> Page:
    def sheet(title: str, members: Integers, shown: int = SHEET_PICTURES) -> Sheet:
        cards = [
            Card(
                thumbnails.of(result.sources[index], result.recipe),
                result.sources[index].name,
                result.labels[index],
                f"{percent(result.probability[index], 0)} sure",
            )
            for index in members[:shown]
        ]
        return Sheet(title, len(members), cards)

    surest = np.argsort(-result.probability, kind="stable")
    answers = result.predicted[surest]
    counts = np.bincount(answers, minlength=len(result.classes))
    given = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shares = share_budget(counts[given].tolist(), _CLASS_PICTURES, _PICTURES_PER_CLASS)
    values = {
        "counts": [(result.classes[each], int(counts[each])) for each in given],
        "by_class": [
            sheet(result.classes[each], surest[answers == each], shown)
            for each, shown in zip(given, shares, strict=True)
            if shown
        ],
        "nearest": nearest_pictures(result, thumbnails),
        "unsure": sheet("Least sure", surest[::-1], _PICTURES_PER_CLASS),
        "unfamiliar": sheet("Unfamiliar", np.flatnonzero(result.unfamiliar)),
    }
    return Page("predictions.html", values)


def _samples_of(
    sources: Sequence[Source], classes: Sequence[str], recipe: Recipe, thumbnails: Thumbnails
) -> dict[str, list[Card]]:
    """Each class's middle picture: the first is often an extreme, such as the farthest frame of a track."""
    members = defaultdict(list)
    for source in sources:
        members[source.label].append(source)
    present = [name for name in classes if name in members][:_MOST_CLASSES]
    views = _VIEWS_WHEN_FEW if len(present) <= _FEW_CLASSES else 1
    return {name: thumbnails.views(members[name][len(members[name]) // 2], recipe, views) for name in present}


def _scored_sections(
    evaluation: Evaluation, point: OperatingPoint | None, thumbnails: Thumbnails
) -> dict[str, Any]:
    """The values that ``evaluation.html`` needs to show a score."""
    return {
        "evaluation": evaluation,
        "classes": evaluation.predictions.classes,
        "scored": evaluation.score.confusion.sum(axis=1).tolist(),
        "confusion": _confusion_of(evaluation, thumbnails),
        "mistakes": _confident_mistakes(evaluation, thumbnails),
        "reliability": _reliability(evaluation),
        "point": point,
        "errors": _errors_of(evaluation, point),
        "worst": evaluation.score.worst_classes[:_HEADLINE_CLASSES],
    }


def _errors_of(evaluation: Evaluation, point: OperatingPoint | None) -> ErrorChart | None:
    """For the threshold's class, or else the rarer. None unless the model has two classes, and both were scored."""
    predictions, score = evaluation.predictions, evaluation.score
    counts = score.confusion.sum(axis=1)
    if len(counts) != 2 or not counts.all():
        return None
    index = predictions.classes.index(point.label) if point else int(counts.argmin())
    curve = error_curve(predictions.probabilities[:, index], evaluation.truth == index)
    alarms, misses = (1 - score.recall[[1 - index, index]]).tolist()
    return ErrorChart.of(curve, (alarms, misses), predictions.classes[index])


def _confident_mistakes(evaluation: Evaluation, thumbnails: Thumbnails) -> Sheet:
    predictions = evaluation.predictions
    wrong = np.flatnonzero(predictions.predicted != evaluation.truth)
    cards = [
        Card(
            thumbnails.of(predictions.sources[index], predictions.recipe),
            predictions.sources[index].name,
            f"{predictions.classes[evaluation.truth[index]]} → {predictions.labels[index]}",
            f"{percent(predictions.probability[index], 0)} sure",
        )
        for index in wrong[np.argsort(-predictions.probability[wrong], kind="stable")][:SHEET_PICTURES]
    ]
    return Sheet("Most confident mistakes", len(wrong), cards)


def _reliability(evaluation: Evaluation) -> list[tuple[float, float, int]]:
    """Mean confidence, accuracy and number of pictures, for each band of confidence that holds any."""
    confidence = evaluation.predictions.probability
    right = evaluation.predictions.predicted == evaluation.truth
    bands = np.minimum((confidence * _RELIABILITY_BINS).astype(int), _RELIABILITY_BINS - 1)
    members = (bands == band for band in np.unique(bands))
    return [(float(confidence[each].mean()), float(right[each].mean()), int(each.sum())) for each in members]


@dataclass(frozen=True)
class _Confusion:
    """The confusion matrix, cut down to what can be read, with the pictures behind each cell."""

    shown: list[int]
    """The classes that the table has rows and columns for."""

    sheets: dict[Cell, Sheet]
    """For each cell that is not empty and can be opened."""

    commonest: list[Cell]
    taken_for: dict[int, int]
    """The commonest wrong answer for each class that has one."""

    overview: str | None
    """The whole matrix as a picture, when the table is only an excerpt."""


def _confusion_of(evaluation: Evaluation, thumbnails: Thumbnails) -> _Confusion:
    counts = evaluation.score.confusion
    cells = np.argwhere(counts)
    cells = cells[np.argsort(-counts[counts > 0], kind="stable")]
    mistakes = [(truth, answer) for truth, answer in cells.tolist() if truth != answer]
    taken_for = dict(reversed(mistakes))
    whole = len(counts) <= _WHOLE_CLASSES
    shown = list(range(len(counts))) if whole else _most_confused(mistakes, len(counts))
    commonest = mistakes[:_LISTED_CONFUSIONS]
    linked = {*product(shown, shown), *taken_for.items(), *commonest}
    opened = [(each, each) for each in shown if counts[each, each]]
    opened += [cell for cell in mistakes if cell in linked]
    return _Confusion(
        shown=shown,
        sheets=_sheets(evaluation, opened, thumbnails),
        commonest=commonest,
        taken_for=taken_for,
        overview=None if whole else _overview(counts),
    )


def _most_confused(mistakes: list[Cell], classes: int) -> list[int]:
    ranked = dict.fromkeys([*(each for cell in mistakes for each in cell), *range(classes)])
    return sorted(list(ranked)[:_EXCERPT_CLASSES])


def _sheets(evaluation: Evaluation, cells: list[Cell], thumbnails: Thumbnails) -> dict[Cell, Sheet]:
    predictions, counts = evaluation.predictions, evaluation.score.confusion
    classes = predictions.classes
    # Sorted by cell and then by falling confidence, each cell's pictures are one run.
    order = np.lexsort((-predictions.probability, predictions.predicted, evaluation.truth))
    starts = counts.cumsum().reshape(counts.shape) - counts
    sizes = [int(counts[cell]) for cell in cells]
    budget = min(max(_USUAL_PICTURES, 2 * len(cells)), _MOST_PICTURES)
    sheets = {}
    for cell, size, pictured in zip(cells, sizes, share_budget(sizes, budget, SHEET_PICTURES), strict=True):
        cards = []
        for index in order[starts[cell] : starts[cell] + max(pictured, 1)]:
            source = predictions.sources[index]
            thumbnail = thumbnails.of(source, predictions.recipe) if pictured else None
            cards.append(Card(thumbnail, source.name, f"{percent(predictions.probability[index], 0)} sure"))
        truth, answer = (classes[each] for each in cell)
        title = f"{truth}, named right" if truth == answer else f"{truth} taken for {answer}"
        sheets[cell] = Sheet(title, size, cards)
    return sheets


def _overview(counts: Integers) -> str:
    """A pixel for each cell (or square of cells), as opaque as its share of the row."""
    edges = np.arange(0, len(counts), -(-len(counts) // _OVERVIEW_SIDE))
    pooled = np.add.reduceat(np.add.reduceat(counts, edges, axis=0), edges, axis=1)
    shares = pooled / np.maximum(pooled.sum(axis=1, keepdims=True), 1)
    colors = np.where(np.eye(len(pooled), dtype=bool)[..., None], _RIGHT, _WRONG)
    return data_uri(np.dstack([colors, 255 * np.sqrt(shares)]).astype(np.uint8), lossless=True)

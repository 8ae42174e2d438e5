"""The confusion matrix, cut down to what can be read, with the pictures behind each cell."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from mottle._core.arrays import Integers
from mottle.report.formats import percent
from mottle.report.pages.base import SHEET_PICTURES, Sheet
from mottle.report.thumbnails import Card, Thumbnails, allot, data_uri
from mottle.tasks.classify.classifier import Evaluation

_WHOLE_CLASSES = 48
_EXCERPT_CLASSES = 24
_LISTED_CONFUSIONS = 10
_USUAL_PICTURES = 300
_MOST_PICTURES = 700
_OVERVIEW_SIDE = 1000
_RIGHT, _WRONG = (13, 148, 136), (226, 88, 34)

Cell = tuple[int, int]
"""A true class and a predicted one."""


@dataclass(frozen=True)
class Confusion:
    shown: list[int]
    """The classes that the table has rows and columns for."""

    sheets: dict[Cell, Sheet]
    """For each cell that is not empty and can be opened."""

    commonest: list[Cell]
    taken_for: dict[int, int]
    """The commonest wrong answer for each class that has one."""

    overview: str | None
    """The whole matrix as a picture, when the table is only an excerpt."""


def confusion_of(evaluation: Evaluation, thumbnails: Thumbnails) -> Confusion:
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
    return Confusion(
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
    for cell, size, pictured in zip(cells, sizes, allot(sizes, budget, SHEET_PICTURES), strict=True):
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
    colours = np.where(np.eye(len(pooled), dtype=bool)[..., None], _RIGHT, _WRONG)
    return data_uri(np.dstack([colours, 255 * np.sqrt(shares)]).astype(np.uint8), lossless=True)

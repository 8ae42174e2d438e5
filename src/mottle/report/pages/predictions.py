"""The page of some `Predictions`."""

import numpy as np

from mottle._core.arrays import Integers
from mottle.report.formats import percent
from mottle.report.pages.base import SHEET_PICTURES, Page, Sheet, page_for
from mottle.report.thumbnails import Card, Thumbnails, allot
from mottle.tasks.base.prediction import Predictions

_CLASS_PICTURES = 400
_PICTURES_PER_CLASS = 16


@page_for.register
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
    shares = allot(counts[given].tolist(), _CLASS_PICTURES, _PICTURES_PER_CLASS)
    values = {
        "counts": [(result.classes[each], int(counts[each])) for each in given],
        "by_class": [
            sheet(result.classes[each], surest[answers == each], shown)
            for each, shown in zip(given, shares, strict=True)
            if shown
        ],
        "unsure": sheet("Least sure", surest[::-1], _PICTURES_PER_CLASS),
        "unfamiliar": sheet("Unfamiliar", np.flatnonzero(result.unfamiliar)),
    }
    return Page("predictions.html", values)

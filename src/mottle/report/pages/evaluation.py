"""The page of an `Evaluation`. Its sections are also the body of a training's page."""

from typing import Any

import numpy as np

from mottle.report.formats import percent
from mottle.report.pages.base import SHEET_PICTURES, Page, Sheet, page_for
from mottle.report.pages.confusion import confusion_of
from mottle.report.pages.samples import samples_of
from mottle.report.thumbnails import Card, Thumbnails
from mottle.tasks.classify.classifier import Evaluation

_RELIABILITY_BINS = 10


@page_for.register
def evaluation_page(result: Evaluation, thumbnails: Thumbnails) -> Page:
    predictions = result.predictions
    samples = samples_of(predictions.sources, predictions.classes, predictions.recipe, thumbnails)
    return Page("evaluation.html", {**scored_sections(result, thumbnails), "samples": samples})


def scored_sections(evaluation: Evaluation, thumbnails: Thumbnails) -> dict[str, Any]:
    """The values that ``evaluation.html`` needs to show a score."""
    return {
        "evaluation": evaluation,
        "classes": evaluation.predictions.classes,
        "scored": evaluation.score.confusion.sum(axis=1).tolist(),
        "confusion": confusion_of(evaluation, thumbnails),
        "mistakes": _confident_mistakes(evaluation, thumbnails),
        "reliability": _reliability(evaluation),
    }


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

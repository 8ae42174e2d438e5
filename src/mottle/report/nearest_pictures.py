"""Why a picture got its label: the training pictures that lie nearest to it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mottle.features.extraction import extract_all
from mottle.report.page import percent
from mottle.report.thumbnails import Card, Thumbnails, reading_pool
from mottle.tasks.base.models import Predictions
from mottle.tasks.classify.classifier import Classifier

_MOST_PICTURES = 48
_NEIGHBORS = 4


@dataclass(frozen=True)
class NearestPictures:
    rows: list[list[Card]]
    """A picture, and then its neighbours, nearest first."""

    found: int
    lost: int
    """How many of the neighbours' files are gone or changed."""


def nearest_pictures(result: Predictions, thumbnails: Thumbnails) -> NearestPictures | None:
    """For the least sure pictures, which are described again so that `predict` need keep no rows.

    None if the model has no index of its pictures.
    """
    model = result.predictor
    if not isinstance(model, Classifier) or (index := model.picture_index) is None:
        return None
    unsure = np.argsort(result.probability, kind="stable")[:_MOST_PICTURES]
    place = {result.sources[each]: each for each in unsure}
    extraction = extract_all(list(place), result.recipe, reading_pool())
    if not extraction.sources:
        return None
    nearest = index.nearest(model.encoder.apply(extraction.rows), model.scorer, _NEIGHBORS)
    wanted = np.unique(nearest).tolist()
    cards = {}
    for each, source in zip(
        wanted, reading_pool().map(partial(index.source, recipe=model.recipe), wanted), strict=True
    ):
        label = model.classes[index.labels[each]]
        cards[each] = (
            Card(thumbnails.of(source, model.recipe), source.name, label)
            if source
            else Card(None, "", label, "file not found, or changed")
        )
    rows = []
    for source, neighbors in zip(extraction.sources, nearest.tolist(), strict=True):
        own = place[source]
        detail = (
            f"{percent(result.probability[own], 0)} sure{', unfamiliar' if result.unfamiliar[own] else ''}"
        )
        picture = Card(thumbnails.of(source, result.recipe), source.name, result.labels[own], detail)
        rows.append([picture, *(cards[each] for each in neighbors)])
    lost = sum(card.thumbnail is None for card in cards.values())
    return NearestPictures(rows, len(cards) - lost, lost)

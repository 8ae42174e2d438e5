"""The page of some `Neighbors`."""

from mottle.report.page import Page, Sheet, figure
from mottle.report.thumbnails import Card, Thumbnails
from mottle.tasks.similar import Neighbors

_MOST_PICTURES = 200


def similar_page(result: Neighbors, thumbnails: Thumbnails) -> Page:
    shown = zip(result.sources[:_MOST_PICTURES], result.distances.tolist(), strict=False)
    cards = [
        Card(thumbnails.of(source, result.recipe), source.name, f"No. {rank}", f"distance {figure(distance)}")
        for rank, (source, distance) in enumerate(shown, 1)
    ]
    query = Card(thumbnails.of(result.query, result.recipe), result.query.name, "Query")
    return Page("similar.html", {"query": query, "nearest": Sheet("Nearest pictures", len(result), cards)})

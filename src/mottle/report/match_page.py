"""The page of some `Matches`."""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle.images.sources import Source
from mottle.report.page import Page, figure, percent
from mottle.report.thumbnails import Card, Thumbnails, share_budget
from mottle.tasks.match.references import Matches

_RIVALS = 2
_DOUBTFUL_PICTURES = 8
_LABEL_PICTURES = 160
_PICTURES_PER_LABEL = 40


@dataclass(frozen=True)
class Comparison:
    """A picture, then its best references, each with the points of an SVG line in a box of 1000×100."""

    cards: list[Card]
    curves: list[str]


@dataclass(frozen=True)
class Comparisons:
    """Some of ``total`` pictures."""

    title: str
    total: int
    shown: list[Comparison]


def matches_page(result: Matches, thumbnails: Thumbnails) -> Page:
    model = result.model
    references = [Source(name, pixels) for name, pixels in zip(model.names, model.thumbnails, strict=True)]

    def comparison(index: int) -> Comparison:
        source = result.sources[index]
        best = np.argsort(-result.probabilities[index], kind="stable")[:_RIVALS]
        nearest = result.nearest[index, best]
        detail = "unfamiliar" if result.unfamiliar[index] else ""
        cards = [Card(thumbnails.of(source, result.recipe), source.name, "Picture", detail)]
        cards += [
            Card(
                thumbnails.of(references[reference], result.recipe),
                model.names[reference],
                result.classes[label],
                f"{percent(result.probabilities[index, label], 0)} · {figure(result.divergences[index, label].item())}",
            )
            for label, reference in zip(best, nearest, strict=True)
        ]
        return Comparison(cards, _curves(np.vstack([result.profiles[index], model.profiles[nearest]])))

    def comparisons(title: str, members: Integers, shown: int = _DOUBTFUL_PICTURES) -> Comparisons:
        return Comparisons(title, len(members), [comparison(index) for index in members[:shown]])

    surest = np.argsort(-result.probability, kind="stable")
    counts = np.bincount(result.predicted, minlength=len(result.classes))
    order = np.argsort(-counts, kind="stable")
    shares = share_budget(counts[order].tolist(), _LABEL_PICTURES, _PICTURES_PER_LABEL)
    values = {
        "counts": [
            (result.classes[each], int(model.matcher.counts[each]), int(counts[each])) for each in order
        ],
        "plotted": result.recipe.blocks[0].text(),
        "unfamiliar": comparisons("Unfamiliar", np.flatnonzero(result.unfamiliar)),
        "unsure": comparisons("Least sure", surest[::-1]),
        "by_label": [
            comparisons(result.classes[each], surest[result.predicted[surest] == each], shown)
            for each, shown in zip(order, shares, strict=True)
            if shown
        ],
    }
    return Page("match.html", values)


def _curves(profiles: Floats) -> list[str]:
    """Steps on one scale.

    >>> _curves(np.array([[1.0, 0.5]]))
    ['0,0 500,0 500,50 1000,50']
    """
    low, high = min(profiles.min(), 0), profiles.max()
    heights = np.repeat(100 * (high - profiles) / ((high - low) or 1), 2, axis=1)
    edges = np.repeat(np.linspace(0, 1000, profiles.shape[1] + 1), 2)[1:-1]
    return [" ".join(f"{x:.0f},{y:.0f}" for x, y in zip(edges, each, strict=True)) for each in heights]

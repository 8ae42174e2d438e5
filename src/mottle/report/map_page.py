"""The report of a `TextureMap`: a viewer of each picture under its labels, a legend of areas, and example tiles."""

import base64
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mottle.learning.stroke_folds import StrokeScore
from mottle.report.page import Page, figure
from mottle.report.thumbnails import Card, Thumbnail, Thumbnails, file_uri, share_budget
from mottle.tasks.map.maps import (
    BACKGROUND,
    DAMAGED,
    ExampleTile,
    MappedPicture,
    Suggestion,
    TextureMap,
    full_legend,
)
from mottle.tasks.map.overviews import GLASS, SHADES, Layer, MapPreview, fair_limit
from mottle.tasks.map.region_models import TaughtModel

_MOST_PICTURES = 400
_PREVIEW_BYTES, _EXAMPLE_BYTES = 12_000_000, 1_500_000
"""As Base64, and with the text of the largest page, these make less than 20 MB."""
_PAGE_AREAS = 1800
"""Lines of the pictures' own legends, shared among them."""
_LISTED_AREAS = 24
_PAGE_EXAMPLES = 600
_LABEL_EXAMPLES = 8
_SUGGESTIONS, _LEAST_MISTAKEN = 6, 0.01
_LATER_SUGGESTION = 0.9
"""A picture's next place counts so much less, which spreads the suggestions over the pictures."""
_TRACE = 0.1
"""A picture with less of a label than this, against the picture with the most, has only stray cells of it."""
_RAMP = ("#fffadc", "#faa03c", "#be285a", "#280a50")
"""The colours of uncertainty from 0 to 1."""


@dataclass(frozen=True)
class _LegendLine:
    """A line of a legend. ``size`` sorts the areas, and ``extent`` says one in words."""

    label: int
    name: str
    color: str
    size: float
    extent: str
    share: float | None


@dataclass(frozen=True)
class _ScoreLine:
    """How a class did on held-out marks, with the class that it was most often ``taken_for``, and how often."""

    line: _LegendLine
    recall: float | None = None
    iou: float | None = None
    taken_for: _LegendLine | None = None
    mistaken: float = 0


@dataclass(frozen=True)
class _Panel:
    """One picture as the page shows it. ``view`` is all that the script needs, and holds no text of the user's."""

    picture: MappedPicture
    tiles: list[tuple[str, str]]
    view: dict[str, object]
    pixel_size: str
    areas: list[_LegendLine]


def map_page(result: TextureMap, thumbnails: Thumbnails) -> Page:
    legend, shown = _entries(result), result.pictures[:_MOST_PICTURES]
    most_bytes = fair_limit([each.preview.size for each in shown], _PREVIEW_BYTES)
    most_areas = min(_PAGE_AREAS // max(len(shown), 1), _LISTED_AREAS)
    lines = (_line(label, legend, list(result.pictures)) for label in legend)
    totals = [line for line in lines if line.share is not None or line.size]
    values = {
        "totals": totals,
        "sheets": list(zip(totals, _examples(result), strict=False)),
        "panels": [_panel(each, each.preview.within(most_bytes), legend, most_areas) for each in shown],
        "sentence": result.score and result.score.sentence(dict(result.legend)),
        "scores": result.score and _scores(result.score, totals),
        "suggestions": _suggestions(result) if isinstance(result.model, TaughtModel) else None,
        "ramp": ", ".join(_RAMP),
        "shades": SHADES,
        "glass": GLASS,
    }
    return Page("map.html", values)


def _entries(result: TextureMap) -> dict[int, tuple[str, str]]:
    """Each label's name and CSS colour."""
    return {
        label: (name, "transparent" if label == BACKGROUND else f"#{bytes(result.colors[label]).hex()}")
        for label, name in full_legend(result.legend).items()
    }


def _scores(score: StrokeScore, totals: list[_LegendLine]) -> list[_ScoreLine]:
    lines = {line.label: line for line in totals}
    classes = [lines[label] for label in score.classes.tolist()]
    mistakes = score.shares * (1 - np.eye(len(classes)))
    return [
        _ScoreLine(
            line, recall, iou, classes[own.argmax()] if own.max() >= _LEAST_MISTAKEN else None, own.max()
        )
        if is_scored
        else _ScoreLine(line)
        for line, is_scored, recall, iou, own in zip(
            classes, score.scored, score.recall, score.iou, mistakes, strict=True
        )
    ]


def _suggestions(result: TextureMap) -> list[tuple[Card, str]]:
    """The least certain places of all the pictures, each with its place for the viewer."""
    offered = [
        (rank, -place.uncertainty, number, place)
        for number, picture in enumerate(result.pictures)
        for rank, place in enumerate(picture.suggestions)
    ]
    offered.sort(key=lambda each: (each[1] * _LATER_SUGGESTION ** each[0], each[2]))
    return [
        _card(
            result.pictures[number],
            number,
            place,
            f"suggestion-{number}-{rank}",
            f"{result.legend[place.label]}, {1 - place.uncertainty:.0%} sure",
        )
        for rank, _, number, place in offered[:_SUGGESTIONS]
    ]


def _line(label: int, legend: dict[int, tuple[str, str]], pictures: list[MappedPicture]) -> _LegendLine:
    """A label over some pictures, in the best unit that they all have."""
    size: float
    size = pixels = sum(each.areas.get(label, 0) for each in pictures)
    if all(each.ground_areas is not None for each in pictures):
        size = sum(each.square_m(label) or 0.0 for each in pictures)
        extent = f"{figure(size)} m²" + (f" ({figure(size / 1e6)} km²)" if size >= 1e6 else "")
    elif all(each.full_microns_per_pixel and each.ground_areas is None for each in pictures):
        size = sum(each.square_mm(label) or 0.0 for each in pictures)
        extent = f"{figure(size)} mm²"
    else:
        extent = f"{pixels:,} px"
    mapped = max(sum(each.mapped_pixels for each in pictures), 1)
    share = None if label in (BACKGROUND, DAMAGED) else pixels / mapped
    return _LegendLine(label, *legend[label], size, extent, share)


def _examples(result: TextureMap) -> list[list[tuple[Card, str]]]:
    """For each label, every picture's most typical tile before any picture's second, with its place for the viewer."""
    offered: dict[int, list[tuple[int, float, int, int]]] = {label: [] for label in sorted(result.legend)}
    largest = 1
    for number, picture in enumerate(result.pictures):
        taken: Counter[int] = Counter()
        for index, example in enumerate(picture.examples):
            offered[example.label].append(
                (taken[example.label], -(picture.share(example.label) or 0), number, index)
            )
            taken[example.label] += 1
            largest = max(largest, len(example.jpeg))
    for places in offered.values():
        most = min((minus_share for _, minus_share, *_ in places), default=0)
        places[:] = [place for place in places if place[1] <= _TRACE * most]
    budget = min(_PAGE_EXAMPLES, _EXAMPLE_BYTES // largest)
    shares = share_budget([len(each) for each in offered.values()], budget, _LABEL_EXAMPLES)
    return [
        [
            _card(
                picture := result.pictures[number],
                number,
                picture.examples[index],
                f"example-{number}-{index}",
            )
            for *_, number, index in sorted(each)[:share]
        ]
        for each, share in zip(offered.values(), shares, strict=True)
    ]


def _card(
    picture: MappedPicture, number: int, tile: ExampleTile | Suggestion, key: str, caption: str = ""
) -> tuple[Card, str]:
    detail = f"{_length(picture, tile.width)} at {tile.x}, {tile.y}"
    card = Card(Thumbnail(key, file_uri(tile.jpeg, "jpeg")), picture.name, caption=caption, detail=detail)
    return card, f"{number} {tile.x} {tile.y} {tile.width}" if number < _MOST_PICTURES else ""


def _meters_per_pixel(picture: MappedPicture) -> float | None:
    return picture.full_meters_per_pixel or (picture.full_microns_per_pixel or 0) / 1e6 or None


def _length(picture: MappedPicture, pixels: int) -> str:
    if (scale := _meters_per_pixel(picture)) is None:
        return f"{pixels} px"
    units = (("km", 1e3), ("m", 1.0), ("cm", 1e-2), ("mm", 1e-3))
    unit, size = next((each for each in units if pixels * scale >= each[1]), ("µm", 1e-6))
    return f"{figure(float(f'{pixels * scale / size:.3g}'))} {unit}"


def _panel(
    picture: MappedPicture, preview: MapPreview, legend: dict[int, tuple[str, str]], most_areas: int
) -> _Panel:
    # Damage comes first, so that no cut can hide it.
    largest = sorted(picture.areas.keys() - {BACKGROUND}, key=lambda n: (n != DAMAGED, -picture.areas[n]))
    view = {
        "fullShape": [int(side) for side in picture.full_shape],
        "shape": [int(side) for side in preview.picture.shape],
        "cell": preview.cell,
        "smooth": preview.smooth,
        "meters": _meters_per_pixel(picture),
        "labels": _layer(preview.labels),
        "marks": preview.marks and _layer(preview.marks),
        "uncertainty": preview.uncertainty and _layer(preview.uncertainty),
    }
    return _Panel(
        picture,
        [(" ".join(map(str, box)), file_uri(jpeg, "jpeg")) for box, jpeg in preview.picture.tiles],
        view,
        _length(picture, 1) if _meters_per_pixel(picture) else "",
        [_line(label, legend, [picture]) for label in largest[:most_areas]],
    )


def _layer(layer: Layer) -> dict[str, object]:
    return {"shape": layer.shape, "step": layer.step, "packed": base64.b64encode(layer.packed).decode()}

"""The report of a `TextureMap`: a viewer of each picture under its labels, a legend of areas, and example tiles."""

import base64
from collections import Counter
from dataclasses import dataclass

from mottle.report.page import Page, figure
from mottle.report.thumbnails import Card, Thumbnail, Thumbnails, file_uri, share_budget
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, MappedPicture, TextureMap, full_legend, label_color
from mottle.tasks.map.overviews import GLASS, SHADES, Layer, MapPreview, fair_limit

_MOST_PICTURES = 400
_PREVIEW_BYTES, _EXAMPLE_BYTES = 12_000_000, 1_500_000
"""As Base64, and with the text of the largest page, these make less than 20 MB."""
_PAGE_AREAS = 1800
"""Lines of the pictures' own legends, shared among them."""
_LISTED_AREAS = 24
_PAGE_EXAMPLES = 600
_LABEL_EXAMPLES = 8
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
class _Panel:
    """One picture as the page shows it. ``view`` is all that the script needs, and holds no text of the user's."""

    picture: MappedPicture
    tiles: list[tuple[str, str]]
    view: dict[str, object]
    pixel_size: str
    areas: list[_LegendLine]


def map_page(result: TextureMap, thumbnails: Thumbnails) -> Page:
    legend, shown = full_legend(result.legend), result.pictures[:_MOST_PICTURES]
    most_bytes = fair_limit([each.preview.size for each in shown], _PREVIEW_BYTES)
    most_areas = min(_PAGE_AREAS // max(len(shown), 1), _LISTED_AREAS)
    lines = (_line(label, legend, list(result.pictures)) for label in legend)
    totals = [line for line in lines if line.share is not None or line.size]
    values = {
        "totals": totals,
        "sheets": list(zip(totals, _examples(result), strict=False)),
        "panels": [_panel(each, each.preview.within(most_bytes), legend, most_areas) for each in shown],
        "ramp": ", ".join(_RAMP),
        "shades": SHADES,
        "glass": GLASS,
    }
    return Page("map.html", values)


def _line(label: int, legend: dict[int, str], pictures: list[MappedPicture]) -> _LegendLine:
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
    color = "transparent" if label == BACKGROUND else f"#{bytes(label_color(label, legend)).hex()}"
    return _LegendLine(label, legend[label], color, size, extent, share)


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
        [_card(result.pictures[number], number, index) for *_, number, index in sorted(each)[:share]]
        for each, share in zip(offered.values(), shares, strict=True)
    ]


def _card(picture: MappedPicture, number: int, index: int) -> tuple[Card, str]:
    example = picture.examples[index]
    thumbnail = Thumbnail(f"example-{number}-{index}", file_uri(example.jpeg, "jpeg"))
    card = Card(
        thumbnail, picture.name, detail=f"{_length(picture, example.width)} at {example.x}, {example.y}"
    )
    return card, f"{number} {example.x} {example.y} {example.width}" if number < _MOST_PICTURES else ""


def _meters_per_pixel(picture: MappedPicture) -> float | None:
    return picture.full_meters_per_pixel or (picture.full_microns_per_pixel or 0) / 1e6 or None


def _length(picture: MappedPicture, pixels: int) -> str:
    if (scale := _meters_per_pixel(picture)) is None:
        return f"{pixels} px"
    units = (("km", 1e3), ("m", 1.0), ("cm", 1e-2), ("mm", 1e-3))
    unit, size = next((each for each in units if pixels * scale >= each[1]), ("µm", 1e-6))
    return f"{figure(float(f'{pixels * scale / size:.3g}'))} {unit}"


def _panel(picture: MappedPicture, preview: MapPreview, legend: dict[int, str], most_areas: int) -> _Panel:
    # Damage comes first, so that no cut can hide it.
    largest = sorted(picture.areas.keys() - {BACKGROUND}, key=lambda n: (n != DAMAGED, -picture.areas[n]))
    view = {
        "fullShape": [int(side) for side in picture.full_shape],
        "shape": [int(side) for side in preview.picture.shape],
        "cell": preview.cell,
        "smooth": preview.smooth,
        "meters": _meters_per_pixel(picture),
        "labels": _layer(preview.labels),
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

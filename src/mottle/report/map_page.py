"""The report of a `TextureMap`: each picture under its labels, a legend of areas, and example tiles."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle.report.page import Page, figure
from mottle.report.thumbnails import Card, Thumbnail, Thumbnails, data_uri, file_uri, share_budget
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, MappedPicture, TextureMap, full_legend, label_color

_MOST_PICTURES = 400
_PAGE_PIXELS = 10_000_000
"""Shared among the overviews, so that they shrink as they grow in number."""
_PAGE_AREAS = 1800
"""Lines of the pictures' own legends, shared likewise."""
_LISTED_AREAS = 24
_PAGE_EXAMPLES = 600
_LABEL_EXAMPLES = 8
_SHADES = 16
_RAMP = ((255, 250, 220), (250, 160, 60), (190, 40, 90), (40, 10, 80))
"""The colours of uncertainty from 0 to 1, which is shown in `_SHADES` steps."""


@dataclass(frozen=True)
class _LegendLine:
    """A line of a legend."""

    label: int
    name: str
    color: str
    pixels: int
    square_mm: float | None
    share: float | None


@dataclass(frozen=True)
class _Panel:
    """One picture as the page shows it. ``overview``, ``overlay`` and ``uncertainty`` are images' ``src``."""

    picture: MappedPicture
    overview: str
    overlay: str
    uncertainty: str | None
    bar: tuple[float, str]
    areas: list[_LegendLine]


def map_page(result: TextureMap, thumbnails: Thumbnails) -> Page:
    legend, shown = full_legend(result.legend), result.pictures[:_MOST_PICTURES]
    count = max(len(shown), 1)
    totals = _totals(result, legend)
    values = {
        "totals": totals,
        "sheets": list(zip(totals, _examples(result), strict=False)),
        "panels": [_panel(each, legend, _PAGE_PIXELS // count, _PAGE_AREAS // count) for each in shown],
        "ramp": ", ".join(map(_css, _RAMP)),
    }
    return Page("map.html", values)


def _scale_bar(width: int, microns_per_pixel: float | None) -> tuple[float, str]:
    """A round length of up to a quarter of a picture's width: its share of that width, and its caption.

    >>> _scale_bar(2000, 0.5), _scale_bar(100_000, 0.25), _scale_bar(1000, None)
    ((0.2, '200 µm'), (0.2, '5 mm'), (0.2, '200 px'))
    """
    whole = width * (microns_per_pixel or 1)
    power = 10.0 ** math.floor(math.log10(whole / 4))
    length = power * max((step for step in (2, 5) if step * power <= whole / 4), default=1)
    number, unit = length, "px"
    if microns_per_pixel:
        number, unit = (length / 1000, "mm") if length >= 1000 else (length, "µm")
    return length / whole, f"{figure(number)} {unit}"


def _css(color: tuple[int, int, int]) -> str:
    return f"#{bytes(color).hex()}"


def _swatch(label: int, legend: dict[int, str]) -> str:
    return "transparent" if label == BACKGROUND else _css(label_color(label, legend))


def _totals(result: TextureMap, legend: dict[int, str]) -> list[_LegendLine]:
    """Each label over all pictures, in square millimetres only if every picture has a scale."""
    scaled = all(each.full_microns_per_pixel for each in result.pictures)
    mapped = max(sum(each.mapped_pixels for each in result.pictures), 1)
    totals = []
    for label, name in legend.items():
        pixels, textured = result.pixels_of(label), label not in (BACKGROUND, DAMAGED)
        square_mm = sum(each.square_mm(label) or 0.0 for each in result.pictures) if scaled else None
        if textured or pixels:
            share = pixels / mapped if textured else None
            totals.append(_LegendLine(label, name, _swatch(label, legend), pixels, square_mm, share))
    return totals


def _examples(result: TextureMap) -> list[list[Card]]:
    """For each label, every picture's deepest tile before any picture's second."""
    offered: dict[int, list[tuple[tuple[int, int], int, int]]] = {
        label: [] for label in sorted(result.legend)
    }
    for number, picture in enumerate(result.pictures):
        taken = dict.fromkeys(offered, 0)
        for index, example in enumerate(picture.examples):
            offered[example.label].append(((taken[example.label], -example.depth), number, index))
            taken[example.label] += 1
    shares = share_budget([len(each) for each in offered.values()], _PAGE_EXAMPLES, _LABEL_EXAMPLES)
    return [
        [_card(result.pictures[number], number, index) for _, number, index in sorted(each)[:share]]
        for each, share in zip(offered.values(), shares, strict=True)
    ]


def _card(picture: MappedPicture, number: int, index: int) -> Card:
    example, microns = picture.examples[index], picture.full_microns_per_pixel
    width = f"{example.width * microns:.3g} µm" if microns else f"{example.width} px"
    thumbnail = Thumbnail(f"example-{number}-{index}", file_uri(example.jpeg, "jpeg"))
    return Card(thumbnail, picture.name, detail=f"{width} at {example.x}, {example.y}")


def _panel(picture: MappedPicture, legend: dict[int, str], most_pixels: int, most_areas: int) -> _Panel:
    overview = Image.open(io.BytesIO(picture.preview.picture))
    shrink = min(1, math.sqrt(most_pixels / (overview.width * overview.height)))
    size = (max(1, round(overview.width * shrink)), max(1, round(overview.height * shrink)))

    def cells(png: bytes) -> Array:
        return np.asarray(Image.open(io.BytesIO(png)).resize(size, Image.Resampling.NEAREST))

    labels, uncertainty = cells(picture.preview.labels), None
    colors = [(0, 0, 0), *(label_color(label, legend) for label in range(1, int(labels.max()) + 1))]
    overlay = _palette_png(labels, np.array(colors))
    if picture.preview.uncertainty is not None:
        shades = cells(picture.preview.uncertainty) // (256 // _SHADES) + 1
        shades[np.isin(labels, (BACKGROUND, DAMAGED))] = 0
        stops = np.linspace(1, _SHADES, len(_RAMP))
        ramp = [np.interp(np.arange(_SHADES + 1), stops, channel) for channel in zip(*_RAMP, strict=True)]
        uncertainty = _palette_png(shades, np.transpose(ramp))
    # Damage comes first, so that no cut can hide it.
    largest = sorted(picture.areas.keys() - {BACKGROUND}, key=lambda n: (n != DAMAGED, -picture.areas[n]))
    areas = [
        _LegendLine(
            n, legend[n], _swatch(n, legend), picture.areas[n], picture.square_mm(n), picture.share(n)
        )
        for n in largest[: min(most_areas, _LISTED_AREAS)]
    ]
    if shrink == 1:
        source = file_uri(picture.preview.picture, "jpeg")
    else:
        source = data_uri(np.asarray(overview.resize(size, Image.Resampling.BOX)))
    bar = _scale_bar(picture.full_shape[1], picture.full_microns_per_pixel)
    return _Panel(picture, source, overlay, uncertainty, bar, areas)


def _palette_png(indices: Array, colors: Array) -> str:
    """A picture of each index in its colour, and transparent at 0."""
    image, stream = Image.fromarray(indices), io.BytesIO()
    image.putpalette(colors.astype(np.uint8).tobytes())
    image.save(stream, "png", transparency=0)
    return file_uri(stream.getvalue(), "png")

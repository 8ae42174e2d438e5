"""From the classes that each file has to one legend: a value, a name and perhaps a colour for each."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from mottle.errors import DataError
from mottle.images.names import natural_key

Color: TypeAlias = tuple[int, int, int]

MOST_CLASSES = 253
"""A map keeps 254 and 255 for what is unfamiliar or damaged."""

SAME_COLOR = 40
"""Painted colours that are nearer than this, in 8-bit RGB, are taken for one."""

_COLOR_NAMES = {
    "red": "e01010",
    "green": "10b020",
    "blue": "1030e0",
    "yellow": "fff000",
    "cyan": "00d8f0",
    "magenta": "ff00ff",
    "orange": "ff8c10",
    "purple": "8030a0",
    "pink": "ffa8c0",
    "brown": "804818",
    "grey": "909090",
    "black": "000000",
    "white": "ffffff",
}
_NAMED_COLORS = np.array([list(bytes.fromhex(code)) for code in _COLOR_NAMES.values()])


class Category(NamedTuple):
    """A class as one file knows it. One with a colour alone was painted."""

    name: str | None = None
    number: int | None = None
    color: Color | None = None
    noise: float = 0.0
    """How far compression or thin strokes may have moved a painted colour."""


@dataclass
class Legend:
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, Color] = field(default_factory=dict)
    values: list[list[int]] = field(default_factory=list)
    """For each file, the value of each of its categories."""

    notes: list[str] = field(default_factory=list)


def require_few_classes(count: int) -> None:
    if count > MOST_CLASSES:
        raise DataError(
            f"it has {count:,} classes, and a map holds at most {MOST_CLASSES}: "
            "give each class one value or name, not each object"
        )


def make_legend(files: list[list[Category]]) -> Legend:
    """Match the files' classes by name, number or colour. A number that a map can hold is kept as the value."""
    classes: list[Category] = []
    owners: list[set[int]] = []
    places: dict[tuple[int, int], int] = {}
    entries = [(file, index, each) for file, found in enumerate(files) for index, each in enumerate(found)]
    tolerance = min([SAME_COLOR, *map(_least_distance, files)])
    for file, index, each in sorted(entries, key=lambda entry: _certainty(entry[2])):
        # Colours that one file tells apart stay apart, however near.
        free = [at for at in range(len(classes)) if file not in owners[at] or not _is_painted(each)]
        place = _match(each, classes, free, tolerance)
        if place is None:
            place = len(classes)
            classes.append(each)
            owners.append(set())
        known = classes[place]
        number = each.number if known.number is None else known.number
        classes[place] = known._replace(number=number, color=known.color or each.color)
        owners[place].add(file)
        places[file, index] = place
        if len(classes) > MOST_CLASSES:
            raise DataError(
                f"the annotations have more than {MOST_CLASSES} classes in all, which is the most that a map holds: "
                "give a class the same value, name or colour in every file"
            )

    legend, values = Legend(), _values(classes)
    for place, value in sorted(values.items(), key=lambda item: item[1]):
        each = classes[place]
        name = each.name or (f"class {each.number}" if each.number is not None else _color_name(each))
        is_taken = name in legend.names.values()
        legend.names[value] = f"{name} {value}" if is_taken else name
        if each.color:
            legend.colors[value] = each.color
        if each.number not in (None, value) and not each.name:
            legend.notes.append(
                f"A map cannot hold {each.number} as a class, so that class has the value {value}."
            )
    legend.values = [[values[places[file, n]] for n in range(len(found))] for file, found in enumerate(files)]
    if len({_certainty(each)[:2] for each in classes}) > 1 and len(files) > 1:
        legend.notes.append(
            "The annotations mix names, numbers or colours, which may make two classes of one: "
            f"{', '.join(legend.names.values())}."
        )
    return legend


def _is_painted(category: Category) -> bool:
    return category.name is None and category.number is None


def _certainty(category: Category) -> tuple[bool, bool, float]:
    return category.name is None, _is_painted(category), category.noise


def _least_distance(categories: list[Category]) -> float:
    colors = [each.color for each in categories if each.color and _is_painted(each) and not each.noise]
    return min((math.dist(*pair) for pair in combinations(colors, 2)), default=math.inf)


def _match(
    category: Category, classes: list[Category], places: Iterable[int], tolerance: float
) -> int | None:
    if category.name is not None:
        return next(
            (at for at in places if (classes[at].name or "").casefold() == category.name.casefold()), None
        )
    if category.number is not None:
        return next((at for at in places if classes[at].number == category.number), None)
    distances = {}
    for at in places:
        color, number = classes[at].color, classes[at].number
        if color is None and number is not None and len(set(category.color or ())) == 1:
            color = (number,) * 3  # A grey level, in a file that has soft edges.
        if color is not None:
            distances[at] = math.dist(color, category.color or color)
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest is not None and distances[nearest] < tolerance + category.noise else None


def _values(classes: list[Category]) -> dict[int, int]:
    """By place. Those without a usable number take the lowest free ones, in an order that the files' does not sway."""

    def order(place: int) -> tuple[object, ...]:
        each = classes[place]
        hue = list(_COLOR_NAMES).index(_color_name(each)) if _is_painted(each) else -1
        return hue, natural_key(each.name or ""), each.number or 0, each.color or ()

    values: dict[int, int] = {}
    places = sorted(range(len(classes)), key=order)
    for place in places:
        number = classes[place].number
        if number is not None and 1 <= number <= MOST_CLASSES and number not in values.values():
            values[place] = number
    free = (value for value in range(1, MOST_CLASSES + 1) if value not in values.values())
    return values | {place: next(free) for place in places if place not in values}


def _color_name(category: Category) -> str:
    distances = np.linalg.norm(_NAMED_COLORS - (category.color or (0, 0, 0)), axis=1)
    return list(_COLOR_NAMES)[int(distances.argmin())]

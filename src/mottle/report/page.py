"""What a page is, and how its template writes numbers and names."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.display import color_of, counted
from mottle.report.thumbnails import Card

SHEET_PICTURES = 24
"""Pictures on one contact sheet."""

_MISSING = "–"
_CURVE_TOPS = 0.04, 0.2, 0.4
_CURVE_STEPS = 250


@dataclass(frozen=True)
class Page:
    """A template, and the values it needs besides ``result``."""

    template: str
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sheet:
    """A contact sheet that shows some of ``total`` pictures."""

    title: str
    total: int
    cards: list[Card]


@dataclass(frozen=True)
class ErrorChart:
    """Misses of one class against false alarms. Each point of the curve is (false alarm rate, miss rate, 1)."""

    label: str
    curve: list[tuple[float, float, int]]
    point: tuple[float, float]
    ticks: list[float]

    @classmethod
    def of(cls, rates: tuple[Floats, Floats], point: tuple[float, float], label: str = "") -> "ErrorChart":
        """From an `error_curve`, and the model's own point."""
        curve = np.column_stack(rates)
        # A good model's curve hugs the corner, so the axes end soon after the point and the equal error rate.
        reach = max(*point, curve.max(axis=1).min())
        top = next((each for each in _CURVE_TOPS if each >= 2 * reach), 1)
        visible = dict.fromkeys(
            map(tuple, (np.round(curve / top * _CURVE_STEPS) * top / _CURVE_STEPS).tolist())
        )
        return cls(label, [(x, y, 1) for x, y in visible], point, np.linspace(0, top, 5).tolist())


def css_color(number: int) -> str:
    """The colour of a numbered group or label."""
    return f"#{bytes(color_of(int(number))).hex()}"


def percent(share: float, decimals: int = 1) -> str:
    """A share of 0..1. Only a perfect one reads as 100%.

    >>> percent(0.8124), percent(0.99999), percent(1.0, 0), percent(math.nan)
    ('81.2%', '99.9%', '100%', '–')
    """
    if math.isnan(share):
        return _MISSING
    highest = 100 if share >= 1 else 100 - 10.0**-decimals
    return f"{min(100 * share, highest):.{decimals}f}%"


def count(number: int, noun: str = "", plural: str = "") -> str:
    """A whole number, with its noun if one is given.

    >>> count(1200), count(1, "picture"), count(2, "class", "classes")
    ('1,200', '1 picture', '2 classes')
    """
    return counted(number, noun, plural) if noun else f"{number:,}"


def figure(value: object) -> str:
    """Any value of a table.

    >>> figure(0.123456), figure(True), figure(None), figure("wool")
    ('0.1235', 'yes', '–', 'wool')
    """
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return _MISSING if value is None else str(value)


def file_name(path: str) -> str:
    """The end of a path, for a caption. Data sets repeat file names, so the folder stays.

    >>> file_name("data/wool/sample_a/1.png")
    'sample_a/1.png'
    """
    return PurePath(*PurePath(path).parts[-2:]).as_posix()


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each for each in (css_color, percent, count, figure, file_name)
}

"""What a page is, and the page of a result that has none of its own."""

from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

from mottle.report.thumbnails import Card, Thumbnails
from mottle.tasks.base.results import Result

SHEET_PICTURES = 24
"""Pictures on one contact sheet."""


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


@singledispatch
def page_for(result: Result, thumbnails: Thumbnails) -> Page:
    """Lay a result out, asking ``thumbnails`` for a bounded number of pictures."""
    return Page("table.html")

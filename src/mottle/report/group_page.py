"""The page of a `Grouping`."""

import numpy as np

from mottle._core.arrays import Integers
from mottle.learning.clustering import grid_layout
from mottle.report.page import SHEET_PICTURES, Page, Sheet
from mottle.report.thumbnails import Card, Thumbnails, share_budget
from mottle.tasks.group.grouping import Grouping

_GROUP_PICTURES = 600
_MAPPED_PICTURES = 200
_MAP_COLUMNS = 22
_COPY_PICTURES = 48


def grouping_page(result: Grouping, thumbnails: Thumbnails) -> Page:
    def card(index: int, caption: str = "") -> Card:
        source = result.sources[index]
        return Card(
            thumbnails.of(source, result.model.recipe), source.name, caption, f"group {result.groups[index]}"
        )

    def sheet(title: str, members: Integers, shown: int) -> Sheet:
        return Sheet(title, len(members), [card(index) for index in members[:shown]])

    typical = np.argsort(result.distance, kind="stable")
    members = [typical[result.groups[typical] == number] for number in range(1, result.k + 1)]
    sizes = [len(each) for each in members]
    shares = share_budget(sizes, _GROUP_PICTURES, SHEET_PICTURES)
    spread = share_budget(sizes, _MAPPED_PICTURES, _MAPPED_PICTURES)
    mapped = np.concatenate(
        [each[np.arange(n) * len(each) // max(n, 1)] for each, n in zip(members, spread, strict=True)]
    )
    columns = min(_MAP_COLUMNS, int(1.6 * len(mapped) ** 0.5) + 6)
    cells = grid_layout(result.points[mapped], columns)

    copied = np.flatnonzero(np.bincount(result.copies)[result.copies] > 1)
    copied = copied[np.argsort(result.copies[copied], kind="stable")]
    set_numbers = np.unique(result.copies[copied], return_inverse=True)[1] + 1
    copies = [card(index, f"set {n}") for index, n in zip(copied[:_COPY_PICTURES], set_numbers, strict=False)]

    most = max(score.k for score in result.k_scores)
    values = {
        "groups": [sheet(f"Group {n + 1}", each, shares[n]) for n, each in enumerate(members)],
        "columns": columns,
        "mapped": [
            (card(index), result.groups[index], *cell) for index, cell in zip(mapped, cells + 1, strict=True)
        ],
        "outliers": sheet("Outliers", typical[result.outlier[typical]][::-1], SHEET_PICTURES),
        "copies": Sheet("Duplicates", len(copied), copies),
        "elbow": [(a.k, a.unexplained, 1 + 9 * (a.k == result.k)) for a in result.k_scores],
        "silhouette": [
            (a.k, max(a.silhouette, 0), 1 + 9 * (a.k == result.k))
            for a in result.k_scores
            if a.silhouette is not None
        ],
        "ticks": np.unique(np.linspace(1, most, 6).round().astype(int)).tolist(),
    }
    return Page("grouping.html", values)

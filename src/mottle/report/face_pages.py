"""The pages of `Identifications` and of a `FaceEvaluation`."""

import math
from dataclasses import replace

import numpy as np

from mottle._core.geometry import Box
from mottle.features.depth import Depth
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.report.page import SHEET_PICTURES, Page, Sheet
from mottle.report.thumbnails import Card, Thumbnails, allot
from mottle.tasks.faces.identifications import STRANGER, UNKNOWN, FaceEvaluation, FaceMatch, Identifications

_PICTURES = 300


def _face_card(
    thumbnails: Thumbnails, source: Source, box: Box | None, depth: Depth, caption: str, detail: str
) -> Card:
    if box:
        source = replace(source, box=(box.left, box.top, box.left + box.width, box.top + box.height))
    return Card(thumbnails.of(source, replace(Recipe.of("gray"), depth=depth)), source.name, caption, detail)


def identifications_page(result: Identifications, thumbnails: Thumbnails) -> Page:
    """A contact sheet for each person, then one of strangers, and one of pictures without a face."""
    kinds: dict[tuple[int, str], list[FaceMatch]] = {}
    for each in sorted(result.found, key=lambda each: each.distance or 0):
        kind = (0, each.name) if each.name else (1, "Unknown") if each.box else (2, "No face found")
        kinds.setdefault(kind, []).append(each)

    def card(each: FaceMatch) -> Card:
        detail = "" if each.distance is None else f"{each.distance:.3g} from {each.nearest}"
        return _face_card(thumbnails, each.source, each.box, result.depth, "", detail)

    ordered = sorted(kinds)
    shares = allot([len(kinds[kind]) for kind in ordered], _PICTURES, SHEET_PICTURES)
    sheets = [
        Sheet(kind[1], len(kinds[kind]), [card(each) for each in kinds[kind][:shown]])
        for kind, shown in zip(ordered, shares, strict=True)
    ]
    return Page("identifications.html", {"sheets": sheets, "figures": result.summary()})


def face_evaluation_page(result: FaceEvaluation, thumbnails: Thumbnails) -> Page:
    """The ROC curve, and a contact sheet for each kind of mistake."""

    def card(index: int) -> Card:
        source, nearest = result.sources[index], result.people[result.nearest[index]]
        caption = f"{source.label} → {nearest if result.known[index] else UNKNOWN}"
        detail = f"{result.distance[index]:.3g} from {nearest}"
        return _face_card(thumbnails, source, result.boxes[index], result.depth, caption, detail)

    stranger, right = result.truth == STRANGER, result.nearest == result.truth
    kinds = {
        "Strangers who got a name": stranger & result.known,
        "Given the wrong name": ~stranger & ~right & result.known,
        "Unknown, and nearest to someone else": ~stranger & ~right & ~result.known,
        "Unknown, though nearest to the right person": right & ~result.known,
    }
    order = np.argsort(result.distance, kind="stable")
    sheets = [
        Sheet(title, int(flags.sum()), [card(index) for index in order[flags[order]][:SHEET_PICTURES]])
        for title, flags in kinds.items()
        if flags.any()
    ]
    roc = [(math.log10(false), true, 1) for _, false, true in result.roc if false > 0]
    ticks = list(range(math.floor(roc[0][0]), 1)) if roc else []
    return Page("face_evaluation.html", {"sheets": sheets, "roc": roc, "ticks": ticks})

"""What the report of a taught map adds: the marks, and the places where a further stroke would help most."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box
from mottle.imageops.morphology import dilated
from mottle.imageops.resize import resized
from mottle.images.annotations import Marks
from mottle.images.slides import Slide
from mottle.tasks.map.examples import full_place
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, MappedPicture, Suggestion
from mottle.tasks.map.overviews import SHADES, Layer, as_rgb, encode_jpeg

_THINNEST_MARK = 1 / 500
"""Of a picture's longer side. Thinner marks would vanish while all of it is in view."""
_PLACE_SIDE, _LEAST_PLACE_CELLS, _MOST_PLACE_SIDE, _SHOWN_SIDE = 64, 3, 1024, 128
_LEAST_UNCERTAINTY = 0.003
"""This is low because, where all else is sure, it is the edges of objects that want a stroke."""
_REPEAT_DISCOUNT = 0.8
"""A place counts so much less for each that was chosen with its label, so that the suggestions differ."""
_MOST_A_PICTURE, _MOST_A_RUN = 6, 200


def with_marks(picture: MappedPicture, marks: Marks, values: Array) -> MappedPicture:
    """The picture with its marks in its preview. ``values`` is the table by which labels are merged."""
    layer = picture.preview.labels
    drawn = values[marks.resized(layer.shape).raster()[0]]
    side = 2 * round(_THINNEST_MARK * max(layer.shape)) + 1
    drawn = np.where(drawn, drawn, cv2.dilate(drawn, np.ones((side, side), np.uint8)))
    return replace(picture, preview=replace(picture.preview, marks=Layer.of(drawn, layer.step)))


def with_suggestions(
    picture: MappedPicture, slide: Slide, display: Callable[[Array], Array], pictures: int
) -> MappedPicture:
    """The picture with its least certain places, apart from its marks and from each other: uncertainty sampling.

    Averaged over a square, a boundary between two sure regions comes last. A run of many ``pictures`` needs few places
    from each.
    """
    preview = picture.preview
    assert preview.uncertainty
    labels, step = preview.labels.cells(), preview.labels.step
    side = min(max(_PLACE_SIDE // step, _LEAST_PLACE_CELLS, max(labels.shape) // 40), *labels.shape)
    is_open = (labels != BACKGROUND) & (labels != DAMAGED)
    if preview.marks:
        is_open &= ~dilated(preview.marks.cells() > 0, side // 4)
    shades = preview.uncertainty.cells().astype(np.float32) * is_open
    # Squares start half a side apart.
    hop = max(side // 2, 1)
    means = cv2.blur(shades, (side, side), anchor=(0, 0))[
        : len(labels) - side + 1 : hop, : labels.shape[1] - side + 1 : hop
    ]
    middles = labels[side // 2 :: hop, side // 2 :: hop][: len(means), : means.shape[1]]
    merits = np.where(
        (means > _LEAST_UNCERTAINTY * SHADES) & (middles != BACKGROUND) & (middles != DAMAGED), means, 0
    )
    suggestions = []
    for _ in range(min(_MOST_A_PICTURE, max(_MOST_A_RUN // pictures, 1))):
        if not merits.any():
            break
        row, column = map(int, np.unravel_index(merits.argmax(), merits.shape))
        label, square = int(middles[row, column]), Box(column * hop, row * hop, side, side)
        uncertainty = float(means[row, column] / is_open[square.slices()].mean() + 0.5) / SHADES
        merits[Box(column, row, 1, 1).padded(3).clipped(merits.shape).slices()] = 0
        merits[middles == label] *= _REPEAT_DISCOUNT
        box = square.scaled(step)
        box = box.padded(-max(box.width - _MOST_PLACE_SIDE, 0) // 2).clipped(slide.shape)
        pixels = as_rgb(display(slide.read(box.top, box.left, *box.shape)[0]))
        shown = resized(pixels, (_SHOWN_SIDE, _SHOWN_SIDE)) if box.width > _SHOWN_SIDE else pixels
        x, y, width = full_place(slide, box)
        suggestions.append(Suggestion(label, x, y, width, uncertainty, encode_jpeg(shown)))
    return replace(picture, suggestions=suggestions)

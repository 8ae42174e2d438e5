"""A sheet of what each descriptor sees in one picture."""

from os import PathLike
from textwrap import fill

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mottle._core.arrays import Array, Floats, Range
from mottle.errors import DataError, PictureError
from mottle.features.depth import Survey
from mottle.features.functions import FeatureSpec, blocks_of
from mottle.features.preview import descriptor_views, display_pixels
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection
from mottle.io.outputs import save_picture

_SIDE, _GAP, _CHART, _CAPTION = 384, 20, 64, 56
_PER_ROW = 4
_INK, _BARS = "#1c2426", "#0d8f84"


def show(
    image: Input,
    features: FeatureSpec = "lbp",
    path: str | PathLike[str] | None = None,
    *,
    value_range: Range | None = None,
    bands: BandList | None = None,
) -> Image.Image:
    """Draw what some descriptors see: the picture, then each descriptor's map over a chart of its values.

    Args:
        image: One picture, as a path, an array or a Pillow image.
        features: A spec, a function of a picture, or a list of those.
        path: Also save the drawing here, as `.png`, `.jpg` or `.tiff`.
        value_range: Black and white, for a picture deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.

    Returns:
        An RGB Pillow image, which a notebook shows.

    >>> show(np.zeros((40, 40), np.uint8), "lbp+hog").size
    (1232, 544)
    """
    source, *others = collect(image).sources
    if others:
        raise DataError(f"that is {len(others) + 1:,} pictures: give one to show")
    recipe = Recipe.of(blocks_of(features, lambda: Collection([source]), bands), value_range, bands)
    try:
        picture = recipe.read(source)
        if picture.bands:
            recipe = recipe.surveyed(
                [Survey.of(picture.pixels, picture.value_range, picture.bands, picture.missing)]
            )
        recipe = recipe.with_default_range()
        row = recipe.describe(recipe.depth.scaled(picture)[None])[0]
        panels = [_panel("picture", display_pixels(source, recipe, _SIDE), None)]
        for (caption, pixels), span in zip(descriptor_views(source, recipe), recipe.spans, strict=True):
            panels.append(_panel(f"{caption} ({len(row[span]):,} values)", pixels, row[span]))
    except PictureError as error:
        raise PictureError(f"{source.name}: {error}") from None
    width, height = (side + _GAP for side in panels[0].size)
    columns, rows = min(len(panels), _PER_ROW), -(-len(panels) // _PER_ROW)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    for index, panel in enumerate(panels):
        sheet.paste(panel, (_GAP + index % _PER_ROW * width, _GAP + index // _PER_ROW * height))
    if path is not None:
        save_picture(path, np.asarray(sheet))
    return sheet


def _panel(caption: str, pixels: Array, values: Floats | None) -> Image.Image:
    panel = Image.new("RGB", (_SIDE, _SIDE + _CHART + _CAPTION), "white")
    picture = Image.fromarray(pixels)
    factor = _SIDE / max(picture.size)
    size = max(1, round(picture.width * factor)), max(1, round(picture.height * factor))
    # Averaging many neighbouring codes would turn them into an even grey.
    resampling = Image.Resampling.BOX if 0.5 <= factor < 1 else Image.Resampling.NEAREST
    panel.paste(picture.resize(size, resampling), ((_SIDE - size[0]) // 2, (_SIDE - size[1]) // 2))
    draw = ImageDraw.Draw(panel)
    if values is not None:
        _draw_chart(draw, values)
    draw.multiline_text((0, _SIDE + _CHART + 4), fill(caption, 54), _INK, ImageFont.load_default(14))
    return panel


def _draw_chart(draw: ImageDraw.ImageDraw, values: Floats) -> None:
    """A bar for each value or, where they outnumber the pixels, for the extremes of each run."""
    starts = np.linspace(0, len(values), min(len(values), _SIDE), endpoint=False).astype(int)
    lows = np.minimum(np.minimum.reduceat(values, starts), 0)
    highs = np.maximum(np.maximum.reduceat(values, starts), 0)
    scale = (_CHART - 10) / (float(highs.max() - lows.min()) or 1)
    zero, step = _SIDE + 8 + float(highs.max()) * scale, _SIDE / len(starts)
    for index, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        left = index * step
        draw.rectangle((left, zero - high * scale, left + max(0, step - 2), zero - low * scale), _BARS)

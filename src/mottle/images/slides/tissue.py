"""Tells tissue from glass, at low resolution.

No threshold is fitted to split the picture in two, since a slide may be all tissue or all glass. Instead the
glass's own colour is measured where some shows, and tissue is whatever is tinted or darker beside it.
"""

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle.images.codecs.photometric import full_scale
from mottle.images.slides.slide import Slide

_SIDE = 1600
_LEVEL_TOLERANCE = 0.2
_FINEST_MICRONS = 4.0
_USUAL_MICRONS = 0.5

# In grey levels out of 255.
_GLASS_DARKEST, _GLASS_TINT, _GLASS_GRAIN = 185, 14, 4
_LEAST_TINT, _LEAST_SHADE = 7, 14
_BORDER_LIGHTEST, _BORDER_TINT = 90, 16

# In microns.
_SPECK, _GAP, _HOLE, _COARSE, _BORDER = 30, 40, 400, 8, 80


def find_tissue(slide: Slide) -> Mask:
    """Find the tissue on a bright-field slide, erring towards tissue.

    Args:
        slide: The slide, at any working scale.

    Returns:
        A 2-D bool mask of at most 2,000 pixels a side that spans the whole picture. It is true on tissue, on pen
        marks and on damaged tiles.

    >>> from mottle.images.slides import open_slide
    >>> from mottle.images.sources import Source
    >>> pixels = np.full((800, 800, 3), 243, np.uint8)
    >>> pixels[:, :400] = (220, 150, 200)
    >>> mask = find_tissue(open_slide(Source("#0", pixels)))
    >>> bool(mask[:, :50].all()), bool(mask[:, 55:].any()), mask.shape
    (True, False, (100, 100))
    """
    import cv2

    full_microns = slide.full_microns_per_pixel or _USUAL_MICRONS
    small = slide.reduced(
        max(max(slide.full_shape) / _SIDE, _FINEST_MICRONS / full_microns, 1), _LEVEL_TOLERANCE
    )
    microns = full_microns * max(slide.full_shape) / max(small.shape)
    colors, damaged = _overview(small)
    border = _dark_border(colors, microns)
    light = cv2.blur(colors, (3, 3))
    glass = _glass_color(colors).astype(np.int16)
    shade = glass - light
    # Anything neutral and lighter than the glass is padding, however the glass is tinted.
    tinted = (_tint(shade) > _LEAST_TINT) & (_tint(light) > _LEAST_TINT / 2)
    tissue = (tinted | (_channel_max(shade) > _LEAST_SHADE)) & ~border
    tissue = _large_components(tissue, min((_SPECK / microns) ** 2, tissue.size))
    # Close gaps and fill holes, since fat is a mesh of thin walls around empty cells.
    tissue = ~_dilated(~_dilated(tissue, _GAP / microns), _GAP / microns)
    tissue = ~_large_components(~tissue, (_HOLE / microns) ** 2, or_at_edge=True)
    # A fine mask grows only over pale edges that the blur wore away: more would add a rim of glass to the areas.
    tissue &= ~border
    pale = _tint(glass - colors) > _LEAST_TINT / 2
    edge = _dilated(tissue, 1) if microns > _COARSE else _dilated(tissue, 2) & pale
    # What would not decode may be tissue, and has to be met again to be reported.
    return np.asarray(tissue | edge | damaged)


def _overview(small: Slide) -> tuple[Array, Mask]:
    """The whole picture as signed RGB from 0 to 255, and where it is damaged."""
    pixels, faults = small.read(0, 0, *small.shape)
    damaged = np.zeros(small.shape, bool)
    for top, left, bottom, right in faults:
        damaged[top:bottom, left:right] = True
    white = 255.0 if pixels.dtype == np.uint8 else full_scale(pixels, small.value_range)
    if pixels.dtype != np.uint8 and small.value_range is None:  # Deep types are seldom filled.
        white = float(pixels[~damaged].max(initial=0)) or white
    colors = (np.atleast_3d(pixels) * np.float32(255 / white)).clip(0, 255).astype(np.int16)
    return colors if pixels.ndim == 3 else colors.repeat(3, axis=2), damaged


def _glass_color(colors: Array) -> Array:
    """The usual colour of what is light, neutral and smooth, or white if there is hardly any."""
    import cv2

    grain = _channel_max(cv2.morphologyEx(colors, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    darkest = -_channel_max(-colors)
    glass = (darkest > _GLASS_DARKEST) & (_tint(colors) <= _GLASS_TINT) & (grain <= _GLASS_GRAIN)
    scanned = glass & (darkest < 255)
    if scanned.mean() < 0.002:
        return np.full(3, 255, np.int16)
    samples = colors[scanned]
    # Smooth, pale tissue can outnumber the glass, but is never the lighter of the two.
    lightness = samples[:, 1]
    return np.asarray(np.median(samples[lightness >= np.quantile(lightness, 0.9) - _LEAST_SHADE / 2], axis=0))


def _dark_border(colors: Array, microns: float) -> Mask:
    """Black or dark grey areas that are vast or reach the picture's edge, with their blurred rims."""
    dark = (_channel_max(colors) < _BORDER_LIGHTEST) & (_tint(colors) < _BORDER_TINT)
    dark = _large_components(dark, (_BORDER / microns) ** 2)
    return _dilated(_large_components(dark, dark.size / 100, or_at_edge=True), 3)


def _channel_max(colors: Array) -> Array:
    return np.asarray(np.maximum(np.maximum(colors[..., 0], colors[..., 1]), colors[..., 2]))


def _tint(colors: Array) -> Array:
    """Chroma: the highest channel less the lowest."""
    return np.asarray(_channel_max(colors) + _channel_max(-colors))


def _dilated(mask: Mask, radius: float) -> Mask:
    import cv2

    side = 2 * min(max(1, round(radius)), 20) + 1
    return np.asarray(
        cv2.dilate(mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))), bool
    )


def _large_components(mask: Mask, least_area: float, *, or_at_edge: bool = False) -> Mask:
    """An area opening, which ``or_at_edge`` also keeps the components that reach the picture's edge."""
    import cv2

    count, components = cv2.connectedComponents(mask.astype(np.uint8))
    kept = np.bincount(components.ravel(), minlength=count) >= least_area
    if or_at_edge:
        kept[
            np.concatenate([components[0], components[-1], components[:, 0], components[:, -1]]).astype(
                np.intp
            )
        ] = True
    return np.asarray(kept[components.astype(np.intp)] & mask)

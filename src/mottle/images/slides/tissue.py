"""Tells tissue from glass, at low resolution.

No threshold is fitted to split the picture in two, since a slide may be all tissue or all glass. Instead the
glass's own colour is measured where some shows, and tissue is whatever is tinted or darker beside it.
"""

from typing import NamedTuple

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
_LEAST_HOLE, _EDGE_WIDTH, _FAT_CELL, _FAT_WALL = 20, 12, 200, 24
_LEAST_FAT_CELLS = 5

EDGE, SOLID = 1, 2
"""Zones of tissue: so near the glass that only a closer look can tell them apart, and farther in."""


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
    return _survey(slide).tissue


class _Survey(NamedTuple):
    tissue: Mask
    colors: Array
    damaged: Mask
    glass: Array
    microns: float

    def gaps(self, sensitivity: float) -> Mask:
        """Stretches of bare glass, within the tissue's outline or not, that are wide enough for a hole."""
        covered = self.tissue & (self.damaged | _is_stained(self.colors, self.glass, sensitivity))
        radius = _LEAST_HOLE / 2 / self.microns
        return _grown(~_grown(covered, radius), radius)


def find_zones(slide: Slide) -> tuple[Array, Array]:
    """Like `find_tissue`, but without holes and tears: uint8 with 0, `EDGE` and `SOLID`. Also the glass's colour."""
    survey = _survey(slide)
    if (holes := (gaps := survey.gaps(1)) & survey.tissue).any():
        # The walls of fat may be thinner than a pixel here, and then are faint.
        holes &= ~(_fat(gaps, survey.microns) | _fat(survey.gaps(2), survey.microns))
    near = _grown(holes | ~survey.tissue, max(2, _EDGE_WIDTH / survey.microns))
    zones = np.where(near, np.uint8(EDGE), np.uint8(SOLID))
    return zones * (survey.tissue & _grown(~holes & survey.tissue, 1)), survey.glass


def _fat(gaps: Mask, microns: float) -> Mask:
    """Where several small gaps have only thin walls between them."""
    import cv2

    small = gaps & ~_large_components(gaps, (_FAT_CELL / microns) ** 2, or_at_edge=True)
    count, lobules = cv2.connectedComponents(_grown(small, _FAT_WALL / 2 / microns).view(np.uint8))
    cells = cv2.connectedComponents(small.view(np.uint8))[1]
    sizes = np.bincount(lobules[small][np.unique(cells[small], return_index=True)[1]], minlength=count)
    return np.asarray((sizes >= _LEAST_FAT_CELLS).take(np.asarray(lobules, np.int32)))


def is_stained(colors: Array, glass: Array) -> Mask:
    """Which of some grey or RGB colours, from 0 to 255, are tinted or darker beside the glass."""
    return _is_stained(_planes(colors), glass)


def _planes(colors: Array) -> Array:
    """Grey or RGB as signed planes of red, green and blue, on which NumPy is several times faster."""
    planes = np.broadcast_to(np.moveaxis(np.atleast_3d(colors), 2, 0), (3, *colors.shape[:2]))
    return np.ascontiguousarray(planes, np.int16)


def _is_stained(light: Array, glass: Array, sensitivity: float = 1) -> Mask:
    shade = glass[:, None, None] - light
    # Anything neutral and lighter than the glass is padding, however the glass is tinted.
    tinted = (_tint(shade) > int(_LEAST_TINT / sensitivity)) & (_tint(light) > _LEAST_TINT // 2)
    return np.asarray(tinted | (shade.max(axis=0) > int(_LEAST_SHADE / sensitivity)))


def _survey(slide: Slide) -> _Survey:
    import cv2

    full_microns = slide.full_microns_per_pixel or _USUAL_MICRONS
    small = slide.reduced(
        max(max(slide.full_shape) / _SIDE, _FINEST_MICRONS / full_microns, 1), _LEVEL_TOLERANCE
    )
    microns = full_microns * max(slide.full_shape) / max(small.shape)
    colors, damaged = _overview(small)
    border = _dark_border(colors, microns)
    glass = _glass_color(colors)
    tissue = _is_stained(np.array([cv2.blur(plane, (3, 3)) for plane in colors]), glass) & ~border
    tissue = _large_components(tissue, min((_SPECK / microns) ** 2, tissue.size))
    # Close gaps and fill holes, since fat is a mesh of thin walls around empty cells.
    tissue = ~_grown(~_grown(tissue, _GAP / microns), _GAP / microns)
    tissue = ~_large_components(~tissue, (_HOLE / microns) ** 2, or_at_edge=True)
    # A fine mask grows only over pale edges that the blur wore away: more would add a rim of glass to the areas.
    tissue &= ~border
    pale = _tint(glass[:, None, None] - colors) > _LEAST_TINT / 2
    edge = _grown(tissue, 1) if microns > _COARSE else _grown(tissue, 2) & pale
    # What would not decode may be tissue, and has to be met again to be reported.
    return _Survey(tissue | edge | damaged, colors, damaged, glass, microns)


def _overview(small: Slide) -> tuple[Array, Mask]:
    """The whole picture as `_planes` from 0 to 255, and where it is damaged."""
    pixels, faults = small.read(0, 0, *small.shape)
    damaged = np.zeros(small.shape, bool)
    for top, left, bottom, right in faults:
        damaged[top:bottom, left:right] = True
    white = 255.0 if pixels.dtype == np.uint8 else full_scale(pixels, small.value_range)
    if pixels.dtype != np.uint8 and small.value_range is None:  # Deep types are seldom filled.
        white = float(pixels[~damaged].max(initial=0)) or white
    return _planes(
        pixels if pixels.dtype == np.uint8 else (pixels * np.float32(255 / white)).clip(0, 255)
    ), damaged


def glass_color(pixels: Array) -> Array:
    """The usual colour of what is light, neutral and smooth in uint8 pixels, or white if there is hardly any."""
    return _glass_color(_planes(pixels))


def _glass_color(colors: Array) -> Array:
    import cv2

    grain = np.max(
        [cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for plane in colors], axis=0
    )
    darkest = colors.min(axis=0)
    glass = (darkest > _GLASS_DARKEST) & (_tint(colors) <= _GLASS_TINT) & (grain <= _GLASS_GRAIN)
    scanned = glass & (darkest < 255)
    if scanned.mean() < 0.002:
        return np.full(3, 255, np.int16)
    samples = colors[:, scanned]
    # Smooth, pale tissue can outnumber the glass, but is never the lighter of the two.
    lightness = samples[1]
    return np.asarray(
        np.median(samples[:, lightness >= np.quantile(lightness, 0.9) - _LEAST_SHADE / 2], axis=1), np.int16
    )


def _dark_border(colors: Array, microns: float) -> Mask:
    """Black or dark grey areas that are vast or reach the picture's edge, with their blurred rims."""
    dark = (colors.max(axis=0) < _BORDER_LIGHTEST) & (_tint(colors) < _BORDER_TINT)
    dark = _large_components(dark, (_BORDER / microns) ** 2)
    return _grown(_large_components(dark, dark.size / 100, or_at_edge=True), 3)


def _tint(colors: Array) -> Array:
    """Chroma: the highest channel less the lowest."""
    return np.asarray(np.ptp(colors, axis=0))


def _grown(mask: Mask, radius: float) -> Mask:
    import cv2

    side = 2 * min(max(1, round(radius)), 20) + 1
    return np.asarray(
        cv2.dilate(mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))), bool
    )


def _large_components(mask: Mask, least_area: float, *, or_at_edge: bool = False) -> Mask:
    """An area opening, which ``or_at_edge`` also keeps the components that reach the picture's edge."""
    import cv2

    if not mask.any():
        return mask
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    kept = stats[:, cv2.CC_STAT_AREA] >= least_area
    if or_at_edge:
        kept[
            np.concatenate([components[0], components[-1], components[:, 0], components[:, -1]]).astype(
                np.intp
            )
        ] = True
    return np.asarray(kept.take(np.asarray(components, np.int32)) & mask)

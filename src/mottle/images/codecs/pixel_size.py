"""The size of a pixel, as files state it."""

import re
from contextlib import suppress
from html import unescape
from math import isclose
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tifffile import TiffFile

SCALE_TOLERANCE = 0.02
"""Scales that differ by no more than this share are taken as equal."""

_MICRONS = {
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["µm", "μm", "um", r"\u00b5m", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
}
_UNIT_MICRONS = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
"""The length of each value of the ResolutionUnit tag."""
_FINEST_PRINT = 10.0  # 2,540 dpi. Coarser resolution tags are about paper, or are some program's default.


def pixel_microns(width: object, height: object, unit: str = "µm") -> float | None:
    """The side of a square pixel in microns, or None if it is not stated, not square or absurd.

    >>> pixel_microns("250", 250, "nm")
    0.25
    >>> pixel_microns(1, 2), pixel_microns(0, 0), pixel_microns(1, 1, "pixel")
    (None, None, None)
    """
    with suppress(ValueError, KeyError):
        across, down = float(str(width)), float(str(height))
        side = (across + down) / 2 * _MICRONS[unit.lower()]
        if 1e-6 < side < 1e12 and isclose(across, down, rel_tol=SCALE_TOLERANCE):
            return side
    return None


def tiff_microns(tiff: "TiffFile") -> float | None:
    """Microns per pixel from Aperio's, OME's or ImageJ's description, or else from the resolution tags."""
    page = tiff.pages.first
    if tiff.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description)):
        side = stated[1].replace(",", ".")  # Scanners write it in their computer's locale.
        return pixel_microns(side, side)
    if tiff.is_ome and (pixels := re.search(r"<(?:\w+:)?Pixels\b[^>]*>", page.description)):
        sizes = dict(re.findall(r"""PhysicalSize(\w+)=["']([^"']*)""", unescape(pixels[0])))
        if "X" in sizes:
            return pixel_microns(sizes["X"], sizes.get("Y", sizes["X"]), sizes.get("XUnit", "µm"))
    if "XResolution" not in page.tags or min(page.resolution) <= 0:
        return None
    width, height = (1 / density for density in page.resolution)
    if unit := (tiff.imagej_metadata or {}).get("unit"):
        return pixel_microns(width, height, str(unit))
    length = _UNIT_MICRONS.get(page.resolutionunit, 0)
    scale = pixel_microns(width * length, height * length)
    return scale if scale and scale < _FINEST_PRINT else None

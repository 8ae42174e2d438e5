"""The little that is kept of each picture to recognise its copies by."""

from math import log2

import cv2
import numpy as np

from mottle.arrays import Array, Floats

SIDE = 48
COLOUR_SIDE = 12
FINGERPRINT = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (COLOUR_SIDE, COLOUR_SIDE, 3)),
        ("shape", "f4", 2),
    ]
)
"""Two square thumbnails, and the picture's height and width as decoded."""

_LARGE_SIDE = 800
_LONGEST_BASE = 32 * SIDE
_SHIFT_PIXELS = 8
_SHIFT_SHARES = (0.08, 0.2)


def fingerprint(pixels: Array) -> Array:
    """The `FINGERPRINT` of a grey or RGB picture: uint8, or floats from 0 to 1.

    >>> made = fingerprint(np.full((30, 40), 7, np.uint8))
    >>> int(made["grey"].max()), made["shape"].tolist(), made.nbytes
    (7, [30.0, 40.0], 2744)
    """
    made = np.empty((), FINGERPRINT)
    made["shape"] = pixels.shape[:2]
    grey = colour = _base(pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255))
    if colour.ndim == 3:
        grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    while len(grey) > SIDE:
        grey = cv2.pyrDown(grey)  # Plain averages would alias, so that fine texture changed with a shift.
    while len(colour) > COLOUR_SIDE:
        colour = _halved(colour)
    made["grey"], made["colour"] = grey, np.atleast_3d(colour)
    return made


def reach(shapes: Floats) -> Floats:
    """How far a copy may be shifted along each axis, in thumbnail pixels, with one to spare.

    >>> reach(np.array([48.0, 96.0])).round(1).tolist()
    [9.0, 5.0]
    """
    return SIDE * np.clip(_SHIFT_PIXELS / shapes, *_SHIFT_SHARES) + 1


def _base(pixels: Array) -> Array:
    """The picture as a square of about its own size that halves evenly down to the thumbnail."""
    while min(pixels.shape[:2]) >= _LARGE_SIDE:
        pixels = _halved(pixels)
    side = min(SIDE << max(1, round(log2(max(pixels.shape[:2]) / SIDE))), _LONGEST_BASE)
    return cv2.resize(pixels, (side, side))


def _halved(pixels: Array) -> Array:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

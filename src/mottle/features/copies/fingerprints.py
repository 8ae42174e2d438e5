"""The little that is kept of each picture to recognise its copies by."""

from math import log2

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats

SIDE = 48
CENTER = 23.85
"""Where a picture's centre falls in its thumbnail, to an eighth of a pixel: halving keeps the even pixels."""

COLOR_SIDE = 12
FINGERPRINT = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (COLOR_SIDE, COLOR_SIDE, 3)),
        ("shape", "f4", 2),
    ]
)
"""Two square thumbnails, and the picture's height and width as decoded."""

_LARGE_SIDE = 800
_LONGEST_BASE = 32 * SIDE
_SHIFT_PIXELS = 8
_SHIFT_SHARES = (0.08, 0.2)
_CODING_NOISE = (0.3, 75.0)


def fingerprint(pixels: Array) -> Array:
    """The `FINGERPRINT` of a grey or RGB picture: uint8, or floats from 0 to 1.

    >>> made = fingerprint(np.full((30, 40), 7, np.uint8))
    >>> int(made["grey"].max()), made["shape"].tolist(), made.nbytes
    (7, [30.0, 40.0], 2744)
    """
    made = np.empty((), FINGERPRINT)
    made["shape"] = pixels.shape[:2]
    pixels = pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255)
    while min(pixels.shape[:2]) >= _LARGE_SIDE:
        pixels = _halved(pixels)
    # A square of about the picture's own size that halves evenly down to the thumbnail.
    side = min(SIDE << max(1, round(log2(max(pixels.shape[:2]) / SIDE))), _LONGEST_BASE)
    gray = cv2.resize(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (side, side))
    while len(gray) > SIDE:
        gray = cv2.pyrDown(gray)  # Plain averages would alias, so that fine texture changed with a shift.
    # Colour is compared coarsely, so it starts from a smaller square. Tiny pictures gain most by that.
    side //= 2 if max(pixels.shape[:2]) > SIDE else 4
    color = gray if pixels.ndim == 2 else cv2.resize(pixels, (side, side))
    while len(color) > COLOR_SIDE:
        color = _halved(color)
    made["grey"], made["colour"] = gray, np.atleast_3d(color)
    return made


def reach(shapes: Floats) -> Floats:
    """How far a copy may be shifted along each axis, in thumbnail pixels, with one to spare.

    >>> reach(np.array([48.0, 96.0])).round(1).tolist()
    [9.0, 5.0]
    """
    return SIDE * np.clip(_SHIFT_PIXELS / shapes, *_SHIFT_SHARES) + 1


def coding_noise(shapes: Floats) -> Floats:
    """The grey levels of noise that lossy coding leaves in the thumbnails of pictures of these shapes."""
    return np.asarray(_CODING_NOISE[0] + _CODING_NOISE[1] / np.sqrt(shapes.prod(axis=-1)))


def center_offset(shapes: Floats) -> Floats:
    """How far past `CENTER` the centre of a picture of each shape lies, along both axes of its thumbnail."""
    halvings = np.maximum(1, np.rint(np.log2(shapes.max(axis=1) / SIDE)))
    return np.asarray(SIDE / 2 - 0.5 ** (halvings + 1) - CENTER)


def _halved(pixels: Array) -> Array:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


# MERGED How a file holds signatures. Opening a model needs this, and none of the search for copies.

SIGNED_LANDMARKS = 7
SIGNATURE = np.dtype(
    [("keys", "<i8", SIGNED_LANDMARKS), ("rings", "i1", 128), ("step", "<f4"), ("shape", "<f4", 2)]
)
"""The keys of the strongest landmarks, the values at `RING_POINTS` in steps of grey levels, and the size."""

SIGNATURE_BYTES = SIGNATURE.itemsize


def as_records(known: Array) -> Array:
    """Rows of bytes, as a file holds them, with the fields of `SIGNATURE`."""
    return np.ascontiguousarray(known).view(SIGNATURE)[:, 0]


def check_signatures(known: Array) -> None:
    """Raise ValueError for an array, read from a file, that `signatures` cannot have made."""
    if known.dtype != np.uint8 or known.shape[1:] != (SIGNATURE_BYTES,):
        raise ValueError("its signatures have the wrong size")
    records = as_records(known)
    sane = (records["step"] >= 0) & (records["step"] < 256)
    if not (sane.all() and ((records["shape"] >= 1) & (records["shape"] < 2**31)).all()):
        raise ValueError("its signatures hold impossible numbers")

"""What is kept of a picture to recognise its copies: a fingerprint in memory, and a signature in files.

Reading pictures and opening a model need only this module, so it imports none of the search.
"""

from math import log2, prod

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle.imageops.color import as_floats

SIDE = 48
CENTER = 23.85
"""Where a picture's centre falls in its thumbnail, to an eighth of a pixel: halving keeps the even pixels."""

COLOR_SIDE = 12
_PROFILED_BANDS = 32
FINGERPRINT = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (COLOR_SIDE, COLOR_SIDE, 3)),
        ("shape", "f4", 2),
        ("bands", "f2", (4, _PROFILED_BANDS)),
    ]
)
"""Two square thumbnails, the height and width as decoded, and the level, spread, detail and grain of any bands."""

BANDPASS = np.dtype([("values", np.int8, (SIDE, SIDE)), ("step", "f4")])
"""A thumbnail's difference of Gaussians, quantised in steps of so many grey levels."""

MARGIN = 6
"""Further than this from a thumbnail's edge, the difference of Gaussians sees nothing beyond the edge."""

SIGNATURE_KEYPOINTS = 7
SIGNATURE = np.dtype(
    [("keys", "<i8", SIGNATURE_KEYPOINTS), ("rings", "i1", 128), ("step", "<f4"), ("shape", "<f4", 2)]
)
"""The hashes of the strongest keypoints, the quantised values at `RING_POINTS`, and the picture's size."""

SIGNATURE_BYTES = SIGNATURE.itemsize

_CENTER_SIGMA, _SURROUND_SIGMA = 1.0, 2.2
_LARGE_SIDE = 800
_MAX_BASE_SIDE = 32 * SIDE
_SHIFT_PIXELS = 8
_SHIFT_SHARES = (0.08, 0.2)
_CODING_NOISE = (0.3, 75.0)
_MOST_GAIN = 2.0
_LEVEL_SLACK, _DETAIL_SLACK, _LEAST_DETAIL = 0.02, 0.5, 0.002


def fingerprint(pixels: Array, *, has_bands: bool = False) -> Array:
    """Reduce a picture to the two thumbnails by which its near-copies are found.

    Args:
        pixels: Shape (height, width) or (height, width, 3) in RGB, or (height, width, bands); uint8, or floats
            from 0 to 1.
        has_bands: Whether three channels are bands, and not colours.

    Returns:
        A structured array of shape (), for `np.stack`. Its fields are `grey` (48×48 uint8), `colour` (12×12×3
        uint8), `shape` (the height and width, float32) and `bands` (4×32 float16, zero for grey and RGB).

    >>> record = fingerprint(np.full((30, 40), 7, np.uint8))
    >>> int(record["grey"].max()), record["shape"].tolist(), record.nbytes
    (7, [30.0, 40.0], 3000)
    """
    result = np.empty((), FINGERPRINT)
    result["shape"] = pixels.shape[:2]
    result["bands"] = 0
    if pixels.ndim == 3 and (has_bands or pixels.shape[2] != 3):
        pixels, profile = _merged_bands(pixels)
        result["bands"][:, : profile.shape[1]] = profile
    pixels = pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255)
    while min(pixels.shape[:2]) >= _LARGE_SIDE:
        pixels = _halve(pixels)
    # A square of about the picture's own size that halves evenly down to the thumbnail.
    side = min(SIDE << max(1, round(log2(max(pixels.shape[:2]) / SIDE))), _MAX_BASE_SIDE)
    gray = cv2.resize(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (side, side))
    while len(gray) > SIDE:
        gray = cv2.pyrDown(gray)  # Plain averages would alias, so that fine texture changed with a shift.
    # Colour is compared coarsely, so it starts from a smaller square. Tiny pictures gain most by that.
    side //= 2 if max(pixels.shape[:2]) > SIDE else 4
    color = gray if pixels.ndim == 2 else cv2.resize(pixels, (side, side))
    while len(color) > COLOR_SIDE:
        color = _halve(color)
    result["grey"], result["colour"] = gray, np.atleast_3d(color)
    return result


def _merged_bands(pixels: Array) -> tuple[Floats, Floats]:
    """One grey picture in which every independent pattern counts alike, and the `FINGERPRINT` field `bands`.

    The mean of the bands would hide one that differs among many that repeat one another.
    """
    runs = np.array_split(np.arange(pixels.shape[2]), min(pixels.shape[2], _PROFILED_BANDS))
    planes = [as_floats(pixels[..., run[0] : run[-1] + 1]).mean(axis=2) for run in runs]
    small = np.array([cv2.resize(plane, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for plane in planes])
    levels, flat = small.mean(axis=(1, 2)), small.reshape(len(small), -1)
    details = difference_of_gaussians(small)[0].std(axis=(1, 2))
    spreads = small.reshape(-1, 4, SIDE // 4, 4, SIDE // 4).mean(axis=(2, 4)).std(axis=(1, 2))
    grains = [cv2.norm(cv2.Laplacian(plane, -1), cv2.NORM_L1) / plane.size for plane in planes]
    centered = flat - levels[:, None]
    centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-6
    weights = 1 / np.maximum(np.sum((centered @ centered.T) ** 2, axis=1), 1)
    # Independent patterns average out, so their contrast is brought back to that of one.
    gain = min(weights.sum() ** 0.5, _MOST_GAIN) / weights.sum()
    gray = sum(
        np.float32(gain * weight) * (plane - level)
        for weight, plane, level in zip(weights, planes, levels, strict=True)
    )
    return np.asarray(np.clip(gray + np.float32(0.5), 0, 1)), np.array([levels, spreads, details, grains])


def same_bands(pairs: Array) -> Mask:
    """For each of (pairs, 2) fingerprints, whether all the bands differ alike, as those of a copy do.

    >>> one = np.random.default_rng(0).random((32, 32, 5), np.float32) / 2
    >>> others = one * np.float32(0.7), one + np.float32([0, 0.2, 0, 0, 0])
    >>> same_bands(np.array([[fingerprint(one), fingerprint(other)] for other in others])).tolist()
    [True, False]
    """
    profiles = pairs["bands"]
    same = np.ones(len(profiles), bool)
    for index in np.flatnonzero(profiles.any(axis=(1, 2, 3))):
        pair = profiles[index][..., profiles[index].any(axis=(0, 1))].astype(np.float32)
        (one, other), spreads, details, grains = np.moveaxis(pair, 1, 0)
        # The tone changed by a gain or by an offset.
        gain = np.median((other + _LEAST_DETAIL) / (one + _LEAST_DETAIL))
        slack = _LEVEL_SLACK + spreads.max(axis=0) / 2
        changes = (other - gain * one, other - one - np.median(other - one))
        # Resampling changes the grain of a sharp band more than that of a smooth one.
        is_same_size = np.ptp(pairs["shape"][index].prod(axis=1)) == 0
        contrasts = np.diff(
            np.log(np.array([details, grains][: 2 if is_same_size else 1]) + _LEAST_DETAIL), axis=1
        )
        is_level = any((np.abs(each) <= slack).all() for each in changes)
        same[index] = is_level and np.ptp(contrasts, axis=2).max() <= _DETAIL_SLACK
    return same


def difference_of_gaussians(thumbnails: Array) -> tuple[Floats, Floats]:
    """Band-pass thumbnails, to keep their detail and drop their brightness. The wider blur is returned too."""
    # The stack is blurred as one tall picture, so the padding keeps its thumbnails apart.
    padded = np.pad(thumbnails, ((0, 0), (MARGIN, MARGIN), (0, 0)), "reflect").astype(np.float32)
    tall, inside = padded.reshape(-1, SIDE), np.s_[:, MARGIN:-MARGIN]
    center = cv2.GaussianBlur(tall, (5, 5), _CENTER_SIGMA).reshape(padded.shape)[inside]
    surround = cv2.GaussianBlur(tall, (2 * MARGIN - 1,) * 2, _SURROUND_SIGMA).reshape(padded.shape)[inside]
    return center - surround, np.ascontiguousarray(surround)


def quantize_int8(values: Floats) -> tuple[Array, Floats]:
    """Each item of a stack as int8, and the step that gives its values back."""
    rows = values.reshape(len(values), prod(values.shape[1:]))
    steps = np.abs(rows).max(axis=1) / np.float32(127) + np.float32(1e-4)
    return np.rint(rows / steps[:, None]).astype(np.int8).reshape(values.shape), steps


def max_shift(shapes: Floats) -> Floats:
    """How far a copy may be shifted along each axis, in thumbnail pixels, with one to spare.

    >>> max_shift(np.array([48.0, 96.0])).round(1).tolist()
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


def _halve(pixels: Array) -> Array:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def as_records(known: Array) -> Array:
    """View the rows of bytes that a file holds as `SIGNATURE` records."""
    return np.ascontiguousarray(known).view(SIGNATURE)[:, 0]


def check_signatures(known: Array) -> None:
    """Raise ValueError for an array, read from a file, that `signatures` cannot have made."""
    if known.dtype != np.uint8 or known.shape[1:] != (SIGNATURE_BYTES,):
        raise ValueError("its signatures have the wrong size")
    records = as_records(known)
    sane = (records["step"] >= 0) & (records["step"] < 256)
    if not (sane.all() and ((records["shape"] >= 1) & (records["shape"] < 2**31)).all()):
        raise ValueError("its signatures hold impossible numbers")

"""How closely a picture may be matched by one that is no copy of it.

Gratings, symmetric patterns and drawn shapes match others of their kind in all but their noise. Only a far
better match than that shows that the noise is the same too.
"""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.features.copies.bandpass import spots_and_levels
from mottle.features.copies.fingerprints import CENTER, SIDE
from mottle.features.copies.poses import SYMMETRIES, Candidates
from mottle.features.copies.registration import GRID_POINTS, Samples, register

_PADDED_SIDE = 64
_LAGS = np.fft.fftfreq(_PADDED_SIDE, 1 / _PADDED_SIDE)
_DISTANCES = np.maximum.outer(np.abs(_LAGS), np.abs(_LAGS))
_NEAR = _DISTANCES <= 16
_EDGE_SHARE = 0.3
_LEAST_GROUND, _CORNER_SHARE = 0.2, 0.9
_SHADING = (0.05, 0.22)
"""How much noise alone varies the level of an area: some grey levels, and a share of the noise's range."""

_EDGE_OVER_NOISE = 5.0
_TWO_NOISES = 1.4
"""Two noises differ by twice the variance of one, less what a fit absorbs."""

_LEAST_NOISE = 0.1
_NOISE_PASSED = 0.1
"""About the RMS that the band-pass leaves of noise whose range over 3×3 thumbnail pixels is 1."""


def lookalike_share(thumbnails: Array, bandpass: Array) -> Floats:
    """The share of each picture's band-passed energy that a look-alike would leave unexplained."""
    count = len(thumbnails)
    poses = np.zeros((count, 4, 2, 3), np.float32)
    poses[..., :2] = SYMMETRIES[:4]
    spots = spots_and_levels(thumbnails)[0]
    poses[:, 0, :, 2] = repeat_shifts(spots)
    poses[:, 1:, :, 2] = _half_turn_shifts(spots)[:, None] * (SYMMETRIES[1:4].sum(axis=2) < 0)
    itself = Candidates(
        np.repeat(np.arange(count, dtype=np.int32), 8).reshape(-1, 2), poses.reshape(-1, 2, 3)
    )
    samples = Samples.of(bandpass, GRID_POINTS)
    fit = register(samples, bandpass, thumbnails, itself)
    slid_back = np.abs(fit.poses - np.eye(2, 3)).max(axis=(1, 2)) < 1
    repeated = np.where(slid_back, np.inf, fit.unexplained).reshape(count, 4).min(axis=1)
    noise = np.array([_drawing_noise(each) for each in thumbnails])
    return np.asarray(
        np.minimum(repeated, _TWO_NOISES * noise**2 / (np.mean(samples.values**2, axis=1) + 1e-9))
    )


def repeat_shifts(spots: Floats) -> Floats:
    """The shift of a few pixels at which each band-passed thumbnail is most like itself."""
    return _peaks(spots, _NEAR & (_DISTANCES >= 4) & (_LAGS >= 0), False)


def _half_turn_shifts(spots: Floats) -> Floats:
    """The shift at which each is most like itself after half a turn: twice its centre of symmetry."""
    return _peaks(spots, _NEAR, True) + SIDE - 1 - 2 * CENTER


def _peaks(spots: Floats, allowed: Mask, turned: bool) -> Floats:
    """The allowed lag at which each picture correlates best with itself, or with itself upside down."""
    tried = np.flatnonzero(allowed)
    overlaps = np.outer(SIDE - np.abs(_LAGS), SIDE - np.abs(_LAGS)).ravel()[tried]
    padded = np.zeros((_PADDED_SIDE, _PADDED_SIDE), np.float32)
    best = []
    for each in spots:
        padded[:SIDE, :SIDE] = each
        spectrum = other = cv2.dft(padded)
        if turned:
            padded[:SIDE, :SIDE] = each[::-1, ::-1]
            other = cv2.dft(padded)
        products = cv2.idft(cv2.mulSpectrums(spectrum, other, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        best.append((products.take(tried) / overlaps).argmax())
    return np.asarray(_LAGS[np.column_stack(np.divmod(tried[best], _PADDED_SIDE))])


def differ_in_noise(thumbnails: Array, pairs: Integers, residuals: Floats) -> Mask:
    """Whether each pair is two noisy drawings that differ, in band-passed mean square, about as their noise would."""
    differ = np.zeros(len(pairs), bool)
    for index, (first, second) in enumerate(pairs):
        if _LEAST_NOISE <= (one := _drawing_noise(thumbnails[first])) < np.inf:
            other = _drawing_noise(thumbnails[second])
            differ[index] = other >= _LEAST_NOISE and residuals[index] > (one**2 + other**2) / 2
    return differ


def _drawing_noise(thumbnail: Array) -> float:
    """The band-passed RMS of a drawing's noise, or infinity for a picture that is no drawing.

    A drawing has strong edges, and between them areas of one grey level each, with nothing on them but noise.
    """
    ranges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    strongest = float(ranges.max())
    ground = cv2.dilate(ranges, np.ones((5, 5), np.uint8)) <= _EDGE_SHARE * strongest
    areas = cv2.connectedComponents(ground.view(np.uint8), connectivity=4)[1]
    corners = list(set(areas[:: SIDE - 1, :: SIDE - 1].ravel().tolist()) - {0})
    # Four separate corners and no other ground are the fill around a turned texture.
    filled = len(corners) == 4 and np.isin(areas[ground], corners).mean() > _CORNER_SHARE
    if filled or ground.mean() < _LEAST_GROUND:
        return np.inf
    areas = areas[ground].astype(np.intp)
    levels = cv2.blur(thumbnail.astype(np.float32), (5, 5))[ground]
    shading = np.abs(levels - (np.bincount(areas, levels) / np.bincount(areas).clip(min=1))[areas]).mean()
    noise = float(ranges[ground].mean())
    drawn = shading <= _SHADING[0] + _SHADING[1] * noise and strongest >= _EDGE_OVER_NOISE * noise
    return _NOISE_PASSED * noise if drawn else np.inf

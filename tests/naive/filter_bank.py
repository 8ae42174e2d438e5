"""Texture energies and the filter bank, in float64 and on whole planes."""

import numpy as np
from scipy import ndimage

RING = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]


def shifted(plane, down, across):
    rows, columns = np.indices(plane.shape)
    return plane[(rows + down).clip(0, plane.shape[0] - 1), (columns + across).clip(0, plane.shape[1] - 1)]


def halved(plane):
    taps = dict(zip((-1, 0, 1, 2), np.array([1, 3, 3, 1]) / 8, strict=True))
    return sum(taps[y] * taps[x] * shifted(plane, y, x) for y in taps for x in taps)[::2, ::2]


def doubled(plane, shape):
    return ndimage.map_coordinates(plane, (np.indices(shape) - 0.5) / 2, order=1, mode="nearest")


def texture_energies(gray):
    """The planes of an 8-bit picture by name, without its colours."""
    bottom, right = (16 + -side % 4 for side in gray.shape)
    level, planes = np.pad(gray.astype(float), ((16, bottom), (16, right)), mode="symmetric"), {}
    for octave in range(3):
        ring = np.array([shifted(level, y, x) for y, x in RING])
        far = np.array([shifted(level, 2 * y, 2 * x) for y, x in RING])
        responses = {}
        for kind, lines in {
            "slope": ring[:4] - ring[4:],
            "curvature": ring[:4] + ring[4:] - 2 * level,
            "ripple": far[:4] + far[4:] - 4 * (ring[:4] + ring[4:]) + 6 * level,
        }.items():
            responses |= {f"{kind}-{45 * n}": line for n, line in enumerate(lines)}
        responses["twist"] = ring[1] - ring[3] + ring[5] - ring[7]
        responses["chequer"] = 4 * level - 2 * ring[::2].sum(axis=0) + ring[1::2].sum(axis=0)
        bits = ring >= level
        uniform = (bits != np.roll(bits, 1, axis=0)).sum(axis=0) <= 2
        responses |= {f"riu2-{ones}": uniform & (bits.sum(axis=0) == ones) for ones in range(9)}
        for name, response in responses.items():
            side = 4 >> octave
            mean = abs(response).reshape(len(level) // side, side, -1, side).mean(axis=(1, 3))[4:-4, 4:-4]
            planes[f"o{octave}-{name}"] = 3 * mean if "riu2" in name else np.log1p(mean)
        level = halved(level)
    return planes


def _blurred(plane, finest, sigma):
    octave = max(finest, int(np.log2(sigma / 1.4 + 1e-9)), 3 if finest and sigma >= 8 else 0)
    for _ in range(finest, octave):
        plane = halved(plane)
    left = np.sqrt(max(1e-9, sigma**2 - (4**octave - 1) / 2)) / 2**octave
    left = 1e-9 if finest and left < 1 / 3 else left
    return ndimage.gaussian_filter(plane, left, mode="mirror", radius=int(np.ceil(3 * left))), octave


def _enlarged(plane, octave, shape):
    for finer in reversed(range(octave)):
        plane = doubled(plane, [-(-side >> finer) for side in shape])
    return plane


def pixel_features(gray, sigmas, windows):
    """Of an 8-bit grey picture."""
    features = []
    for sigma in sigmas:
        plane, octave = _blurred(gray / 255, 0, sigma)
        east, northeast, north, northwest, west, southwest, south, southeast = (
            shifted(plane, *at) for at in RING
        )
        twist, gain = (southeast - southwest - northeast + northwest) / 4, sigma / 2**octave
        hessian = np.array([[north + south - 2 * plane, twist], [twist, east + west - 2 * plane]])
        low, high = np.linalg.eigvalsh(hessian.transpose(2, 3, 0, 1)).transpose(2, 0, 1) * gain**2
        slope = np.hypot(east - west, south - north) / 2 * gain
        features += [_enlarged(each, octave, gray.shape) for each in (plane, slope, high, low)]
    for window in windows:
        features += [
            _enlarged(*_blurred(each, 2, window), gray.shape) for each in texture_energies(gray).values()
        ]
    return np.dstack(features)

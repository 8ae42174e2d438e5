"""Peaks of local energy at four scales, beside OpenCV's pyramid and area averages with NumPy's sort."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.peaks import Peaks, peaks

_PEER = "OpenCV and NumPy"
_SHARES = np.array([0, 0.003, 0.02, 0.1, 0.5])


def _baseline(image: Array) -> Array:
    """The same values at levels where whole cells fit. Elsewhere its cells stretch, where mottle's overlap."""
    level, found = np.log(image + np.float32(16)), []
    for scale, cell in enumerate((4, 4, 4, 2)):
        level = cv2.pyrDown(level) if scale else cv2.GaussianBlur(level, (5, 5), 0)
        twice = 2 * level[1:-1, 1:-1]
        east, west, south, north = level[1:-1, 2:], level[1:-1, :-2], level[2:, 1:-1], level[:-2, 1:-1]
        rising, falling = level[2:, :-2] + level[:-2, 2:], level[2:, 2:] + level[:-2, :-2]
        curvatures = (east + west - twice, south + north - twice, (rising - twice) / 2, (falling - twice) / 2)
        parts = [part(each, 0) for each in curvatures for part in (np.maximum, np.minimum)]
        size = [-(-side // cell) for side in twice.shape[::-1]]
        for response in (*parts, east - west, south - north):
            energies = np.sort(cv2.resize(response * response, size, interpolation=cv2.INTER_AREA), axis=None)
            found.append(energies[-1 - (_SHARES * len(energies)).astype(int)])
    values: Array = np.log1p(np.array(found) / 1e-5).reshape(4, 10, 5)
    values[..., :-1] -= values[..., -1:]
    return values


def rows() -> Iterator[Row]:
    photo = data.gravel()
    np.testing.assert_allclose(peaks(photo[:202, :202])[0], _baseline(photo[:202, :202])[0], atol=1e-3)
    for side in 48, 200, 512:
        image = photo[:side, :side].copy()
        yield Row(
            f"Peaks, {side}×{side}", partial(peaks, image), partial(_baseline, image), _PEER, 2, turns=2
        )
    tiny = photo[:480, :480].reshape(10, 48, 10, 48).swapaxes(1, 2).reshape(-1, 48, 48)
    yield Row(
        "Peaks, a stack of 48×48",
        partial(Peaks().describe, tiny),
        lambda: [_baseline(each) for each in tiny],
        _PEER,
        2,
        per=(len(tiny), "picture"),
    )

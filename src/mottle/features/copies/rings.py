"""Pairs that may be one picture turned about its centre, found by a descriptor that no turn changes.

A picture is sampled on four rings. Turning or mirroring it changes only the phases of each ring's Fourier
series, so the magnitudes find its neighbours, and circular cross-correlation then gives the angle.
"""

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel, summing_kernel
from mottle.features.copies.poses import Candidates, bilinear, foremost, turning_zoom

_RADII = np.array([6.0, 10.0, 14.0, 18.0])
_ANGLES = 32
_HARMONICS = 13
_ZOOM_STEP, _ZOOM_SLACK = 0.92, 0.05
SHRINKING = _ZOOM_STEP ** np.arange(7)
"""The scales at which a scene may appear on a canvas that was enlarged to hold its turned corners."""

EITHER_WAY = _ZOOM_STEP ** np.arange(-5, 7)
_FARTHEST = np.float32(22)
_CELL = 256
_FILED = 3
_ROWS = 512
_TRIED = 3
_STEPS = 180
_LEAST_CORRELATION = 0.6

_DIRECTIONS = np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
RING_POINTS = (
    np.outer(_RADII, _DIRECTIONS).astype(np.complex64).view(np.float32).reshape(-1, 2)[:, ::-1].copy()
)
"""Rows and columns from the centre, in a square picture."""

_WAVES = np.fft.rfft(np.eye(_ANGLES))[:, :_HARMONICS].astype(np.complex64).view(np.float32)
_TURNS = np.exp(-2j * np.pi * np.outer(np.arange(_STEPS), range(_HARMONICS)) / _STEPS).astype(np.complex64)


class RingIndex:
    """The rings of some pictures, in an inverted file: each is filed in the cells of its nearest few centres."""

    def __init__(self, rings: Floats, extents: Floats) -> None:
        self._series, self._extents = _series(rings), extents
        magnitudes = _magnitudes(self._series)
        # The mean is shrunk towards zero, or a lone picture's descriptor would vanish.
        self._mean = magnitudes.sum(axis=0) / np.float32(len(rings) + 4)
        self._descriptors = _unit(magnitudes - self._mean)
        self._centers = self._descriptors[::_CELL]
        nearest = np.argsort(-self._descriptors @ self._centers.T, axis=1)[:, :_FILED]
        self._cells = [np.flatnonzero((nearest == cell).any(axis=1)) for cell in range(len(self._centers))]

    def candidates(
        self, bandpass: Array, extents: Floats, which: Integers, scales: Floats, sets: Integers | None = None
    ) -> Candidates:
        """A few indexed pictures for each of ``which`` in ``bandpass``.

        If those are the indexed pictures themselves, ``sets`` keeps each from finding a known copy.
        """
        owners, zooms = np.repeat(which, len(scales)), np.tile(scales, len(which))
        sizes = (extents[owners] * zooms[:, None]).astype(np.float32)
        rings = np.empty((len(owners), len(RING_POINTS)), np.float32)
        _sample(bandpass["values"], owners, sizes, RING_POINTS, rings)
        series = _series(rings)
        queries = _unit(_magnitudes(series) - self._mean)
        cells = np.concatenate(
            [
                (queries[start : start + _ROWS] @ self._centers.T).argmax(axis=1)
                for start in range(0, len(queries), _ROWS)
            ]
        )
        own, filed = (
            (owners * 0, np.ones(len(self._series), np.int64)) if sets is None else (sets[owners], sets)
        )
        nearest, similarity = np.zeros(len(owners), np.int64), np.zeros(len(owners), np.float32)
        for cell in np.unique(cells):
            asking, members = np.flatnonzero(cells == cell), self._cells[cell]
            held = self._descriptors[members].T
            for rows in np.split(asking, range(_ROWS, len(asking), _ROWS)):
                _nearest(queries[rows] @ held, rows, members, own, filed, nearest, similarity)
        order = np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]
        order = order[foremost(owners[order, None], _TRIED)]
        turns, correlation = _turns(self._series[nearest[order]], series[order])
        zoom = turning_zoom(
            turns[:, 1, 0], turns[:, 1, 1], self._extents[nearest[order]], extents[owners[order]]
        )
        good = (correlation >= _LEAST_CORRELATION) & (np.abs(np.log(zooms[order])) <= zoom + _ZOOM_SLACK)
        order, first = order[good], nearest[order[good]]
        poses = np.zeros((len(order), 2, 3), np.float32)
        poses[:, :, :2] = sizes[order, :, None] * turns[good] / self._extents[first, None, :]
        return Candidates(np.column_stack([first, owners[order]]).astype(np.int32), poses)


def _series(rings: Floats) -> Array:
    """Fourier coefficients of shape (pictures, rings, harmonics), with a norm of 1 for each picture."""
    parts = (rings.reshape(-1, _ANGLES) @ _WAVES).reshape(len(rings), -1)
    return _unit(parts).view(np.complex64).reshape(len(rings), len(_RADII), _HARMONICS)


def _magnitudes(series: Array) -> Floats:
    """Their square roots, so that a few strong harmonics do not decide alone."""
    return _unit(np.sqrt(np.abs(series)).reshape(len(series), -1))


def _turns(first: Array, second: Array) -> tuple[Floats, Floats]:
    """The rotation or reflection that best lays each first series on its second, and their correlation then."""
    spectra = np.stack([(each * second).sum(axis=1) for each in (first.conj(), first)], axis=1)
    parts = spectra.view(np.float32).reshape(-1, 2 * _HARMONICS)
    correlations = (parts @ _TURNS.view(np.float32).T).reshape(-1, 2 * _STEPS)
    best = correlations.argmax(axis=1)
    sign, angle = 1 - 2 * (best // _STEPS), best * 2 * np.pi / _STEPS
    turns = np.column_stack([sign * np.cos(angle), np.sin(angle), -sign * np.sin(angle), np.cos(angle)])
    return turns.reshape(-1, 2, 2), correlations[np.arange(len(best)), best]


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + np.float32(1e-12))[:, None])


@summing_kernel
def _sample(values: Array, which: Integers, sizes: Floats, points: Floats, rings: Floats) -> None:
    for index in range(len(which)):
        picture = values[which[index]]
        for point in range(len(points)):
            down = min(max(points[point, 0] * sizes[index, 0], -_FARTHEST), _FARTHEST)
            right = min(max(points[point, 1] * sizes[index, 1], -_FARTHEST), _FARTHEST)
            rings[index, point] = bilinear(picture, down, right)


@kernel
def _nearest(
    products: Floats,
    rows: Integers,
    members: Integers,
    own: Integers,
    filed: Integers,
    nearest: Integers,
    similarity: Floats,
) -> None:
    for index in range(len(rows)):
        row, best = rows[index], np.float32(0)
        for column in range(len(members)):
            if products[index, column] > best and filed[members[column]] != own[row]:
                best, nearest[row] = products[index, column], members[column]
        similarity[row] = best

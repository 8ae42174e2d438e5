"""Candidate pairs of copies, found by two kinds of index instead of by comparing all pairs.

**Keypoint hashes** find shifted, mirrored and quarter-turned copies. A keypoint is an extremum of the difference of
Gaussians. Its binary code holds the signs at 5×5 points around it, so it ignores exposure. The least of the code's
eight symmetries is packed in a hash, with positions in eighths of a pixel:

    code (25 bits) | grey level (10) | symmetry (3) | row (9) | column (9)

Sorting puts equal codes side by side, and each such match is a Hough vote for two pictures and a pose. Similar
pictures give millions of votes, so each is packed in one int64, with the shift in quarters of a pixel:

    picture (23 bits) | later picture (23) | symmetry (3) | high bits of the shift (4 + 4) | low bits (3 + 3)

**Ring descriptors** find copies rotated about the centre. A rotation or mirror changes only the phases of a ring's
Fourier series, so the magnitudes on four rings find the neighbours, and cross-correlation then gives the angle.
"""

from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel, summing_kernel
from mottle.features.copies.fingerprints import CENTER, MARGIN, SIDE
from mottle.features.copies.poses import (
    SYMMETRIES,
    Candidates,
    bilinear,
    chunks,
    max_rotation_zoom,
    within_quota,
)
from mottle.parallel import Pool

KEYPOINTS = 24
PROBES = 4
"""Multi-probe hashing: a keypoint is listed under every value of its two least certain bits."""

_SPACING = 2.5
_MIN_RESPONSE = 0.1
_LEVEL_STEPS, _POSITION_STEPS = 4, 8
_CODE, _LEVEL, _SYMMETRY = 31, 21, 18
"""The lowest bit of each field of a hash."""

_NEIGHBORS = 3
_BUCKETS = 17
_SHIFT_ORIGIN = 15
_Table = tuple[Integers, Integers]
"""Sorted hashes, and the picture that each belongs to."""

_OFFSETS = np.indices((5, 5)).reshape(2, -1) - 2
_BITS = np.ascontiguousarray((1 << np.array([5, 1]) @ (SYMMETRIES @ _OFFSETS + 2)).T)
"""For each point around a keypoint, its bit in the code under each symmetry."""

_PERMUTED = (np.arange(512)[:, None] >> np.arange(9) & 1) @ np.pad(_BITS, ((0, 2), (0, 0))).reshape(3, 9, 8)
"""The same for each value of each nine bits of a code."""

_RELATIVE_SYMMETRY = np.array(
    [[(other.T @ one == SYMMETRIES).all(axis=(1, 2)).argmax() for other in SYMMETRIES] for one in SYMMETRIES]
)
"""The symmetry that takes one picture to another, given those that take each to their common code."""

_RADII = np.array([6.0, 10.0, 14.0, 18.0])
_ANGLES, _HARMONICS = 32, 13
_ZOOM_STEP, _ZOOM_SLACK = 0.92, 0.05
SHRINKING_SCALES = _ZOOM_STEP ** np.arange(7)
"""The scales at which a scene may appear on a canvas that was enlarged to hold its rotated corners."""

ALL_SCALES = _ZOOM_STEP ** np.arange(-5, 7)
"""Signatures cannot be rescaled, so a query against them is tried larger too."""

_MAX_RING_OFFSET = np.float32(22)
_CELL_SIZE, _CELLS_PER_PICTURE, _QUERY_BATCH = 256, 3, 512
_MAX_RING_CANDIDATES, _MIN_RING_CORRELATION = 3, 0.6
_ANGLE_STEPS = 180

_CIRCLES = np.outer(_RADII, np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).astype(np.complex64)
RING_POINTS = _CIRCLES.view(np.float32).reshape(-1, 2)[:, ::-1].copy()
"""Rows and columns from the centre, in a square picture."""

_DFT = np.fft.rfft(np.eye(_ANGLES))[:, :_HARMONICS].astype(np.complex64).view(np.float32)
_PHASES = np.outer(np.arange(_ANGLE_STEPS), range(_HARMONICS))
_INVERSE_DFT = np.exp(-2j * np.pi * _PHASES / _ANGLE_STEPS).astype(np.complex64).view(np.float32)


def keypoint_hashes(dog: Floats, levels: Floats) -> Integers:
    """Hashes of shape (pictures, KEYPOINTS, PROBES), strongest first, and 0 where a picture has too few."""
    keys = np.zeros((len(dog), KEYPOINTS, PROBES), np.int64)
    peaks, columns = np.empty((SIDE - 2 * MARGIN) * SIDE, np.float32), np.empty(SIDE, np.int64)
    strengths, places = np.empty(KEYPOINTS + 1, np.float32), np.empty(KEYPOINTS + 1, np.int64)
    _detect_keypoints(dog, levels, (peaks, columns, strengths, places), keys)
    return keys


def match_keypoints(keys: Integers, max_shifts: Floats, pool: Pool) -> Candidates:
    """The pairs of pictures that share a keypoint at about the same place, those with most votes first."""
    keys = keys.ravel()
    # Codes are split into buckets, which bounds memory and shares out the sorting.
    buckets = ((keys >> _CODE) % _BUCKETS).astype(np.int8)
    buckets[keys == 0] = -1

    def vote(bucket: int) -> Integers:
        members = np.flatnonzero(buckets == bucket)
        members = members[np.argsort(keys[members])]
        tables = keys[members], members // (KEYPOINTS * PROBES)
        return _votes(tables, tables, np.arange(len(members)) + 1, _NEIGHBORS, max_shifts)

    return _count_votes(np.concatenate(list(pool.map(vote, range(_BUCKETS)))))


def match_keypoints_across(known: Integers, keys: Integers, max_shifts: Floats) -> Candidates:
    """The same for pairs of a known picture and a new one. ``max_shifts`` has those of the known, then the new."""
    tables = []
    for each, first in ((keys, len(known)), (known, 0)):
        members = np.flatnonzero(each)
        members = members[np.argsort(each.ravel()[members])]
        tables.append((each.ravel()[members], first + members // each[0].size))
    starts = np.maximum(np.searchsorted(tables[1][0], tables[0][0]) - _NEIGHBORS, 0)
    candidates = _count_votes(_votes(tables[0], tables[1], starts, 2 * _NEIGHBORS, max_shifts))
    candidates.pairs[:, 1] -= len(known)
    return candidates


def _votes(ones: _Table, others: _Table, starts: Integers, span: int, max_shifts: Floats) -> Integers:
    """The votes from comparing each of some hashes with ``span`` of the others, from its own start."""
    votes = np.empty(len(starts) * span, np.int64)
    return votes[: _cast_votes(ones, others, starts, span, max_shifts, votes)].copy()


def _count_votes(votes: Integers) -> Candidates:
    votes.sort()
    # Votes count together only if they agree on the shift, to about two pixels.
    starts = np.flatnonzero(np.r_[True, (votes[1:] ^ votes[:-1]) >= 1 << 6][: len(votes)])
    counts = np.diff(starts, append=len(votes)).clip(max=255).astype(np.uint8)
    votes = votes[starts + counts // 2][np.argsort(~counts, kind="stable")]
    candidates = Candidates(np.empty((len(votes), 2), np.int32), np.empty((len(votes), 2, 3), np.float32))
    candidates.poses[:, :, :2] = SYMMETRIES.astype(np.float32)[votes >> 14 & 7]
    for axis, (picture, coarse, fine) in enumerate([(40, 10, 3), (17, 6, 0)]):
        candidates.pairs[:, axis] = votes >> picture & (1 << 23) - 1
        candidates.poses[:, axis, 2] = ((votes >> coarse & 15) << 3 | votes >> fine & 7) / 4 - _SHIFT_ORIGIN
    return candidates


@kernel
def _cast_votes(
    ones: _Table, others: _Table, starts: Integers, span: int, max_shifts: Floats, votes: Array
) -> int:
    (keys, owners), (other_keys, other_owners) = ones, others
    count = 0
    for index in range(len(keys)):
        for met in range(starts[index], min(starts[index] + span, len(other_keys))):
            one, other, first, second = keys[index], other_keys[met], owners[index], other_owners[met]
            if one >> _CODE != other >> _CODE or first == second:
                continue
            if first > second:
                one, other, first, second = other, one, second, first
            symmetry = _RELATIVE_SYMMETRY[one >> _SYMMETRY & 7, other >> _SYMMETRY & 7]
            row, column = (one >> 9 & 511) / _POSITION_STEPS - CENTER, (one & 511) / _POSITION_STEPS - CENTER
            vote, near = first << 40 | second << 17 | symmetry << 14, True
            for axis in range(2):
                place = (other >> 9 * (1 - axis) & 511) / _POSITION_STEPS - CENTER
                shift = place - SYMMETRIES[symmetry, axis, 0] * row - SYMMETRIES[symmetry, axis, 1] * column
                near &= abs(shift) <= max(max_shifts[first, axis ^ symmetry >> 2], max_shifts[second, axis])
                quarters = int(4 * (shift + _SHIFT_ORIGIN) + 0.5)
                vote |= quarters >> 3 << 10 - 4 * axis | (quarters & 7) << 3 - 3 * axis
            votes[count] = vote
            count += near
    return count


@kernel
def _detect_keypoints(dog: Floats, levels: Floats, scratch: tuple[Array, ...], keys: Integers) -> None:
    peaks, columns, strengths, places = scratch
    for picture in range(len(dog)):
        values = dog[picture]
        _mark_extrema(values.reshape(-1)[(MARGIN - 1) * SIDE - 1 :], peaks)
        for rank in range(KEYPOINTS + 1):
            strengths[rank] = _MIN_RESPONSE
        for row in range(MARGIN, SIDE - MARGIN):
            # Extrema are listed first, so that the loop over pixels has no branch.
            line, count = peaks[(row - MARGIN) * SIDE :], 0
            for column in range(MARGIN, SIDE - MARGIN):
                columns[count] = column
                count += line[column] > strengths[KEYPOINTS - 1]
            for column in columns[:count]:
                rank = KEYPOINTS
                while rank and strengths[rank - 1] < line[column]:
                    strengths[rank], places[rank] = strengths[rank - 1], places[rank - 1]
                    rank -= 1
                strengths[rank], places[rank] = line[column], row * SIDE + column
        for rank in range(KEYPOINTS):
            if strengths[rank] > np.float32(_MIN_RESPONSE):
                top, left = divmod(places[rank], SIDE)
                _hash_keypoint(values, levels[picture], top, left, keys[picture, rank])


@kernel
def _mark_extrema(values: Floats, peaks: Floats) -> None:
    """The magnitude of each value that is the extremum of its 3×3, which starts at the same index; else 0."""
    for at in range(len(peaks)):
        value, highest, lowest = values[at + SIDE + 1], np.float32(0), np.float32(0)
        for row in range(3):
            for column in range(3):
                near = values[at + row * SIDE + column]
                highest, lowest = near if near > highest else highest, near if near < lowest else lowest
        peaks[at] = abs(value) if (value == highest) | (value == lowest) else np.float32(0)


@kernel
def _hash_keypoint(dog: Floats, levels: Floats, top: int, left: int, keys: Integers) -> None:
    row = top + _subpixel_offset(dog[top - 1, left], dog[top, left], dog[top + 1, left])
    column = left + _subpixel_offset(dog[top, left - 1], dog[top, left], dog[top, left + 1])
    down, right = row - CENTER, column - CENTER
    code, least, next_least = 0, 1 << 32, 1 << 32
    for point in range(25):
        value = bilinear(dog, down + _OFFSETS[0, point] * _SPACING, right + _OFFSETS[1, point] * _SPACING)
        code |= (value > 0) << point
        # Its index is packed in the low bits of its magnitude, to find the weakest two without a branch.
        size: Any = np.float32(abs(value)).view(np.int32) & ~31 | point
        least, next_least = min(least, size), min(next_least, max(least, size))
    level = int(bilinear(levels, down, right) * _LEVEL_STEPS)
    rest = level << _LEVEL | int(row * _POSITION_STEPS + 0.5) << 9 | int(column * _POSITION_STEPS + 0.5)
    for probe in range(PROBES):
        keys[probe] = 1 << 62
    for symmetry in range(8):
        permuted = _PERMUTED[0, code & 511, symmetry] | _PERMUTED[1, code >> 9 & 511, symmetry]
        permuted |= _PERMUTED[2, code >> 18, symmetry]
        for probe in range(PROBES):
            flips = _BITS[least & 31, symmetry] * (probe & 1)
            flips |= _BITS[next_least & 31, symmetry] * (probe >> 1)
            keys[probe] = min(keys[probe], (permuted ^ flips) << _CODE | symmetry << _SYMMETRY | rest)


@kernel
def _subpixel_offset(before: float, peak: float, after: float) -> float:
    """The vertex of the parabola through an extremum and its neighbours: within half a pixel."""
    curvature = (peak - before) + (peak - after)
    return 0.5 * (after - before) / curvature if curvature else 0.0


class RingIndex:
    """An inverted file of ring descriptors: each is listed in the cells of its nearest few centres."""

    def __init__(self, rings: Floats, extents: Floats) -> None:
        self._spectra, self._extents = _spectra(rings), extents
        magnitudes = _magnitudes(self._spectra)
        # The mean is shrunk towards zero, or a lone picture's descriptor would vanish.
        self._mean = magnitudes.sum(axis=0) / np.float32(len(rings) + 4)
        self._descriptors = _normalize(magnitudes - self._mean)
        self._centers = self._descriptors[::_CELL_SIZE]
        nearest = np.argsort(-self._descriptors @ self._centers.T, axis=1)[:, :_CELLS_PER_PICTURE]
        self._cells = [np.flatnonzero((nearest == cell).any(axis=1)) for cell in range(len(self._centers))]

    def candidates(
        self, bandpass: Array, extents: Floats, which: Integers, scales: Floats, sets: Integers | None = None
    ) -> Candidates:
        """The nearest few indexed pictures to each of ``which`` in ``bandpass``, at any of some scales.

        If the queries are the indexed pictures themselves, ``sets`` keeps each from finding a known copy.
        """
        owners, zooms = np.repeat(which, len(scales)), np.tile(scales, len(which))
        sizes = (extents[owners] * zooms[:, None]).astype(np.float32)
        rings = np.empty((len(owners), len(RING_POINTS)), np.float32)
        _sample_rings(bandpass["values"], owners, sizes, RING_POINTS, rings)
        spectra = _spectra(rings)
        queries = _normalize(_magnitudes(spectra) - self._mean)
        cells = np.concatenate(
            [(part @ self._centers.T).argmax(axis=1) for part in chunks(queries, _QUERY_BATCH)]
        )
        labels = (owners * 0, np.ones(len(self._spectra), np.int64)) if sets is None else (sets[owners], sets)
        nearest, similarity = np.zeros(len(owners), np.int64), np.zeros(len(owners), np.float32)
        for cell in np.unique(cells):
            queried, members = np.flatnonzero(cells == cell), self._cells[cell]
            descriptors = self._descriptors[members].T
            for rows in chunks(queried, _QUERY_BATCH):
                _pick_nearest(queries[rows] @ descriptors, rows, members, labels, nearest, similarity)
        order = np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]
        order = order[within_quota(owners[order, None], _MAX_RING_CANDIDATES)]
        rotations, correlation = _best_rotations(self._spectra[nearest[order]], spectra[order])
        sine, cosine = rotations[:, 1].T
        zoom = max_rotation_zoom(sine, cosine, self._extents[nearest[order]], extents[owners[order]])
        good = (correlation >= _MIN_RING_CORRELATION) & (np.abs(np.log(zooms[order])) <= zoom + _ZOOM_SLACK)
        order, first = order[good], nearest[order[good]]
        poses = np.zeros((len(order), 2, 3), np.float32)
        poses[:, :, :2] = sizes[order, :, None] * rotations[good] / self._extents[first, None, :]
        return Candidates(np.column_stack([first, owners[order]]).astype(np.int32), poses)


def _spectra(rings: Floats) -> Array:
    """Fourier coefficients of shape (pictures, rings, harmonics), with a norm of 1 for each picture."""
    parts = (rings.reshape(-1, _ANGLES) @ _DFT).reshape(len(rings), -1)
    return _normalize(parts).view(np.complex64).reshape(len(rings), len(_RADII), _HARMONICS)


def _magnitudes(spectra: Array) -> Floats:
    """The square roots of the Fourier magnitudes, so that a few strong harmonics do not decide alone."""
    return _normalize(np.sqrt(np.abs(spectra)).reshape(len(spectra), -1))


def _best_rotations(first: Array, second: Array) -> tuple[Floats, Floats]:
    """The rotation or reflection at the peak of each pair's circular cross-correlation, and that peak."""
    cross_spectra = np.stack([(each * second).sum(axis=1) for each in (first.conj(), first)], axis=1)
    parts = cross_spectra.view(np.float32).reshape(-1, 2 * _HARMONICS)
    correlations = (parts @ _INVERSE_DFT.T).reshape(-1, 2 * _ANGLE_STEPS)
    best = correlations.argmax(axis=1)
    sign, angle = 1 - 2 * (best // _ANGLE_STEPS), best * 2 * np.pi / _ANGLE_STEPS
    rotations = np.column_stack([sign * np.cos(angle), np.sin(angle), -sign * np.sin(angle), np.cos(angle)])
    return rotations.reshape(-1, 2, 2), correlations[np.arange(len(best)), best]


def _normalize(rows: Floats) -> Floats:
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + np.float32(1e-12))[:, None])


@summing_kernel
def _sample_rings(values: Array, which: Integers, sizes: Floats, points: Floats, rings: Floats) -> None:
    for index in range(len(which)):
        picture = values[which[index]]
        for point in range(len(points)):
            down = min(max(points[point, 0] * sizes[index, 0], -_MAX_RING_OFFSET), _MAX_RING_OFFSET)
            right = min(max(points[point, 1] * sizes[index, 1], -_MAX_RING_OFFSET), _MAX_RING_OFFSET)
            rings[index, point] = bilinear(picture, down, right)


@kernel
def _pick_nearest(
    products: Array, rows: Array, members: Array, sets: tuple[Array, Array], nearest: Array, similarity: Array
) -> None:
    """For each query, the most similar member of the cell that is in another set."""
    query_sets, indexed_sets = sets
    for index in range(len(rows)):
        row, best = rows[index], np.float32(0)
        for column in range(len(members)):
            if products[index, column] > best and indexed_sets[members[column]] != query_sets[row]:
                best, nearest[row] = products[index, column], members[column]
        similarity[row] = best

"""Pairs worth comparing, found by sorting instead of by trying them all.

A landmark is a bright or dark spot of a thumbnail. Its code says which of the 5×5 points around it are
brighter than their surroundings, so it moves with the scene. Each is packed into a key, from the top:

    code (25 bits) | grey level (10) | row (9) | column (9), with positions in eighths of a pixel

Sorted keys put like landmarks side by side, and each such meeting is a vote for two pictures and a shift.
Look-alikes cast millions of votes, so a ballot is one number too, with the shift in quarters of a pixel:

    picture (24 bits) | later picture (24) | high bits of the shift (4 + 4) | low bits (3 + 3)
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mottle.arrays import Array, Floats, Integers
from mottle.features.copies.fingerprints import SIDE, reach
from mottle.jit import kernel
from mottle.parallel import Pool

_LANDMARKS = 24
_SPELLINGS = 4
"""A landmark is filed under every value of its two least certain bits."""

_SPOT_BLUR, _SURROUND_BLUR = 1.0, 2.2
_SPACING = 2.5
_MARGIN = 6
_FAINTEST = 0.1
_LEVEL_STEPS, _POSITION_STEPS = 4, 8
_LEVEL_SLACK = 3 * _LEVEL_STEPS
_NEIGHBOURS = 3
_CHUNK = 64
_PARTS = 17
_SHIFT_ORIGIN = 15


@dataclass(frozen=True, eq=False)
class Candidates:
    """Pairs of pictures, those with most votes first, and where the second has the first's origin."""

    pairs: Integers
    shifts: Floats


def candidates(fingerprints: Array, which: Integers, pool: Pool) -> Candidates:
    """The pairs among some pictures that share a landmark at about the same place."""
    ballots = _ballots(fingerprints, which, pool)
    ballots.sort()
    # Votes count together only if they agree on the shift, to about two pixels.
    starts = np.flatnonzero(np.r_[True, (ballots[1:] ^ ballots[:-1]) >= 1 << 6][: len(ballots)])
    votes = np.diff(starts, append=len(ballots)).clip(max=255).astype(np.uint8)
    ballots = ballots[starts + votes // 2]
    del starts
    ballots = ballots[np.argsort(~votes, kind="stable")]
    found = Candidates(np.empty((len(ballots), 2), np.int32), np.empty((len(ballots), 2), np.float32))
    for axis, (picture, coarse, fine) in enumerate([(38, 10, 3), (14, 6, 0)]):
        found.pairs[:, axis] = ballots >> picture & (1 << 24) - 1
        found.shifts[:, axis] = ((ballots >> coarse & 15) << 3 | ballots >> fine & 7) / 4 - _SHIFT_ORIGIN
    return found


def _ballots(fingerprints: Array, which: Integers, pool: Pool) -> Integers:
    chunks = (which[start : start + _CHUNK] for start in range(0, len(which), _CHUNK))
    keys = np.concatenate(list(pool.map(lambda chunk: _keys(fingerprints["grey"][chunk]), chunks))).ravel()
    reaches = reach(fingerprints["shape"])
    # Codes are dealt into parts, which bounds memory and shares out the sorting.
    parts = ((keys >> 28) % _PARTS).astype(np.int8)
    parts[keys == 0] = -1

    def vote(part: int) -> Integers:
        members = np.flatnonzero(parts == part)
        return _meetings(keys[members], which[members // (_LANDMARKS * _SPELLINGS)], reaches)

    return np.concatenate(list(pool.map(vote, range(_PARTS))))


def _meetings(keys: Integers, owners: Integers, reaches: Floats) -> Integers:
    """A ballot for each two like landmarks that lie within reach of one another."""
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], owners[order]
    looks = (keys >> 28 << 11) + (keys >> 18 & 1023)
    places = np.column_stack([keys >> 9 & 511, keys & 511]).astype(np.float32) / _POSITION_STEPS
    ballots = []
    for step in range(1, _NEIGHBOURS + 1):
        met = np.flatnonzero(looks[step:] - looks[:-step] <= _LEVEL_SLACK)
        one, other = owners[met], owners[met + step]
        shift = places[met + step] - places[met]
        near = (np.abs(shift) <= np.maximum(reaches[one], reaches[other])).all(axis=1) & (one != other)
        one, other, shift = one[near], other[near], shift[near]
        rows, columns = (4 * (shift.T * np.sign(other - one) + _SHIFT_ORIGIN)).astype(np.int64)
        pair = np.minimum(one, other) << 38 | np.maximum(one, other) << 14
        ballots.append(pair | rows >> 3 << 10 | columns >> 3 << 6 | (rows & 7) << 3 | columns & 7)
    return np.concatenate(ballots)


def spots_and_levels(thumbnails: Array) -> tuple[Floats, Floats]:
    """Each thumbnail's detail at the scale of landmarks, and the level of the surroundings."""
    padded = np.pad(thumbnails, ((0, 0), (_MARGIN, _MARGIN), (0, 0)), "reflect").astype(np.float32)
    fine, levels = (
        cv2.GaussianBlur(padded.reshape(-1, SIDE), (taps, taps), blur).reshape(padded.shape)[
            :, _MARGIN:-_MARGIN
        ]
        for taps, blur in ((5, _SPOT_BLUR), (2 * _MARGIN - 1, _SURROUND_BLUR))
    )
    return fine - levels, np.ascontiguousarray(levels)


def _keys(thumbnails: Array) -> Integers:
    """The keys of each thumbnail's strongest landmarks, and 0 where it has too few."""
    spots, levels = spots_and_levels(thumbnails)
    tall, around = spots.reshape(-1, SIDE), np.ones((3, 3), np.uint8)
    extreme = ((tall == cv2.dilate(tall, around)) & (tall > _FAINTEST)) | (
        (tall == cv2.erode(tall, around)) & (tall < -_FAINTEST)
    )
    inside = np.pad(np.ones((SIDE - 2 * _MARGIN,) * 2, bool), _MARGIN)
    found = np.flatnonzero(extreme.reshape(spots.shape) & inside)
    owners = found // SIDE**2
    found = found[np.argsort(owners * 1024.0 - np.abs(spots.ravel()[found]), kind="stable")]
    ranks = np.arange(len(found)) - np.searchsorted(owners, owners)
    strong = ranks < _LANDMARKS
    spelt = np.empty((np.count_nonzero(strong), _SPELLINGS), np.int64)
    _spell(spots.ravel(), levels.ravel(), found[strong], spelt)
    keys = np.zeros((len(thumbnails), _LANDMARKS, _SPELLINGS), np.int64)
    keys[owners[strong], ranks[strong]] = spelt
    return keys


@kernel
def _spell(spots: Floats, levels: Floats, found: Integers, keys: Integers) -> None:
    for index in range(len(found)):
        at = found[index]
        row = at // SIDE % SIDE + _summit(spots[at - SIDE], spots[at], spots[at + SIDE])
        column = at % SIDE + _summit(spots[at - 1], spots[at], spots[at + 1])
        origin = at - at % (SIDE * SIDE)
        code, weakest, next_weakest, least, next_least = 0, 0, 0, np.inf, np.inf
        for bit in range(25):
            value = _between(
                spots, origin, row + (bit // 5 - 2) * _SPACING, column + (bit % 5 - 2) * _SPACING
            )
            code |= (value > 0) << bit
            if abs(value) < least:
                weakest, next_weakest, least, next_least = 1 << bit, weakest, abs(value), least
            elif abs(value) < next_least:
                next_weakest, next_least = 1 << bit, abs(value)
        level = int(_between(levels, origin, row, column) * _LEVEL_STEPS)
        rest = level << 18 | int(row * _POSITION_STEPS) << 9 | int(column * _POSITION_STEPS)
        for spelling in range(_SPELLINGS):
            flips = weakest * (spelling & 1) | next_weakest * (spelling >> 1)
            keys[index, spelling] = (code ^ flips) << 28 | rest


@kernel
def _summit(before: float, peak: float, after: float) -> float:
    """Where the parabola through an extreme and its neighbours turns: within half a pixel."""
    bend = (peak - before) + (peak - after)
    return 0.5 * (after - before) / bend if bend else 0.0


@kernel
def _between(values: Floats, origin: int, row: float, column: float) -> float:
    at = origin + int(row) * SIDE + int(column)
    down, right = row - int(row), column - int(column)
    upper = values[at] + right * (values[at + 1] - values[at])
    lower = values[at + SIDE] + right * (values[at + SIDE + 1] - values[at + SIDE])
    return float(upper + down * (lower - upper))

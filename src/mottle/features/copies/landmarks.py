"""Pairs worth comparing, found by sorting instead of by trying them all.

A landmark is a bright or dark spot of a thumbnail. Its code says which of the 5×5 points around it are
brighter than their surroundings, so it moves with the scene and ignores exposure. Of the code's eight mirrors
and quarter turns the least is kept. Each landmark is packed into a key, from the top:

    code (25 bits) | grey level (10) | symmetry (3) | row (9) | column (9), with positions in eighths of a pixel

Sorted keys put like landmarks side by side, and each such meeting is a vote for two pictures and a pose.
Similar pictures give millions of votes, so each is packed in one int64, with the shift in quarters of a pixel:

    picture (23 bits) | later picture (23) | symmetry (3) | high bits of the shift (4 + 4) | low bits (3 + 3)
"""

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import kernel
from mottle.features.copies.fingerprints import CENTER, SIDE
from mottle.features.copies.poses import MARGIN, SYMMETRIES, Candidates, bilinear
from mottle.parallel import Pool

LANDMARKS = 24
SPELLINGS = 4
"""A landmark is filed under every value of its two least certain bits."""

_SPACING = 2.5
_FAINTEST = 0.1
_LEVEL_STEPS, _POSITION_STEPS = 4, 8
_CODE, _LEVEL, _SYMMETRY = 31, 21, 18
_NEIGHBORS = 3
_PARTS = 17
_SHIFT_ORIGIN = 15

_OFFSETS = np.indices((5, 5)).reshape(2, -1) - 2
_BITS = np.ascontiguousarray((1 << np.array([5, 1]) @ (SYMMETRIES @ _OFFSETS + 2)).T)
"""For each point around a landmark, its bit in the code under each symmetry."""

_TURNED = (np.arange(512)[:, None] >> np.arange(9) & 1) @ np.pad(_BITS, ((0, 2), (0, 0))).reshape(3, 9, 8)
"""The same for each value of each nine bits of a code."""

_BETWEEN = np.array(
    [[(other.T @ one == SYMMETRIES).all(axis=(1, 2)).argmax() for other in SYMMETRIES] for one in SYMMETRIES]
)
"""The symmetry that takes one picture to another, given those that take each to their common code."""


def landmark_keys(spots: Floats, levels: Floats) -> Integers:
    """Keys of shape (pictures, LANDMARKS, SPELLINGS), strongest first, and 0 where a picture has too few."""
    keys = np.zeros((len(spots), LANDMARKS, SPELLINGS), np.int64)
    _find(spots, levels, keys)
    return keys


def sharing_landmarks(keys: Integers, reaches: Floats, pool: Pool) -> Candidates:
    """The pairs of pictures that share a landmark at about the same place, those with most votes first."""
    keys = keys.ravel()
    # Codes are dealt into parts, which bounds memory and shares out the sorting.
    parts = ((keys >> _CODE) % _PARTS).astype(np.int8)
    parts[keys == 0] = -1

    def vote(part: int) -> Integers:
        members = np.flatnonzero(parts == part)
        members = members[np.argsort(keys[members])]
        filed = keys[members], members // (LANDMARKS * SPELLINGS)
        return _votes(filed, filed, np.arange(len(members)) + 1, _NEIGHBORS, reaches)

    return _counted(np.concatenate(list(pool.map(vote, range(_PARTS)))))


def sharing_landmarks_across(known: Integers, keys: Integers, reaches: Floats) -> Candidates:
    """The same for pairs of a known picture and a new one. ``reaches`` has those of the known, then the new."""
    filed = []
    for each, first in ((keys, len(known)), (known, 0)):
        members = np.flatnonzero(each)
        members = members[np.argsort(each.ravel()[members])]
        filed.append((each.ravel()[members], first + members // each[0].size))
    starts = np.maximum(np.searchsorted(filed[1][0], filed[0][0]) - _NEIGHBORS, 0)
    found = _counted(_votes(filed[0], filed[1], starts, 2 * _NEIGHBORS, reaches))
    found.pairs[:, 1] -= len(known)
    return found


def _votes(
    ones: tuple[Integers, Integers],
    others: tuple[Integers, Integers],
    starts: Integers,
    span: int,
    reaches: Floats,
) -> Integers:
    """The votes of some keys and their owners, each meeting ``span`` of the others from its own start."""
    votes = np.empty(len(starts) * span, np.int64)
    return votes[: _meet(*ones, *others, starts, span, reaches, votes)].copy()


def _counted(votes: Integers) -> Candidates:
    votes.sort()
    # Votes count together only if they agree on the shift, to about two pixels.
    starts = np.flatnonzero(np.r_[True, (votes[1:] ^ votes[:-1]) >= 1 << 6][: len(votes)])
    counts = np.diff(starts, append=len(votes)).clip(max=255).astype(np.uint8)
    votes = votes[starts + counts // 2][np.argsort(~counts, kind="stable")]
    found = Candidates(np.empty((len(votes), 2), np.int32), np.empty((len(votes), 2, 3), np.float32))
    found.poses[:, :, :2] = SYMMETRIES.astype(np.float32)[votes >> 14 & 7]
    for axis, (picture, coarse, fine) in enumerate([(40, 10, 3), (17, 6, 0)]):
        found.pairs[:, axis] = votes >> picture & (1 << 23) - 1
        found.poses[:, axis, 2] = ((votes >> coarse & 15) << 3 | votes >> fine & 7) / 4 - _SHIFT_ORIGIN
    return found


@kernel
def _meet(
    keys: Integers,
    owners: Integers,
    other_keys: Integers,
    other_owners: Integers,
    starts: Integers,
    span: int,
    reaches: Floats,
    votes: Integers,
) -> int:
    count = 0
    for index in range(len(keys)):
        for met in range(starts[index], min(starts[index] + span, len(other_keys))):
            one, other, first, second = keys[index], other_keys[met], owners[index], other_owners[met]
            if one >> _CODE != other >> _CODE or first == second:
                continue
            if first > second:
                one, other, first, second = other, one, second, first
            symmetry = _BETWEEN[one >> _SYMMETRY & 7, other >> _SYMMETRY & 7]
            row, column = (one >> 9 & 511) / _POSITION_STEPS - CENTER, (one & 511) / _POSITION_STEPS - CENTER
            vote, near = first << 40 | second << 17 | symmetry << 14, True
            for axis in range(2):
                place = (other >> 9 * (1 - axis) & 511) / _POSITION_STEPS - CENTER
                shift = place - SYMMETRIES[symmetry, axis, 0] * row - SYMMETRIES[symmetry, axis, 1] * column
                near &= abs(shift) <= max(reaches[first, axis ^ symmetry >> 2], reaches[second, axis])
                quarters = int(4 * (shift + _SHIFT_ORIGIN) + 0.5)
                vote |= quarters >> 3 << 10 - 4 * axis | (quarters & 7) << 3 - 3 * axis
            votes[count] = vote
            count += near
    return count


@kernel
def _find(spots: Floats, levels: Floats, keys: Integers) -> None:
    peaks, columns = np.empty((SIDE - 2 * MARGIN) * SIDE, np.float32), np.empty(SIDE, np.int64)
    strengths, places = np.empty(LANDMARKS + 1, np.float32), np.empty(LANDMARKS + 1, np.int64)
    around = np.empty(25, np.float32)
    for picture in range(len(spots)):
        values = spots[picture]
        _mark_extremes(values.reshape(-1)[(MARGIN - 1) * SIDE - 1 :], peaks)
        strengths[:] = _FAINTEST
        for row in range(MARGIN, SIDE - MARGIN):
            # Extremes are listed first, so that the loop over pixels has no branch.
            line, count = peaks[(row - MARGIN) * SIDE :], 0
            for column in range(MARGIN, SIDE - MARGIN):
                columns[count] = column
                count += line[column] > strengths[LANDMARKS - 1]
            for column in columns[:count]:
                rank = LANDMARKS
                while rank and strengths[rank - 1] < line[column]:
                    strengths[rank], places[rank] = strengths[rank - 1], places[rank - 1]
                    rank -= 1
                strengths[rank], places[rank] = line[column], row * SIDE + column
        for rank in range(LANDMARKS):
            if strengths[rank] > np.float32(_FAINTEST):
                top, left = divmod(places[rank], SIDE)
                _spell(values, levels[picture], top, left, around, keys[picture, rank])


@kernel
def _mark_extremes(values: Floats, peaks: Floats) -> None:
    """The size of each value that is the highest or lowest of its 3×3, which starts at the same index; else 0."""
    for at in range(len(peaks)):
        value, highest, lowest = values[at + SIDE + 1], np.float32(0), np.float32(0)
        for row in range(3):
            for column in range(3):
                near = values[at + row * SIDE + column]
                highest, lowest = near if near > highest else highest, near if near < lowest else lowest
        peaks[at] = abs(value) if (value == highest) | (value == lowest) else np.float32(0)


@kernel
def _spell(spots: Floats, levels: Floats, top: int, left: int, around: Floats, keys: Integers) -> None:
    row = top + _summit(spots[top - 1, left], spots[top, left], spots[top + 1, left])
    column = left + _summit(spots[top, left - 1], spots[top, left], spots[top, left + 1])
    down, right = row - CENTER, column - CENTER
    code = 0
    for point in range(25):
        value = bilinear(spots, down + _OFFSETS[0, point] * _SPACING, right + _OFFSETS[1, point] * _SPACING)
        code |= (value > 0) << point
        around[point] = abs(value)
    # The point's number rides in the low bits of its size, so that no branch is needed to find the least two.
    least = next_least = 1 << 32
    for point in range(25):
        size = int(around.view(np.int32)[point]) & ~31 | point
        least, next_least = min(least, size), min(next_least, max(least, size))
    level = int(bilinear(levels, down, right) * _LEVEL_STEPS)
    rest = level << _LEVEL | int(row * _POSITION_STEPS + 0.5) << 9 | int(column * _POSITION_STEPS + 0.5)
    keys[:] = 1 << 62
    for symmetry in range(8):
        turned = (
            _TURNED[0, code & 511, symmetry]
            | _TURNED[1, code >> 9 & 511, symmetry]
            | _TURNED[2, code >> 18, symmetry]
        )
        for spelling in range(SPELLINGS):
            flips = _BITS[least & 31, symmetry] * (spelling & 1) | _BITS[next_least & 31, symmetry] * (
                spelling >> 1
            )
            keys[spelling] = min(keys[spelling], (turned ^ flips) << _CODE | symmetry << _SYMMETRY | rest)


@kernel
def _summit(before: float, peak: float, after: float) -> float:
    """Where the parabola through an extreme and its neighbours turns: within half a pixel."""
    bend = (peak - before) + (peak - after)
    return 0.5 * (after - before) / bend if bend else 0.0

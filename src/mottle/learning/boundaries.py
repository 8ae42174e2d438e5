"""Places the boundaries between labelled cells on a finer grid, by iterated conditional modes in a Potts model.

Each cell is cut into squares. Where a cell and its eight neighbours agree, its squares keep its label. Elsewhere a
square takes the label with the highest sum of

    its evidence      clipped log-likelihoods, lightly blurred
    a prior           the labels of the 3×3 cells round it
    votes             the labels of the 5×5 squares round it, in the last of five rounds

The sums are whole numbers, so a tile with a margin of `REACH` squares and a cell gives exactly what the whole gives.
"""

from math import gcd

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.intrinsics import add, multiply, shift_down
from mottle._numba.jit import kernel

NO_LABEL = 255
_ROUNDS, _RADIUS = 5, 2
REACH = _ROUNDS * _RADIUS + 1

# A nat is 77 levels. Evidence counts for at most 3 nats, the prior for 0.2, and a vote for 0.4.
_LEVELS_A_NAT, _BEST, _VOTE = 77, 231, 31
_RUN = 64
"""Squares are worked on in runs of a multiple of this, which fill whole vectors."""


def evidence_of(scores: Floats) -> Array:
    """Log-likelihoods of shape (labels, rows, columns) as uint8: how near each is to the best one, up to a limit.

    The limit keeps one odd square, such as a knot or a speck, from outweighing all its neighbours.

    >>> evidence_of(np.array([[[5, 0, 0]], [[4, 0, 9]]], np.float32))[:, 0].tolist()
    [[231, 231, 0], [154, 231, 231]]
    """
    evidence = np.empty(scores.shape, np.uint8)
    _clip_scores(np.ascontiguousarray(scores, np.float32), np.empty(scores.shape[2], np.float32), evidence)
    return evidence


@kernel
def _clip_scores(scores: Floats, best: Floats, evidence: Array) -> None:
    for y in range(scores.shape[1]):
        for x in range(len(best)):
            best[x] = scores[0, y, x]
        for label in range(1, len(scores)):
            for x in range(len(best)):
                score = scores[label, y, x]
                best[x] = score if score > best[x] else best[x]
        for label in range(len(scores)):
            for x in range(len(best)):
                level = np.float32(_BEST + 0.5) + np.float32(_LEVELS_A_NAT) * (scores[label, y, x] - best[x])
                evidence[label, y, x] = np.int32(level if level > 0 else np.float32(0))


def enlarged(cells: Array, factor: int) -> Array:
    """Each cell's value for each of its squares."""
    wide, left = cells, factor
    # A product copies a byte into each byte of a word. `repeat` goes byte by byte, and holds the GIL.
    while cells.itemsize == 1 and (size := gcd(left, 8)) > 1:
        words = np.multiply(wide.view(np.uint8), 256**size // 255, dtype=f"u{size}", order="C")
        wide, left = words.view(cells.dtype), left // size
    return (wide.repeat(left, axis=1) if left > 1 else wide).repeat(factor, axis=0)


def refine_labels(cells: Array, evidence: Array, inside: Mask) -> Array:
    """A uint8 label for each square, or `NO_LABEL` where it is not ``inside``.

    ``cells`` has `NO_LABEL` for those with no square inside. ``evidence`` is from `evidence_of`.

    >>> evidence = evidence_of(np.array([[[9] * 9 + [0] * 3] * 4, [[0] * 9 + [9] * 3] * 4], np.float32))
    >>> refine_labels(np.array([[0, 0, 1]], np.uint8), evidence, np.ones((4, 12), bool))[0].tolist()
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1]
    """
    (rows, columns), factor = inside.shape, len(inside) // len(cells)
    around = np.pad(cells, 1, constant_values=NO_LABEL)
    unsettled = np.zeros(cells.shape, bool)
    for down, across in np.ndindex(3, 3):
        other = around[down:, across:][: len(cells), : cells.shape[1]]
        unsettled |= (other != cells) & (other != NO_LABEL)
    unsettled &= cells != NO_LABEL
    labels = enlarged(cells, factor) | (~inside).view(np.uint8) * np.uint8(NO_LABEL)
    if not unsettled.any():
        return np.asarray(labels)
    # Rows gain a margin for the votes, and room for a last whole run.
    border = ((_RADIUS, _RADIUS), (_RADIUS, _RADIUS + _RUN + -columns % _RUN))
    current = np.pad(labels, border, constant_values=NO_LABEL)
    free = np.pad(enlarged(unsettled, factor) & inside, border)
    evidence, runs = np.pad(evidence, ((0, 0), *border)), _runs(unsettled.repeat(factor, axis=1))
    unary, prior = np.empty_like(evidence), np.zeros((len(evidence), current.shape[1]), np.uint8)
    lines, votes = np.zeros((2, current.shape[1]), np.uint16), np.zeros((2, current.shape[1]), np.uint8)
    _add_prior(evidence, around, factor, runs, prior, lines[0], unary)
    following = current.copy()
    for vote in (0, *[_VOTE] * _ROUNDS):
        _choose(unary, current, free, factor, runs, np.uint16(vote), lines[1], votes[0], votes[1], following)
        current, following = following, current
    return np.asarray(current[_RADIUS:, _RADIUS:][:rows, :columns])


def _runs(unsettled: Mask) -> Integers:
    """The row of cells, the first square and the end of each stretch that has work in it."""
    busy = np.logical_or.reduceat(unsettled, np.arange(0, unsettled.shape[1], _RUN), axis=1)
    rows, edges = np.nonzero(np.diff(busy, axis=1, prepend=False, append=False))
    return np.column_stack([rows[::2], edges[::2] * _RUN, edges[1::2] * _RUN])


@kernel
def _add_prior(
    evidence: Array, around: Array, factor: int, runs: Integers, prior: Array, line: Array, unary: Array
) -> None:
    """Blur the evidence by 3 10 3, and add the labels of the cells ``around`` with weights 1 2 1."""
    three, ten, one, two = np.uint16(3), np.uint16(10), np.uint64(1), np.uint64(2)
    for run in range(len(runs)):
        row, start, stop = runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        for label in range(len(prior)):
            for x in range(start, stop):
                prior[label, x] = 0
        for column in range(runs[run, 1] // factor, min(-(-runs[run, 2] // factor), around.shape[1] - 2)):
            for place in range(9):
                label = around[row + place // 3, column + place % 3]
                if label != NO_LABEL:
                    for at in range(column * factor, min((column + 1) * factor, runs[run, 2])):
                        prior[label, at] += (1 + place // 3 % 2) * (1 + place % 3 % 2)
        for label in range(len(prior)):
            for y in range(_RADIUS + row * factor, _RADIUS + (row + 1) * factor):
                above, middle, below = evidence[label, y - 1], evidence[label, y], evidence[label, y + 1]
                for x in range(start, stop + np.uint64(_RUN)):
                    outer = add(np.uint16(above[x]), np.uint16(below[x]))
                    line[x] = add(multiply(outer, three), multiply(np.uint16(middle[x]), ten))
                own, out = prior[label], unary[label, y]
                for x in range(start, stop):
                    outer = add(line[x + one], line[x + two + one])
                    total = add(multiply(outer, three), multiply(line[x + two], ten))
                    out[x + two] = add(np.uint8(shift_down(total, np.uint16(8))), own[x])


@kernel
def _choose(
    unary: Array,
    current: Array,
    free: Mask,
    factor: int,
    runs: Integers,
    vote: np.uint16,
    best: Array,
    counts: Array,
    chosen: Array,
    following: Array,
) -> None:
    """One round: each free square takes its best label, given the others' ``current`` ones."""
    one, two = np.uint64(1), np.uint64(2)
    for run in range(len(runs)):
        row, start, stop = runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        for y in range(_RADIUS + row * factor, _RADIUS + (row + 1) * factor):
            a, b, c, d, e = current[y - 2], current[y - 1], current[y], current[y + 1], current[y + 2]
            for x in range(start, stop):
                best[x], chosen[x] = 0, 0
            for index in range(len(unary)):
                label, own = np.uint8(index), unary[index, y]
                for x in range(start, stop + np.uint64(_RUN)):
                    upper = add(np.uint8(a[x] == label), np.uint8(b[x] == label))
                    lower = add(np.uint8(d[x] == label), np.uint8(e[x] == label))
                    counts[x] = add(add(upper, lower), np.uint8(c[x] == label))
                for x in range(start, stop):
                    left = add(add(counts[x], counts[x + one]), counts[x + two])
                    votes = add(left, add(counts[x + two + one], counts[x + two + two]))
                    total, before = add(multiply(np.uint16(votes), vote), np.uint16(own[x + two])), best[x]
                    chosen[x] = label if total > before else chosen[x]
                    best[x] = max(total, before)
            allowed, out = free[y], following[y]
            for x in range(start, stop):
                new, old = chosen[x], c[x + two]
                out[x + two] = new if allowed[x + two] else old

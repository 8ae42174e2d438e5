"""The usable cells of grids as a graph, and smoothing over it.

Only usable cells are nodes, numbered in reading order. Every sum runs in a fixed order over one cell's
neighbours, so a cell's result does not depend on where it lies in a tile.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._numba.jit import kernel

_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))
_SIDES = 4
_CORNER_PULL = np.float32(0.7)


def neighbours_in(masks: Sequence[Mask]) -> Integers:
    """For each usable cell, the four beside it (east, south, west, north), then the four at its corners, or -1.

    >>> neighbours_in([np.array([[True, True], [True, False]])])[0].tolist()
    [1, 2, -1, -1, -1, -1, -1, -1]
    """
    tables, first = [], 0
    for mask in masks:
        (rows, columns), count = mask.shape, int(mask.sum())
        numbers = np.full((rows + 2, columns + 2), -1, np.int64)
        numbers[1:-1, 1:-1][mask] = np.arange(first, first + count)
        shifted = [numbers[1 + down :, 1 + across :][:rows, :columns][mask] for down, across in _STEPS]
        tables.append(np.stack(shifted, axis=1))
        first += count
    return np.concatenate(tables)


def adjacent_pairs(neighbours: Integers) -> Iterator[tuple[Integers, Integers]]:
    """The cells that have a neighbour to the east, with those neighbours; then the same for the south."""
    for others in neighbours.T[:2]:
        cells = np.flatnonzero(others >= 0)
        yield cells, others[cells]


def widened(rows: Floats, neighbours: Integers) -> Floats:
    """The mean of each cell's row and its neighbours' rows.

    >>> widened(np.array([[0.0], [6], [3]]), neighbours_in([np.ones((1, 3), bool)])).ravel().tolist()
    [3.0, 3.0, 4.5]
    """
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    total = sum((padded[column] for column in neighbours.T), rows)
    return np.asarray(total / (1 + (neighbours >= 0).sum(axis=1, keepdims=True)), np.float32)


def agreed(scores: Floats, neighbours: Integers, pull: float, rounds: int) -> Integers:
    """Each cell's best label once neighbours have drawn it toward theirs: mean field in a Potts model.

    Scores are log-likelihoods. A neighbour that is sure of a label adds ``pull`` to that label's score.

    >>> line = neighbours_in([np.ones((1, 3), bool)])
    >>> agreed(np.array([[9, 0], [0, 1], [9, 0]]), line, pull=1, rounds=1).tolist()
    [0, 0, 0]
    """
    scores = np.ascontiguousarray(scores, np.float32)
    current, beliefs = scores.copy(), np.empty_like(scores)
    for _ in range(rounds):
        _believe(current, beliefs)
        _draw(scores, beliefs, neighbours, np.float32(pull), current)
    return np.asarray(current.argmax(axis=1))


@kernel
def _believe(scores: Floats, beliefs: Floats) -> None:
    for cell in range(len(scores)):
        own, belief = scores[cell], beliefs[cell]
        best, total = own[0], np.float32(0)
        for label in range(len(own)):
            best = max(best, own[label])
        for label in range(len(own)):
            belief[label] = np.exp(own[label] - best)
            total += belief[label]
        for label in range(len(own)):
            belief[label] /= total


@kernel
def _draw(scores: Floats, beliefs: Floats, neighbours: Integers, pull: np.float32, drawn: Floats) -> None:
    for cell in range(len(scores)):
        for label in range(scores.shape[1]):
            drawn[cell, label] = scores[cell, label]
        for step in range(neighbours.shape[1]):
            other = neighbours[cell, step]
            if other >= 0:
                strength = pull if step < _SIDES else pull * _CORNER_PULL
                for label in range(scores.shape[1]):
                    drawn[cell, label] += strength * beliefs[other, label]

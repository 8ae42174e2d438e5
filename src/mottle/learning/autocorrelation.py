"""What neighbouring cells tell of each other. The usable cells of a grid are numbered in reading order.

One cell is too small a sample of its texture to tell much. But neighbours usually show the same texture, so their
differences say which variation is only noise.
"""

from collections.abc import Iterator

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask

_FACTOR_SHRINKAGE = 0.03
_UNIFORM_SHARE = 0.6
_KEPT_PAIRS, _TRIMMING_FACTORS = 0.9, 8
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))


def grid_neighbors(usable: Mask) -> Integers:
    """For each usable cell, the four beside it (east, south, west, north), then the four at its corners, or -1.

    >>> grid_neighbors(np.array([[True, True], [True, False]]))[0].tolist()
    [1, 2, -1, -1, -1, -1, -1, -1]
    """
    rows, columns = usable.shape
    numbers = np.full((rows + 2, columns + 2), -1, np.int32)
    numbers[1:-1, 1:-1][usable] = np.arange(usable.sum())
    return np.stack(
        [numbers[1 + down :, 1 + across :][:rows, :columns][usable] for down, across in _STEPS], axis=1
    )


def adjacent_pairs(neighbors: Integers) -> Iterator[tuple[Integers, Integers]]:
    """The cells that have a neighbour to the east, with those neighbours; then the same for the south."""
    for others in neighbors.T[:2]:
        cells = np.flatnonzero(others >= 0)
        yield cells, others[cells]


def window_means(rows: Floats, neighbors: Integers) -> Floats:
    """The mean of each cell's row and its neighbours' rows.

    >>> window_means(np.array([[0.0], [6], [3]]), grid_neighbors(np.ones((1, 3), bool))).ravel().tolist()
    [3.0, 3.0, 4.5]
    """
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    total = sum((padded[column] for column in neighbors.T), rows)
    return np.asarray(total / (1 + (neighbors >= 0).sum(axis=1, keepdims=True)), np.float32)


def uniform_windows(factors: Floats, neighbors: Integers) -> tuple[Floats, Mask]:
    """The mean of the 3×3 window round each cell, and which windows are uniform enough to hold one texture."""
    means = window_means(factors, neighbors)
    spread = (window_means(factors**2, neighbors) - means**2).sum(axis=1)
    return means, spread <= np.quantile(spread, _UNIFORM_SHARE)


def autocorrelation_factors(rows: Floats, neighbors: Integers, count: int) -> Floats:
    """The rows' maximum autocorrelation factors (Switzer and Green, 1984).

    These are the directions that vary most against the differences between neighbours, in units of those differences.
    """
    centered = rows - rows[0]  # So that equal cells give exact zeros, which a rounded mean would not.
    centered -= centered.mean(axis=0)
    length = rows.shape[1]
    total, noise = (centered.T @ centered).astype(np.float64) / len(rows), np.zeros((length, length))
    pairs = 0
    for first, second in adjacent_pairs(neighbors):
        steps = rows[first] - rows[second]
        noise += steps.T @ steps / 2
        pairs += len(steps)
    noise /= max(pairs, 1)
    # With few pairs for each value, some directions would look quiet by chance.
    shrinkage = max(_FACTOR_SHRINKAGE, length / (length + pairs))
    level = max(np.trace(noise), 1e-4 * np.trace(total)) / length or 1.0
    variances, axes = np.linalg.eigh((1 - shrinkage) * noise + shrinkage * level * np.eye(length))
    whitening = axes / np.sqrt(variances)
    rotation = np.linalg.eigh(whitening.T @ (total - noise) @ whitening)[1][:, ::-1][:, :count]
    return np.asarray(centered @ (whitening @ rotation).astype(np.float32))


def trimmed_factors(rows: Floats, neighbors: Integers, count: int) -> Floats:
    """The same without the neighbours that differ most, which lie across boundaries.

    Where regions are thin, those would make the very directions that tell them apart look like noise.
    """
    first, kept = autocorrelation_factors(rows, neighbors, _TRIMMING_FACTORS), neighbors.copy()
    for side, (cells, others) in enumerate(adjacent_pairs(neighbors)):
        if len(steps := ((first[cells] - first[others]) ** 2).sum(axis=1)):
            kept[cells[steps > np.quantile(steps, _KEPT_PAIRS)], side] = -1
    return autocorrelation_factors(rows, kept, count)

"""Laying points out on a grid, so that near ones are neighbours."""

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle.learning.stages import SEED, Projection

_CELLS_PER_POINT = 1.6
_LEAST_FOR_TSNE = 8


def grid_layout(points: Floats, columns: int) -> Integers:
    """A distinct (row, column) for each of at most a few hundred points: the free cell nearest its place on a map."""
    from scipy.optimize import linear_sum_assignment

    flat = _flattened(points)
    shape = int(np.ceil(_CELLS_PER_POINT * len(points) / columns)), columns
    wanted = (flat - flat.min(axis=0)) / (np.ptp(flat, axis=0) + 1e-9) * (np.array(shape) - 1)
    cells = np.argwhere(np.ones(shape))
    return np.asarray(cells[linear_sum_assignment(((wanted[:, None] - cells) ** 2).sum(axis=2))[1]])


def _flattened(points: Floats) -> Floats:
    """Principal components where two of them can show the points fairly, and otherwise t-SNE."""
    if points.shape[1] <= 3 or len(np.unique(points, axis=0)) < _LEAST_FOR_TSNE:
        flat = Projection.principal(points, 2).apply(points)
        return np.pad(flat, ((0, 0), (0, 2 - flat.shape[1])))
    from sklearn.manifold import TSNE

    tsne = TSNE(
        perplexity=min(30, len(points) // 4), method="exact", init="random", max_iter=400, random_state=SEED
    )
    return np.asarray(tsne.fit_transform(points))

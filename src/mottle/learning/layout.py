"""Laying points out on a grid, so that near ones are neighbours."""

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.learning.stages import SEED

_CELLS_PER_POINT = 1.6
_LEAST_FOR_TSNE = 8


def grid_layout(points: Floats, columns: int) -> Integers:
    """A distinct (row, column) for each of at most a few hundred points: t-SNE, then the nearest free cells."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.manifold import TSNE

    if len(np.unique(points, axis=0)) < _LEAST_FOR_TSNE:
        return np.column_stack(np.divmod(np.arange(len(points)), columns))
    perplexity = min(30, len(points) // 4)
    flat = TSNE(
        perplexity=perplexity, method="exact", init="random", max_iter=400, random_state=SEED
    ).fit_transform(points)
    shape = int(np.ceil(_CELLS_PER_POINT * len(points) / columns)), columns
    wanted = (flat - flat.min(axis=0)) / (np.ptp(flat, axis=0) + 1e-9) * (np.array(shape) - 1)
    cells = np.argwhere(np.ones(shape))
    return np.asarray(cells[linear_sum_assignment(((wanted[:, None] - cells) ** 2).sum(axis=2))[1]])

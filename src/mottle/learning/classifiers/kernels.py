"""Weighted ridge regression under a Gaussian kernel, exact or by Nyström's approximation.

Each solver fits a list of targets. A matrix of targets with n rows is fitted to the first n points, so that models of
some rows and of all share their kernel. They come in order of length.
"""

from collections.abc import Sequence

import numpy as np

from mottle._core.arrays import Floats
from mottle.learning.batches import row_batches
from mottle.learning.classifiers.linear import solve_regularized
from mottle.learning.neighbors import squared_euclidean


def gaussian(points: Floats, landmarks: Floats, rate: float = 1.0, lengths: Floats | None = None) -> Floats:
    """exp(-rate · squared distance), of shape (points, landmarks). Both are centred. See `squared_euclidean`."""
    values = squared_euclidean(points, landmarks, lengths)
    values *= np.float32(-rate)
    return np.asarray(np.exp(values, out=values))


def fit_exact(
    points: Floats, targets: Sequence[Floats], weights: Floats, alpha: float, rate: float = 1.0
) -> list[Floats]:
    """The coefficient of every point, for each of ``targets``. A weight divides its point's penalty."""
    gram, solutions = gaussian(points, points, rate), []
    for each in targets:
        count = len(each)
        own = gram if each is targets[-1] else gram[:count, :count].copy()
        solution = solve_regularized(own, each, alpha / weights[:count])
        solutions.append(np.pad(solution, [(0, len(points) - count), (0, 0)]))
    return solutions


def fit_nystrom(
    points: Floats,
    landmarks: Floats,
    targets: Sequence[Floats],
    weights: Floats,
    alpha: float,
    rate: float = 1.0,
) -> list[Floats]:
    """The coefficient of every landmark, for each of ``targets``. Every point is fitted."""
    # These equations square the kernel's condition number, which float32 cannot bear.
    gram = alpha * gaussian(landmarks, landmarks, rate).astype(np.float64)
    moments = [np.zeros((len(gram), each.shape[1])) for each in targets]
    roots, solutions, start = np.sqrt(weights)[:, None], [], 0
    for done, stop in enumerate(map(len, targets)):
        for batch in row_batches(stop - start, len(gram)):
            span = slice(start + batch.start, min(start + batch.stop, stop))
            similarity = gaussian(points[span], landmarks, rate) * roots[span].astype(np.float64)
            for moment, each in zip(moments[done:], targets[done:], strict=True):
                moment += similarity.T @ (each[span] * roots[span])
            gram += similarity.T @ similarity
        solutions.append(solve_regularized(gram.copy(), moments[done], 1e-4 * alpha))
        start = stop
    return solutions

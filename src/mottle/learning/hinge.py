"""Linear support vector machines by dual coordinate descent (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

This solves the problem of scikit-learn's ``LinearSVC``: squared hinge loss, with a bias that is penalised like
a weight. LIBLINEAR walks sparse float64 rows once for each class. Here a dense row is read once for them all.
"""

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._numba.jit import summing_kernel
from mottle.learning.stages import SEED

_TOLERANCE = 0.01
_MOST_PASSES = 1000
_RECHECK_PASSES = 20
_SAFE_MARGIN = 0.2
"""A row this far beyond a class's margin is passed over until all rows are checked again."""


def hinge_weights(rows: Floats, labels: Integers, c: float) -> tuple[Floats, Floats]:
    """Weights of shape (features, classes), and biases, for each class against the rest.

    >>> weights, bias = hinge_weights(np.array([[-1], [1]], np.float32), np.array([0, 1]), 1.0)
    >>> [round(float(weight), 1) for weight in weights[0]]
    [-0.8, 0.8]
    """
    rows, labels = np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(labels, np.int64)
    classes, random = int(labels.max()) + 1, np.random.default_rng(SEED)
    weights, bias = np.zeros((classes, rows.shape[1]), np.float32), np.zeros(classes, np.float32)
    duals, active = np.zeros((len(rows), classes)), np.ones((len(rows), classes), bool)
    squares = np.einsum("ij,ij->i", rows, rows)
    for passes in range(1, _MOST_PASSES + 1):
        whole, order = active.all(), random.permutation(len(rows))
        settled = _descend(rows, labels, squares, order, 0.5 / c, active, duals, weights, bias) < _TOLERANCE
        if settled and whole:
            break
        if settled or passes % _RECHECK_PASSES == 0:
            active[:] = True
    return weights.T, bias


@summing_kernel
def _descend(
    rows: Floats,
    labels: Integers,
    squares: Floats,
    order: Integers,
    softness: float,
    active: Mask,
    duals: Floats,
    weights: Floats,
    bias: Floats,
) -> float:
    """Move each active dual to its best value in turn, and return the steepest slope that one had."""
    steepest = 0.0
    for index in order:
        row = rows[index]
        for label in range(len(bias)):
            if not active[index, label]:
                continue
            own, score = weights[label], bias[label]
            for column in range(len(row)):
                score += own[column] * row[column]
            sign, dual = 1.0 if labels[index] == label else -1.0, duals[index, label]
            slope = sign * score - 1 + softness * dual
            if dual == 0 and slope >= 0:
                active[index, label] = slope < _SAFE_MARGIN
                continue
            steepest = max(steepest, abs(slope))
            duals[index, label] = max(dual - slope / (squares[index] + 1 + softness), 0.0)
            step = np.float32(sign * (duals[index, label] - dual))
            bias[label] += step
            for column in range(len(row)):
                own[column] += step * row[column]
    return steepest

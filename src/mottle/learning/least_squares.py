"""Regularised least squares, which ridge, LDA and the extreme learning machine all come down to."""

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import kernel


def indicator_targets(labels: Integers, classes: int) -> tuple[Floats, Floats]:
    """A row for each label with 1 for its class, less the mean row; and that mean."""
    shares = (np.bincount(labels, minlength=classes) / len(labels)).astype(np.float32)
    targets = np.tile(-shares, (len(labels), 1))
    targets[np.arange(len(labels)), labels] += 1
    return targets, shares


def solve_shifted(gram: Floats, targets: Floats, shift: float) -> Floats:
    """x such that (gram + shift · I) x = targets, for a symmetric ``gram``, whose diagonal is changed.

    >>> solve_shifted(np.eye(2), np.array([[2.0], [4.0]]), 3).tolist()
    [[0.5], [1.0]]
    """
    from scipy import linalg

    gram.flat[:: len(gram) + 1] += shift
    try:
        solution = linalg.cho_solve((_cholesky(gram), True), targets.astype(gram.dtype), check_finite=False)
    except linalg.LinAlgError:  # Rounding outweighed a tiny shift.
        solution = linalg.lstsq(gram, targets, check_finite=False, lapack_driver="gelsy")[0]
    return np.ascontiguousarray(solution, np.float32)


@kernel
def _cholesky(gram: Floats) -> Floats:
    """LAPACK's, by way of Numba: SciPy's holds the GIL, and NumPy's widens to float64."""
    return np.linalg.cholesky(gram)


def ridge_weights(centred: Floats, targets: Floats, shift: float) -> Floats:
    """The weights that minimise squared error plus ``shift`` times their own squares, by the smaller system."""
    if centred.shape[1] <= len(centred):
        return solve_shifted(centred.T @ centred, centred.T @ targets, shift)
    return np.asarray(centred.T @ solve_shifted(centred @ centred.T, targets, shift))

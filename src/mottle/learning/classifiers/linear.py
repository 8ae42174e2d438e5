"""Linear classifiers, the extreme learning machine, and their solvers.

Ridge, LDA and the extreme learning machine all come down to regularised least squares.
"""

import ctypes
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
from numba.extending import get_cython_function_address

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle._numba.jit import summing_kernel
from mottle.learning import current_seed
from mottle.learning.classifiers.estimator import Estimator, mean_and_spread

_TOLERANCE = 0.01
_MAX_PASSES = 1000
_RECHECK_PASSES = 20
_SAFE_MARGIN = 0.2
"""Shrinking: a row this far beyond a class's margin is skipped until all rows are checked again."""


@stored("linear")
@dataclass(frozen=True, eq=False)
class FittedLinear:
    weights: Annotated[Floats, "features classes"]
    bias: Annotated[Floats, "classes"]

    @classmethod
    def for_one_class(cls, features: int) -> "FittedLinear":
        return cls(np.zeros((features, 1), np.float32), np.zeros(1, np.float32))

    @property
    def values_per_row(self) -> int:
        return len(self.bias)

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self.weights + self.bias)


@dataclass(frozen=True)
class Logistic(Estimator):
    """Multinomial logistic regression."""

    name: ClassVar[str] = "logistic"
    c: float = 30.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> FittedLinear:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        def fit(scaled: Floats) -> tuple[Floats, Floats]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = LogisticRegression(C=self.c, max_iter=300).fit(scaled, labels)
            # Of two classes, scikit-learn scores only the second.
            signs = np.array([-0.5, 0.5] if len(fitted.intercept_) == 1 else 1, np.float32)
            return fitted.coef_.T * signs, fitted.intercept_ * signs

        return _fit_standardized(fit, rows)


@dataclass(frozen=True)
class LinearSVM(Estimator):
    """A linear support vector machine for each class against the rest."""

    name: ClassVar[str] = "linear-svm"
    c: float = 1.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> FittedLinear:
        return _fit_standardized(lambda scaled: _dual_coordinate_descent(scaled, labels, self.c), rows)


@dataclass(frozen=True)
class LDA(Estimator):
    """Linear discriminant analysis, with the shared covariance shrunk toward a sphere."""

    name: ClassVar[str] = "lda"
    shrinkage: float = 0.2

    def __post_init__(self) -> None:
        require_between("shrinkage", self.shrinkage, 1e-4, 0.9999)

    def fit(self, rows: Floats, labels: Integers) -> FittedLinear:
        mean, spread = mean_and_spread(rows)
        counts = np.bincount(labels)
        centers = np.array([rows[labels == each].mean(axis=0) for each in range(len(counts))])
        scatter = rows - centers[labels]
        scatter *= np.float32(np.sqrt((1 - self.shrinkage) / len(rows)))
        within = float(np.vdot(scatter, scatter)) / (1 - self.shrinkage)
        shift = self.shrinkage * max(within, 1e-6 * spread**2) / rows.shape[1]
        offsets = (centers - mean).T
        if rows.shape[1] <= len(rows):
            weights = solve_regularized(scatter.T @ scatter, offsets, shift)
        else:  # Woodbury's identity, for more features than rows.
            weights = (offsets - _ridge_weights(scatter, scatter @ offsets, shift)) / np.float32(shift)
        bias = np.log(counts / len(rows)) - (weights * (offsets / 2 + mean[:, None])).sum(axis=0)
        return FittedLinear(np.ascontiguousarray(weights), bias.astype(np.float32))


@stored("hidden-layer")
@dataclass(frozen=True, eq=False)
class FittedELM:
    """The extreme learning machine of Huang, Zhu and Siew (2006)."""

    hidden: FittedLinear
    output: FittedLinear

    @property
    def values_per_row(self) -> int:
        return self.hidden.values_per_row

    def scores(self, rows: Floats) -> Floats:
        return self.output.scores(np.maximum(self.hidden.scores(rows), 0))


@dataclass(frozen=True)
class ELM(Estimator):
    """An extreme learning machine: a random layer of rectified units, then ridge regression."""

    name: ClassVar[str] = "elm"
    hidden: int = 2000
    alpha: float = 0.1

    def __post_init__(self) -> None:
        require_between("hidden", self.hidden, 1, 20_000)
        require_between("alpha", self.alpha, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> FittedELM:
        mean, spread = mean_and_spread(rows)
        random = np.random.default_rng(current_seed())
        weights = random.standard_normal((rows.shape[1], self.hidden), np.float32) / np.float32(spread)
        hidden = FittedLinear(weights, random.standard_normal(self.hidden, np.float32) - mean @ weights)
        return FittedELM(hidden, linear_ridge(np.maximum(hidden.scores(rows), 0), labels, self.alpha))


def linear_ridge(rows: Floats, labels: Integers, alpha: float) -> FittedLinear:
    """Ridge regression onto class indicators, with ``alpha`` in units of the rows' total variance."""
    mean, spread = mean_and_spread(rows)
    targets, priors = indicator_targets(labels)
    weights = _ridge_weights(rows - mean, targets, alpha * spread**2)
    return FittedLinear(weights, priors - mean @ weights)


def indicator_targets(labels: Integers) -> tuple[Floats, Floats]:
    """Centred one-hot targets, and the class priors that were subtracted from them."""
    priors = (np.bincount(labels) / len(labels)).astype(np.float32)
    targets = np.tile(-priors, (len(labels), 1))
    targets[np.arange(len(labels)), labels] += 1
    return targets, priors


def solve_regularized(gram: Floats, targets: Floats, shift: float | Floats) -> Floats:
    """x such that (gram + shift · I) x = targets, for a symmetric ``gram``, which is overwritten.

    >>> solve_regularized(np.eye(2), np.array([[2.0], [4.0]]), 3).tolist()
    [[0.5], [1.0]]
    """
    if not len(gram) == gram.shape[1] == len(targets):
        raise ValueError(f"a matrix of shape {gram.shape} cannot fit {len(targets)} targets")
    gram.flat[:: len(gram) + 1] += shift
    diagonal = gram.diagonal().copy()
    factor, solution = np.ascontiguousarray(gram), np.array(targets, gram.dtype, order="F")
    side, count, failure = map(ctypes.c_int, (len(gram), solution.size // len(gram), 0))
    n, data = ctypes.byref(side), (factor.ctypes.data, solution.ctypes.data)
    _posv(gram.dtype)(b"L", n, ctypes.byref(count), data[0], n, data[1], n, ctypes.byref(failure))
    if failure.value:  # Rounding outweighed a tiny shift.
        from scipy import linalg

        lower = np.tril(factor, -1)  # LAPACK left this half alone.
        gram = lower + lower.T + np.diag(diagonal)
        solution = linalg.lstsq(gram, targets, check_finite=False, lapack_driver="gelsy")[0]
    return np.ascontiguousarray(solution, np.float32)


@cache
def _posv(dtype: np.dtype) -> Callable[..., None]:
    """LAPACK's solver by Cholesky. SciPy's wrapper holds the GIL, and NumPy's widens to float64."""
    name = {"float32": "sposv", "float64": "dposv"}[dtype.name]
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)


def _ridge_weights(centered: Floats, targets: Floats, shift: float) -> Floats:
    """Ridge regression with the penalty ``shift``, in the primal or the dual form, whichever is smaller."""
    if centered.shape[1] <= len(centered):
        return solve_regularized(centered.T @ centered, centered.T @ targets, shift)
    return np.asarray(centered.T @ solve_regularized(centered @ centered.T, targets, shift))


def _fit_standardized(fit: Callable[[Floats], tuple[Floats, Floats]], rows: Floats) -> FittedLinear:
    """Fit weights and biases to centred rows of unit spread, and fold that scaling in."""
    mean, spread = mean_and_spread(rows)
    scaled = rows - mean
    scaled /= np.float32(spread)
    weights, bias = fit(scaled)
    weights = weights / spread
    return FittedLinear(np.ascontiguousarray(weights, np.float32), (bias - mean @ weights).astype(np.float32))


def _dual_coordinate_descent(rows: Floats, labels: Integers, c: float) -> tuple[Floats, Floats]:
    """One-against-rest linear SVMs (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

    Returns weights of shape (features, classes), and biases. The problem is that of scikit-learn's ``LinearSVC``:
    squared hinge loss, with a bias that is penalised like a weight. LIBLINEAR walks sparse float64 rows once for
    each class. Here a dense row is read once for them all.

    >>> weights, bias = _dual_coordinate_descent(np.array([[-1], [1]], np.float32), np.array([0, 1]), 1.0)
    >>> [round(float(weight), 1) for weight in weights[0]]
    [-0.8, 0.8]
    """
    rows, labels = np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(labels, np.int64)
    classes, random = int(labels.max()) + 1, np.random.default_rng(current_seed())
    weights, bias = np.zeros((classes, rows.shape[1]), np.float32), np.zeros(classes, np.float32)
    duals, active = np.zeros((len(rows), classes)), np.ones((len(rows), classes), bool)
    squares = np.einsum("ij,ij->i", rows, rows)
    for passes in range(1, _MAX_PASSES + 1):
        all_active, order = active.all(), random.permutation(len(rows))
        converged = (
            _descent_pass(rows, labels, squares, order, 0.5 / c, active, duals, weights, bias) < _TOLERANCE
        )
        if converged and all_active:
            break
        if converged or passes % _RECHECK_PASSES == 0:
            active[:] = True
    return weights.T, bias


@summing_kernel
def _descent_pass(
    rows: Floats,
    labels: Integers,
    squares: Floats,
    order: Integers,
    diagonal: float,
    active: Mask,
    duals: Floats,
    weights: Floats,
    bias: Floats,
) -> float:
    """Move each active dual variable to its optimum in turn, and return the largest gradient met."""
    largest_gradient = 0.0
    for index in order:
        row = rows[index]
        for label in range(len(bias)):
            if not active[index, label]:
                continue
            own, score = weights[label], bias[label]
            for column in range(len(row)):
                score += own[column] * row[column]
            sign, dual = 1.0 if labels[index] == label else -1.0, duals[index, label]
            gradient = sign * score - 1 + diagonal * dual
            if dual == 0 and gradient >= 0:
                active[index, label] = gradient < _SAFE_MARGIN
                continue
            largest_gradient = max(largest_gradient, abs(gradient))
            duals[index, label] = max(dual - gradient / (squares[index] + 1 + diagonal), 0.0)
            step = np.float32(sign * (duals[index, label] - dual))
            bias[label] += step
            for column in range(len(row)):
                own[column] += step * row[column]
    return largest_gradient

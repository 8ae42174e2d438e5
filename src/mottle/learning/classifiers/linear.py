"""Classifiers whose scores are linear in the features."""

import threading
import warnings
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.errors import require_between
from mottle.learning.classifiers.base import Learner, centre_and_spread
from mottle.learning.least_squares import indicator_targets, ridge_weights, solve_shifted
from mottle.learning.stages import SEED

_LIBLINEAR = threading.Lock()
"""Its random generator is global, so two fits at once would not repeat."""


@dataclass(frozen=True, eq=False)
class LinearHead:
    weights: Annotated[Floats, "features classes"]
    bias: Annotated[Floats, "classes"]

    @property
    def width(self) -> int:
        return len(self.bias)

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self.weights + self.bias)


def _fitted_by(estimator: Any, rows: Floats, labels: Integers) -> LinearHead:
    """Fit one of scikit-learn's linear models to centred rows of unit spread, and fold that scaling in."""
    from sklearn.exceptions import ConvergenceWarning

    mean, spread = centre_and_spread(rows)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit((rows - mean) / np.float32(spread), labels)
    weights = estimator.coef_.T / spread
    bias = estimator.intercept_ - mean @ weights
    if len(bias) == 1:
        weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
    return LinearHead(np.ascontiguousarray(weights, np.float32), bias.astype(np.float32))


@dataclass(frozen=True)
class Logistic(Learner):
    """Multinomial logistic regression."""

    name: ClassVar[str] = "logistic"
    c: float = 30.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        from sklearn.linear_model import LogisticRegression

        return _fitted_by(LogisticRegression(C=self.c, max_iter=300), rows, labels)


@dataclass(frozen=True)
class LinearSVM(Learner):
    """A linear support vector machine for each class against the rest."""

    name: ClassVar[str] = "linear-svm"
    c: float = 1.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        from sklearn.svm import LinearSVC

        with _LIBLINEAR:
            return _fitted_by(LinearSVC(C=self.c, tol=1e-3, random_state=SEED), rows, labels)


@dataclass(frozen=True)
class LDA(Learner):
    """Linear discriminant analysis, with the shared covariance shrunk toward a sphere."""

    name: ClassVar[str] = "lda"
    shrinkage: float = 0.2

    def __post_init__(self) -> None:
        require_between("shrinkage", self.shrinkage, 1e-4, 0.9999)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        mean, spread = centre_and_spread(rows)
        counts = np.bincount(labels)
        centres = np.array([rows[labels == each].mean(axis=0) for each in range(len(counts))])
        scatter = rows - centres[labels]
        scatter *= np.float32(np.sqrt((1 - self.shrinkage) / len(rows)))
        within = float(np.vdot(scatter, scatter)) / (1 - self.shrinkage)
        shift = self.shrinkage * max(within, 1e-6 * spread**2) / rows.shape[1]
        offsets = (centres - mean).T
        if rows.shape[1] <= len(rows):
            weights = solve_shifted(scatter.T @ scatter, offsets, shift)
        else:  # Woodbury's identity, for more features than rows.
            weights = (offsets - ridge_weights(scatter, scatter @ offsets, shift)) / np.float32(shift)
        bias = np.log(counts / len(rows)) - (weights * (offsets / 2 + mean[:, None])).sum(axis=0)
        return LinearHead(np.ascontiguousarray(weights), bias.astype(np.float32))


def linear_ridge(rows: Floats, labels: Integers, alpha: float) -> LinearHead:
    """Ridge regression onto class indicators, with ``alpha`` in units of the rows' total variance."""
    mean, spread = centre_and_spread(rows)
    targets, shares = indicator_targets(labels, int(labels.max()) + 1)
    weights = ridge_weights(rows - mean, targets, alpha * spread**2)
    return LinearHead(weights, shares - mean @ weights)

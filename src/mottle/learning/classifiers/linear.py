"""Classifiers whose scores are linear in the features."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner, center_and_spread
from mottle.learning.hinge import hinge_weights
from mottle.learning.least_squares import indicator_targets, ridge_weights, solve_shifted


@stored("linear")
@dataclass(frozen=True, eq=False)
class LinearHead:
    weights: Annotated[Floats, "features classes"]
    bias: Annotated[Floats, "classes"]

    @property
    def width(self) -> int:
        return len(self.bias)

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self.weights + self.bias)


def _in_unit_spread(fit: Callable[[Floats], tuple[Floats, Floats]], rows: Floats) -> LinearHead:
    """Fit weights and biases to centred rows of unit spread, and fold that scaling in."""
    mean, spread = center_and_spread(rows)
    scaled = rows - mean
    scaled /= np.float32(spread)
    weights, bias = fit(scaled)
    weights = weights / spread
    return LinearHead(np.ascontiguousarray(weights, np.float32), (bias - mean @ weights).astype(np.float32))


@dataclass(frozen=True)
class Logistic(Learner):
    """Multinomial logistic regression."""

    name: ClassVar[str] = "logistic"
    c: float = 30.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        def fit(scaled: Floats) -> tuple[Floats, Floats]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = LogisticRegression(C=self.c, max_iter=300).fit(scaled, labels)
            # Of two classes, scikit-learn scores only the second.
            signs = np.array([-0.5, 0.5] if len(fitted.intercept_) == 1 else 1, np.float32)
            return fitted.coef_.T * signs, fitted.intercept_ * signs

        return _in_unit_spread(fit, rows)


@dataclass(frozen=True)
class LinearSVM(Learner):
    """A linear support vector machine for each class against the rest."""

    name: ClassVar[str] = "linear-svm"
    c: float = 1.0

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        return _in_unit_spread(lambda scaled: hinge_weights(scaled, labels, self.c), rows)


@dataclass(frozen=True)
class LDA(Learner):
    """Linear discriminant analysis, with the shared covariance shrunk toward a sphere."""

    name: ClassVar[str] = "lda"
    shrinkage: float = 0.2

    def __post_init__(self) -> None:
        require_between("shrinkage", self.shrinkage, 1e-4, 0.9999)

    def fit(self, rows: Floats, labels: Integers) -> LinearHead:
        mean, spread = center_and_spread(rows)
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
    mean, spread = center_and_spread(rows)
    targets, shares = indicator_targets(labels, int(labels.max()) + 1)
    weights = ridge_weights(rows - mean, targets, alpha * spread**2)
    return LinearHead(weights, shares - mean @ weights)

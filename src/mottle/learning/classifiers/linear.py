"""Classifiers whose scores are linear in the features."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.errors import require_between
from mottle.learning.classifiers.base import Learner, centre_and_spread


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

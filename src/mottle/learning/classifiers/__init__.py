"""The classifiers, by name.

Unlike in scikit-learn, fitting returns a separate dataclass of plain arrays, so that a model is saved without
pickle and predicts without importing scikit-learn.
"""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.options import build, split_options
from mottle._core.tags import stored
from mottle.errors import unknown_name
from mottle.learning.batches import row_batches
from mottle.learning.classifiers.estimator import Estimator
from mottle.learning.classifiers.gated import FittedGatedRidge
from mottle.learning.classifiers.instance_based import (
    KNN,
    SVM,
    FittedKernelRidge,
    FittedKNN,
    FittedSVM,
    Ridge,
)
from mottle.learning.classifiers.linear import ELM, LDA, FittedELM, FittedLinear, LinearSVM, Logistic
from mottle.learning.scoring import ABSENT_SCORE

ESTIMATORS: dict[str, type[Estimator]] = {
    estimator.name: estimator for estimator in (Ridge, SVM, LinearSVM, Logistic, KNN, LDA, ELM)
}
_Fitted: TypeAlias = FittedLinear | FittedKernelRidge | FittedGatedRidge | FittedELM | FittedKNN | FittedSVM


def parse_classifier(text: str) -> Estimator:
    """The classifier that a name with options stands for.

    >>> parse_classifier("knn:neighbors=3")
    KNN(neighbors=3, distance='euclidean')
    """
    name, options = split_options(text)
    if name not in ESTIMATORS:
        raise unknown_name("classifier", name, ["auto", *ESTIMATORS])
    return build(ESTIMATORS[name], options)


@stored("scorer", fitted="head")
@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """A fitted classifier that scores every class, including those that its training fold lacked."""

    fitted: _Fitted
    """One of the kinds that a file can hold, or else a `FittedAdapter`."""

    present: Annotated[Integers, "present"]
    """The classes that it was fitted to."""

    @classmethod
    def fit(
        cls,
        estimator: Estimator,
        rows: Floats,
        labels: Integers,
        values: Array | None = None,
        weights: Floats | None = None,
        originals: int | None = None,
    ) -> "FittedClassifier":
        """Fit to class numbers. ``values`` has the user's own label for each number.

        ``weights`` are positive, and count only within a class. ``originals`` is as for `Estimator.fit_weighted`.
        """
        present, compact = np.unique(labels, return_inverse=True)
        if len(present) == 1:
            return cls(FittedLinear.for_one_class(rows.shape[1]), present)
        if values is not None:
            estimator = estimator.with_labels(values, present)
        weights = np.ones(len(rows)) if weights is None else weights
        weights = weights / (np.bincount(compact, weights) / np.bincount(compact))[compact]
        return cls(estimator.fit_weighted(rows, compact, weights.astype(np.float32), originals), present)

    def scores(self, rows: Floats, classes: int) -> Floats:
        """The decision function, of shape (rows, classes). The highest score wins."""
        scores = np.full((len(rows), classes), ABSENT_SCORE)
        for batch in row_batches(len(rows), self.fitted.values_per_row):
            scores[batch, self.present] = self.fitted.scores(rows[batch])
        return scores

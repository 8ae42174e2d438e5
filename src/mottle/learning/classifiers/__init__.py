"""The classifiers, by name.

Unlike in scikit-learn, fitting returns a separate dataclass of plain arrays, so that a model is saved without
pickle and predicts without importing scikit-learn.
"""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.options import build, split_options
from mottle._core.tags import stored
from mottle.errors import unknown_name
from mottle.learning.classifiers.base import Learner
from mottle.learning.classifiers.kernel_machines import (
    KNN,
    SVM,
    FittedKernelRidge,
    FittedKNN,
    FittedSVM,
    Ridge,
)
from mottle.learning.classifiers.linear import ELM, LDA, FittedELM, FittedLinear, LinearSVM, Logistic
from mottle.learning.distances import slabs
from mottle.learning.scoring import ABSENT

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (Ridge, SVM, LinearSVM, Logistic, KNN, LDA, ELM)
}
_Fitted: TypeAlias = FittedLinear | FittedKernelRidge | FittedELM | FittedKNN | FittedSVM


def parse_classifier(text: str) -> Learner:
    """The classifier that a name with options stands for.

    >>> parse_classifier("knn:neighbors=3")
    KNN(neighbors=3, distance='euclidean')
    """
    name, options = split_options(text)
    if name not in LEARNERS:
        raise unknown_name("classifier", name, ["auto", *LEARNERS])
    return build(LEARNERS[name], options)


@stored("scorer", fitted="head")
@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted classifier that scores every class, including those that its training fold lacked."""

    fitted: _Fitted
    present: Annotated[Integers, "present"]
    """The classes that it was fitted to."""

    @classmethod
    def fit(cls, learner: Learner, rows: Floats, labels: Integers) -> "Scorer":
        present, compact = np.unique(labels, return_inverse=True)
        if len(present) == 1:
            return cls(FittedLinear.for_one_class(rows.shape[1]), present)
        return cls(learner.fit(rows, compact), present)

    def scores(self, rows: Floats, classes: int) -> Floats:
        """The decision function, of shape (rows, classes). The highest score wins."""
        scores = np.full((len(rows), classes), ABSENT)
        for slab in slabs(len(rows), self.fitted.values_per_row):
            scores[slab, self.present] = self.fitted.scores(rows[slab])
        return scores

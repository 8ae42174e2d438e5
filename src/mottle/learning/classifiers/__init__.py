"""Classifiers. A `Learner` holds options and fits; the head it returns holds arrays and scores."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.options import build, split_options
from mottle._core.tags import stored
from mottle.errors import unknown_name
from mottle.learning.classifiers.base import Learner
from mottle.learning.classifiers.kernel_machines import SVM, KernelHead, PairwiseHead, Ridge
from mottle.learning.classifiers.knn import KNN, NeighborsHead
from mottle.learning.classifiers.linear import ELM, LDA, HiddenLayerHead, LinearHead, LinearSVM, Logistic
from mottle.learning.distances import slabs
from mottle.learning.scoring import ABSENT

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (Ridge, SVM, LinearSVM, Logistic, KNN, LDA, ELM)
}
Head: TypeAlias = LinearHead | KernelHead | HiddenLayerHead | NeighborsHead | PairwiseHead


def parse_classifier(text: str) -> Learner:
    """
    >>> parse_classifier("knn:neighbors=3")
    KNN(neighbors=3, distance='euclidean')
    """
    name, options = split_options(text)
    if name not in LEARNERS:
        raise unknown_name("classifier", name, ["auto", *LEARNERS])
    return build(LEARNERS[name], options)


@stored("scorer")
@dataclass(frozen=True, eq=False)
class Scorer:
    """A head, placed among all the classes. A training fold may lack some of them."""

    head: Head
    present: Annotated[Integers, "present"]

    @classmethod
    def fit(cls, learner: Learner, rows: Floats, labels: Integers) -> "Scorer":
        present, compact = np.unique(labels, return_inverse=True)
        if len(present) == 1:
            return cls(LinearHead(np.zeros((rows.shape[1], 1), np.float32), np.zeros(1, np.float32)), present)
        return cls(learner.fit(rows, compact), present)

    def scores(self, rows: Floats, classes: int) -> Floats:
        """Shape (rows, classes); the highest wins."""
        scores = np.full((len(rows), classes), ABSENT)
        for slab in slabs(len(rows), self.head.width):
            scores[slab, self.present] = self.head.scores(rows[slab])
        return scores

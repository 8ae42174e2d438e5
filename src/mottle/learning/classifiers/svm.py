"""The support vector machine with a Gaussian kernel."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner
from mottle.learning.classifiers.gaussian import Gaussian
from mottle.learning.distances import slabs
from mottle.learning.splits import balanced_sample

_MOST_ROWS = 12_000
"""In one fit, whose kernel matrix is held whole: a matrix product is far faster than LIBSVM's own kernel."""

_MOST_REFITS = 4
_SETTLED_MARGIN = 0.998


@stored("one-vs-one-svm")
@dataclass(frozen=True, eq=False)
class PairwiseHead:
    """One machine for each pair of classes, laid out as LIBSVM does."""

    kernel: Gaussian
    """Its landmarks are the support vectors, sorted by class."""

    counts: Annotated[Integers, "classes"]
    coefficients: Annotated[Floats, "rivals vectors"]
    """Each vector's weight against every class but its own."""

    bias: Annotated[Floats, "classes classes"]

    def __post_init__(self) -> None:
        if self.counts.min() < 0 or self.coefficients.shape != (len(self.counts) - 1, self.counts.sum()):
            raise ValueError("its support vectors do not match its classes")

    @property
    def width(self) -> int:
        return max(len(self.kernel.landmarks), self.bias.size)

    def scores(self, rows: Floats) -> Floats:
        """Each class's worst margin against a rival. A class that wins all its pairs wins, as by vote."""
        similarity = self.kernel.apply(rows)
        classes = len(self.counts)
        pull = np.zeros((len(rows), classes, classes), np.float32)
        ends = np.cumsum(self.counts)
        for own, (start, stop) in enumerate(zip(ends - self.counts, ends, strict=True)):
            pull[:, own, np.arange(classes) != own] = (
                similarity[:, start:stop] @ self.coefficients[:, start:stop].T
            )
        margins = pull - pull.transpose(0, 2, 1) + self.bias
        return np.asarray(margins.min(axis=2, where=~np.eye(classes, dtype=bool), initial=np.inf))


@dataclass(frozen=True)
class SVM(Learner):
    """A support vector machine with a Gaussian kernel."""

    name: ClassVar[str] = "svm"
    c: float = 10.0
    gamma: float = 0.5

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)
        require_between("gamma", self.gamma, 1e-6, 1e3)

    def fit(self, rows: Floats, labels: Integers) -> PairwiseHead:
        """Only rows within a margin matter. So a large set is fitted by a sample, then by that sample's support
        vectors and the rows that it got within a margin, and so on. That is exact if they all find room."""
        if len(rows) <= _MOST_ROWS:
            return self._fit_some(rows, labels, np.arange(len(rows)))[0]
        head, support = self._fit_some(rows, labels, _first_sample(labels))
        for _ in range(_MOST_REFITS):
            scores = np.concatenate([head.scores(rows[slab]) for slab in slabs(len(rows), head.width)])
            within = np.flatnonzero(scores[np.arange(len(rows)), labels] < _SETTLED_MARGIN)
            wanting, room = np.setdiff1d(within, support), _MOST_ROWS - len(support)
            if not len(wanting) or room <= 0:
                break
            added = wanting[balanced_sample(labels[wanting], room)]
            head, support = self._fit_some(rows, labels, np.union1d(support, added))
            if len(wanting) > room:
                break
        return head

    def _fit_some(self, rows: Floats, labels: Integers, some: Integers) -> tuple[PairwiseHead, Integers]:
        """The machines, and which rows are their support vectors."""
        from sklearn.svm import SVC

        kernel = Gaussian.around(rows, self.gamma, some)
        machine = SVC(C=self.c, kernel="precomputed").fit(kernel.among_landmarks(), labels[some])
        classes = len(machine.classes_)
        bias = np.zeros((classes, classes), np.float32)
        # scikit-learn flips the signs when there are two classes.
        bias[np.triu_indices(classes, 1)] = machine.intercept_ * (-1 if classes == 2 else 1)
        coefficients = np.ascontiguousarray(np.abs(machine.dual_coef_), np.float32)
        head = PairwiseHead(kernel.keeping(machine.support_), machine.n_support_, coefficients, bias - bias.T)
        return head, some[machine.support_]


def _first_sample(labels: Integers) -> Integers:
    """Half as many rows as a fit can take, with every class among them."""
    return np.union1d(balanced_sample(labels, _MOST_ROWS // 2), np.unique(labels, return_index=True)[1])

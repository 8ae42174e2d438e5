"""The support vector machine with a Gaussian kernel."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.errors import require_between
from mottle.learning.classifiers.base import Learner
from mottle.learning.classifiers.gaussian import Gaussian

_PRECOMPUTED_ROWS = 12_000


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
        from sklearn.svm import SVC

        kernel = Gaussian.around(rows, self.gamma)
        if len(rows) <= _PRECOMPUTED_ROWS:  # A matrix product is far faster than LIBSVM's own kernel.
            machine = SVC(C=self.c, kernel="precomputed").fit(kernel.among_landmarks(), labels)
        else:
            machine = SVC(C=self.c, gamma=kernel.rate, cache_size=1000).fit(kernel.landmarks, labels)
        classes = len(machine.classes_)
        bias = np.zeros((classes, classes), np.float32)
        # scikit-learn flips the signs when there are two classes.
        bias[np.triu_indices(classes, 1)] = machine.intercept_ * (-1 if classes == 2 else 1)
        coefficients = np.ascontiguousarray(np.abs(machine.dual_coef_), np.float32)
        return PairwiseHead(kernel.keeping(machine.support_), machine.n_support_, coefficients, bias - bias.T)

"""The Gaussian kernel, shared by the classifiers that use one."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner, center_and_spread
from mottle.learning.classifiers.linear import LinearHead, indicator_targets, linear_ridge, solve_shifted
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.splits import balanced_sample


@stored("gaussian-kernel")
@dataclass(frozen=True, eq=False)
class Gaussian:
    """exp(-rate · squared distance) from a row to each landmark."""

    mean: Annotated[Floats, "features"]
    landmarks: Annotated[Floats, "landmarks features"]
    """With the mean removed."""

    rate: float

    @classmethod
    def around(cls, rows: Floats, gamma: float, landmarks: Integers | slice = slice(None)) -> "Gaussian":
        """With some rows, or all, as landmarks. ``gamma=1`` is scikit-learn's ``"scale"`` on centred rows."""
        mean, spread = center_and_spread(rows)
        return cls(mean, rows[landmarks] - mean, gamma / spread**2)

    def keeping(self, landmarks: Integers) -> "Gaussian":
        return replace(self, landmarks=self.landmarks[landmarks])

    def apply(self, rows: Floats) -> Floats:
        return self._of(rows - self.mean)

    def among_landmarks(self) -> Floats:
        return self._of(self.landmarks)

    def _of(self, centered: Floats) -> Floats:
        values = squared_euclidean(centered, self.landmarks)
        values *= np.float32(-self.rate)
        return np.asarray(np.exp(values, out=values))


# MERGED Ridge regression onto class indicators, linear or with a Gaussian kernel.


@stored("kernel-ridge")
@dataclass(frozen=True, eq=False)
class KernelHead:
    kernel: Gaussian
    linear: LinearHead

    @property
    def width(self) -> int:
        return int(max(self.kernel.landmarks.shape))

    def scores(self, rows: Floats) -> Floats:
        return self.linear.scores(self.kernel.apply(rows))


@dataclass(frozen=True)
class Ridge(Learner):
    """Ridge regression, with a Gaussian kernel or linear."""

    name: ClassVar[str] = "ridge"
    kernel: Literal["gaussian", "linear"] = "gaussian"
    alpha: float = 0.01
    gamma: float = 0.3
    landmarks: int = 6000

    def __post_init__(self) -> None:
        require_between("alpha", self.alpha, 1e-6, 1e6)
        require_between("gamma", self.gamma, 1e-6, 1e3)
        require_between("landmarks", self.landmarks, 2, 20_000)

    def fit(self, rows: Floats, labels: Integers) -> KernelHead | LinearHead:
        if self.kernel == "linear":
            return linear_ridge(rows, labels, self.alpha)
        targets, shares = indicator_targets(labels, int(labels.max()) + 1)
        if len(rows) <= self.landmarks:
            kernel = Gaussian.around(rows, self.gamma)
            weights = solve_shifted(kernel.among_landmarks(), targets, self.alpha)
        else:
            kernel = Gaussian.around(rows, self.gamma, balanced_sample(labels, self.landmarks))
            weights = self._through_landmarks(kernel, rows, targets)
        return KernelHead(kernel, LinearHead(weights, shares))

    def _through_landmarks(self, kernel: Gaussian, rows: Floats, targets: Floats) -> Floats:
        """Nyström's approximation: every row is fitted, but only the landmarks carry weights."""
        from scipy.linalg.blas import dsyrk

        # These equations square the kernel's condition number, which float32 cannot bear.
        gram = self.alpha * kernel.among_landmarks().astype(np.float64)
        moments = np.zeros((len(gram), targets.shape[1]))
        for slab in slabs(len(rows), len(gram)):
            similarity = kernel.apply(rows[slab]).astype(np.float64)
            moments += similarity.T @ targets[slab]
            for part in np.split(
                similarity, range(512, len(similarity), 512)
            ):  # dsyrk holds the GIL, and so delays Ctrl-C.
                dsyrk(1.0, part.T, beta=1.0, c=gram.T, lower=True, overwrite_c=True)
        gram = np.triu(gram)
        gram += np.triu(gram, 1).T
        return solve_shifted(gram, moments, 1e-4 * self.alpha)


# MERGED The support vector machine with a Gaussian kernel.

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

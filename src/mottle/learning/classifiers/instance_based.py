"""Instance-based classifiers, which compare a row with training rows: kernel ridge, the SVM and k-NN."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.learning.batches import row_batches
from mottle.learning.classifiers.estimator import Estimator, mean_and_spread
from mottle.learning.classifiers.gated import FittedGatedRidge
from mottle.learning.classifiers.kernels import fit_exact, fit_nystrom, gaussian
from mottle.learning.classifiers.linear import (
    FittedLinear,
    indicator_targets,
    linear_ridge,
)
from mottle.learning.neighbors import Distance, k_smallest, pairwise, squared_lengths
from mottle.learning.splits import balanced_sample

_MAX_SVM_ROWS = 12_000
"""One fit holds its whole kernel matrix, since a matrix product is far faster than LIBSVM's own kernel."""

_MAX_REFITS = 4
_MARGIN = 0.998
"""Just under 1, to allow for LIBSVM's tolerance."""


@stored("gaussian-kernel")
@dataclass(frozen=True, eq=False)
class _GaussianKernel:
    """exp(-rate · squared distance) from a row to each landmark."""

    mean: Annotated[Floats, "features"]
    landmarks: Annotated[Floats, "landmarks features"]
    """With the mean removed."""

    rate: float

    @classmethod
    def fit(cls, rows: Floats, gamma: float, landmarks: Integers | slice = slice(None)) -> Self:
        """With some rows, or all, as landmarks. ``gamma=1`` is scikit-learn's ``"scale"`` on centred rows."""
        mean, spread = mean_and_spread(rows)
        return cls(mean, rows[landmarks] - mean, gamma / spread**2)

    def apply(self, rows: Floats) -> Floats:
        return self._of_centered(rows - self.mean)

    def gram(self) -> Floats:
        return self._of_centered(self.landmarks)

    @cached_property
    def _lengths(self) -> Floats:
        return squared_lengths(self.landmarks)

    def _of_centered(self, centered: Floats) -> Floats:
        return gaussian(centered, self.landmarks, self.rate, self._lengths)


@stored("kernel-ridge")
@dataclass(frozen=True, eq=False)
class FittedKernelRidge:
    kernel: _GaussianKernel
    linear: FittedLinear

    @property
    def values_per_row(self) -> int:
        return int(max(self.kernel.landmarks.shape))

    def scores(self, rows: Floats) -> Floats:
        return self.linear.scores(self.kernel.apply(rows))


@dataclass(frozen=True)
class Ridge(Estimator):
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

    def fit(self, rows: Floats, labels: Integers) -> FittedKernelRidge | FittedLinear:
        if self.kernel == "linear":
            return linear_ridge(rows, labels, self.alpha)
        return self._fit_kernel(rows, labels, np.ones(len(rows), np.float32))

    def fit_weighted(self, rows: Floats, labels: Integers, weights: Floats, originals: int | None) -> Any:
        if self.kernel == "linear":
            return super().fit_weighted(rows, labels, weights, originals)
        if originals is None:
            return self._fit_kernel(rows, labels, weights)
        return FittedGatedRidge.fit(rows, labels, weights, originals, self.alpha, self.gamma, self.landmarks)

    def _fit_kernel(self, rows: Floats, labels: Integers, weights: Floats) -> FittedKernelRidge:
        targets, priors = indicator_targets(labels)
        if len(rows) <= self.landmarks:
            kernel = _GaussianKernel.fit(rows, self.gamma)
            [solution] = fit_exact(kernel.landmarks, [targets], weights, self.alpha, kernel.rate)
        else:
            kernel = _GaussianKernel.fit(rows, self.gamma, balanced_sample(labels, self.landmarks))
            [solution] = fit_nystrom(
                rows - kernel.mean, kernel.landmarks, [targets], weights, self.alpha, kernel.rate
            )
        return FittedKernelRidge(kernel, FittedLinear(solution, priors))


@stored("one-vs-one-svm")
@dataclass(frozen=True, eq=False)
class FittedSVM:
    """One-against-one SVMs, laid out as in LIBSVM."""

    kernel: _GaussianKernel
    """Its landmarks are the support vectors, sorted by class."""

    counts: Annotated[Integers, "classes"]
    coefficients: Annotated[Floats, "rivals vectors"]
    """Each vector's weight against every class but its own."""

    bias: Annotated[Floats, "classes classes"]

    def __post_init__(self) -> None:
        if self.counts.min() < 0 or self.coefficients.shape != (len(self.counts) - 1, self.counts.sum()):
            raise ValueError("its support vectors do not match its classes")

    @property
    def values_per_row(self) -> int:
        return max(len(self.kernel.landmarks), self.bias.size)

    def scores(self, rows: Floats) -> Floats:
        """Each class's worst margin against a rival. A class that wins all its pairs wins, as by vote."""
        similarity = self.kernel.apply(rows)
        classes = len(self.counts)
        sums = np.zeros((len(rows), classes, classes), np.float32)
        ends = np.cumsum(self.counts)
        for own, (start, stop) in enumerate(zip(ends - self.counts, ends, strict=True)):
            sums[:, own, np.arange(classes) != own] = (
                similarity[:, start:stop] @ self.coefficients[:, start:stop].T
            )
        margins = sums - sums.transpose(0, 2, 1) + self.bias
        return np.asarray(margins.min(axis=2, where=~np.eye(classes, dtype=bool), initial=np.inf))


@dataclass(frozen=True)
class SVM(Estimator):
    """A support vector machine with a Gaussian kernel."""

    name: ClassVar[str] = "svm"
    c: float = 10.0
    gamma: float = 0.5

    def __post_init__(self) -> None:
        require_between("c", self.c, 1e-6, 1e6)
        require_between("gamma", self.gamma, 1e-6, 1e3)

    def fit(self, rows: Floats, labels: Integers) -> FittedSVM:
        """Fit a large set by chunking: first a sample, then its support vectors with the rows that violate its
        margin, and so on. Only those rows matter, so the result is exact if they all fit in `_MAX_SVM_ROWS`.
        """
        if len(rows) <= _MAX_SVM_ROWS:
            return self._fit_subset(rows, labels, np.arange(len(rows)))[0]
        one_of_each_class = np.unique(labels, return_index=True)[1]
        sample = np.union1d(balanced_sample(labels, _MAX_SVM_ROWS // 2), one_of_each_class)
        fitted, support = self._fit_subset(rows, labels, sample)
        for _ in range(_MAX_REFITS):
            scores = np.concatenate(
                [fitted.scores(rows[batch]) for batch in row_batches(len(rows), fitted.values_per_row)]
            )
            within = np.flatnonzero(scores[np.arange(len(rows)), labels] < _MARGIN)
            violators, room = np.setdiff1d(within, support), _MAX_SVM_ROWS - len(support)
            if not len(violators) or room <= 0:
                break
            added = violators[balanced_sample(labels[violators], room)]
            fitted, support = self._fit_subset(rows, labels, np.union1d(support, added))
            if len(violators) > room:
                break
        return fitted

    def _fit_subset(self, rows: Floats, labels: Integers, subset: Integers) -> tuple[FittedSVM, Integers]:
        """The SVM of some rows, and the indices of its support vectors."""
        from sklearn.svm import SVC

        kernel = _GaussianKernel.fit(rows, self.gamma, subset)
        machine = SVC(C=self.c, kernel="precomputed").fit(kernel.gram(), labels[subset])
        classes = len(machine.classes_)
        bias = np.zeros((classes, classes), np.float32)
        # scikit-learn flips the signs when there are two classes.
        bias[np.triu_indices(classes, 1)] = machine.intercept_ * (-1 if classes == 2 else 1)
        coefficients = np.ascontiguousarray(np.abs(machine.dual_coef_), np.float32)
        kernel = replace(kernel, landmarks=kernel.landmarks[machine.support_])
        return FittedSVM(kernel, machine.n_support_, coefficients, bias - bias.T), subset[machine.support_]


@stored("nearest-neighbors")
@dataclass(frozen=True, eq=False)
class FittedKNN:
    references: Annotated[Floats, "references features"]
    """Sorted by class."""

    starts: Annotated[Integers, "classes"]
    """The first reference of each class."""

    neighbors: int
    distance: Distance

    @property
    def values_per_row(self) -> int:
        return len(self.references)

    def scores(self, rows: Floats) -> Floats:
        """Each class's votes, plus the ratio of the least distance to the class's own, which breaks ties."""
        distances = pairwise(rows, self.references, self.distance)
        nearest = np.minimum.reduceat(distances, self.starts, axis=1) + np.float32(1e-12)
        distance_ratio = nearest.min(axis=1, keepdims=True) / nearest
        if self.neighbors == 1:
            return np.asarray(distance_ratio)
        voters = np.zeros(distances.shape, np.float32)
        np.put_along_axis(voters, k_smallest(distances, self.neighbors), 1, axis=1)
        return np.asarray(np.add.reduceat(voters, self.starts, axis=1) + 0.99 * distance_ratio)


@dataclass(frozen=True)
class KNN(Estimator):
    """A vote among the nearest training pictures."""

    name: ClassVar[str] = "knn"
    neighbors: int = 1
    distance: Distance = "euclidean"

    def __post_init__(self) -> None:
        require_between("neighbors", self.neighbors, 1, 10_000)

    def fit(self, rows: Floats, labels: Integers) -> FittedKNN:
        order = np.argsort(labels, kind="stable")
        starts = np.unique(labels[order], return_index=True)[1]
        return FittedKNN(rows[order], starts, min(self.neighbors, len(rows)), self.distance)

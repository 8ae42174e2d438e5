"""Ridge regression onto class indicators, linear or with a Gaussian kernel."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner
from mottle.learning.classifiers.gaussian import Gaussian
from mottle.learning.classifiers.linear import LinearHead, linear_ridge
from mottle.learning.distances import slabs
from mottle.learning.least_squares import indicator_targets, solve_shifted
from mottle.learning.splits import balanced_sample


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

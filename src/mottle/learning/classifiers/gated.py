"""Kernel ridge regression for augmented data: a mixture of two experts that share one kernel.

Fitting to copies as well as originals makes a model robust, but costs it a point or two on unchanged pictures. So one
expert is fitted to the originals alone, and one to all the rows. A gate, fitted to tell copies from originals, blends
them for each row. All three are columns of one matrix of weights.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Halves, Integers
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.learning import current_seed
from mottle.learning.batches import row_batches
from mottle.learning.classifiers.estimator import mean_and_spread
from mottle.learning.classifiers.kernels import fit_exact, fit_nystrom, gaussian
from mottle.learning.classifiers.linear import FittedLinear, indicator_targets
from mottle.learning.neighbors import squared_lengths
from mottle.learning.splits import balanced_sample
from mottle.learning.transforms import Projection

_COMPONENTS = 256, 1024
_COMPONENTS_PER_CLASS = 8
_ROWS_PER_COMPONENT = 32
_PCA_ROWS = 1500
_EXACT_ROWS = 7000
_ROWS_PER_LANDMARK = 6
_CHEAP_PRODUCTS = 6e10
"""Fitting takes rows × landmarks² products. Smaller sets get more landmarks than their share, up to this cost."""


@stored("gated-ridge")
@dataclass(frozen=True, eq=False)
class FittedGatedRidge:
    projection: Projection
    """Onto principal components, in units of the kernel's width."""

    landmarks: Annotated[Halves, "landmarks components"]
    linear: FittedLinear
    """The plain expert's scores, then the robust one's, then the gate."""

    gate_odds: float
    """What the gate's odds are divided by: the root of the number of copies for each original.

    Where copies cannot be told from originals, the gate gives their share of the rows, and would shut the plain expert
    out. Dividing by the whole number would shut the robust one out of too many changed pictures.
    """

    def __post_init__(self) -> None:
        require_between("the gate's odds", self.gate_odds, 1, 1e3)

    @classmethod
    def fit(
        cls,
        rows: Floats,
        labels: Integers,
        weights: Floats,
        originals: int,
        alpha: float,
        gamma: float,
        most: int,
    ) -> "FittedGatedRidge":
        """The first ``originals`` rows are unchanged. Past `_EXACT_ROWS`, at most ``most`` rows are landmarks."""
        projection = _projection(rows, labels.max() + 1, gamma**0.5 / mean_and_spread(rows[:originals])[1])
        points = np.concatenate([projection.apply(rows[batch]) for batch in row_batches(*rows.shape)])
        # Rounded before fitting, so that the weights suit the landmarks that are stored.
        points = points.clip(-1e3, 1e3).astype(np.float16).astype(np.float32)
        plain, plain_priors = indicator_targets(labels[:originals])
        robust, robust_priors = indicator_targets(labels)
        robust = np.column_stack([robust, (np.arange(len(rows)) >= originals) - np.float32(0.5)])
        if len(rows) <= _EXACT_ROWS:
            landmarks, solutions = points, fit_exact(points, [plain, robust], weights, alpha)
        else:
            count = min(max(len(rows) // _ROWS_PER_LANDMARK, int((_CHEAP_PRODUCTS / len(rows)) ** 0.5)), most)
            landmarks = points[balanced_sample(labels, count)]
            solutions = fit_nystrom(points, landmarks, [plain, robust], weights, alpha)
        bias = np.concatenate([plain_priors, robust_priors, [0.5]], dtype=np.float32)
        odds = max(len(rows) / originals - 1, 1) ** 0.5
        return cls(projection, landmarks.astype(np.float16), FittedLinear(np.hstack(solutions), bias), odds)

    @property
    def values_per_row(self) -> int:
        return max(len(self.landmarks), len(self.projection.mean))

    @cached_property
    def _landmarks(self) -> Floats:
        return self.landmarks.astype(np.float32)

    @cached_property
    def _lengths(self) -> Floats:
        return squared_lengths(self._landmarks)

    def scores(self, rows: Floats) -> Floats:
        outputs = self.linear.scores(
            gaussian(self.projection.apply(rows), self._landmarks, 1.0, self._lengths)
        )
        classes = outputs.shape[1] // 2
        plain, robust = outputs[:, :classes], outputs[:, classes:-1]
        gate = outputs[:, -1:].clip(0, 1)
        share = gate / (gate + (1 - gate) * self.gate_odds)
        return np.asarray(plain + share * (robust - plain))


def _projection(rows: Floats, classes: int, scale: float) -> Projection:
    """More rows and more classes can make use of more components."""
    components = int(
        np.clip(max(_COMPONENTS_PER_CLASS * classes, len(rows) // _ROWS_PER_COMPONENT), *_COMPONENTS)
    )
    sample = np.random.default_rng(current_seed()).permutation(len(rows))[: max(_PCA_ROWS, 4 * components)]
    principal = Projection.principal(rows[sample], components, iterations=2)
    return Projection(principal.mean, principal.axes * np.float32(scale))

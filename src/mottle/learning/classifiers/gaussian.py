"""The Gaussian kernel, shared by the classifiers that use one."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import center_and_spread
from mottle.learning.distances import squared_euclidean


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

    def _of(self, centred: Floats) -> Floats:
        values = squared_euclidean(centred, self.landmarks)
        values *= np.float32(-self.rate)
        return np.asarray(np.exp(values, out=values))

"""What happens to a block's values after pooling."""

from dataclasses import dataclass

import numpy as np

from mottle.arrays import Floats
from mottle.learning.stages import Scaling, Stage


@dataclass(frozen=True)
class Finishing:
    """The options of a block that act on its values, in this order."""

    sqrt: bool = False
    """Take signed square roots, which turns Euclidean distance between histograms into Hellinger's."""

    standardize: bool = False
    """Give each value zero mean and unit variance over the training pictures."""

    def fixed(self, rows: Floats) -> Floats:
        """The steps that learn nothing, and so run once for each picture."""
        return np.copysign(np.sqrt(np.abs(rows)), rows) if self.sqrt else rows

    def fit(self, rows: Floats) -> tuple[Stage, ...]:
        """The steps that learn from training rows."""
        return (Scaling.standardizing(rows),) if self.standardize else ()

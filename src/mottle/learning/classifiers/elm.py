"""The extreme learning machine (Huang, Zhu and Siew, 2006)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner, center_and_spread
from mottle.learning.classifiers.linear import LinearHead, linear_ridge
from mottle.learning.stages import SEED


@stored("hidden-layer")
@dataclass(frozen=True, eq=False)
class HiddenLayerHead:
    hidden: LinearHead
    output: LinearHead

    @property
    def width(self) -> int:
        return self.hidden.width

    def scores(self, rows: Floats) -> Floats:
        return self.output.scores(np.maximum(self.hidden.scores(rows), 0))


@dataclass(frozen=True)
class ELM(Learner):
    """An extreme learning machine: a random layer of rectified units, then ridge regression."""

    name: ClassVar[str] = "elm"
    hidden: int = 2000
    alpha: float = 0.1

    def __post_init__(self) -> None:
        require_between("hidden", self.hidden, 1, 20_000)
        require_between("alpha", self.alpha, 1e-6, 1e6)

    def fit(self, rows: Floats, labels: Integers) -> HiddenLayerHead:
        mean, spread = center_and_spread(rows)
        random = np.random.default_rng(SEED)
        weights = random.standard_normal((rows.shape[1], self.hidden), np.float32) / np.float32(spread)
        hidden = LinearHead(weights, random.standard_normal(self.hidden, np.float32) - mean @ weights)
        return HiddenLayerHead(hidden, linear_ridge(np.maximum(hidden.scores(rows), 0), labels, self.alpha))

"""Labelling grids of cells: linear scores, then mean-field smoothing.

Every sum runs in a fixed order over one cell's neighbours, so a cell's result does not depend on where it lies in a tile.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Array, Floats, Mask
from mottle._core.limits import MAP_LABELS
from mottle._core.tags import stored
from mottle._numba.jit import kernel
from mottle.learning.batches import rowwise_product
from mottle.learning.boundaries import NO_LABEL
from mottle.learning.classifiers.linear import FittedLinear

_MAX_REACH = 16
_LEAST_LOG = -40
"""Smaller beliefs would be subnormal numbers, which are slow."""
_CORNER_WEIGHT = np.float32(0.7)


@stored("segmenter", coupling="pull")
@dataclass(frozen=True, eq=False)
class Segmenter:
    """A linear classifier of cells, followed by mean-field smoothing."""

    weights: Annotated[Floats, "labels features"]
    bias: Annotated[Floats, "labels"]
    coupling: float
    """What a neighbour that is sure of its label adds to a cell's score for that label."""

    reach: int
    """How many cells beyond a cell can affect its label: one for each round of smoothing."""

    squares: FittedLinear | None = None
    """A classifier of the squares into which cells are cut, by their own features, for placing boundaries."""

    def __post_init__(self) -> None:
        require_between("k", self.k, 1, MAP_LABELS)
        require_between("the pull", self.coupling, 0, 1e6)
        require_whole("the reach", self.reach, 0, _MAX_REACH)
        if self.squares and len(self.squares.bias) != self.k:
            raise ValueError("its classifiers disagree on the number of labels")

    @property
    def k(self) -> int:
        return len(self.bias)

    def scores(self, features: Floats, origin: Floats | None = None) -> Floats:
        """Log-likelihoods of shape (labels, rows, columns), for (rows, columns, values) less their ``origin``."""
        rows = features.reshape(-1, self.weights.shape[1])
        origin = np.zeros(rows.shape[1]) if origin is None else origin
        scores = rowwise_product(rows, origin, self.weights) + self.bias
        return np.asarray(scores.T.reshape(self.k, *features.shape[:2]))

    def smooth(self, scores: Floats, usable: Mask) -> Array:
        """The labels for some `scores`."""
        return smooth_labels(scores, usable, self.coupling, self.reach)


def smooth_labels(scores: Floats, usable: Mask, coupling: float, rounds: int) -> Array:
    """Each cell's best label after mean-field smoothing in a Potts model, as uint8; `NO_LABEL` if it is not usable.

    Scores are log-likelihoods of shape (labels, rows, columns). A neighbour that is sure of a label adds ``coupling``
    to that label's score.

    >>> smooth_labels(np.array([[[9, 0, 9]], [[0, 1, 0]]]), np.ones((1, 3), bool), coupling=1, rounds=1).tolist()
    [[0, 0, 0]]
    """
    # With a border, and flat, a neighbour is a fixed step away and every sum is one long vector.
    own = np.zeros((len(scores), len(usable) + 2, usable.shape[1] + 2), np.float32)
    np.copyto(own[:, 1:-1, 1:-1], scores, where=usable, casting="unsafe")
    current, beliefs, sway = own.copy(), np.empty_like(own), np.pad(usable * np.float32(coupling), 1)
    for _ in range(rounds):
        np.exp(
            np.subtract(current, current.max(axis=0), out=beliefs).clip(_LEAST_LOG, 0, out=beliefs),
            out=beliefs,
        )
        beliefs *= sway / sum(beliefs)
        _add_messages(own.ravel(), beliefs.ravel(), own.shape[2], current.ravel())
    labels, best = np.zeros(own.shape[1:], np.uint8), current[0]
    for label in range(1, len(current)):
        np.maximum(labels, (current[label] > best) * np.uint8(label), out=labels)
        np.maximum(best, current[label], out=best)
    return np.asarray(labels[1:-1, 1:-1] | ~usable * np.uint8(NO_LABEL))


@kernel
def _add_messages(scores: Floats, beliefs: Floats, width: int, updated: Floats) -> None:
    above, beside, below = beliefs, beliefs[width:], beliefs[2 * width :]
    own, out = scores[width + 1 :], updated[width + 1 :]
    for at in range(len(below) - 2):
        sides = (above[at + 1] + below[at + 1]) + (beside[at] + beside[at + 2])
        corners = (above[at] + above[at + 2]) + (below[at] + below[at + 2])
        out[at] = own[at] + (sides + _CORNER_WEIGHT * corners)

"""A space in which rows that are linked by a chain of near neighbours lie close together.

Views of one material at many scales form a long, thin cloud, which k-means would cut up. Letting each row's
position diffuse among its neighbours draws such a cloud together, and leaves separate clouds apart.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.stages import Projection, unit_rows

_COMPONENTS = 64
_MOST_NEIGHBORS = 10
_STEPS = 40
_KEPT = 0.04
"""The share of its own position that a row gets back at each step."""


@stored("manifold")
@dataclass(frozen=True, eq=False)
class Manifold:
    projection: Projection
    """Half-whitened, so that a few strong components do not decide everything."""

    exemplars: Annotated[Floats, "exemplars components"]
    diffused: Annotated[Floats, "exemplars components"]
    neighbors: int

    def __post_init__(self) -> None:
        require_between("neighbors", self.neighbors, 1, len(self.exemplars))

    @classmethod
    def fit(cls, rows: Floats, groups: int = 1) -> "Manifold":
        """``rows`` are distinct. A neighbourhood is kept well below the size of one of ``groups`` equal groups."""
        from scipy import sparse

        # Of few rows, most components are noise, which whitening would raise above the groups.
        principal = Projection.principal(rows, min(_COMPONENTS, max(6, 2 * groups, len(rows) // 5)))
        spreads = principal.apply(rows).std(axis=0)
        projection = Projection(
            principal.mean, principal.axes / np.sqrt(spreads + 0.01 * spreads.max() + np.float32(1e-12))
        )
        exemplars = unit_rows(projection.apply(rows))
        count = len(rows)
        neighbors = 1 + min(_MOST_NEIGHBORS, int(count**0.5 / 2), count // (4 * groups))
        nearest = _nearest(exemplars, exemplars, neighbors)[0]
        links = sparse.csr_array(
            (np.ones(nearest.size, np.float32), nearest.ravel(), np.arange(count + 1) * neighbors),
            (count, count),
        )
        links = links + links.T
        shares = np.float32(1 - _KEPT) / links.sum(axis=1)[:, None]
        diffused = exemplars
        for _ in range(_STEPS):
            diffused = shares * (links @ diffused) + np.float32(_KEPT) * exemplars
        return cls(projection, exemplars, unit_rows(diffused), neighbors)

    def apply(self, rows: Floats) -> Floats:
        """Each row goes where its nearest exemplars went; an exemplar goes to its own place."""
        nearest, squares = _nearest(unit_rows(self.projection.apply(rows)), self.exemplars, self.neighbors)
        return unit_rows(np.einsum("rn,rnc->rc", (squares + np.float32(1e-4)) ** -2, self.diffused[nearest]))


def _nearest(points: Floats, exemplars: Floats, count: int) -> tuple[Integers, Floats]:
    indices, squares = np.empty((len(points), count), np.int64), np.empty((len(points), count), np.float32)
    for slab in slabs(len(points), 4 * len(exemplars)):
        distances = squared_euclidean(points[slab], exemplars)
        indices[slab] = np.argpartition(distances, count - 1)[:, :count]
        squares[slab] = np.take_along_axis(distances, indices[slab], axis=1)
    return indices, squares

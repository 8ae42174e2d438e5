"""k-means and the choice of k, the embedding in which pictures are clustered, and the layout that shows them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle._numba.jit import kernel
from mottle.learning import SEED
from mottle.learning.neighbors import nearest_neighbors, pairwise, squared_euclidean
from mottle.learning.transforms import Projection, unit_rows

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-5
_K_VALUES = (*range(1, 13), 14, 16, 18, 20, 25, 30)
_NEARLY_BEST = 0.95
WEAK_SILHOUETTE = 0.25
_SILHOUETTE_ROWS = 2000
_CELLS_PER_POINT = 1.6
_MIN_TSNE_POINTS = 8
_EMBEDDING_COMPONENTS = 64
_MAX_NEIGHBORS = 10
_DIFFUSION_STEPS = 40
_RESTART_SHARE = 0.04
"""The share of its first position that a row gets back at each step of diffusion."""


def kmeans(rows: Floats, k: int, *, starts: int) -> Floats:
    """The centres of the best of some seeded runs of Lloyd's algorithm.

    scikit-learn's would cost a second to import, and its OpenMP threads hang in a forked process.

    >>> np.sort(kmeans(np.array([[0.0], [2], [10], [12]]), 2, starts=1).ravel()).tolist()
    [1.0, 11.0]
    """
    mean = rows.mean(axis=0)
    centered, random = np.ascontiguousarray(rows - mean, np.float32), np.random.default_rng(SEED)
    runs = (lloyd(centered, _kmeans_plus_plus(centered, k, random)) for _ in range(starts))
    return np.asarray(min(runs, key=lambda run: run[1])[0] + mean, np.float32)


def nearest_centers(rows: Floats, centers: Floats) -> tuple[Integers, Floats]:
    """Each row's nearest centre, and its squared distance from it."""
    indices, squares = nearest_neighbors(rows, centers)
    return indices[:, 0], squares[:, 0]


def _kmeans_plus_plus(rows: Floats, k: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): each centre is the best of a few far-off rows."""
    chosen = [int(random.integers(len(rows)))]
    squares = squared_euclidean(rows[chosen], rows)[0]
    for _ in range(k - 1):
        cumulative = np.cumsum(squares, dtype=np.float64)
        drawn = np.searchsorted(cumulative, random.random(2 + int(np.log(k))) * cumulative[-1])
        after = np.minimum(squares, squared_euclidean(rows[drawn], rows))
        best = after.sum(axis=1).argmin()
        chosen.append(drawn[best])
        squares = after[best]
    return rows[chosen]


def lloyd(rows: Floats, centers: Floats, iterations: int = _MAX_ITERATIONS) -> tuple[Floats, float]:
    """Lloyd's algorithm: the centres and their inertia. A centre without rows stays where it is."""
    inertia = np.inf
    for _ in range(iterations):
        index, squares = nearest_centers(rows, centers)
        before, inertia = inertia, float(squares.sum(dtype=np.float64))
        if inertia >= before * (1 - _TOLERANCE):
            break
        sums, counts = np.zeros(centers.shape), np.bincount(index, minlength=len(centers))[:, None]
        _add_rows(rows, index, sums)
        centers = np.where(counts > 0, sums / np.maximum(counts, 1), centers).astype(np.float32)
    return centers, inertia


@kernel
def _add_rows(rows: Floats, index: Integers, sums: Floats) -> None:
    for row in range(len(rows)):
        total, values = sums[index[row]], rows[row]
        for column in range(len(values)):
            total[column] += values[column]


@dataclass(frozen=True)
class KScore:
    """How well k-means fits with one value of k."""

    k: int
    unexplained: float
    """The share of the variance that is left within the groups: the elbow's curve."""

    silhouette: float | None


def score_k_values(points: Floats, given: int | None = None, least_size: int = 2) -> list[KScore]:
    """Score k-means on a sample of distinct points, for the given k and each usual one that leaves
    ``least_size`` points for a group.
    """
    sample = points[np.random.default_rng(SEED).permutation(len(points))[:_SILHOUETTE_ROWS]]
    sample = sample - sample.mean(axis=0)
    distances = pairwise(sample, sample, "euclidean")
    most = min(len(sample), max(2, len(sample) // least_size))
    tried = []
    for k in sorted({k for k in _K_VALUES if k <= most} | {min(given or 1, len(sample))}):
        labels, squares = nearest_centers(sample, kmeans(sample, k, starts=3))
        unexplained = float(squares.sum() / (np.vdot(sample, sample) or 1))
        tried.append(KScore(k, min(unexplained, 1.0), silhouette(distances, labels) if k > 1 else None))
    return tried


def choose_k(tried: list[KScore]) -> tuple[int, str]:
    """The fewest groups whose silhouette is nearly the best, and the reason in words."""
    scores = {each.k: each.silhouette for each in tried if each.silhouette is not None}
    if not scores:
        return 1, "there is nothing to tell apart"
    if len(scores) == 1:
        return min(scores), "there are too few pictures to try any other number"
    best = max(scores, key=scores.__getitem__)
    enough = scores[best] - (1 - _NEARLY_BEST) * abs(scores[best])
    k = min(each for each, score in scores.items() if score >= enough)
    span = f"of those tried, 2 to {max(scores)}"
    if k == best:
        reason = f"that number has the highest silhouette ({scores[k]:.2f}) {span}"
    else:
        highest = f"{scores[best]:.2f} at {best} groups, {span}"
        reason = f"the fewest whose silhouette ({scores[k]:.2f}) is near the highest ({highest})"
    if scores[k] < WEAK_SILHOUETTE:
        reason += "; the groups are weak, and shade into one another"
    return k, reason


def silhouette(distances: Floats, labels: Integers) -> float:
    """The mean silhouette (Rousseeuw, 1987), from -1 to 1. scikit-learn's would cost a second to import.

    >>> line = np.array([[0.0], [1], [5], [6]])
    >>> round(silhouette(np.abs(line - line.T), np.array([0, 0, 1, 1])), 3)
    0.798
    """
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    if len(sizes) < 2:
        return 0.0
    sums = distances @ np.eye(len(sizes), dtype=np.float32)[labels]
    within = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    between = (sums / sizes).min(axis=1)
    each = (between - within) / np.maximum(np.maximum(between, within), 1e-20)
    return float(np.mean(each * (sizes[labels] > 1)))


@stored("manifold")
@dataclass(frozen=True, eq=False)
class DiffusionEmbedding:
    """An embedding by diffusion on the graph of nearest neighbours.

    Views of one material at many scales form a long, thin cloud, which k-means would cut up. Letting each row's
    position diffuse among its neighbours draws such a cloud together, and leaves separate clouds apart.
    """

    projection: Projection
    """Half-whitened, so that a few strong components do not decide everything."""

    exemplars: Annotated[Floats, "exemplars components"]
    diffused: Annotated[Floats, "exemplars components"]
    neighbors: int

    def __post_init__(self) -> None:
        require_between("neighbors", self.neighbors, 1, len(self.exemplars))

    @classmethod
    def fit(cls, rows: Floats, groups: int = 1) -> "DiffusionEmbedding":
        """``rows`` are distinct. A neighbourhood is kept well below the size of one of ``groups`` equal groups."""
        from scipy import sparse

        # Of few rows, most components are noise, which whitening would raise above the groups.
        principal = Projection.principal(rows, min(_EMBEDDING_COMPONENTS, max(6, 2 * groups, len(rows) // 5)))
        spreads = principal.apply(rows).std(axis=0)
        projection = Projection(
            principal.mean, principal.axes / np.sqrt(spreads + 0.01 * spreads.max() + np.float32(1e-12))
        )
        exemplars = unit_rows(projection.apply(rows))
        count = len(rows)
        neighbors = 1 + min(_MAX_NEIGHBORS, int(count**0.5 / 2), count // (4 * groups))
        indices = nearest_neighbors(exemplars, exemplars, neighbors)[0]
        row_starts = np.arange(count + 1) * neighbors
        links = sparse.csr_array(
            (np.ones(indices.size, np.float32), indices.ravel(), row_starts), (count, count)
        )
        links = links + links.T
        weights = np.float32(1 - _RESTART_SHARE) / links.sum(axis=1)[:, None]
        diffused = exemplars
        for _ in range(_DIFFUSION_STEPS):
            diffused = weights * (links @ diffused) + np.float32(_RESTART_SHARE) * exemplars
        return cls(projection, exemplars, unit_rows(diffused), neighbors)

    def apply(self, rows: Floats) -> Floats:
        """Interpolate among the nearest exemplars by inverse distance, so that an exemplar keeps its place."""
        points = unit_rows(self.projection.apply(rows))
        indices, squares = nearest_neighbors(points, self.exemplars, self.neighbors)
        return unit_rows(np.einsum("rn,rnc->rc", (squares + np.float32(1e-4)) ** -2, self.diffused[indices]))


def grid_layout(points: Floats, columns: int) -> Integers:
    """A distinct (row, column) for each of at most a few hundred points, with similar points close together."""
    from scipy.optimize import linear_sum_assignment

    flat = _embed_in_plane(points)
    shape = int(np.ceil(_CELLS_PER_POINT * len(points) / columns)), columns
    wanted = (flat - flat.min(axis=0)) / (np.ptp(flat, axis=0) + 1e-9) * (np.array(shape) - 1)
    cells = np.argwhere(np.ones(shape))
    return np.asarray(cells[linear_sum_assignment(((wanted[:, None] - cells) ** 2).sum(axis=2))[1]])


def _embed_in_plane(points: Floats) -> Floats:
    """Principal components where two of them can show the points fairly, and otherwise t-SNE."""
    if points.shape[1] <= 3 or len(np.unique(points, axis=0)) < _MIN_TSNE_POINTS:
        flat = Projection.principal(points, 2).apply(points)
        return np.pad(flat, ((0, 0), (0, 2 - flat.shape[1])))
    from sklearn.manifold import TSNE

    tsne = TSNE(
        perplexity=min(30, len(points) // 4), method="exact", init="random", max_iter=400, random_state=SEED
    )
    return np.asarray(tsne.fit_transform(points))


def ward_clusters(rows: Floats, labels: Integers, count: int) -> Integers:
    """A cluster for each row: up to ``count`` of look-alikes within each class, by Ward's linkage.

    >>> ward_clusters(np.array([[0.0], [9], [1], [5]]), np.array([0, 0, 0, 1]), 2).tolist()
    [0, 1, 0, 2]
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    clusters = labels * count
    for members in (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)):
        centered = rows[members] - rows[members].mean(axis=0)
        distances = np.sqrt(squared_euclidean(centered, centered)[np.triu_indices(len(members), 1)])
        clusters[members] += fcluster(linkage(distances, "ward"), count, "maxclust") - 1
    return clusters

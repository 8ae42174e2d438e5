"""Finding groups: fit to a sample of the pictures, then place them all."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Range
from mottle._core.limits import GROUPS
from mottle._core.progress import counted
from mottle.errors import DataError
from mottle.features.copies import copy_sets
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extracted, extract_all
from mottle.features.presets import is_auto
from mottle.features.recipe import Recipe
from mottle.features.spec import parse_spec
from mottle.images.inputs import Input, collect
from mottle.learning.clustering import Attempt, Manifold, choose_k, kmeans, nearest, try_counts
from mottle.learning.splits import numbered
from mottle.learning.stages import SEED
from mottle.parallel import Pool, serial_blas
from mottle.tasks.grouping.model import Groups
from mottle.tasks.grouping.results import Grouping
from mottle.tasks.predictor import Answered, answer_all
from mottle.tasks.reading import account

_AUTO = "patterns+gradients+colors"
_FITTED_PICTURES = 5000
_FITTED_BYTES = 2**28
_MAPPED_COORDINATES = 64


@serial_blas()
def group(
    images: Input,
    k: int | None = None,
    *,
    features: str = "auto",
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Grouping:
    """Sort pictures into ``k`` groups by k-means, or into as many as suit them.

    >>> pictures = [np.full((8, 8), level, np.uint8) for level in (10, 20, 30, 200, 210)]
    >>> group(pictures, features="mean-rgb")["group"].tolist()
    [1, 1, 1, 2, 2]
    """
    if k is not None:
        k = require_whole("k", k, 1, GROUPS)
    auto = is_auto(features)
    features = _AUTO if auto else features
    recipe, pool = _fairly_weighted(features, value_range), Pool(workers, executor)
    collection = collect(images)
    count = max(k or 1, min(_FITTED_PICTURES, _FITTED_BYTES // (4 * recipe.length)))
    whole = len(collection.sources) <= count
    picked = np.sort(np.random.default_rng(SEED).permutation(len(collection.sources))[:count])
    sample = extract_all([collection.sources[index] for index in picked], recipe, pool, fingerprints=whole)
    if whole or not sample.sources:
        intake = account(collection, sample.skipped, len(sample.sources))
    model, attempts, reason = _fit(sample, k, features, auto)

    def place(rows: Floats) -> tuple[Array, ...]:
        points, index, distance = model.place(rows)
        return points[:, :_MAPPED_COORDINATES].copy(), index, distance

    if whole:
        answered = Answered(
            sample.sources, list(place(sample.rows)), sample.digests, sample.fingerprints, intake
        )
    else:
        answered = answer_all(collection, model.recipe, pool, place, fingerprints=True)
    sources, (points, index, distance), digests, fingerprints, intake = answered
    assert fingerprints is not None
    del sample
    copies = copy_sets(fingerprints, digests, pool.local)
    return Grouping(model, sources, index + 1, distance, copies, points, attempts, reason, intake)


def _fairly_weighted(features: str, value_range: Range | None) -> Recipe:
    """Every block gets equal variance, unless the spec gives it a weight."""
    blocks = parse_spec(features)
    return Recipe.of(
        [replace(b, finishing=replace(b.finishing, weight=b.finishing.weight or 1.0)) for b in blocks],
        value_range,
    )


def _fit(sample: Extracted, k: int | None, features: str, diffuse: bool) -> tuple[Groups, list[Attempt], str]:
    # Copies would be one another's only neighbours, and would weigh more than their share.
    distinct = np.unique(numbered(hash(row.tobytes()) for row in sample.rows), return_index=True)[1]
    if k and k > len(distinct):
        there = counted(len(distinct), "picture" if len(distinct) == len(sample.rows) else "distinct picture")
        raise DataError(f"cannot make {k:,} groups of {there}: lower k, or leave it out")
    encoder = Encoder.fit(sample.recipe, sample.rows, using=distinct)
    encoded = encoder.apply(sample.rows, distinct)
    manifold = Manifold.fit(encoded, k or 1) if diffuse else None
    points = manifold.diffused if manifold else encoded
    # Diffusion makes a tight knot of any few neighbours, which a silhouette would take for a group.
    attempts = try_counts(points, k, least_size=manifold.neighbors + 1 if manifold else 2)
    k, reason = (k, "the number asked for") if k else choose_k(attempts)
    centers = kmeans(points, k, starts=10)
    sizes = np.bincount(nearest(points, centers)[0], minlength=k)
    centers = centers[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    index, squares = nearest(points, centers)
    means = np.array([encoded[index == each].mean(axis=0) for each in range(len(centers))])
    distances = np.linalg.norm(encoded - means[index], axis=1)
    floor = 0.5 * np.median(distances) + 1e-3
    radii = np.array(
        [max(np.median(distances[index == each]), floor) for each in range(len(centers))], np.float32
    )
    variance = float(squares.mean()) + 1e-6
    fence = _fence(distances / radii[index])
    model = Groups(
        sample.recipe, features, encoder, manifold, centers, variance, means, radii, fence, sample.usual_shape
    )
    return model, attempts, reason


def _fence(distances: Floats) -> float:
    """Tukey's fence, but never nearer than half as far again as is usual."""
    low, high = np.quantile(distances, [0.25, 0.75])
    return float(max(high + 1.5 * (high - low), 1.5))

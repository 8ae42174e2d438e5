"""`group`: k-means fitted to a sample of the pictures, then applied to all; its model, and its results."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.display import counted
from mottle._core.limits import GROUPS
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.errors import DataError
from mottle.features.copies import copy_sets
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.functions import FeatureSpec, blocks_of, features_title, with_equal_weights
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source
from mottle.io.outputs import ModelKind
from mottle.learning.clustering import (
    DiffusionEmbedding,
    KScore,
    choose_k,
    kmeans,
    nearest_centers,
    score_k_values,
)
from mottle.learning.neighbors import squared_euclidean
from mottle.learning.scoring import softmax
from mottle.learning.splits import factorize
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import Predictions, Predictor, predict_in_batches
from mottle.tasks.base.reading import Intake, read_sample
from mottle.tasks.base.results import Result, Table
from mottle.tasks.group.sorting import sort_into

_FITTED_PICTURES = 5000
_FITTED_BYTES = 2**28
_MAPPED_COORDINATES = 64


@dataclass(frozen=True, eq=False, repr=False)
class Assignments(Predictions):
    """`Predictions` whose labels are the numbers of groups. The table also has each as an integer, in `group`."""

    @cached_property
    def table(self) -> Table:
        return Table(**super().table.columns, group=self.predicted + 1)


@stored("groups", outlier_threshold="fence")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Predictor[Assignments]):
    """Assigns pictures to groups, which are numbered from 1, largest first. Made by `mottle.group`.

    Attributes:
        recipe: The fixed steps from a picture to its row.
        features: The spec as it was given.
        encoder: The steps that were fitted to the pictures.
        manifold: The diffusion map in which k-means ran, if the features were `auto`.
        centers: The centres of k-means, of shape (groups, coordinates).
        variance: That of the pictures about their centres.
        means: Each group's mean features, of shape (groups, features).
        radii: The median distance of each group's members from its mean, of shape (groups,).
        outlier_threshold: The distance, in radii, past which a picture is an outlier.
        picture_shape: The grouped pictures' median height and width.
        microns_per_pixel: The scale that its pictures state, if they agree on one.
    """

    kind: ClassVar[ModelKind] = "groups"

    recipe: Recipe
    features: str
    encoder: Encoder
    manifold: DiffusionEmbedding | None
    centers: Annotated[Floats, "groups coordinates"]
    variance: float
    means: Annotated[Floats, "groups features"]
    radii: Annotated[Floats, "groups"]
    outlier_threshold: float
    picture_shape: tuple[int, int]
    microns_per_pixel: float | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The groups' numbers, as text."""
        return tuple(str(number + 1) for number in range(len(self.centers)))

    def _assign(self, rows: Floats) -> tuple[Floats, Integers, Floats]:
        """Each row's coordinates for k-means, its group from 0, and its distance from that group's mean in radii."""
        encoded = self.encoder.apply(rows)
        points = self.manifold.apply(encoded) if self.manifold else encoded
        index = nearest_centers(points, self.centers)[0]
        return points, index, np.linalg.norm(encoded - self.means[index], axis=1) / self.radii[index]

    def predict_rows(self, rows: Floats) -> tuple[Floats, Mask]:
        """Each row's share in each group, as if the groups were equal Gaussians; and whether it is an outlier."""
        points, _, distance = self._assign(rows)
        shares = softmax(-squared_euclidean(points, self.centers), 0.5 / self.variance)
        return shares, distance > self.outlier_threshold

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "groups": len(self.centers),
            **self.describe_pictures(),
            "holds": self.describe_contents(
                "the mean features of each group, and reduced features of a sample of the pictures"
            ),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        if min(self.variance, self.radii.min()) <= 0:
            raise ValueError("its groups have no extent")
        if not np.isfinite(self.predict_rows(np.zeros((1, self.recipe.length), np.float32))[0]).all():
            raise ValueError("its probabilities are not numbers")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Assignments:
        extraction = Extraction(collection.sources, recipe, pool)
        (probabilities, unfamiliar), intake = predict_in_batches(collection, extraction, self.predict_rows)
        return Assignments(extraction.sources, self.classes, probabilities, unfamiliar, recipe, intake)


@dataclass(frozen=True, eq=False, repr=False)
class Grouping(Result):
    """A group for each picture that could be read. The table has `path`, `group`, `distance`, `outlier` and `copy_of`.

    Attributes:
        model: The groups, to which further pictures can be assigned.
        sources: The pictures, each with its `name`.
        groups: Each picture's group, from 1, as integers of shape (pictures,).
        distance: From the middle of the picture's group, of shape (pictures,). 1 is usual.
        copies: Integers of shape (pictures,), which are equal for duplicates and near-copies.
        points: The first coordinates in which k-means saw the pictures, of shape (pictures, up to 64).
        k_scores: The silhouette and unexplained variance for each number of groups that was tried.
        reason: Why there are `k` groups.
        intake: The pictures that were skipped, and notes.
    """

    model: Groups
    sources: list[Source]
    groups: Integers
    distance: Floats
    copies: Integers
    points: Floats
    k_scores: list[KScore]
    reason: str
    intake: Intake

    @property
    def k(self) -> int:
        """The number of groups."""
        return len(self.model.centers)

    @property
    def outlier(self) -> Mask:
        """Whether each picture lies unusually far from its group, as bool of shape (pictures,)."""
        return self.distance > self.model.outlier_threshold

    @cached_property
    def original(self) -> Integers:
        """For each picture, the first of those that it is a copy of, or else itself."""
        return np.asarray(np.unique(self.copies, return_index=True)[1][self.copies])

    @cached_property
    def table(self) -> Table:
        names = [source.name for source in self.sources]
        return Table(
            path=names,
            group=self.groups,
            distance=self.distance,
            outlier=self.outlier,
            copy_of=[
                None if first == own else names[first] for own, first in enumerate(self.original.tolist())
            ],
        )

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Assignments:
        """Assign further pictures to these groups.

        Args:
            images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
            value_range: Black and white in pictures deeper than 8 bits.
            bands: The bands to read, if not those that the model remembers: numbers from 1, ranges or names.
            workers: How many pictures to work on at once. By default, one for each core.
            executor: Runs the work in place of mottle's own threads.

        Returns:
            The `Assignments`, with a row for each usable picture.
        """
        return self.model.predict(
            images, value_range=value_range, bands=bands, workers=workers, executor=executor
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Save the groups as a model, which `mottle.load` opens.

        Args:
            path: The model file. It replaces only another model of its kind.
        """
        self.model.save(path)

    def copy_to(self, folder: str | PathLike[str]) -> list[Path]:
        """Copy each file into its group's folder.

        Args:
            folder: Where to make `group-1`, `group-2` and so on. Nothing is moved, changed or overwritten.

        Returns:
            The path of each picture's copy.
        """
        return sort_into(Path(folder), self.sources, self.groups, link=False)

    def link_to(self, folder: str | PathLike[str]) -> list[Path]:
        """Put a symbolic link to each file in its group's folder.

        Args:
            folder: Where to make `group-1`, `group-2` and so on. Nothing is moved, changed or overwritten.

        Returns:
            The path of each picture's link.
        """
        return sort_into(Path(folder), self.sources, self.groups, link=True)

    @property
    def _headline(self) -> str:
        return f"{counted(len(self), 'picture')} in {counted(self.k, 'group')}"

    def summary(self) -> dict[str, Any]:
        return {
            "k": self.k,
            "reason": self.reason,
            "pictures": len(self.sources),
            "sizes": np.bincount(self.groups, minlength=self.k + 1)[1:].tolist(),
            "outliers": int(self.outlier.sum()),
            "copies": len(self.copies) - len(np.unique(self.copies)),
            "features": self.model.features,
            "tried": [asdict(score) for score in self.k_scores],
            **super().summary(),
        }


@serial_blas()
def group(
    images: Input,
    k: int | None = None,
    *,
    features: FeatureSpec = "auto",
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Grouping:
    """Sort pictures into groups without labels, by k-means.

    Args:
        images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
        k: How many groups to make. By default it is chosen by silhouette.
        features: A spec, a function of a picture, or a list of those. `auto` is texture and colour, under a
            diffusion map.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        A `Grouping`, with a row for each usable picture. Groups are numbered from 1, largest first.

    Raises:
        DataError: If there are fewer than `k` distinct pictures.

    Examples:
        >>> pictures = [np.full((8, 8), level, np.uint8) for level in (10, 20, 30, 200, 210)]
        >>> group(pictures, features="mean-rgb")["group"].tolist()
        [1, 1, 1, 2, 2]
    """
    if k is not None:
        k = require_whole("k", k, 1, GROUPS)
    auto = is_auto(features)
    features = DEFAULT_FEATURES if auto else features
    pool, listing = Pool(workers, executor), cache(partial(collect, images))
    blocks = with_equal_weights(blocks_of(features, listing, bands))
    recipe = Recipe.of(
        [block.with_postprocess(weight=block.postprocess.weight or 1.0) for block in blocks],
        value_range,
        bands,
    )
    collection = listing()
    count = max(k or 1, min(_FITTED_PICTURES, _FITTED_BYTES // (4 * recipe.length)))
    sample, whole = read_sample(collection, recipe, pool, count, fingerprints=True)
    model, k_scores, reason = _fit(sample, k, features_title(features), auto)

    def assign(rows: Floats) -> tuple[Array, ...]:
        points, index, distance = model._assign(rows)
        return points[:, :_MAPPED_COORDINATES].copy(), index, distance

    extraction = sample if whole else Extraction(collection.sources, model.recipe, pool, fingerprints=True)
    del sample
    (points, index, distance), intake = predict_in_batches(collection, extraction, assign)
    copies = copy_sets(extraction.fingerprints, extraction.digests, pool.local)
    return Grouping(model, extraction.sources, index + 1, distance, copies, points, k_scores, reason, intake)


def _fit(sample: Extraction, k: int | None, features: str, diffuse: bool) -> tuple[Groups, list[KScore], str]:
    """The model, the score of each number of groups that was tried, and the reason for the one chosen."""
    # Copies would be one another's only neighbours, and would weigh more than their share.
    distinct = np.unique(factorize(hash(row.tobytes()) for row in sample.rows), return_index=True)[1]
    if k and k > len(distinct):
        there = counted(len(distinct), "picture" if len(distinct) == len(sample.rows) else "distinct picture")
        raise DataError(f"cannot make {k:,} groups of {there}: lower k, or leave it out")
    encoder = Encoder.fit(sample.recipe, sample.rows, using=distinct)
    encoded = encoder.apply(sample.rows, distinct)
    manifold = DiffusionEmbedding.fit(encoded, k or 1) if diffuse else None
    points = manifold.diffused if manifold else encoded
    # Diffusion makes a tight knot of any few neighbours, which a silhouette would take for a group.
    k_scores = score_k_values(points, k, least_size=manifold.neighbors + 1 if manifold else 2)
    k, reason = (k, "the number asked for") if k else choose_k(k_scores)
    centers = kmeans(points, k, starts=10)
    sizes = np.bincount(nearest_centers(points, centers)[0], minlength=k)
    centers = centers[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    index, squares = nearest_centers(points, centers)
    means = np.array([encoded[index == each].mean(axis=0) for each in range(len(centers))])
    distances = np.linalg.norm(encoded - means[index], axis=1)
    floor = 0.5 * np.median(distances) + 1e-3
    radii = np.array(
        [max(np.median(distances[index == each]), floor) for each in range(len(centers))], np.float32
    )
    variance = float(squares.mean()) + 1e-6
    threshold = _tukey_fence(distances / radii[index])
    model = Groups(
        sample.recipe,
        features,
        encoder,
        manifold,
        centers,
        variance,
        means,
        radii,
        threshold,
        sample.median_shape,
        sample.microns_per_pixel,
    )
    return model, k_scores, reason


def _tukey_fence(distances: Floats) -> float:
    """The upper quartile plus 1.5 interquartile ranges, and at least 1.5 radii."""
    low, high = np.quantile(distances, [0.25, 0.75])
    return float(max(high + 1.5 * (high - low), 1.5))

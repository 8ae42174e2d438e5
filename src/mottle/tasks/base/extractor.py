"""Features as a matrix, for use outside mottle."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.tags import stored
from mottle.features.depth import RangeNeededError
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extracted, extract_alike, extract_all, extract_batches, surveyed
from mottle.features.recipe import Recipe
from mottle.images.gathering import refuse_banded
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Skipped, Source
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.learning.stages import SEED, Scaling, SquareRoot, Stage
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.reading import Intake, account, refuse_skipped


@stored("extractor")
@dataclass(frozen=True, eq=False, repr=False)
class Extractor(Model):
    """A recipe with its fitted steps."""

    kind: ClassVar[ModelKind] = "extractor"

    recipe: Recipe
    encoder: Encoder

    @classmethod
    @serial_blas()
    def fit(cls, images: Input, recipe: Recipe, pool: Pool) -> tuple["Extractor", Floats]:
        """The extractor fitted to some pictures, and their features."""
        rows, recipe = _every_row(images, recipe, pool)
        encoder = Encoder.fit(recipe, rows)
        return cls(recipe, encoder), encoder.apply(rows)

    @serial_blas()
    def transform(self, images: Input, pool: Pool) -> Floats:
        return self.encoder.apply(_every_row(images, self.recipe, pool)[0])

    def names(self) -> list[str]:
        return self.encoder.names(self.recipe.blocks)

    def info(self) -> dict[str, Any]:
        return {"kind": self.kind, "features": str(self.recipe), "recipe": self.recipe.spec}

    def check(self) -> None:
        self.encoder.apply(np.zeros((1, self.recipe.length), np.float32))


def _every_row(images: Any, recipe: Recipe, pool: Pool) -> tuple[Floats, Recipe]:
    if pool.executor is None and _alike(images):
        return extract_alike(images, recipe, pool), recipe.settled()
    collection = collect(images)
    extracted = extract_all(collection.sources, recipe, pool)
    refuse_skipped(collection.skipped + extracted.skipped)
    return extracted.rows, extracted.recipe


def _alike(images: Any) -> bool:
    """Whether these are plainly 8-bit grey or RGB arrays of one shape."""
    if type(images) is np.ndarray and images.ndim > 2 and images.size and images.shape[2] > 4:
        refuse_banded([images])
        forms = {(images.shape[1:], images.dtype)}
    elif isinstance(images, list | tuple) and all(type(image) is np.ndarray for image in images):
        forms = {(image.shape, image.dtype) for image in images}
    else:
        return False
    return len(forms) == 1 and all(
        dtype == np.uint8 and len(shape) > 1 and shape[2:] in ((), (3,)) and all(shape)
        for shape, dtype in forms
    )


# MERGED From pictures to the rows of a feature file, whether those are then saved or searched.

T = TypeVar("T")
DEFAULT_FEATURES = "patterns+gradients+colors"
_FITTED_PICTURES = 10_000
_FITTED_BYTES = 2**29


class Encoded:
    """One pass over a collection: the usable pictures and their rows, a few at a time."""

    def __init__(self, collection: Collection, extractor: Extractor, batches: Iterable[Extracted]) -> None:
        self.extractor = extractor
        self.sources: list[Source] = []
        self._collection = collection
        self._batches = batches
        self._skipped: list[Skipped] = []

    def __iter__(self) -> Iterator[tuple[list[Source], Floats]]:
        for batch in self._batches:
            self._skipped += batch.skipped
            self.sources += batch.sources
            if batch.sources:
                yield batch.sources, encode(self.extractor.encoder, batch.rows)

    def intake(self) -> Intake:
        """After the pass: name what was skipped, and stop if that was everything."""
        return account(self._collection, self._skipped, len(self.sources))


def fit_and_use(collection: Collection, recipe: Recipe, pool: Pool, use: Callable[[Encoded], T]) -> T:
    """Fit a recipe to a collection and hand over its rows; afresh if deep pictures turn out to need a survey."""
    try:
        return use(_fitted(collection, recipe, pool))
    except RangeNeededError:
        return use(_fitted(collection, surveyed(collection.sources, recipe, pool), pool))


def encode(encoder: Encoder, rows: Floats) -> Floats:
    """Encoded rows, each the same to the last bit whichever others come with it."""
    if all(isinstance(stage, Scaling | SquareRoot) for stages in encoder.stages for stage in stages):
        return encoder.apply(rows)
    with serial_blas():  # A matrix product rounds by its shape and by its number of threads.
        return np.concatenate([encoder.apply(row[None]) for row in rows])


def _fitted(collection: Collection, recipe: Recipe, pool: Pool) -> Encoded:
    sources = collection.sources
    batches: Iterable[Extracted] = extract_batches(sources, recipe, pool)
    rows = np.empty((0, recipe.length), np.float32)
    if recipe.learns:
        count = min(_FITTED_PICTURES, _FITTED_BYTES // (4 * recipe.length))
        picked = np.sort(np.random.default_rng(SEED).permutation(len(sources))[:count])
        sample = extract_all([sources[index] for index in picked], recipe, pool)
        if not sample.sources:
            account(collection, sample.skipped, 0)
        rows = sample.rows
        if len(picked) == len(sources):
            recipe, batches = sample.recipe, [sample]
    encoder = Encoder.fit(recipe, rows)
    stages = tuple(tuple(map(_never_blind, block)) for block in encoder.stages)
    return Encoded(collection, Extractor(recipe.settled(), replace(encoder, stages=stages)), batches)


def _never_blind(stage: Stage) -> Stage:
    """A block that is the same in all pictures gets a factor of 0, which would put any query at distance 0."""
    if isinstance(stage, Scaling) and not stage.factor.any():
        return replace(stage, factor=np.ones_like(stage.factor))
    return stage

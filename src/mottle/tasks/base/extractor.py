"""A recipe with its fitted steps, and the rows that it gives for a collection."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from mottle._core.arrays import Floats, Range
from mottle._core.tags import stored
from mottle.features.depth import RangeNeededError
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction, extract_all, extract_stack, with_learnt_ranges
from mottle.features.functions import FeatureSpec, blocks_of
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, are_band_pictures
from mottle.io.feature_files import FeatureFile
from mottle.io.model_file import Model, read_model
from mottle.io.outputs import ModelKind
from mottle.learning.batches import equal_batches
from mottle.learning.transforms import Scaling, SquareRoot, Transformer
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import MODEL_CLASSES, load_as
from mottle.tasks.base.reading import read_sample, refuse_skipped

T = TypeVar("T")
_FITTED_PICTURES = 10_000
_FITTED_BYTES = 2**29


@stored("extractor")
@dataclass(frozen=True, eq=False, repr=False)
class Extractor(Model):
    """Features with their fitted steps: the model inside a file from `mottle.save_features`.

    Attributes:
        recipe: The fixed steps from a picture to its row.
        encoder: The steps that were fitted to the pictures, such as `standardize`.
    """

    kind: ClassVar[ModelKind] = "extractor"

    recipe: Recipe
    encoder: Encoder

    @classmethod
    @serial_blas()
    def fit(
        cls,
        images: Input,
        features: FeatureSpec,
        value_range: Range | None,
        pool: Pool,
        bands: BandList | None = None,
    ) -> tuple["Extractor", Floats]:
        """The extractor fitted to some pictures, and their features."""
        if isinstance(features, str):
            recipe = Recipe.of(features, value_range, bands)
        else:
            images = collection = collect(images)
            recipe = Recipe.of(blocks_of(features, lambda: collection, bands), value_range, bands)
        rows, recipe = _every_row(images, recipe, pool)
        encoder = Encoder.fit(recipe, rows)
        return cls(recipe, encoder), encoder.apply(rows, overwrite=True)

    @classmethod
    def unfitted(cls, recipe: Recipe) -> "Extractor":
        """The extractor of a recipe that learns nothing."""
        return cls(recipe.with_default_range(), Encoder.fit(recipe, np.empty((0, recipe.length), np.float32)))

    @classmethod
    def of_file(cls, file: FeatureFile) -> "Extractor | None":
        """The extractor that made a feature file's rows, if the file says."""
        if file.model is None:
            return None
        return load_as(cls, read_model(io.BytesIO(file.model), file.path, MODEL_CLASSES))

    def encode(self, rows: Floats) -> Floats:
        """Encoded rows, each the same to the last bit whichever others come with it."""
        if all(isinstance(stage, Scaling | SquareRoot) for stages in self.encoder.stages for stage in stages):
            return self.encoder.apply(rows)
        with serial_blas():  # A matrix product rounds by its shape and by its number of threads.
            return np.concatenate([self.encoder.apply(row) for row in equal_batches([rows], 1)])

    @serial_blas()
    def transform(self, images: Input, pool: Pool) -> Floats:
        """Describe further pictures with the fitted steps.

        Args:
            images: Pictures, in any form that `mottle.extract` takes.
            pool: The `mottle.parallel.Pool` that reads them.

        Returns:
            float32 of shape (pictures, features).
        """
        return self.encoder.apply(_every_row(images, self.recipe, pool)[0], overwrite=True)

    def names(self) -> list[str]:
        """Return a distinct name for each column of features."""
        return self.encoder.names(self.recipe)

    def info(self) -> dict[str, Any]:
        bands = {"bands": ", ".join(names)} if (names := self.recipe.depth.bands.names) else {}
        return {"kind": self.kind, "features": str(self.recipe), **bands, "recipe": self.recipe.spec}

    def check(self) -> None:
        self.encoder.apply(np.zeros((1, self.recipe.length), np.float32))


def _every_row(images: Any, recipe: Recipe, pool: Pool) -> tuple[Floats, Recipe]:
    """A row for every picture, or `PictureError`; and the recipe with any range that was learnt."""
    choice = recipe.depth.bands
    if pool.executor is None and not (choice.chosen or choice.names) and _is_uint8_stack(images):
        return extract_stack(images, recipe, pool), recipe.with_default_range()
    collection = collect(images)
    extraction = extract_all(collection.sources, recipe, pool)
    refuse_skipped(collection.skipped + extraction.skipped)
    return extraction.rows, extraction.recipe


def _is_uint8_stack(images: Any) -> bool:
    """Whether these are plainly 8-bit grey or RGB arrays of one shape."""
    if type(images) is np.ndarray and images.ndim > 2 and images.size and images.shape[2] > 4:
        if are_band_pictures([images]):
            return False
        forms = {(images.shape[1:], images.dtype)}
    elif isinstance(images, list | tuple) and all(type(image) is np.ndarray for image in images):
        forms = {(image.shape, image.dtype) for image in images}
    else:
        return False
    return len(forms) == 1 and all(
        dtype == np.uint8 and len(shape) > 1 and shape[2:] in ((), (3,)) and all(shape)
        for shape, dtype in forms
    )


def fit_and_stream(
    collection: Collection, recipe: Recipe, pool: Pool, use: Callable[[Extractor, Extraction], T]
) -> T:
    """Fit a recipe to a sample of a collection, and let ``use`` read all of it.

    If a deep picture turns up whose range is unknown, the ranges are learnt and ``use`` is called afresh.
    """

    def fit_and_use(recipe: Recipe) -> T:
        extraction = Extraction(collection.sources, recipe, pool)
        if not recipe.learns:
            return use(Extractor.unfitted(recipe), extraction)
        count = min(_FITTED_PICTURES, _FITTED_BYTES // (4 * recipe.length))
        sample, whole = read_sample(collection, recipe, pool, count)
        extraction = sample if whole else extraction
        encoder = Encoder.fit(sample.recipe, sample.rows)
        del sample
        stages = tuple(tuple(map(_without_zero_factor, block)) for block in encoder.stages)
        return use(
            Extractor(extraction.recipe.with_default_range(), replace(encoder, stages=stages)), extraction
        )

    try:
        return fit_and_use(recipe)
    except RangeNeededError:
        return fit_and_use(with_learnt_ranges(collection.sources, recipe, pool))


def _without_zero_factor(stage: Transformer) -> Transformer:
    """A block that is the same in all pictures gets a factor of 0, which would put any query at distance 0."""
    if isinstance(stage, Scaling) and not stage.factor.any():
        return replace(stage, factor=np.ones_like(stage.factor))
    return stage

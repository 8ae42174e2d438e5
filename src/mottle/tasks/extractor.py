"""Features as a matrix, for use outside mottle."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mottle._core.arrays import Floats, Range
from mottle._core.tags import stored
from mottle.features.encoder import Encoder
from mottle.features.extraction import extract_alike, extract_all
from mottle.features.recipe import Recipe
from mottle.images.gathering import refuse_banded
from mottle.images.inputs import Input, collect
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.parallel import Pool, serial_blas
from mottle.tasks.reading import refuse_skipped


def extract(
    images: Input,
    features: str = "multiscale-lbp",
    *,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Floats:
    """The features of some pictures, as float32 with a row for each, in order.

    Steps that learn, such as ``standardize``, are fitted to these pictures. A bare matrix cannot say that a
    row is missing, so an unusable picture raises `PictureError`.

    >>> extract([np.zeros((20, 30), np.uint8)] * 2, "lbp:points=4").tolist()
    [[0.0, 0.0, 0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]]
    """
    return Extractor.fit(images, Recipe.of(features, value_range), Pool(workers, executor))[1]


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

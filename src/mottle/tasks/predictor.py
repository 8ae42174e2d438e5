"""What the models that name whole pictures have in common."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Generic, TypeVar

import numpy as np

from mottle.arrays import Array, Floats, Mask, Range
from mottle.features.extraction import Extracted
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source
from mottle.parallel import Pool
from mottle.tasks.reading import answer_in_batches
from mottle.tasks.results import Intake, Result
from mottle.tasks.storage import Model

R = TypeVar("R", bound=Result)


class Predictor(Model, Generic[R]):
    """A model that gives each row of its recipe a probability for each of its classes."""

    recipe: Recipe

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> R:
        """A label, its probability and whether the picture is unfamiliar, for each picture that can be read."""
        return self._predict(collect(images), self.recipe.with_range(value_range), Pool(workers, executor))

    @abstractmethod
    def answer(self, rows: Floats) -> tuple[Floats, Mask]:
        """Class probabilities and unfamiliarity for rows of the recipe."""

    @abstractmethod
    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> R:
        """``recipe`` is the model's, with the caller's range."""


def answer_all(
    collection: Collection,
    recipe: Recipe,
    pool: Pool,
    answer: Callable[[Extracted], tuple[Array, ...]],
    *,
    fingerprints: bool = False,
) -> tuple[list[Source], list[Array], Intake]:
    """The usable pictures, and each array that ``answer`` gives for a batch, joined over the batches."""
    sources, answers, intake = answer_in_batches(collection, recipe, pool, answer, fingerprints=fingerprints)
    return sources, [np.concatenate(parts) for parts in zip(*answers, strict=True)], intake

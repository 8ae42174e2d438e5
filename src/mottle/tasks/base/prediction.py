"""What the models that name whole pictures have in common."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.forking import cached_property
from mottle.descriptors.pixel_values import Pixels
from mottle.features.extraction import Transform, extract_batches
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Skipped, Source
from mottle.io.model_file import Model
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.reading import Intake, account
from mottle.tasks.base.results import Result, Table

if TYPE_CHECKING:
    from mottle.images.inputs import Input


R = TypeVar("R", bound=Result)
_UNRECOGNIZABLE_SIDE = 8
_RUN_ROWS = 48
_RUN_VALUES = 2**21


class Predictor(Model, Generic[R]):
    """A model that gives each row of its recipe a probability for each of its classes."""

    recipe: Recipe

    def holdings(self, usual: str) -> str:
        """What the file keeps of the user's pictures, for `info`."""
        sizes = [
            block.resize.fixed_shape or (0, 0)
            for block in self.recipe.blocks
            if isinstance(block.descriptor, Pixels)
        ]
        height, width = max(sizes, default=(0, 0))
        if max(height, width) <= _UNRECOGNIZABLE_SIDE:
            return usual
        return f"{usual}. These features are pixels, so its rows are the pictures themselves, at {width}×{height}"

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


class Answered(NamedTuple):
    """The usable pictures, and arrays with a place for each."""

    sources: list[Source]
    answers: list[Array]
    digests: Array
    fingerprints: Array | None
    intake: Intake


@serial_blas()
def answer_all(
    collection: Collection,
    recipe: Recipe,
    pool: Pool,
    answer: Callable[[Floats], tuple[Array, ...]],
    *,
    fingerprints: bool = False,
    shapes: bool = False,
    transform: Transform | None = None,
) -> Answered:
    """What ``answer`` gives for every picture's row, without ever holding all the rows.

    It always gets the same number of rows. A matrix product rounds by its shape, so otherwise the last digits
    of a picture's answer would depend on how the workers happened to divide the pictures.

    With ``shapes``, the pictures' heights and widths follow as one more answer.
    """
    size = min(_RUN_ROWS, _RUN_VALUES // recipe.length + 1)
    waiting = np.empty((0, recipe.length), np.float32)
    answers: list[tuple[Array, ...]] = []
    sources: list[Source] = []
    skipped: list[Skipped] = []
    digests: list[Array] = []
    sizes: list[Array] = []
    prints: list[Array] = []
    for batch in extract_batches(
        collection.sources, recipe.settled(), pool, fingerprints=fingerprints, transform=transform
    ):
        sources += batch.sources
        skipped += batch.skipped
        digests.append(batch.digests)
        sizes.append(batch.shapes)
        if batch.fingerprints is not None:
            prints.append(batch.fingerprints)
        rows = np.concatenate([waiting, batch.rows])
        answers.extend(answer(rows[end - size : end]) for end in range(size, len(rows) + 1, size))
        waiting = rows[len(rows) // size * size :]
    intake = account(collection, skipped, len(sources))
    if len(waiting):
        answers.append(answer(np.resize(waiting, (size, recipe.length))))
    joined = [np.concatenate(parts)[: len(sources)] for parts in zip(*answers, strict=True)]
    joined += [np.concatenate(sizes)] if shapes else []
    return Answered(
        sources, joined, np.concatenate(digests), np.concatenate(prints) if fingerprints else None, intake
    )


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Result):
    """A class for each picture that could be read."""

    sources: list[Source]
    classes: tuple[str, ...]
    probabilities: Floats
    """Shape (pictures, classes)."""

    unfamiliar: Mask
    recipe: Recipe
    intake: Intake

    @cached_property
    def predicted(self) -> Integers:
        """Each picture's index into `classes`."""
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def probability(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @cached_property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.predicted]

    @cached_property
    def table(self) -> Table:
        return Table(
            path=[source.name for source in self.sources],
            label=self.labels,
            probability=self.probability,
            unfamiliar=self.unfamiliar,
        )

    def subset(self, keep: Mask) -> "Predictions":
        sources = list(compress(self.sources, keep))
        return replace(
            self, sources=sources, probabilities=self.probabilities[keep], unfamiliar=self.unfamiliar[keep]
        )

    def summary(self) -> dict[str, Any]:
        counts = np.bincount(self.predicted, minlength=len(self.classes)).tolist()
        return {
            "pictures": len(self.sources),
            "counts": dict(zip(self.classes, counts, strict=True)),
            "unfamiliar": int(self.unfamiliar.sum()),
            **super().summary(),
        }

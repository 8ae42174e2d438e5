"""Opening a model of any kind, and what the models that name whole pictures have in common."""

import os
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.display import counted
from mottle._core.threads import cached_property
from mottle.descriptors.pixel_values import Pixels
from mottle.errors import ModelFileError
from mottle.features.extraction import Extraction
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source
from mottle.io.model_file import Model, read_model
from mottle.io.outputs import replacing
from mottle.io.tables import read_header, write_csv
from mottle.learning.batches import equal_batches
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.reading import Intake, report_intake
from mottle.tasks.base.results import Result, Table

M = TypeVar("M", bound=Model)
R = TypeVar("R", bound=Result)

_UNRECOGNIZABLE_SIDE = 8
_BATCH_ROWS = 48
_BATCH_VALUES = 2**21
_CLASS_COLUMN = "probability_"


class Predictor(Model, Generic[R]):
    """A model that gives each row of its recipe a probability for each of its classes."""

    recipe: Recipe
    features: str
    picture_shape: tuple[int, int]
    """The median height and width of the pictures that it was made from."""

    microns_per_pixel: float | None
    """The scale that those pictures state, if they agree on one."""

    if TYPE_CHECKING:  # A field in some subclasses, and a property in others.

        @property
        def classes(self) -> tuple[str, ...]: ...

    def describe_contents(self, usual: str) -> str:
        """What the file keeps of the user's pictures, for `info`: `usual`, and a warning if its features are pixels."""
        sizes = [
            block.resize.fixed_shape or (0, 0)
            for block in self.recipe.blocks
            if isinstance(block.descriptor, Pixels)
        ]
        height, width = max(sizes, default=(0, 0))
        if max(height, width) <= _UNRECOGNIZABLE_SIDE:
            return usual
        return f"{usual}. These features are pixels, so its rows are the pictures themselves, at {width}×{height}"

    def describe_pictures(self) -> dict[str, Any]:
        """For `info`: the bands and the scale of the pictures that it was made from, where they have any."""
        facts = {
            "bands": ", ".join(self.recipe.depth.bands.names),
            "microns_per_pixel": self.microns_per_pixel,
        }
        return {key: value for key, value in facts.items() if value}

    def opened_from(self, file: Path) -> Self:
        """This model, with any paths that it stores relative to its file made absolute."""
        return self

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> R:
        """Label some pictures.

        Args:
            images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
            value_range: Black and white in pictures deeper than 8 bits.
            bands: The bands to read, if not those that the model remembers: numbers from 1, ranges or names.
            workers: How many pictures to work on at once. By default, one for each core.
            executor: Runs the work in place of mottle's own threads.

        Returns:
            `Predictions` or a subclass, with each usable picture's label, its probability and whether it is unfamiliar.
        """
        recipe = self.recipe.with_range(value_range).with_bands(bands).with_default_range()
        return self._predict(collect(images), recipe, Pool(workers, executor))

    @abstractmethod
    def predict_rows(self, rows: Floats) -> tuple[Floats, Mask]:
        """For rows of the recipe: probabilities of shape (rows, classes), and whether each row is unfamiliar."""

    def decide(self, probabilities: Floats) -> Integers:
        """Each row's index into `classes`."""
        return np.asarray(probabilities.argmax(axis=1))

    @abstractmethod
    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> R:
        """``recipe`` is the model's, with the caller's range."""


@serial_blas()
def predict_in_batches(
    collection: Collection,
    extraction: Extraction,
    answer: Callable[[Floats], tuple[Array, ...]],
    *,
    pad: bool = True,
    is_thread_safe: bool = True,
) -> tuple[list[Array], Intake]:
    """What ``answer`` gives for the row of every usable picture, without ever holding all the rows.

    It always gets the same number of rows, so that an answer does not depend on how the workers divided the pictures.
    Without ``pad``, a few pictures are not made up to that number, so their answers may differ in the fifth digit.
    Several threads call it at once, if it ``is_thread_safe``.
    """
    size = min(_BATCH_ROWS, _BATCH_VALUES // extraction.recipe.length + 1)
    size = size if pad else min(size, len(collection.sources) or 1)
    pool = extraction.pool.local if is_thread_safe and len(collection.sources) > 2 * size else Pool(1)
    answers = list(pool.map(answer, equal_batches((rows for _, rows in extraction), size)))
    used = len(extraction.sources)
    intake = report_intake(collection, extraction.skipped, used)
    return [np.concatenate(parts)[:used] for parts in zip(*answers, strict=True)], intake


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Result):
    """A class for each picture that could be read. The table has `path`, `label`, `probability` and `unfamiliar`.

    Attributes:
        sources: The pictures, each with its `name`.
        classes: The model's labels.
        probabilities: Shape (pictures, classes). Each row sums to 1.
        unfamiliar: Bool of shape (pictures,): whether a picture is unlike all that the model was made from.
        recipe: How the pictures were read and described.
        intake: The pictures that were skipped, and notes.
    """

    sources: list[Source]
    classes: tuple[str, ...]
    probabilities: Floats
    unfamiliar: Mask
    recipe: Recipe
    intake: Intake
    _decided: Integers | None = field(default=None, kw_only=True)
    """Each picture's class, where a threshold chose it."""

    predictor: Predictor[Any] | None = field(default=None, kw_only=True)
    """The classifier that answered, if one did and not those of several folds."""

    @cached_property
    def predicted(self) -> Integers:
        """Each picture's index into `classes`."""
        return np.asarray(self.probabilities.argmax(axis=1)) if self._decided is None else self._decided

    @cached_property
    def probability(self) -> Floats:
        """The probability of each picture's label, of shape (pictures,)."""
        return np.asarray(self.probabilities[np.arange(len(self.predicted)), self.predicted])

    @cached_property
    def labels(self) -> list[str]:
        """Each picture's label: the most probable, unless the model has a threshold for recall."""
        return [self.classes[index] for index in self.predicted]

    @cached_property
    def table(self) -> Table:
        return Table(
            path=[source.name for source in self.sources],
            label=self.labels,
            probability=self.probability,
            unfamiliar=self.unfamiliar,
        )

    @property
    def _headline(self) -> str:
        return f"{counted(len(self), 'picture')}, {int(self.unfamiliar.sum()):,} unfamiliar"

    def subset(self, keep: Mask) -> "Predictions":
        """Choose some of the pictures.

        Args:
            keep: Bool of shape (pictures,).

        Returns:
            A result of the same class, with the pictures for which `keep` is true.
        """
        sources = list(compress(self.sources, keep))
        return replace(
            self,
            sources=sources,
            probabilities=self.probabilities[keep],
            unfamiliar=self.unfamiliar[keep],
            _decided=self.predicted[keep],
        )

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Save the table, with a further column `probability_LABEL` for each class.

        Args:
            path: Where to write. An existing file is replaced only if it is such a table, of whatever classes.
        """
        own = list(self.table.columns)
        columns = [*own, *(_CLASS_COLUMN + label for label in self.classes)]
        earlier = read_header(Path(path)) if os.path.isfile(path) else []  # noqa: PTH113 - never raises
        is_alike = [name for name in earlier if not name.startswith(_CLASS_COLUMN)] == own
        rows = ((*row, *each.tolist()) for row, each in zip(self.table, self.probabilities, strict=True))
        with (
            replacing(path, "table", columns=earlier if is_alike else columns) as temporary,
            temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
        ):
            write_csv(stream, columns, rows, escape=True)

    def summary(self) -> dict[str, Any]:
        counts = np.bincount(self.predicted, minlength=len(self.classes)).tolist()
        return {
            "pictures": len(self.sources),
            "counts": dict(zip(self.classes, counts, strict=True)),
            "unfamiliar": int(self.unfamiliar.sum()),
            **super().summary(),
        }


MODEL_CLASSES = {
    "classifier": "mottle.tasks.classify.classifier:Classifier",
    "references": "mottle.tasks.match.references:References",
    "groups": "mottle.tasks.group.grouping:Groups",
    "faces": "mottle.tasks.faces.recognition:Gallery",
    "segmentation": "mottle.tasks.map.region_models:RegionModel",
    "defects": "mottle.tasks.defects.detector:Detector",
    "extractor": "mottle.tasks.base.extractor:Extractor",
}
"""The class of each kind of model. They go by name, so that opening a model imports only its own task."""


def load(path: str | PathLike[str]) -> Any:
    """Open a model of any kind that mottle saved. Nothing in the file is run.

    Args:
        path: The model file, from this release or an earlier one.

    Returns:
        A `Classifier`, `References`, `Groups`, `Gallery`, `Detector`, `Extractor`, or else `Segmentation` or
        `TaughtModel`, as its `kind` says.

    Raises:
        ModelFileError: If the file is missing, damaged or too new, or needs a descriptor that is not installed.
    """
    file = Path(path)
    try:
        stream = file.open("rb")
    except OSError as error:
        raise ModelFileError(f"cannot open the model {file}: {error.strerror}") from None
    with stream:
        model = read_model(stream, file, MODEL_CLASSES)
    return model.opened_from(file) if isinstance(model, Predictor) else model


def load_as(kind: type[M], model: "Model | str | PathLike[str]") -> M:
    """A model, or the one in a file, which must be of a given kind."""
    loaded = model if isinstance(model, Model) else load(model)
    if not isinstance(loaded, kind):
        raise ModelFileError(f"{model} is a model of the kind {loaded.kind!r}, and this needs {kind.kind!r}")
    return loaded

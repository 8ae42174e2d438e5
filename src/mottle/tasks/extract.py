"""Streaming the features of many pictures to a file."""

from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats, Range
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.io.feature_reader import saved_columns
from mottle.io.feature_writer import Batches, writer_for
from mottle.io.outputs import refuse_inputs, replacing
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.extractor import DEFAULT_FEATURES, Encoded, Extractor, fit_and_use
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table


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


@dataclass(frozen=True, eq=False, repr=False)
class SavedFeatures(Result):
    """What went into a file of features."""

    paths: list[str]
    names: list[str]
    intake: Intake

    @property
    def table(self) -> Table:
        return Table(path=self.paths, row=np.arange(len(self.paths)))

    def summary(self) -> dict[str, Any]:
        return {"pictures": len(self.paths), "length": len(self.names), **super().summary()}


@serial_blas()
def save_features(
    images: Input,
    path: str | PathLike[str],
    features: str = DEFAULT_FEATURES,
    *,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> SavedFeatures:
    """Write a row for each usable picture to an ``.npz``, ``.csv`` or ``.parquet`` file, a few at a time.

    Steps that learn are fitted to these pictures, or to a seeded sample if there are very many. `similar`
    takes the file in place of the pictures.
    """
    target = Path(path)
    refuse_inputs(target, images if isinstance(images, list | tuple) else [images])
    recipe, pool, write = Recipe.of(features, value_range), Pool(workers, executor), writer_for(target)

    def save(encoded: Encoded) -> SavedFeatures:
        def batches() -> Batches:
            yield from encoded
            intakes.append(encoded.intake())  # With nothing usable, this stops the writer before it finishes.

        names = encoded.extractor.names()
        intakes: list[Intake] = []
        output = replacing(target, "features", columns=saved_columns(target) or ["path", *names])
        write(output, target, encoded.extractor, batches())
        return SavedFeatures([source.name for source in encoded.sources], names, intakes[0])

    return fit_and_use(collect(images), recipe, pool, save)

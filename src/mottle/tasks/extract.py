"""Streaming the features of many pictures to a file."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats, Range
from mottle._core.progress import counted
from mottle.errors import ModelFileError, OutputError
from mottle.features.extraction import Extraction
from mottle.features.functions import (
    FeatureSpec,
    blocks_of,
)
from mottle.features.presets import DEFAULT_FEATURES
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.io.feature_files import FeatureFile, require_known_suffix, write_features
from mottle.io.outputs import refuse_inputs
from mottle.io.tables import read_header
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.extractor import Extractor, fit_and_stream
from mottle.tasks.base.reading import Intake, account
from mottle.tasks.base.results import Result, Table


def extract(
    images: Input,
    features: FeatureSpec = "multiscale-lbp",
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
    return Extractor.fit(images, features, value_range, Pool(workers, executor))[1]


@dataclass(frozen=True, eq=False, repr=False)
class SavedFeatures(Result):
    """What went into a file of features."""

    paths: list[str]
    names: list[str]
    intake: Intake

    @property
    def table(self) -> Table:
        return Table(path=self.paths, row=np.arange(len(self.paths)))

    @property
    def _headline(self) -> str:
        return f"{counted(len(self), 'row')} of {counted(len(self.names), 'value')}"

    def summary(self) -> dict[str, Any]:
        return {"pictures": len(self.paths), "length": len(self.names), **super().summary()}


@serial_blas()
def save_features(
    images: Input,
    path: str | PathLike[str],
    features: FeatureSpec = DEFAULT_FEATURES,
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
    require_known_suffix(target)
    pool, listing = Pool(workers, executor), cache(partial(collect, images))
    recipe = Recipe.of(blocks_of(features, listing), value_range)
    if recipe.why_not_storable:
        raise OutputError(f"{recipe.why_not_storable}. For the rows alone, use mottle.extract")
    collection = listing()

    def save(extractor: Extractor, extraction: Extraction) -> SavedFeatures:
        def batches() -> Iterator[tuple[list[str], list[Any], Floats]]:
            for sources, rows in extraction:
                yield [each.name for each in sources], [each.box for each in sources], extractor.encode(rows)
            if not extraction.sources:  # This raises, so the file is not made.
                account(collection, extraction.skipped, 0)

        names = extractor.names()
        write_features(
            target, extractor.to_bytes(), names, batches(), _own_header(target) or ["path", *names]
        )
        intake = account(collection, extraction.skipped, len(extraction.sources))
        return SavedFeatures([source.name for source in extraction.sources], names, intake)

    return fit_and_stream(collection, recipe, pool, save)


def _own_header(path: Path) -> list[str] | None:
    """The header that an earlier CSV of features has, according to its companion."""
    with suppress(ModelFileError):
        earlier = Extractor.of_file(FeatureFile.open(path)) if path.suffix.lower() == ".csv" else None
        if earlier and read_header(path) == ["path", *earlier.names()]:
            return read_header(path)
    return None

"""Streaming the features of many pictures to a file."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle.arrays import Floats
from mottle.features.depth import Range, RangeNeededError
from mottle.features.encoder import Encoder
from mottle.features.extraction import extract_all, extract_batches, surveyed
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Skipped, Source
from mottle.learning.stages import SEED
from mottle.outputs import replacing
from mottle.parallel import Pool
from mottle.tasks.extractor import Extractor
from mottle.tasks.reading import account
from mottle.tasks.results import Intake, Result, Table
from mottle.tasks.stores.writers import Writer, writer_for

_FITTED_PICTURES = 10_000
_FITTED_BYTES = 2**29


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


def save_features(
    images: Input,
    path: str | PathLike[str],
    features: str = "multiscale-lbp",
    *,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> SavedFeatures:
    """Write a row for each usable picture to an ``.npz``, ``.csv`` or ``.parquet`` file, a few at a time.

    Steps that learn are fitted to these pictures, or to a seeded sample if there are very many.
    """
    recipe, pool, write = Recipe.of(features, value_range), Pool(workers, executor), writer_for(Path(path))
    collection = collect(images)
    try:
        return _save(collection, recipe, pool, Path(path), write)
    except RangeNeededError:
        return _save(collection, surveyed(collection.sources, recipe, pool), pool, Path(path), write)


def _save(collection: Collection, recipe: Recipe, pool: Pool, path: Path, write: Writer) -> SavedFeatures:
    extractor = Extractor(recipe, Encoder.fit(recipe, _sample_rows(collection, recipe, pool)))
    names = extractor.names()
    paths: list[str] = []
    skipped: list[Skipped] = []

    def batches() -> Iterator[tuple[list[Source], Floats]]:
        for batch in extract_batches(collection.sources, recipe, pool):
            skipped.extend(batch.skipped)
            paths.extend(source.name for source in batch.sources)
            if batch.sources:
                yield batch.sources, extractor.encoder.apply(batch.rows)

    with replacing(path, "features", columns=["path", *names]) as temporary:
        write(temporary, extractor, batches())
        return SavedFeatures(paths, names, account(collection, skipped, len(paths)))


def _sample_rows(collection: Collection, recipe: Recipe, pool: Pool) -> Floats:
    if not recipe.learns:
        return np.empty((0, recipe.length), np.float32)
    count = min(_FITTED_PICTURES, _FITTED_BYTES // (4 * recipe.length))
    picked = np.sort(np.random.default_rng(SEED).permutation(len(collection.sources))[:count])
    sample = extract_all([collection.sources[index] for index in picked], recipe, pool)
    if not sample.sources:
        account(collection, sample.skipped, 0)
    return sample.rows

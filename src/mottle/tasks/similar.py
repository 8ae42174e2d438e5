"""Finding the pictures that are nearest to a query, among pictures or in feature files."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Range
from mottle._core.forking import cached_property
from mottle.errors import DataError, ModelFileError, OptionError, unknown_name
from mottle.features.depth import RangeNeededError
from mottle.features.extraction import extract_all, extract_batches
from mottle.features.recipe import Recipe
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source
from mottle.io.feature_reader import Store, is_feature_file, open_store
from mottle.io.packing import pack
from mottle.learning.distances import Distance
from mottle.learning.neighbors import distances_to
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.extractor import DEFAULT_FEATURES, Encoded, Extractor, encode, fit_and_use
from mottle.tasks.base.reading import Intake, noted, refuse_skipped
from mottle.tasks.base.results import Result, Table

HISTOGRAM_FEATURES = "patterns:sqrt=false,weight=none+colors:sqrt=false,weight=none"
"""The default under every distance but the Euclidean, since those compare histograms."""


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors(Result):
    """The pictures nearest to a query, nearest first."""

    query: Source
    sources: list[Source]
    distances: Floats
    distance: Distance
    searched: int
    """How many pictures were compared with the query."""

    median: float
    """The median distance of all of them, which gives the others a scale."""

    recipe: Recipe
    intake: Intake

    @cached_property
    def table(self) -> Table:
        return Table(path=[source.name for source in self.sources], distance=self.distances)

    def summary(self) -> dict[str, Any]:
        return {
            "query": self.query.name,
            "searched": self.searched,
            "features": str(self.recipe),
            "distance": self.distance,
            "median_distance": self.median,
            "nearest": [row._asdict() for row in self],
            **super().summary(),
        }


@serial_blas()
def similar(
    image: Input,
    inputs: Input,
    *,
    top: int | None = 20,
    features: str | None = None,
    distance: Distance = "euclidean",
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Neighbors:
    """The ``top`` pictures nearest to ``image``, or with None all of them. Ties keep the order of ``inputs``.

    ``inputs`` may hold files from `save_features`, which bring their own features. Otherwise steps that learn
    are fitted to the pictures searched, never to the query.

    >>> grays = [np.full((8, 8, 3), level, np.uint8) for level in (0, 200, 90)]
    >>> [row.path for row in similar(grays[1], grays, features="mean-rgb")]
    ['#1', '#2', '#0']
    """
    if top is not None:
        top = require_whole("top", top, 1, 2**31)
    if distance not in get_args(Distance):
        raise unknown_name("distance", str(distance), get_args(Distance))
    pool = Pool(workers, executor)
    recipe = None if features is None else Recipe.of(features, value_range)
    query = _one_picture(image)
    parts = list(_parts(inputs, recipe))

    def search(extractor: Extractor, pieces: list[Store | Encoded]) -> Neighbors:
        return _search(query, extractor, pieces, distance, top)

    if stores := [part for part in parts if isinstance(part, Store)]:
        shared = _shared_extractor(stores)
        extractor = Extractor(shared.recipe.with_range(value_range), shared.encoder)
        return search(
            extractor,
            [
                part
                if isinstance(part, Store)
                else Encoded(part, extractor, extract_batches(part.sources, extractor.recipe, pool))
                for part in parts
            ],
        )
    recipe = recipe or Recipe.of(
        DEFAULT_FEATURES if distance == "euclidean" else HISTOGRAM_FEATURES, value_range
    )
    with suppress(RangeNeededError):  # A bad query should fail now, and not after the whole folder is read.
        refuse_skipped(next(extract_batches([query], recipe, Pool(1))).skipped)
    pictures = next(part for part in parts if isinstance(part, Collection))
    return fit_and_use(pictures, recipe, pool, lambda encoded: search(encoded.extractor, [encoded]))


def _one_picture(image: Input) -> Source:
    sources = collect(image).sources
    if len(sources) != 1:
        raise OptionError(f"the query is {len(sources):,} pictures: give one, and then those to search")
    return sources[0]


def _parts(inputs: Any, recipe: Recipe | None) -> Iterator[Store | Collection]:
    """Each feature file, and each run of other inputs, in the order given."""

    def stored(item: object) -> bool:
        return isinstance(item, str | os.PathLike) and is_feature_file(Path(os.path.expanduser(item)))  # noqa: PTH111

    items = list(inputs) if isinstance(inputs, list | tuple | Iterator) else [inputs]
    if not any(map(stored, items)):
        yield collect(items[0] if len(items) == 1 else items)
        return
    for are_stores, run in groupby(items, stored):
        if are_stores:
            yield from (open_store(Path(os.path.expanduser(item)), recipe) for item in run)  # noqa: PTH111
        else:
            yield collect(list(run))


def _shared_extractor(stores: list[Store]) -> Extractor:
    """The extractor of some feature files, whose rows compare only if it is the same in all."""

    def fitted(store: Store) -> object:
        arrays: dict[str, Array] = {}
        return pack(store.extractor.encoder, arrays), [array.tobytes() for array in arrays.values()]

    first = stores[0]
    for other in stores[1:]:
        if other.extractor.recipe != first.extractor.recipe:
            cause = "hold different features or ranges: make them with the same --features and --range"
        elif fitted(other) != fitted(first):
            cause = (
                "were each fitted to their own pictures, so their rows do not compare: make one file of all "
                "the pictures, or use features that learn nothing (no weight, standardize, pca or pool)"
            )
        else:
            continue
        raise DataError(f"{first.file} and {other.file} {cause}")
    return first.extractor


class _Scored(NamedTuple):
    """The distances of a run of pictures, and how to get the picture at a place in that run."""

    distances: Floats
    source: Callable[[int], Source]


def _search(
    query: Source, extractor: Extractor, pieces: list[Store | Encoded], distance: Distance, top: int | None
) -> Neighbors:
    measure = partial(
        distances_to, encode(extractor.encoder, _query_row(query, extractor.recipe))[0], distance=distance
    )
    runs: list[_Scored] = []
    intake = Intake()
    for piece in pieces:
        if isinstance(piece, Store):
            runs += _score_store(piece, measure)
            intake = sum(map(noted, piece.notes), intake)
        else:
            runs += [_Scored(measure(rows), sources.__getitem__) for sources, rows in piece]
            intake += piece.intake()
    distances = np.concatenate([run.distances for run in runs])
    starts = np.cumsum([0, *(len(run.distances) for run in runs)])
    nearest = np.argsort(distances, kind="stable")[:top]
    within = np.searchsorted(starts, nearest, side="right") - 1
    sources = [runs[run].source(int(index - starts[run])) for run, index in zip(within, nearest, strict=True)]
    median = float(np.median(distances))
    return Neighbors(
        query, sources, distances[nearest], distance, len(distances), median, extractor.recipe, intake
    )


def _query_row(query: Source, recipe: Recipe) -> Floats:
    extracted = extract_all([query], recipe.settled(), Pool(1))
    refuse_skipped(extracted.skipped)
    return extracted.rows


def _score_store(store: Store, measure: Callable[[Floats], Floats]) -> Iterator[_Scored]:
    def source(first: int, paths: Array | list[str], index: int) -> Source:
        return store.source(first + index, str(paths[index]))

    first = 0
    for paths, rows in store.slabs():
        distances = measure(rows)
        if not np.isfinite(distances).all():
            raise ModelFileError(
                f"{store.file} holds values that are not finite: make it again with `mottle features`"
            )
        yield _Scored(distances, partial(source, first, paths))
        first += len(rows)

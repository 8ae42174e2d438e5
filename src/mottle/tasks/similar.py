"""Finding the pictures that are nearest to a query, among pictures or in feature files."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from mottle._core.arguments import require_choice, require_whole
from mottle._core.arrays import Array, Floats, Range
from mottle._core.threads import cached_property
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DataError, ModelFileError, MottleError, OptionError
from mottle.features.depth import BandsNeededError, RangeNeededError
from mottle.features.extraction import Extraction, extract_all, with_learnt_ranges
from mottle.features.functions import FeatureSpec, blocks_of, with_equal_weights
from mottle.features.presets import DEFAULT_FEATURES
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source, joined
from mottle.io.feature_files import FeatureFile
from mottle.io.outputs import companion_of
from mottle.io.packing import pack
from mottle.io.tables import read_header
from mottle.learning.neighbors import Distance, distances_to
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.extractor import Extractor, fit_and_stream
from mottle.tasks.base.reading import Intake, log_note, refuse_skipped, report_intake
from mottle.tasks.base.results import Result, Table

_HISTOGRAM_FEATURES = "patterns:sqrt=false,weight=none+colors:sqrt=false,weight=none"
"""The default under every distance but the Euclidean, since those compare histograms."""

_CHECKED_PICTURES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors(Result):
    """The pictures nearest to a query, nearest first. The table has `path` and `distance`.

    Attributes:
        query: The picture that was searched for.
        sources: The nearest pictures, each with its `name`.
        distances: Their distances from the query, of shape (pictures,).
        distance: The name of that measure.
        searched: How many pictures were compared with the query.
        median: The median distance of all of those, which gives the others a scale.
        recipe: How the pictures were read and described.
        intake: The pictures that were skipped, and notes.
    """

    query: Source
    sources: list[Source]
    distances: Floats
    distance: Distance
    searched: int
    median: float
    recipe: Recipe
    intake: Intake

    @cached_property
    def table(self) -> Table:
        return Table(path=[source.name for source in self.sources], distance=self.distances)

    @property
    def _headline(self) -> str:
        return f"the {len(self):,} of {self.searched:,} pictures nearest to {self.query.name}"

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
    features: FeatureSpec | None = None,
    distance: Distance = "euclidean",
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Neighbors:
    """Find the pictures that are nearest to a query.

    Steps that learn are fitted to the pictures searched, never to the query.

    Args:
        image: The query: one file or array.
        inputs: Files, folders, manifests or arrays to search, and files from `save_features`, which bring their
            own features.
        top: How many pictures to return, or None for all.
        features: A spec, a function of a picture, or a list of those. By default, texture and colour.
        distance: `euclidean`, or for histograms `kl`, `jensen-shannon`, `chi-square`, `intersection` or `hellinger`.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        `Neighbors`, nearest first. Ties keep the order of `inputs`.

    Raises:
        PictureError: If the query cannot be used.
        OptionError: If a feature file holds other features than `features`.
        DataError: If the rows of two feature files do not compare.

    Examples:
        >>> grays = [np.full((8, 8, 3), level, np.uint8) for level in (0, 200, 90)]
        >>> [row.path for row in similar(grays[1], grays, features="mean-rgb")]
        ['#1', '#2', '#0']
    """
    if top is not None:
        top = require_whole("top", top, 1, 2**31)
    require_choice("distance", distance, get_args(Distance))
    pool = Pool(workers, executor)
    listed = cache(lambda: list(_listed(inputs)))
    query, recipe = _one_picture(image), None
    if features is not None:
        blocks = blocks_of(
            features,
            lambda: joined([*(each for each in listed() if not isinstance(each, Path)), query]),
            bands,
        )
        recipe = Recipe.of(
            with_equal_weights(blocks) if distance == "euclidean" else blocks, value_range, bands
        )
    parts = [_open(each, recipe) if isinstance(each, Path) else each for each in listed()]

    def search(extractor: Extractor, first: Extraction | None = None) -> Neighbors:
        row = extractor.encode(_query_row(query, extractor.recipe))[0]
        measure = partial(distances_to, row, distance=distance)
        batches: list[_Batch] = []
        intake = Intake()
        for part in parts:
            if isinstance(part, _SavedRows):
                batches += _scan(part, measure)
                intake = sum(map(log_note, part.notes), intake)
                continue
            extraction = first or Extraction(part.sources, extractor.recipe, pool)
            batches += [
                _Batch(measure(extractor.encode(rows)), some.__getitem__) for some, rows in extraction
            ]
            intake += report_intake(part, extraction.skipped, len(extraction.sources))
        sources, distances, every = _nearest(batches, top)
        median = float(np.median(every))
        return Neighbors(query, sources, distances, distance, len(every), median, extractor.recipe, intake)

    if files := [part for part in parts if isinstance(part, _SavedRows)]:
        shared = _shared_extractor(files)
        return search(Extractor(shared.recipe.with_range(value_range).with_bands(bands), shared.encoder))
    recipe = recipe or Recipe.of(
        DEFAULT_FEATURES if distance == "euclidean" else _HISTOGRAM_FEATURES, value_range, bands
    )
    collection = cast(Collection, parts[0])
    try:  # A bad query should fail now, and not after the whole folder is read.
        list(trial := Extraction([query], recipe, Pool(1)))
        refuse_skipped(trial.skipped)
    except BandsNeededError:
        recipe = with_learnt_ranges(collection.sources, recipe, pool)
    except RangeNeededError:
        pass
    return fit_and_stream(collection, recipe, pool, search)


def _one_picture(image: Input) -> Source:
    sources = collect(image).sources
    if len(sources) != 1:
        raise OptionError(f"the query is {len(sources):,} pictures: give one, and then those to search")
    return sources[0]


def _query_row(query: Source, recipe: Recipe) -> Floats:
    extraction = extract_all([query], recipe.with_default_range(), Pool(1))
    refuse_skipped(extraction.skipped)
    return extraction.rows


class _SavedRows(NamedTuple):
    """A feature file, with the extractor that made its rows."""

    file: FeatureFile
    extractor: Extractor
    notes: tuple[str, ...] = ()


class _Batch(NamedTuple):
    """The distances of some pictures from the query, and a function from an index among them to that picture."""

    distances: Floats
    source: Callable[[int], Source]


def _nearest(batches: list[_Batch], top: int | None) -> tuple[list[Source], Floats, Floats]:
    """The nearest pictures, their distances, and all the distances."""
    distances = np.concatenate([batch.distances for batch in batches])
    starts = np.cumsum([0, *(len(batch.distances) for batch in batches)])
    nearest = np.argsort(distances, kind="stable")[:top]
    within = np.searchsorted(starts, nearest, side="right") - 1
    sources = [batches[n].source(int(index - starts[n])) for n, index in zip(within, nearest, strict=True)]
    return sources, distances[nearest], distances


def _scan(saved: _SavedRows, measure: Callable[[Floats], Floats]) -> Iterator[_Batch]:
    def source(first: int, paths: Array | list[str], index: int) -> Source:
        path, box = saved.file.picture(first + index, str(paths[index]))
        return Source(path, Path(path), box=box)

    first = 0
    for paths, rows in saved.file.rows(saved.extractor.names()):
        distances = measure(rows)
        if not np.isfinite(distances).all():
            raise ModelFileError(
                f"{saved.file.path} holds values that are not finite: make it again with `mottle features`"
            )
        yield _Batch(distances, partial(source, first, paths))
        first += len(rows)


def _listed(inputs: Any) -> Iterator[Path | Collection]:
    """Each feature file, and each run of other inputs, in the order given."""
    items = list(inputs) if isinstance(inputs, list | tuple | Iterator) else [inputs]
    if not any(map(_is_feature_file, items)):
        yield collect(items[0] if len(items) == 1 else items)
        return
    for are_files, run in groupby(items, _is_feature_file):
        if are_files:
            yield from (Path(os.path.expanduser(item)) for item in run)  # noqa: PTH111
        else:
            yield collect(list(run))


def _is_feature_file(item: object) -> bool:
    """A manifest is a CSV too, so there a companion or the columns decide."""
    if not isinstance(item, str | os.PathLike):
        return False
    path = Path(os.path.expanduser(item))  # noqa: PTH111 - like the calls below, it never raises
    if path.suffix.lower() != ".csv":
        return path.suffix.lower() in (".npz", ".parquet") and not os.path.isdir(path)  # noqa: PTH112
    if os.path.isfile(companion_of(path)):  # noqa: PTH113
        return True
    first, *names = read_header(path) or [""]
    descriptors = {name.partition("_")[0] if "_" in name else None for name in names}
    return first == "path" and bool(names) and all(each and each in DESCRIPTORS for each in descriptors)


def _open(path: Path, recipe: Recipe | None) -> _SavedRows:
    """A feature file, which must have been made by a recipe's spec if one is given."""
    file = FeatureFile.open(path)
    if extractor := Extractor.of_file(file):
        if recipe and recipe.blocks != extractor.recipe.blocks:
            raise OptionError(
                f"{path} holds other features ({extractor.recipe}): leave out --features, or make the file "
                "again with those"
            )
        return _SavedRows(file, extractor)
    missing = f"{companion_of(path)}, which says how the rows of {path.name} were made, is missing"
    if recipe is None:
        raise OptionError(f"{missing}: put it back, or give the --features that the file was made with")
    if recipe.learns:
        raise OptionError(
            f"{missing}, and with it the steps that were fitted to the pictures: put it back, or make the file "
            "again with `mottle features`"
        )
    extractor = Extractor.unfitted(recipe)
    if read_header(path)[1:] != extractor.names():
        raise OptionError(
            f"the columns of {path} are not those of {recipe}: give the --features it was made with"
        )
    return _SavedRows(file, extractor, _spot_check(file, extractor))


def _spot_check(file: FeatureFile, extractor: Extractor) -> tuple[str, ...]:
    """Column names do not show a radius or a size, so describe a few of the pictures again."""
    recipe = extractor.recipe
    saved: dict[Source, Floats] = {}
    for path, row in islice(zip(*next(file.rows(extractor.names())), strict=True), _CHECKED_PICTURES):
        with suppress(MottleError):  # Listing it finds any box that its folder gives.
            saved |= dict.fromkeys(collect(Path(path)).sources[:1] if os.path.isfile(path) else (), row)  # noqa: PTH113
    again = extract_all(list(saved), recipe, Pool(1))
    if not again.sources:
        return (f"Only the column names show that {file.path} holds {recipe}: its pictures were not found.",)
    if not any(np.allclose(saved[each], row) for each, row in zip(again.sources, again.rows, strict=True)):
        raise OptionError(
            f"the values in {file.path} are not what {recipe} gives for its pictures: give the --features and "
            "--range it was made with"
        )
    return ()


def _shared_extractor(files: list[_SavedRows]) -> Extractor:
    """The extractor of some feature files, whose rows compare only if it is the same in all."""

    def fitted(saved: _SavedRows) -> object:
        arrays: dict[str, Array] = {}
        return pack(saved.extractor.encoder, arrays), [array.tobytes() for array in arrays.values()]

    def fixed(saved: _SavedRows) -> object:
        # Blocks, not the spec's text, which is shorter from a release that had fewer options.
        recipe = saved.extractor.recipe
        return recipe.blocks, recipe.decoded_side, recipe.depth

    first = files[0]
    for other in files[1:]:
        if fixed(other) != fixed(first):
            cause = (
                "hold different features or ranges: make them with the same --features, --bands and --range"
            )
        elif fitted(other) != fitted(first):
            cause = (
                "were each fitted to their own pictures, so their rows do not compare: make one file of all "
                "the pictures, or use features that learn nothing (no weight, standardize, pca or pool)"
            )
        else:
            continue
        raise DataError(f"{first.file.path} and {other.file.path} {cause}")
    return first.extractor

"""`extract` and `save_features`: the features of pictures or their objects, as a matrix or in a file."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arrays import Floats, Range
from mottle._core.display import counted
from mottle.errors import ModelFileError, OutputError
from mottle.features.extraction import Extraction
from mottle.features.functions import FeatureSpec, blocks_of
from mottle.features.presets import DEFAULT_FEATURES
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.io.feature_files import FeatureFile, require_known_suffix, write_features
from mottle.io.outputs import refuse_inputs
from mottle.io.tables import read_header
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.extractor import Extractor, fit_and_stream
from mottle.tasks.base.reading import Intake, refuse_skipped, report_intake
from mottle.tasks.base.results import Result, Table


def extract(
    images: Input,
    features: FeatureSpec = "multiscale-lbp",
    *,
    regions: "ArrayLike | str | PathLike[str] | Sequence[Any] | None" = None,
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Floats:
    """The features of some pictures, or of each object in them, as a matrix.

    Steps that learn, such as `standardize`, are fitted to these pictures or objects.

    Args:
        images: A picture or several: arrays, Pillow images, files, folders or manifests.
        features: A spec such as `lbp:radius=2+hog`, a function of a picture, a descriptor, or a list of those.
        regions: A label picture of the same size, or a list with one for each picture: whole numbers or bool, as
            an array or a PNG or TIFF file. Each value above 0 is an object, of which only its own pixels count.
            Objects keep the picture's scale, so `min-side` and `max-side` do nothing; `size` and `grid` apply to
            each one's bounding box.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        float32 of shape (pictures, features), in the order given. With `regions` the shape is (objects, features),
        by picture and then by ascending label, and an object has NaN in each block for which it is too small.

    Raises:
        PictureError: If a picture cannot be used, since a bare matrix cannot say that a row is missing.
        DataError: If `regions` does not match the pictures in number or size, or is not whole numbers.

    Examples:
        >>> extract([np.zeros((20, 30), np.uint8)] * 2, "lbp:points=4").tolist()
        [[0.0, 0.0, 0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]]
        >>> extract(np.array([[10, 20, 30, 40]], np.uint8), np.max, regions=[[7, 7, 2, 0]]).tolist()
        [[30.0], [20.0]]
    """
    pool = Pool(workers, executor)
    if regions is None:
        return Extractor.fit(images, features, value_range, pool, bands)[1]
    # These import descriptors that whole pictures may not need.
    from mottle.features.objects import extract_objects, object_recipe, sample_objects
    from mottle.images.label_pictures import list_label_pictures

    collection = collect(images)
    refuse_skipped(collection.skipped)
    pictures = list(
        zip(collection.sources, list_label_pictures(regions, len(collection.sources)), strict=True)
    )
    recipe = object_recipe(
        blocks_of(features, cache(partial(sample_objects, pictures, bands))), value_range, bands
    )
    with serial_blas():
        return extract_objects(pictures, recipe, pool)


@dataclass(frozen=True, eq=False, repr=False)
class SavedFeatures(Result):
    """What `mottle.save_features` wrote. The table has each picture's `path`, and its `row` in the file.

    Attributes:
        paths: The pictures, in the order of the file's rows.
        names: A name for each column of features.
        intake: The pictures that were skipped, and notes.
    """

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
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> SavedFeatures:
    """Write the features of many pictures to a file, a few rows at a time.

    Steps that learn are fitted to these pictures, or to a seeded sample if there are very many. `similar`
    takes the file in place of the pictures.

    Args:
        images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
        path: An `.npz`, `.csv` or `.parquet` file. A CSV gets a companion file that says how its rows were made.
        features: A spec, which may name registered descriptors. A function cannot be saved.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        A `SavedFeatures`, with the pictures and columns that the file holds.

    Raises:
        OutputError: If `path` is taken by another kind of file, or the features hold a function.
    """
    target = Path(path)
    refuse_inputs(target, images if isinstance(images, list | tuple) else [images])
    require_known_suffix(target)
    pool, listing = Pool(workers, executor), cache(partial(collect, images))
    recipe = Recipe.of(blocks_of(features, listing, bands), value_range, bands)
    if recipe.why_not_storable:
        raise OutputError(f"{recipe.why_not_storable}. For the rows alone, use mottle.extract")
    collection = listing()

    def save(extractor: Extractor, extraction: Extraction) -> SavedFeatures:
        def batches() -> Iterator[tuple[list[str], list[Any], Floats]]:
            for sources, rows in extraction:
                yield [each.name for each in sources], [each.box for each in sources], extractor.encode(rows)
            if not extraction.sources:  # This raises, so the file is not made.
                report_intake(collection, extraction.skipped, 0)

        names = extractor.names()
        write_features(
            target, extractor.to_bytes(), names, batches(), _own_header(target) or ["path", *names]
        )
        intake = report_intake(collection, extraction.skipped, len(extraction.sources))
        return SavedFeatures([source.name for source in extraction.sources], names, intake)

    return fit_and_stream(collection, recipe, pool, save)


def _own_header(path: Path) -> list[str] | None:
    """The header that an earlier CSV of features has, according to its companion."""
    with suppress(ModelFileError):
        earlier = Extractor.of_file(FeatureFile.open(path)) if path.suffix.lower() == ".csv" else None
        if earlier and read_header(path) == ["path", *earlier.names()]:
            return read_header(path)
    return None

"""`match`: naming pictures after references, with no training set."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, cast, get_args, overload

import numpy as np

from mottle._core.arrays import Array, Floats, Range
from mottle._core.geometry import Size
from mottle.errors import DataError, OptionError, unknown_name
from mottle.features.extraction import chunked, extract_all
from mottle.features.functions import FeatureSpec, blocks_of, features_title, with_equal_weights
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.preview import display_pixels
from mottle.features.recipe import Recipe
from mottle.features.spec import Block
from mottle.imageops.augmentation import Change
from mottle.imageops.resize import resized
from mottle.images.bands import BandList
from mottle.images.inputs import Data, Input, collect, collect_labelled
from mottle.images.names import natural_key
from mottle.images.sources import Collection, Source
from mottle.io.model_file import Model
from mottle.io.outputs import model_kind
from mottle.learning.matching import Divergence, Matcher
from mottle.learning.splits import factorize, merge_groups
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import load_as
from mottle.tasks.base.reading import Intake, conflicting_labels, log_note, read_rows
from mottle.tasks.match.references import Matches, Preparation, References, profiles
from mottle.tasks.match.variations import BASIC, FURTHER, VariedRows, find_confusions, with_copies

_ReferencesLike: TypeAlias = "Data | References | Preparation | Matches"

_AUTO_FEATURES = f"{DEFAULT_FEATURES}:weight=0.7"
"""The weight is that of the last block, the colours."""

_AUTO_HISTOGRAMS = "patterns:sqrt=false,weight=none"
"""The default under a divergence that needs histograms."""

_BASIC_PER_LABEL, _FURTHER_PER_LABEL = 200, 100
_COMMON_SIDE = 512
_THUMBNAIL_SIDE, _THUMBNAILS_PER_TASK = 80, 64


@overload
def match(
    references: _ReferencesLike,
    images: None = None,
    *,
    labels: Any = ...,
    features: FeatureSpec = ...,
    divergence: str = ...,
    value_range: Range | None = ...,
    bands: BandList | None = ...,
    workers: int | None = ...,
    executor: Executor | None = ...,
) -> Preparation: ...
@overload
def match(
    references: _ReferencesLike,
    images: Input,
    *,
    labels: Any = ...,
    features: FeatureSpec = ...,
    divergence: str = ...,
    value_range: Range | None = ...,
    bands: BandList | None = ...,
    workers: int | None = ...,
    executor: Executor | None = ...,
) -> Matches: ...
def match(
    references: _ReferencesLike,
    images: "Input | None" = None,
    *,
    labels: Any = None,
    features: FeatureSpec = "auto",
    divergence: str = "auto",
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Matches | Preparation:
    """Name each picture after the reference that it most resembles.

    Args:
        references: A folder with a file or a folder for each label, a manifest, a dict by label, pictures
            with `labels`, or references that were prepared or saved before.
        images: The pictures to name. Without them the references are only prepared, to save or to use later.
        labels: One for each reference, or a regular expression that finds it in the reference's path.
        features: A spec such as `uniform-lbp`, a function of a picture, a list of those, or `auto`.
        divergence: `adapted`, `kl`, `jensen-shannon`, `chi-square`, `intersection`, `hellinger` or
            `euclidean`. `auto` is `kl` for plain histograms, and otherwise `adapted`.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

    Returns:
        `Matches`, with a row for each usable picture; or, without `images`, a `Preparation` of the references.

    Raises:
        DataError: If none of a label's references can be used.
        OptionError: If `labels`, `features` or `divergence` is given with references that are already prepared.

    Examples:
        >>> from skimage.data import brick, grass
        >>> match({"brick": brick()[:200], "grass": grass()[:200]}, [grass()[300:], brick()[300:]]).labels
        ['grass', 'brick']
    """
    pictures = None if images is None else collect(images)
    if isinstance(references, Preparation | Matches):
        references = references.model
    if isinstance(references, Model) or _is_saved(references):
        if (features, divergence) != ("auto", "auto") or labels is not None:
            raise OptionError(
                "prepared references already have their labels, features and divergence: "
                "leave those out, or give the reference pictures"
            )
        prepared = Preparation(load_as(References, references), Intake())  # type: ignore[arg-type]
    else:
        collection = collect_labelled(references, labels, flat=True)
        prepared = _prepare(collection, features, divergence, value_range, bands, Pool(workers, executor))
    if pictures is None:
        return prepared
    matches = prepared.predict(
        pictures, value_range=value_range, bands=bands, workers=workers, executor=executor
    )
    return replace(matches, intake=prepared.intake + matches.intake)


def _is_saved(references: object) -> bool:
    """Whether this is a model file's path. Its suffix counts too, so that a damaged model is reported as one."""
    if not isinstance(references, str | PathLike):
        return False
    path = Path(references)
    return bool(model_kind(path)) or (path.suffix == ".mottle" and not path.is_dir())


@serial_blas()
def _prepare(
    collection: Collection,
    features: FeatureSpec,
    divergence: str,
    value_range: Range | None,
    bands: BandList | None,
    pool: Pool,
) -> Preparation:
    """Read the references, describe augmented copies of each, and calibrate on those."""
    if divergence not in (known := ("auto", *get_args(Divergence))):
        raise unknown_name("divergence", divergence, known)
    needs_histograms = divergence not in ("auto", "adapted", "euclidean")
    if is_auto(features):
        features = _AUTO_HISTOGRAMS if needs_histograms else _AUTO_FEATURES
    sources = sorted(collection.sources, key=lambda source: (natural_key(str(source.label)), source.label))
    blocks = blocks_of(features, lambda: collection, bands)
    recipe, size_note = _recipe_for(
        sources, blocks if needs_histograms else with_equal_weights(blocks), value_range, bands, pool
    )
    extraction, intake = read_rows(replace(collection, sources=sources), recipe, pool)
    recipe, used = extraction.recipe, extraction.sources
    classes = tuple(dict.fromkeys(str(source.label) for source in used))
    labels = factorize(source.label for source in used)
    _require_every_label(sources, classes)
    intake += size_note + conflicting_labels(extraction)

    varied = with_copies(
        VariedRows.originals(extraction.rows), extraction, labels, BASIC, _BASIC_PER_LABEL, pool
    )
    encoder, copies = varied.encoded(recipe, labels, pool)
    if any(encoder.stages) and not copies.matrix.any():
        intake += log_note(
            "The references are blank, so every picture matches them: give ones that show something."
        )
    if divergence == "auto":
        divergence = "kl" if _are_histograms(copies.matrix) else "adapted"
    changes, heeded = Change(0), list[Change]()
    if divergence == "adapted":
        del copies
        varied = with_copies(varied, extraction, labels, FURTHER, _FURTHER_PER_LABEL, pool)
        changes = Change(int(np.bitwise_or.reduce(varied.kinds)))
        varied, heeded, pairs = find_confusions(varied, recipe, encoder, labels, pool.local)
        encoder, copies = varied.encoded(recipe, labels, pool)
        copies = replace(copies, pairs=pairs)
    del varied
    chosen = cast(Divergence, divergence)
    units = merge_groups(factorize(source.group for source in used), factorize(extraction.digests.tolist()))
    model = References(
        recipe=recipe,
        classes=classes,
        encoder=encoder,
        matcher=Matcher.fit(copies, chosen, units, pool.local),
        features=features_title(features),
        divergence=chosen,
        picture_shape=extraction.median_shape,
        names=tuple(source.name for source in used),
        thumbnails=np.concatenate(
            [*pool.map(partial(_thumbnails, recipe), chunked(used, _THUMBNAILS_PER_TASK, pool))]
        ),
        profiles=profiles(recipe, extraction.rows),
        changes=changes.names,
        heeded=tuple(kinds.names for kinds in heeded),
        microns_per_pixel=extraction.microns_per_pixel,
    )
    return Preparation(model, intake)


def _recipe_for(
    sources: list[Source],
    blocks: Sequence[Block],
    value_range: Range | None,
    bands: BandList | None,
    pool: Pool,
) -> tuple[Recipe, Intake]:
    """Sliding cells need pictures of one size. Where the spec gives none, it is the references' own."""
    unsized = [block for block in blocks if block.pooling.cell and not block.resize.fixed_shape]
    if not unsized:
        return Recipe.of(blocks, value_range, bands), Intake()
    survey = extract_all(sources, Recipe.of("mean-rgb", value_range, bands), pool)
    height, width = survey.median_shape if survey.sources else (_COMMON_SIDE, _COMMON_SIDE)
    factor = min(1.0, _COMMON_SIDE / max(height, width))
    size = Size(max(1, round(width * factor)), max(1, round(height * factor)))
    sized = [
        replace(block, resize=replace(block.resize, size=size, min_side=None, max_side=None))
        if block in unsized
        else block
        for block in blocks
    ]
    note = f"Cells need pictures of one size, so all are brought to {size.width}×{size.height}."
    return Recipe.of(sized, value_range, bands), log_note(note)


def _require_every_label(given: list[Source], classes: tuple[str, ...]) -> None:
    if lost := sorted({str(source.label) for source in given} - set(classes)):
        raise DataError(
            f"no reference for {lost[0]!r} could be used, so its pictures would get other labels: "
            "replace or remove that reference"
        )


def _are_histograms(rows: Floats) -> bool:
    """Whatever the picture, histograms have no negative value and the same sum."""
    sums = rows.sum(axis=1)
    return bool(rows.min() >= 0 and sums.min() >= max(0.999 * sums.max(), 0.999))


def _thumbnails(recipe: Recipe, sources: list[Source]) -> Array:
    return np.array([_thumbnail(recipe, source) for source in sources])


def _thumbnail(recipe: Recipe, source: Source) -> Array:
    """The middle square, in RGB."""
    pixels = display_pixels(source, recipe, 2 * _THUMBNAIL_SIDE)
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    square = resized(pixels[top : top + side, left : left + side], (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return np.broadcast_to(np.atleast_3d(square), (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, 3))

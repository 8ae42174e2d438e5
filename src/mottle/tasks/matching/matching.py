"""`match`: naming pictures after references, with no training set."""

from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, overload

from mottle._core.arrays import Range
from mottle.errors import OptionError
from mottle.images.inputs import Data, Input, collect, collect_labelled
from mottle.io.model_file import Model, is_model_file, load_as
from mottle.parallel import Pool
from mottle.tasks.matching.model import References
from mottle.tasks.matching.preparing import prepare
from mottle.tasks.matching.results import Matches, Preparation
from mottle.tasks.results import Intake

Given: TypeAlias = "Data | References | Preparation | Matches"


@overload
def match(references: Given, images: None = None, **options: Any) -> Preparation: ...
@overload
def match(references: Given, images: Input, **options: Any) -> Matches: ...
def match(  # type: ignore[misc]
    references: Given,
    images: "Input | None" = None,
    *,
    labels: Any = None,
    features: str = "auto",
    divergence: str = "auto",
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Matches | Preparation:
    """Name each picture after the reference that it most resembles.

    Args:
        references: A folder with a file or a folder for each label, a manifest, a dict by label, pictures
            with ``labels``, or references that were prepared or saved before.
        images: The pictures to name. Without them the references are only prepared, to save or to use later.
        labels: One for each reference, or a regular expression that finds it in the reference's path.
        features: A spec such as ``uniform-lbp``, or ``auto``.
        divergence: ``adapted``, ``kl``, ``jensen-shannon``, ``chi-square``, ``intersection``, ``hellinger`` or
            ``euclidean``. ``auto`` is ``kl`` for plain histograms, and otherwise ``adapted``.
        value_range: Black and white in pictures deeper than 8 bits.
        workers: How many pictures to work on at once. By default, one for each core.
        executor: Runs the work in place of mottle's own threads.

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
        prepared = prepare(collection, features, divergence, value_range, Pool(workers, executor))
    if pictures is None:
        return prepared
    matches = prepared.predict(pictures, value_range=value_range, workers=workers, executor=executor)
    return replace(matches, intake=prepared.intake + matches.intake)


def _is_saved(references: object) -> bool:
    """By its name too, so that a damaged model is reported as one."""
    if not isinstance(references, str | PathLike):
        return False
    path = Path(references)
    return is_model_file(path) or (path.suffix == ".mottle" and not path.is_dir())

"""The model that training returns: the chosen one, fitted to every picture, with its checks for unfamiliar ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from mottle._core.arrays import Floats
from mottle.errors import DataError
from mottle.features.copies.signing import make_signatures
from mottle.features.extraction import Extraction
from mottle.learning import with_current_seed
from mottle.learning.decisions import RecallThreshold, faded
from mottle.learning.novelty import NoveltyDetector
from mottle.tasks.classify.candidates import Candidate, SearchSpace
from mottle.tasks.classify.classifier import Classifier
from mottle.tasks.classify.picture_index import PictureIndex
from mottle.tasks.classify.robustness import CopiedRows
from mottle.tasks.classify.scale_check import SizeRange
from mottle.tasks.classify.screening import (
    TrainingPictures,
)
from mottle.tasks.classify.search import Search

_NOISY = 0.85


def recall_threshold(
    search: Search, chosen: Candidate, novelty: Floats, index: int, recall: float
) -> RecallThreshold:
    """The threshold for a class, from the chosen model's out-of-fold probabilities."""
    validation = search.validation
    if not np.any(validation.truth == index):
        raise DataError(
            "recall needs held-out pictures of its class, which has only one group or picture: add more"
        )
    probabilities = faded(validation.probabilities(chosen), novelty[validation.rows])
    return RecallThreshold.fit(probabilities, validation.truth, index, recall)


def refitted_model(
    search: Search,
    chosen: Candidate,
    space: SearchSpace,
    extraction: Extraction,
    classes: tuple[str, ...],
    trained: TrainingPictures,
) -> tuple[Classifier, Floats]:
    """The chosen model fitted to every picture, and how novel each is to the others, in units of the limit."""
    # The folds that calibrate it are fitted meanwhile, if they may be fitted side by side.
    jobs: list[Callable[[], Any]] = [
        partial(search.validation.inverse_temperature, chosen),
        partial(_uncalibrated, search, chosen, space, extraction, classes, trained),
    ]
    inverse_temperature, (model, held_out) = search.pool.map(with_current_seed(call), jobs)
    return replace(model, inverse_temperature=inverse_temperature), held_out


def _uncalibrated(
    search: Search,
    chosen: Candidate,
    space: SearchSpace,
    extraction: Extraction,
    classes: tuple[str, ...],
    trained: TrainingPictures,
) -> tuple[Classifier, Floats]:
    split_groups = search.validation.split_groups
    fit, recipe = search.fit(chosen), extraction.recipe.only(chosen.blocks + space.novelty_blocks)
    encoder, scorer, rows, encoded = fit.encoder, fit.scorer, extraction.rows, fit.rows
    copies = fit.copies or CopiedRows(np.empty((0, recipe.length), np.float32), *np.empty((2, 0), np.int64))
    if (fitted := len(encoded) - len(copies.rows)) < len(rows):  # Pictures of weight 0 are familiar too.
        encoded = np.concatenate([encoder.apply(rows), encoded[fitted:]])
    blocks = encoder.split(encoded)
    for block, span in zip(space.novelty_blocks, recipe.spans[len(blocks) :], strict=True):
        blocks.append(np.concatenate([rows[:, extraction.recipe.span_of(block)], copies.rows[:, span]]))
    roughness = _roughness_bounds(*np.split(blocks.pop(), [len(rows)])) if space.novelty_blocks else None
    ids = np.concatenate([split_groups.ids, split_groups.ids[copies.originals]])
    index = PictureIndex.of(extraction, split_groups.labels, scorer, fit.rows, fit.originals)
    novelty, held_out = NoveltyDetector.fit(blocks, ids, search.pool, len(rows))
    model = Classifier(
        recipe=recipe,
        classes=classes,
        encoder=encoder.moved_to(recipe),
        scorer=scorer,
        inverse_temperature=1.0,
        novelty=novelty,
        features=chosen.features,
        classifier=str(chosen.estimator),
        picture_shape=extraction.median_shape,
        counts=np.bincount(split_groups.labels),
        digests=np.unique(extraction.digests),
        groups=tuple(sorted({source.group for source in extraction.sources if source.group is not None})),
        signatures=make_signatures(trained.pictures),
        sides=SizeRange.of(extraction.shapes, chosen.blocks),
        augmentation=chosen.kinds.names if chosen.kinds else (),
        class_weights=search.validation.class_weights,
        fades=True,
        roughness=roughness,
        picture_index=index,
        microns_per_pixel=extraction.microns_per_pixel,
    )
    return model, held_out


def _roughness_bounds(originals: Floats, copies: Floats) -> tuple[float, float]:
    """Bounds that shut out blanks and noise, each unless the training pictures have some."""
    usual = max(float(np.quantile(each, 0.99)) for each in (originals, copies) if len(each))
    most = max(0.3, min(2 * usual, (1 + usual) / 2)) if usual < _NOISY else 10.0
    return -10.0 if np.mean(originals < 0) > 0.002 else -0.5, most

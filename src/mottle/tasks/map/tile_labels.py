"""A worker's labels for one tile: by a segmentation, or by a model of whole pictures that is shown each window."""

from typing import Any, Literal, NamedTuple, TypeAlias

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Box, Shape
from mottle.features.recipe import Recipe
from mottle.features.tiles import cell_features, window_features
from mottle.learning.boundaries import NO_LABEL, REACH, enlarged, evidence_of, refine_labels
from mottle.parallel import serial_blas
from mottle.tasks.base.models import Predictor
from mottle.tasks.map.checkpoint import LabelledTile
from mottle.tasks.map.maps import DAMAGED, UNFAMILIAR
from mottle.tasks.map.textures import Segmentation
from mottle.tasks.map.tile_jobs import TileJob, TileReader, returning_errors

MapModel: TypeAlias = Segmentation | Predictor[Any]
"""A segmentation labels cells that are pooled from a whole tile. Any other model takes each as a picture."""

Boundaries: TypeAlias = Literal["fine", "cells"]
Unfamiliar: TypeAlias = Literal["mark", "nearest"]

_RIM = 2
"""Squares this near the background see it, so they and their cells have little say in their labels."""
_RIM_EVIDENCE = 1.0
"""In nats: less than one neighbour's."""


class Labeller(NamedTuple):
    """A model and the options with which it labels. ``recipe`` is the model's, with the user's range and bands."""

    model: MapModel
    recipe: Recipe
    cell: Shape
    stride: int
    boundaries: Boundaries = "fine"
    unfamiliar: Unfamiliar = "mark"
    keep_features: bool = False

    @property
    def factor(self) -> int:
        """How many labels a cell gets along each side."""
        is_fine = isinstance(self.model, Segmentation) and self.boundaries == "fine"
        return self.stride // (self.model.square or self.stride) if is_fine else 1  # type: ignore[union-attr]

    @property
    def halo(self) -> int:
        """How many cells beyond a tile can affect its labels."""
        if not isinstance(self.model, Segmentation):
            return -(-max(self.cell) // (2 * self.stride)) * self.marks_unfamiliar
        if not self.model.square:
            return self.model.segmenter.reach
        factor = self.stride // self.model.square
        # The cells round the last square that has a say, what they are smoothed with, and the rim that those see.
        boundaries = -(-(REACH - 1) // factor) + 1 if self.factor > 1 else 0
        return boundaries + self.model.segmenter.reach + -(-(_RIM + 1) // factor)

    @property
    def marks_unfamiliar(self) -> bool:
        return (
            self.unfamiliar == "mark"
            and isinstance(self.model, Predictor)
            and len(self.model.classes) < UNFAMILIAR
        )


@returning_errors
@serial_blas()
def label_tile(labeller: Labeller, job: TileJob) -> LabelledTile:
    """Labels from 1, with `BACKGROUND`, `UNFAMILIAR` and `DAMAGED`."""
    model = labeller.model
    reader = TileReader(labeller.recipe, job, model.square if isinstance(model, Segmentation) else None)
    if isinstance(model, Segmentation):
        labels, usable, features = _segment(labeller, model, reader, job)
        uncertainty = None
    else:
        labels, usable, features, uncertainty = _classify(labeller, model, reader, job)
    damaged = []
    if (lost := ~reader.sound & (job.zones > 0)).any():  # Damage under glass does not count.
        labels[enlarged(lost, labeller.factor)], damaged = DAMAGED, reader.damaged
    own = job.tile.slices(job.with_halo)
    tile, halo = (Box(*(labeller.factor * length for length in box)) for box in (job.tile, job.with_halo))
    return LabelledTile(
        labels[tile.slices(halo)].copy(),
        uncertainty,
        reader.preview.encode(),
        damaged,
        None if features is None else np.where(usable[own][..., None], features[own], np.float32(np.nan)),
    )


def _segment(
    labeller: Labeller, model: Segmentation, reader: TileReader, job: TileJob
) -> tuple[Array, Mask, Floats | None]:
    """The labels of a job's squares or cells, which cells have one, and their features if those are to be kept."""
    recipe, squares, k = labeller.recipe, model.square_features(labeller.recipe), model.segmenter.k
    shape, is_fine = job.with_halo.shape, labeller.factor > 1
    scores = np.zeros((k, *shape), np.float32)
    evidence = np.zeros((k * is_fine, shape[0] * reader.factor, shape[1] * reader.factor), np.uint8)
    features = np.zeros((*shape, recipe.length), np.float32) if labeller.keep_features else None
    weights = model.block_weights(of_squares=is_fine)
    for box, pixels, region in reader.parts(model.blocks, max(len(weights), 1)):
        cells, place = box.slices(job.with_halo), (job.grid, box, region)
        if features is not None or not model.is_fused:
            values = cell_features(recipe, job.grid, box, pixels, region, job.lighting)
            if features is not None:
                features[cells] = values
            if not model.is_fused:
                scores[:, *cells] = model.scores(values)
        if squares and len(weights):
            sums = squares.planes(pixels, job.lighting, weights)
            if model.is_fused:
                scores[:, *cells] = squares.in_cells(sums[-k:], *place) + model.segmenter.bias[:, None, None]
            if is_fine and model.segmenter.squares:
                bias = model.segmenter.squares.bias[:, None, None]
                evidence[:, *reader.squares_of(box)] = evidence_of(
                    squares.in_squares(sums[:k], *place) + bias
                )
    inside = reader.tissue() & enlarged(reader.sound, reader.factor)
    counts = count_by_cell(inside, reader.factor)
    usable = 2 * counts >= reader.factor**2
    if squares and not inside.all():
        rim = rim_of(inside)
        evidence *= ~rim
        unsure = count_by_cell(rim, reader.factor) > 0
        own = scores[:, unsure]
        scores[:, unsure] = _RIM_EVIDENCE * np.tanh((own - own.max(axis=0)) / 8)
    labels = model.segmenter.smooth(scores, counts > 0)
    labels = refine_labels(labels, evidence, inside) if is_fine else np.where(usable, labels, NO_LABEL)
    return labels + np.uint8(1), usable, features  # What has no label wraps round to the background.


def rim_of(inside: Mask) -> Mask:
    """The squares that are not ``inside``, or are so near one that their features see it."""
    return _dilated(~inside, _RIM)


def _dilated(mask: Mask, radius: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool))


def count_by_cell(squares: Mask, factor: int) -> Array:
    rows = squares.view(np.uint8).reshape(-1, factor, squares.shape[1]).sum(axis=1, dtype=np.uint16)
    return np.asarray(sum(rows[:, column::factor] for column in range(factor)))


def _classify(
    labeller: Labeller, model: Predictor[Any], reader: TileReader, job: TileJob
) -> tuple[Array, Mask, Floats | None, Array]:
    """The same for windows, with their uncertainty."""
    features = np.zeros((*job.with_halo.shape, labeller.recipe.length), np.float32)
    for box, pixels, region in reader.parts():
        cells = box.slices(job.with_halo)
        wanted = (reader.tissue() & reader.sound)[cells]
        features[cells] = window_features(labeller.recipe, job.grid, box, pixels, region, wanted)
    usable = reader.tissue() & reader.sound
    labels, uncertainty = np.zeros((2, *usable.shape), np.uint8)
    if usable.any():
        unfamiliar = np.zeros_like(usable)
        probabilities, unfamiliar[usable] = model.predict_rows(features[usable])
        chosen = model.decide(probabilities)
        labels[usable] = chosen + 1
        uncertainty[usable] = np.rint(255 * (1 - probabilities[np.arange(len(chosen)), chosen]))
        if labeller.marks_unfamiliar:
            straddling = _beside_their_class(labels, unfamiliar, labeller.halo)
            unfamiliar, uncertainty[straddling] = unfamiliar & ~straddling, 254
            labels[unfamiliar] = UNFAMILIAR
        uncertainty[unfamiliar] = 255
    return (
        labels,
        usable,
        features if labeller.keep_features else None,
        uncertainty[job.tile.slices(job.with_halo)],
    )


def _beside_their_class(labels: Array, unfamiliar: Mask, radius: int) -> Mask:
    """The unfamiliar windows near a familiar one of the same label: most only straddle the edge of its region."""
    found = np.zeros_like(unfamiliar)
    for label in np.unique(labels[unfamiliar]):
        found |= (labels == label) & _dilated((labels == label) & ~unfamiliar, radius)
    return found & unfamiliar

"""A worker's labels for one tile: of pooled cells, of windows that are shown to a model one by one, or of pixels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import isqrt
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Box, Shape
from mottle.features.depth import Depth
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, cell_features, margin_of, window_features
from mottle.imageops.morphology import dilated
from mottle.learning.boundaries import NO_LABEL, REACH, enlarged, evidence_of, refine_labels
from mottle.parallel import serial_blas
from mottle.tasks.base.models import Predictor
from mottle.tasks.map.checkpoint import LabelledTile
from mottle.tasks.map.maps import DAMAGED, UNFAMILIAR
from mottle.tasks.map.region_models import Segmentation, TaughtModel
from mottle.tasks.map.tile_jobs import RIM, TileJob, TileReader, count_by_cell, returning_errors

PIXEL_STRIDE = 16
"""A map of pixels is tiled, and its glass is found, in cells of this side."""

_RIM_EVIDENCE, _RIM_SOFTNESS = 1.0, 8
"""In nats. A cell on the rim has about one neighbour's say, if its scores differ by well over the softness."""
_TILE_BYTES = 2**25
"""The most that a tile's features, scores and evidence may take."""
_PIXEL_TILE_BYTES = 110 * 2**20
"""The same for the filtered planes of a taught map. Its margin is wide, so that a smaller tile would be much slower."""


class _Labels(NamedTuple):
    """Those of all of a job's cells, halo included. Features are NaN where a cell has no label."""

    labels: Array
    uncertainty: Array | None = None
    features: Floats | None = None


@dataclass(frozen=True, eq=False)
class Labeller(ABC):
    """A model with the options by which it labels. ``depth`` is the model's, with the user's range and bands."""

    has_uncertainty: ClassVar[bool] = True

    depth: Depth
    cell: Shape
    stride: int
    keep_features: bool

    @property
    def recipe(self) -> Recipe | None:
        """That of the cells' features, if there are such."""
        return None

    @property
    def lit_recipe(self) -> Recipe | None:
        """The blocks whose light has to be measured on each whole picture."""
        return None

    @property
    def factor(self) -> int:
        """How many labels a cell gets along each side."""
        return 1

    @property
    def margin(self) -> int:
        """The pixels that are read beyond a cell."""
        return 0

    @property
    @abstractmethod
    def halo(self) -> int:
        """How many cells beyond a tile can affect its labels."""

    @property
    @abstractmethod
    def largest_tile(self) -> int:
        """The side, in cells, of a square tile that a worker can hold."""

    @abstractmethod
    def label(self, job: TileJob) -> tuple[TileReader, _Labels]:
        """The reader, once it has read all, and what was made of that."""


@returning_errors
@serial_blas()
def label_tile(labeller: Labeller, job: TileJob) -> LabelledTile:
    """The model's labels, with `BACKGROUND`, `UNFAMILIAR` and `DAMAGED`."""
    reader, (labels, uncertainty, features) = labeller.label(job)
    damaged = []
    if (lost := ~reader.sound & (job.zones > 0)).any():  # Damage under glass does not count.
        labels[enlarged(lost, labeller.factor)], damaged = DAMAGED, reader.damaged
    own = job.tile.scaled(labeller.factor).slices(job.with_halo.scaled(labeller.factor))
    return LabelledTile.of(
        labels[own],
        None if uncertainty is None else uncertainty[own],
        reader.preview.encode(),
        damaged,
        None if features is None else features[job.tile.slices(job.with_halo)],
    )


def _kept(features: Floats, usable: Mask) -> Floats:
    features[~usable] = np.nan
    return features


@dataclass(frozen=True, eq=False)
class CellLabeller(Labeller):
    """Scores cells that are pooled from a whole tile and, if ``fine``, places the boundaries between them."""

    has_uncertainty: ClassVar[bool] = False

    model: Segmentation
    fine: bool

    @property
    def recipe(self) -> Recipe:
        return self.model.recipe.with_depth(self.depth)

    @property
    def lit_recipe(self) -> Recipe:
        return self.recipe.only(self.model.blocks)

    @property
    def factor(self) -> int:
        return self.stride // self.model.square if self.fine and self.model.square else 1

    @property
    def margin(self) -> int:
        return margin_of(self.model.blocks)

    @property
    def halo(self) -> int:
        if not self.model.square:
            return self.model.segmenter.reach
        squares = self.stride // self.model.square
        # The cells round the last square that has a say, those that they are smoothed with, and the glass that those see.
        boundaries = -(-(REACH - 1) // squares) + 1 if self.factor > 1 else 0
        glass = RIM + TileReader.glass_reach(self.model.square)
        return boundaries + self.model.segmenter.reach + -(-glass // squares)

    @property
    def largest_tile(self) -> int:
        k, features = self.model.segmenter.k, 4 * self.model.recipe.length * self.keep_features
        return isqrt(_TILE_BYTES // (features + 16 * k + (3 * k + 8) * self.factor**2))

    def label(self, job: TileJob) -> tuple[TileReader, _Labels]:
        reader, segmenter = TileReader(self.depth, job, self.model.square), self.model.segmenter
        scores, evidence, features = self._scores(reader, job)
        inside = reader.tissue() & enlarged(reader.sound, reader.factor)
        counts = count_by_cell(inside, reader.factor)
        usable = 2 * counts >= reader.factor**2
        if self.model.square and not inside.all():
            rim = dilated(~inside, RIM)
            evidence *= ~rim
            own = scores[:, (unsure := count_by_cell(rim, reader.factor) > 0)]
            scores[:, unsure] = _RIM_EVIDENCE * np.tanh((own - own.max(axis=0)) / _RIM_SOFTNESS)
        labels = segmenter.smooth(scores, counts > 0)
        labels = (
            refine_labels(labels, evidence, inside) if self.factor > 1 else np.where(usable, labels, NO_LABEL)
        )
        labels += 1  # What has no label wraps round to the background.
        return reader, _Labels(labels, None, None if features is None else _kept(features, usable))

    def _scores(self, reader: TileReader, job: TileJob) -> tuple[Floats, Array, Floats | None]:
        """The scores of the cells, the evidence of their squares if that is needed, and the features to keep."""
        model, recipe, segmenter = self.model, self.recipe, self.model.segmenter
        (rows, columns), k, is_fine = job.with_halo.shape, segmenter.k, self.factor > 1
        scores = np.zeros((k, rows, columns), np.float32)
        evidence = np.zeros((k * is_fine, rows * reader.factor, columns * reader.factor), np.uint8)
        features = np.zeros((rows, columns, recipe.length), np.float32) if self.keep_features else None
        squares, weights = model.square_features(recipe), model.block_weights(of_squares=is_fine)
        for box, pixels, region in reader.parts(model.blocks, len(weights)):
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
                    scores[:, *cells] = squares.in_cells(sums[-k:], *place) + segmenter.bias[:, None, None]
                if is_fine and segmenter.squares:
                    fine = squares.in_squares(sums[:k], *place) + segmenter.squares.bias[:, None, None]
                    evidence[:, *reader.squares_of(box)] = evidence_of(fine)
        return scores, evidence, features


@dataclass(frozen=True, eq=False)
class WindowLabeller(Labeller):
    """Shows each cell to a model of whole pictures."""

    model: Predictor[Any]
    marks_unfamiliar: bool

    @property
    def recipe(self) -> Recipe:
        return self.model.recipe.with_depth(self.depth)

    @property
    def halo(self) -> int:
        return -(-max(self.cell) // (2 * self.stride)) * self.marks_unfamiliar

    @property
    def largest_tile(self) -> int:
        return isqrt(_TILE_BYTES // (8 * self.model.recipe.length))

    def label(self, job: TileJob) -> tuple[TileReader, _Labels]:
        reader, recipe = TileReader(self.depth, job), self.recipe
        features = np.zeros((*job.with_halo.shape, recipe.length), np.float32)
        for box, pixels, region in reader.parts():
            cells = box.slices(job.with_halo)
            wanted = (reader.tissue() & reader.sound)[cells]
            features[cells] = window_features(recipe, job.grid, box, pixels, region, wanted)
        usable = reader.tissue() & reader.sound
        (labels, uncertainty), unfamiliar = np.zeros((2, *usable.shape), np.uint8), np.zeros_like(usable)
        if usable.any():
            probabilities, unfamiliar[usable] = self.model.predict_rows(features[usable])
            chosen = self.model.decide(probabilities)
            labels[usable] = chosen + 1
            uncertainty[usable] = np.rint(255 * (1 - probabilities[np.arange(len(chosen)), chosen]))
        if self.marks_unfamiliar:
            straddling = _beside_their_class(labels, unfamiliar, self.halo)
            unfamiliar, uncertainty[straddling] = unfamiliar & ~straddling, 254
            labels[unfamiliar] = UNFAMILIAR
        uncertainty[unfamiliar] = 255
        return reader, _Labels(labels, uncertainty, _kept(features, usable) if self.keep_features else None)


def _beside_their_class(labels: Array, unfamiliar: Mask, radius: int) -> Mask:
    """The unfamiliar windows near a familiar one of the same label: most only straddle the edge of its region."""
    found = np.zeros_like(unfamiliar)
    for label in np.unique(labels[unfamiliar]):
        found |= (labels == label) & dilated((labels == label) & ~unfamiliar, radius)
    return found & unfamiliar


@dataclass(frozen=True, eq=False)
class PixelLabeller(Labeller):
    """Classifies each pixel."""

    model: TaughtModel

    @property
    def factor(self) -> int:
        return self.stride

    @property
    def margin(self) -> int:
        return self.model.classifier.margin

    @property
    def halo(self) -> int:
        return int(not self.model.labels_glass)  # For the glass alone: the classifier reads its own margin.

    @property
    def largest_tile(self) -> int:
        classifier = self.model.classifier
        pixel_bytes = 24 + 6 * classifier.channels + len(classifier.classes)
        side = max(isqrt(_PIXEL_TILE_BYTES // pixel_bytes) - 2 * self.margin, self.margin)
        return max(side // self.stride - 2 * self.halo, 1)

    def label(self, job: TileJob) -> tuple[TileReader, _Labels]:
        reader, classifier = TileReader(self.depth, job, 1), self.model.classifier
        labels, probability = np.zeros((2, *job.with_halo.scaled(self.stride).shape), np.uint8)
        side = (self.largest_tile + 2 * self.halo) * self.stride
        for box, pixels, region in reader.read(side, self._region):
            window = job.grid.squares(box)
            window = window._replace(left=window.left - region.left, top=window.top - region.top)
            labels[reader.squares_of(box)], probability[reader.squares_of(box)] = classifier.predict(
                pixels, window
            )
        inside = reader.tissue()
        return reader, _Labels(labels * inside, ~probability * inside)

    def _region(self, grid: CellGrid, box: Box) -> Box:
        return (
            grid.squares(box)
            .padded(self.margin)
            .aligned(self.model.classifier.period)
            .clipped(grid.picture_shape)
        )

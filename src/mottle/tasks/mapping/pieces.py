"""One worker's job: reading a tile of a slide, and describing or labelling its cells."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from mottle.arrays import Array, Floats, Mask
from mottle.descriptors.resizing import resized
from mottle.descriptors.spaces import as_bytes
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, Tile, cell_features, window_features
from mottle.images.slides import Slide
from mottle.parallel import serial_blas
from mottle.tasks.classify.model import Classifier
from mottle.tasks.grouping.model import Groups
from mottle.tasks.mapping.model import Segmentation
from mottle.tasks.mapping.results import BACKGROUND, DAMAGED
from mottle.tasks.matching.model import References

Mapper: TypeAlias = Segmentation | Classifier | References | Groups
_OVERVIEW_SIDE = 1500


@dataclass(frozen=True, eq=False)
class Piece:
    """Some cells of a slide."""

    slide: Slide
    lattice: Lattice
    tile: Tile
    around: Tile
    """The tile with every cell that can affect its labels."""

    tissue: Mask
    """For the cells of `around`."""


class Labelled(NamedTuple):
    labels: Array
    uncertainty: Array
    preview: bytes
    """The tile's part of the overview, as a JPEG."""

    damaged: list[Tile]
    features: Floats | None


def overview_box(squares: Tile, picture: tuple[int, int]) -> Tile:
    """Where some pixels of a picture lie in its overview."""
    factor = max(1.0, max(picture) / _OVERVIEW_SIDE)
    top, left = int(squares.top / factor), int(squares.left / factor)
    return Tile(
        top, left, max(int(squares.bottom / factor), top + 1), max(int(squares.right / factor), left + 1)
    )


def read_tile(slide: Slide, box: Tile) -> tuple[Array, list[Tile]]:
    """Raw pixels, and the parts of them that could not be read."""
    pixels, damaged = slide.read(box.top, box.left, *box.shape)
    return pixels, [Tile(*each) for each in damaged]


def describe_piece(recipe: Recipe, piece: Piece) -> tuple[Floats, Mask] | PictureError:
    """The features of a piece's cells, and which of them are usable."""
    try:
        read = piece.lattice.needed(piece.around, recipe.blocks)
        raw, damaged = read_tile(piece.slide, read)
        pixels = recipe.depth.scaled_tile(raw, piece.slide.value_range)
        features = cell_features(recipe, piece.lattice, piece.around, pixels, read)
    except PictureError as error:
        return PictureError(str(error))
    return features, piece.tissue & ~_touched(piece, damaged)


@serial_blas()
def label_piece(model: Mapper, recipe: Recipe, keep_features: bool, piece: Piece) -> Labelled | PictureError:
    """The labels of a piece's own tile. ``recipe`` is the model's, with the user's range."""
    lattice, around = piece.lattice, piece.around
    uncertainty = np.zeros(around.shape, np.uint8)
    try:
        read = lattice.needed(around, recipe.blocks if isinstance(model, Segmentation) else ())
        raw, damaged = read_tile(piece.slide, read)
        pixels = recipe.depth.scaled_tile(raw, piece.slide.value_range)
        touched = _touched(piece, damaged)
        usable = piece.tissue & ~touched
        if isinstance(model, Segmentation):
            features = cell_features(recipe, lattice, around, pixels, read)
            index = model.label(features, usable)
        else:
            features = window_features(recipe, lattice, around, pixels, read, usable)
            index = np.zeros(around.shape, np.uint8)
            if usable.any():
                probabilities, unfamiliar = model.answer(features[usable])
                index[usable] = probabilities.argmax(axis=1)
                uncertainty[usable] = np.where(
                    unfamiliar, 255, np.rint(255 * (1 - probabilities.max(axis=1)))
                )
    except PictureError as error:
        return PictureError(str(error))
    labels = np.where(usable, index + 1, np.where(piece.tissue, DAMAGED, BACKGROUND)).astype(np.uint8)
    own, squares = piece.tile.inside(around), lattice.squares(piece.tile)
    preview = as_bytes(resized(pixels[squares.inside(read)], overview_box(squares, lattice.picture).shape))
    kept = np.where(usable[own][..., None], features[own], np.float32(np.nan)) if keep_features else None
    marked = damaged if (labels == DAMAGED).any() else []
    return Labelled(
        labels[own].copy(), uncertainty[own].copy(), cv2.imencode(".jpg", preview)[1].tobytes(), marked, kept
    )


def _touched(piece: Piece, damaged: list[Tile]) -> Mask:
    """The cells that overlap pixels which could not be read."""
    rows, columns = piece.lattice.spans(piece.around)
    touched = np.zeros(piece.around.shape, bool)
    for box in damaged:
        across = (columns[:, 0] < box.right) & (columns[:, 1] > box.left)
        touched |= np.outer((rows[:, 0] < box.bottom) & (rows[:, 1] > box.top), across)
    return touched

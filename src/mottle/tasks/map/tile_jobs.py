"""One worker's job: reading a tile of a slide, and describing or labelling its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Tile
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, Lighting, cell_features, window_features
from mottle.imageops.color import as_bytes
from mottle.imageops.resize import resized
from mottle.images.slides import Slide
from mottle.parallel import serial_blas
from mottle.tasks.classify.classifier import Classifier
from mottle.tasks.group.grouping import Groups
from mottle.tasks.map.maps import BACKGROUND, DAMAGED
from mottle.tasks.map.textures import Segmentation
from mottle.tasks.match.references import References

Mapper: TypeAlias = Segmentation | Classifier | References | Groups
PART_SIDE = 1104
"""Pixels along the side of what is described at once, which bounds a worker's memory."""
GLASS = 244
_OVERVIEW_SIDE = 1500


@dataclass(frozen=True, eq=False)
class TileJob:
    """Some cells of a slide."""

    slide: Slide
    lattice: Lattice
    tile: Tile
    around: Tile
    """The tile with every cell that can affect its labels."""

    tissue: Mask
    """For the cells of `around`."""

    lighting: Lighting = field(default_factory=dict)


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


def read_scaled(recipe: Recipe, slide: Slide, box: Tile) -> tuple[Array, list[Tile]]:
    """Scaled pixels, and the parts of them that could not be read."""
    raw, damaged = slide.read(box.top, box.left, *box.shape)
    return recipe.depth.scaled_tile(raw, slide.value_range), [Tile(*each) for each in damaged]


def touched_by(damaged: list[Tile], lattice: Lattice, tile: Tile) -> Mask:
    """The cells of a tile that overlap pixels which could not be read."""
    touched = np.zeros(tile.shape, bool)
    for box in damaged:
        rows, columns = lattice.spans(tile)
        across = (columns[:, 0] < box.right) & (columns[:, 1] > box.left)
        touched |= np.outer((rows[:, 0] < box.bottom) & (rows[:, 1] > box.top), across)
    return touched


def describe_piece(recipe: Recipe, piece: TileJob) -> tuple[Floats, Mask] | PictureError:
    """The features of a piece's cells, and which of them are usable."""
    try:
        described = _described(recipe, piece, windows=False)
    except PictureError as error:
        return PictureError(str(error))
    return described.features, described.usable


@serial_blas()
def label_piece(
    model: Mapper, recipe: Recipe, keep_features: bool, piece: TileJob
) -> Labelled | PictureError:
    """The labels of a piece's own tile. ``recipe`` is the model's, with the user's range."""
    try:
        features, usable, preview, damaged = _described(
            recipe, piece, windows=not isinstance(model, Segmentation)
        )
    except PictureError as error:
        return PictureError(str(error))
    index, uncertainty = np.zeros((2, *usable.shape), np.uint8)
    if isinstance(model, Segmentation):
        index = model.label(features, usable)
    elif usable.any():
        probabilities, unfamiliar = model.answer(features[usable])
        index[usable] = probabilities.argmax(axis=1)
        uncertainty[usable] = np.where(unfamiliar, 255, np.rint(255 * (1 - probabilities.max(axis=1))))
    labels = np.where(usable, index + 1, np.where(piece.tissue, DAMAGED, BACKGROUND)).astype(np.uint8)
    own = piece.tile.inside(piece.around)
    kept = np.where(usable[own][..., None], features[own], np.float32(np.nan)) if keep_features else None
    marked = damaged if (labels == DAMAGED).any() else []
    return Labelled(labels[own].copy(), uncertainty[own].copy(), _jpeg(preview), marked, kept)


def preview_piece(recipe: Recipe, piece: TileJob) -> bytes | PictureError:
    """Only the preview of a piece whose labels are known."""
    preview = _blank_preview(piece)
    try:
        for part in _parts_with_tissue(piece):
            if own := part.overlap(piece.tile):
                read = piece.lattice.squares(own)
                _draw(preview, piece, own, read_scaled(recipe, piece.slide, read)[0], read)
    except PictureError as error:
        return PictureError(str(error))
    return _jpeg(preview)


def _jpeg(preview: Array) -> bytes:
    return cv2.imencode(".jpg", preview)[1].tobytes()


def _blank_preview(piece: TileJob) -> Array:
    shown = overview_box(piece.lattice.squares(piece.tile), piece.lattice.picture)
    return np.full((*shown.shape, 3), GLASS, np.uint8)


def _draw(preview: Array, piece: TileJob, cells: Tile, pixels: Array, read: Tile) -> None:
    """Put some of a piece's own cells in its preview, given the pixels of a box around them."""
    lattice = piece.lattice
    shown = overview_box(lattice.squares(piece.tile), lattice.picture)
    if box := overview_box(lattice.squares(cells), lattice.picture).overlap(shown):
        small = resized(pixels[lattice.squares(cells).inside(read)], box.shape)
        preview[box.inside(shown)] = np.atleast_3d(as_bytes(small))


class _Described(NamedTuple):
    features: Floats
    usable: Mask
    preview: Array
    damaged: list[Tile]


def _described(recipe: Recipe, piece: TileJob, *, windows: bool) -> _Described:
    """The cells of `TileJob.around`, a part at a time: pooled from maps, or as ``windows`` cut out one by one."""
    lattice, around = piece.lattice, piece.around
    features, usable = np.zeros((*around.shape, recipe.length), np.float32), piece.tissue.copy()
    preview, damaged = _blank_preview(piece), []
    for part in _parts_with_tissue(piece):
        cells, read = part.inside(around), lattice.needed(part, () if windows else recipe.blocks)
        pixels, faults = read_scaled(recipe, piece.slide, read)
        usable[cells] &= ~touched_by(faults, lattice, part)
        damaged += faults
        if windows:
            features[cells] = window_features(recipe, lattice, part, pixels, read, usable[cells])
        else:
            features[cells] = cell_features(recipe, lattice, part, pixels, read, piece.lighting)
        if own := part.overlap(piece.tile):
            _draw(preview, piece, own, pixels, read)
    return _Described(features, usable, preview, damaged)


def _parts_with_tissue(piece: TileJob) -> Iterator[Tile]:
    lattice = piece.lattice
    # Deep pixels become floats, of four times the bytes.
    most = PART_SIDE if piece.slide.dtype == np.uint8 else PART_SIDE // 2
    # Cells that overlap widely share most of their pixels, so a part grows with them.
    side = max(1, max(most, min(*lattice.cell, 3 * most // 2)) // lattice.stride)
    parts = piece.around.parts((side, side))
    return (part for part in parts if piece.tissue[part.inside(piece.around)].any())

"""Finding the textures in a sample drawn from all the pictures, so that a label means the same on each."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from mottle.arrays import Array, Mask
from mottle.errors import DataError, PictureError
from mottle.features.depth import learn_ranges
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, Tile, margin_of, pinned
from mottle.learning.segmenting import Segmenter
from mottle.learning.stages import SEED
from mottle.parallel import Pool
from mottle.progress import Progress
from mottle.tasks.mapping.model import Segmentation, encoded_grid
from mottle.tasks.mapping.pieces import Piece, describe_piece, read_tile
from mottle.tasks.mapping.subjects import Subject

_CELLS = 60_000
_VALUES = 2**23
_PIXELS = 2**28
_PATCH_CELLS = 24
_LEAST_PATCH_CELLS = 8
_PIECE_SIDE = 2048
_PINNING_PATCHES = 32
_PINNING_SIDE = 384


def fit_segmentation(
    subjects: list[Subject],
    recipe: Recipe,
    *,
    features: str,
    k: int | None,
    cell: int,
    stride: int,
    microns_per_pixel: float | None,
    pool: Pool,
) -> Segmentation:
    pieces = _sample(subjects, cell, stride, min(_CELLS, _VALUES // recipe.length, _PIXELS // stride**2))
    if not pieces:
        raise DataError("found no tissue: if these pictures have no glass to skip, use --background none")
    recipe = _settled(recipe, pieces[:: -(-len(pieces) // _PINNING_PATCHES)], pool)
    progress = Progress("Sampling textures", len(pieces))
    patches, faults = [], []
    for outcome in pool.map(partial(describe_piece, recipe), pieces):
        if isinstance(outcome, PictureError):  # Mapping names the picture.
            faults.append(outcome)
        elif outcome[1].any():
            patches.append((outcome[0], _inner(outcome[1])))
        progress.advance()
    if not patches:
        raise DataError(
            f"found no usable picture: {faults[0] if faults else 'every tile that was read is damaged'}"
        )
    encoder = Encoder.fit(recipe, np.concatenate([grid[usable] for grid, usable in patches]))
    patches = [(encoded_grid(encoder, grid), usable) for grid, usable in patches]
    segmenter, reason = Segmenter.fit(patches, k)
    return Segmentation(recipe, features, cell, stride, microns_per_pixel, encoder, segmenter, reason)


def _inner(usable: Mask) -> Mask:
    """Without the cells on the tissue's edge, which are half glass and would take a label for themselves."""
    inner = cv2.erode(usable.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    return inner if 2 * inner.sum() > usable.sum() else usable


def _sample(subjects: list[Subject], cell: int, stride: int, cells: int) -> list[Piece]:
    """Every cell if there are few. Otherwise seeded patches: some from each picture, and more from those with more."""
    lattices = [Lattice(subject.slide.shape, (cell, cell), stride) for subject in subjects]
    side = max(1, _PIECE_SIDE // stride)
    if sum(lattice.shape[0] * lattice.shape[1] for lattice in lattices) <= cells:
        return [
            piece
            for s, lattice in zip(subjects, lattices, strict=True)
            for piece in s.pieces(lattice, (side, side))
        ]
    side = min(side, _PATCH_CELLS, max(_LEAST_PATCH_CELLS, int((cells / len(subjects)) ** 0.5)))
    wanted = max(1, cells // side**2)
    random = np.random.default_rng(SEED)
    areas = np.array(
        [
            subject.tissue_share * np.prod(lattice.shape)
            for subject, lattice in zip(subjects, lattices, strict=True)
        ]
    )
    quotas = np.maximum(np.rint(wanted * areas / (areas.sum() or 1)), 1).astype(int)
    drawn = np.sort(random.permutation(len(subjects))[: 2 * wanted])
    return [
        piece for each in drawn for piece in subjects[each].drawn(lattices[each], side, quotas[each], random)
    ]


def _settled(recipe: Recipe, pieces: list[Piece], pool: Pool) -> Recipe:
    """The recipe with what a first look at the pixels decides: the range of deep ones, and whole-picture means."""
    read = pool.map(partial(_corner, 2 * margin_of(recipe.blocks) + 1), pieces)
    seen = [(piece.slide, pixels) for piece, pixels in zip(pieces, read, strict=True) if pixels is not None]
    deep = [pixels for slide, pixels in seen if pixels.dtype != np.uint8 and slide.value_range is None]
    # The slides are the whole set here, so even one patch may set the range.
    learnt = learn_ranges(
        2 * [(pixels.dtype.name, float(pixels.min()), float(pixels.max())) for pixels in deep]
    )
    recipe = replace(recipe, depth=replace(recipe.depth, learnt=learnt))
    sample = [recipe.depth.scaled_tile(pixels, slide.value_range) for slide, pixels in seen]
    return pinned(recipe, sample) if sample else recipe


def _corner(least_side: int, piece: Piece) -> Array | None:
    """Some pixels of a piece; None if it is too small or cannot be read."""
    picture = piece.lattice.picture
    side = max(_PINNING_SIDE, 2 * least_side)
    top, left = (
        max(0, min(start, length - side))
        for start, length in zip(piece.lattice.squares(piece.tile), picture, strict=False)
    )
    try:
        pixels, _ = read_tile(piece.slide, Tile(top, left, top + side, left + side).grown(0, picture))
    except PictureError:
        return None
    return pixels if min(picture) >= least_side else None

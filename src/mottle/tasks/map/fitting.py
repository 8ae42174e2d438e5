"""Finding the textures in a sample drawn from all the pictures, so that a label means the same on each."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.limits import CELL_VALUES
from mottle._core.progress import Progress
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.depth import extremes, learn_ranges, unwidened
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, margin_of, pinned
from mottle.images.slides import Slide
from mottle.learning.segmentation import Segmenter
from mottle.learning.stages import SEED
from mottle.parallel import Pool
from mottle.tasks.map.lighting import lightings_of
from mottle.tasks.map.map_slides import MapSlide
from mottle.tasks.map.textures import Segmentation, encoded_grid
from mottle.tasks.map.tile_jobs import TileJob, describe_piece

_CELLS = 60_000
_VALUES = 2**23
_PIXELS = 2**28
_PATCH_CELLS = 24
_LEAST_PATCH_CELLS = 8
_PIECE_SIDE = 2048
_PINNING_PATCHES = 32
_PINNING_SIDE = 384


def fit_segmentation(
    subjects: list[MapSlide],
    recipe: Recipe,
    *,
    features: str,
    k: int | None,
    cell: int,
    stride: int,
    microns_per_pixel: float | None,
    pool: Pool,
) -> Segmentation:
    if not any(block.learns for block in recipe.blocks):
        _require_short(recipe.length)
    pieces = _sample(
        subjects, cell, stride, min(_CELLS, max(1, _VALUES // recipe.length), _PIXELS // stride**2)
    )
    if not pieces:
        raise DataError("found no tissue: if these pictures have no glass to skip, use --background none")
    recipe, pieces = _settled(recipe, subjects, pieces, pool)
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
    _require_short(patches[0][0].shape[2])
    segmenter, reason = Segmenter.fit(patches, k)
    return Segmentation(recipe, features, cell, stride, microns_per_pixel, encoder, segmenter, reason)


def _require_short(length: int) -> None:
    if length > CELL_VALUES:
        raise OptionError(
            f"these features have {length:,} values a cell, and a map takes at most {CELL_VALUES:,}: "
            "use fewer bins, or add pca=64, say"
        )


def _inner(usable: Mask) -> Mask:
    """Without the cells on the tissue's edge, which are half glass and would take a label for themselves."""
    inner = cv2.erode(usable.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    return inner if 2 * inner.sum() > usable.sum() else usable


def _sample(subjects: list[MapSlide], cell: int, stride: int, cells: int) -> list[TileJob]:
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


def _settled(
    recipe: Recipe, subjects: list[MapSlide], pieces: list[TileJob], pool: Pool
) -> tuple[Recipe, list[TileJob]]:
    """With what a first look at the pixels decides: the range of deep ones, each picture's light, and means."""
    some = pieces[:: -(-len(pieces) // _PINNING_PATCHES)]
    read = pool.map(partial(_corner, 2 * margin_of(recipe.blocks) + 1), some)
    seen = [(piece.slide, pixels) for piece, pixels in zip(some, read, strict=True) if pixels is not None]
    deep: dict[Slide, list[Array]] = {}
    for slide, pixels in seen:
        if pixels.dtype != np.uint8 and slide.value_range is None and unwidened(pixels) is None:
            deep.setdefault(slide, []).append(pixels)
    # The slides are the whole set here, so even one may set the range. A slide's patches have one shape.
    learnt = learn_ranges((extremes(np.concatenate(patches)) for patches in deep.values()), slides=True)
    recipe = replace(recipe, depth=replace(recipe.depth, learnt=learnt))
    lit = {
        slide: each for slide, each in lightings_of(subjects, recipe, pool).items() if isinstance(each, dict)
    }
    sample = [
        (recipe.depth.scaled_tile(pixels, slide.value_range), lit[slide])
        for slide, pixels in seen
        if slide in lit
    ]
    pieces = [replace(piece, lighting=lit[piece.slide]) for piece in pieces if piece.slide in lit]
    return pinned(recipe, sample) if sample else recipe, pieces


def _corner(least_side: int, piece: TileJob) -> Array | None:
    """Some pixels of a piece; None if it is too small or cannot be read."""
    picture = piece.lattice.picture
    side = max(_PINNING_SIDE, 2 * least_side)
    top, left = (
        max(0, min(start, length - side))
        for start, length in zip(piece.lattice.squares(piece.tile), picture, strict=False)
    )
    try:
        pixels, _ = piece.slide.read(top, left, min(side, picture[0]), min(side, picture[1]))
    except PictureError:
        return None
    return pixels if min(picture) >= least_side else None

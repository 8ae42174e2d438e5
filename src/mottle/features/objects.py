"""Features for each object of a label picture.

An object is cut out with its mask, and everything outside the mask is made black, so no other pixel can reach its
row. Resizing and blurring are normalised convolutions (Knutsson and Westin, 1993): the step is applied to the
cut-out and to its mask, and one is divided by the other, so that the black does not darken the object's edge.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.display import counted
from mottle._core.progress import log
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.covariance import Covariance
from mottle.descriptors.custom import CustomDescriptor
from mottle.descriptors.glcm import GLCM
from mottle.descriptors.pooling import Cells, count_pixels
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.band_blocks import band_planes, takes_all_bands
from mottle.features.depth import RangeNeededError
from mottle.features.encoder import Encoder
from mottle.features.extraction import DOUBTFUL_RANGE, empty_rows, with_absolute_path, with_learnt_ranges
from mottle.features.recipe import Recipe, WorkingSize
from mottle.features.spec import Block
from mottle.features.steps import Pooling, Preprocess, Resize
from mottle.features.tiles import margin_of
from mottle.imageops.blur import blurred
from mottle.imageops.checks import with_color
from mottle.imageops.color import planes_of
from mottle.imageops.illumination import LIGHT_FITTERS
from mottle.images.bands import BandChoice, BandList
from mottle.images.decode import Picture, read_picture
from mottle.images.label_pictures import LabelPicture, read_labels
from mottle.images.sources import Collection, Source
from mottle.parallel import Pool

LabelledSource = tuple[Source, LabelPicture]

_THREADED_AREA = 80 * 80
"""Threads that describe smaller objects spend their time passing the GIL back and forth."""

# An object is sparse if its box has more pixels than this, and so many times its own.
_SPARSE_BOX, _SPARSE_RATIO = 2**16, 16
_BAND_ROWS = 64
_SAMPLED_PICTURES = 32


class _Object(NamedTuple):
    """One label's pixels, as horizontal runs from top to bottom."""

    rows: Integers
    starts: Integers
    stops: Integers
    box: tuple[slice, slice]
    area: int

    def coordinates(self) -> tuple[Integers, Integers]:
        """The row and column of each pixel."""
        lengths = self.stops - self.starts
        columns = np.arange(self.area) + np.repeat(self.stops - np.cumsum(lengths), lengths)
        return np.repeat(self.rows, lengths), columns

    @property
    def is_sparse(self) -> bool:
        rows, columns = self.box
        size = (rows.stop - rows.start) * (columns.stop - columns.start)
        return bool(size > max(_SPARSE_BOX, _SPARSE_RATIO * self.area))


def object_recipe(
    blocks: Sequence[Block], value_range: Range | None, bands: BandList | None = None
) -> Recipe:
    """The blocks without `min-side` and `max-side`, which would give each object a scale of its own."""
    if any(block.resize.crop for block in blocks):
        raise OptionError("crop and regions both choose a part of the picture: leave out crop")
    unscaled = [replace(block, resize=Resize(size=block.resize.size)) for block in blocks]
    return replace(Recipe.of(unscaled, value_range, bands), decoded_side=None)


def sample_objects(pictures: Sequence[LabelledSource], bands: BandList | None = None) -> Collection:
    """The largest object of some of the pictures, on which to try a user's function."""
    sources = []
    for source, label_picture in pictures[:: -(-len(pictures) // _SAMPLED_PICTURES)]:
        picture, labels = _read(source, label_picture, BandChoice.of(bands))
        if objects := _find_objects(labels):
            largest = max(objects, key=lambda each: each.area)
            sources.append(Source(source.name, _cut_out(picture.pixels, labels, largest)[0][0]))
    return Collection(sources or [pictures[0][0]])


def extract_objects(pictures: Sequence[LabelledSource], recipe: Recipe, pool: Pool) -> Floats:
    """A row for each object, by picture and then by label, with the steps that learn fitted to those rows."""
    several = len(pictures) > 1
    if several and pool.executor is not None:
        pictures = [
            (with_absolute_path(source), labels.absolute() if isinstance(labels, Path) else labels)
            for source, labels in pictures
        ]
    describe = partial(_describe_picture, recipe, Pool(1) if several else pool.local)
    try:
        results = list((pool if several else Pool(1)).map(describe, pictures))
    except RangeNeededError:
        recipe = with_learnt_ranges([source for source, _ in pictures], recipe, pool)
        return extract_objects(pictures, recipe, pool)
    if doubtful := [source for (source, _), (_, dark) in zip(pictures, results, strict=True) if dark]:
        log.warning(DOUBTFUL_RANGE, doubtful[0].name)
    rows = np.concatenate([rows for rows, _ in results])
    if missing := np.count_nonzero(np.isnan(rows).any(axis=1)):
        log.info("%s of %s got NaN for some features.", f"{missing:,}", counted(len(rows), "object"))
    return np.hstack(
        [_encode(recipe.only([block]), rows[:, recipe.span_of(block)]) for block in recipe.blocks]
    )


def _encode(recipe: Recipe, rows: Floats) -> Floats:
    """One block's rows after its fitted steps, which learn only from the objects that it could describe."""
    if not recipe.learns:
        return rows
    usable = ~np.isnan(rows[:, 0])
    # With nothing to learn from, blank rows still show how many columns the steps give.
    sample = rows[usable] if usable.any() else np.zeros((max(1, len(rows)), recipe.length), np.float32)
    described = Encoder.fit(recipe, sample).apply(sample)
    encoded = np.full((len(rows), described.shape[1]), np.nan, np.float32)
    encoded[usable] = described[: np.count_nonzero(usable)]
    return encoded


def _read(source: Source, label_picture: LabelPicture, bands: BandChoice) -> tuple[Picture, Array]:
    try:
        picture = read_picture(source, bands=bands)
    except PictureError as error:
        raise PictureError(f"{source.name}: {error}") from error
    labels, (height, width) = read_labels(label_picture), picture.pixels.shape[:2]
    if labels.shape != (height, width):
        raise DataError(
            f"{source.name} is {width}×{height} pixels, but its label picture is {labels.shape[1]}×"
            f"{labels.shape[0]}: give regions of the same size"
        )
    return picture, labels


def _describe_picture(recipe: Recipe, pool: Pool, job: LabelledSource) -> tuple[Floats, bool]:
    """The rows of one picture's objects, and whether the picture's range may be wrong."""
    picture, labels = _read(*job, recipe.depth.wanted)
    try:
        pixels = recipe.depth.scaled(picture)
    except PictureError as error:
        raise PictureError(f"{job[0].name}: {error}") from error
    objects = _find_objects(labels)
    rows = empty_rows(len(objects), recipe)
    rows.fill(np.nan)
    passes = _passes(recipe, pixels)

    def describe(index: int) -> None:
        try:
            for each in passes:
                _describe_object(each, labels, objects[index], rows[index])
        except Exception as error:
            label = labels[objects[index].rows[0], objects[index].starts[0]]
            error.add_note(f"The object was {label} of {job[0].name}.")
            raise

    threaded = sum(each.area for each in objects) > _THREADED_AREA * len(objects)
    list((pool if threaded else Pool(1)).map(describe, range(len(objects))))
    return rows, recipe.depth.underfills_range(picture, pixels)


def _find_objects(labels: Array) -> list[_Object]:
    """The objects in ascending order. Runs are sorted, so neither the labels' values nor their number matters."""
    width = labels.shape[1]
    changes = np.ones(labels.shape, np.bool_)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=changes[:, 1:])
    firsts = np.flatnonzero(changes)
    rows, starts = np.divmod(firsts, width)
    values, lengths = labels[rows, starts], np.diff(firsts, append=labels.size)
    order = np.flatnonzero(values > 0)
    order = order[np.argsort(values[order], kind="stable")]
    rows, starts, stops = rows[order], starts[order], (starts + lengths)[order]
    begins = np.unique(values[order], return_index=True)[1]
    facts = (
        begins,
        np.append(begins, len(order))[1:],
        np.minimum.reduceat(starts, begins),
        np.maximum.reduceat(stops, begins),
        np.add.reduceat(stops - starts, begins),
    )
    return [
        _Object(rows[a:b], starts[a:b], stops[a:b], np.s_[rows[a] : rows[b - 1] + 1, left:right], area)
        for a, b, left, right, area in zip(*(each.tolist() for each in facts), strict=True)
    ]


class _Pass(NamedTuple):
    """A picture or one of its planes, and the blocks that read it at one working size, with their columns."""

    pixels: Array
    size: WorkingSize
    blocks: list[tuple[Block, slice]]


def _passes(recipe: Recipe, pixels: Array) -> list[_Pass]:
    passes = []
    for size, indices in recipe.blocks_by_size.items():
        apart = [index for index in indices if recipe.bands and not takes_all_bands(recipe.blocks[index])]
        if whole := [(recipe.blocks[index], recipe.spans[index]) for index in indices if index not in apart]:
            passes.append(_Pass(pixels, size, whole))
        for number, plane in enumerate(band_planes(pixels[None], size[1])[0] if apart else ()):
            starts = (
                (recipe.applied[i], recipe.spans[i].start + number * recipe.applied[i].length) for i in apart
            )
            blocks = [(block, slice(start, start + block.length)) for block, start in starts]
            passes.append(_Pass(plane, (size[0], False), blocks))
    return passes


def _describe_object(job: _Pass, labels: Array, item: _Object, row: Floats) -> None:
    """Fill in the columns of each block for which the object is large enough."""
    pixels, (resize, color), blocks = job
    boxed: tuple[Array, Mask] | None = None
    for block, span in blocks:
        with suppress(PictureError):
            values = _describe_sparse(block, pixels, labels, item) if item.is_sparse else None
            if values is None:
                if boxed is None:
                    stack, mask = _cut_out(pixels, labels, item)
                    boxed = _resized(resize, with_color(stack, color), mask)
                values = _describe_masked(block, *boxed)
            row[span] = block.postprocess.apply_stateless(values, block.descriptor)[0]


def _cut_out(pixels: Array, labels: Array, item: _Object) -> tuple[Array, Mask]:
    """A stack of one with the object on black in its box, and its mask."""
    mask = labels[item.box] == labels[item.rows[0], item.starts[0]]
    return _on_black(pixels[item.box][None], mask), mask


def _on_black(stack: Array, mask: Mask) -> Array:
    return np.multiply(stack, mask if stack.ndim == 3 else mask[..., None], order="C")


def _resized(resize: Resize, stack: Array, mask: Mask) -> tuple[Array, Mask]:
    if resize.size is None:
        return stack, mask
    stack, coverage = _normalized(resize.apply, stack, mask)
    mask = coverage >= coverage.max() / 2
    return _on_black(stack, mask), mask


def _normalized(step: Callable[[Array], Array], stack: Array, mask: Mask) -> tuple[Array, Floats]:
    """A linear step that averages only pixels of the mask, and the share of each result that the mask covered."""
    coverage = step(mask[None].astype(np.float32))[0]
    if mask.all():
        return step(stack), coverage
    values = step(stack.astype(np.float32))
    values /= np.maximum(coverage if stack.ndim == 3 else coverage[..., None], 1e-6)
    return np.rint(values).astype(np.uint8) if stack.dtype == np.uint8 else np.minimum(values, 1), coverage


def _preprocessed(preprocess: Preprocess, stack: Array, mask: Mask) -> Array:
    """`Preprocess.apply`, with the light measured on the object and the blur kept within it."""
    if preprocess.channel not in ("gray", "color"):
        stack = _on_black(Preprocess(preprocess.channel).apply(stack, {}), mask)
    if light := preprocess.light:
        # CLAHE and Tan and Triggs' method read neighbours, for which black would be a strong edge.
        stack = stack.copy()
        stack[0, ~mask] = np.median(stack[0, mask], axis=0)
        fitter = LIGHT_FITTERS.get(light)
        steps = [fitter.fit([(plane, mask)]) for plane in planes_of(stack[0])] if fitter else None
        stack = _on_black(Preprocess(light=light).apply(stack, {}, steps), mask)
    if preprocess.blur:
        stack = _on_black(_normalized(partial(blurred, sigma=preprocess.blur), stack, mask)[0], mask)
    return stack


def _describe_masked(block: Block, stack: Array, mask: Mask, cells: Cells | None = None) -> Floats:
    """One row. Raises `PictureError` if no pixel counts."""
    descriptor, stack = block.descriptor, _preprocessed(block.preprocess, stack, mask)
    if not isinstance(descriptor, MapDescriptor):
        is_masked = isinstance(descriptor, Covariance) and not mask.all()
        return descriptor.describe(stack, mask) if is_masked else descriptor.describe(stack)  # type: ignore[call-arg]
    cells = cells or block.pooling.cells((mask.shape[0], mask.shape[1]), descriptor.reach)
    values = descriptor.describe(stack, cells, mask)
    # Zeros may mean that no pixel counted, or a black object. Only counting the pixels tells which.
    if not (
        values.any()
        or count_pixels(mask.shape, cells, descriptor.inside(mask), margin=descriptor.reach).any()
    ):
        raise PictureError("nothing to count")
    return values.reshape(1, -1)


def _describe_sparse(block: Block, pixels: Array, labels: Array, item: _Object) -> Floats | None:
    """One row, at the cost of the object's area and not its box's; None if the block needs the box."""
    descriptor, preprocess = block.descriptor, block.preprocess
    if block.resize.size:
        return None
    if isinstance(descriptor, Covariance):
        side = 2 * descriptor.cell
        if not cv2.erode(
            _packed(pixels, item, side)[1].view(np.uint8), np.ones((side, side), np.uint8)
        ).any():
            raise PictureError("nothing to count")
    is_built_in_map = isinstance(descriptor, MapDescriptor) and not isinstance(descriptor, CustomDescriptor)
    if not is_built_in_map or block.pooling != Pooling() or preprocess.light:
        return None
    # Packing would shift its pyramid's grid.
    if isinstance(descriptor, MapDescriptor) and descriptor.period > 1:
        return None
    if isinstance(descriptor, GLCM):
        return None if preprocess.blur else _describe_pairs(block, descriptor, pixels, labels, item)
    stack, mask, cells = _packed(pixels, item, margin_of([block]))
    return _describe_masked(block, with_color(stack, block.color), mask, cells)


def _describe_pairs(block: Block, glcm: GLCM, pixels: Array, labels: Array, item: _Object) -> Floats:
    """GLCM counts only pairs within a cell, so `_packed` would lose those that cross from band to band."""
    first, pairs = np.array(item.coordinates()), []
    for offset in glcm.offsets:
        second = first + np.array(offset)[:, None]
        paired = ((second >= 0) & (second < np.array(labels.shape)[:, None])).all(axis=0)
        paired[paired] = labels[*second[:, paired]] == labels[*first[:, 0]]
        stack = np.stack([pixels[*first[:, paired]], pixels[*second[:, paired]]], axis=1)[None]
        pairs.append(
            block.preprocess.apply(with_color(stack, block.color), {})[0] if stack.size else stack[0]
        )
    if not any(map(len, pairs)):
        raise PictureError("nothing to count")
    return glcm.describe_pairs(pairs)[None]


def _packed(pixels: Array, item: _Object, halo: int) -> tuple[Array, Mask, Cells]:
    """A sparse object in a small picture: a stack of one, its mask, and the cell in which each pixel lies once.

    The object is cut into bands of rows, each with `halo` more rows above and below. The bands are laid side by
    side, with every stretch of empty columns shortened to just more than `halo`.
    """
    rows, columns = item.coordinates()
    places, width = [], halo
    for top, band in _bands(rows, halo):
        used, which = np.unique(columns[band], return_inverse=True)
        shifted = width + np.cumsum(np.minimum(np.diff(used, prepend=used[0]), halo + 1))
        places.append((band, rows[band] - top, shifted[which]))
        width = int(shifted[-1]) + halo + 1
    stack = np.zeros((1, _BAND_ROWS + 2 * halo, width, *pixels.shape[2:]), pixels.dtype)
    mask = np.zeros(stack.shape[1:3], np.bool_)
    for band, down, across in places:
        stack[0, down, across], mask[down, across] = pixels[rows[band], columns[band]], True
    return (
        stack,
        mask,
        Cells(np.array([[halo, halo + _BAND_ROWS]], np.int64), np.array([[0, width]], np.int64)),
    )


def _bands(rows: Integers, halo: int) -> Iterator[tuple[int, slice]]:
    """The top of each band that holds some of the ascending `rows`, and those that it holds, both with the halo."""
    for top in (rows[0] + _BAND_ROWS * np.unique((rows - rows[0]) // _BAND_ROWS)).tolist():
        yield top - halo, slice(*np.searchsorted(rows, [top - halo, top + _BAND_ROWS + halo]))

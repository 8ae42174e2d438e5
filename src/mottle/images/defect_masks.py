"""Finds the mask of each picture of a defect, and reads it as cells."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Box, Shape
from mottle.errors import DataError, PictureError
from mottle.images.annotations.pairing import (
    VECTOR_SUFFIXES,
    AnnotationsLike,
    UnpairedError,
    pair_annotations,
    suffix_of,
)
from mottle.images.annotations.raster_files import read_raster
from mottle.images.decode import checked_box, read_picture
from mottle.images.masks import is_flat
from mottle.images.names import some_of
from mottle.images.slides.boxes import shape_of
from mottle.images.sources import Source

_LEAST_BLACK = 0.1
"""With less black than this, a mask is taken to be drawn on another colour."""

_MARKED = 0.25
"""Of the greatest contrast. It is above JPEG's ripples, and below a soft edge's middle."""

_ASPECT_SLACK = 0.02

_Color = tuple[float, ...]
_BLACK, _WHITE = (0,), (1,)


def with_masks(sources: Sequence[Source], masks: AnnotationsLike) -> list[Source]:
    """The pictures with their masks. A folder of masks may repeat the pictures' own folders, as in MVTec's layout."""
    parts: list[tuple[AnnotationsLike, list[int]]] = [(masks, list(range(len(sources))))]
    if isinstance(masks, str | os.PathLike) and os.path.isdir(root := Path(masks).expanduser()):  # noqa: PTH112
        folders: dict[Path, list[int]] = {}
        for place, source in enumerate(sources):
            names = Path(source.name).absolute().parent.parts[1:]
            deepest = (root.joinpath(*names[start:]) for start in range(len(names) + 1))
            folders.setdefault(next(filter(os.path.isdir, deepest)), []).append(place)
        parts = list(folders.items())
    elif isinstance(masks, str | os.PathLike) and not os.path.exists(root):  # noqa: PTH110
        raise DataError(f"the masks {masks} do not exist: check the path")
    paired, errors = list(sources), []
    for given, places in parts:
        try:
            found = pair_annotations(given, [sources[place] for place in places])[0]
        except UnpairedError as error:
            errors.append(error)
            continue
        for index, mask in found.items():
            if isinstance(mask, dict) or (isinstance(mask, Path) and suffix_of(mask) in VECTOR_SUFFIXES):
                raise DataError(
                    f"the mask of {sources[places[index]].name} is GeoJSON: export it as a picture"
                )
            paired[places[index]] = replace(sources[places[index]], masks=(mask,))
    if len(errors) == len(parts):
        raise DataError(f"{errors[0].cause}: name masks as in {errors[0].stem}_mask.png")
    return paired


def marked_by_masks(sources: Sequence[Source]) -> list[bool]:
    """Whether each picture has a mask that marks something. One that cannot be read may hide a defect, so it counts.

    A mask of one colour marks the whole picture, unless that is the colour of blank masks.
    """
    marked = np.zeros(len(sources), bool)
    fills: list[tuple[int, _Color]] = []
    grounds: Counter[_Color] = Counter()
    some_bare = not all(source.masks for source in sources)
    for place, source in enumerate(sources):
        for mask in source.masks:
            try:
                pixels = read_picture(Source("", mask)).pixels
                whole = _marked(pixels)
                marked[place] |= _in_box(whole, source).any()
            except PictureError:
                marked[place] = True
                continue
            if whole.all():
                continue
            color = _ground(pixels, whole)
            if whole.any():
                grounds[color] += 1
            elif color == _WHITE and _is_transparent(mask):
                some_bare = True
            else:
                fills.append((place, color))
    blank = _blank_color(
        [(sources[place].name, color) for place, color in fills], grounds, some_bare=some_bare
    )
    marked[[place for place, color in fills if color != blank]] = True
    return list(map(bool, marked))


def _blank_color(fills: list[tuple[str, _Color]], grounds: Counter[_Color], *, some_bare: bool) -> _Color:
    """Which colour means no defect, from those that fill whole masks and those that the others are drawn on."""
    counts = Counter(color for _, color in fills)
    ground = max(grounds, key=lambda color: (grounds[color], counts[color], color == _BLACK), default=_BLACK)
    likely = counts.keys() & {_BLACK, ground, *(color for color in grounds if grounds[color] > 1)}
    if ground != _BLACK and len(likely) + some_bare > 1:
        unclear = min(likely, key=counts.__getitem__)
        names = some_of(name for name, color in fills if color == unclear)
        raise DataError(
            f"the masks of {names} may be blank or mark everything, since they are of one colour and other pictures "
            "look unmarked in another way: label the pictures good and bad, in folders or in a column called label"
        )
    return _BLACK if some_bare else max(likely or counts, key=counts.__getitem__, default=_BLACK)


def _is_transparent(mask: Path | Array) -> bool:
    """As a picture, an empty layer is white."""
    try:
        file = read_raster(mask)
    except DataError:
        return False
    if file.palette is not None:
        return not file.palette[file.runs.values if len(file.runs) else 0].any()  # Runs leave out 0.
    return file.in_color and not file.runs.values.any()


def _ground(pixels: Array, marked: Mask) -> _Color:
    """The colour of what is not marked, coarse and at full brightness, so that depth and compression do not matter."""
    places = np.unravel_index(np.flatnonzero(~marked)[:: 1 + marked.size // 4096], marked.shape)
    color = np.median(np.atleast_3d(pixels)[places], axis=0)
    if color.max() <= max(_MARKED * pixels.max(), 0):
        return _BLACK
    levels = np.rint(4 * color / color.max())
    return tuple(levels.tolist()) if np.ptp(levels) else _WHITE


def masked_cells(source: Source, shape: Shape, cell: int) -> Mask | None:
    """Which cells of a picture of this shape its masks touch. None if it has none, or blank ones."""
    cells = np.any([_cells_of(mask, source, shape, cell) for mask in source.masks], axis=0)
    return np.asarray(cells) if cells.any() else None


def _cells_of(mask: Path | Array, source: Source, shape: Shape, cell: int) -> Mask:
    name = f"its mask {mask}" if isinstance(mask, Path) else "its mask"
    try:
        pixels = read_picture(Source(name, mask)).pixels
    except PictureError as error:
        raise PictureError(f"{name} cannot be read: {error}") from error
    whole = _marked(pixels)  # Within a box, the defect could pass for the background.
    (height, width), meant = whole.shape, _covered(whole, source)[0] if source.box else shape
    if abs(height * meant[1] / (width * meant[0]) - 1) > _ASPECT_SLACK:
        raise PictureError(
            f"{name} is {width}×{height}, but it is {meant[1]}×{meant[0]}: give a mask of its size"
        )
    if not is_flat(whole.view(np.uint8) if whole.mean() < _LEAST_BLACK else pixels):
        raise PictureError(
            f"{name} looks like a photo: give a mask that is white on the defect and black elsewhere"
        )
    marked = _in_box(whole, source)
    for axis, side in enumerate(shape):
        starts = np.arange(0, side, cell) * marked.shape[axis] // side
        marked = np.logical_or.reduceat(marked, starts, axis=axis)
    return marked


def _covered(marked: Mask, source: Source) -> tuple[Shape, Box]:
    """The shape of what a mask shows, and the source's box in that. A mask of the box's size shows only the box."""
    content = source.content
    shape = shape_of(content) if isinstance(content, Path) else (content.shape[0], content.shape[1])
    box = checked_box(source, shape)
    return (box.shape, Box.from_shape(box.shape)) if marked.shape == box.shape else (shape, box)


def _in_box(marked: Mask, source: Source) -> Mask:
    if source.box is None:
        return marked
    shape, box = _covered(marked, source)
    rows, columns = (
        slice(part.start * mine // side, -(-part.stop * mine // side))
        for part, mine, side in zip(box.slices(), marked.shape, shape, strict=True)
    )
    return marked[rows, columns]


def _marked(pixels: Array) -> Mask:
    """What differs from the background.

    >>> _marked(np.array([[0, 1, 1]], np.uint8)).tolist(), _marked(np.array([[200, 255, 255]], np.uint8)).tolist()
    ([[False, True, True]], [[True, False, False]])
    """
    values = np.atleast_3d(pixels).astype(np.float32)
    brightest = values.max(axis=2)
    if np.mean(brightest <= _MARKED * brightest.max()) < _LEAST_BLACK:
        brightest = np.abs(values - np.median(values[:: 1 + len(values) // 256], axis=(0, 1))).max(axis=2)
    return np.asarray(brightest > _MARKED * brightest.max())

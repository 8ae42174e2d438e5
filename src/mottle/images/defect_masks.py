"""Finds the mask of each picture of a defect, and reads it as cells."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Shape
from mottle.errors import DataError, PictureError
from mottle.images.annotations.pairing import (
    VECTOR_SUFFIXES,
    AnnotationsLike,
    UnpairedError,
    pair_annotations,
    suffix_of,
)
from mottle.images.decode import checked_box, read_picture
from mottle.images.masks import is_flat
from mottle.images.sources import Source

_LEAST_BLACK = 0.1
"""With less black than this, a mask is taken to be drawn on another colour."""

_MARKED = 0.25
"""Of the greatest contrast. It is above JPEG's ripples, and below a soft edge's middle."""

_ASPECT_SLACK = 0.02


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
            paired[places[index]] = replace(sources[places[index]], mask=mask)
    if len(errors) == len(parts):
        raise DataError(f"{errors[0].cause}: name masks as in {errors[0].stem}_mask.png")
    return paired


def marks_anything(source: Source) -> bool:
    """Whether a picture has a mask that is not blank. One that cannot be read may hide a defect, so it counts."""
    if source.mask is None:
        return False
    try:
        return bool(_in_box(_marked(read_picture(Source("", source.mask)).pixels), source).any())
    except PictureError:
        return True


def masked_cells(source: Source, shape: Shape, cell: int) -> Mask | None:
    """Which cells of a picture of this shape its mask touches. None if it has no mask, or a blank one."""
    if source.mask is None:
        return None
    name = f"its mask {source.mask}" if isinstance(source.mask, Path) else "its mask"
    try:
        pixels = read_picture(Source(name, source.mask)).pixels
        whole = _marked(pixels)  # Within a box, the defect could pass for the background.
        marked = whole if whole.shape == shape else _in_box(whole, source)
    except PictureError as error:
        raise PictureError(f"{name} cannot be read: {error}") from error
    height, width = marked.shape
    if abs(height * shape[1] / (width * shape[0]) - 1) > _ASPECT_SLACK:
        raise PictureError(
            f"{name} is {width}×{height}, but it is {shape[1]}×{shape[0]}: give a mask of its size"
        )
    if not is_flat(whole.view(np.uint8) if whole.mean() < _LEAST_BLACK else pixels):
        raise PictureError(
            f"{name} looks like a photo: give a mask that is white on the defect and black elsewhere"
        )
    for axis, side in enumerate(shape):
        starts = np.arange(0, side, cell) * marked.shape[axis] // side
        marked = np.logical_or.reduceat(marked, starts, axis=axis)
    return marked if marked.any() else None


def _in_box(marked: Mask, source: Source) -> Mask:
    return marked[checked_box(source, marked.shape).slices()] if source.box else marked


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

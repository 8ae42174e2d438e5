"""Opens Zarr arrays and OME-Zarr pyramids."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.images.codecs.photometric import stack_error, to_gray_or_rgb
from mottle.images.slides.pyramid import Level, Pyramid, is_scanned, pixel_microns

_LEAST_TILE = 512  # Each request to zarr has a fixed cost, so small chunks are fetched together.


def zarr_pyramid(path: Path) -> Pyramid:
    """An array, the first multiscale picture of a group, or a group's only array."""
    arrays, names, scale = _contents(zarr.open(path, mode="r"))
    planes = [_Plane(array, names) for array in arrays]
    pixel = to_gray_or_rgb(np.zeros((1, 1, planes[0].channels), arrays[0].dtype))
    levels = [Level(plane.shape, plane.tile_shape, plane.decode) for plane in planes]
    return Pyramid(levels, pixel, None, scale, is_scanned(scale, pixel))


def _contents(node: Any) -> tuple[list[Any], list[str], float | None]:
    """The arrays from the largest down, the names of their axes if stated, and the microns per pixel."""
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        return [node], [str(name).lower() for name in names] if isinstance(names, list | tuple) else [], None
    if multiscales := node.attrs.get("ome", node.attrs).get("multiscales"):
        picture = multiscales[0]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in picture.get("axes", [])]
        arrays = [node[dataset["path"]] for dataset in picture["datasets"]]
        return arrays, [axis["name"].lower() for axis in axes], _stated_microns(picture, axes)
    members = dict(node.members())
    if "0" in members:  # As bioformats2raw lays out the pictures of one file.
        return _contents(members["0"])
    if len(members) == 1:
        return _contents(*members.values())
    raise PictureError(
        f"this Zarr group has {len(members)} members: name the folder of the picture inside it"
    )


def _stated_microns(picture: dict[str, Any], axes: list[dict[str, str]]) -> float | None:
    steps = [
        step
        for part in (picture["datasets"][0], picture)
        for step in part.get("coordinateTransformations", [])
    ]
    factors = [step["scale"] for step in steps if "scale" in step]
    position = {axis["name"].lower(): index for index, axis in enumerate(axes)}
    if not factors or not {"x", "y"} <= position.keys():
        return None
    sides = np.prod(factors, axis=0)
    return pixel_microns(sides[position["x"]], sides[position["y"]], axes[position["x"]].get("unit", ""))


class _Plane:
    """An array seen as (height, width, channels)."""

    def __init__(self, array: Any, names: list[str]) -> None:
        self._array = array
        shape = array.shape
        if len(shape) < 2:
            raise stack_error(shape)
        if len(names) == len(shape) and {"x", "y"} <= set(names):
            self._axes = (names.index("y"), names.index("x"))
        else:
            last = len(shape) - (2 if len(shape) > 2 and shape[-1] <= 4 else 1)
            self._axes, names = (last - 1, last), []
        others = [axis for axis, size in enumerate(shape) if axis not in self._axes and size != 1]
        self.channels = shape[others[0]] if others else 1
        is_stack = any(names[axis] in ("z", "t") for axis in others if names)
        # A fourth channel is alpha only where channels come last; elsewhere it is one more stain.
        allowed = (1, 3, 4) if others == [len(shape) - 1] else (1, 3)
        if len(others) > 1 or is_stack or self.channels not in allowed:
            raise stack_error(shape)
        self.shape = (shape[self._axes[0]], shape[self._axes[1]])
        height, width = (array.chunks[axis] * -(-_LEAST_TILE // array.chunks[axis]) for axis in self._axes)
        if array.chunks[self._axes[1]] >= self.shape[1]:
            height = array.chunks[self._axes[0]]
        self.tile_shape = (min(height, self.shape[0]), min(width, self.shape[1]))

    def decode(self, row: int, column: int) -> Array:
        window = [slice(None)] * self._array.ndim
        for axis, index, step in zip(self._axes, (row, column), self.tile_shape, strict=True):
            window[axis] = slice(index * step, (index + 1) * step)
        values = np.moveaxis(self._array[tuple(window)], self._axes, (0, 1))
        return np.ascontiguousarray(to_gray_or_rgb(values.reshape(*values.shape[:2], self.channels)))

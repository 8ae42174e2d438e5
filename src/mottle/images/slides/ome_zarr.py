"""Opens Zarr arrays and OME-Zarr pyramids."""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from mottle._core.arrays import Array
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.images.bands import (
    BandChoice,
    BandLayout,
    is_plainly_picture,
    parse_color,
    real_name,
    require_bands,
    select_bands,
    true_color,
)
from mottle.images.codecs.photometric import Decoded, require_size, stack_error, standard_type, to_gray_or_rgb
from mottle.images.codecs.pixel_size import pixel_microns
from mottle.images.no_data import usual_values, without_gaps
from mottle.images.slides.pyramid import (
    Level,
    Pyramid,
    is_scanned,
    picture_errors,
    probed_tiles,
    split_coverage,
    with_coverage,
)
from mottle.images.sources import has_bands_last

_LEAST_TILE = 512  # Each request to zarr has a fixed cost, so small chunks are fetched together.
_LEAST_TILE_BYTES = 2**22
_MOST_UNNAMED = 16
_STACK_AXES = ("z", "t", "time", "depth", "slice", "frame")


def zarr_pyramid(path: Path, choice: BandChoice) -> Pyramid:
    """An array, the first multiscale picture of a group, or a group's only array."""
    arrays, names, scale, channels = _contents(zarr.open(path, mode="r"))
    planes = [_Plane(array, names, bool(choice.chosen or choice.names)) for array in arrays[:1]]
    planes += [_Plane(array, names, True, planes[0].axes) for array in arrays[1:]]
    full = planes[0]
    probe = partial(probed_tiles, full.shape, full.tile_shape, full.samples)
    layout = _layout(full, channels)
    bands = select_bands(
        layout, choice, lambda: any(is_plainly_picture(p[..., -1]) for p in islice(probe(), 3))
    )
    bands = bands and bands._replace(has_alpha=False)
    wanted = list(bands.indices if bands else range(full.channels))
    is_plain, no_data = bands is None or bands.plain, _no_data_value(arrays[0])
    has_no_data = no_data is not None or arrays[0].dtype.kind == "f"
    usual = cache(lambda: usual_values((part[..., wanted] for part in probe()), no_data))

    def convert(samples: Array, fill: Callable[[], Array] | None = usual) -> Array:
        samples, missing = without_gaps(samples, no_data, None, fill, plain=is_plain)
        pixels = to_gray_or_rgb(samples) if is_plain else standard_type(samples)
        return with_coverage(pixels, missing) if has_no_data else np.ascontiguousarray(pixels)

    def decode(plane: _Plane, row: int, column: int) -> Array:
        return convert(plane.samples(row, column, bands and wanted))

    pixel = convert(np.zeros((1, 1, len(wanted)), arrays[0].dtype), None)
    levels = [Level(plane.shape, plane.tile_shape, partial(decode, plane)) for plane in planes]
    return Pyramid(levels, pixel, None, scale, is_scanned(scale, pixel), bands=bands, has_no_data=has_no_data)


def read_zarr(path: Path, choice: BandChoice) -> Decoded:
    """The full size of a store, whole."""
    with picture_errors("Zarr store"):
        pyramid = zarr_pyramid(path, choice)
        level = pyramid.levels[0]
        require_size(level.shape[1], level.shape[0], pyramid.pixel.size)
        pixels = np.empty((*level.shape, *pyramid.pixel.shape[2:]), pyramid.pixel.dtype)
        for tile in Box.from_shape(level.shape).tiles(level.tile_shape):
            pixels[tile.slices()] = level.decode(
                tile.top // level.tile_shape[0], tile.left // level.tile_shape[1]
            )
    pixels, missing = split_coverage(pixels) if pyramid.has_no_data else (pixels, None)
    missing = missing if missing is not None and missing.any() else None
    return Decoded(pixels, None, 1.0, pyramid.bands, missing, pyramid.microns_per_pixel)


def _layout(plane: "_Plane", channels: list[Any]) -> BandLayout:
    """Three channels are RGB, and a fourth may be alpha, unless their names, type or place say otherwise."""
    count = plane.channels
    stated = channels if len(channels) == count else [{}] * count
    layout = BandLayout.of(
        [real_name(each.get("label")) for each in stated], [parse_color(each.get("color")) for each in stated]
    )
    is_named = any(real_name(each.get("label")) for each in stated)
    is_rgb = true_color(layout.names) == [0, 1, 2] or not is_named
    is_photo = plane.channels_last or (count == 3 and plane.dtype == np.uint8)
    if count == 1 or (count in (3, 4) and is_rgb and is_photo and not (count == 4 and is_named)):
        return BandLayout.of_ordinary(count)
    return layout._replace(may_be_rgb=True)


def _no_data_value(array: Any) -> float | None:
    """An attribute, or the fill value in which xarray and GDAL keep it in Zarr 2. A fill of 0 is a mere default."""
    stated = [array.attrs.get(key) for key in ("_FillValue", "nodata", "missing_value")]
    if "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value:
        stated.append(np.asarray(array.fill_value).item())
    return next((float(value) for value in stated if isinstance(value, int | float)), None)


def _contents(node: Any) -> tuple[list[Any], list[str], float | None, list[Any]]:
    """The arrays from the largest down, any names of their axes, the microns per pixel, and OMERO's channels."""
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        return (
            [node],
            [str(name).lower() for name in names] if isinstance(names, list | tuple) else [],
            None,
            [],
        )
    if multiscales := node.attrs.get("ome", node.attrs).get("multiscales"):
        picture = multiscales[0]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in picture.get("axes", [])]
        arrays = [node[dataset["path"]] for dataset in picture["datasets"]]
        channels = node.attrs.get("ome", node.attrs).get("omero", {}).get("channels", [])
        return arrays, [axis["name"].lower() for axis in axes], _stated_microns(picture, axes), channels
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

    def __init__(
        self, array: Any, names: list[str], has_bands: bool, axes: tuple[int, int] | None = None
    ) -> None:
        """Without ``names``, a third axis holds bands if it is short, or if the caller says that it ``has_bands``."""
        self._array, self.dtype = array, array.dtype
        shape = array.shape
        if len(shape) < 2:
            raise stack_error(shape)
        names = (
            names if len(names) == len(shape) else list("tczyx") if len(shape) == 5 and shape[-1] > 4 else []
        )
        if {"x", "y"} <= set(names):
            self.axes = (names.index("y"), names.index("x"))
        else:
            ends_in_bands = len(shape) > 2 and (shape[-1] <= 4 or has_bands_last([shape[-3:]] * 2))
            last = len(shape) - (2 if ends_in_bands else 1)
            self.axes = axes or (last - 1, last)
        self.shape = (shape[self.axes[0]], shape[self.axes[1]])
        others = [axis for axis, size in enumerate(shape) if axis not in self.axes and size != 1]
        self._band_axis = others[0] if others else None
        self.channels, self.channels_last = shape[others[0]] if others else 1, others == [len(shape) - 1]
        is_short = self.channels <= 4 or self.channels <= min(_MOST_UNNAMED, min(self.shape) // 4)
        is_stack = any(names[axis] in _STACK_AXES for axis in others if names)
        if len(others) > 1 or is_stack or not (names or has_bands or is_short or self.channels_last):
            raise stack_error(shape)
        require_bands(self.channels)
        least = min(_LEAST_TILE, isqrt(_LEAST_TILE_BYTES // (self.channels * array.dtype.itemsize)))
        height, width = (array.chunks[axis] * -(-least // array.chunks[axis]) for axis in self.axes)
        if array.chunks[self.axes[1]] >= self.shape[1]:
            height = array.chunks[self.axes[0]]
        self.tile_shape = (min(height, self.shape[0]), min(width, self.shape[1]))

    def samples(self, row: int, column: int, wanted: list[int] | None = None) -> Array:
        window: list[Any] = [slice(None)] * self._array.ndim
        for axis, index, step in zip(self.axes, (row, column), self.tile_shape, strict=True):
            window[axis] = slice(index * step, (index + 1) * step)
        if wanted and self._band_axis is not None and wanted != list(range(self.channels)):
            window[self._band_axis] = wanted
        values = np.moveaxis(self._array.oindex[tuple(window)], self.axes, (0, 1))
        return np.asarray(values.reshape(*values.shape[:2], -1))

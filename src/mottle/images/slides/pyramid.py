"""What every slide format comes down to: a pyramid of levels, each a grid of tiles that decode one by one.

Also what the formats' readers share: the cache of decoded tiles, and the marking of pixels that have no data.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Generic, TypeVar

import numpy as np

from mottle._core.arrays import Array, Mask, Range
from mottle._core.geometry import Box, Shape
from mottle._core.threads import after_fork
from mottle.errors import MottleError, PictureError
from mottle.images.bands import Bands
from mottle.images.codecs.formats import decoding_error, quiet_decoders
from mottle.images.codecs.photometric import full_scale, require_size

_Value = TypeVar("_Value")

_SCANNER_MICRONS = (0.05, 4.0)
_CACHE_BYTES = 144 * 2**20
_BAND_BYTES = _CACHE_BYTES // 3  # Threads straddle two bands, and strips overhang them.
_WINDOW_OVERLAP = 48
"""Pixels along a window's edge that the next window is likely to read too."""
_TILE_OVERHEAD_BYTES = 512
_PROBED_TILES = 16
_CROP_TILE = 512


class Cache(Generic[_Value]):
    """A first-in, first-out cache that threads share. It keeps within a budget, but always holds the newest value.

    Threads that want the same value wait for one of them to make it. Using a value does not renew it: in a
    pass over a slide, a tile that has just served its second window is the one least likely to serve again.

    >>> cache = Cache(budget=2, cost=len)
    >>> cache.get("a", lambda: "xx"), cache.get("a", lambda: "unused")
    ('xx', 'xx')
    >>> cache.get("b", lambda: "y"), cache.get("a", lambda: "again")
    ('y', 'again')
    """

    def __init__(self, budget: int, cost: Callable[[_Value], int]) -> None:
        self._budget, self._cost = budget, cost
        self._start_empty()
        after_fork(self._start_empty)

    def _start_empty(self) -> None:
        self._spent = 0
        self._values: dict[Hashable, _Value] = {}
        self._pending: dict[Hashable, tuple[threading.Lock, list[_Value]]] = {}
        """A lock that the maker holds, and a list that takes the value. A `Future` would cost ten times as much."""

        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], _Value], *, keep: bool = True) -> _Value:
        """The value for a key, made if need be and then cached if ``keep``. Failures are not cached."""
        with self._lock:
            if key in self._values:
                return self._values[key]
            awaited = self._pending.get(key)
            if awaited is None and keep:
                making, made = self._pending[key] = threading.Lock(), []
                making.acquire()
        if awaited is not None:
            with awaited[0]:
                pass
            return awaited[1][0] if awaited[1] else make()
        if not keep:
            return make()
        try:
            made.append(make())
            self._add(key, made[0])
        finally:
            making.release()
            with self._lock:
                del self._pending[key]
        return made[0]

    def _add(self, key: Hashable, value: _Value) -> None:
        with self._lock:
            self._values[key] = value
            self._spent += self._cost(value)
            while self._spent > self._budget and len(self._values) > 1:
                self._spent -= self._cost(self._values.pop(next(iter(self._values))))


_tiles: Cache[Array] = Cache(_CACHE_BYTES, lambda tile: tile.nbytes + _TILE_OVERHEAD_BYTES)
# A file's one huge strip is kept apart, so that other files' tiles cannot push it out between two windows.
_huge_tiles: Cache[Array] = Cache(_CACHE_BYTES, lambda tile: tile.nbytes)


@dataclass(frozen=True)
class Level:
    """The picture at one size. A strip is a tile as wide as the picture."""

    shape: Shape
    tile_shape: Shape
    decode: Callable[[int, int], Array]
    """The pixels of the tile at a row and column of the grid, perhaps padded."""

    def __post_init__(self) -> None:
        require_size(self.tile_shape[1], self.tile_shape[0])
        if min(self.shape) < 1:
            raise PictureError("it has no pixels")


@dataclass(frozen=True)
class Pyramid:
    """An open file. It lets go of its handles when the last reader drops it."""

    levels: list[Level]
    """From the full size down."""

    pixel: Array
    """Any 1×1 picture of the type and channels that tiles have."""

    value_range: Range | None = None
    microns_per_pixel: float | None = None
    is_slide: bool = False
    in_memory: bool = False
    bands: Bands | None = None
    has_no_data: bool = False
    """Whether tiles have the further channel that `with_coverage` adds."""

    @classmethod
    def from_array(cls, pixels: Array, value_range: Range | None = None) -> "Pyramid":
        """A picture that is already decoded, as one level of one tile."""
        shape = (pixels.shape[0], pixels.shape[1])
        return cls([Level(shape, shape, lambda *_: pixels)], pixels[:1, :1], value_range, in_memory=True)

    def cropped(self, box: Box) -> "Pyramid":
        """A part of the full size as a picture of one level."""
        key = object()

        def decode(row: int, column: int) -> Array:
            tile = Box(box.left + column * _CROP_TILE, box.top + row * _CROP_TILE, _CROP_TILE, _CROP_TILE)
            pixels, damaged = self.read(key, 0, tile.clipped(box))
            if damaged:
                raise EOFError
            return pixels

        return replace(self, levels=[Level(box.shape, (_CROP_TILE, _CROP_TILE), decode)])

    def has_huge_tiles(self, level: Level) -> bool:
        """Whether a level's tiles are too large to be streamed."""
        return level.tile_shape[0] * level.tile_shape[1] * self.pixel.nbytes > _BAND_BYTES

    def band_rows(self, level: Level) -> int | None:
        """For a level in strips, how many whole rows stay decoded while windows move along them."""
        if level.tile_shape[1] != level.shape[1] or level.tile_shape[0] >= level.shape[0]:
            return None
        return max(1, _BAND_BYTES // (level.shape[1] * self.pixel.nbytes))

    def read(self, file_key: Hashable, index: int, window: Box) -> tuple[Array, list[Box]]:
        """A window of level ``index``, and the tiles in it that are white because they would not decode.

        ``file_key`` tells this file's tiles from others' in the cache.
        """
        level = self.levels[index]
        height, width = level.tile_shape
        cache = _huge_tiles if self.has_huge_tiles(level) else _tiles
        pixels = np.empty((*window.shape, *self.pixel.shape[2:]), self.pixel.dtype)
        rows = _cuts(window.top, window.bottom, height, level.shape[0])
        columns = _cuts(window.left, window.right, width, level.shape[1])
        damaged = []
        for (row, ys, own_ys, inner_row), (column, xs, own_xs, inner_column) in product(rows, columns):
            # Only tiles along the window's edge are wanted again, so a whole row of those fits the cache.
            keep, target = not (self.in_memory or (inner_row and inner_column)), pixels[ys, xs]
            try:
                decoded = cache.get(
                    (file_key, index, row, column), partial(level.decode, row, column), keep=keep
                )
                part = decoded[own_ys, own_xs]
            except (MemoryError, MottleError):
                raise
            except Exception:  # On damaged input, decoders raise nearly every kind of exception.
                part = None
            if part is None or part.shape != target.shape:
                target[...] = self._white()
                if self.has_no_data:
                    target[..., -1] = 1
                damaged.append(Box(column * width, row * height, width, height).clipped(level.shape))
            else:
                target[...] = part
        return pixels, damaged

    def _white(self) -> float:
        return 255 if self.pixel.dtype == np.int64 else full_scale(self.pixel, self.value_range)


def _cuts(start: int, stop: int, side: int, length: int) -> Iterator[tuple[int, slice, slice, bool]]:
    """Each tile that a window touches along one axis.

    It comes as its number, what they share in the window and in the tile, and whether it lies well inside the window.
    """
    for number in range(max(start, 0) // side, -(-min(stop, length) // side)):
        first, last = number * side, min(number * side + side, length)
        low, high = max(first, start), min(last, stop)
        is_inner = start + _WINDOW_OVERLAP <= first and last <= stop - _WINDOW_OVERLAP
        yield number, slice(low - start, high - start), slice(low - first, high - first), is_inner


def with_coverage(pixels: Array, missing: Mask | None) -> Array:
    """Pixels with a last channel that is 1 where they have data, so that the mask is cached and resampled with them."""
    return np.dstack([pixels, np.ones(pixels.shape[:2], bool) if missing is None else ~missing])


def split_coverage(pixels: Array) -> tuple[Array, Mask]:
    """The inverse of `with_coverage`. A resampled pixel has no data if most of what it covers has none."""
    values = pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1]
    return np.ascontiguousarray(values), pixels[..., -1] <= 0.5


def probed_tiles(shape: Shape, tile_shape: Shape, read: Callable[[int, int], Array]) -> Iterator[Array]:
    """What ``read`` gives for a few tiles along the diagonal, from the middle out, without their padding."""
    last = (np.array(shape) - 1) // tile_shape
    places = np.unique(np.linspace(0, last, _PROBED_TILES).astype(int), axis=0)
    for row, column in places[np.argsort(np.abs(places - last / 2).sum(axis=1), kind="stable")].tolist():
        try:
            yield read(row, column)[: shape[0] - row * tile_shape[0], : shape[1] - column * tile_shape[1]]
        except Exception:  # Reading the tile will report it.
            continue


@contextmanager
def picture_errors(kind: str) -> Iterator[None]:
    """Turn whatever a library raises while opening a file into a `PictureError`."""
    try:
        with quiet_decoders():
            yield
    except (MemoryError, MottleError):
        raise
    except Exception as error:
        raise decoding_error(kind, error) from error


def is_scanned(microns_per_pixel: float | None, pixel: Array) -> bool:
    """Whether scale and pixels are those of a bright-field slide scanner."""
    in_color = pixel.shape[2:] == (3,) and pixel.dtype == "uint8"
    return in_color and _SCANNER_MICRONS[0] <= (microns_per_pixel or 0) <= _SCANNER_MICRONS[1]

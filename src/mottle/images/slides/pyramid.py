"""A bounded cache that threads share."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Generic, TypeVar

import numpy as np

from mottle._core.arrays import Array
from mottle._core.forking import after_fork
from mottle.errors import MottleError, PictureError
from mottle.images.codecs.formats import unreadable
from mottle.images.codecs.photometric import require_size, white_of

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Keeps the newest values within a budget, and always the very newest.

    Threads that want the same value wait for one of them to make it. Using a value does not renew it: in a
    pass over a slide, a tile that has just served its second window is the one least likely to serve again.

    >>> cache = Cache(budget=2, cost=len)
    >>> cache.get("a", lambda: "xx"), cache.get("a", lambda: "unused")
    ('xx', 'xx')
    >>> cache.get("b", lambda: "y"), cache.get("a", lambda: "again")
    ('y', 'again')
    """

    def __init__(self, budget: int, cost: Callable[[Value], int]) -> None:
        self._budget, self._cost = budget, cost
        self._start_empty()
        after_fork(self._start_empty)

    def _start_empty(self) -> None:
        self._spent = 0
        self._values: dict[Hashable, Value] = {}
        self._coming: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value], *, keep: bool = True) -> Value:
        """The value for a key, made if need be. Failures are not remembered."""
        with self._lock:
            if key in self._values:
                return self._values[key]
            awaited = self._coming.get(key)
            if awaited is None and keep:
                promise = self._coming[key] = Future()
        if awaited is not None:
            return awaited.result()
        if not keep:
            return make()
        try:
            value = make()
            self._add(key, value)
            promise.set_result(value)
        except BaseException as error:
            promise.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._coming[key]
        return value

    def _add(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            self._spent += self._cost(value)
            while self._spent > self._budget and len(self._values) > 1:
                self._spent -= self._cost(self._values.pop(next(iter(self._values))))


# MERGED What every format comes down to: a pyramid of levels, each a grid of tiles that decode one by one.

Shape = tuple[int, int]
Box = tuple[int, int, int, int]
"""Top, left, bottom and right, the last two excluded."""

_CACHE_BYTES = 144 * 2**20
_BAND_BYTES = _CACHE_BYTES // 3  # Threads straddle two bands, and strips overhang them.
_OVERLAP = 48
_TILE_OVERHEAD = 512

_tiles: Cache[Array] = Cache(_CACHE_BYTES, lambda tile: tile.nbytes + _TILE_OVERHEAD)
# A file's one huge strip is kept apart, so that other files' tiles cannot push it out between two windows.
_giants: Cache[Array] = Cache(_CACHE_BYTES, lambda tile: tile.nbytes)


@dataclass(frozen=True)
class Level:
    """The picture at one size. A strip is a tile as wide as the picture."""

    shape: Shape
    tile_shape: Shape
    decode: Callable[[int, int], Array]
    """The grey or RGB pixels of the tile at a row and column of the grid, perhaps padded."""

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

    value_range: tuple[float, float] | None = None
    microns_per_pixel: float | None = None
    is_slide: bool = False
    in_memory: bool = False

    @classmethod
    def holding(cls, pixels: Array, value_range: tuple[float, float] | None = None) -> "Pyramid":
        """A picture that is already decoded, as one level of one tile."""
        shape = (pixels.shape[0], pixels.shape[1])
        return cls([Level(shape, shape, lambda *_: pixels)], pixels[:1, :1], value_range, in_memory=True)

    def is_giant(self, level: Level) -> bool:
        """Whether a level's tiles are too large to be streamed."""
        return level.tile_shape[0] * level.tile_shape[1] * self.pixel.nbytes > _BAND_BYTES

    def band_rows(self, level: Level) -> int | None:
        """For a level in strips, how many whole rows stay decoded while windows move along them."""
        if level.tile_shape[1] != level.shape[1] or level.tile_shape[0] >= level.shape[0]:
            return None
        return max(1, _BAND_BYTES // (level.shape[1] * self.pixel.nbytes))

    def read(self, owner: Hashable, index: int, box: Box) -> tuple[Array, list[Box]]:
        """A part of a level, and the tiles in it that are white because they would not decode."""
        level = self.levels[index]
        top, left, bottom, right = box
        tile_height, tile_width = level.tile_shape
        cache = _giants if self.is_giant(level) else _tiles
        pixels = np.empty((bottom - top, right - left, *self.pixel.shape[2:]), self.pixel.dtype)
        damaged = []
        rows = range(top // tile_height, (bottom - 1) // tile_height + 1)
        for row, column in product(rows, range(left // tile_width, (right - 1) // tile_width + 1)):
            y, x = row * tile_height, column * tile_width
            y_end, x_end = min(y + tile_height, level.shape[0]), min(x + tile_width, level.shape[1])
            part = pixels[max(y - top, 0) : y_end - top, max(x - left, 0) : x_end - left]
            # Only tiles along the window's edge are wanted again, so a whole row of those fits the cache.
            keep = not self.in_memory and min(y - top, x - left, bottom - y_end, right - x_end) < _OVERLAP
            try:
                tile = cache.get((owner, index, row, column), partial(level.decode, row, column), keep=keep)
                within = tile[
                    max(top - y, 0) : min(bottom, y_end) - y, max(left - x, 0) : min(right, x_end) - x
                ]
            except (MemoryError, MottleError):
                raise
            except Exception:  # On damaged input, decoders raise nearly every kind of exception.
                within = None
            if within is None or within.shape != part.shape:
                part[...] = self._white()
                damaged.append((y, x, y_end, x_end))
            else:
                part[...] = within
        return pixels, damaged

    def _white(self) -> float:
        return 255 if self.pixel.dtype == np.int64 else white_of(self.pixel, self.value_range)


@contextmanager
def explaining(kind: str) -> Iterator[None]:
    """Turn whatever a library raises while opening a file into a `PictureError`."""
    try:
        yield
    except (MemoryError, MottleError):
        raise
    except Exception as error:
        raise unreadable(kind, error) from error

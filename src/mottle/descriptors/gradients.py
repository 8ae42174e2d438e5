"""Gradients of a strip of rows, and their orientation bins.

Gradients are central differences in the strongest channel, and zero across the border, as mirroring makes
them. Angles start east and turn towards the next row, so clockwise on a screen. A strip is one flat run of
pixels, which fills the vectors even when rows are short, and is small enough to stay in the cache.
"""

import math

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel, summing_kernel

_STRIP_PIXELS = 2304
_PI = np.float32(np.pi)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)

ARCTANGENT = (0.99997726, -0.33262347, 0.19354346, -0.11643287, 0.05265332, -0.0117212)
"""atan(t) / t on 0..1 as a polynomial in t², right to 2e-6 radians. Unlike the library's, it vectorises."""

_ARCTAN = tuple(map(np.float32, ARCTANGENT))


def strip_rows(shape: tuple[int, ...], band: int) -> int:
    """How many rows of a (height, width) picture to take at once: a multiple of `band`."""
    return band * max(1, min(_STRIP_PIXELS // shape[1], shape[0]) // band)


def gradient_space(rows: int, width: int, dtype: type = np.float32) -> Array:
    """Room for `strip_gradients` to work in, in the precision that it should use."""
    return np.empty((5, (rows + 2) * width), dtype)


@kernel
def _load_channel(pixels: Array, channels: int, plane: Array) -> None:
    if channels == 3:  # A step that the compiler knows lets it vectorise.
        for i in range(len(plane)):
            plane[i] = pixels[3 * i]
    else:
        for i in range(len(plane)):
            plane[i] = pixels[np.uint64(channels * i)]


@kernel
def _subtract(after: Array, before: Array, count: int, out: Array) -> None:
    for i in range(count):
        out[i] = after[i] - before[i]


@kernel
def _keep_stronger(space: Array, count: int, exact_ties: bool) -> None:
    """Replace each gradient by the next channel's where that is stronger."""
    across, down, other_across, other_down = space[0], space[1], space[2], space[3]
    if exact_ties:
        for i in range(count):
            x, y, u, v = across[i], down[i], other_across[i], other_down[i]
            held, offered = x * x + y * y, u * u + v * v
            if (abs(offered - held) < 1e-6 * held) & ((x != u) | (y != v)):
                held, offered = math.hypot(x, y), math.hypot(u, v)
            across[i], down[i] = (u if offered > held else x), (v if offered > held else y)
    else:
        for i in range(count):
            x, y, u, v = across[i], down[i], other_across[i], other_down[i]
            stronger = u * u + v * v > x * x + y * y
            across[i], down[i] = (u if stronger else x), (v if stronger else y)


@kernel
def _prefer_last_in_tail(space: Array, rows: int, width: int, tail: int) -> None:
    for row in range(1, rows + 1):
        for back in range(min(tail, 4)):  # The limit tells LLVM that this is too short to vectorise.
            i = np.uint64(row * width - 1 - back)
            x, y, u, v = space[0, i], space[1, i], space[2, i], space[3, i]
            if u * u + v * v == x * x + y * y:
                space[0, i], space[1, i] = u, v


@kernel
def strip_gradients(
    image: Array, top: int, rows: int, gamma: bool, exact_ties: bool, tail: int | None, space: Array
) -> None:
    """Put the differences across and down of some rows of a (height, width, channels) picture in `space[:2]`.

    The first of equally strong channels wins, but the last does in the final `tail` columns, up to 4.
    With `exact_ties`, channels within rounding of each other are compared by `hypot`, as in scikit-image.

    For one channel `tail` may be None, which spares compiling the code for several.
    """
    height, width, channels = image.shape
    pixels, plane = image.reshape(-1), space[4, : (rows + 2) * width]
    first, last = max(top - 1, 0), min(top + rows + 1, height)
    inside = plane[(first - top + 1) * width : (last - top + 1) * width]
    for channel in range(channels):
        source = pixels[first * width * channels + channel :]
        if channels == 1:
            for i in range(len(inside)):
                inside[i] = source[i]
        elif tail is not None:
            _load_channel(source, channels, inside)
        if gamma:
            for i in range(len(inside)):
                inside[i] = np.sqrt(inside[i])
        across, down = space[2 if channel else 0], space[3 if channel else 1]
        _subtract(plane[width + 1 :], plane[width - 1 :], rows * width, across)
        _subtract(plane[2 * width :], plane, rows * width, down)
        for row in range(rows):
            across[np.uint64(row * width)] = across[np.uint64(row * width + width - 1)] = 0
            if top + row == 0 or top + row == height - 1:
                for x in range(np.uint64(row * width), np.uint64(row * width + width)):
                    down[x] = 0
        if tail is not None and channel:
            _keep_stronger(space, rows * width, exact_ties)
            _prefer_last_in_tail(space, rows, width, tail)


@summing_kernel
def angle_of(x: np.float32, y: np.float32, signed: bool) -> np.float32:
    """From 0 to 2π, or to π if opposite directions count as one."""
    wide, tall = abs(x), abs(y)
    ratio = min(wide, tall) / max(wide, tall, np.float32(1e-30))
    square = ratio * ratio
    tail = _ARCTAN[3] + square * (_ARCTAN[4] + square * _ARCTAN[5])
    angle = ratio * (_ARCTAN[0] + square * (_ARCTAN[1] + square * (_ARCTAN[2] + square * tail)))
    angle = _HALF * _PI - angle if tall > wide else angle
    angle = _PI - angle if (x < _ZERO) != (y < _ZERO) else angle
    return np.float32(angle + _PI if signed & (y < _ZERO) else angle)


@summing_kernel
def soft_votes(space: Array, count: int, bins: int, signed: bool) -> None:
    """Split each magnitude between the two bins whose centres its angle lies between.

    `space[2]` goes to the bin whose number is in `space[5]`, as the bits of an int32. `space[3]` goes to the next
    bin, which after the last is the first.
    """
    across, down, lower, upper, lower_bin = space[0], space[1], space[2], space[3], space[5]
    scale, last = np.float32(bins / (2 * np.pi if signed else np.pi)), np.float32(bins - 1)
    for i in range(count):
        x, y = across[i], down[i]
        magnitude = np.sqrt(x * x + y * y)
        position = angle_of(x, y, signed) * scale - _HALF
        whole = np.floor(position)
        share = magnitude * (position - whole)
        lower[i], upper[i] = magnitude - share, share
        lower_bin[i] = np.int32(whole if (whole >= _ZERO) & (whole < last) else last).view(np.float32)


def bin_edges(bins: int, signed: bool) -> Array:
    """The `bins + 1` edges in degrees, rounded as scikit-image rounds them.

    >>> bin_edges(4, signed=False).tolist()
    [0.0, 45.0, 90.0, 135.0, 180.0]
    """
    return np.arange(bins + 1, dtype=np.float32) * np.float32((360 if signed else 180) / bins)


@kernel
def _exact_bin(x: float, y: float, edges: Array, signed: bool) -> int:
    degrees = (math.atan2(y, x) * (180 / np.pi)) % (360.0 if signed else 180.0)
    skew = x != 0 and y != 0 and abs(x) != abs(y)
    found = -1
    for edge in edges:
        if skew and abs(degrees - edge) < 1e-12:
            return -1
        found += degrees >= edge
    return found


def numpy_bins(across: Array, down: Array, edges: Array, signed: bool) -> Array:
    """Bins by NumPy's arctangent, which scikit-image uses and whose last digit may differ from C's."""
    degrees = np.rad2deg(np.arctan2(down, across)) % (360 if signed else 180)
    return np.searchsorted(edges[1:], degrees, side="right")


@kernel
def hard_votes(space: Array, count: int, edges: Array, signed: bool, chosen: Array, votes: Floats) -> bool:
    """Give each magnitude to the one bin that holds its angle, and tell whether any is left ambiguous.

    An angle that rounds up to the last edge gets the bin after the last, since scikit-image drops it. One
    whose bin hangs on the arctangent's last digit gets -1, for `numpy_bins` to decide.
    """
    across, down = space[0], space[1]
    bins = len(edges) - 1
    scale, margin = np.float32(bins / (2 * np.pi if signed else np.pi)), np.float32(bins * 2e-6)
    # Multiples of 45° are common and often lie on an edge, so their bins are found once.
    south_east, south = _exact_bin(1.0, 1.0, edges, signed), _exact_bin(0.0, 1.0, edges, signed)
    south_west, unsigned = _exact_bin(-1.0, 1.0, edges, signed), not signed
    doubts = np.int32(0)
    for i in range(count):
        x, y = across[i], down[i]
        votes[i] = np.sqrt(x * x + y * y)
        position = angle_of(np.float32(x), np.float32(y), signed) * scale
        clear = (abs(position - np.rint(position)) > margin) & (votes[i] > np.float32(1e-25))
        found = np.int32(position if clear else -_ONE)
        usual = unsigned | (y > _ZERO)
        found = np.int32(south_east) if usual & (x == y) else found
        found = np.int32(south_west) if usual & (x == -y) else found
        found = np.int32(south) if usual & (x == _ZERO) else found
        found = np.int32(0) if (y == _ZERO) & (unsigned | (x >= _ZERO)) else found
        chosen[i] = found
        doubts = np.int32(doubts | found)
    ambiguous = False
    if doubts < 0:
        for i in range(count):
            if chosen[i] < 0:
                chosen[i] = _exact_bin(np.float64(across[i]), np.float64(down[i]), edges, signed)
                ambiguous |= chosen[i] < 0
    return ambiguous

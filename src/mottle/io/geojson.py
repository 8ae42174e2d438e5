"""The text of GeoJSON's coordinates. Python's own formatting of a map's millions would take longer than mapping."""

from collections.abc import Iterator

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel

_POINTS_AT_ONCE = 2**17
_POINT_BYTES = 48
_OPEN, _CLOSE, _COMMA, _POINT, _MINUS, _ZERO = b"[],.-0"


def multipolygon_text(
    points: Floats, starts: Integers, rings: Integers, regions: Integers, transform: Floats, decimals: int
) -> Iterator[bytes]:
    """The ``coordinates`` of a MultiPolygon, in pieces.

    Ring n has the x and y in ``points[starts[n] : starts[n + 1]]``, which the 2×3 ``transform`` moves. Of the ``rings``
    to write, those that follow each other with the same ``regions[n]`` are a polygon. They keep their sense of
    rotation even if the transform mirrors them.

    >>> points, ring = np.array([[0, 0], [1.5, 0], [0, -0.25]]), np.array([0])
    >>> b"".join(multipolygon_text(points, np.array([0, 3]), ring, ring, np.eye(2, 3), 2))
    b'[[[[0,0],[1.5,0],[0,-0.25],[0,0]]]]'
    """
    depths = np.append(1 + (np.diff(regions[rings]) != 0), 0)
    totals = np.cumsum(starts[rings + 1] - starts[rings] + 2)
    scaled = transform * 10.0**decimals
    yield b"[[["
    first = done = 0
    while first < len(rings):
        stop = min(int(np.searchsorted(totals, done + _POINTS_AT_ONCE)) + 1, len(rings))
        text = np.empty((totals[stop - 1] - done) * _POINT_BYTES, np.uint8)
        length = _write_rings(points, starts, rings[first:stop], depths[first:stop], scaled, decimals, text)
        yield text[:length].tobytes()
        first, done = stop, totals[stop - 1]
    yield b"]]]"


@kernel
def _write_rings(
    points: Array, starts: Array, rings: Array, depths: Array, transform: Array, decimals: int, text: Array
) -> int:
    """After each ring, ``depths`` brackets close and open again. Returns the length of the text."""
    is_mirrored = transform[0, 0] * transform[1, 1] < transform[0, 1] * transform[1, 0]
    at = 0
    for index in range(len(rings)):
        start, stop = starts[rings[index]], starts[rings[index] + 1]
        for step in range(stop - start + 1):
            point = stop - step if is_mirrored else start + step
            point = start if point == stop else point
            text[at] = _OPEN
            for axis in range(2):
                value = transform[axis, 0] * points[point, 0] + transform[axis, 1] * points[point, 1]
                at = _write_number(int(np.rint(value + transform[axis, 2])), decimals, text, at + 1)
                text[at] = _CLOSE if axis else _COMMA
            text[at + 1] = _COMMA
            at += 2
        at -= 1
        depth = depths[index]
        for place in range(2 * depth + 1 if depth else 0):
            text[at] = _CLOSE if place < depth else _COMMA if place == depth else _OPEN
            at += 1
    return at


@kernel
def _write_number(units: int, decimals: int, text: Array, at: int) -> int:
    """Write ``units`` / 10 ** ``decimals`` without trailing zeros, and return where it stops."""
    if units < 0:
        text[at] = _MINUS
        at += 1
    ten, rest = np.uint64(10), np.uint64(abs(units))
    while decimals and rest % ten == 0:
        rest, decimals = rest // ten, decimals - 1
    digits, power = 1, ten
    while power <= rest or digits <= decimals:
        digits, power = digits + 1, power * ten
    stop = at + digits + (decimals > 0)
    for place in range(stop - 1, at - 1, -1):
        if decimals and place == stop - 1 - decimals:
            text[place] = _POINT
        else:
            text[place] = np.uint64(_ZERO) + rest % ten
            rest //= ten
    return stop

"""Smooth polygons from the staircases of contours, with the same topology.

Each edge between two cells has a gate: the segment between their centres. A line that goes through a contour's gates in
order keeps every centre on its own side, and cannot meet another such line. So the polygons are valid, and
rasterising them gives back the labels.

    o   o   o   o         o  a cell's centre
    |   |  _|---|--       |  a gate
  --|---|-' |   |
    o   o   o   o

Rings are cut into arcs at their nodes, which stay put. An arc is fitted once, and the region on its other side gets
the same vertices. Each chord goes through as many gates as it can (cone intersection), and its end is moved outward by
the area that it cuts off, so that round regions do not shrink.
"""

import math

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel
from mottle.imageops.contours import IS_NODE, Contours, X, Y

CLEARANCE = 0.004
"""Each coordinate may be rounded by this share of the narrowest cell, and the polygons stay valid."""
_GATE = 0.98
"""The share of the way to a centre that a line may go."""
_SHARP = 4
"""A corner between straight edges of this many cells is a true one, since no smooth curve makes it."""
_MOST_SAG, _MOST_OFF = 0.2, 0.1
"""In cells: the mean gap between a chord and its contour, and how far a vertex may be from where it belongs."""

# A gate's place on the contour, the direction of travel, and twice the area that the contour has swept about the origin.
_X, _Y, _DX, _DY, _SWEPT = range(5)
# As offsets to the right: its ends, where a smooth line would cross it, and the ends of what the chord can reach.
_LOW, _HIGH, _LEAN, _FROM, _TO = range(5, 10)
# A fitted arc, in a chained hash table: how its other side starts, its first and last vertex, and the next in the chain.
_KEY, _FIRST, _LAST, _NEXT = range(4)


def smooth_rings(contours: Contours, x_edges: Floats, y_edges: Floats) -> tuple[Floats, Integers]:
    """The x and y of the rings' vertices, and where each ring starts, as in the ``contours``, which need their nodes.

    The edges are those of the cells, which are 1 wide but for the last of a row or column.
    """
    longest = int(np.diff(contours.starts).max(initial=0)) + 2
    # Each straight edge has up to three gates. Pages that are never touched cost nothing.
    points, starts = np.empty((4 * len(contours.corners) + longest, 2)), np.zeros_like(contours.starts)
    axes = np.zeros((2, 2, max(len(x_edges), len(y_edges)) + 1))
    for axis, edges in zip(axes, (x_edges, y_edges), strict=True):
        widths = np.diff(edges)
        # A cell that is cut short keeps the centre that the label TIFF gives it, if that is well inside.
        axis[0, : len(edges)], axis[1, : len(widths)] = (
            edges,
            edges[:-1] + np.where(widths > 0.6, 0.5, widths / 2),
        )
    scratch = np.empty((longest, 2), np.int32), np.empty((3 * longest, 10))
    table = (
        np.zeros(len(contours.corners) // 4 | 1, np.int32),
        np.empty((len(contours.corners) + 1, 4), np.int64),
    )
    _smooth(contours.corners, contours.starts, axes, *scratch, *table, points, starts)
    return points[: starts[-1]], starts


@kernel
def _smooth(
    corners: Array,
    ring_starts: Array,
    axes: Array,
    arc: Array,
    gates: Array,
    chains: Array,
    fitted: Array,
    points: Array,
    starts: Array,
) -> None:
    count = arcs = 0
    for ring in range(len(ring_starts) - 1):
        start, stop = ring_starts[ring], ring_starts[ring + 1]
        first = start
        while first < stop and not _is_fixed(corners, start, stop, first):
            first += 1
        is_loop = first == stop
        if is_loop:
            first = start
            for at in range(start, stop):
                if _rank(corners, at) < _rank(corners, first):
                    first = at
        at = first
        while True:
            arc[0, X], arc[0, Y] = corners[at, X], corners[at, Y]
            last = 0
            while last == 0 or not (at == first or _is_fixed(corners, start, stop, at)):
                at, last = at + 1 if at + 1 < stop else start, last + 1
                arc[last, X], arc[last, Y] = corners[at, X], corners[at, Y]
            key = _key(arc, 0, 1)
            twin = chains[key % len(chains)] if last > 1 else 0
            while twin and fitted[twin, _KEY] != key:
                twin = fitted[twin, _NEXT]
            # An arc's last vertex is left for the next arc to write.
            points[count, X], points[count, Y] = axes[X, 0, arc[0, X]], axes[Y, 0, arc[0, Y]]
            if last == 1:
                count += 1
            elif twin:
                count += not is_loop
                for vertex in range(fitted[twin, _LAST] - 1, fitted[twin, _FIRST] - is_loop, -1):
                    points[count, X], points[count, Y] = points[vertex, X], points[vertex, Y]
                    count += 1
            else:
                arcs, key = arcs + 1, _key(arc, last, last - 1)
                fitted[arcs, _KEY], fitted[arcs, _FIRST] = key, count
                count = _fit_chords(gates, _place_gates(arc, last, is_loop, axes, gates), points, count)
                fitted[arcs, _LAST], fitted[arcs, _NEXT] = count, chains[key % len(chains)]
                chains[key % len(chains)] = arcs
            if at == first:
                break
        starts[ring + 1] = count


@kernel
def _rank(corners: Array, at: int) -> int:
    """A number that sorts corners in reading order."""
    return (int(corners[at, Y]) << 28) + int(corners[at, X])


@kernel
def _key(arc: Array, at: int, towards: int) -> int:
    """A number for a corner and the direction in which an arc leaves it."""
    return (
        4 * _rank(arc, at) + 2 * int(arc[at, Y] == arc[towards, Y]) + (_rank(arc, at) < _rank(arc, towards))
    )


@kernel
def _is_fixed(corners: Array, start: int, stop: int, at: int) -> bool:
    if corners[at, IS_NODE]:
        return True
    before, after = at - 1 if at > start else stop - 1, at + 1 if at + 1 < stop else start
    across, down = corners[before, X] - corners[after, X], corners[before, Y] - corners[after, Y]
    return bool(min(abs(across), abs(down)) >= _SHARP)


@kernel
def _place_gates(arc: Array, last: int, is_loop: bool, axes: Array, gates: Array) -> int:
    """Fill in the first, middle and last gate of each straight edge, between the arc's ends. Returns the last index.

    The other gates lie between those, so a straight line cannot miss them. A loop starts and ends in the middle of its
    first edge.
    """
    count, swept = 0, 0.0
    x, y = axes[X, 0, arc[0, X]], axes[Y, 0, arc[0, Y]]
    if not is_loop:
        _set_gate(gates, 0, x, y, 0.0, 0.0, swept, 0.0, 0.0, 0.0)
        count = 1
    for step in range(last + is_loop):
        edge = step if step < last else 0
        along = X if arc[edge, Y] == arc[edge + 1, Y] else Y
        source, target, line = arc[edge, along], arc[edge + 1, along], arc[edge, 1 - along]
        length, sign = abs(target - source), 1.0 if target > source else -1.0
        dx, dy = (sign, 0.0) if along == X else (0.0, sign)
        place, rightward = axes[1 - along, 0, line], dx - dy
        before, after = axes[1 - along, 1, line - 1] - place, axes[1 - along, 1, line] - place
        low, high = (_GATE * before, _GATE * after) if rightward > 0 else (-_GATE * after, -_GATE * before)
        entry, leaving = axes[along, 1, source - (sign < 0)], axes[along, 1, target - (sign > 0)]
        for part in range(3):
            is_outside_loop = is_loop and ((step == 0 and part == 0) or (step == last and part == 2))
            if (length == 1 and part != 1) or is_outside_loop:
                continue
            lean = 0.0
            if part != 1:
                side = _step_beside(arc, last, is_loop, edge, part - 1, along)
                lean = side * rightward * (0.5 - 0.5 / length)
            position = entry + (leaving - entry) * part / 2
            gate_x, gate_y = (position, place) if along == X else (place, position)
            reached = swept + x * gate_y - y * gate_x
            _set_gate(gates, count, gate_x, gate_y, dx, dy, reached, low, high, lean)
            count += 1
        next_x, next_y = axes[X, 0, arc[edge + 1, X]], axes[Y, 0, arc[edge + 1, Y]]
        swept, x, y = swept + x * next_y - y * next_x, next_x, next_y
    if is_loop:
        gates[count - 1, _LOW] = gates[count - 1, _HIGH] = 0
        return count - 1
    x, y = axes[X, 0, arc[last, X]], axes[Y, 0, arc[last, Y]]
    _set_gate(gates, count, x, y, gates[count - 1, _DX], gates[count - 1, _DY], swept, 0.0, 0.0, 0.0)
    return count


@kernel
def _set_gate(
    gates: Array,
    at: int,
    x: float,
    y: float,
    dx: float,
    dy: float,
    swept: float,
    low: float,
    high: float,
    lean: float,
) -> None:
    gates[at, _X], gates[at, _Y], gates[at, _DX], gates[at, _DY], gates[at, _SWEPT] = x, y, dx, dy, swept
    gates[at, _LOW], gates[at, _HIGH], gates[at, _LEAN] = low, high, lean


@kernel
def _step_beside(arc: Array, last: int, is_loop: bool, edge: int, way: int, along: int) -> int:
    """1 or -1 if the arc steps one cell sideways before (``way`` -1) or after an edge, and then goes on. Else 0."""
    near = edge + (way > 0)
    beyond, further = near + way, near + 2 * way
    if further < 0 or further > last:
        if not is_loop:
            return 0
        beyond, further = beyond % last, further % last
    side = arc[beyond, 1 - along] - arc[near, 1 - along]
    goes_on = (arc[further, along] - arc[beyond, along]) * (arc[edge + 1, along] - arc[edge, along]) * way > 0
    return int(side) if abs(side) == 1 and goes_on else 0


@kernel
def _fit_chords(gates: Array, last: int, points: Array, count: int) -> int:
    """Write an arc's vertices from ``points[count]`` on, and return the index of the last."""
    at, x, y = 0, gates[0, _X], gates[0, _Y]
    points[count, X], points[count, Y] = x, y
    while at < last:
        end, offset = _furthest_gate(gates, at, last, x, y) if at + 1 < last else last, 0.0
        while end < last or (end > at + 1 and abs(_sag(gates, at, end)) > _MOST_SAG * _chord(gates, at, end)):
            if end < last:
                dx, dy = gates[end, _DX], gates[end, _DY]
                ahead = (gates[end, _X] - gates[at, _X]) * dx + (gates[end, _Y] - gates[at, _Y]) * dy
                sag, length = _sag(gates, at, end), _chord(gates, at, end)
                wanted = gates[end, _LEAN] + sag / max(ahead, 0.5)
                offset = min(max(wanted, gates[end, _FROM]), gates[end, _TO])
                is_close = abs(offset - wanted) * ahead <= _MOST_OFF * length
                if end == at + 1 or (is_close and abs(sag) <= _MOST_SAG * length):
                    break
            end -= 1
        at, count = end, count + 1
        x, y = gates[at, _X] - offset * gates[at, _DY], gates[at, _Y] + offset * gates[at, _DX]
        points[count, X], points[count, Y] = x, y
    return count


@kernel
def _furthest_gate(gates: Array, at: int, last: int, x: float, y: float) -> int:
    """The last gate that a straight line from a point can reach, noting what it can reach of each on the way."""
    left_x = left_y = right_x = right_y = 0.0  # The sides of the cone.
    for end in range(at + 1, last + 1):
        dx, dy = gates[end, _DX], gates[end, _DY]
        to_x, to_y = gates[end, _X] - x, gates[end, _Y] - y
        ahead, aside = to_x * dx + to_y * dy, to_y * dx - to_x * dy
        low, high = gates[end, _LOW], gates[end, _HIGH]
        if end > at + 1:
            # A side of the cone that heads away from the gate's line misses it, on the side that it points to.
            left_ahead, right_ahead = (
                max(left_x * dx + left_y * dy, 1e-9),
                max(right_x * dx + right_y * dy, 1e-9),
            )
            low = max(low, (left_y * dx - left_x * dy) * ahead / left_ahead - aside)
            high = min(high, (right_y * dx - right_x * dy) * ahead / right_ahead - aside)
            if ahead <= 0 or low > high:
                return end - 1
        gates[end, _FROM], gates[end, _TO] = low, high
        left_x, left_y, right_x, right_y = (
            to_x - low * dy,
            to_y + low * dx,
            to_x - high * dy,
            to_y + high * dx,
        )
    return last


@kernel
def _sag(gates: Array, at: int, end: int) -> float:
    """The area by which the contour lies to the right of the chord between two gates."""
    x0, y0 = (
        gates[at, _X] - gates[at, _LEAN] * gates[at, _DY],
        gates[at, _Y] + gates[at, _LEAN] * gates[at, _DX],
    )
    x1, y1 = (
        gates[end, _X] - gates[end, _LEAN] * gates[end, _DY],
        gates[end, _Y] + gates[end, _LEAN] * gates[end, _DX],
    )
    onto, off = x0 * gates[at, _Y] - y0 * gates[at, _X], gates[end, _X] * y1 - gates[end, _Y] * x1
    return float(x0 * y1 - y0 * x1 - (onto + gates[end, _SWEPT] - gates[at, _SWEPT] + off)) / 2


@kernel
def _chord(gates: Array, at: int, end: int) -> float:
    return math.sqrt((gates[end, _X] - gates[at, _X]) ** 2 + (gates[end, _Y] - gates[at, _Y]) ** 2)

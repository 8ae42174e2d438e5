"""Laying one thumbnail over another to a fraction of a pixel, and measuring what differs.

Along each axis, what the first has at ``c`` from its centre, the second has ``shift + stretch * c`` further on.
Both are sampled through a small Gaussian, each moved half of the way. Their difference is then fitted by a
level, the Laplacian (a difference in sharpness), the two gradients (the rest of the shift, as in Lucas-Kanade)
and, if asked, the gradients times ``c`` (the rest of the stretch).
"""

from dataclasses import dataclass
from math import floor

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import summing_kernel
from mottle.features.copies.fingerprints import SIDE

BLOCKS = 4
_BLUR = 0.8
_TAPS = 5
_PHASES = 256
_CENTER = (SIDE - 1) / 2
_FARTHEST = SIDE / 2 - _TAPS // 2 - 0.01
"""Nearer to the centre than this, all the taps of a sample lie within the thumbnail."""

_LEVEL, _BEND, _SHIFT, _STRETCH, _TERMS = 0, 1, 2, 4, 6
"""Where each term of the fit is kept. Shift and stretch have one for each axis, and the difference is last."""

_HOPELESS = 0.6
"""A fit that leaves this share of the gradients' energy is not refined."""

_TURNS = 5
_SETTLED, _LONGEST_STEP = 0.15, 2.0
_LEAST_OVERLAP = 4 * BLOCKS


def _phase_weights() -> Floats:
    """The Gaussian's taps for each position from half a pixel before the middle tap to half after it."""
    distances = np.arange(_TAPS) - _TAPS // 2 - np.linspace(-0.5, 0.5, _PHASES + 1)[:, None]
    weights = np.exp(-0.5 * (distances / _BLUR) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


_WEIGHTS = _phase_weights()


@dataclass(frozen=True, eq=False)
class Overlay:
    """How each pair differs where it overlaps, in grey levels."""

    shifts: Floats
    stretches: Floats
    """About the logarithm of how much larger the second shows the scene, along each axis."""

    level: Floats
    """The mean difference."""

    residual: Floats
    """The mean square of what the fit leaves, in each of BLOCKS² blocks; infinite for a hopeless pair."""

    detail: Floats
    """The mean square gradient in each block."""


def overlay(first: Array, second: Array, shifts: Floats, stretches: Floats | None = None) -> Overlay:
    """Compare two stacks of thumbnails pair by pair, refining their shifts, and their stretches if given."""
    count = len(shifts)
    made = Overlay(
        shifts.astype(np.float64, order="C"),
        np.zeros((count, 2)) if stretches is None else stretches.astype(np.float64, order="C"),
        np.zeros(count),
        np.full((count, BLOCKS**2), np.inf),
        np.zeros((count, BLOCKS**2)),
    )
    used = _STRETCH if stretches is None else _TERMS
    first, second = (each.reshape(count, SIDE**2) for each in (first, second))
    terms, work = np.zeros((used + 1, SIDE**2), np.float32), np.zeros((4, SIDE**2), np.float32)
    places, products, steps = np.empty((2, 2, SIDE)), np.empty((used + 1, used + 1)), np.zeros(_TERMS)
    room = (terms, work, places, products, steps)
    _overlay(first, second, room, made.shifts, made.stretches, made.level, made.residual, made.detail)
    return made


@summing_kernel
def _overlay(
    first: Array,
    second: Array,
    room: tuple[Floats, Floats, Floats, Floats, Floats],
    shifts: Floats,
    stretches: Floats,
    level: Floats,
    residual: Floats,
    detail: Floats,
) -> None:
    terms, work, places, products, steps = room
    for pair in range(len(shifts)):
        for turn in range(_TURNS):
            height = _place(shifts[pair, 0], stretches[pair, 0], places[0, 0], places[1, 0]) - 2
            width = _place(shifts[pair, 1], stretches[pair, 1], places[0, 1], places[1, 1]) - 2
            if min(height, width) < _LEAST_OVERLAP:
                break
            _sample(first[pair], places[0], height + 2, width + 2, work[2], work[3], work[0])
            _sample(second[pair], places[1], height + 2, width + 2, work[2], work[3], work[1])
            _fill_terms(work[0], work[1], height, width, terms)
            unfitted = _fit(terms, width * SIDE, products, steps)
            moved = 0.0
            for axis in range(2):
                moved = max(moved, abs(steps[_SHIFT + axis]), abs(steps[_STRETCH + axis]) / 2)
                shifts[pair, axis] += steps[_SHIFT + axis]
                stretches[pair, axis] += steps[_STRETCH + axis] / _CENTER
            # A wrong scale is pixels out at the edges, which the first step cannot wholly explain.
            lenience = 2 if turn == 0 and len(terms) > _TERMS else 1
            if not (unfitted <= lenience * _HOPELESS and moved < lenience * _LONGEST_STEP):
                break
            if turn > 0 and (moved < _SETTLED or turn == _TURNS - 1):
                level[pair] = steps[_LEVEL]
                _measure_blocks(terms, steps, height, width, residual[pair], detail[pair])
                break


@summing_kernel
def _place(shift: float, stretch: float, one: Floats, other: Floats) -> int:
    """Where along an axis each thumbnail is sampled, as far as all taps lie within both, and how often."""
    count = 0
    # Whole pixels are kept whole, which spares shifted crops any difference in sampling.
    start = floor(shift + 0.5) % 2 / 2
    for index in range(SIDE):
        middle = index + start
        half = (shift + stretch * (middle - _CENTER)) / 2
        if abs(middle - _CENTER) + abs(half) < _FARTHEST:
            one[count], other[count] = middle - half, middle + half
            count += 1
    return count


@summing_kernel
def _sample(
    pixels: Array, places: Floats, height: int, width: int, spare: Floats, turned: Floats, out: Floats
) -> None:
    """Smooth a thumbnail at some rows and columns. It comes out transposed, so both passes run along memory."""
    for at in range(SIDE * SIDE):
        turned[at] = pixels[at]
    _blend_lines(turned, places[0], height, spare)
    for column in range(SIDE):
        for row in range(SIDE):
            turned[column * SIDE + row] = spare[row * SIDE + column]
    _blend_lines(turned, places[1], width, out)


@summing_kernel
def _blend_lines(lines: Floats, places: Floats, count: int, out: Floats) -> None:
    for line in range(count):
        nearest = int(places[line] + 0.5)
        phase = int((places[line] + 0.5 - nearest) * _PHASES + 0.5)
        source, target = lines[(nearest - _TAPS // 2) * SIDE :], out[line * SIDE :]
        for at in range(SIDE):
            value = np.float32(0)
            for tap in range(_TAPS):
                value += _WEIGHTS[phase, tap] * source[at + tap * SIDE]
            target[at] = value


@summing_kernel
def _fill_terms(one: Floats, other: Floats, height: int, width: int, terms: Floats) -> None:
    """The terms of the fit inside two transposed samples, as whole lines that are 0 beyond the overlap."""
    inside, bend, down, across, gap = terms[_LEVEL], terms[_BEND], terms[_SHIFT], terms[_SHIFT + 1], terms[-1]
    span = width * SIDE
    for column in range(width):
        for row in range(SIDE):
            inside[column * SIDE + row] = row < height
    for at in range(span):
        gap[at] = inside[at] * (one[at + SIDE + 1] - other[at + SIDE + 1])
    for at in range(SIDE * SIDE):
        one[at] += other[at]
    for at in range(span):
        above, center, below = one[at + SIDE], one[at + SIDE + 1], one[at + SIDE + 2]
        left, right = one[at + 1], one[at + 2 * SIDE + 1]
        down[at] = inside[at] * (below - above) * np.float32(0.25)
        across[at] = inside[at] * (right - left) * np.float32(0.25)
        bend[at] = inside[at] * (above + below + left + right - np.float32(4) * center)
    if len(terms) > _TERMS:
        taller, wider = terms[_STRETCH], terms[_STRETCH + 1]
        top, scale = np.float32((height - 1) / 2), np.float32(1 / _CENTER)
        for column in range(width):
            aside = np.float32(column - (width - 1) / 2) * scale
            for row in range(SIDE):
                at = column * SIDE + row
                taller[at], wider[at] = down[at] * (np.float32(row) - top) * scale, across[at] * aside


@summing_kernel
def _fit(terms: Floats, span: int, products: Floats, steps: Floats) -> float:
    """Fit the last term by the others in least squares, and give what is left over the gradients' energy."""
    sum_products(terms, span, products)
    energy = products[_SHIFT, _SHIFT] + products[_SHIFT + 1, _SHIFT + 1]
    for term in range(_BEND, len(terms) - 1):
        products[term, term] += 1e-3 * energy + 1e-3  # Stripes say nothing of a shift along them.
    return float(eliminate(products, steps) / energy)


@summing_kernel
def sum_products(terms: Floats, count: int, products: Floats) -> None:
    """The upper triangle of the normal equations, from the first ``count`` values of each term."""
    for row in range(len(terms)):
        for column in range(row, len(terms)):
            total = np.float32(0)
            for at in range(count):
                total += terms[row, at] * terms[column, at]
            products[row, column] = total


@summing_kernel
def eliminate(products: Floats, steps: Floats) -> float:
    """Solve normal equations, given as an upper triangle with the fitted term last, and give the squares left."""
    used = len(products) - 1
    for pivot in range(used):
        for row in range(pivot + 1, used + 1):
            for column in range(row, used + 1):
                products[row, column] -= (
                    products[pivot, row] * products[pivot, column] / products[pivot, pivot]
                )
    for row in range(used - 1, -1, -1):
        rest = products[row, used]
        for column in range(row + 1, used):
            rest -= products[row, column] * steps[column]
        steps[row] = rest / products[row, row]
    return float(products[used, used])


@summing_kernel
def _measure_blocks(
    terms: Floats, steps: Floats, height: int, width: int, residual: Floats, detail: Floats
) -> None:
    error, down, across = terms[-1], terms[_SHIFT], terms[_SHIFT + 1]
    for term in range(len(terms) - 1):
        step = np.float32(steps[term])
        for at in range(width * SIDE):
            error[at] -= step * terms[term, at]
    for block in range(BLOCKS * BLOCKS):
        top, bottom = block // BLOCKS * height // BLOCKS, (block // BLOCKS + 1) * height // BLOCKS
        begin, end = block % BLOCKS * width // BLOCKS, (block % BLOCKS + 1) * width // BLOCKS
        wrong = energy = 0.0
        for column in range(begin, end):
            for at in range(column * SIDE + top, column * SIDE + bottom):
                wrong += error[at] * error[at]
                energy += down[at] * down[at] + across[at] * across[at]
        area = (bottom - top) * (end - begin)
        residual[block], detail[block] = wrong / area, energy / area

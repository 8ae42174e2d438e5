"""Dense sub-pixel alignment of two unrotated thumbnails, and the residuals that remain.

Along each axis, what the first has at ``c`` from its centre, the second has ``shift + stretch * c`` further on.
Both are resampled through a small Gaussian, each moved half of the way. Their difference is then fitted by a
constant, the Laplacian (a difference in sharpness), the two gradients (the Lucas-Kanade update of the shift)
and, if asked, the gradients times ``c`` (that of the stretch).
"""

from math import floor
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import summing_kernel
from mottle.features.copies.fingerprints import SIDE

_BLOCKS = 4
_SIGMA, _TAPS, _PHASES = 0.8, 5, 256
_CENTER = (SIDE - 1) / 2
_MAX_OFFSET = SIDE / 2 - _TAPS // 2 - 0.01
"""Nearer to the centre than this, all the taps of a sample lie within the thumbnail."""

_LEVEL, _LAPLACIAN, _SHIFT, _STRETCH, _TERMS = 0, 1, 2, 4, 6
"""Where each term of the fit is kept. Shift and stretch have one for each axis, and the difference is last."""

_MAX_UNEXPLAINED = 0.6
"""A fit that leaves this share of the gradients' energy is not refined."""

_MAX_ITERATIONS = 5
_CONVERGED, _MAX_STEP = 0.15, 2.0
_MIN_OVERLAP = 4 * _BLOCKS


def _phase_weights() -> Floats:
    """The Gaussian's taps for each position from half a pixel before the middle tap to half after it."""
    distances = np.arange(_TAPS) - _TAPS // 2 - np.linspace(-0.5, 0.5, _PHASES + 1)[:, None]
    weights = np.exp(-0.5 * (distances / _SIGMA) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


_WEIGHTS = _phase_weights()


class Alignment(NamedTuple):
    """How each pair differs where it overlaps, in grey levels."""

    shifts: Floats
    stretches: Floats
    """About the logarithm of how much larger the second shows the scene, along each axis."""

    level: Floats
    """The mean difference."""

    residual: Floats
    """The mean square of what the fit leaves, in each of 4×4 blocks; infinite if the fit failed."""

    detail: Floats
    """The mean square gradient in each block."""


def align(first: Array, second: Array, shifts: Floats, stretches: Floats | None = None) -> Alignment:
    """Align two stacks of thumbnails pair by pair, refining their shifts, and their stretches if given."""
    count = len(shifts)
    result = Alignment(
        shifts.astype(np.float64, order="C"),
        np.zeros((count, 2)) if stretches is None else stretches.astype(np.float64, order="C"),
        np.zeros(count),
        np.full((count, _BLOCKS**2), np.inf),
        np.zeros((count, _BLOCKS**2)),
    )
    used = _STRETCH if stretches is None else _TERMS
    first, second = (each.reshape(count, SIDE**2) for each in (first, second))
    terms, work = np.zeros((used + 1, SIDE**2), np.float32), np.zeros((4, SIDE**2), np.float32)
    scratch = (terms, work, np.empty((2, 2, SIDE)), np.empty((used + 1, used + 1)), np.zeros(_TERMS))
    _align(first, second, scratch, result)
    return result


@summing_kernel
def _align(first: Array, second: Array, scratch: tuple[Floats, ...], result: Alignment) -> None:
    shifts, stretches = result.shifts, result.stretches
    terms, work, positions, products, steps = scratch
    for pair in range(len(shifts)):
        for iteration in range(_MAX_ITERATIONS):
            height = _overlap(shifts[pair, 0], stretches[pair, 0], positions[0, 0], positions[1, 0]) - 2
            width = _overlap(shifts[pair, 1], stretches[pair, 1], positions[0, 1], positions[1, 1]) - 2
            if min(height, width) < _MIN_OVERLAP:
                break
            _sample(first[pair], positions[0], height + 2, width + 2, work, work[0])
            _sample(second[pair], positions[1], height + 2, width + 2, work, work[1])
            _fill_terms(work[0], work[1], height, width, terms)
            unexplained = _fit(terms, width * SIDE, products, steps)
            moved = 0.0
            for axis in range(2):
                moved = max(moved, abs(steps[_SHIFT + axis]), abs(steps[_STRETCH + axis]) / 2)
                shifts[pair, axis] += steps[_SHIFT + axis]
                stretches[pair, axis] += steps[_STRETCH + axis] / _CENTER
            # A wrong scale is pixels out at the edges, which the first step cannot wholly explain.
            lenience = 2 if iteration == 0 and len(terms) > _TERMS else 1
            if not (unexplained <= lenience * _MAX_UNEXPLAINED and moved < lenience * _MAX_STEP):
                break
            if iteration > 0 and (moved < _CONVERGED or iteration == _MAX_ITERATIONS - 1):
                result.level[pair] = steps[_LEVEL]
                _measure_blocks(terms, steps, height, width, result.residual[pair], result.detail[pair])
                break


@summing_kernel
def _overlap(shift: float, stretch: float, one: Floats, other: Floats) -> int:
    """Where along an axis to sample each thumbnail, as far as all taps lie within both. Returns the count."""
    count = 0
    # Whole pixels are kept whole, which spares shifted crops any difference in sampling.
    start = floor(shift + 0.5) % 2 / 2
    for index in range(SIDE):
        middle = index + start
        half = (shift + stretch * (middle - _CENTER)) / 2
        if abs(middle - _CENTER) + abs(half) < _MAX_OFFSET:
            one[count], other[count] = middle - half, middle + half
            count += 1
    return count


@summing_kernel
def _sample(pixels: Array, positions: Floats, height: int, width: int, work: Floats, out: Floats) -> None:
    """Smooth a thumbnail at some rows and columns. It comes out transposed, so both passes run along memory."""
    spare, transposed = work[2], work[3]
    for at in range(SIDE * SIDE):
        transposed[at] = pixels[at]
    _filter_lines(transposed, positions[0], height, spare)
    for column in range(SIDE):
        for row in range(SIDE):
            transposed[column * SIDE + row] = spare[row * SIDE + column]
    _filter_lines(transposed, positions[1], width, out)


@summing_kernel
def _filter_lines(lines: Floats, positions: Floats, count: int, out: Floats) -> None:
    for line in range(count):
        nearest = int(positions[line] + 0.5)
        phase = int((positions[line] + 0.5 - nearest) * _PHASES + 0.5)
        source, target = lines[(nearest - _TAPS // 2) * SIDE :], out[line * SIDE :]
        for at in range(SIDE):
            value = np.float32(0)
            for tap in range(_TAPS):
                value += _WEIGHTS[phase, tap] * source[at + tap * SIDE]
            target[at] = value


@summing_kernel
def _fill_terms(one: Floats, other: Floats, height: int, width: int, terms: Floats) -> None:
    """The terms of the fit inside two transposed samples, as whole lines that are 0 beyond the overlap."""
    inside, laplacian, down, across, difference = (
        terms[_LEVEL],
        terms[_LAPLACIAN],
        terms[_SHIFT],
        terms[_SHIFT + 1],
        terms[-1],
    )
    span = width * SIDE
    for column in range(width):
        for row in range(SIDE):
            inside[column * SIDE + row] = row < height
    for at in range(span):
        difference[at] = inside[at] * (one[at + SIDE + 1] - other[at + SIDE + 1])
    for at in range(SIDE * SIDE):
        one[at] += other[at]
    for at in range(span):
        above, center, below = one[at + SIDE], one[at + SIDE + 1], one[at + SIDE + 2]
        left, right = one[at + 1], one[at + 2 * SIDE + 1]
        down[at] = inside[at] * (below - above) * np.float32(0.25)
        across[at] = inside[at] * (right - left) * np.float32(0.25)
        laplacian[at] = inside[at] * (above + below + left + right - np.float32(4) * center)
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
    """Fit the last term by the others, and return the residual's share of the gradients' energy."""
    fill_normal_equations(terms, span, products)
    energy = products[_SHIFT, _SHIFT] + products[_SHIFT + 1, _SHIFT + 1]
    for term in range(_LAPLACIAN, len(terms) - 1):
        products[term, term] += 1e-3 * energy + 1e-3  # Damped, since stripes fix no shift along them.
    return float(solve_normal_equations(products, steps) / energy)


@summing_kernel
def fill_normal_equations(terms: Floats, count: int, products: Floats) -> None:
    """The upper triangle of the normal equations, from the first ``count`` values of each term."""
    for row in range(len(terms)):
        for column in range(row, len(terms)):
            total = np.float32(0)
            for at in range(count):
                total += terms[row, at] * terms[column, at]
            products[row, column] = total


@summing_kernel
def solve_normal_equations(products: Floats, steps: Floats) -> float:
    """Gaussian elimination on an upper triangle with the fitted term last. Returns the squared residual."""
    used = len(products) - 1
    for pivot in range(used):
        for row in range(pivot + 1, used + 1):
            for column in range(row, used + 1):
                product = products[pivot, row] * products[pivot, column]
                products[row, column] -= product / products[pivot, pivot]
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
    for block in range(_BLOCKS * _BLOCKS):
        top, bottom = block // _BLOCKS * height // _BLOCKS, (block // _BLOCKS + 1) * height // _BLOCKS
        begin, end = block % _BLOCKS * width // _BLOCKS, (block % _BLOCKS + 1) * width // _BLOCKS
        squares = energy = 0.0
        for column in range(begin, end):
            for at in range(column * SIDE + top, column * SIDE + bottom):
                squares += error[at] * error[at]
                energy += down[at] * down[at] + across[at] * across[at]
        area = (bottom - top) * (end - begin)
        residual[block], detail[block] = squares / area, energy / area

"""Laying one thumbnail over another to a fraction of a pixel, and measuring what differs.

Both are sampled through a small Gaussian, each moved half of the way. Their difference is then fitted by
the two gradients (the rest of the shift, as in Lucas-Kanade) and the Laplacian (a difference in sharpness).
"""

from dataclasses import dataclass
from math import exp, floor

import numpy as np

from mottle.arrays import Array, Floats
from mottle.features.copies.fingerprints import SIDE
from mottle.jit import summing_kernel

BLOCKS = 4
_BLUR = 0.8
_TAPS = 5
_HOPELESS = 0.6
"""A first fit that leaves this share of the gradients' energy is not refined."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """How each pair differs where it overlaps, in grey levels."""

    shifts: Floats
    level: Floats
    """The mean difference."""

    residual: Floats
    """The mean square of what the fit leaves, in each of BLOCKS² blocks; infinite for a hopeless pair."""

    detail: Floats
    """The mean square gradient in each block."""


def overlay(first: Array, second: Array, shifts: Floats) -> Overlay:
    """Compare two stacks of thumbnails pair by pair, starting from shifts of under half their side."""
    count = len(shifts)
    made = Overlay(
        shifts.astype(np.float64),
        np.zeros(count),
        np.full((count, BLOCKS**2), np.inf),
        np.zeros((count, BLOCKS**2)),
    )
    first, second = (each.reshape(count, SIDE**2) for each in (first, second))
    work, weights = np.zeros((7, SIDE**2), np.float32), np.empty(_TAPS, np.float32)
    # Row w is 1 in the first w columns, so that the kernels can run over whole rows as one flat array.
    masks = np.tile(np.tri(SIDE, k=-1, dtype=np.float32), SIDE)
    _overlay(first, second, masks, work, weights, made.shifts, made.level, made.residual, made.detail)
    return made


@summing_kernel
def _overlay(
    first: Array,
    second: Array,
    masks: Floats,
    work: Floats,
    weights: Floats,
    shifts: Floats,
    level: Floats,
    residual: Floats,
    detail: Floats,
) -> None:
    spare, one, other, down, across, bend, gap = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    for pair in range(len(shifts)):
        for turn in range(2):
            rows, columns = floor(shifts[pair, 0] + 0.5), floor(shifts[pair, 1] + 0.5)
            half_row, half_column = (shifts[pair, 0] - rows) / 2, (shifts[pair, 1] - columns) / 2
            height, width = SIDE - abs(rows) - _TAPS - 1, SIDE - abs(columns) - _TAPS - 1
            start = (abs(rows) - rows) // 2 * SIDE + (abs(columns) - columns) // 2
            span = (height + 1) * SIDE + width + 2
            _sample(first[pair, start:], span, -half_row, -half_column, weights, spare, one)
            moved = start + rows * SIDE + columns
            _sample(second[pair, moved:], span, half_row, half_column, weights, spare, other)
            for at in range(span):
                spare[at] = one[at] + other[at]
                one[at] -= other[at]

            mask = masks[width]
            total = yy = xx = xy = bb = gy = gx = gb = gg = sy = sx = sb = np.float32(0)
            for at in range((height - 1) * SIDE + width):
                above, below = spare[at + 1], spare[at + 2 * SIDE + 1]
                left, centre, right = spare[at + SIDE], spare[at + SIDE + 1], spare[at + SIDE + 2]
                y = down[at] = mask[at] * (below - above) * np.float32(0.25)
                x = across[at] = mask[at] * (right - left) * np.float32(0.25)
                b = bend[at] = mask[at] * (above + below + left + right - np.float32(4) * centre)
                g = gap[at] = mask[at] * one[at + SIDE + 1]
                total, sy, sx, sb = total + g, sy + y, sx + x, sb + b
                yy, xx, xy, bb = yy + y * y, xx + x * x, xy + x * y, bb + b * b
                gy, gx, gb, gg = gy + g * y, gx + g * x, gb + g * b, gg + g * g
            mean = level[pair] = total / (height * width)
            with_y, with_x, with_bend = gy - mean * sy, gx - mean * sx, gb - mean * sb
            ridge = 1e-3 * (yy + xx) + 1e-3  # Stripes say nothing of a shift along them.
            determinant = (yy + ridge) * (xx + ridge) - xy * xy
            step_y = ((xx + ridge) * with_y - xy * with_x) / determinant
            step_x = ((yy + ridge) * with_x - xy * with_y) / determinant
            sharper = with_bend / (bb + ridge)
            unfitted = gg - mean * total - step_y * with_y - step_x * with_x - sharper * with_bend
            if unfitted > _HOPELESS * (yy + xx) or not step_y**2 + step_x**2 < 2:
                break
            shifts[pair, 0] += step_y
            shifts[pair, 1] += step_x
            if turn == 0:
                continue
            for block in range(BLOCKS * BLOCKS):
                top, bottom = block // BLOCKS * height // BLOCKS, (block // BLOCKS + 1) * height // BLOCKS
                begin, end = block % BLOCKS * width // BLOCKS, (block % BLOCKS + 1) * width // BLOCKS
                wrong = energy = 0.0
                for row in range(top, bottom):
                    for at in range(row * SIDE + begin, row * SIDE + end):
                        error = gap[at] - mean - step_y * down[at] - step_x * across[at] - sharper * bend[at]
                        wrong += error * error
                        energy += down[at] * down[at] + across[at] * across[at]
                area = (bottom - top) * (end - begin)
                residual[pair, block], detail[pair, block] = wrong / area, energy / area


@summing_kernel
def _sample(
    pixels: Array, span: int, row: float, column: float, weights: Floats, spare: Floats, out: Floats
) -> None:
    """Smooth a flat run of pixels, moved by a fraction of a pixel."""
    _weigh(row, weights)
    for at in range(span + _TAPS - 1):
        value = np.float32(0)
        for tap in range(_TAPS):
            value += weights[tap] * np.float32(pixels[at + tap * SIDE])
        spare[at] = value
    _weigh(column, weights)
    for at in range(span):
        value = np.float32(0)
        for tap in range(_TAPS):
            value += weights[tap] * spare[at + tap]
        out[at] = value


@summing_kernel
def _weigh(offset: float, weights: Floats) -> None:
    total = 0.0
    for tap in range(_TAPS):
        distance = (tap - _TAPS // 2 - offset) / _BLUR
        weights[tap] = exp(-0.5 * distance * distance)
        total += weights[tap]
    for tap in range(_TAPS):
        weights[tap] /= total

"""What a surface looks like in each cell of a pyramid: the features by which defects are found.

Filters run on the logarithm of the grey picture, so that the lamp's brightness cancels. A level's cells are 8 pixels
of its own octave wide, and it also pools the octaves on either side:

    level 0, cells of  8 px    octaves    0, 1
    level 1, cells of 16 px    octaves 0, 1, 2
    level 2, cells of 32 px    octaves    1, 2, 3

Energies are relative to their mean over the picture, since one good part is often rougher than the next.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, load, maximum, minimum, multiply_add, repeat, store
from mottle._numba.jit import kernel
from mottle.descriptors.texture_energy import BLOCK, block_means
from mottle.imageops.checks import to_gray
from mottle.imageops.color import white_level
from mottle.imageops.octaves import halved, shape_at

CELL = 2 * BLOCK
CELL_OCTAVE = CELL.bit_length() - 1
LINE_LEVELS = 2
ENERGIES = 12
"""Along each of four lines: the slope, and the curvature where it is positive and where it is negative."""

_BLACK = 16 / 255
"""Added before the logarithm, which would otherwise magnify the noise of shadows."""

_LOG_OF_BYTE = np.log(np.arange(256) / 255 + _BLACK).astype(np.float32)
_NOISE, _RELATIVE_FLOOR = 0.002, 0.3
_MOST_COLORS = 8
_ALONG = np.array([(0, 1), (0.41, 1), (1, 1), (1, 0.41), (1, 0), (1, -0.41), (1, -1), (0.41, -1)])
_ACROSS = np.array([(2, 0), (2, -1), (1, -1), (1, -2), (0, 2), (1, 2), (1, 1), (2, 1)])
"""Steps down and to the right, for lines at every 22.5°."""

_HALF_LINE, _HALF_RUN = 4, 2
"""A line is averaged over so many pixels on either side, and then over so many cells."""

_MARGIN, _BAND = 8, 4
LINES = 2 * len(_ALONG)


@dataclass(frozen=True)
class Surface:
    """Each array but `frame` has the shape (features, rows, columns), and the lists have one for each level."""

    patches: list[Floats]
    """The log of each octave's `ENERGIES`, and then the colours."""

    lines: list[Floats]
    """How deep a dark line in each direction is, and how high a bright one."""

    colors: list[Floats]
    """Log lightness and, for colour or bands, the log of each one's ratio to it, less their means over the picture."""

    frame: Floats
    """Of the whole picture: those means, then the log energy of the finest octave, and its ratio to the third's."""


def describe_surface(pixels: Array, levels: int) -> Surface:
    """`pixels` are uint8, or float32 from 0 to 1, of shape (height, width) or (height, width, channels)."""
    plane, squares, lines = _log_gray(pixels), [], []
    for octave in range(max(levels + 1, 3)):
        plane = halved(plane[None])[0] if octave else plane
        bottom, right = (_MARGIN + -side % CELL for side in plane.shape)
        padded: Array = cv2.copyMakeBorder(plane, _MARGIN, bottom, _MARGIN, right, cv2.BORDER_REFLECT)
        shape = shape_at(plane.shape, CELL_OCTAVE)
        squares.append(_mean_squares(padded, shape))
        if octave < min(levels, LINE_LEVELS):
            lines.append(_lines(padded, shape))
    strengths = np.array([np.sqrt(each).mean() for each in squares], np.float32) + np.float32(_NOISE)
    colors = _log_colors(pixels)
    tone = colors.mean(axis=(1, 2))
    colors -= tone[:, None, None]
    surface = Surface([], lines, [], np.append(tone, np.log([strengths[0], strengths[0] / strengths[2]])))
    for level in range(levels):
        colors = halved(colors)
        octaves = range(max(0, level - 1), level + 2)
        for octave in octaves[:-1]:
            squares[octave] = halved(squares[octave])
        patch = np.empty((ENERGIES * len(octaves) + len(colors), *colors.shape[1:]), np.float32)
        for index, octave in enumerate(octaves):
            part = patch[ENERGIES * index : ENERGIES * (index + 1)]
            np.sqrt(squares[octave][:, : part.shape[1], : part.shape[2]], out=part)
            part /= strengths[octave]
            part += np.float32(_RELATIVE_FLOOR)
            np.log(part, out=part)
        patch[-len(colors) :] = colors
        surface.patches.append(patch)
        surface.colors.append(colors)
    return surface


def _log_gray(pixels: Array) -> Floats:
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        pixels = pixels.mean(axis=2, dtype=np.float32) / np.float32(white_level(pixels))
    gray = to_gray(pixels) if pixels.ndim == 3 else pixels
    return np.asarray(
        cv2.LUT(gray, _LOG_OF_BYTE) if gray.dtype == np.uint8 else np.log(gray + np.float32(_BLACK))
    )


def _log_colors(pixels: Array) -> Floats:
    """In blocks. Many bands count as a few means of neighbouring ones."""
    means = block_means(pixels) / np.float32(white_level(pixels)) + np.float32(_BLACK)
    if len(means) == 1:
        return np.log(means)
    logs = np.log([some.mean(axis=0) for some in np.array_split(means, min(len(means), _MOST_COLORS))])
    lightness = logs.mean(axis=0, keepdims=True)
    return np.concatenate([lightness, logs - lightness])


def _mean_squares(padded: Floats, cells: tuple[int, int]) -> Floats:
    """Each energy's, in blocks."""
    squares = np.empty((ENERGIES, 2 * cells[0], 2 * cells[1]), np.float32)
    sums = np.empty((ENERGIES, padded.shape[1]), np.float32)
    _pool_energies(padded, sums, squares)
    return squares


@kernel
def _pool_energies(plane: Floats, sums: Floats, squares: Floats) -> None:
    width, zero = plane.shape[1], repeat(0)
    for row in range(squares.shape[1]):
        for line in range(4):
            step = 1 if line == 0 else width + line - 2
            # Diagonal neighbours are √2 apart.
            gain = repeat((0.5 if line % 2 else 1) / BLOCK**2)
            twice = repeat((0.25 if line % 2 else 1) / BLOCK**2)
            for x in range(0, BLOCK * squares.shape[2], LANES):
                slopes = valleys = ridges = zero
                for y in range(BLOCK):
                    at = (_MARGIN + BLOCK * row + y) * width + _MARGIN + x
                    after, before = load(plane, at + step), load(plane, at - step)
                    slope, bend = after - before, multiply_add(load(plane, at), repeat(-2), after + before)
                    slopes = multiply_add(slope, slope, slopes)
                    valleys = multiply_add(maximum(bend, zero), bend, valleys)
                    ridges = multiply_add(minimum(bend, zero), bend, ridges)
                store(sums, 3 * line * width + x, slopes * gain)
                store(sums, (3 * line + 1) * width + x, valleys * twice)
                store(sums, (3 * line + 2) * width + x, ridges * twice)
        for energy in range(ENERGIES):
            source, out = sums[energy], squares[energy, row]
            for x in range(len(out)):
                out[x] = (source[4 * x] + source[4 * x + 1]) + (source[4 * x + 2] + source[4 * x + 3])


def _lines(padded: Floats, cells: tuple[int, int]) -> Floats:
    """A crack is faint but long, so its evidence is gathered along it. Roots keep one strong speck from passing."""
    width = padded.shape[1]
    strides = np.array([width, 1])
    roots = np.empty((LINES, *cells), np.float32)
    band, extremes = (
        np.zeros((CELL * _BAND + 6) * width + LANES, np.float32),
        np.empty((2, width), np.float32),
    )
    _trace_lines(padded, _steps(_HALF_LINE) @ strides, _ACROSS @ strides, band, extremes, roots)
    lines = np.empty_like(roots)
    sides = cv2.copyMakeBorder(roots.reshape(-1, cells[1]), 0, 0, _HALF_RUN, _HALF_RUN, cv2.BORDER_REFLECT)
    _average_along(sides.reshape(LINES, cells[0], -1), _steps(_HALF_RUN), lines)
    lines /= np.sqrt(lines.mean() + np.float32(_NOISE))
    return lines


@lru_cache
def _steps(half: int) -> Integers:
    """The (directions, points, 2) places of a line's points around its middle."""
    return np.array(np.rint(_ALONG[:, None] * np.arange(-half, half + 1)[:, None]), np.int64)


@kernel
def _average_along(roots: Array, steps: Integers, lines: Floats) -> None:
    """The square of the mean along each plane's own direction. The roots have a margin on the left and right."""
    last, share = lines.shape[1] - 1, np.float32(1 / steps.shape[1] ** 2)
    for plane in range(len(lines)):
        for y in range(last + 1):
            out = lines[plane, y]
            for x in range(len(out)):
                out[x] = 0
            for point in range(steps.shape[1]):
                row = y + steps[plane // 2, point, 0]
                row = max(0, min(row, 2 * last + 1 - row) if row >= 0 else min(-1 - row, last))
                source = roots[plane, row, _HALF_RUN + steps[plane // 2, point, 1] :]
                for x in range(len(out)):
                    out[x] += source[x]
            for x in range(len(out)):
                out[x] *= out[x] * share


@kernel
def _trace_lines(
    plane: Floats, along: Integers, across: Integers, band: Floats, extremes: Floats, roots: Floats
) -> None:
    """The root of the most by which a line in each cell is darker, or brighter, than both of its sides."""
    width, zero, share = plane.shape[1], repeat(0), np.float32(1 / (2 * _HALF_LINE + 1))
    for top in range(0, roots.shape[1], _BAND):
        rows = min(_BAND, roots.shape[1] - top)
        start = (_MARGIN + CELL * top - 2) * width
        for direction in range(len(along)):
            a, b, c, d = along[direction, 0], along[direction, 1], along[direction, 2], along[direction, 3]
            for x in range(0, (CELL * rows + 4) * width, LANES):
                at = start + x
                near = (load(plane, at + c) + load(plane, at - c)) + (
                    load(plane, at + d) + load(plane, at - d)
                )
                far = (load(plane, at + a) + load(plane, at - a)) + (
                    load(plane, at + b) + load(plane, at - b)
                )
                store(band, x, (load(plane, at) + near) + far)
            side = across[direction]
            for row in range(rows):
                for x in range(0, CELL * roots.shape[2], LANES):
                    dark = bright = zero
                    for y in range(CELL):
                        at = (2 + CELL * row + y) * width + _MARGIN + x
                        middle, left, right = load(band, at), load(band, at - side), load(band, at + side)
                        dark = maximum(dark, minimum(left, right) - middle)
                        bright = maximum(bright, middle - maximum(left, right))
                    store(extremes, x, dark)
                    store(extremes, width + x, bright)
                for sign in range(2):
                    source, out = extremes[sign], roots[2 * direction + sign, top + row]
                    for x in range(len(out)):
                        most = np.float32(0)
                        for pixel in range(CELL):
                            most = source[CELL * x + pixel] if source[CELL * x + pixel] > most else most
                        out[x] = np.sqrt(most * share)

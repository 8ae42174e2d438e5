"""SURF, a wavelet at a time and without an integral image."""

import cmath
import math
from itertools import product

import numpy as np


def haar(image, row, column, half):
    """dx + i dy at the top left corner of a pixel."""
    height, width = image.shape
    if not (0 <= row <= height and 0 <= column <= width):
        return 0j
    offsets = np.arange(-half, half)
    box = image.take(row + offsets, 0, mode="clip").take(column + offsets, 1, mode="clip").astype(int)
    return complex(box[:, half:].sum() - box[:, :half].sum(), box[half:].sum() - box[:half].sum())


def direction(image, point, window):
    responses = []
    for down, across in product(range(-6, 7), repeat=2):
        if math.hypot(down, across) < 6:
            row, column = (
                math.floor(p + k * (window / 20)) + 1 for p, k in zip(point, (down, across), strict=True)
            )
            response = haar(image, row, column, max(int(window / 10 + 0.5), 1))
            responses.append(response * math.exp(-(down**2 + across**2) / 8))
    responses = np.array(responses)
    sectors = np.rint(np.angle(responses, deg=True) / 5)
    longest = max((responses[(sectors - first) % 72 < 12].sum() for first in range(72)), key=abs)
    return cmath.exp(1j * cmath.phase(longest))


def surf(image, point, window, values=128, oriented=False):
    turn = direction(image, point, window) if oriented else 1
    cells = np.zeros((4, 4, 2, 2, 2))
    for down, across in np.ndindex(20, 20):
        step = complex(across - 9.5, down - 9.5)
        offset = step * turn * window / 20
        # An upright sample midway between two corners goes to the outer one.
        row, column = (
            center + (math.floor(part) + 1 if oriented or part > 0 else -math.floor(-part))
            for center, part in zip(point, (offset.imag, offset.real), strict=True)
        )
        response = haar(image, row, column, max(int(window / 20 + 0.5), 1)) / turn
        response *= math.exp(-(abs(step) ** 2) / (2 * 3.3**2))
        dx, dy = response.real, response.imag
        cells[down // 5, across // 5, 0, int(dy >= 0)] += dx, abs(dx)
        cells[down // 5, across // 5, 1, int(dx >= 0)] += dy, abs(dy)
    sums = (cells if values == 128 else cells.sum(axis=3)).ravel()
    return sums / (np.linalg.norm(sums) or 1)

"""Halving and doubling float32 planes under the binomial filter 1 3 3 1, with their outermost pixels repeated.

A pixel of the half is centred between four of the whole. No result depends on a pixel's place, so a tile that
starts at an even pixel gives what the whole picture gives.
"""

import numpy as np

from mottle._core.arrays import Floats
from mottle._numba.jit import kernel


def shape_at(shape: tuple[int, ...], octave: int) -> tuple[int, int]:
    """A picture's height and width after so many halvings.

    >>> shape_at((9, 8, 3), 2)
    (3, 2)
    """
    return -(-shape[0] >> octave), -(-shape[1] >> octave)


def halved(planes: Floats) -> Floats:
    """Contiguous (n, height, width) planes at half their size, rounded up.

    >>> halved(np.array([[[0, 0, 8, 0, 0]]], np.float32)).tolist()
    [[[1.0, 3.0, 0.0]]]
    """
    count, height, width = planes.shape
    out = np.empty((count, (height + 1) // 2, (width + 1) // 2), np.float32)
    _halve(planes, np.empty(width + 3, np.float32), out)
    return out


def source_rows(rows: range, height: int) -> range:
    """The rows, of a half that has `height` of them, from which `double` makes some rows of the whole."""
    return range(max(0, (rows.start - 1) // 2), min(height, rows.stop // 2 + 1))


def double(planes: Floats, top: int, out: Floats) -> Floats:
    """Fill `out` with the whole's rows from `top` on, given their `source_rows`. Both arrays are contiguous.

    >>> double(np.array([[[0, 8]]], np.float32), 0, np.empty((1, 1, 4), np.float32)).tolist()
    [[[0.0, 2.0, 6.0, 8.0]]]
    """
    _double(planes, top - 2 * max(0, (top - 1) // 2), np.empty(planes.shape[2] + 2, np.float32), out)
    return out


@kernel
def _halve(planes: Floats, line: Floats, out: Floats) -> None:
    height, width = planes.shape[1:]
    half, eighth, inner = np.float32(0.5), np.float32(0.125), line[1:]
    for plane in range(len(planes)):
        for y in range(out.shape[1]):
            a, b = planes[plane, max(2 * y - 1, 0)], planes[plane, 2 * y]
            c, d = planes[plane, min(2 * y + 1, height - 1)], planes[plane, min(2 * y + 2, height - 1)]
            for x in range(width):  # In this form, flat regions keep their exact value.
                inner[x] = (b[x] + c[x]) * half + ((a[x] + d[x]) - (b[x] + c[x])) * eighth
            line[0] = line[1]
            line[width + 1] = line[width + 2] = line[width]
            row = out[plane, y]
            for x in range(len(row)):
                middle = line[2 * x + 1] + line[2 * x + 2]
                row[x] = middle * half + ((line[2 * x] + line[2 * x + 3]) - middle) * eighth


@kernel
def _double(planes: Floats, top: int, line: Floats, out: Floats) -> None:
    height, width = planes.shape[1:]
    quarter, inner = np.float32(0.25), line[1:]
    for plane in range(len(planes)):
        for y in range(out.shape[1]):
            own = (top + y) // 2
            near, far = (
                planes[plane, own],
                planes[plane, min(max(own + (top + y) % 2 * 2 - 1, 0), height - 1)],
            )
            for x in range(width):
                inner[x] = near[x] + (far[x] - near[x]) * quarter
            line[0], line[width + 1] = line[1], line[width]
            row = out[plane, y]
            for x in range(len(row) // 2):
                center = line[x + 1]
                row[2 * x] = center + (line[x] - center) * quarter
                row[2 * x + 1] = center + (line[x + 2] - center) * quarter
            if len(row) % 2:
                row[-1] = line[width] + (line[width - 1] - line[width]) * quarter

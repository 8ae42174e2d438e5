"""Brings many tiny pictures of different sizes to one grey size, where a call for each would cost more than the work."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.imageops.checks import to_gray
from mottle.imageops.resize import resized


def gray_stacks(pictures: Sequence[Array], shapes: Sequence[tuple[int, int]]) -> list[Array]:
    """For each shape, a stack of what `to_gray` and `resized` make of uint8 pictures, all grey or all RGB.

    >>> gray_stacks([np.full((3, 5), 7, np.uint8), np.full((1, 1), 9, np.uint8)], [(1, 2)])[0].tolist()
    [[[7, 7]], [[9, 9]]]
    """
    run = np.concatenate(pictures, axis=None)
    run = run if pictures[0].ndim == 2 else to_gray(run.reshape(1, -1, 3)).ravel()
    sizes = np.array([each.shape[:2] for each in pictures])
    starts = np.cumsum(areas := sizes.prod(axis=1)) - areas
    stacks = []
    for shape in shapes:
        stack, shrunk = np.empty((len(sizes), *shape), np.uint8), np.minimum(sizes, shape)
        # OpenCV rounds whole ratios in its own way.
        averaged = (sizes % shrunk).any(axis=1)
        jobs = np.column_stack([np.arange(len(sizes)), starts, sizes, shrunk])
        room = np.empty(areas.max(), np.uint8)
        _shrink(run, jobs[averaged], np.zeros(sizes.max(), np.float32), room, stack.reshape(len(stack), -1))
        for index, start, rows, columns, height, width in jobs[~averaged].tolist():
            picture = run[start : start + rows * columns].reshape(rows, columns)
            if rows == height and columns == width:
                cv2.resize(picture, shape[::-1], stack[index])
            else:
                stack[index] = resized(picture, shape)
        for index, *_, height, width in jobs[averaged & (shrunk != shape).any(axis=1)].tolist():
            stack[index] = cv2.resize(stack[index].ravel()[: height * width].reshape(height, -1), shape[::-1])
        stacks.append(stack)
    return stacks


@kernel
def _shrink(run: Array, jobs: Array, sums: Array, room: Array, out: Array) -> None:
    """Average rows and then columns, as `resized` does. Each result starts its row of `out`."""
    for job in range(len(jobs)):
        rows, columns, height, width = jobs[job, 2], jobs[job, 3], jobs[job, 4], jobs[job, 5]
        _average_and_transpose(run[jobs[job, 1] :], rows, columns, height, sums, room)
        _average_and_transpose(room, columns, height, width, sums, out[jobs[job, 0]])


@kernel
def _average_and_transpose(
    pixels: Array, rows: int, columns: int, height: int, sums: Array, out: Array
) -> None:
    ratio = rows / height
    for row in range(height):
        top, bottom = row * ratio, (row + 1) * ratio
        for y in range(int(top), min(math.ceil(bottom), rows)):
            share: Any = np.float32((min(y + 1, bottom) - max(y, top)) / ratio)
            # Unsigned indices skip Numba's check for negative ones.
            for x in range(np.uint64(columns)):
                sums[x] += share * np.float32(pixels[np.uint64(y * columns) + x])
        for x in range(np.uint64(columns)):
            out[x * np.uint64(height) + np.uint64(row)] = np.int32(np.rint(sums[x]))
            sums[x] = 0

"""Resizing: area averaging to shrink, and linear interpolation to enlarge."""

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready

_ROW_SUM_RATIO = 4
"""OpenCV has a quick way for whole ratios, but from this one adding whole rows first is quicker still."""


def resized(pixels: Array, shape: tuple[int, int]) -> Array:
    """Average areas to shrink, so that fine texture does not alias; interpolate linearly to enlarge.

    The picture is grey, in colour or of bands, and `shape` is (height, width). Each axis follows the rule by itself.
    An 8-bit result is within one level of the exact average.

    >>> resized(np.array([[0, 10, 20, 40]], np.uint8), (2, 2)).tolist()
    [[5, 30], [5, 30]]
    """
    size = pixels.shape
    # Halving is so quick that a stack's steps would show, and so would a keyword.
    if size == (2 * shape[0], 2 * shape[1], 3)[: len(size)]:
        return cv2.resize(pixels, shape[::-1], None, 0, 0, cv2.INTER_AREA)
    return pixels if size[:2] == shape else np.asarray(resized_stack(pixels[None], shape)[0])


def resized_stack(stack: Array, shape: tuple[int, int]) -> Array:
    """`resized` for each picture of a stack."""
    rows, columns = stack.shape[1:3]
    if stack.ndim == 4 and stack.shape[3] != 3 and (rows, columns) != shape:  # OpenCV takes few channels.
        planes = resized_stack(np.moveaxis(stack, 3, 1).reshape(-1, rows, columns).copy(), shape)
        return np.ascontiguousarray(np.moveaxis(planes.reshape(len(stack), -1, *shape), 1, 3))
    height, width = min(shape[0], rows), min(shape[1], columns)
    whole = rows % height == 0 and columns % width == 0
    if stack.dtype == np.uint8 and (not whole or rows >= _ROW_SUM_RATIO * height):
        # Only sums of whole rows vectorise, so columns are shrunk as the rows of the transposed stack.
        tall = _shrink_rows(stack, height).reshape(-1, *stack.shape[2:])
        narrowed = cv2.transpose(_shrink_rows(cv2.transpose(tall)[None], width)[0])
        stack = narrowed.reshape(len(stack), height, width, *stack.shape[3:])
    return _resize_each(_resize_each(stack, (height, width), cv2.INTER_AREA), shape, cv2.INTER_LINEAR)


def _resize_each(stack: Array, shape: tuple[int, int], interpolation: int) -> Array:
    if stack.shape[1:3] == shape:
        return stack
    out = np.empty((len(stack), *shape, *stack.shape[3:]), stack.dtype)
    for index in range(len(stack)):
        cv2.resize(stack[index], shape[::-1], out[index], interpolation=interpolation)
    return out


def _shrink_rows(stack: Array, height: int) -> Array:
    pictures = kernel_ready(stack).reshape(*stack.shape[:2], -1)
    out = np.empty((len(stack), height, pictures.shape[2]), np.uint8)
    _average_rows(pictures, np.zeros(pictures.shape[2], np.float32), out)
    return out.reshape(len(stack), height, *stack.shape[2:])


@kernel
def _average_rows(pictures: Array, sums: Array, out: Array) -> None:
    _, height, width = pictures.shape
    ratio = height / out.shape[1]
    for index in range(len(pictures)):
        for row in range(out.shape[1]):
            top, bottom = row * ratio, (row + 1) * ratio
            y = np.int64(top)
            while y < bottom and y < height:
                share = np.float32(((y + 1 if y + 1 < bottom else bottom) - (y if y > top else top)) / ratio)
                for x in range(width):
                    sums[x] += share * np.float32(pictures[index, y, x])
                y += 1
            for x in range(width):
                out[index, row, x] = np.int32(np.rint(sums[x]))
                sums[x] = 0

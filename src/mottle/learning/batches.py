"""Working through rows in batches, and two ways to keep a row's last digits from depending on its batch.

BLAS rounds a row of a product differently with the matrix's shape, the row's place in it and the number of threads.
Without care, an answer would depend on how workers happened to divide the pictures or the tiles.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mottle._core.arrays import Floats
from mottle._numba.jit import summing_kernel

_BATCH_VALUES = 2**23


def row_batches(count: int, width: int) -> Iterator[slice]:
    """Slices that cover ``count`` rows in batches, so that ``width`` values for each row take little memory."""
    step = max(1, _BATCH_VALUES // max(width, 1))
    return (slice(start, start + step) for start in range(0, max(count, 1), step))


def equal_batches(chunks: Iterable[Floats], size: int) -> Iterator[Floats]:
    """The same rows in batches of exactly ``size``, the last of which is padded with repeats.

    Under `serial_blas`, any fitted model's result for a row then depends only on the row and its place in the
    whole sequence. With a size of 1 it depends on the row alone.

    >>> [batch.ravel().tolist() for batch in equal_batches([np.array([[1]]), np.array([[2], [3]])], 2)]
    [[1, 2], [3, 3]]
    """
    waiting = None
    for chunk in chunks:
        rows = chunk if waiting is None else np.concatenate([waiting, chunk])
        whole = len(rows) // size * size
        yield from (rows[start : start + size] for start in range(0, whole, size))
        waiting = rows[whole:] if whole < len(rows) else None
    if waiting is not None:
        yield np.resize(waiting, (size, waiting.shape[1]))


def rowwise_product(rows: Floats, origin: Floats, weights: Floats) -> Floats:
    """``(rows - origin) @ weights.T`` as float32, in which each row's rounding depends on it alone.

    With a few rows of weights this is faster than BLAS. With hundreds it is about three times slower.
    """
    rows, origin, weights = (np.ascontiguousarray(each, np.float32) for each in (rows, origin, weights))
    products = np.empty((len(rows), len(weights)), np.float32)
    _multiply(rows, origin, weights, products)
    return products


@summing_kernel
def _multiply(rows: Floats, origin: Floats, weights: Floats, products: Floats) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(weights)):
            weight, total = weights[j], np.float32(0)
            for k in range(len(row)):
                total += (row[k] - origin[k]) * weight[k]
            products[i, j] = total

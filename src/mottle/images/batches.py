"""Tells an array that is one picture from one that is a batch, and refuses one that could be read either way."""

from collections.abc import Iterable, Sequence

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError

_CHANNELS = (1, 3, 4)
_MOST_BANDS = 16


def pictures_in(array: Array) -> Iterable[Array]:
    """The pictures of an array.

    >>> len(pictures_in(np.zeros((8, 9, 3)))), len(pictures_in(np.zeros((5, 8, 9))))
    (1, 5)
    """
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS):
        return [array]
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS):
        return array
    raise DataError(
        f"an array of shape {array.shape} is neither a picture nor a batch of them: "
        "give (h, w), (h, w, 3), (n, h, w) or (n, h, w, 3), with the channels last"
    )


def refuse_banded(items: Sequence[object]) -> None:
    """Refuse an array, or a list of like ones, that is more probably pictures of several bands than batches."""
    shapes = [each.shape for each in items if isinstance(each, np.ndarray) and each.ndim == 3]
    if not shapes or len(shapes) < len(items) or any(shape[2] in _CHANNELS for shape in shapes):
        return
    (first, second, last), several = shapes[0], len(shapes) > 1
    is_square = first == second != last and first > _MOST_BANDS
    is_thin = 2 * last <= min(first, second) and (several or last <= _MOST_BANDS)
    if (is_square or is_thin) and all(shape[2] == last for shape in shapes):
        raise _bands(shapes[0], last)
    if several and 1 < first <= _MOST_BANDS and all(shape[0] == first for shape in shapes):
        raise _bands(shapes[0], first)


def _bands(shape: tuple[int, ...], bands: int) -> DataError:
    return DataError(
        f"an array of shape {shape} may be one picture of {bands} bands, or {shape[0]} grey pictures: "
        "give one band or three, with the channels last; or, if they are pictures, one flat list of them"
    )

"""Tells an array that is one picture from one that is a batch, and refuses one that could be read either way."""

from collections.abc import Iterable, Sequence

import numpy as np

from mottle.arrays import Array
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
    if array.ndim == 3 and array.shape[2] <= _MOST_BANDS and 2 * array.shape[2] <= min(array.shape[:2]):
        raise _bands(array, array.shape[2])
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS):
        return array
    raise DataError(
        f"an array of shape {array.shape} is neither a picture nor a batch of them: "
        "give (h, w), (h, w, 3), (n, h, w) or (n, h, w, 3), with the channels last"
    )


def refuse_banded(items: Sequence[object]) -> None:
    """Refuse a list of like arrays that are more probably pictures of several bands than batches."""
    arrays = [each for each in items if isinstance(each, np.ndarray) and each.ndim == 3]
    if len(arrays) < max(2, len(items)) or any(each.shape[2] in _CHANNELS for each in arrays):
        return
    first, _, last = (len(set(sides)) == 1 for sides in zip(*(each.shape for each in arrays), strict=True))
    if first and 1 < len(arrays[0]) <= _MOST_BANDS:
        raise _bands(arrays[0], len(arrays[0]))
    if last and all(each.shape[0] == each.shape[1] != each.shape[2] for each in arrays):
        raise _bands(arrays[0], arrays[0].shape[2])


def _bands(array: Array, bands: int) -> DataError:
    return DataError(
        f"an array of shape {array.shape} may be one picture of {bands} bands, or {len(array)} grey pictures: "
        "give one band or three, with the channels last; or, if they are pictures, one flat list of them"
    )

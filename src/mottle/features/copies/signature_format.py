"""How a file holds signatures. Opening a model needs this, and none of the search for copies."""

import numpy as np

from mottle._core.arrays import Array

SIGNED_LANDMARKS = 7
SIGNATURE = np.dtype(
    [("keys", "<i8", SIGNED_LANDMARKS), ("rings", "i1", 128), ("step", "<f4"), ("shape", "<f4", 2)]
)
"""The keys of the strongest landmarks, the values at `RING_POINTS` in steps of grey levels, and the size."""

SIGNATURE_BYTES = SIGNATURE.itemsize


def as_records(known: Array) -> Array:
    """Rows of bytes, as a file holds them, with the fields of `SIGNATURE`."""
    return np.ascontiguousarray(known).view(SIGNATURE)[:, 0]


def check_signatures(known: Array) -> None:
    """Raise ValueError for an array, read from a file, that `signatures` cannot have made."""
    if known.dtype != np.uint8 or known.shape[1:] != (SIGNATURE_BYTES,):
        raise ValueError("its signatures have the wrong size")
    records = as_records(known)
    sane = (records["step"] >= 0) & (records["step"] < 256)
    if not (sane.all() and ((records["shape"] >= 1) & (records["shape"] < 2**31)).all()):
        raise ValueError("its signatures hold impossible numbers")

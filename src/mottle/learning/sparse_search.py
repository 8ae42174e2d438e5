"""Chi-square distances from sparse histograms of counts to many stored ones.

Where the query's bin is empty, (a - b)² / (a + b) is just b. Those bins together add the stored row's total
less what it has in the query's other bins, so only the others are visited. The store is laid out by bin,
which makes each visit one vector pass over all rows. Nothing cancels, and equal rows are exactly 0 apart.
"""

import numpy as np

from mottle.arrays import Array, Floats
from mottle.errors import DataError
from mottle.jit import kernel

_LANES = 16
"""Stored rows are padded to a multiple of this, so that none is left to a scalar loop."""

_TOGETHER = 4
"""Bins in one pass."""

_RUN = 256
"""Bins summed in float32 before the sum moves to float64."""


class SparseSearch:
    """Stored rows of unsigned counts, none of them all zeros, ready to be searched from any thread.

    Each row is scaled to sum to 1, so a distance Σ (a - b)² / (a + b) lies between 0 and 2.

    >>> SparseSearch(np.array([[2, 0], [0, 5], [1, 1]], np.uint8))(np.array([[7, 0]], np.uint8)).round(3).tolist()
    [[0.0, 2.0, 0.667]]
    """

    def __init__(self, rows: Array) -> None:
        self._count = len(rows)
        self._by_bin = np.zeros((rows.shape[1], -(-len(rows) // _LANES) * _LANES), rows.dtype)
        for first in range(0, len(rows), 64):  # A band at a time stays in the cache.
            band = rows[first : first + 64]
            self._by_bin[:, first : first + len(band)] = band.T
        self._totals = np.ones(self._by_bin.shape[1])
        self._totals[: len(rows)] = rows.sum(axis=1, dtype=np.uint32)
        self._scales = (1 / self._totals).astype(np.float32)

    def __call__(self, queries: Array) -> Floats:
        """Distances of shape (queries, stored rows)."""
        if queries.shape[1] != len(self._by_bin):
            raise DataError(f"rows of {queries.shape[1]} and {len(self._by_bin)} values cannot be compared")
        distances = np.zeros((len(queries), len(self._totals)))
        for query, out in zip(queries, distances, strict=True):
            bins = np.flatnonzero(query != 0)
            counts = query[bins]
            shares = counts.astype(np.float32) * np.float32(1 / counts.sum(dtype=np.int64))
            gaps, met, unmet = np.zeros_like(self._scales), np.zeros_like(self._scales), self._totals.copy()
            _visit(self._by_bin, self._scales, bins, shares, gaps, met, unmet, out)
            out += np.maximum(unmet, 0) / self._totals
        return distances[:, : self._count]


@kernel
def _two_gaps(a: float, b: float, c: float, d: float) -> float:
    """(a - b)² / (a + b) + (c - d)² / (c + d) with one division, which is the slowest step."""
    return ((a - b) * (a - b) * (c + d) + (c - d) * (c - d) * (a + b)) / ((a + b) * (c + d))


@kernel
def _visit(
    by_bin: Array,
    scales: Array,
    bins: Array,
    shares: Array,
    gaps: Array,
    met: Array,
    unmet: Array,
    out: Array,
) -> None:
    """Add the terms of the query's bins to ``out``, and take the stored counts in them from ``unmet``."""
    for start in range(0, len(bins), _RUN):
        stop = min(start + _RUN, len(bins))
        whole = stop - (stop - start) % _TOGETHER
        for at in range(start, whole, _TOGETHER):
            first, second = by_bin[bins[at]], by_bin[bins[at + 1]]
            third, fourth = by_bin[bins[at + 2]], by_bin[bins[at + 3]]
            a, b, c, d = shares[at], shares[at + 1], shares[at + 2], shares[at + 3]
            for row in range(len(gaps)):
                p, q = np.float32(first[row]), np.float32(second[row])
                r, s = np.float32(third[row]), np.float32(fourth[row])
                scale = scales[row]
                gaps[row] += _two_gaps(a, p * scale, b, q * scale) + _two_gaps(c, r * scale, d, s * scale)
                met[row] += (p + q) + (r + s)
        for at in range(whole, stop):
            for row in range(len(gaps)):
                p = np.float32(by_bin[bins[at], row])
                a, b = shares[at], p * scales[row]
                gaps[row] += (a - b) * (a - b) / (a + b)
                met[row] += p
        for row in range(len(gaps)):
            out[row] += gaps[row]
            unmet[row] -= met[row]
            gaps[row] = met[row] = 0

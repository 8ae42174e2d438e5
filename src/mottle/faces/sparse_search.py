"""Chi-square distances from sparse histograms of counts to many stored ones.

With both rows scaled to sum to 1,

    Σ (a - b)² / (a + b)  =  Σ (b - 3a) + 4 Σ a² / (a + b)  =  4 Σ a² / (a + b) - 2

so only the query's non-zero bins need a visit. The store is laid out by bin, which makes each visit one vector
pass over all rows. The subtraction costs small distances their digits, so those few are summed again directly.
"""

from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel
from mottle.errors import DataError

_LANES = 16
"""Stored rows are padded to a multiple of this, so that none is left to a scalar loop."""

_BINS_PER_PASS = 8
_RUN = 256
"""Bins summed in float32 before the sum moves to float64."""

_SMALL = 0.04
"""The quick sum errs by under 1e-6, so above this distance it has four right digits and more."""


class SparseSearch:
    """Stored rows of unsigned counts, none of them all zeros, ready to be searched from any thread.

    A distance lies between 0, for rows in proportion, and 2, for rows that share no bin.

    >>> search = SparseSearch(np.array([[2, 0], [0, 5], [1, 1]], np.uint8))
    >>> search(np.array([[7, 0]], np.uint8)).round(3).tolist()
    [[0.0, 2.0, 0.667]]
    """

    def __init__(self, rows: Array) -> None:
        self._by_bin = np.zeros((rows.shape[1], -(-len(rows) // _LANES) * _LANES), rows.dtype)
        self._totals = np.zeros(len(rows))
        _transpose_and_sum(np.require(rows, requirements=["C", "A", "W"]), self._by_bin, self._totals)
        self._scales = np.zeros(self._by_bin.shape[1], np.float32)
        self._scales[: len(rows)] = 1 / self._totals

    def __call__(self, queries: Array) -> Floats:
        """Distances of shape (queries, stored rows)."""
        if queries.shape[1] != len(self._by_bin):
            raise DataError(f"rows of {queries.shape[1]} and {len(self._by_bin)} values cannot be compared")
        distances = np.full((len(queries), len(self._totals)), -2.0)
        sums = np.zeros_like(self._scales)
        for query, out in zip(queries, distances, strict=True):
            (bins,) = (query != 0).nonzero()
            counts = query[bins].astype(np.float64)
            shares = counts / counts.sum()
            _add_terms(self._by_bin, self._scales, bins, shares.astype(np.float32), sums, out)
            _recompute_small(self._by_bin, self._totals, bins, shares, out)
        return distances


@kernel
def _transpose_and_sum(rows: Array, by_bin: Array, totals: Array) -> None:
    """A run of bins at a time, so that the lines being written stay in the nearest cache."""
    for start in range(0, rows.shape[1], _RUN):
        lines = by_bin[start : start + _RUN]
        for row in range(len(rows)):
            counts, total = rows[row, start : start + _RUN], 0
            for at in range(len(counts)):
                lines[at, row] = counts[at]
                total += counts[at]
            totals[row] += total


@kernel
def _two_terms(share: Any, count: Any, next_share: Any, next_count: Any, scale: Any) -> Any:
    """a² / (a + b) summed over two bins with one division, which is the slowest step."""
    below, next_below = share + np.float32(count) * scale, next_share + np.float32(next_count) * scale
    return (share * share * next_below + next_share * next_share * below) / (below * next_below)


@kernel
def _add_terms(by_bin: Array, scales: Array, bins: Array, shares: Array, sums: Array, out: Array) -> None:
    """Add 4 Σ a² / (a + b) to ``out``. ``sums`` starts and ends at zero."""
    for start in range(0, len(bins), _RUN):
        stop = min(start + _RUN, len(bins))
        whole = stop - (stop - start) % _BINS_PER_PASS
        for at in range(start, whole, _BINS_PER_PASS):
            a0, a1, a2, a3, a4, a5, a6, a7 = shares[at : at + _BINS_PER_PASS]
            b0, b1, b2, b3, b4, b5, b6, b7 = bins[at : at + _BINS_PER_PASS]
            for row in range(len(sums)):
                sums[row] += (
                    _two_terms(a0, by_bin[b0, row], a1, by_bin[b1, row], scales[row])
                    + _two_terms(a2, by_bin[b2, row], a3, by_bin[b3, row], scales[row])
                    + _two_terms(a4, by_bin[b4, row], a5, by_bin[b5, row], scales[row])
                    + _two_terms(a6, by_bin[b6, row], a7, by_bin[b7, row], scales[row])
                )
        for at in range(whole, stop):
            a, counts = shares[at], by_bin[bins[at]]
            for row in range(len(sums)):
                sums[row] += a * a / (a + np.float32(counts[row]) * scales[row])
        for row in range(len(out)):
            out[row] += 4 * sums[row]
            sums[row] = 0


@kernel
def _recompute_small(by_bin: Array, totals: Array, bins: Array, shares: Array, out: Array) -> None:
    """Sum small distances directly. Where a is 0 a term is b, so those bins add the rest of the row's total."""
    for row in range(len(out)):
        if out[row] < _SMALL:
            gaps, left = 0.0, totals[row]
            for at in range(len(bins)):
                count = by_bin[bins[at], row]
                a, b = shares[at], count / totals[row]
                gaps += (a - b) * (a - b) / (a + b)
                left -= count
            out[row] = gaps + left / totals[row]

"""The channel that tells most faces apart: whitened histograms of local phase.

Bins of such histograms are strongly correlated in any picture, so a plain distance weighs a few kinds of edge many
times over. Whitening weighs each once. Its matrix comes from random ellipses and noise, not from faces or photos:
`python -m benchmarks.face_whitening` makes it.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import LANES, load, multiply_add, repeat, store
from mottle._numba.jit import kernel
from mottle.descriptors.lpq import LPQ
from mottle.faces.channels import BYTE_SCALE, SIDE, Channel, gaussian_rows, phase_votes
from mottle.faces.elastic_search import GRID

WHITENING_FILE = Path(__file__).with_name("phase_whitening.npy")
"""float16 of shape (4 × 32 + 1, `LENGTH`): the matrix, and then the offset."""
LENGTH = 3 * LANES

_BINS = 32
_GAP = 2
"""A cell joins 2×2 histograms that are this many steps apart."""
_SOFTENING = 0.5
"""Added to a cell's squared length, which is about 1, before scaling by it. A commonplace cell thus stays short."""

# A mirror conjugates the coefficient across, and conjugates and swaps the two diagonal ones.
_NIBBLES = np.arange(16)
_MIRRORED_BINS = np.concatenate([_NIBBLES ^ 0b10, 16 + ((_NIBBLES >> 2 | _NIBBLES << 2 & 15) ^ 0b1010)])


@dataclass(frozen=True)
class PhaseChannel(Channel):
    """Histograms lie on one lattice, which all cells share at all their shifts, mirrored or not."""

    @property
    def length(self) -> int:
        return LENGTH

    def template(self, picture: Array) -> Array:
        return np.asarray(self.at_rest(self.query(picture))[0])

    def query(self, picture: Array) -> Array:
        side = self._query_side
        cells = np.empty((2, side, side, LENGTH), np.float32)
        _whiten(self.lattices(picture), self._whitening, cells)
        cells *= (BYTE_SCALE / np.sqrt(np.einsum("...v,...v", cells, cells) + _SOFTENING))[..., None]
        cells += BYTE_SCALE + 1.5
        return cells.astype(np.uint8).reshape(-1, LENGTH)

    def at_rest(self, query: Array) -> Array:
        """A query's unshifted cells and its mirror image's, of shape (2, cells, length)."""
        rest = slice(self._margin, -self._margin, self.steps)
        return query.reshape(2, self._query_side, -1, LENGTH)[:, rest, rest].reshape(2, -1, LENGTH)

    def lattices(self, picture: Array) -> Floats:
        """The histograms' square roots in a picture and in its mirror image, of shape (2, down, bins, across)."""
        roots = self._roots(picture, self._lattice_windows)
        return np.stack([roots, roots[:, _MIRRORED_BINS, ::-1]])

    @cached_property
    def _lattice_windows(self) -> Floats:
        steps, cell = np.arange(self._query_side + _GAP) - self._margin - _GAP / 2, SIDE / GRID
        return gaussian_rows((steps / self.steps + 0.5) * cell - 0.5, SIDE, self.spread * cell)

    @cached_property
    def _whitening(self) -> Floats:
        return np.asarray(np.load(WHITENING_FILE), np.float32)


PHASE = PhaseChannel(
    partial(phase_votes, LPQ(window=9, decorrelate=False)),
    _BINS,
    tan_triggs=True,
    spread=0.24,
    steps=3,
    reach=0.95,
)


def joined_histograms(lattices: Floats) -> Floats:
    """The cells before whitening, a row for each."""
    side = lattices.shape[1] - _GAP
    parts = [lattices[:, y : y + side, :, x : x + side] for y in (0, _GAP) for x in (0, _GAP)]
    return np.concatenate(parts, axis=2).transpose(0, 1, 3, 2).reshape(-1, 4 * _BINS)


@kernel
def _whiten(lattices: Array, matrix: Array, out: Array) -> None:
    """`joined_histograms` times the matrix. BLAS would round a row by its place, and might start threads."""
    side = out.shape[1]
    for y in range(side):
        for x in range(side):
            offset = 4 * _BINS * LENGTH
            a0 = b0 = load(matrix, offset)
            a1 = b1 = load(matrix, offset + LANES)
            a2 = b2 = load(matrix, offset + 2 * LANES)
            for part in range(4):
                down, across = np.uint64(y + (part >> 1) * _GAP), np.uint64(x + (part & 1) * _GAP)
                for number in range(_BINS):
                    a, b = (
                        repeat(lattices[0, down, number, across]),
                        repeat(lattices[1, down, number, across]),
                    )
                    at = (part * _BINS + number) * LENGTH
                    w0, w1, w2 = load(matrix, at), load(matrix, at + LANES), load(matrix, at + 2 * LANES)
                    a0, a1, a2 = multiply_add(a, w0, a0), multiply_add(a, w1, a1), multiply_add(a, w2, a2)
                    b0, b1, b2 = multiply_add(b, w0, b0), multiply_add(b, w1, b1), multiply_add(b, w2, b2)
            plain, mirrored = (y * side + x) * LENGTH, ((side + y) * side + x) * LENGTH
            store(out, plain, a0)
            store(out, plain + LANES, a1)
            store(out, plain + 2 * LANES, a2)
            store(out, mirrored, b0)
            store(out, mirrored + LANES, b1)
            store(out, mirrored + 2 * LANES, b2)

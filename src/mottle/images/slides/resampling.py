"""Area resampling in which a pixel's value depends on its place in the picture, never on the window."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel


@dataclass(frozen=True)
class Axis:
    """``working`` pixels laid over the same length as ``stored`` ones."""

    stored: int
    working: int

    @property
    def step(self) -> float:
        """Stored pixels to a working one."""
        return self.stored / self.working

    def taps(self, start: int, stop: int) -> tuple[Array, Array]:
        """For each working pixel, the stored ones under it and their shares.

        When enlarging, the area is kept one stored pixel wide, which interpolates linearly.

        >>> indices, weights = Axis(5, 2).taps(1, 2)
        >>> indices[0, :3].tolist(), (weights[0, :3] * 5).round(3).tolist()
        ([2, 3, 4], [1.0, 2.0, 2.0])
        """
        width = max(self.step, 1.0)
        low = (np.arange(start, stop)[:, None] + 0.5) * self.step - width / 2
        indices = np.floor(low) + np.arange(ceil(width) + 1)
        weights = np.maximum(np.minimum(indices + 1, low + width) - np.maximum(indices, low), 0) / width
        last = np.minimum(np.ceil(low + width), self.stored) - 1
        return np.clip(indices, 0, last).astype(np.intp), weights

    def touched(self, start: int, stop: int) -> tuple[int, int]:
        """The working pixels that draw on some stored ones."""
        reach = max(1 - self.step, 0) / 2
        return max(floor((start - reach) / self.step), 0), min(ceil((stop + reach) / self.step), self.working)


def resample(pixels: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]) -> Array:
    """Apply `Axis.taps` to the stored pixels from the first index of each to the last."""
    (row_indices, row_weights), (column_indices, column_weights) = rows, columns
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    exact = np.result_type(pixels, np.float32)
    flat = pixels.reshape(len(pixels), -1)
    result = np.empty((len(row_indices), len(column_indices), *pixels.shape[2:]), pixels.dtype)
    starts = (column_indices - column_indices[0, 0]) * channels
    # With a tap for every channel of every pixel, one flat loop serves grey and colour.
    places = (starts.T[:, :, None] + np.arange(channels)).reshape(starts.shape[1], -1)
    _weighted_sums(
        flat,
        row_indices - row_indices[0, 0],
        row_weights.astype(exact),
        np.ascontiguousarray(places, np.uint32),
        np.ascontiguousarray(column_weights.T.repeat(channels, axis=1), exact),
        pixels.dtype.kind != "f",
        np.empty(flat.shape[1], exact),
        np.empty(places.shape[1], exact),
        result.reshape(len(result), -1),
    )
    return result


@kernel
def _weighted_sums(
    pixels: Array,
    rows: Array,
    row_weights: Array,
    places: Array,
    place_weights: Array,
    rounded: bool,
    line: Array,
    sums: Array,
    result: Array,
) -> None:
    for y in range(len(result)):
        for x in range(len(line)):
            line[x] = 0
        for tap in range(rows.shape[1]):
            weight, stored = row_weights[y, tap], pixels[rows[y, tap]]
            if weight > 0:
                for x in range(len(line)):
                    line[x] += weight * stored[x]
        for x in range(len(sums)):
            sums[x] = 0
        for tap in range(len(places)):
            for x in range(len(sums)):
                sums[x] += place_weights[tap, x] * line[places[tap, x]]
        for x in range(len(sums)):
            result[y, x] = np.rint(sums[x]) if rounded else sums[x]

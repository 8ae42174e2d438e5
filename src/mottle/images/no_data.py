"""Pixels that hold no data: finding them, and putting something harmless in their place.

A pixel has no data if a mask says so, or if every band has NaN, infinity or the file's no-data value there, which is
GDAL's rule for a whole data set. A gap in only some bands is filled, and the pixel counts.
"""

from collections.abc import Callable, Iterable

import numpy as np

from mottle._core.arrays import Array, Mask

_HUGE = 1e38
_SAMPLED_VALUES = 2**16
_NEARLY = 0.8


def gaps_in(samples: Array, value: float | None) -> Mask | None:
    """Which samples are NaN, infinite or the no-data ``value``; None if none is."""
    if samples.dtype.kind == "f":
        gaps = ~np.isfinite(samples)
        with np.errstate(over="ignore"):
            if value is not None and abs(value) > _HUGE:  # Tags round the ends of a type to a few digits.
                gaps |= samples > _HUGE if value > 0 else samples < -_HUGE
            elif value is not None:
                gaps |= samples == samples.dtype.type(value)
    elif value is None or samples.dtype.kind not in "iub":
        return None
    else:
        gaps = samples == value
    return gaps if gaps.any() else None


def usual_values(parts: Iterable[Array], value: float | None) -> Array:
    """Each band's median in some (h, w, bands) parts of a picture, without its gaps; 0 if it has nothing else."""
    flat = (part.reshape(-1, part.shape[2]) for part in parts)
    if not (rows := [part[:: 1 + part.size // _SAMPLED_VALUES].copy() for part in flat]):
        return np.zeros(1, np.uint8)
    samples = np.concatenate(rows)
    gaps = gaps_in(samples, value)
    bands = samples.T if gaps is None else (band[~gap] for band, gap in zip(samples.T, gaps.T, strict=True))
    return np.array([np.sort(band)[len(band) // 2] if len(band) else 0 for band in bands], samples.dtype)


def without_gaps(
    samples: Array,
    value: float | None = None,
    masked: Mask | None = None,
    usual: Callable[[], Array] | None = None,
    *,
    plain: bool = True,
) -> tuple[Array, Mask | None]:
    """(h, w, bands) samples with each band's ``usual`` value in its gaps, and the pixels with no data, if any.

    A ``plain`` picture of 8 bits has no range to spoil, and is left as it is.

    >>> samples, missing = without_gaps(np.array([[[3, 7], [-9, 7], [-9, -9]]]), -9)
    >>> samples.tolist(), missing.tolist()
    ([[[3, 7], [3, 7], [3, 7]]], [[False, False, True]])
    """
    gaps = gaps_in(samples, value)
    if gaps is None and (masked is None or not masked.any()):
        return samples, None
    missing = np.zeros(samples.shape[:2], bool) if gaps is None else np.asarray(gaps.all(axis=2))
    missing = missing if masked is None else missing | masked
    is_byte = samples.dtype.itemsize == 1
    if not (plain and is_byte):
        filled = missing[..., None]
        # Black or white in only some bands of a pixel is a true value.
        if (partial := gaps_in(samples, None) if is_byte or value == 0 else gaps) is not None:
            filled = filled | partial
        samples = np.where(
            filled, usual() if usual else usual_values([samples[~missing][:, None]], value), samples
        )
    return samples, missing if missing.any() else None


def patched(pixels: Array, missing: Mask) -> Array:
    """A copy in which what is ``missing`` repeats the data nearby, so that it adds no texture or level of its own.

    Each round copies by the shortest shift that fills nearly as much as any would.

    >>> patched(np.array([[1, 2, 3, 0, 0]]), np.array([[0, 0, 0, 1, 1]], bool)).tolist()
    [[1, 2, 3, 2, 3]]
    """
    pixels, missing = pixels.copy(), missing.copy()
    shifts = []
    for step in 2 ** np.arange(max(missing.shape).bit_length()):
        late, early = np.s_[step:], np.s_[:-step]
        for to, source in ((late, early), (early, late)):
            shifts += [(np.s_[to, :], np.s_[source, :]), (np.s_[:, to], np.s_[:, source])]
    while missing.any() and not missing.all():
        counts = np.array([np.count_nonzero(missing[to] > missing[source]) for to, source in shifts])
        target, origin = shifts[int(np.argmax(counts >= _NEARLY * counts.max()))]
        filled = missing[target] > missing[origin]
        pixels[target][filled] = pixels[origin][filled]
        missing[target][filled] = False
    return pixels

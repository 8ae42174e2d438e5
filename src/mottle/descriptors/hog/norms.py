"""Contrast normalisation of blocks, one to a row, in place."""

from typing import Literal

import numpy as np

from mottle._core.arrays import Floats
from mottle._numba.jit import kernel, summing_kernel

Norm = Literal["l2-hys", "l2", "l1", "l1-sqrt", "none"]

_BATCH = 32


@summing_kernel
def _divide_by_length(blocks: Floats, added: float, floor: float, limit: float) -> None:
    """v / (√(Σv² + floor²) + added), clipped at ``limit``."""
    scales = np.empty(_BATCH, np.float32)
    # In batches, so that no block waits for its own square root and division.
    for start in range(0, len(blocks), _BATCH):
        batch = blocks[start : start + _BATCH]
        for block in range(len(batch)):
            total = np.float32(0)
            for i in range(batch.shape[1]):
                total += batch[block, i] * batch[block, i]
            scales[block] = total
        for block in range(len(batch)):
            scales[block] = np.float32(1) / (
                np.sqrt(scales[block] + np.float32(floor * floor)) + np.float32(added)
            )
        for block in range(len(batch)):
            scale = scales[block]
            for i in range(batch.shape[1]):
                batch[block, i] = min(batch[block, i] * scale, np.float32(limit))


@kernel
def _divide_twice(blocks: Floats, added: float, floor: float, then_added: float, then_floor: float) -> None:
    """L2-Hys, on as many blocks at a time as stay in the nearest cache."""
    for start in range(0, len(blocks), 4 * _BATCH):
        _divide_by_length(blocks[start : start + 4 * _BATCH], added, floor, 0.2)
        _divide_by_length(blocks[start : start + 4 * _BATCH], then_added, then_floor, 1.0)


@summing_kernel
def _divide_by_sum(blocks: Floats, added: float) -> None:
    for block in range(len(blocks)):
        total = np.float32(0)
        for i in range(blocks.shape[1]):
            total += blocks[block, i]
        scale = np.float32(1 / (total + added))
        for i in range(blocks.shape[1]):
            blocks[block, i] *= scale


def _normalise(rows: Floats, norm: Norm, first: tuple[float, float], second: tuple[float, float]) -> None:
    """``first`` and ``second`` are the terms that keep each division away from zero: (added, floor)."""
    if norm == "l2-hys":
        _divide_twice(rows, first[0], first[1], second[0], second[1])
    elif norm == "l2":
        _divide_by_length(rows, *first, 1.0)
    elif norm != "none":
        _divide_by_sum(rows, sum(first))
        if norm == "l1-sqrt":
            np.sqrt(rows, out=rows)


def normalise_as_opencv(rows: Floats, norm: Norm, unit: float) -> None:
    """``unit`` is what a vote of 1 from an 8-bit picture comes to in these blocks."""
    if norm == "none":
        rows /= np.float32(unit)
    _normalise(rows, norm, (0.1 * rows.shape[1] * unit, 0.0), (1e-3, 0.0))


def normalise_as_skimage(rows: Floats, norm: Norm, unit: float) -> None:
    """``unit`` is what a vote of 1 from the caller's picture comes to in these blocks."""
    if norm == "none" and unit != 1:
        rows /= np.float32(unit)
    _normalise(rows, norm, (0.0, max(1e-5 * unit, 1e-18)), (0.0, 1e-5))

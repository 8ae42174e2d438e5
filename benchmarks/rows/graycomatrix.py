"""`mottle.compat`'s co-occurrence matrices at 4 angles and five of their properties, beside scikit-image."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np
from skimage import data, feature

from benchmarks.timing import Row
from mottle import compat
from mottle._core.arrays import Array

_ANGLES = np.arange(4) * np.pi / 4
_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")


def _describe(library: ModuleType, image: Array, levels: int, normed: bool) -> list[Array]:
    matrices = library.graycomatrix(image, [1], _ANGLES, levels, symmetric=normed, normed=normed)
    return [library.graycoprops(matrices, name) for name in _PROPERTIES]


def _row(
    name: str, image: Array, levels: int = 256, normed: bool = True, targets: tuple[int, ...] = (1,)
) -> Row:
    ours, peer = (partial(_describe, library, image.copy(), levels, normed) for library in (compat, feature))
    return Row(f"graycoprops, {levels} levels, {name}", ours, peer, "scikit-image", *targets)


def rows() -> Iterator[Row]:
    brick, grass = data.brick(), data.grass()
    yield _row("150×150 brick", brick[:150, :150], targets=(3, 15))
    yield _row("150×150 grass", grass[:150, :150], targets=(3, 15))
    yield _row("150×150 grass, counts", grass[:150, :150], normed=False, targets=(3, 15))
    yield _row("21×21", grass[:21, :21])
    yield _row("1 Mpx", np.tile(grass, (2, 2)))
    yield _row("150×150", grass[:150, :150] // 8, 32)
    yield _row("21×21", grass[:21, :21] // 32, 8)
    yield _row("1 Mpx", np.tile(grass, (2, 2)) // 32, 8)
    yield _row("150×150", grass[:150, :150] * np.uint16(4) + brick[:150, :150] % 4, 1024)

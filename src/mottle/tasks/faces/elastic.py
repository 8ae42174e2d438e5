"""The default face recipe: local histograms, each matched with the best of its neighbours in the other face."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from mottle.arrays import Array, Floats, Integers
from mottle.descriptors.cells import sliding_cells
from mottle.descriptors.light import tan_triggs
from mottle.descriptors.lpq import LPQ
from mottle.descriptors.resizing import resized
from mottle.tasks.faces.method import Method, Search

_LENGTH = 49 * 256


def _cells(face: Array) -> Array:
    even = np.pad(tan_triggs(resized(face, (64, 64))[None])[0], 4, mode="reflect")
    cells = sliding_cells((72, 72), (16, 16), (4, 4))
    return np.rint(255 * np.sqrt(LPQ().describe(even[None], cells)[0])).astype(np.uint8)


@dataclass(frozen=True)
class Elastic(Method):
    """Local histograms that may each shift a little."""

    name: ClassVar[str] = "elastic"

    def templates(self, faces: Sequence[Array]) -> Array:
        return np.array([_cells(face)[1::2, 1::2] for face in faces], np.uint8).reshape(-1, _LENGTH)

    def check(self, templates: Array) -> None:
        if templates.dtype != np.uint8 or templates.shape[1:] != (_LENGTH,):
            raise ValueError(f"its templates are not rows of {_LENGTH} bytes")

    def searcher(self, templates: Array) -> Search:
        enrolled = templates.reshape(-1, 49, 256).transpose(1, 0, 2).astype(np.float32)

        def search(faces: Sequence[Array]) -> Floats:
            out = np.empty((len(faces), len(templates)), np.float32)
            for face, row in zip(faces, out, strict=True):
                views = np.lib.stride_tricks.sliding_window_view(_cells(face), (3, 3), (0, 1))[::2, ::2]
                near = views.reshape(49, 256, 9).astype(np.float32)
                gaps = (enrolled**2).sum(2)[..., None] + (near**2).sum(1)[:, None] - 2 * enrolled @ near
                row[:] = gaps.min(2).mean(0) / (2 * 255**2)
            return out

        return search

    def threshold(self, templates: Array, person: Integers, false_accepts: float) -> float:
        return 0.45 + 0.03 * NormalDist().inv_cdf(false_accepts / len(templates))

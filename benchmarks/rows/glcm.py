"""The 13 Haralick features in 4 directions, beside mahotas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from mahotas.features import haralick
from skimage import data

from benchmarks.timing import Row
from mottle.descriptors.glcm import GLCM, glcm
from mottle.descriptors.pooling import grid_cells, sliding_cells

_peer = partial(haralick, use_x_minus_y_variance=True)


def rows() -> Iterator[Row]:
    for name in ("brick", "grass"):
        photo = getattr(data, name)()[:150, :150].copy()
        yield Row(
            f"Haralick, 256 levels, 150×150 {name}",
            partial(glcm, photo),
            partial(_peer, photo),
            "mahotas",
            8,
            20,
        )
    photo = data.gravel()
    for size, image in (
        ("32×32", photo[:32, :32].copy()),
        ("200×200", photo[:200, :200].copy()),
        ("12 Mpx", np.tile(photo, (6, 8))[:3000, :4000].copy()),
    ):
        yield Row(
            f"Haralick, 256 levels, {size}",
            partial(glcm, image),
            partial(_peer, image),
            "mahotas",
            2,
            turns=2,
        )
    tiny = photo.reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    ours = partial(GLCM().describe, tiny, grid_cells((32, 32)))
    yield Row(
        "Haralick, 32 levels, a stack of 32×32",
        ours,
        lambda: [_peer(each >> 3) for each in tiny],
        "mahotas",
        2,
        per=(len(tiny), "picture"),
        turns=2,
    )
    ours = partial(GLCM().describe, photo[None], sliding_cells(photo.shape, (16, 16), (16, 16)))
    yield Row("Haralick, 32 levels, 16×16 cells", ours, per=(photo.size, "px"))

"""Dense SURF beside mahotas, which is given the same number of points, moved to where it accepts them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from mahotas.features import surf as peer
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.surf import SURF, surf

_BORDER = 32
"""mahotas drops points near the border, so its pictures are padded beforehand."""


def _row(work: str, stack: Array, descriptor: SURF, turns: int = 3) -> Row:
    points = descriptor.at_points(stack[0], None, None)[0]
    keys = np.column_stack([points + _BORDER, np.ones((len(points), 3))])
    padded = [np.pad(image, _BORDER, mode="edge") for image in stack]
    assert len(peer.descriptors(padded[0], keys[[0, -1]])) == 2

    def theirs() -> list[Array]:
        return [peer.descriptors(image, keys, descriptor_only=True) for image in padded]

    ours = partial(descriptor.describe, stack)
    if len(stack) == 1:
        ours = partial(surf, stack[0], descriptor.grid, descriptor.step, oriented=descriptor.oriented)
    ours()
    return Row(work, ours, theirs, "mahotas", 15, 40, (len(stack) * len(points), "point"), turns, False)


def rows() -> Iterator[Row]:
    photo = data.grass()
    tiny = photo[:256].reshape(8, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    yield _row("SURF, a stack of 32×32", tiny, SURF())
    yield _row("SURF, one 32×32", tiny[:1], SURF())
    yield _row("SURF, 200×200, step 6", photo[None, :200, :200], SURF(step=6))
    yield _row("SURF, 12 Mpx, step 12", np.tile(photo, (6, 8))[None, :3000, :4000], SURF(step=12), turns=1)
    yield _row("SURF, oriented, 200×200, step 6", photo[None, :200, :200], SURF(step=6, oriented=True))

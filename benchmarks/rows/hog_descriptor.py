"""`mottle.compat.HOGDescriptor` beside OpenCV's, on single windows and on pictures of many."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle import compat
from mottle._core.arrays import Array


def _row(name: str, window: tuple[int, int], image: Array, *options: object) -> Row:
    arguments = (window, (16, 16), (8, 8), (8, 8), 9, 1, -1, 0, 0.2, True)
    ours, peer = (
        partial(each.HOGDescriptor(*arguments).compute, image.copy(), *options) for each in (compat, cv2)
    )
    return Row(f"HOGDescriptor, {name}", ours, peer, "OpenCV", 1)


def rows() -> Iterator[Row]:
    gray, color, person = data.camera(), data.astronaut(), (64, 128)
    yield _row("one 32×32 window", (32, 32), gray[100:132, 200:232])
    yield _row("one 64×128 window", person, gray[100:228, 200:264])
    yield _row("one 64×128 BGR window", person, color[:128, :64])
    yield _row("one window, with winStride", person, gray[100:228, 200:264], (8, 8), (0, 0))
    yield _row("9 windows of a padded 64×128", person, gray[100:228, 200:264], (8, 8), (8, 8))
    yield _row("512×512, every 8 px", person, gray)
    yield _row("512×512 BGR, padded, every 4 px", person, color, (4, 4), (8, 8))
    yield _row("4 Mpx, every 32 px", person, np.tile(gray, (4, 4)), (32, 32))
    locations = np.random.default_rng(0).integers(0, 380, (100, 2)).tolist()
    yield _row("512×512, 100 locations", person, gray, (8, 8), (0, 0), locations)

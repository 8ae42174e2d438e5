"""Dense RootSIFT beside OpenCV's SIFT at the same points. OpenCV also smooths, and takes no square root."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle._core.geometry import Size
from mottle.descriptors.sift import SIFT, sift

_WINDOW_IN_KEYPOINT_SIZES = 6


def _row(work: str, stack: Array, descriptor: SIFT, turns: int = 3) -> Row:
    points = descriptor.at_points(stack[0], None, None)[0].tolist()
    keys = [cv2.KeyPoint(x, y, descriptor.window / _WINDOW_IN_KEYPOINT_SIZES, 0) for y, x in points]
    peer = cv2.SIFT_create()

    def theirs() -> list[object]:
        return [peer.compute(image, keys) for image in stack]

    ours = partial(descriptor.describe, stack)
    if len(stack) == 1:
        ours = partial(sift, stack[0], descriptor.grid, descriptor.step)
    return Row(work, ours, theirs, "OpenCV", 2, None, (len(stack) * len(points), "point"), turns, False)


def rows() -> Iterator[Row]:
    photo = data.grass()
    tiny = photo[:256].reshape(8, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    yield _row("RootSIFT, a stack of 32×32, grid 6", tiny, SIFT(Size(6, 6)))
    yield _row("RootSIFT, one 32×32, grid 6", tiny[:1], SIFT(Size(6, 6)))
    for side in (16, 32):
        yield _row(f"RootSIFT, 200×200, grid {side}", photo[None, :200, :200].copy(), SIFT(Size(side, side)))
    large = np.tile(photo, (6, 8))[None, :3000, :4000].copy()
    yield _row("RootSIFT, 12 Mpx, step 12", large, SIFT(step=12), turns=1)

"""HOG in both styles, on four of scikit-image's photos."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data, feature

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.hog import HOG, hog


def _opencv(
    shape: tuple[int, ...], cell: int = 8, bins: int = 9, signed: bool = False
) -> Callable[..., object]:
    sizes = (shape[1::-1], (2 * cell, 2 * cell), (cell, cell), (cell, cell))
    return cv2.HOGDescriptor(*sizes, bins, 1, -1, 0, 0.2, False, 64, signed).compute


def _each(describe: Callable[..., object], stack: Array) -> list[object]:
    return [describe(image) for image in stack]


def _tiles(image: Array, side: int, count: int) -> Array:
    corners = np.random.default_rng(0).integers(0, len(image) - side, (count, 2))
    return np.stack([image[top : top + side, left : left + side] for top, left in corners])


def rows() -> Iterator[Row]:
    photo = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
    tiny = _tiles(photo, 32, 500)
    skimage = partial(feature.hog, cells_per_block=(2, 2))
    pictures, pixels = (len(tiny), "picture"), (photo.size, "px")

    ours, peer = partial(HOG().describe, tiny), partial(_each, _opencv((32, 32)), tiny)
    yield Row("HOG, a stack of 32×32", ours, peer, "OpenCV", 5, 10, pictures, avx2=(4, 8))
    yield Row("HOG, 1 Mpx", partial(hog, photo), partial(_opencv(photo.shape), photo), "OpenCV", 3, 8, pixels)
    ours, peer = partial(HOG(style="skimage").describe, tiny), partial(_each, skimage, tiny)
    yield Row("HOG skimage style, a stack of 32×32", ours, peer, "scikit-image", 25, 60, pictures, turns=2)
    ours, peer = partial(hog, photo, style="skimage"), partial(skimage, photo)
    yield Row("HOG skimage style, 1 Mpx", ours, peer, "scikit-image", 25, 60, pixels, turns=2)

    yield Row("HOG, one 32×32", partial(hog, tiny[0]), partial(_opencv((32, 32)), tiny[0]), "OpenCV", 2)
    for size, image in (("200×200", photo[:200, :200].copy()), ("12 Mpx", np.tile(photo, (3, 4)))):
        ours, peer = partial(hog, image), partial(_opencv(image.shape), image)
        yield Row(f"HOG, {size}", ours, peer, "OpenCV", 2, per=(image.size, "px"), turns=2)
    for kind, source, cell, bins in (("grey", photo, 4, 18), ("colour", data.astronaut(), 6, 12)):
        stack = _tiles(source, 48, len(tiny))
        ours = partial(HOG(bins, cell, signed=True).describe, stack)
        peer = partial(_each, _opencv((48, 48), cell, bins, signed=True), stack)
        yield Row(
            f"HOG, {kind} 48×48, {cell} px cells, {bins} signed bins", ours, peer, "OpenCV", 2, per=pictures
        )

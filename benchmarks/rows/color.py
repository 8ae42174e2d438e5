"""Colour descriptors beside OpenCV and NumPy, on one of scikit-image's photos."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.histograms import ColorHistogram, color_histogram
from mottle.descriptors.moments import ColorMoments, MeanRGB, color_moments, mean_rgb
from mottle.descriptors.pooling import grid_cells

OnImage = Callable[[Array], object]

_NODES_PER_LEVEL = np.array([[12 / 256], [4 / 255], [4 / 255]], np.float32)


def sized_rows(
    work: str,
    ours: OnImage,
    on_stack: OnImage,
    peer: OnImage,
    peer_name: str,
    *,
    color: bool = True,
    required: float | None = 2,
) -> Iterator[Row]:
    """One piece of work on a stack of 32×32, and on one picture of each of three sizes."""
    photo = data.astronaut() if color else data.camera()
    tiny = np.array([tile for band in np.vsplit(photo, 16) for tile in np.hsplit(band, 16)])
    each = (len(tiny), "picture")
    yield Row(
        f"{work}, a stack of 32×32",
        partial(on_stack, tiny),
        lambda: list(map(peer, tiny)),
        peer_name,
        required,
        per=each,
    )
    for label, size in (("32×32", (32, 32)), ("200×200", (200, 200)), ("12 Mpx", (4000, 3000))):
        image, small = cv2.resize(photo, size), size[0] < 1000
        sides = partial(ours, image), partial(peer, image)
        pixels = (size[0] * size[1], "px")
        yield Row(
            f"{work}, {label}",
            *sides,
            peer_name,
            required,
            per=pixels,
            turns=3 if small else 2,
        )


def _moments(image: Array) -> object:
    planes = np.array(cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab)), np.float32).reshape(3, -1)
    mean = planes.mean(axis=1, keepdims=True)
    planes -= mean
    squares = planes * planes
    return mean, np.sqrt(squares.mean(axis=1)), np.cbrt((squares * planes).mean(axis=1))


def _hard_histogram(image: Array) -> object:
    counts = cv2.calcHist(
        [cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)], [0, 1, 2], None, [12, 4, 4], [0, 256] * 3
    )
    return counts / counts.sum()


def _opencv_mean(image: Array) -> object:
    red, green, blue, _ = cv2.mean(image)
    return np.array((red / 255, green / 255, blue / 255), np.float32)


def _numpy_mean(image: Array) -> object:
    return image.sum(axis=0, dtype=np.uint32).sum(axis=0) / (255 * image.size / 3)


def _numpy_histogram(image: Array, soft: bool) -> object:
    """Votes for 12 hues, 5 saturations and 5 values, in pieces that stay in the processor's cache."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3)
    counts = np.zeros(14 * 36)
    for start in range(0, len(pixels), 2**14):
        places = np.multiply(pixels[start : start + 2**14].T, _NODES_PER_LEVEL, order="C")
        lower = np.floor(places if soft else places + 0.5)
        first = (36 * lower[0] + 6 * lower[1] + lower[2]).astype(np.intp)
        if not soft:
            counts += np.bincount(first, minlength=len(counts))
            continue
        shares = (1 - (places - lower), places - lower)
        for hue, saturation, value in product((0, 1), repeat=3):
            weights = shares[hue][0] * shares[saturation][1] * shares[value][2]
            counts += np.bincount(first + (36 * hue + 6 * saturation + value), weights, len(counts))
    counts[:36] += counts[12 * 36 : 13 * 36]
    return counts[: 12 * 36] / len(pixels)


def rows() -> Iterator[Row]:
    hard, hard_histogram = ColorHistogram(soft=False), partial(color_histogram, soft=False)
    numpy_soft, numpy_hard = partial(_numpy_histogram, soft=True), partial(_numpy_histogram, soft=False)
    # OpenCV's own loops cannot be beaten twofold, so those rows only show where mottle stands.
    for work, descriptor, ours, peer, peer_name, required in (
        ("mean-rgb", MeanRGB(), mean_rgb, _numpy_mean, "NumPy baseline", 2),
        ("mean-rgb beside OpenCV", MeanRGB(), mean_rgb, _opencv_mean, "OpenCV", None),
        ("color-moments", ColorMoments(), color_moments, _moments, "OpenCV and NumPy", 2),
        ("color-histogram", ColorHistogram(), color_histogram, numpy_soft, "NumPy baseline", 2),
        ("hard color-histogram", hard, hard_histogram, numpy_hard, "NumPy baseline", 2),
        ("hard color-histogram beside OpenCV", hard, hard_histogram, _hard_histogram, "OpenCV", None),
    ):
        on_stack = partial(descriptor.describe, cells=grid_cells((32, 32)))
        yield from sized_rows(work, ours, on_stack, peer, peer_name, required=required)

"""Colour descriptors beside OpenCV and NumPy, on one of scikit-image's photos."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle.arrays import Array
from mottle.descriptors.cells import grid_cells
from mottle.descriptors.colour import (
    ColorHistogram,
    ColorMoments,
    MeanRGB,
    color_histogram,
    color_moments,
    mean_rgb,
)

OnImage = Callable[[Array], object]


def sized_rows(
    work: str, ours: OnImage, on_stack: OnImage, peer: OnImage, peer_name: str, *, colour: bool = True
) -> Iterator[Row]:
    """One piece of work on a stack of 32×32, and on one picture of each of three sizes."""
    photo = data.astronaut() if colour else data.camera()
    tiny = np.array([tile for band in np.vsplit(photo, 16) for tile in np.hsplit(band, 16)])
    each = (len(tiny), "picture")
    yield Row(
        f"{work}, a stack of 32×32",
        partial(on_stack, tiny),
        lambda: list(map(peer, tiny)),
        peer_name,
        2,
        per=each,
    )
    for label, size in (("32×32", (32, 32)), ("200×200", (200, 200)), ("12 Mpx", (4000, 3000))):
        image, small = cv2.resize(photo, size), size[0] < 1000
        sides = partial(ours, image), partial(peer, image)
        pixels = (size[0] * size[1], "px")
        yield Row(
            f"{work}, {label}", *sides, peer_name, 2, per=pixels, turns=3 if small else 1, warm_up=small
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


def rows() -> Iterator[Row]:
    for descriptor, ours, peer, peer_name in (
        (MeanRGB(), mean_rgb, cv2.mean, "OpenCV"),
        (ColorMoments(), color_moments, _moments, "OpenCV and NumPy"),
        (ColorHistogram(), color_histogram, _hard_histogram, "OpenCV, with hard bins"),
    ):
        on_stack = partial(descriptor.describe, cells=grid_cells((32, 32)))
        yield from sized_rows(descriptor.name, ours, on_stack, peer, peer_name)

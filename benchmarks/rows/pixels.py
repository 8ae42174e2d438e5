"""Raw pixels and resizing, beside OpenCV and NumPy."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.rows.colour import sized_rows
from benchmarks.timing import Row
from mottle.arrays import Array
from mottle.descriptors.raw import RGB, pixel_values
from mottle.descriptors.resizing import resized


def _centred(image: Array) -> object:
    values = cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA).ravel() / np.float32(255)
    return values - values.mean()


def rows() -> Iterator[Row]:
    yield from sized_rows(
        "rgb", partial(pixel_values, space="rgb"), RGB().describe, _centred, "OpenCV and NumPy"
    )
    photo = cv2.resize(data.astronaut(), (4000, 3000))
    peer = partial(cv2.resize, photo, (341, 256), interpolation=cv2.INTER_AREA)
    yield Row("Resize 12 Mpx to 256 px", partial(resized, photo, (256, 341)), peer, "OpenCV", 2, turns=2)

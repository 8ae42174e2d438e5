"""Raw pixels and resizing, beside OpenCV and NumPy."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.rows.color import sized_rows
from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.pixel_values import HSV, RGB, Gray, pixel_values
from mottle.imageops.resize import resized


def _centered(image: Array, hsv: bool) -> object:
    small = cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)
    values = (cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL) if hsv else small).ravel() / np.float32(255)
    return values - values.mean()


def rows() -> Iterator[Row]:
    for pixels, ours in (
        (Gray(), partial(pixel_values, space="gray")),
        (RGB(), partial(pixel_values, space="rgb")),
        (HSV(), partial(pixel_values, space="hsv")),
    ):
        peer = partial(_centered, hsv=pixels.name == "hsv")
        yield from sized_rows(
            pixels.name, ours, pixels.describe, peer, "OpenCV and NumPy", color=pixels.color
        )
    for kind, source in (("grey", data.camera()), ("colour", data.astronaut())):
        image = cv2.resize(source, (200, 200))
        for side in (150, 100, 48):
            peer = partial(cv2.resize, image, (side, side), interpolation=cv2.INTER_AREA)
            yield Row(
                f"Resize {kind} 200 to {side} px", partial(resized, image, (side, side)), peer, "OpenCV"
            )
    photo = cv2.resize(data.astronaut(), (4000, 3000))
    peer = partial(cv2.resize, photo, (341, 256), interpolation=cv2.INTER_AREA)
    yield Row("Resize 12 Mpx to 256 px", partial(resized, photo, (256, 341)), peer, "OpenCV", 2, turns=2)

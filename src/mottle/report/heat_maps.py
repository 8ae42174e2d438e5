"""A picture under its heat map, in which a colour always means the same score."""

import math
from functools import cache
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box
from mottle.descriptors.surface import CELL
from mottle.imageops.checks import with_color
from mottle.imageops.resize import resized
from mottle.report.picture_copies import save_copies
from mottle.tasks.defects.detector import Verdicts

HEAT = {0.75: (40, 110, 255, 0), 0.99: (40, 110, 255, 0.4), 1: (255, 200, 0, 0.45), 1.6: (235, 20, 20, 0.55)}
"""The colour and opacity of some scores. Blue is near the limit, and yellow to red is past it."""

_STEPS = 255 / max(HEAT)
_DEFECTIVE_COLOR, _GOOD_COLOR = (235, 20, 20), (0, 160, 110)
_SAVED_PIXELS, _JPEG_SIDE = 2**23, 65_000
_CLOSE_UP_SIDE = 96


@cache
def _heat_table() -> Floats:
    scores = np.arange(256) / _STEPS
    return np.column_stack([np.interp(scores, list(HEAT), each) for each in zip(*HEAT.values(), strict=True)])


class HeatMap:
    """One picture of some verdicts, read again with its heat map."""

    def __init__(self, verdicts: Verdicts, index: int) -> None:
        source, detector, box = verdicts.sources[index], verdicts.detectors[index], verdicts.boxes[index]
        pixels, self.heat = detector.heat(source)
        self.pixels = with_color(detector.checks.reader.depth.display(pixels)[None], True)[0]
        left, top, *_ = source.box or (0, 0)
        self.box = box._replace(left=box.left - left, top=box.top - top)
        self.color = _DEFECTIVE_COLOR if verdicts.defective[index] else _GOOD_COLOR

    def overlay(self, factor: float) -> Array:
        image = _scaled(self.pixels, factor)
        # Shrinking must not average a small defect away.
        heat = cv2.dilate(self.heat, np.ones((math.ceil(1 / (CELL * min(factor, 1))),) * 2, np.uint8))
        down, across = np.divide(image.shape[:2], self.pixels.shape[:2]) * CELL
        steps: Array = cv2.resize(
            np.minimum(np.ceil(heat * _STEPS), 255).astype(np.uint8),
            (math.ceil(heat.shape[1] * across), math.ceil(len(heat) * down)),
            interpolation=cv2.INTER_NEAREST_EXACT,
        )[: len(image), : image.shape[1]]
        warm = np.nonzero(steps > min(HEAT) * _STEPS)
        colors = _heat_table()[steps[warm]]
        image[warm] += ((colors[:, :3] - image[warm]) * colors[:, 3:]).astype(np.int16).astype(np.uint8)
        line = 1 + min(image.shape[:2]) // 500
        box = Box(*(round(side * factor) for side in self.box)).padded(2 * line).clipped(image.shape[:2])
        return np.asarray(cv2.rectangle(image, box, self.color, line))

    def close_up(self, most: int) -> Array:
        """The worst place as it is, with some of its surroundings, in at most so many pixels a side."""
        side, (height, width) = (
            max(_CLOSE_UP_SIDE, *(3 * each // 2 for each in self.box.shape)),
            self.pixels.shape[:2],
        )
        left = max(0, min(self.box.left + (self.box.width - side) // 2, width - side))
        top = max(0, min(self.box.top + (self.box.height - side) // 2, height - side))
        part = self.pixels[top : top + side, left : left + side].copy()
        return _scaled(part, min(1, most / max(part.shape)))


def _scaled(pixels: Array, factor: float) -> Array:
    return resized(
        pixels, (max(1, round(len(pixels) * factor)), max(1, round(pixels.shape[1] * factor)))
    ).copy()


def save_heatmaps(verdicts: Verdicts, folder: str | PathLike[str]) -> list[Path]:
    def draw(index: int) -> Array:
        seen = HeatMap(verdicts, index)
        height, width = seen.pixels.shape[:2]
        return seen.overlay(
            min(1, math.sqrt(_SAVED_PIXELS / (height * width)), _JPEG_SIDE / max(height, width))
        )

    return save_copies(verdicts.sources, folder, "heat", draw, name_folders=True)

"""Tiles of real textures, drawings, and copies of them."""

import cv2
import numpy as np


def tiles(photo, side=64):
    tops, lefts = (range(0, length - side + 1, side) for length in photo.shape[:2])
    return [photo[top : top + side, left : left + side] for top in tops for left in lefts]


def as_jpeg(picture, quality):
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)


def arrows(count, noise):
    """Arrows that point right and left in turn, each a little moved and with its own noise; and their labels."""
    rng = np.random.default_rng(0)
    outline = np.array([(14, 28), (36, 28), (36, 19), (50, 32), (36, 45), (36, 36), (14, 36)])
    pictures = []
    for index in range(count):
        drawn = cv2.fillPoly(np.full((64, 64), 50, np.uint8), [outline + rng.integers(-3, 4, 2)], 200)
        pictures.append(rng.normal(drawn[:, :: (-1) ** index], noise).clip(0, 255).astype(np.uint8))
    return pictures, [("right", "left")[index % 2] for index in range(count)]

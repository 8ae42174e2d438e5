"""Gradient covariance, beside OpenCV's HOG with NumPy's covariance and eigenvectors."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

import mottle
from benchmarks.timing import Row
from mottle._core.arrays import Array


def _baseline(hog: cv2.HOGDescriptor, image: Array) -> Array:
    values, vectors = np.linalg.eigh(np.cov(np.sqrt(hog.compute(image).reshape(-1, 32)).T, bias=True))
    return (vectors * np.log(values + 1e-4)) @ vectors.T


def rows() -> Iterator[Row]:
    for height, width in ((32, 32), (200, 200), (3000, 4000)):
        image = np.tile(data.gravel(), (6, 8))[:height, :width].copy()
        hog = cv2.HOGDescriptor((width, height), (16, 16), (8, 8), (8, 8), 8, _signedGradient=True)
        ours, peer = partial(mottle.covariance, image), partial(_baseline, hog, image)
        yield Row(f"covariance, {width}×{height}", ours, peer, "OpenCV, NumPy", 2, turns=2)

"""Makes the matrix that whitens the face recipe's phase cells: ``python -m benchmarks.face_whitening FILE``.

It is fitted to generated pictures alone: blurred ellipses that hide one another (a dead-leaves model), and noise
whose amplitude falls with frequency. Templates depend on the matrix, so another one needs a new recipe version.
"""

import sys

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.faces.channels import SIDE
from mottle.faces.phase_channel import LENGTH, PHASE, joined_histograms
from mottle.imageops.illumination import tan_triggs

PICTURES = 200
SHRINKAGE = 0.05
"""This share of the largest variance is added to each, so that faint directions, which are noise, stay faint."""


def dead_leaves(random: np.random.RandomState) -> Array:
    leaves = np.full((SIDE, SIDE), 128, np.uint8)
    for _ in range(80):
        center, axes = random.randint(-10, SIDE + 10, 2), np.exp(random.uniform(1, 3.3, 2)).astype(int)
        cv2.ellipse(leaves, center, axes, random.uniform(0, 180), 0, 360, random.randint(60, 220), cv2.FILLED)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2))
    frequency[0, 0] = 1
    noise = np.fft.ifft2(np.fft.fft2(random.randn(SIDE, SIDE)) / frequency**1.5).real
    return cv2.convertScaleAbs(0.6 * cv2.GaussianBlur(leaves, (0, 0), 1.2) + 14 * noise / noise.std() + 51)


def whitening(pictures: Array) -> Floats:
    """The leading principal axes, scaled so that a cell's mean squared length is 1, and then the offset."""
    cells = np.concatenate([joined_histograms(PHASE.lattices(each)) for each in tan_triggs(pictures)])
    variances, axes = (each[..., -LENGTH:] for each in np.linalg.eigh(np.cov(cells.T)))
    gains = 1 / (variances + SHRINKAGE * variances.max())
    matrix = axes * np.sqrt(gains / (gains @ variances))
    return np.vstack([matrix, -cells.mean(axis=0, dtype=np.float64) @ matrix]).astype(np.float16)


if __name__ == "__main__":
    generator = np.random.RandomState(0)
    np.save(sys.argv[1], whitening(np.array([dead_leaves(generator) for _ in range(PICTURES)])))

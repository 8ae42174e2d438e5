"""RootSIFT, a pixel and a point at a time."""

import math

import numpy as np


def sift(image, point, window):
    padded = np.pad(image.astype(float), 1, mode="edge")
    cells = np.zeros((4, 4, 8))
    for y, x in np.ndindex(image.shape):
        down, across = (y - point[0]) / window, (x - point[1]) / window
        if max(abs(down), abs(across)) > 1:
            continue
        east, north = padded[y + 1, x + 2] - padded[y + 1, x], padded[y, x + 1] - padded[y + 2, x + 1]
        turn = (math.atan2(north, east) * 4 / math.pi - np.arange(8) + 4) % 8 - 4
        distances = 4 * down + 1.5 - np.arange(4), 4 * across + 1.5 - np.arange(4), turn
        votes = np.einsum("i,j,k", *(np.maximum(1 - abs(distance), 0) for distance in distances))
        cells += votes * math.hypot(east, north) * math.exp(-(down**2 + across**2) / (2 * 0.5**2))
    clipped = np.minimum(cells.ravel(), 0.2 * np.linalg.norm(cells))
    return np.sqrt(clipped / (clipped.sum() or 1))

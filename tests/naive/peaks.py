"""Peaks of local energy from whole-picture filters and full sorts, in float64."""

import math

import numpy as np
from scipy.ndimage import correlate


def responses(level):
    def shifted(down, across):
        return np.roll(level, (-down, -across), axis=(0, 1))[1:-1, 1:-1]

    for down, across in (0, 1), (1, 0), (-1, 1), (1, 1):
        curvature = (shifted(down, across) + shifted(-down, -across) - 2 * shifted(0, 0)) / (
            down**2 + across**2
        )
        yield np.maximum(curvature, 0)
        yield np.minimum(curvature, 0)
    yield shifted(0, 1) - shifted(0, -1)
    yield shifted(1, 0) - shifted(-1, 0)


def spans(length, cell):
    starts = np.linspace(0, max(length - cell, 0), math.ceil(length / cell))
    return [slice(round(start), round(start) + cell) for start in starts]


def peaks(image, scales, cell):
    level, out = np.log(image + 16.0), np.zeros((scales, 10, 5))
    binomial = np.array([1, 4, 6, 4, 1]) / 16
    for scale in range(scales):
        level = correlate(level, np.outer(binomial, binomial), mode="mirror")
        level = level[::2, ::2] if scale else level
        cell = max(cell // 2, 1) if scale > 2 else cell
        if min(level.shape) < 3:
            break
        for index, response in enumerate(responses(level)):
            rows, columns = (spans(side, cell) for side in response.shape)
            energies = sorted((np.mean(response[y, x] ** 2) for y in rows for x in columns), reverse=True)
            *upper, median = (energies[int(q * len(energies))] + 1e-5 for q in (0, 0.003, 0.02, 0.1, 0.5))
            out[scale, index] = np.log([*np.divide(upper, median), median / 1e-5])
    return out

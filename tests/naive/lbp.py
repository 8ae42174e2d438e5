"""LBP the slow and obvious way, in 60-digit decimals."""

import math
from decimal import Decimal, localcontext
from functools import cache

import numpy as np

PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
TIE = Decimal("1e-30")


@cache
def taps(points, radius):
    """For each sample, its (row, column, weight) triples."""
    ring = []
    with localcontext(prec=60):
        for sample in range(points):
            angle = 2 * PI * sample / points
            terms = [(-1) ** (n // 2) * angle**n / math.factorial(n) if n else Decimal(1) for n in range(90)]
            y, x = -Decimal(radius) * sum(terms[1::2]), Decimal(radius) * sum(terms[::2])
            corners = [
                (row, column, (1 - abs(y - row)) * (1 - abs(x - column)))
                for row in (math.floor(y), math.floor(y) + 1)
                for column in (math.floor(x), math.floor(x) + 1)
            ]
            ring.append([corner for corner in corners if corner[2] > TIE])
    return ring


def differences(image, points, radius):
    """(height, width, points) samples minus centres of an integer image; exactly 0 at a tie."""
    reach = math.ceil(radius)
    padded = np.pad(image, reach, mode="reflect").tolist()
    out = np.zeros((*image.shape, points))
    with localcontext(prec=60):
        for y, x, sample in np.ndindex(out.shape):
            difference = sum(
                weight * (padded[reach + y + row][reach + x + column] - padded[reach + y][reach + x])
                for row, column, weight in taps(points, radius)[sample]
            )
            out[y, x, sample] = difference if abs(difference) > TIE else 0
    return out


def label(bits, mapping):
    bits = [int(bit) for bit in bits]
    points, ones = len(bits), sum(bits)
    turns = [bits[-turn:] + bits[:-turn] for turn in range(points)]
    if mapping in ("raw", "ri"):
        codes = [sum(bit << place for place, bit in enumerate(turned)) for turned in turns]
        return codes[0] if mapping == "raw" else min(codes)
    run = [1] * ones + [0] * (points - ones)
    if mapping == "riu2":
        return ones if run in turns else points + 1
    if run not in turns:
        return points * (points - 1) + 2
    return 1 + (ones - 1) * points + turns.index(run) if ones else 0


def labels(signs, mapping):
    return np.array([[label(bits, mapping) for bits in row] for row in signs], np.uint64)


def counted(mask, points, radius):
    """The pixels whose whole ring is inside the picture and the mask."""
    reach = math.ceil(radius)
    out = np.zeros_like(mask)
    for y in range(reach, mask.shape[0] - reach):
        for x in range(reach, mask.shape[1] - reach):
            ring = [mask[y + row, x + column] for sample in taps(points, radius) for row, column, _ in sample]
            out[y, x] = mask[y, x] and all(ring)
    return out

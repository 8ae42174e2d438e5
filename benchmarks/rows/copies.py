"""Fingerprints, and the search for near-copies among crops of which every other one is a shifted copy."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.features.copies import FINGERPRINT, copy_sets, fingerprint, recognized, signatures
from mottle.parallel import Pool


def _fingerprints(count: int) -> Array:
    rng = np.random.default_rng(0)
    made = np.empty(count, FINGERPRINT)
    for index in range(0, count, 2):
        scene = cv2.resize(rng.integers(0, 256, (24, 24), np.uint8), (68, 68))
        made[index], made[index + 1] = fingerprint(scene[:64, :64]), fingerprint(scene[3:67, 2:66])
    return made


def rows() -> Iterator[Row]:
    for width, height in ((32, 32), (200, 200), (4000, 3000)):
        photo = cv2.resize(data.astronaut(), (width, height))
        yield Row(f"Fingerprint, {width}×{height} RGB", partial(fingerprint, photo))
    for count, budget, turns in ((2_600, 0.4, 3), (50_000, 10, 1)):
        made = _fingerprints(count)
        search = partial(copy_sets, made, np.arange(count), Pool())
        yield Row(f"Near-copies among {count:,}", search, required=budget, turns=turns, warm_up=turns > 1)
        search = partial(recognized, signatures(made[::2], Pool()), made[1::2], Pool())
        yield Row(
            f"Copies of {count // 2:,} signatures", search, required=budget, turns=turns, warm_up=turns > 1
        )

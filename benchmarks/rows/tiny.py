"""Many tiny pictures through the whole of `mottle.extract`, where Python's cost for each would show."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data, util

import mottle
from benchmarks.public import data_set
from benchmarks.timing import Row


def rows() -> Iterator[Row]:
    stack = np.ascontiguousarray(util.view_as_windows(data.camera(), 32, 7).reshape(-1, 32, 32))
    hog = cv2.HOGDescriptor((32, 32), (16, 16), (8, 8), (8, 8), 9)
    yield Row(
        "extract hog from a list of 32×32 arrays",
        partial(mottle.extract, list(stack), "hog", workers=1),
        lambda: np.array([hog.compute(picture) for picture in stack]),
        "OpenCV",
        *(3, 8),
        per=(len(stack), "picture"),
    )
    signs = data_set("gtsrb") / "train"
    paths = sorted(signs.rglob("*.ppm"))
    yield Row(
        "extract hog from small PPM files, all cores",
        partial(mottle.extract, signs, "hog"),
        lambda: np.array([hog.compute(cv2.resize(cv2.imread(str(path), 0), (32, 32))) for path in paths]),
        "OpenCV",
        per=(len(paths), "picture"),
    )

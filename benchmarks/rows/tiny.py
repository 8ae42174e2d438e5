"""Many tiny pictures through the whole of `mottle.extract`, where Python's cost for each would show."""

from collections.abc import Iterable, Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data, util

import mottle
from benchmarks.public import data_set
from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.images.inputs import collect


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
    sources = collect(signs)

    def loop(paths: Iterable[object]) -> Array:
        return np.array([hog.compute(cv2.resize(cv2.imread(str(path), 0), (32, 32))) for path in paths])

    # The loop neither reads the CSVs beside these pictures, nor crops or checks them, as mottle does.
    row = partial(Row, peer_name="OpenCV", per=(len(sources.sources), "picture"), turns=9)
    listed = partial(loop, [source.name for source in sources.sources])
    yield row(
        "extract hog from listed PPM files, all cores",
        partial(mottle.extract, sources, "hog"),
        listed,
        required=1,
        goal=2,
    )
    yield row(
        "the same from their folder, which both list",
        partial(mottle.extract, signs, "hog"),
        lambda: loop(sorted(signs.rglob("*.ppm"))),
        goal=1,
    )

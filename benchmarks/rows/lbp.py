"""LBP codes and histograms, on a megapixel made of four of scikit-image's photos."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from skimage import data, feature

from benchmarks.timing import Row
from mottle import compat
from mottle._core.arrays import Array
from mottle.descriptors.lbp import LBP, lbp, lbp_histogram
from mottle.descriptors.lbp.mappings import MappingName
from mottle.descriptors.pooling import grid_cells, sliding_cells


def _codes(
    work: str,
    image: Array,
    required: float,
    goal: float,
    points: int = 8,
    radius: int = 1,
    mapping: MappingName = "raw",
) -> Row:
    method = "default" if mapping == "raw" else "uniform"
    peer = partial(feature.local_binary_pattern, image, points, radius, method)
    ours = partial(lbp, image, points, radius, mapping)
    return Row(work, ours, peer, "scikit-image", required, goal, per=(image.size, "px"))


def rows() -> Iterator[Row]:
    warnings.filterwarnings("ignore", message="Applying `local_binary_pattern` to floating-point")
    photo = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
    pixels = (photo.size, "px")

    yield _codes("LBP (8, 1) codes, 8-bit, 1 Mpx", photo, 150, 400)
    recogniser = cv2.face.LBPHFaceRecognizer_create(1, 8, 1, 1)
    peer = partial(recogniser.train, [photo], np.zeros(1, np.int32))
    yield Row(
        "LBP (8, 1) with its histogram", partial(lbp_histogram, photo), peer, "OpenCV LBPH", 45, 80, pixels
    )
    for points, radius in ((16, 2), (24, 3)):
        row = _codes(f"LBP riu2 ({points}, {radius})", photo, 122, 250, points, radius, "riu2")
        yield replace(row, avx2=(80, 160))
    yield _codes("LBP (8, 1), 16-bit", photo * np.uint16(257), 30, 80)
    yield _codes("LBP (8, 1), float32", photo / np.float32(255), 30, 80)
    yield _codes("LBP (8, 1), float64", photo / 255, 30, 80)
    yield _codes("LBP (8, 1), 32×32", photo[:32, :32].copy(), 10, 25)

    ours, peer = (partial(module.local_binary_pattern, photo, 8, 1) for module in (compat, feature))
    yield Row("compat.local_binary_pattern (8, 1)", ours, peer, "scikit-image", per=pixels)
    for stride in (16, 4):
        cells = sliding_cells(photo.shape, (16, 16), (stride, stride))
        yield Row(
            f"LBP riu2 (8, 1), 16×16 cells, stride {stride}",
            partial(LBP().describe, photo[None], cells),
            per=pixels,
        )
    tiny = photo.reshape(32, 32, 32, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    yield Row(
        "LBP riu2 (8, 1), a stack of 32×32", partial(LBP().describe, tiny, grid_cells((32, 32))), per=pixels
    )

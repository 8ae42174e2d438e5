"""LBP's relatives, beside scikit-image's VAR or whole-array NumPy in float32 with OpenCV's medians."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data, feature

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.lbp import CLBP, LBPVAR, LTP, MRELBP, VAR, clbp, lbp_var, ltp, mrelbp, var
from mottle.descriptors.lbp.sampling import make_ring
from mottle.descriptors.pooling import grid_cells

_RIU2 = np.array(
    [
        code.bit_count() if (code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2 else 9
        for code in range(256)
    ],
    np.uint8,
)


def _inner(image: Array, reach: int, row: int = 0, column: int = 0) -> Array:
    height, width = image.shape
    return image[reach + row : height - reach + row, reach + column : width - reach + column]


def _samples(image: Array, radius: int) -> list[Array]:
    ring, pixels = make_ring(8, radius), image.astype(np.float32)
    samples = []
    for taps, weights in zip(ring.taps.tolist(), ring.weights.tolist(), strict=True):
        terms = [
            _inner(pixels, radius, *tap) * weight for tap, weight in zip(taps, weights, strict=True) if weight
        ]
        samples.append(sum(terms[1:], terms[0]))
    return samples


def _labels(bits: list[Array]) -> Array:
    return cv2.LUT(sum(bit.view(np.uint8) * (1 << place) for place, bit in enumerate(bits)), _RIU2)


def _shares(labels: Array, bins: int) -> Array:
    return np.bincount(labels.ravel(), minlength=bins) / labels.size


def _clbp(image: Array) -> Array:
    center = _inner(image, 1)
    steps = [sample - center for sample in _samples(image, 1)]
    signs = _labels([step >= 0 for step in steps])
    mean = np.mean([np.abs(step, out=step).mean() for step in steps])
    return _shares(signs * 20 + _labels([step >= mean for step in steps]) * 2 + (center >= image.mean()), 200)


def _ltp(image: Array) -> Array:
    steps = [sample - _inner(image, 1) for sample in _samples(image, 1)]
    halves = _labels([step >= 5 for step in steps]), _labels([step <= -5 for step in steps])
    return np.concatenate([_shares(half, 10) for half in halves]) / 2


def _lbp_var(image: Array) -> Array:
    samples = _samples(image, 1)
    fine = np.clip(4 * np.log2(np.var(samples, axis=0) + 1e-9) + 72, 0, 127).astype(np.uint16)
    return _shares(_labels([sample >= _inner(image, 1) for sample in samples]) * np.uint16(128) + fine, 1280)


def _mrelbp(image: Array) -> Array:
    medians = _inner(cv2.medianBlur(image, 3), 1)
    samples, center = _samples(medians, 2), _inner(medians, 2)
    mean = sum(samples) / 8
    around, radial = (_labels([sample >= level for sample in samples]) for level in (mean, center))
    return _shares((center >= center.mean()) * np.uint8(100) + around * 10 + radial, 200)


def _each(peer: Callable[[Array], Array], stack: Array) -> list[Array]:
    return [peer(picture) for picture in stack]


def rows() -> Iterator[Row]:
    photo = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
    tiny = photo.reshape(32, 32, 32, 32).swapaxes(1, 2).reshape(-1, 32, 32)[:256].copy()
    medium = data.gravel()[:200, :200].copy()
    pictures = {"32×32": tiny[0], "200×200": medium, "12 Mpx": np.tile(photo, (3, 4))[:3000, :4000].copy()}
    variance = partial(feature.local_binary_pattern, P=8, R=1, method="var")
    for descriptor, function, peer, name in (
        (CLBP(), clbp, _clbp, "NumPy"),
        (LTP(), ltp, _ltp, "NumPy"),
        (VAR(), var, variance, "scikit-image"),
        (LBPVAR(), lbp_var, _lbp_var, "NumPy"),
        (MRELBP(), mrelbp, _mrelbp, "NumPy and OpenCV"),
    ):
        title = descriptor.name.upper()
        ours, theirs = partial(descriptor.describe, tiny, grid_cells((32, 32))), partial(_each, peer, tiny)
        yield Row(f"{title}, a stack of 32×32", ours, theirs, name, 2, per=(tiny.size, "px"), turns=3)
        for size, image in pictures.items():
            ours, theirs, quick = partial(function, image), partial(peer, image), image.size < 10**6
            yield Row(
                f"{title}, {size}", ours, theirs, name, 2, None, (image.size, "px"), 3 if quick else 1, quick
            )
    for image in (medium, medium / np.float32(255)):
        for radius in (1, 8):
            work = partial(CLBP(radius=radius).describe, image[None], grid_cells(image.shape))
            yield Row(f"CLBP at radius {radius}, 200×200 {image.dtype}", work, per=(image.size, "px"))

"""A drop-in replacement for `skimage.feature.multiscale_basic_features`. It uses no pyramid, so its values agree."""

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Floats
from mottle._numba.jit import kernel
from mottle.descriptors.filter_bank import interleave, require_feature_memory
from mottle.errors import OptionError, PictureError
from mottle.imageops.blur import gaussian
from mottle.imageops.checks import as_array
from mottle.parallel import Pool

_LARGEST_SIGMA, _MOST_SIGMAS = 1024, 1024
_STRIP_VALUES, _THREADED_VALUES = 2**17, 2**20


def multiscale_basic_features(
    image: ArrayLike,
    intensity: bool = True,
    edges: bool = True,
    texture: bool = True,
    sigma_min: float = 0.5,
    sigma_max: float = 16,
    num_sigma: int | None = None,
    workers: int | None = None,
    *,
    channel_axis: int | None = None,
    num_workers: int | None = None,
) -> Floats:
    """`skimage.feature.multiscale_basic_features`, with its arguments and order, and its values to 2e-6 of white.

    Args:
        image: (height, width), or with a third axis that `channel_axis` names. Integers are scaled by their
            type's range. A volume, or a picture with NaN or infinity, is handed to scikit-image.
        intensity: Include the blurred picture.
        edges: Include the size of its Sobel gradient.
        texture: Include its Hessian's eigenvalues, the higher first.
        sigma_min: The narrowest Gaussian's standard deviation, in pixels.
        sigma_max: The widest one's, at most 1024. Above 64, rounding adds up, and values agree to 3e-5.
        num_sigma: How many Gaussians, in equal ratios. By default, one for each doubling.
        workers: How many threads to use. By default, one for each core.
        channel_axis: The axis of the channels, if there is one.
        num_workers: The name of `workers` before scikit-image 0.26.

    Returns:
        float32 of shape (height, width, features): by channel, then by sigma, then by kind.

    Examples:
        >>> multiscale_basic_features(np.zeros((20, 30, 3)), sigma_min=1, channel_axis=-1).shape
        (20, 30, 60)
    """
    from skimage.util import img_as_float32

    if not (intensity or edges or texture):
        raise OptionError("no feature is left: set at least one of intensity, edges and texture")
    sigmas = _sigmas(sigma_min, sigma_max, num_sigma)
    workers = num_workers if workers is None else workers
    workers = None if workers is None else require_whole("workers", workers, 1, 4096)
    pixels = as_array(image, "image")
    if pixels.dtype.kind not in "buif" or not pixels.size or pixels.ndim <= (channel_axis is not None):
        raise PictureError(
            f"the image has shape {pixels.shape} and type {pixels.dtype}: pass a picture's pixels"
        )
    if channel_axis is None:
        channels = pixels[None]
    else:
        channels = np.moveaxis(
            pixels, require_whole("channel_axis", channel_axis, -pixels.ndim, pixels.ndim - 1), 0
        )
    if texture and (channels.ndim < 3 or min(channels.shape[1:]) < 2):
        raise PictureError(
            f"the image has shape {pixels.shape}, but texture needs two pixels down and across"
        )
    kinds = bool(intensity) + bool(edges) + bool(texture) * (channels.ndim - 1)
    shape = (*channels.shape[1:], len(channels) * len(sigmas) * kinds)
    require_feature_memory(shape)
    planes = np.ascontiguousarray(img_as_float32(np.ascontiguousarray(channels)))
    if planes.ndim != 3 or not np.isfinite(planes).all():
        from skimage.feature import multiscale_basic_features as general

        options = intensity, edges, texture, sigma_min, sigma_max, num_sigma, workers
        return np.asarray(general(pixels, *options, channel_axis=channel_axis))
    return _features(planes, sigmas, (bool(intensity), bool(edges), bool(texture)), shape, workers)


def _sigmas(least: float, most: float, count: int | None) -> Floats:
    require_between("sigma_min", least, 1e-9, _LARGEST_SIGMA)
    require_between("sigma_max", most, 1e-9, _LARGEST_SIGMA)
    low, high = np.log2(least), np.log2(most)
    if count is None and (count := int(high - low + 1)) < 1:
        raise OptionError(f"sigma_min={least} is above sigma_max={most}: swap them")
    return np.logspace(low, high, require_whole("num_sigma", count, 1, _MOST_SIGMAS), base=2)


def _features(
    planes: Floats,
    sigmas: Floats,
    wanted: tuple[bool, bool, bool],
    shape: tuple[int, ...],
    workers: int | None,
) -> Floats:
    height, width, length = shape
    features = np.empty(shape, np.float32)
    smooth = np.empty((len(planes), len(sigmas), height, width), np.float32)
    step = max(4, _STRIP_VALUES // (length * width)) | 1

    def blur(place: tuple[int, ...]) -> None:
        channel, sigma = place[0], float(sigmas[place[1]])
        gaussian(planes[channel][None], sigma, int(4 * sigma + 0.5), "edge", smooth[place][None])

    def describe(tops: range) -> None:
        lines = np.empty((4, width + 2), np.float32)
        for top in tops:
            strip = np.empty((length, min(step, height - top), width), np.float32)
            _derivatives(smooth.reshape(-1, height, width), top, *wanted, lines, strip)
            interleave(strip, features[top : top + step])

    pool = Pool(1 if features.size < _THREADED_VALUES else workers)
    tops = range(0, height, step)
    list(pool.map(blur, np.ndindex(smooth.shape[:2])))
    list(pool.map(describe, [tops[first : first + 16] for first in range(0, len(tops), 16)]))
    return features


@kernel
def _difference(after: Floats, before: Floats, distance: int, out: Floats) -> None:
    gain = np.float32(1 / distance)
    for x in range(len(out)):
        out[x] = (after[x] - before[x]) * gain


@kernel
def _gradient_across(row: Floats, out: Floats) -> None:
    """As `np.gradient`: central differences, and one-sided ones at the ends."""
    _difference(row[2:], row, 2, out[1:-1])
    out[0], out[-1] = row[1] - row[0], row[-1] - row[-2]


@kernel
def _gradient_down(plane: Floats, y: int, out: Floats) -> None:
    above, below = max(y - 1, 0), min(y + 1, len(plane) - 1)
    _difference(plane[below], plane[above], below - above, out)


@kernel
def _sobel(above: Floats, row: Floats, below: Floats, sums: Floats, steps: Floats, out: Floats) -> None:
    """The root mean square of the two Sobel filters. `sums` and `steps` have a spare value at each end."""
    for x in range(len(out)):
        sums[x + 1], steps[x + 1] = (above[x] + below[x]) + (row[x] + row[x]), below[x] - above[x]
    sums[0], sums[-1], steps[0], steps[-1] = sums[1], sums[-2], steps[1], steps[-2]
    for x in range(len(out)):
        across, down = sums[x + 2] - sums[x], (steps[x] + steps[x + 2]) + (steps[x + 1] + steps[x + 1])
        out[x] = np.sqrt((across * across + down * down) * np.float32(1 / 32))


@kernel
def _derivatives(
    planes: Floats, top: int, intensity: bool, edges: bool, texture: bool, lines: Floats, out: Floats
) -> None:
    height, width = planes.shape[1:]
    first, downs, twists, acrosses = lines[0, :width], lines[1, :width], lines[2, :width], lines[3, :width]
    for index in range(len(planes)):
        plane = planes[index]
        for y in range(out.shape[1]):
            at, row = index * (len(out) // len(planes)), plane[top + y]
            above, below = max(top + y - 1, 0), min(top + y + 1, height - 1)
            if intensity:
                values = out[at, y]
                for x in range(width):
                    values[x] = row[x]
                at += 1
            if edges:
                _sobel(plane[above], row, plane[below], lines[0], lines[1], out[at, y])
                at += 1
            if texture:
                _gradient_down(plane, above, first)
                _gradient_down(plane, below, twists)
                _difference(twists, first, below - above, downs)
                _gradient_down(plane, top + y, first)
                _gradient_across(first, twists)
                _gradient_across(row, first)
                _gradient_across(first, acrosses)
                high, low, half = out[at, y], out[at + 1, y], np.float32(0.5)
                for x in range(width):
                    mean, excess = (downs[x] + acrosses[x]) * half, (downs[x] - acrosses[x]) * half
                    spread = np.sqrt(twists[x] * twists[x] + excess * excess)
                    high[x], low[x] = mean + spread, mean - spread

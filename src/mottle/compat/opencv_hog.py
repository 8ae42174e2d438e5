"""OpenCV's `HOGDescriptor`, for features. OpenCV 5 has it only in its contrib wheel.

Arguments are (x, y) or (width, height), as OpenCV's are. Windows whose corners lie on one lattice of the block
stride share their blocks, so those are computed once over the windows' bounding box, and copied to each.
"""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NoReturn

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import as_list, checked_option, checked_switch, require_whole
from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel
from mottle.descriptors.hog import normalize_as_opencv
from mottle.descriptors.hog_blocks import BlockLayout, require_hog_memory, weighted_blocks
from mottle.errors import MottleError, OptionError, PictureError
from mottle.imageops.checks import as_array, kernel_ready

_Pair = tuple[int, int]

_MAX_INT = 2**31 - 1
_MAX_BINS = 256
"""OpenCV keeps a pixel's bin in a byte."""

_MAX_ALONG_BLOCK = 64
"""Cells, and strides, along a block's side. The tables of weights grow with both."""


def _attribute(name: str, doc: str) -> Any:
    return property(attrgetter(f"_{name}"), doc=doc)


class HOGDescriptor:
    """Histograms of oriented gradients (Dalal and Triggs, 2005) of windows, as `cv2.HOGDescriptor` computes them.

    It gives features only: there is no `detect` or `detectMultiScale`. The defaults are OpenCV 5's, and each
    argument can be read back as the attribute of the same name without the underscore.

    Args:
        _winSize: The (width, height) of a window: one block plus a whole number of block strides.
        _blockSize: The (width, height) of a block, which is normalised as one: a whole number of cells.
        _blockStride: The step (across, down) from one block of a window to the next.
        _cellSize: The (width, height) of a cell, which has one histogram.
        _nbins: Orientations in a histogram, up to 256.
        _derivAperture: Ignored, as in OpenCV.
        _winSigma: The deviation of the Gaussian over a block. If not positive, (width + height) / 8 of the block.
        _histogramNormType: Ignored, as in OpenCV: the norm is L2-Hys.
        _L2HysThreshold: Where a block is clipped, between its two normalisations.
        _gammaCorrection: Take the square root of the pixels first. In OpenCV 4 this was off by default once
            sizes were given, so state it to keep a classifier that was trained there.
        _nlevels: Ignored, since only detection uses it.
        _signedGradient: Spread the bins over 360° instead of 180°.

    Raises:
        OptionError: An argument is unusable, or the sizes do not fit together.

    A ramp down the picture has all its gradients at 90°, the centre of the middle bin:

    >>> ramp = np.repeat(np.arange(0, 256, 16, dtype=np.uint8)[:, None], 16, axis=1)
    >>> descriptor = HOGDescriptor((16, 16), (16, 16), (8, 8), (8, 8), 3)
    >>> [round(value, 1) for value in descriptor.compute(ramp).tolist()]
    [0.0, 0.5, 0.0, 0.0, 0.5, 0.0, 0.0, 0.5, 0.0, 0.0, 0.5, 0.0]
    """

    winSize = _attribute("window", "The (width, height) of a window.")
    blockSize = _attribute("block", "The (width, height) of a block.")
    blockStride = _attribute("stride", "The step (across, down) between a window's blocks.")
    cellSize = _attribute("cell", "The (width, height) of a cell.")
    nbins = _attribute("layout.bins", "Orientations in a histogram.")
    derivAperture = _attribute("aperture", "As given; it has no effect.")
    winSigma = _attribute("sigma", "As given; `getWinSigma` has the value in use.")
    histogramNormType = _attribute("norm", "As given; it has no effect.")
    L2HysThreshold = _attribute("threshold", "Where a block is clipped.")
    gammaCorrection = _attribute("layout.gamma", "Whether the square root of the pixels is taken.")
    nlevels = _attribute("levels", "As given; it has no effect.")
    signedGradient = _attribute("layout.signed", "Whether the bins cover 360°.")

    def __init__(
        self,
        _winSize: Sequence[int] = (64, 128),
        _blockSize: Sequence[int] = (16, 16),
        _blockStride: Sequence[int] = (8, 8),
        _cellSize: Sequence[int] = (8, 8),
        _nbins: int = 9,
        _derivAperture: int = 1,
        _winSigma: float = -1.0,
        _histogramNormType: int = 0,
        _L2HysThreshold: float = 0.2,
        _gammaCorrection: bool = True,
        _nlevels: int = 64,
        _signedGradient: bool = False,
    ) -> None:
        self._window = _checked_pair("winSize", _winSize, 1, limits.PICTURE_PIXELS)
        self._block = _checked_pair("blockSize", _blockSize, 1)
        self._stride = _checked_pair("blockStride", _blockStride, 1)
        self._cell = _checked_pair("cellSize", _cellSize, 1)
        self._aperture = checked_option("derivAperture", _derivAperture, int)
        self._sigma = checked_option("winSigma", _winSigma, float)
        self._norm = checked_option("histogramNormType", _histogramNormType, int)
        self._threshold = checked_option("L2HysThreshold", _L2HysThreshold, float)
        self._levels = checked_option("nlevels", _nlevels, int)
        self._layout = BlockLayout(
            require_whole("nbins", _nbins, 1, _MAX_BINS),
            self._cell[::-1],
            self._block[::-1],
            self._stride[::-1],
            self._sigma if self._sigma > 0 else sum(self._block) / 8,
            checked_switch("signedGradient", _signedGradient),
            checked_switch("gammaCorrection", _gammaCorrection),
        )
        self._blocks = self._count_blocks(0), self._count_blocks(1)
        self._block_length = self._layout.bins * math.prod(self._block) // math.prod(self._cell)

    def getDescriptorSize(self) -> int:
        """Count a window's values.

        Returns:
            Its blocks, times the cells in a block, times `nbins`.
        """
        return math.prod(self._blocks) * self._block_length

    def getWinSigma(self) -> float:
        """Give the deviation of the Gaussian over a block.

        Returns:
            `winSigma` if it is positive, and otherwise (width + height) / 8 of the block.
        """
        return self._layout.sigma

    def compute(
        self,
        img: ArrayLike,
        winStride: Sequence[int] | None = None,
        padding: Sequence[int] | None = None,
        locations: ArrayLike | None = None,
    ) -> Floats:
        """Describe every window of a picture, or those at some locations.

        Args:
            img: uint8 of shape (height, width), or (height, width, 3) in BGR. In colour, each pixel takes its
                strongest channel.
            winStride: The step (across, down) between windows. `cellSize` if it is None or (0, 0).
            padding: Pixels (across, down) to mirror onto each side first. As in OpenCV, each is first aligned
                to the greatest common divisor of `winStride` and `blockStride`.
            locations: The (x, y) of each window's top left corner. As in OpenCV, a window that leaves the padded
                picture is all zeros, and an empty list means every window.

        Returns:
            float32 of shape (windows * `getDescriptorSize()`,). Windows run row by row, or in the order of
            `locations`. Within a window, blocks and their cells run column by column.

        Raises:
            PictureError: The picture is not 8-bit grey or BGR, or holds no window.
            OptionError: Another argument is unusable.
        """
        pixels = _checked_picture(img)
        step, (left, top) = self._step_and_padding(winStride, padding)
        width, height = pixels.shape[1] + 2 * left, pixels.shape[0] + 2 * top
        if (width, height) == self._window and left == top == 0 and locations is None:
            require_hog_memory(self.getDescriptorSize())
            return self._normalized_blocks(pixels).reshape(-1)

        corners, inside = self._corners(locations, step, (left, top), (width, height))
        features = np.zeros((len(corners), self._blocks[0], self._blocks[1] * self._block_length), np.float32)
        # One more pixel all round gives the gradients at the edge.
        padded = cv2.copyMakeBorder(pixels, top + 1, top + 1, left + 1, left + 1, cv2.BORDER_REFLECT_101)
        for members, (x, y), (right, bottom) in self._regions(corners, inside):
            region = np.atleast_3d(padded[y : bottom + 2, x : right + 2])
            blocks = self._normalized_blocks(region, 1, max(right - width // 4 * 4, 0) + 1)
            starts: Array = (corners[members] - (x, y)) // self._stride * (1, self._block_length)
            columns = (right - x - self._block[0]) // self._stride[0] + 1
            _copy_windows(blocks.reshape(columns, -1), starts, members, features)
        return features.reshape(-1)

    def detect(self, *arguments: object, **options: object) -> NoReturn:
        """Not offered, and neither are `detectMultiScale` and `setSVMDetector`.

        Args:
            *arguments: Ignored.
            **options: Ignored.

        Raises:
            MottleError: Always.
        """
        raise MottleError(
            "mottle's HOGDescriptor only computes features, and offers no detect, detectMultiScale or SVM detector: "
            "give the values of compute to a classifier, or use cv2.HOGDescriptor from opencv-contrib-python"
        )

    detectMultiScale = setSVMDetector = detect
    getDefaultPeopleDetector = getDaimlerPeopleDetector = classmethod(detect)  # type: ignore[arg-type, var-annotated, unused-ignore]

    def _count_blocks(self, axis: int) -> int:
        """The blocks along an axis of the window, whose sizes must fit together."""
        window, block, stride, cell = (
            size[axis] for size in (self._window, self._block, self._stride, self._cell)
        )
        if block % cell or block > _MAX_ALONG_BLOCK * min(cell, stride):
            raise OptionError(
                f"blockSize={self._block} does not suit cellSize={self._cell} and blockStride={self._stride}: "
                f"make each side a whole number of cells, and at most {_MAX_ALONG_BLOCK} cells or strides"
            )
        if window < block or (window - block) % stride:
            raise OptionError(
                f"winSize={self._window} is not filled by its blocks: "
                f"use blockSize={self._block} plus a multiple of blockStride={self._stride}"
            )
        return (window - block) // stride + 1

    def _step_and_padding(self, winStride: object, padding: object) -> tuple[_Pair, _Pair]:
        step = _checked_pair("winStride", winStride, 1, _MAX_INT) if _is_given(winStride) else self._cell
        if not _is_given(padding):
            return step, (0, 0)
        left, top = (max(side, 0) for side in _checked_pair("padding", padding, -_MAX_INT))
        across, down = map(math.gcd, step, self._stride)
        # OpenCV aligns with a bit mask, which gives a multiple only of a power of two. The windows depend on it.
        return step, ((left + across - 1) & -across, (top + down - 1) & -down)

    def _corners(
        self, locations: ArrayLike | None, step: _Pair, origin: _Pair, size: _Pair
    ) -> tuple[Integers, Integers]:
        """Each window's (x, y) in a padded picture of some size, and the indices of those that lie inside it."""
        last = size[0] - self._window[0], size[1] - self._window[1]
        if len(points := _checked_points(locations)):
            require_hog_memory(len(points) * self.getDescriptorSize())
            points = points + origin
            return points, np.flatnonzero(((points >= 0) & (points <= last)).all(axis=1))
        if min(last) < 0:
            raise PictureError(
                f"too small: with its padding it is {size[0]}×{size[1]} pixels, "
                f"and winSize is {self._window[0]}×{self._window[1]}; resize it, or use a smaller window"
            )
        across, down = np.arange(0, last[0] + 1, step[0]), np.arange(0, last[1] + 1, step[1])
        require_hog_memory(len(across) * len(down) * self.getDescriptorSize())
        corners = np.empty((len(down), len(across), 2), np.int64)
        corners[..., 0], corners[..., 1] = across, down[:, None]
        return corners.reshape(-1, 2), np.arange(len(across) * len(down))

    def _regions(
        self, corners: Integers, inside: Integers
    ) -> Iterator[tuple[Integers, list[int], list[int]]]:
        """Groups of windows that share blocks, each with the two corners of its bounding box."""
        phases = corners[inside] % self._stride @ (1, self._stride[0])
        for phase in set(phases.tolist()):
            members = inside[phases == phase]
            points = corners[members]
            first, last = points.min(axis=0).tolist(), (points.max(axis=0) + self._window).tolist()
            if (last[0] - first[0]) * (last[1] - first[1]) <= len(members) * math.prod(self._window):
                yield members, first, last
            else:  # Scattered windows are quicker one at a time.
                yield from zip(
                    members[:, None], points.tolist(), (points + self._window).tolist(), strict=True
                )

    def _normalized_blocks(self, pixels: Array, margin: int = 0, tail: int | None = None) -> Floats:
        blocks = weighted_blocks(kernel_ready(pixels[None]), self._layout, margin, tail)
        normalize_as_opencv(blocks, "l2-hys", 1.0, self._threshold)
        return blocks


@kernel
def _copy_windows(blocks: Floats, starts: Integers, members: Integers, features: Floats) -> None:
    """Copy each window's blocks, a column at a time. `blocks` holds each column of blocks as one row."""
    for index in range(len(members)):
        for column in range(features.shape[1]):
            source, target = (
                blocks[starts[index, 0] + column, starts[index, 1] :],
                features[members[index], column],
            )
            for at in range(len(target)):
                target[at] = source[at]


def _is_given(size: object) -> bool:
    """Whether a size is other than OpenCV's empty one, which stands for the default."""
    return size is not None and as_list(size) not in ([], [0, 0])


def _checked_pair(option: str, value: object, low: int, high: int = limits.WORKING_SIDE) -> _Pair:
    if len(sides := as_list(value)) != 2:
        raise OptionError(f"{option}={value!r} is not a pair: give (width, height)")
    return require_whole(option, sides[0], low, high), require_whole(option, sides[1], low, high)


def _checked_points(locations: ArrayLike | None) -> Integers:
    try:
        points = np.asarray(() if locations is None else locations)
        if not points.size:
            return np.empty((0, 2), np.int64)
        if points.shape[1:] == (2,) and points.dtype.kind in "iu" and points.max() <= _MAX_INT:
            return np.ascontiguousarray(points, np.int64)
    except ValueError:
        pass
    raise OptionError("locations is not usable: give a list of (x, y) integers, such as [(0, 0), (8, 16)]")


def _checked_picture(image: ArrayLike) -> Array:
    """The picture as (height, width, channels)."""
    pixels = image if type(image) is np.ndarray else as_array(image, "image")
    if (
        pixels.dtype != np.uint8
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (1,), (3,))
        or not pixels.size
    ):
        raise PictureError(
            f"the image is {pixels.dtype} of shape {pixels.shape}: pass uint8 grey or BGR pixels, "
            "or call mottle.hog, which takes any depth"
        )
    return pixels if pixels.ndim == 3 else pixels[..., None]

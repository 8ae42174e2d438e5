"""scikit-image's `graycomatrix` and `graycoprops`."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_choice, require_whole
from mottle._core.arrays import Array, Floats
from mottle.descriptors.glcm_matrices import (
    angular_second_moment,
    count_pairs,
    difference_statistics,
    entropy,
    moment_statistics,
)
from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import as_array, kernel_ready

_MAX_LEVELS = 2**16
_PROPERTIES: dict[str, Callable[[Array], Floats]] = {
    "contrast": lambda rows: difference_statistics(rows)[0],
    "dissimilarity": lambda rows: difference_statistics(rows)[1],
    "homogeneity": lambda rows: difference_statistics(rows)[2],
    "ASM": angular_second_moment,
    "energy": lambda rows: np.sqrt(angular_second_moment(rows)),
    "mean": lambda rows: moment_statistics(rows)[0],
    "variance": lambda rows: moment_statistics(rows)[1],
    "std": lambda rows: np.sqrt(moment_statistics(rows)[1]),
    "correlation": lambda rows: moment_statistics(rows)[2],
    "entropy": entropy,
}


def graycomatrix(
    image: ArrayLike,
    distances: ArrayLike,
    angles: ArrayLike,
    levels: int | None = None,
    symmetric: bool = False,
    normed: bool = False,
) -> Array:
    """Count grey-level co-occurrence matrices (Haralick and others, 1973), as `skimage.feature.graycomatrix` does.

    Args:
        image: Shape (height, width), of integers from 0 to `levels - 1`.
        distances: A list of distances from a pixel to its partner.
        angles: A list of angles in radians. The partner is round(d sin θ) rows down and round(d cos θ) columns
            to the right, with halves rounded away from zero.
        levels: The number of grey levels, up to 65,536. It may be left out for an 8-bit image, and is then 256.
        symmetric: Count each pair both ways.
        normed: Divide each matrix by its sum. A matrix without pairs stays zero.

    Returns:
        Shape (levels, levels, distances, angles): how often level i has level j as its partner. uint32, or
        float64 if `normed`.

    Raises:
        PictureError: The image is not 2-dimensional, or holds floats or values outside the levels.
        OptionError: Another argument is unusable. Both errors are a `ValueError`, as in scikit-image.

    >>> graycomatrix(np.array([[0, 0, 1, 1, 1]], np.uint8), [1], [0], levels=2)[:, :, 0, 0].tolist()
    [[1, 1], [0, 2]]
    """
    pixels, levels = _checked_levels(as_array(image, "image"), levels)
    lengths, directions = _checked_numbers("distances", distances), _checked_numbers("angles", angles)
    height, width = pixels.shape
    offsets = [
        (_rounded(math.sin(angle) * length, height), _rounded(math.cos(angle) * length, width))
        for length in lengths
        for angle in directions
    ]
    matrices = count_pairs(pixels, np.array(offsets, np.int64), levels, bool(symmetric), bool(normed))
    return matrices.reshape(levels, levels, len(lengths), len(directions))


def graycoprops(P: ArrayLike, prop: str = "contrast") -> Floats:
    """Compute a statistic of co-occurrence matrices, as `skimage.feature.graycoprops` does.

    Each matrix is first divided by its sum, to give p(i, j). The mean μ and deviation σ are those of i or j.

    | `prop` | Value |
    |---|---|
    | `contrast` | Σ p (i - j)² |
    | `dissimilarity` | Σ p abs(i - j) |
    | `homogeneity` | Σ p / (1 + (i - j)²) |
    | `ASM`, `energy` | Σ p², and its square root |
    | `mean`, `variance`, `std` | μ, σ² and σ of i |
    | `correlation` | Σ p (i - μᵢ)(j - μⱼ) / (σᵢ σⱼ), or 1 if either σ is 0 |
    | `entropy` | -Σ p ln p |

    Args:
        P: Shape (levels, levels, distances, angles), of any real type, from `graycomatrix` or elsewhere.
        prop: A name from the table.

    Returns:
        float64 of shape (distances, angles).

    Raises:
        DataError: `P` has another shape.
        OptionError: `prop` is unknown. Both errors are a `ValueError`, as in scikit-image.

    >>> graycoprops(np.array([[1, 1], [0, 2]]).reshape(2, 2, 1, 1), "contrast").tolist()
    [[0.25]]
    """
    matrices = np.asarray(P)
    shape = matrices.shape
    if len(shape) != 4 or shape[0] != shape[1] or not matrices.size or matrices.dtype.kind not in "buif":
        raise DataError(
            f"P is {matrices.dtype} of shape {shape}: "
            "pass real numbers of shape (levels, levels, distances, angles), as graycomatrix gives"
        )
    require_choice("property", prop, _PROPERTIES)
    if matrices.dtype != np.uint32:
        matrices = matrices.astype(np.float64, order="C", copy=False)
    return _PROPERTIES[prop](kernel_ready(matrices).reshape(shape[0], -1)).reshape(shape[2:])


def _checked_levels(pixels: Array, levels: int | None) -> tuple[Array, int]:
    """The picture as uint8 or uint16, and a number of levels that holds it. The kernel trusts both."""
    if pixels.ndim != 2 or not pixels.size:
        raise PictureError(
            f"the image has shape {pixels.shape}: pass a grey picture, of shape (height, width)"
        )
    if pixels.dtype.kind not in "bui":
        raise PictureError(f"the image holds {pixels.dtype}: convert it to an unsigned integer type")
    if levels is None and pixels.dtype not in (np.uint8, np.int8):
        raise OptionError(f"an image of {pixels.dtype} needs levels: give one more than its largest value")
    levels = 256 if levels is None else require_whole("levels", levels, 1, _MAX_LEVELS)
    if pixels.dtype.kind == "i" and pixels.min() < 0:
        raise PictureError(
            f"the image holds the negative value {pixels.min()}: shift its levels to start at 0"
        )
    if (pixels.dtype != np.uint8 or levels < 256) and int(pixels.max()) >= levels:
        raise PictureError(
            f"the image holds the value {int(pixels.max())}, which levels={levels} cannot count: "
            "use more levels, or quantise the image"
        )
    return kernel_ready(pixels.astype(np.uint8 if levels <= 256 else np.uint16, copy=False)), levels


def _checked_numbers(option: str, values: ArrayLike) -> list[float]:
    try:
        array = np.asarray(values, np.float64)
        if array.ndim == 1 and len(array) and all(map(math.isfinite, numbers := array.tolist())):
            return list(numbers)
    except (TypeError, ValueError):
        pass
    raise OptionError(f"{option}={values!r} is not usable: give a list of finite numbers, such as [1]")


def _rounded(offset: float, side: int) -> int:
    """An offset as scikit-image rounds it. Any that leaves the picture finds no pairs, so it is cut short."""
    return max(-side, min(int(offset + math.copysign(0.5, offset)), side))

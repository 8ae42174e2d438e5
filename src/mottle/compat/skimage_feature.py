"""Drop-in replacements for functions of `skimage.feature`, built on mottle's kernels."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import as_list, checked_sides, checked_switch, require_choice, require_whole
from mottle._core.arrays import Array, Floats
from mottle.descriptors.glcm_matrices import (
    angular_second_moment,
    count_pairs,
    difference_statistics,
    entropy,
    moment_statistics,
)
from mottle.descriptors.hog import MOST_BINS, Norm, normalize_as_skimage
from mottle.descriptors.hog_blocks import require_hog_memory
from mottle.descriptors.hog_cells import cell_histograms, grouped_blocks, unscaled_stack
from mottle.descriptors.lbp.basic import inner_labels
from mottle.descriptors.lbp.mappings import MappingName, make_mapper
from mottle.descriptors.lbp.sampling import make_ring
from mottle.descriptors.lbp.variance import inner_variance
from mottle.descriptors.pooling import sliding_cells
from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import as_array, checked_image, kernel_ready

_MAPPINGS: dict[str, MappingName] = {"default": "raw", "ror": "ri", "uniform": "riu2", "nri_uniform": "u2"}
_NORMS: dict[str, Norm] = {"L1": "l1", "L1-sqrt": "l1-sqrt", "L2": "l2", "L2-Hys": "l2-hys"}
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


def local_binary_pattern(image: ArrayLike, P: float, R: float, method: str = "default") -> Floats:
    """`skimage.feature.local_binary_pattern`, with its arguments, its labels and its zeros beyond the border.

    It differs only where scikit-image is wrong: ties are decided exactly, "var" of a flat patch is 0 and not
    NaN, and codes too long for float64 are refused.

    Args:
        image: A grey image of shape (height, width).
        P: How many samples lie on the ring.
        R: The ring's radius in pixels; may be fractional.
        method: "default" (raw codes), "ror" (the smallest rotation), "uniform" (rotation-invariant uniform
            patterns), "nri_uniform" (uniform patterns) or "var" (the variance of the samples).

    Returns:
        float64 of shape (height, width).

    Examples:
        >>> print(local_binary_pattern(np.full((3, 3), 7, np.uint8), 8, 1, "uniform"))
        [[3. 5. 3.]
         [5. 8. 5.]
         [3. 5. 3.]]
    """
    pixels = checked_image(image)
    if np.ndim(image) != 2:
        raise PictureError(f"the image has shape {np.shape(image)} but must be 2-dimensional: make it grey")
    ring = make_ring(P, R)
    name = str(method).lower()
    require_choice("method", name, [*_MAPPINGS, "var"])
    if name in ("default", "ror") and ring.points > 53:
        raise OptionError(
            f"P={P} overflows the float64 codes of {name!r}: use at most 53, or method 'uniform'"
        )
    inner = (slice(ring.reach, -ring.reach),) * 2
    padded = np.zeros([side + 2 * ring.reach for side in pixels.shape], pixels.dtype)
    padded[inner] = pixels
    if name == "var":
        if np.asarray(image).dtype == np.bool_:
            padded //= 255
        return inner_variance(padded.astype(np.float64), ring)[inner].copy()
    mapper = make_mapper(ring.points, _MAPPINGS[name], None)
    return inner_labels(padded, ring, mapper)[inner].astype(np.float64)


def hog(
    image: ArrayLike,
    orientations: int = 9,
    pixels_per_cell: tuple[int, int] = (8, 8),
    cells_per_block: tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    visualize: bool = False,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    *,
    channel_axis: int | None = None,
) -> Array | tuple[Array, Array]:
    """`skimage.feature.hog`, with its arguments, shapes and types, and its values to 1e-4.

    Args:
        image: (height, width), or with a third axis that `channel_axis` names. Values are taken as they are.
        orientations: How many bins lie over 180°, at most 360.
        pixels_per_cell: A cell's (rows, columns) of pixels.
        cells_per_block: A block's (rows, columns) of cells.
        block_norm: "L1", "L1-sqrt", "L2" or "L2-Hys".
        visualize: Also return a drawing of each cell's histogram.
        transform_sqrt: Take the square root of the pixels first.
        feature_vector: Flatten the features.
        channel_axis: The axis of channels, of which each pixel takes the strongest; None for a grey image.

    Returns:
        The features: a vector, or (block rows, block columns, cell rows, cell columns, orientations) without
        `feature_vector`. With `visualize`, a pair of them and a (height, width) drawing. Both are float32 for
        float16 or float32 input, and otherwise float64.

    Raises:
        PictureError: Where scikit-image would return NaN: for NaN pixels, or the square root of negative
            ones.

    Examples:
        >>> hog(np.eye(32), feature_vector=False).shape
        (2, 2, 3, 3, 9)
    """
    require_choice("block_norm", block_norm, _NORMS)
    bins = require_whole("orientations", orientations, 1, MOST_BINS)
    cell, block = _pair("pixels_per_cell", pixels_per_cell), _pair("cells_per_block", cells_per_block)
    gamma = checked_switch("transform_sqrt", transform_sqrt)
    flat = checked_switch("feature_vector", feature_vector)
    pixels = _channels_last(image, channel_axis)
    rows, columns = sliding_cells(pixels.shape[:2], (cell[0] * block[0], cell[1] * block[1]), cell).shape
    require_hog_memory(rows * columns * block[0] * block[1] * bins)

    stack, unit = unscaled_stack(pixels, gamma)
    dtype = np.float32 if stack.dtype == np.float32 else np.float64
    cells = cell_histograms(stack, bins=bins, cell=cell, signed=False, gamma=gamma)
    blocks = grouped_blocks(cells, block)
    normalize_as_skimage(blocks.reshape(rows * columns, -1), _NORMS[block_norm], unit)
    features = (blocks.reshape(-1) if flat else blocks[0]).astype(dtype, copy=False)
    if checked_switch("visualize", visualize):
        return features, (_draw_strokes(cells[0], cell, pixels.shape[:2]) / unit).astype(dtype, copy=False)
    return features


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


def _pair(option: str, value: tuple[int, int]) -> tuple[int, int]:
    if len(as_list(value)) != 2:
        raise OptionError(f"{option}={value!r} is not a pair: give (rows, columns)")
    return checked_sides(option, value)


def _channels_last(image: ArrayLike, channel_axis: int | None) -> Array:
    """The checked picture as (height, width, channels). Every channel counts, however many there are."""
    pixels = np.atleast_2d(as_array(image, "image"))
    if pixels.ndim != (2 if channel_axis is None else 3):
        raise PictureError(
            f"the image has shape {pixels.shape} and channel_axis={channel_axis}: "
            "pass two spatial dimensions, and name any third in channel_axis"
        )
    if channel_axis is not None:
        pixels = np.moveaxis(pixels, require_whole("channel_axis", channel_axis, -3, 2), -1)
    if pixels.dtype == np.bool_:
        pixels = pixels.astype(np.uint8)  # To scikit-image, true is 1 and not white.
    height, width, channels = np.atleast_3d(pixels).shape
    return checked_image(pixels.reshape(height, width * channels)).reshape(height, width, channels)


def _draw_strokes(cells: Floats, cell: tuple[int, int], shape: tuple[int, int]) -> Array:
    """scikit-image's strokes. Cells whose strokes have the same shape are drawn together."""
    from skimage.draw import line

    rows, columns, bins = cells.shape
    drawing = np.zeros(shape)
    radius = min(cell) // 2 - 1
    center_rows = np.arange(rows) * cell[0] + cell[0] // 2
    center_columns = np.arange(columns) * cell[1] + cell[1] // 2
    for number in range(bins):
        angle = np.pi * (number + 0.5) / bins
        for down, in_rows in _stroke_ends(center_rows, -radius * np.cos(angle)):
            for across, in_columns in _stroke_ends(center_columns, radius * np.sin(angle)):
                votes = cells[..., number][np.ix_(in_rows, in_columns)]
                stroke = line(down[0], across[0], down[1], across[1])  # type: ignore[no-untyped-call, unused-ignore]
                for y, x in zip(*stroke, strict=True):
                    drawing[np.ix_(center_rows[in_rows] + y, center_columns[in_columns] + x)] += votes
    return drawing


def _stroke_ends(centers: Array, reach: float) -> list[tuple[Array, Array]]:
    """Each pair of offsets that truncating `centers ± reach` gives, with the centres that give it."""
    offsets = np.column_stack([centers + reach, centers - reach]).astype(int) - centers[:, None]
    return [(pair, (offsets == pair).all(axis=1)) for pair in np.unique(offsets, axis=0)]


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

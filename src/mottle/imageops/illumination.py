"""Illumination normalisation: histogram equalisation, CLAHE, contrast stretching, and Tan and Triggs' method.

Each comes as a plain function of a user's image, and as a step on grey stacks that keeps their type and scale.
All but CLAHE, whose regions are shares of the picture, can also be fitted beforehand so that tiles agree exactly.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._numba.jit import summing_kernel
from mottle.imageops.blur import blur_reach, blurred
from mottle.imageops.checks import unit_stack
from mottle.imageops.color import as_bytes, as_dtype_of, as_floats

LightStep: TypeAlias = Callable[[Array], Array]
_Sample: TypeAlias = Sequence[tuple[Array, Mask]]

_FLOAT_LEVELS = 65535
_CLIP_LIMIT, _MOST_TILES, _LEAST_TILE_SIDE = 2.0, 8, 16  # CLAHE
_MEAN, _DEVIATION = 0.5, 1 / 6  # Stretching

# Tan and Triggs
_GAMMA, _INNER_SIGMA, _OUTER_SIGMA, _ALPHA, _TAU = 0.2, 1, 2, 0.1, 10
_TAN_TRIGGS_REACH = blur_reach(_OUTER_SIGMA)
_GAMMA_TABLE = ((np.arange(256) / 255) ** _GAMMA).astype(np.float32)
_MANTISSA_POWER = np.polynomial.Chebyshev.interpolate(lambda x: (1 + x) ** _ALPHA, 7, (0, 1))
_MANTISSA_TERMS = tuple(_MANTISSA_POWER.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))
_EXPONENT_FACTORS = tuple(np.float32(2 ** (_ALPHA * 2**bit)) for bit in range(8))
"""With the mantissa's polynomial, these raise a float32 to alpha in a loop that vectorises, as pow does not."""


def equalize(image: ArrayLike, *, value_range: Range | None = None) -> Array:
    """Histogram equalisation: each pixel becomes its rank, spread from black to white.

    8-bit images get OpenCV's values, and deeper ones are ranked in 65,536 levels. A flat image is kept.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        Grey of shape (height, width): uint8 for 8-bit input, and otherwise float32 from 0 to 1.

    Examples:
        >>> equalize([[7, 8, 9, 10]]).tolist()
        [[0, 85, 170, 255]]
    """
    return np.asarray(equalized(unit_stack(image, color=False, value_range=value_range))[0])


def equalize_locally(image: ArrayLike, *, value_range: Range | None = None) -> Array:
    """Contrast-limited adaptive histogram equalisation (CLAHE).

    It works in 256 levels with a clip limit of 2, on 8×8 tiles, or fewer if they would be under 16 pixels.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        Grey of shape (height, width): uint8 for 8-bit input, and otherwise float32 from 0 to 1.

    Examples:
        >>> equalize_locally(np.eye(32)).dtype.name
        'float32'
    """
    return np.asarray(locally_equalized(unit_stack(image, color=False, value_range=value_range))[0])


def stretch(image: ArrayLike, *, value_range: Range | None = None) -> Array:
    """Contrast stretching: 1/2 + (pixel - mean) / (6 × standard deviation) of white, clipped.

    A flat image becomes mid grey.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        Grey of shape (height, width): uint8 for 8-bit input, and otherwise float32 from 0 to 1.

    Examples:
        >>> stretch([[7, 9]]).tolist()
        [[85, 170]]
    """
    return np.asarray(stretched(unit_stack(image, color=False, value_range=value_range))[0])


def normalize_light(image: ArrayLike, *, value_range: Range | None = None) -> Array:
    """Illumination normalisation by Tan and Triggs' (2010) method, which removes shading.

    It applies a gamma of 0.2, a difference of Gaussians with σ = 1 and 2, two stages of contrast equalisation
    with α = 0.1 and τ = 10, and τ tanh(x/τ). The range -τ..τ is spread from black to white.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        Grey of shape (height, width): uint8 for 8-bit input, and otherwise float32 from 0 to 1.

    Examples:
        >>> normalize_light([[40, 40]]).tolist()
        [[128, 128]]
    """
    return np.asarray(tan_triggs(unit_stack(image, color=False, value_range=value_range))[0])


def equalized(stack: Array) -> Array:
    """Histogram equalisation of each picture. Floats are ranked in 65,536 levels; flat pictures are kept.

    >>> equalized(np.array([[[7, 8, 9, 10]]], np.uint8)).tolist()
    [[[0, 85, 170, 255]]]
    """
    out = np.empty(stack.shape, stack.dtype)
    for picture, result in zip(stack, out, strict=True):
        result[...] = cv2.equalizeHist(picture) if stack.dtype == np.uint8 else _equalize_floats(picture)
    return out


def _integer_levels(stack: Array) -> Array:
    """The whole numbers by which pixels are ranked."""
    return stack if stack.dtype == np.uint8 else np.rint(stack * _FLOAT_LEVELS).astype(np.uint16)


def _equalize_floats(picture: Floats) -> Floats:
    levels = _integer_levels(picture)
    levels -= levels.min()
    above_darkest = np.bincount(levels.ravel()).cumsum()
    above_darkest -= above_darkest[0]
    if above_darkest[-1] == 0:
        return picture
    return np.asarray((above_darkest / above_darkest[-1]).astype(np.float32)[levels])


def locally_equalized(stack: Array) -> Array:
    """CLAHE in 256 levels with a clip limit of 2, on 8×8 tiles, or fewer if they would be under 16 pixels."""
    down, across = (min(_MOST_TILES, max(1, side // _LEAST_TILE_SIDE)) for side in stack.shape[1:])
    equalizer = cv2.createCLAHE(_CLIP_LIMIT, (across, down))
    out = np.empty(stack.shape, np.uint8)
    for picture, result in zip(as_bytes(stack), out, strict=True):
        equalizer.apply(picture, result)
    return out if stack.dtype == np.uint8 else as_floats(out)


def stretched(stack: Array) -> Array:
    """Each picture with its mean at mid grey, and black and white three standard deviations away.

    >>> stretched(np.array([[[7, 9]]], np.uint8)).tolist()
    [[[85, 170]]]
    """
    values = stack.astype(np.float32)
    values -= stack.mean(axis=(1, 2), keepdims=True, dtype=np.float64).astype(np.float32)
    return _scale_about_gray(stack, values, np.sqrt(_nonzero_means(np.square(values))))


def _scale_about_gray(stack: Array, values: Floats, deviation: Floats | np.float32) -> Array:
    """The last step of `stretched`. `values` is the stack less its mean, and is overwritten."""
    values *= _DEVIATION / deviation
    values += _MEAN
    return as_dtype_of(stack, np.clip(values, 0, 1, out=values))


def tan_triggs(stack: Array) -> Array:
    """Tan and Triggs' (2010) normalisation with the paper's defaults, its range -τ..τ spread from black to white.

    >>> tan_triggs(np.full((1, 2, 2), 40, np.uint8)).tolist()
    [[[128, 128], [128, 128]]]
    """
    detail, outer = _gamma_and_blurs(stack)
    rows = detail.reshape(len(stack), -1)
    _equalize_contrast(rows, rows.view(np.int32), outer.reshape(rows.shape))
    return _compress_tanh(stack, detail)


def _gamma_and_blurs(stack: Array) -> tuple[Floats, Floats]:
    """The first step of `tan_triggs`: the gamma-corrected stack under each Gaussian. Their difference is its detail."""
    if stack.dtype == np.uint8:
        values = cv2.LUT(stack.reshape(-1, stack.shape[2]), _GAMMA_TABLE).reshape(stack.shape)
    else:
        values = stack**_GAMMA
    return blurred(values, _INNER_SIGMA), blurred(values, _OUTER_SIGMA)


def _contrast_gain(detail: Floats) -> float:
    """The factor by which `tan_triggs` multiplies one picture's detail."""
    row = detail.reshape(1, -1).copy()
    return _equalize_contrast(row, row.view(np.int32), np.zeros_like(row))


def _compress_tanh(stack: Array, detail: Floats) -> Array:
    """The last step of `tan_triggs`: scaled detail, which is overwritten, in the stack's type and on its scale."""
    np.tanh(detail, out=detail)
    if stack.dtype == np.uint8:
        return cv2.convertScaleAbs(detail.reshape(len(stack), -1), alpha=127.5, beta=127.5).reshape(
            stack.shape
        )
    detail += 1
    detail /= 2
    return detail


@summing_kernel
def _equalize_contrast(inner: Array, inner_bits: Array, outer: Array) -> float:
    """Turn each row of `inner` into its scaled difference from `outer`, which is overwritten.

    Returns the last row's gain.
    """
    gain = np.float32(1)
    for picture in range(len(inner)):
        detail, bits, powers = inner[picture], inner_bits[picture], outer[picture]
        for at in range(len(detail)):
            detail[at] -= powers[at]
        # Both stages divide by a power mean, so one power of the pixels serves them both.
        total = 0.0
        for at in range(len(detail)):
            fraction = np.float32(np.int32(bits[at] & 0x7FFFFF)) * np.float32(2.0**-23)
            power = np.float32(0)
            for term in range(8):
                power = power * fraction + _MANTISSA_TERMS[term]
            for bit in range(8):
                power *= _EXPONENT_FACTORS[bit] if np.int32(bits[at] & (1 << (23 + bit))) else np.float32(1)
            powers[at] = power * np.float32(2 ** (-127 * _ALPHA) if np.int32(bits[at] & 0x7F800000) else 0)
        for at in range(len(detail)):
            total += powers[at]
        if total == 0:
            continue
        ceiling, total = np.float32(_TAU**_ALPHA * total / len(detail)), 0.0
        for at in range(len(detail)):
            total += np.float64(powers[at] if powers[at] < ceiling else ceiling)
        # A few specks on a flat ground can ask for more gain than float32 holds.
        gain = np.float32(min((total / len(detail)) ** (-1 / _ALPHA) / _TAU, 1e30))
        for at in range(len(detail)):
            detail[at] *= gain
    return float(gain)


def _nonzero_means(values: Floats) -> Floats:
    """Each picture's mean, or 1 where that is zero, shaped to divide the stack."""
    means = values.reshape(len(values), -1).mean(axis=1)
    return np.where(means > 0, means, np.float32(1))[:, None, None]


class _LightFitter(NamedTuple):
    """A step whose statistics of the whole picture are measured beforehand, and how far it looks beyond a pixel.

    `fit` takes pieces of one grey picture, each with a mask of the pixels to measure, and returns a step for
    any stack cut from that picture. Given the whole picture, that step equals the unfitted one, to rounding.
    """

    fit: Callable[[_Sample], LightStep]
    reach: int = 0


def _fit_equalize(sample: _Sample) -> LightStep:
    values = _sampled_pixels(sample)
    levels = _integer_levels(values)
    table = np.zeros(np.iinfo(levels.dtype).max + 1, values.dtype)
    table[levels] = equalized(values)
    # A level that the sample lacks ranks with the next darker one.
    return partial(_apply_table, np.maximum.accumulate(table))


def _apply_table(table: Array, stack: Array) -> Array:
    return np.asarray(table[_integer_levels(stack)])


def _fit_stretch(sample: _Sample) -> LightStep:
    values = _sampled_pixels(sample)
    return partial(
        _apply_stretch, float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1
    )


def _apply_stretch(mean: float, deviation: float, stack: Array) -> Array:
    return _scale_about_gray(stack, stack.astype(np.float32) - np.float32(mean), np.float32(deviation))


def _fit_tan_triggs(sample: _Sample) -> LightStep:
    details = [(np.subtract(*_gamma_and_blurs(pixels[None]))[0], mask) for pixels, mask in sample]
    return partial(_apply_tan_triggs, _contrast_gain(_sampled_pixels(details)))


def _apply_tan_triggs(gain: float, stack: Array) -> Array:
    return _compress_tanh(stack, np.subtract(*_gamma_and_blurs(stack)) * np.float32(gain))


def _sampled_pixels(sample: _Sample) -> Array:
    """The chosen pixels, as a stack of one picture of one row."""
    return np.concatenate([pixels[mask] for pixels, mask in sample])[None, None]


LIGHT_FITTERS = {
    "equalize": _LightFitter(_fit_equalize),
    "stretch": _LightFitter(_fit_stretch),
    "tan-triggs": _LightFitter(_fit_tan_triggs, _TAN_TRIGGS_REACH),
}

"""HOG as a plain function."""

from numpy.typing import ArrayLike

from mottle._core.arrays import Floats, Range
from mottle.descriptors.hog.descriptor import HOG, Style
from mottle.descriptors.hog.norms import Norm
from mottle.descriptors.hog.plain import unscaled_stack
from mottle.imageops.checks import checked_image, unit_stack


def hog(
    image: ArrayLike,
    *,
    bins: int = 9,
    cell: int = 8,
    block: int | None = None,
    stride: int | None = None,
    signed: bool = False,
    gamma: bool = False,
    norm: Norm = "l2-hys",
    style: Style = "opencv",
    value_range: Range | None = None,
) -> Floats:
    """Histograms of oriented gradients over the whole picture, as one float32 vector.

    Args:
        image: Grey, or colour, in which each pixel takes its strongest channel.
        bins: Orientations, over 180°, or over 360° if ``signed``.
        cell: Pixels along the side of the square that one histogram covers.
        block: Pixels along the side of a square of cells that is normalised together. Two cells if None.
        stride: Pixels from one block to the next. One cell if None.
        signed: Whether dark-to-light differs from light-to-dark.
        gamma: Whether to take the square root of the pixels first.
        norm: ``l2-hys``, ``l2``, ``l1``, ``l1-sqrt`` or ``none``.
        style: Whose voting and order to follow: ``opencv`` or ``skimage``.
        value_range: Black and white. Without it, the ``opencv`` style goes by the image's type, and the
            ``skimage`` style takes the values as they are.

    A ramp down the picture has all its gradients at 90°, the centre of the middle bin:

    >>> import numpy as np
    >>> ramp = np.repeat(np.arange(0, 256, 8, dtype=np.uint8)[:, None], 32, axis=1)
    >>> hog(ramp).shape
    (324,)
    >>> [round(value, 2) for value in hog(ramp)[:9].tolist()]
    [0.0, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.0]
    """
    descriptor = HOG.of(bins, cell, block, stride, signed, gamma, norm, style)
    if descriptor.style == "skimage" and value_range is None:
        return descriptor.describe(*unscaled_stack(checked_image(image), descriptor.gamma)).ravel()
    return descriptor.describe(unit_stack(image, colour=None, value_range=value_range)).ravel()

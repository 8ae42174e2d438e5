"""scikit-image's ``local_binary_pattern``."""

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_choice
from mottle._core.arrays import Floats
from mottle.descriptors.lbp.basic import inner_labels
from mottle.descriptors.lbp.mappings import Mapping, make_labelling
from mottle.descriptors.lbp.ring import make_ring
from mottle.descriptors.lbp.variance import inner_variance
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_image

_MAPPINGS: dict[str, Mapping] = {"default": "raw", "ror": "ri", "uniform": "riu2", "nri_uniform": "u2"}


def local_binary_pattern(image: ArrayLike, P: float, R: float, method: str = "default") -> Floats:
    """`skimage.feature.local_binary_pattern`: its arguments, labels, float64 result and zeros past the border.

    It differs only where scikit-image is wrong: ties are decided exactly, "var" of a flat patch is 0 and
    not NaN, and codes too long for float64 are refused.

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
    return inner_labels(padded, ring, make_labelling(ring.points, _MAPPINGS[name], None))[inner].astype(
        np.float64
    )

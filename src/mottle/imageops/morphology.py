"""Operations on masks, in square windows."""

import cv2
import numpy as np

from mottle._core.arrays import Mask


def dilated(mask: Mask, radius: int) -> Mask:
    """True within ``radius`` rows and columns of a true value.

    >>> dilated(np.array([[False, False, False, True]]), 1).tolist()
    [[False, False, True, True]]
    """
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool))


def majority(mask: Mask, radius: int) -> Mask:
    """The commoner value in each window, for a ``radius`` of up to 7. The border is repeated.

    >>> majority(np.array([[False, False, True, False, False, True, True]]), 1).tolist()
    [[False, False, False, False, False, True, True]]
    """
    side = 2 * radius + 1
    counts = cv2.boxFilter(
        mask.view(np.uint8), -1, (side, side), normalize=False, borderType=cv2.BORDER_REPLICATE
    )
    return np.asarray(counts > side**2 // 2)

"""Contours of a label picture's regions, along the pixels' edges (crack following).

A region is pixels of one label that are joined by their sides. Its rings are walked with the region on the
right. Where two of its pixels meet only at a corner, the walk crosses from one to the other:

    # # #       The outline and the hole then touch at a point, which a valid polygon allows.
    # . #       Keeping to one pixel would give a single ring that touches itself, which it forbids.
    # # .

OpenCV's contours run through the pixels' centres and scikit-image's cut corners, so neither covers a picture exactly.
"""

import numpy as np

from mottle._core.arrays import Array, Integers
from mottle._numba.jit import kernel


class Contours:
    """The closed rings around every region of a 2-D label picture, in which 0 is background.

    Rings are numbered in the reading order of their first corners, so a region's outline comes before its holes.

    Attributes:
        labels: Each ring's label.
        regions: The number of each ring's region.

    >>> contours = Contours(np.array([[0, 7, 7]]))
    >>> contours.labels.tolist(), [each.tolist() for each in contours.corners(np.array([0]))]
    ([7], [[0, 0, 1, 1, 0], [1, 3, 3, 1, 1], [5]])
    """

    def __init__(self, labels: Array) -> None:
        from skimage.measure import label as number_regions

        regions = np.pad(number_regions(labels, background=0, connectivity=1).astype(np.int32), 1)
        self._width = regions.shape[1]
        # At worst each pixel is a ring: four corners, and the first again. Untouched pages cost nothing.
        self._corners = np.empty(5 * labels.size, np.int32)
        starts = np.zeros(labels.size + 1, np.int32)
        count = _trace(regions.ravel(), self._width, np.zeros(regions.size, np.bool_), self._corners, starts)
        self._starts = starts[: count + 1]
        first_pixels = self._corners[starts[:count]]
        self.regions: Integers = regions.ravel()[first_pixels]
        self.labels: Array = np.pad(labels, 1).ravel()[first_pixels]

    def corners(self, rings: Integers) -> tuple[Integers, Integers, Integers]:
        """The y and x of some rings' corners, one ring after another, and the index at which each ring stops."""
        lengths = self._starts[rings + 1] - self._starts[rings]
        stops = np.cumsum(lengths)
        corners = self._corners[np.arange(stops[-1]) + np.repeat(self._starts[rings + 1] - stops, lengths)]
        rows, columns = np.divmod(corners, self._width)
        return rows - 1, columns - 1, stops


@kernel
def _trace(regions: Array, width: int, walked: Array, corners: Array, starts: Array) -> int:
    """Fill in the closed rings of flattened regions with a border of zeros, and count them.

    A corner is the index of the pixel to its lower right. ``walked`` marks pixels whose top edge is in a ring.
    """
    steps = (1, width, -1, -width)  # East, south, west, north.
    ahead_right = (0, -1, -width - 1, -width)  # From a corner. Ahead and left is the entry before.
    rings = count = 0
    for start in range(width, len(regions) - width):
        region = regions[start]
        if region == 0 or regions[start - width] == region or walked[start]:
            continue
        corners[count] = start
        count += 1
        corner, heading = start, 0
        while True:
            if heading == 0:
                walked[corner] = True
            corner += steps[heading]
            turned = heading
            if regions[corner + ahead_right[(heading + 3) % 4]] == region:
                turned = (heading + 3) % 4
            elif regions[corner + ahead_right[heading]] != region:
                turned = (heading + 1) % 4
            if turned != heading:
                corners[count] = corner
                count += 1
            heading = turned
            if corner == start:
                break
        rings += 1
        starts[rings] = count
    return rings

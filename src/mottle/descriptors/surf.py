"""SURF as a descriptor that specs can name, and as a plain function."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import Sides
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._core.geometry import Size
from mottle._numba.jit import summing_kernel
from mottle.descriptors.keypoints import CELLS, DenseDescriptor, Positions, draw_rays
from mottle.descriptors.surf_wavelets import half_side, profile, sum_oriented, upright_maps
from mottle.descriptors.window_sums import sum_cells, tiles

_SPLIT_NAMES = [
    "dx_up",
    "absdx_up",
    "dx_down",
    "absdx_down",
    "dy_left",
    "absdy_left",
    "dy_right",
    "absdy_right",
]


@dataclass(frozen=True)
class SURF(DenseDescriptor):
    """Dense SURF: sums of Haar wavelets in 4×4 cells round each point of a grid.

    >>> SURF().length(None), SURF(values=64).names(None)[:2]
    (4608, ['r0c0_cell0_dx', 'r0c0_cell0_absdx'])
    """

    name: ClassVar[str] = "surf"
    usual_steps: ClassVar[str] = "size=32"

    grid: Size = Size(6, 6)  # noqa: RUF009
    window: int = 20
    values: Literal[64, 128] = 128
    oriented: bool = False

    @property
    def cell_names(self) -> list[str]:
        return ["dx", "absdx", "dy", "absdy"] if self.values == 64 else _SPLIT_NAMES

    def fill(self, stack: Array, rows: Positions, columns: Positions, values: Floats) -> None:
        sums = values if self.values == 128 else np.empty((*values.shape[:3], 128), np.float32)
        if self.oriented:
            for tile in tiles(stack, rows, columns, 3 * self.window // 4, half_side(self.window, 2)):
                sum_oriented(tile, self.window, sums)
        else:
            half = half_side(self.window)
            for tile in tiles(stack, rows, columns, self.window // 2, half):
                sum_cells(upright_maps(tile, half), tile, profile, self.window, sums)
        if self.values == 64:
            # A sum and its magnitude's sum travel as one complex number, which spares NumPy a loop of two.
            pairs = sums.reshape(-1).view(np.complex64)
            np.add(pairs[::2], pairs[1::2], out=values.reshape(-1).view(np.complex64))
        _to_unit_length(values.reshape(-1, values.shape[-1]))

    def picture(self, image: Array) -> Array:
        rows, columns = self.positions(image.shape)
        cells = (
            self.describe(image[None]).reshape(len(rows), len(columns), CELLS, CELLS, 2, -1, 2).sum(axis=5)
        )
        signed, magnitude = cells[..., 0], cells[..., 1]
        arms = [(signed + sign * magnitude)[..., None] * np.eye(2, dtype=np.float32) for sign in (1, -1)]
        return draw_rays(image, rows, columns, np.concatenate(arms, axis=-2))


def surf(
    image: ArrayLike,
    grid: Sides = SURF.grid.width,
    step: int | None = None,
    window: int = SURF.window,
    *,
    values: Literal[64, 128] = 128,
    oriented: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> tuple[Integers, Floats]:
    """SURF descriptors at a lattice of points, after Bay, Ess, Tuytelaars and Van Gool (2008).

    A window holds 20×20 Haar wavelets under a Gaussian. Each of its 4×4 cells sums dx, |dx|, dy and |dy|,
    and the whole has unit length. A flat window gives zeros. Wavelets centred outside the image add nothing.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        grid: Points down and across: one number, or (rows, columns).
        step: Put a point every so many pixels, in place of the grid.
        window: The side of the 4×4 cells together, in pixels: 20 times the paper's scale.
        values: 64, or 128 to split the sums of dx by the sign of dy, and those of dy by the sign of dx.
        oriented: Turn each window to its dominant gradient.
        mask: (height, width); only points where it is true are kept.
        value_range: Black and white, if the image's type does not imply them.

    Returns:
        Points as (n, 2) rows and columns in reading order, and values as (n, ``values``) float32.

    >>> points, values = surf(np.tile(np.arange(32), (32, 1)), values=64)
    >>> values.shape, points[7].tolist(), (values[7, 20:24] > 0).tolist()
    ((36, 64), [8, 8], [True, True, False, False])
    """
    descriptor = SURF.of(grid, step, window, values, oriented)
    return descriptor.at_points(image, mask, value_range)


@summing_kernel
def _to_unit_length(values: Floats) -> None:
    for point in range(len(values)):
        squares = np.float32(0)
        for index in range(values.shape[1]):
            squares += values[point, index] * values[point, index]
        gain = np.float32(1) / np.sqrt(squares) if squares > 0 else np.float32(0)
        for index in range(values.shape[1]):
            values[point, index] *= gain

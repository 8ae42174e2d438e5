"""The steps round a block's descriptor, in their order: `Resize`, `Preprocess`, `Pooling` and `Postprocess`.

Each is a frozen dataclass whose fields are options in a spec.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box, Size
from mottle._core.limits import FEATURE_LENGTH, PICTURE_PIXELS, WORKING_SIDE
from mottle.descriptors.base import Descriptor
from mottle.descriptors.pooling import Cells, chosen_cells, grid_cells, require_one_layout
from mottle.errors import OptionError, PictureError
from mottle.imageops import illumination
from mottle.imageops.blur import LARGEST_SIGMA, blur_reach, blurred
from mottle.imageops.color import converted
from mottle.imageops.illumination import LightStep
from mottle.imageops.resize import resized_stack
from mottle.learning.codebooks import BagOfWords, FisherVector
from mottle.learning.transforms import MergedBins, Projection, Scaling, SquareRoot, Transformer

_LONGEST_CROP = 65_535
"""The longest side that a JPEG can have."""

# A sliver would take gigabytes once enlarged. It is a picture that passes all three of these limits.
_SLIVER_ASPECT, _SLIVER_FACTOR, _SLIVER_PIXELS = 256, 6, 2**22
CHANNEL_GROUPS = {
    "rgb": ("red", "green", "blue"),
    "hsv": ("hue", "saturation", "value"),
    "lab": ("lab-l", "lab-a", "lab-b"),
}
_CHANNEL_INDEX = {
    name: (space, index) for space, names in CHANNEL_GROUPS.items() for index, name in enumerate(names)
}
_LIGHTS: dict[str, LightStep] = {
    "equalize": illumination.equalized,
    "clahe": illumination.locally_equalized,
    "stretch": illumination.stretched,
    "tan-triggs": illumination.tan_triggs,
}
_MOST_COVERED = 2**32
"""Pixels in all of a picture's cells together. GLCM and colour visit each cell afresh."""


@dataclass(frozen=True)
class Resize:
    """The options of a block that change a picture's extent, in this order."""

    crop: Box | None = None
    """Keep only this box of every picture."""

    size: Size | None = None
    """Resize to exactly this."""

    min_side: int | None = None
    """Enlarge a picture whose shorter side is less, keeping its proportions."""

    max_side: int | None = None
    """Shrink a picture whose shorter side is more, keeping its proportions."""

    def __post_init__(self) -> None:
        if self.crop and (min(self.crop) < 0 or min(self.crop[2:]) < 1):
            raise OptionError(f"crop={self.crop} is no box: give left, top, width and height in pixels")
        if self.crop and (
            max(self.crop[2:]) > _LONGEST_CROP or self.crop.width * self.crop.height > PICTURE_PIXELS
        ):
            raise OptionError(
                f"crop={self.crop} is too large: keep to {_LONGEST_CROP:,} pixels a side and {PICTURE_PIXELS:,} in all"
            )
        for side in self.size or ():
            require_between("size", side, 1, WORKING_SIDE)
        if self.max_side is not None:
            require_between("max-side", self.max_side, 1, WORKING_SIDE)
        if self.min_side is not None:
            require_between("min-side", self.min_side, 1, self.max_side or WORKING_SIDE)
        if self.size and (self.min_side or self.max_side):
            raise OptionError("size fixes both sides: leave out min-side and max-side, or set them to none")

    @property
    def needed_side(self) -> int | None:
        """The shorter side beyond which more pixels are of no use; None if every pixel is used."""
        return None if self.crop else max(self.size) if self.size else self.max_side

    @property
    def fixed_shape(self) -> tuple[int, int] | None:
        """The height and width that every picture gets, if there is one."""
        if self.crop:
            return self._shape_for((self.crop.height, self.crop.width))
        return self.size.shape if self.size else None

    def apply(self, stack: Array) -> Array:
        """The stack, cropped and resized."""
        if self.crop:
            left, top, width, height = self.crop
            if top + height > stack.shape[1] or left + width > stack.shape[2]:
                raise PictureError(
                    f"crop={self.crop} leaves this picture of {stack.shape[2]}×{stack.shape[1]}"
                )
            stack = np.ascontiguousarray(stack[:, top : top + height, left : left + width])
        return resized_stack(stack, self._shape_for((stack.shape[1], stack.shape[2])))

    def _shape_for(self, shape: tuple[int, int]) -> tuple[int, int]:
        if self.size:
            return self.size.shape
        short = min(shape)
        factor = min(max(short, self.min_side or short), self.max_side or short + WORKING_SIDE) / short
        height, width = round(shape[0] * factor), round(shape[1] * factor)
        is_sliver = max(shape) > _SLIVER_ASPECT * short and factor > _SLIVER_FACTOR
        if height * width > (_SLIVER_PIXELS if is_sliver else PICTURE_PIXELS):
            raise PictureError(
                f"too thin to enlarge: it is {shape[1]}×{shape[0]} pixels; cut it into shorter pieces"
            )
        return height, width


@dataclass(frozen=True)
class Preprocess:
    """The options of a block that change a resized picture's values, in this order."""

    channel: Literal[
        "gray", "color", "red", "green", "blue", "hue", "saturation", "value", "lab-l", "lab-a", "lab-b"
    ] = "gray"
    light: Literal["equalize", "clahe", "stretch", "tan-triggs"] | None = None
    blur: float = 0.0
    """A Gaussian's standard deviation in pixels."""

    def __post_init__(self) -> None:
        require_between("blur", self.blur, 0, LARGEST_SIGMA)

    @property
    def reach(self) -> int:
        return blur_reach(self.blur)

    def apply(
        self, stack: Array, shared: dict[object, Array], fitted_light: Sequence[LightStep] | None = None
    ) -> Array:
        """The stack that a descriptor reads.

        `shared` keeps the steps' results for other blocks that start from the same stack. `fitted_light` has a step
        for each channel, measured beforehand, to use in place of measuring the light on this stack.
        """

        def cached(key: object, step: "Callable[[], Array]") -> Array:
            if key not in shared:
                shared[key] = step()
            return shared[key]

        def channel() -> Array:
            if self.channel not in _CHANNEL_INDEX:
                return stack
            space, index = _CHANNEL_INDEX[self.channel]
            return np.ascontiguousarray(cached(space, lambda: converted(stack, space))[..., index])  # type: ignore[arg-type, unused-ignore]

        def light() -> Array:
            if self.light is None:
                return chosen
            # The planes of one picture's bands.
            if fitted_light and chosen.ndim == 3 and len(fitted_light) > 1:
                return np.concatenate(
                    [step(plane[None]) for step, plane in zip(fitted_light, chosen, strict=True)]
                )
            return _each_channel(fitted_light or [_LIGHTS[self.light]] * 3, chosen)

        chosen = cached(self.channel, channel)
        lit = cached((self.channel, self.light), light)
        return cached(self, lambda: blurred(lit, self.blur))


def _each_channel(steps: Sequence[LightStep], stack: Array) -> Array:
    if stack.ndim == 3:
        return steps[0](stack)
    return np.stack([step(np.ascontiguousarray(stack[..., index])) for index, step in enumerate(steps)], -1)


@dataclass(frozen=True)
class Pooling:
    """The options of a block that say over which regions its map is pooled. The default is the whole picture."""

    grid: Size | None = None
    """Columns and rows of equal cells."""

    cell: Size | None = None
    """The size in pixels of sliding cells."""

    stride: Size | None = None
    """Pixels from one sliding cell to the next; by default the cell's size."""

    def __post_init__(self) -> None:
        for name in ("grid", "cell", "stride"):
            for side in getattr(self, name) or ():
                require_between(name, side, 1, WORKING_SIDE)
        require_one_layout(self.grid, self.cell, self.stride)

    def cells(self, shape: tuple[int, int], reach: int) -> Cells:
        """The cells of a picture. A grid divides only the part that is `reach` or more from the border."""
        return chosen_cells(shape, self.grid, self.cell, self.stride, margin=reach)

    def layout(self, shape: tuple[int, int] | None, reach: int) -> tuple[int, int] | None:
        """Rows and columns of cells; None if that depends on a shape that is not given."""
        if not shape:
            return None if self.cell else self.grid.shape if self.grid else (1, 1)
        rows, columns = self.cells(shape, reach).shape
        if self.cell and rows * columns * self.cell.width * self.cell.height > _MOST_COVERED:
            raise OptionError(
                f"{rows * columns:,} cells of cell={self.cell} cover more than {_MOST_COVERED:,} pixels a picture: "
                "use a longer stride or a smaller size"
            )
        if self.cell:
            grid_cells(shape, (1, 1), reach)  # Refuses a picture in which no pixel would count.
        return rows, columns


@dataclass(frozen=True)
class Postprocess:
    """The options of a block that act on its values, in this order."""

    pool: Literal["bow", "fisher"] | None = None
    """Pool local descriptors with a codebook, in place of joining them."""

    words: int = 64
    sqrt: bool = False
    """Take signed square roots, which turns Euclidean distance between histograms into Hellinger's."""

    standardize: bool = False
    """Give each value zero mean and unit variance over the training pictures."""

    pca: int | None = None
    """Keep this many principal components."""

    weight: float | None = None
    """Scale the block so that its variances add up to this, however many values it has."""

    def __post_init__(self) -> None:
        require_between("words", self.words, 1, 4096)
        if self.pca is not None:
            require_between("pca", self.pca, 1, 4096)
        if self.weight is not None:
            require_between("weight", self.weight, 1e-6, 1e6)

    def check(self, descriptor: Descriptor) -> None:
        """Refuse options that do not suit the descriptor."""
        if not self.pool:
            if self.words != Postprocess.words:
                raise OptionError(
                    f"words={self.words} is the size of a codebook: add pool=bow or pool=fisher"
                )
        elif not descriptor.local_length:
            raise OptionError(f"pool={self.pool} needs local descriptors: use it with sift, surf or hog")
        elif 2 * self.words * descriptor.local_length > FEATURE_LENGTH:
            raise OptionError(
                f"words={self.words} of {descriptor.local_length:,} values each make too large a codebook: "
                f"use at most {FEATURE_LENGTH // (2 * descriptor.local_length)}"
            )

    def apply_stateless(self, rows: Floats, descriptor: Descriptor) -> Floats:
        """The steps that come before anything is learnt, and so run once for each picture."""
        return SquareRoot().apply(rows) if self.sqrt and not self._merges_values(descriptor) else rows

    def learns(self, descriptor: Descriptor) -> bool:
        """Whether any step must be fitted to training rows."""
        return any(self._fitters(descriptor))

    def fit(self, rows: Floats, descriptor: Descriptor) -> tuple[Transformer, ...]:
        """The remaining steps, fitted to training rows."""
        stages: list[Transformer] = []
        for fitter in self._fitters(descriptor):
            rows = stages[-1].apply(rows) if stages else rows
            stages.append(fitter(rows))
        return tuple(stages)

    def _merges_values(self, descriptor: Descriptor) -> bool:
        return bool(self.pool or descriptor.learnt_bins)

    def _fitters(self, descriptor: Descriptor) -> Iterator[Callable[[Floats], Transformer]]:
        if descriptor.learnt_bins:
            fine, bins = descriptor.learnt_bins
            yield partial(MergedBins.fit, fine=fine, bins=bins)
        if self.pool and descriptor.local_length:
            fit = BagOfWords.fit if self.pool == "bow" else FisherVector.fit
            yield partial(fit, length=descriptor.local_length, words=self.words)
        if self.sqrt and self._merges_values(descriptor):
            yield lambda _: SquareRoot()
        if self.standardize:
            yield Scaling.standardizing
        if self.pca:
            yield partial(Projection.principal, components=self.pca)
        if self.weight:
            yield partial(Scaling.weighting, variance=self.weight)

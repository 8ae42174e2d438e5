"""The base class of descriptors that users write."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.threads import cached_property
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.pooling import Cells
from mottle.errors import DataError, PictureError
from mottle.imageops.color import as_bytes, as_floats


@dataclass(frozen=True)
class CustomDescriptor(MapDescriptor):
    """A descriptor of your own, which a package can register for specs and saved models.

    Make the subclass a frozen dataclass. Its fields are its options in a spec, so each has a default and is a
    `bool`, an `int`, a `float` or a `Literal` of words, perhaps with `| None`. Override `check` to refuse values
    with `OptionError`. The first line of its docstring is its line in the help. It takes the options of every
    step, such as `size`, `grid` and `pca`, with no code of its own.

    Attributes:
        name: Its name in a spec and in the entry point: lower-case letters, digits and hyphens.
        color: Whether `compute` gets RGB. By default it gets one channel.
        dtype: What `compute` gets: `np.float32` from 0 to 1, the default, or `np.uint8`.
    """

    dtype: ClassVar[type] = np.float32

    @abstractmethod
    def names(self) -> list[str]:
        """Return a short name for each value that `compute` returns."""

    @abstractmethod
    def compute(self, image: Array) -> ArrayLike | Mapping[str, float]:
        """Describe a picture, or one cell of it. Several threads call this at once.

        With `extract(..., regions=)` it gets an object on black, in its bounding box. Give it a parameter called
        `mask` to receive the object's pixels as well, as bool of shape (height, width).

        Args:
            image: A copy of the pixels, of shape (height, width), or (height, width, 3) if `color` is set.

        Returns:
            A number for each of `names`, as an array of any shape or as a dict. A picture for which it raises
            `PictureError`, or returns NaN or infinity, is skipped.
        """

    def compute_batch(self, images: Array) -> Any:
        """Describe pictures of one size. Override this if one call for all is quicker.

        Args:
            images: Shape (n, height, width) or (n, height, width, 3).

        Returns:
            What `compute` returns, for each of the n.
        """
        return [self.compute(image) for image in images]

    @property
    def length(self) -> int:
        return len(self.names())

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        names = self.names()
        values = np.zeros((len(stack), *cells.shape, len(names)), np.float32)
        for row, column in np.ndindex(cells.shape):
            cell = slice(*cells.rows[row]), slice(*cells.columns[column])
            if mask is None or mask[cell].any():
                results = self.results(stack[:, *cell], None if mask is None else mask[cell])
                values[:, row, column] = [self._checked(result, names) for result in results]
        return values

    def visualize(self, image: Array) -> Array:
        return as_bytes(image)

    def results(self, stack: Array, mask: Mask | None = None) -> list[Any]:
        """What the user's code returns for each picture. It gets a copy, since other blocks share the stack."""
        images = as_bytes(stack.copy()) if self.dtype == np.uint8 else as_floats(stack)
        parameter = self._mask_parameter
        if parameter is None or (mask is None and parameter.default is not Parameter.empty):
            results = self.compute_batch(images)
        else:
            masks = np.broadcast_to(True if mask is None else mask, stack.shape[:3]).copy()
            results = self._compute_masked(images, masks)
        if not hasattr(results, "__len__") or len(results) != len(stack):
            raise DataError(f"{self.name} got {len(stack)} pictures at once: it must return a row for each")
        return list(results)

    def as_row(self, result: Any) -> Floats:
        """One result as a flat float32 array."""
        try:
            values = np.asarray(list(result.values()) if isinstance(result, Mapping) else result)
            if values.dtype.kind in "buif" and values.size:
                with np.errstate(over="ignore"):
                    return values.astype(np.float32).ravel()
        except ValueError:  # Parts of unequal shapes.
            pass
        raise DataError(
            f"{self.name} returned {result!r:.80}: it must return real numbers, as one array or as a dict"
        )

    @property
    def _function(self) -> Callable[..., Any]:
        """The user's code."""
        return self.compute

    @cached_property
    def _mask_parameter(self) -> Parameter | None:
        with suppress(TypeError, ValueError):  # Some built-in functions have no signature.
            return signature(self._function).parameters.get("mask")
        return None

    def _compute_masked(self, images: Array, masks: Mask) -> Any:
        return [self._function(image, mask=mask) for image, mask in zip(images, masks, strict=True)]

    def _checked(self, result: Any, names: list[str]) -> Floats:
        if isinstance(result, Mapping):
            by_name = {str(key): value for key, value in result.items()}
            if by_name.keys() != set(names):
                raise DataError(f"{self.name} returned other keys than {', '.join(names):.200}")
            result = [by_name[name] for name in names]
        row = self.as_row(result)
        if len(row) != len(names):
            raise DataError(
                f"{self.name} returned {len(row):,} values where {len(names):,} were expected: it must return as "
                "many for every picture. If they depend on its size, resize with an option such as size=128"
            )
        if not np.isfinite(row).all():
            raise PictureError(f"{self.name} returned NaN or infinity for it")
        return row

"""Names for the kinds of array that pass between packages."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Halves: TypeAlias = NDArray[np.float16 | np.float32]
"""Floats that a model file may hold at half precision."""

Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Range: TypeAlias = tuple[float, float]
"""The values of black and of white."""

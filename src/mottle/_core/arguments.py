"""Checks of the values that Python callers pass as options.

`require_*` refuses a bad value. `checked_*` also converts a good one, of whatever NumPy or Python type, to the
plain type that `mottle._core.options` would read from the text of a spec.
"""

import math
import sys
from collections.abc import Callable, Collection
from functools import lru_cache, wraps
from numbers import Real
from typing import Any, Literal, TypeAlias, TypeVar, cast, get_args, get_origin

import numpy as np

from mottle._core.arrays import Range
from mottle._core.geometry import Size
from mottle._core.limits import PICTURE_PIXELS
from mottle._core.options import without_none
from mottle.errors import OptionError, unknown_name

F = TypeVar("F", bound=Callable[..., Any])
IntOrPair: TypeAlias = int | tuple[int, int]
"""One number, or (rows, columns)."""


def is_number(value: object) -> bool:
    """Whether a value is one of Python's or NumPy's real numbers. A bool is not."""
    return isinstance(value, (int, float, Real)) and not isinstance(value, bool)


def _is_whole(value: Any) -> bool:
    """Whether a value is a whole number of any type, such as the 8.0 that `8 * radius` gives."""
    return is_number(value) and -math.inf < value < math.inf and bool(value == int(value))


def _is_finite(value: Any) -> bool:
    """Whether a value is a number that a float can hold."""
    return is_number(value) and abs(value if isinstance(value, int) else float(value)) <= sys.float_info.max


def require_choice(option: str, value: object, known: Collection[str]) -> None:
    """Refuse an option that is not one of some words."""
    if not isinstance(value, str) or value not in known:
        raise unknown_name(option, str(value), known)


def require_between(option: str, value: float, low: float, high: float) -> None:
    """Refuse an option that is not a number in `low..high`, ends included. NaN is outside."""
    if not is_number(value):
        raise OptionError(f"{option}={value!r} is not a number: use one from {low} to {high}")
    if not low <= value <= high:
        raise OptionError(f"{option}={value} is out of range: use a value from {low} to {high}")


def require_whole(option: str, value: Any, low: int, high: int) -> int:
    """An option as an int, refused unless it is a whole number in `low..high`."""
    if type(value) is int and low <= value <= high:
        return value
    if not _is_whole(value):
        raise OptionError(f"{option}={value!r} is not a whole number: use one from {low} to {high}")
    require_between(option, int(value), low, high)
    return int(value)


def checked_option(option: str, value: Any, kind: Any) -> Any:
    """A value in the type that its option declares.

    >>> checked_option("points", np.float32(8), int | None)
    8
    """
    kind, optional = without_none(kind)
    if value is None and optional:
        return None
    if kind is bool:
        return checked_switch(option, value)
    if kind is Size:
        return Size(*checked_sides(option, value)[::-1])
    if get_origin(kind) is Literal:
        words = get_args(kind)
        if np.isscalar(value) and value in words:
            return words[words.index(value)]
        raise unknown_name(option, str(value), map(str, words))
    if kind is int and not _is_whole(value):
        raise OptionError(f"{option}={value!r} is not understood: give a whole number")
    if kind is float and not _is_finite(value):
        raise OptionError(f"{option}={value!r} is not understood: give a finite number")
    return kind(value)


def checked_switch(option: str, value: object) -> bool:
    """A switch as a bool. Text is refused, since "false" would count as true."""
    if not isinstance(value, (int, np.integer, np.bool_)) or value not in (0, 1):
        raise OptionError(f"{option}={value!r} is not a switch: use True or False")
    return bool(value)


def checked_sides(option: str, size: Any, most: int = PICTURE_PIXELS) -> tuple[int, int]:
    """Rows and columns, from one number, a pair or a `Size`.

    >>> checked_sides("grid", 3), checked_sides("grid", [2, 5.0])
    ((3, 3), (2, 5))
    """
    size = size.shape if isinstance(size, Size) else size
    sides = [size] if type(size) is int else as_list(size)
    if len(sides) not in (1, 2):
        raise OptionError(f"{option}={size} is not a size: give one number, or (rows, columns)")
    return require_whole(option, sides[0], 1, most), require_whole(option, sides[-1], 1, most)


def checked_range(value_range: Any) -> Range:
    """Black and white as floats."""
    ends = as_list(value_range)
    if len(ends) != 2 or not all(map(_is_finite, ends)) or not 0 < float(ends[1]) - float(ends[0]) < np.inf:
        raise OptionError(f"the range {value_range!r} is not usable: give two finite values, black first")
    return float(ends[0]), float(ends[1])


def as_list(option: Any) -> list[Any]:
    """The values of an option that takes one or several."""
    if isinstance(option, np.ndarray):
        return list(option.ravel().tolist())
    return list(option) if isinstance(option, (list, tuple, range)) else [option]


def cache_by_options(check: F) -> F:
    """`lru_cache` for a function of positional options, which calls it uncached if one of them has no hash.

    Checking options takes longer than computing a tiny picture's features.
    """
    cached = lru_cache(maxsize=128, typed=True)(check)

    @wraps(check)
    def wrapper(*options: Any) -> Any:
        try:
            return cached(*options)
        except TypeError:  # A list or array has no hash.
            return check(*options)

    return cast(F, wrapper)

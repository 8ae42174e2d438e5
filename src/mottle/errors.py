"""The exceptions mottle raises. Each message names the file or value, the cause and the remedy."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Real
from typing import Any


class MottleError(Exception):
    """The root of every error that mottle raises on purpose."""


class OptionError(MottleError, ValueError):
    """The call is wrong, whatever the data: an unknown name, or an option out of range."""


class DataError(MottleError, ValueError):
    """The data cannot serve: a bad array or manifest, or too few pictures."""


class PictureError(DataError):
    """One picture cannot be read or used. A run over many names it and goes on."""


class ModelFileError(MottleError):
    """A stored file is damaged, foreign, or from a newer mottle."""


class OutputError(MottleError):
    """A result cannot be written, or writing it would destroy something."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> OptionError:
    """The error for a mistyped name, with the nearest valid one.

    >>> print(unknown_name("mapping", "riu", ["raw", "riu2"]))
    unknown mapping 'riu'; did you mean 'riu2'? Choose from: raw, riu2
    """
    names = list(known)
    swapped = [each for each in names if sorted(each) == sorted(name.lower())]
    hints = swapped or get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f"; did you mean {hints[0]!r}?" if hints else "."
    return OptionError(f"unknown {what} {name!r}{hint} Choose from: {', '.join(names)}")


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Stop with the command that installs an optional library, if it is missing."""
    if find_spec(module) is None:
        raise MottleError(
            f"{purpose} needs the {extra} extra: in mottle's folder, run  pip install '.[{extra}]'"
        )


def require_choice(option: str, value: object, known: Collection[str]) -> None:
    """Refuse an option that is not one of some words."""
    if not isinstance(value, str) or value not in known:
        raise unknown_name(option, str(value), known)


def is_number(value: object) -> bool:
    """Whether a value is one of Python's or NumPy's real numbers. A bool is not."""
    return isinstance(value, (int, float, Real)) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    """Whether a value is a whole number of any type, such as the 8.0 that ``8 * radius`` gives."""
    return is_number(value) and -math.inf < value < math.inf and bool(value == int(value))


def require_between(option: str, value: float, low: float, high: float) -> None:
    """Refuse an option that is not a number in ``low..high``, ends included. NaN is outside."""
    if not is_number(value):
        raise OptionError(f"{option}={value!r} is not a number: use one from {low} to {high}")
    if not low <= value <= high:
        raise OptionError(f"{option}={value} is out of range: use a value from {low} to {high}")


def require_whole(option: str, value: Any, low: int, high: int) -> int:
    """An option as an int, refused unless it is a whole number in ``low..high``."""
    if type(value) is int and low <= value <= high:
        return value
    if not is_whole(value):
        raise OptionError(f"{option}={value!r} is not a whole number: use one from {low} to {high}")
    require_between(option, int(value), low, high)
    return int(value)

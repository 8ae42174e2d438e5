"""The little language of ``name:option=value,option=value``, for features and classifiers alike.

Options are the fields of frozen dataclasses, so that each is declared once for Python, the command line
and the model file.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from itertools import product
from types import NoneType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from mottle._core.geometry import Box, Size
from mottle._core.limits import ALTERNATIVES
from mottle.errors import OptionError, unknown_name

T = TypeVar("T")
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def split_options(text: str) -> tuple[str, dict[str, str]]:
    """The name and its options. An option without a value is a switch turned on.

    >>> split_options("HOG:size=32, signed")
    ('hog', {'size': '32', 'signed': 'true'})
    """
    name, _, rest = text.lower().partition(":")
    options: dict[str, str] = {}
    for item in filter(str.strip, rest.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        key = key.replace("_", "-")
        if key in options:
            raise OptionError(f"{key} is given twice in {text!r}: give it once")
        options[key] = value if equals else "true"
    return name.strip(), options


def alternatives(text: str) -> list[str]:
    """Every combination of the values that are listed with slashes.

    >>> alternatives("svm:c=1/10,gamma=2")
    ['svm:c=1,gamma=2', 'svm:c=10,gamma=2']
    """
    pieces = re.split(r"(?<==)([^,+]*/[^,+]*)", text)
    choices = [piece.split("/") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if math.prod(map(len, choices)) > ALTERNATIVES:
        raise OptionError(f"{text!r} lists more than {ALTERNATIVES} combinations: list fewer values")
    return ["".join(combination) for combination in product(*choices)]


def _option_types(holder: type) -> dict[str, Any]:
    hints = get_type_hints(holder)
    return {field.name.replace("_", "-"): hints[field.name] for field in fields(holder)}


option_types: Callable[[type], dict[str, Any]] = cache(_option_types)
"""The type of each option of a dataclass, under its name in a spec."""


def build(holder: type[T], options: Mapping[str, str]) -> T:
    """A dataclass from the text of its options."""
    types = option_types(holder)
    values = {}
    for key, text in options.items():
        if key not in types:
            raise unknown_name("option", key, types)
        values[key.replace("-", "_")] = _parse(key, text, types[key])
    return holder(**values)


def spelled(holder: Any) -> dict[str, str]:
    """The text of every option of a dataclass: the inverse of `build`."""
    return {key: spell(getattr(holder, key.replace("-", "_"))) for key in option_types(type(holder))}


def default_options(holder: type) -> dict[str, str]:
    """The text of each option's default."""
    return {f.name.replace("_", "-"): spell(f.default) for f in fields(holder)}


def spell(value: object) -> str:
    """One value as a spec writes it."""
    # A plus sign, as in 1e+20, would start a new block.
    return str(value).lower().removesuffix(".0").replace("+", "")


def joined(name: str, options: Mapping[str, str], omit: Mapping[str, str] | None = None) -> str:
    """The inverse of `split_options`, without the options whose values are those in ``omit``."""
    items = [f"{key}={text}" for key, text in options.items() if (omit or {}).get(key) != text]
    return f"{name}:{','.join(items)}" if items else name


@cache
def without_none(kind: Any) -> tuple[Any, bool]:
    """An option's type when it is given, and whether it may be None."""
    if NoneType not in get_args(kind):
        return kind, False
    return Union[tuple(each for each in get_args(kind) if each is not NoneType)], True  # noqa: UP007


def is_option_type(kind: Any) -> bool:
    """Whether a spec can give a value of this type."""
    kind = without_none(kind)[0]
    return get_origin(kind) is Literal or kind in _READERS


def _parse(key: str, text: str, kind: Any) -> Any:
    kind, optional = without_none(kind)
    if optional and text == "none":
        return None
    if get_origin(kind) is Literal:
        words = {spell(word): word for word in get_args(kind)}
        if text not in words:
            raise unknown_name(key, text, words)
        return words[text]
    reader, wanted = _READERS[kind]
    try:
        return reader(text)
    except (KeyError, TypeError, ValueError):
        hint = ". Only train compares a list of values" if "/" in text else ""
        raise OptionError(f"{key}={text} is not understood: give {wanted}{hint}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _size(text: str) -> Size:
    width, cross, height = text.replace("×", "x").partition("x")
    return Size(int(width), int(height if cross else width))


_READERS: dict[Any, tuple[Any, str]] = {
    bool: (_TRUTH.__getitem__, "true or false"),
    int: (int, "a whole number"),
    float: (_finite, "a number"),
    Size: (_size, "a size such as 32 or 92x112"),
    Box: (lambda text: Box(*map(int, text.split("x"))), "left, top, width and height, as in 10x20x100x80"),
}

"""Between nested frozen dataclasses and JSON plus named arrays.

Type annotations are the schema. An array's annotation names its axes, as in ``Annotated[Floats, "rows 2"]``,
and axes of one name must agree within a dataclass. Files name tags and keys (`mottle._core.tags`), not classes.
"""

import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from inspect import isabstract
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from mottle._core.arrays import Array, Floats, Halves, Integers, Mask
from mottle._core.tags import TAGS
from mottle.errors import OutputError

_WHOLE = np.typecodes["AllInteger"]
_TYPE_CODES = {Floats: "fd", Halves: "ef", Integers: _WHOLE, Mask: "?", Array: f"fd?{_WHOLE}"}


class UnknownPartError(Exception):
    """A tag, key or word that this version never writes. Passing over it could change the model's answers."""


class StoredField(NamedTuple):
    name: str
    kind: Any
    required: bool


def pack(value: Any, arrays: dict[str, Array], path: str = "model") -> Any:
    """JSON for a value, unless it has a ``why_not_storable``. Its arrays go into ``arrays`` under their paths."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if reason := getattr(value, "why_not_storable", None):
        raise OutputError(reason)
    if is_dataclass(value):
        kind: type = type(value)
        held = schema(kind).items()
        packed = {key: pack(getattr(value, field.name), arrays, f"{path}.{key}") for key, field in held}
        return {"type": TAGS[kind].name, **packed}
    if isinstance(value, tuple):
        return [pack(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(packed: Any, kind: Any, arrays: dict[str, Array], axes: dict[str, int] | None = None) -> Any:
    """The inverse of `pack`. What is not a ``kind`` raises `UnknownPartError`, ValueError, TypeError or LookupError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _checked(
            arrays[packed["array"]], arguments[0], arguments[1].split(), {} if axes is None else axes
        )
    if origin in (Union, UnionType):
        if packed is None and NoneType in arguments:
            return None
        options = [option for option in arguments if option is not NoneType]
        return unpack(packed, options[0] if len(options) == 1 else _tagged(packed, options), arrays, axes)
    if origin is tuple:
        items = _expect(packed, list)
        kinds = [arguments[0]] * len(items) if arguments[-1] is Ellipsis else arguments
        return tuple(unpack(item, each, arrays) for item, each in zip(items, kinds, strict=True))
    if origin is dict:
        return {key: unpack(item, arguments[1], arrays) for key, item in _expect(packed, dict).items()}
    if origin is Literal:
        if packed not in arguments:
            raise UnknownPartError(f"the value {packed!r:.40}")
        return arguments[arguments.index(packed)]
    if isinstance(kind, type) and issubclass(kind, tuple):  # A named tuple.
        return kind(*unpack(packed, tuple[*get_type_hints(kind).values()], arrays))  # type: ignore[misc]
    if isabstract(kind):
        kind = _tagged(packed, [each for each in TAGS if issubclass(each, kind)])
    if isinstance(kind, type) and is_dataclass(kind):
        return _instance(_expect(packed, dict), kind, arrays)
    if kind is float and not math.isfinite(packed := float(_expect(packed, int, float))):
        raise ValueError(f"{packed} stands where a number should")
    return _expect(packed, kind)


def array_bytes(value: Any) -> int:
    """The size of all the arrays in a value."""
    arrays: dict[str, Array] = {}
    pack(value, arrays)
    return sum(array.nbytes for array in arrays.values())


@cache
def schema(kind: type) -> dict[str, StoredField]:
    """The fields of a stored dataclass, by key."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        TAGS[kind].keys.get(field.name, field.name): StoredField(
            field.name, hints[field.name], field.default is MISSING and field.default_factory is MISSING
        )
        for field in fields(kind)
        if field.metadata.get("stored", True)
    }


def _tagged(packed: Any, kinds: list[type]) -> type:
    for kind in kinds:
        if TAGS[kind].name == packed["type"]:
            return kind
    raise UnknownPartError(f"the part {packed['type']!r:.40}")


def _instance(packed: dict[str, Any], kind: type, arrays: dict[str, Array]) -> Any:
    known, axes = schema(kind), dict[str, int]()
    if unknown := packed.keys() - known.keys() - {"type"}:
        raise UnknownPartError(f"the key {min(unknown)!r:.40}")
    values = {
        field.name: unpack(packed[key], field.kind, arrays, axes)
        for key, field in known.items()
        if field.required or key in packed
    }
    return kind(**values)


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"a {type(value).__name__} stands where a {kinds[-1].__name__} should")
    return value


def _checked(array: Array, kind: Any, names: list[str], axes: dict[str, int]) -> Array:
    if array.dtype.char not in _TYPE_CODES[kind] or not array.dtype.isnative or array.ndim != len(names):
        raise TypeError(f"an array of {array.dtype} and shape {array.shape} stands for ({', '.join(names)})")
    for name, length in zip(names, array.shape, strict=True):
        if length != (int(name) if name.isdigit() else axes.setdefault(name, length)):
            raise ValueError(f"its arrays disagree on the number of {name}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("an array holds values that are not finite")
    return array

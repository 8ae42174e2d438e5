"""Between nested frozen dataclasses and JSON plus named arrays.

Type annotations are the schema. An array's annotation names its axes, as in ``Annotated[Floats, "rows 2"]``,
and axes of one name must agree within a dataclass. Class and field names are part of the file format.
"""

import math
from dataclasses import fields, is_dataclass
from functools import cache
from inspect import isabstract
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from mottle.arrays import Array, Floats, Integers, Mask

_WHOLE = np.typecodes["AllInteger"]
_TYPE_CODES = {Floats: "fd", Integers: _WHOLE, Mask: "?", Array: f"fd?{_WHOLE}"}


def pack(value: Any, arrays: dict[str, Array], path: str = "model") -> Any:
    """JSON for a value. Its arrays go into ``arrays`` under their paths."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if is_dataclass(value):
        packed = {f.name: pack(getattr(value, f.name), arrays, f"{path}.{f.name}") for f in fields(value)}
        return {"type": type(value).__name__, **packed}
    if isinstance(value, tuple):
        return [pack(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(packed: Any, kind: Any, arrays: dict[str, Array], axes: dict[str, int] | None = None) -> Any:
    """The inverse of `pack`. Raises ValueError, TypeError or LookupError for anything that is not a ``kind``."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _checked(
            arrays[packed["array"]], arguments[0], arguments[1].split(), {} if axes is None else axes
        )
    if origin in (Union, UnionType):
        if packed is None and NoneType in arguments:
            return None
        options = [option for option in arguments if option is not NoneType]
        by_name = {option.__name__: option for option in options}
        return unpack(packed, options[0] if len(options) == 1 else by_name[packed["type"]], arrays, axes)
    if origin is tuple:
        items = _expect(packed, list)
        kinds = [arguments[0]] * len(items) if arguments[-1] is Ellipsis else arguments
        return tuple(unpack(item, each, arrays) for item, each in zip(items, kinds, strict=True))
    if origin is dict:
        return {key: unpack(item, arguments[1], arrays) for key, item in _expect(packed, dict).items()}
    if origin is Literal:
        return arguments[arguments.index(packed)]
    if isinstance(kind, type) and issubclass(kind, tuple):  # A named tuple.
        return kind(*unpack(packed, tuple[*get_type_hints(kind).values()], arrays))  # type: ignore[misc]
    if isabstract(kind):
        kind = {each.__name__: each for each in kind.__subclasses__()}[packed["type"]]
    if isinstance(kind, type) and is_dataclass(kind):
        shared: dict[str, int] = {}
        return kind(
            **{name: unpack(packed[name], each, arrays, shared) for name, each in _schema(kind).items()}
        )
    if kind is float and not math.isfinite(packed := float(_expect(packed, int, float))):
        raise ValueError(f"{packed} stands where a number should")
    return _expect(packed, kind)


def array_bytes(value: Any) -> int:
    """The size of all the arrays in a value."""
    arrays: dict[str, Array] = {}
    pack(value, arrays)
    return sum(array.nbytes for array in arrays.values())


@cache
def _schema(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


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

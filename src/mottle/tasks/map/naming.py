"""The names that users give to a map's labels, and the merging of labels that share one."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle._core.progress import log
from mottle.errors import OptionError
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, UNFAMILIAR_NAME, full_legend

Names: TypeAlias = str | Mapping[int, str] | Mapping[str, str] | Sequence[str]

_FIXED = full_legend({})
_EXAMPLE = "as in 1=tumor,2=stroma,3=stroma"


def parse_names(names: Names) -> dict[str, str]:
    """Each new name by the number or name of its label. A plain list names the labels from 1.

    >>> parse_names("1=tumor, 2 = dense stroma"), parse_names(["tumor", "stroma"])
    ({'1': 'tumor', '2': 'dense stroma'}, {'1': 'tumor', '2': 'stroma'})
    """
    pairs: list[tuple[object, object]]
    if isinstance(names, str) and "=" in names:
        pairs = [part.partition("=")[::2] for part in names.split(",") if part.strip()]
    elif isinstance(names, Mapping):
        pairs = list(names.items())
    else:
        pairs = list(enumerate(names.split(",") if isinstance(names, str) else names, 1))
    parsed: dict[str, str] = {}
    for label, given in pairs:
        key, name = _cleaned(label), _cleaned(given)
        if not key or not name or not isinstance(given, str):
            raise OptionError(
                f"names needs a label and a name in each pair, {_EXAMPLE}; {key!r} has {given!r}"
            )
        if isinstance(names, str) and re.search(r"=|^\d+\s*:", name):
            raise OptionError(f"cannot read {name!r} as a name: put commas between the pairs, {_EXAMPLE}")
        if not name.isprintable() or name.casefold() in (_FIXED[DAMAGED], UNFAMILIAR_NAME):
            raise OptionError(f"a label cannot be named {name!r}: choose another name")
        if parsed.setdefault(key, name) != name:
            raise OptionError(f"the label {key} is named both {parsed[key]!r} and {name!r}: name it once")
    return parsed


def renamed(legend: Mapping[int, str], names: Mapping[str, str]) -> dict[int, str]:
    """A model's legend with new names. Labels that were merged keep together, unless one is named apart.

    >>> renamed({1: "a", 2: "b", 3: "b", 7: "d"}, {"2": "stroma", "d": "Stroma"})
    {1: 'a', 2: 'stroma', 3: 'stroma', 7: 'stroma'}
    """
    firsts = {name: value for value, name in reversed(list(legend.items()))}
    keys, chosen = _keys(legend), {}
    for key, name in names.items():
        if key.casefold() not in keys:
            listed = [f"{value} ({old})" for value, old in legend.items()]
            known = ", ".join(listed if len(listed) < 9 else [*listed[:7], "…", listed[-1]])
            raise OptionError(f"there is no label {key!r} to name: the labels are {known}")
        chosen[keys[key.casefold()]] = name
    # What joined the background has no value in the map to stand for all its parts.
    leaders = {
        value: value if old.casefold() == _FIXED[BACKGROUND] else firsts[old] for value, old in legend.items()
    }
    given = {value: chosen.get(value, chosen.get(leaders[value], old)) for value, old in legend.items()}
    # A new name joins one that differs only by letter case. A model's own classes stay as distinct as they are.
    spellings = {name.casefold(): name for name in reversed(given.values())}
    return {value: new if new == legend[value] else spellings[new.casefold()] for value, new in given.items()}


def yet_to_apply(legend: Mapping[int, str], names: Mapping[str, str]) -> dict[str, str]:
    """The names less those that a repeated command has given already, whose old names are gone."""
    keys, left = _keys(legend), {}
    for key, name in names.items():
        if key.casefold() in keys or key.isdigit() or name not in legend.values():
            left[key] = name
        else:
            log.warning("There is no label %r, so it is taken to have been renamed %r already.", key, name)
    return left


def _keys(legend: Mapping[int, str]) -> dict[str, int]:
    """The labels by their numbers and by their names in lower case. A name stands for the lowest that has it."""
    by_name = {name.casefold(): value for value, name in reversed(list(legend.items()))}
    return by_name | {str(value): value for value in legend}


def merged_legend(legend: Mapping[int, str], *, joins_background: bool) -> tuple[dict[int, str], Array]:
    """The legend in which labels with one name have their lowest value, and each label's new value as a table of 256.

    >>> legend, values = merged_legend({1: "fat", 2: "Background", 3: "stroma", 4: "fat"}, joins_background=True)
    >>> legend, values[:5].tolist()
    ({1: 'fat', 3: 'stroma'}, [0, 1, 0, 3, 1])
    """
    values, firsts = np.arange(256, dtype=np.uint8), dict[str, int]()
    for value, name in legend.items():
        is_background = joins_background and name.casefold() == _FIXED[BACKGROUND]
        values[value] = BACKGROUND if is_background else firsts.setdefault(name, value)
    return {value: name for name, value in firsts.items()}, values


def _cleaned(text: object) -> str:
    return unicodedata.normalize("NFC", str(text).strip())

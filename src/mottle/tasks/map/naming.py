"""The names that users give to a map's labels, and the merging of labels that share one."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from mottle._core.arrays import Array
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
        if not name.isprintable() or name.casefold() in (_FIXED[DAMAGED], UNFAMILIAR_NAME):
            raise OptionError(f"a label cannot be named {name!r}: choose another name")
        if parsed.setdefault(key, name) != name:
            raise OptionError(f"the label {key} is named both {parsed[key]!r} and {name!r}: name it once")
    return parsed


def renamed(classes: Sequence[str], names: Mapping[str, str]) -> tuple[str, ...]:
    """A name for each of a model's labels. Those that were merged keep together, unless one is named apart.

    >>> renamed(["a", "b", "b", "d"], {"2": "stroma", "d": "Stroma"}), renamed(["a", "b", "b"], {"3": "c"})
    (('a', 'stroma', 'stroma', 'stroma'), ('a', 'b', 'c'))
    """
    numbers = {str(number + 1): number for number in range(len(classes))}
    firsts = {name.casefold(): number for number, name in reversed(list(enumerate(classes)))}
    chosen: dict[int, str] = {}
    for key, name in names.items():
        if (number := numbers.get(key, firsts.get(key.casefold()))) is None:
            raise OptionError(f"there is no label {key!r} to name: the labels are 1 to {len(classes)}")
        chosen[number] = name
    given = [chosen.get(number, chosen.get(classes.index(old), old)) for number, old in enumerate(classes)]
    # A new name joins one that differs only by letter case. A model's own classes stay as distinct as they are.
    spellings = {name.casefold(): name for name in reversed(given)} | {_FIXED[BACKGROUND]: _FIXED[BACKGROUND]}
    return tuple(
        new if new == old else spellings[new.casefold()] for old, new in zip(classes, given, strict=True)
    )


def merged_legend(classes: Sequence[str], *, named: bool) -> tuple[dict[int, str], Array]:
    """The names by value, and each label's value as a table of 256. Labels with one name take their lowest value.

    A label that was ``named`` "background" joins the background.

    >>> legend, values = merged_legend(["fat", "background", "stroma", "fat"], named=True)
    >>> legend, values[:5].tolist()
    ({1: 'fat', 3: 'stroma'}, [0, 1, 0, 3, 1])
    """
    values, firsts = np.arange(256, dtype=np.uint8), {_FIXED[BACKGROUND]: BACKGROUND} if named else {}
    for label, name in enumerate(classes, 1):
        values[label] = firsts.setdefault(name, label)
    return {label: name for name, label in firsts.items() if label != BACKGROUND}, values


def _cleaned(text: object) -> str:
    return unicodedata.normalize("NFC", str(text).strip())

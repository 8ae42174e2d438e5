"""The exceptions mottle raises. Each message names the file or value, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class MottleError(Exception):
    """The root of every error that mottle raises on purpose."""


class OptionError(MottleError, ValueError):
    """The call is wrong, whatever the data: an unknown name, or an option out of range."""


class DescriptorError(OptionError):
    """A descriptor from another package cannot be used."""


class UnknownDescriptorError(DescriptorError):
    """No descriptor has this name. The second of its `args` is the name."""

    def __str__(self) -> str:
        return str(self.args[0])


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

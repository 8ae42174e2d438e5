"""The names under which dataclasses and their fields are stored, so that the code's own names are free to change."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=type)


class Tag(NamedTuple):
    name: str
    keys: dict[str, str]
    """The stored key of each field that is not stored under its own name."""


TAGS: dict[type, Tag] = {}


def stored(name: str, /, **keys: str) -> Callable[[T], T]:
    """Let files hold a dataclass under a tag. To rename a field, keep its key: ``new_name="stored_key"``.

    A field that is added later needs a default, which must make older files answer as they always did.
    """

    def register(kind: T) -> T:
        TAGS[kind] = Tag(name, keys)
        return kind

    return register

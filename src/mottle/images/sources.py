"""Where pictures come from, before any is decoded."""

from dataclasses import dataclass, field
from pathlib import Path

from mottle.arrays import Array


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Source:
    """One picture: a file or an array, and what its folder or manifest says of it."""

    name: str
    """What tables call it: a path that opens from the working folder, or ``#3`` for the fourth array."""

    content: Path | Array
    label: str | None = None
    group: str | None = None
    """Pictures of one group show the same physical thing, and never lie on both sides of a split."""

    box: tuple[int, int, int, int] | None = None
    """The part to use: left, top, right and bottom, the last two excluded."""

    stated_size: tuple[int, int] | None = None
    """Width and height according to the manifest, checked on reading."""

    origin: str | None = None
    """The manifest and row that listed it, for messages."""


@dataclass(frozen=True)
class Skipped:
    """A picture that could not be read or used."""

    name: str
    reason: str


@dataclass(frozen=True)
class Collection:
    """The pictures that some input stands for, in a repeatable order."""

    sources: list[Source]
    ignored: int = 0
    """How many files were no pictures: videos, sidecars and the like."""

    skipped: list[Skipped] = field(default_factory=list)
    """What was already found unusable while listing."""

    notes: list[str] = field(default_factory=list)
    """Sentences on anything done that the user may not expect."""

    grouped_by: str | None = None
    """Where the groups came from, to follow "groups are": "the folders below each class"."""

    test: "Collection | None" = None
    """The pictures under ``test/``, when the data is split into ``train/`` and ``test/``."""

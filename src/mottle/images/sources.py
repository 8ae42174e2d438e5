"""Where pictures come from, before any is decoded."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mottle._core.arrays import Array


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

    mask: Path | None = None
    """The picture's mask, if the search of a folder found one."""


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

    layout: str | None = None
    """How a folder was read, if not as a folder for each class."""

    @property
    def labels(self) -> set[str]:
        return {source.label for source in self.sources if source.label is not None}

    def only_labelled(self, why: str) -> "Collection":
        """With the pictures that have no label as skipped."""
        loose = [Skipped(each.name, f"it has no label: {why}") for each in self.sources if each.label is None]
        sources = [source for source in self.sources if source.label is not None]
        return replace(self, sources=sources, skipped=self.skipped + loose)


def joined(parts: Iterable[Collection | Source | Skipped]) -> Collection:
    """One collection of all the parts, in order, without any test pictures."""
    whole, ignored, grouped_by, layouts = Collection([]), 0, None, []
    for part in parts:
        if isinstance(part, Source):
            whole.sources.append(part)
        elif isinstance(part, Skipped):
            whole.skipped.append(part)
        else:
            whole.sources.extend(part.sources)
            whole.skipped.extend(part.skipped)
            whole.notes.extend(part.notes)
            ignored += part.ignored
            grouped_by = grouped_by or part.grouped_by
            layouts.append(part.layout)
    if grouped_by is None and any(source.group for source in whole.sources):
        grouped_by = "those that came with the pictures"
    return replace(whole, ignored=ignored, grouped_by=grouped_by, layout=next(filter(None, layouts), None))

"""Records which pictures an output folder's files came from, as digests that reveal no path."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mottle.images.codecs.formats import MULTI_FILE_SLIDES
from mottle.images.sources import Source
from mottle.io.atomic import atomically

RECORD_FILE = ".mottle-record.json"
GROUP_FOLDER = re.compile(r"group-[0-9]+")

_SAMPLE_BYTES = 2**14
_COPY_SAMPLES = 4
"""Few, since a search reads them from every copy."""
_ORIGIN_SAMPLES = 2**10
_STORE_SAMPLES = 64


def text_digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def file_digest(file: Path, samples: int = _COPY_SAMPLES) -> str | None:
    """Hash a file's size and evenly spaced samples, which cover all of a small file. None if it is unreadable."""
    with suppress(OSError, ValueError):
        if file.is_file():
            size = file.stat().st_size
            count = min(samples, size // _SAMPLE_BYTES + 1)
            digest = blake2b(str(size).encode(), digest_size=12)
            with file.open("rb") as stream:
                for index in range(count):
                    stream.seek(max(0, size - _SAMPLE_BYTES) * index // max(1, count - 1))
                    digest.update(stream.read(_SAMPLE_BYTES))
            return digest.hexdigest()
    return None


def store_files(store: Path) -> list[Path]:
    """The files of a Zarr store, relative to it and in order."""
    return sorted(file.relative_to(store) for file in store.rglob("*") if file.is_file())


def copy_digest(picture: Path) -> str | None:
    """The `file_digest` of a picture or, for a Zarr store, a digest of those of some of its files."""
    if not os.path.isdir(picture):  # noqa: PTH112 - never raises
        return file_digest(picture)
    files = store_files(picture)
    sample = files[:: 1 + len(files) // _STORE_SAMPLES]
    return text_digest(repr([(name.as_posix(), file_digest(picture / name)) for name in sample]))


class Origin(NamedTuple):
    """Which picture an output was made from. A picture that was edited or moved is still the same one."""

    place: str | None
    """A digest of the file's path relative to the output folder. None for an array."""

    content: str | None

    @classmethod
    def of(cls, source: Source, folder: Path) -> "Origin":
        content = source.content
        if isinstance(content, np.ndarray):
            pixels = blake2b(np.ascontiguousarray(content).data).hexdigest()
            return cls(None, text_digest(f"{content.shape} {source.box} {pixels}"))
        place = os.path.realpath(content)
        with suppress(ValueError):  # On another drive.
            place = os.path.relpath(place, os.path.realpath(folder))
        # A Zarr store has no digest of its content, and neither has the index of a slide of several files.
        digest = (
            None if content.suffix.lower() in MULTI_FILE_SLIDES else file_digest(content, _ORIGIN_SAMPLES)
        )
        return cls(text_digest(f"{place} {source.box}"), digest and text_digest(f"{digest} {source.box}"))

    def is_same_picture(self, other: "Origin") -> bool:
        return any(mine is not None and mine == theirs for mine, theirs in zip(self, other, strict=True))


class MapEntry(NamedTuple):
    """The picture from which one texture map was made."""

    origin: Origin
    names: list[str]
    """Digests of the paths under which ``areas.csv`` may list the picture."""


@dataclass
class Record:
    """What mottle has put in a folder. Whoever saves it holds the folder `mottle.io.atomic.locked`."""

    maps: dict[str, MapEntry] = field(default_factory=dict)
    """By the stem of their files."""

    copies: set[str] = field(default_factory=set)
    """The `copy_digest` of each picture copied or linked here, which finds it again when renamed or moved."""

    originals: set[str] = field(default_factory=set)
    """Digests of the relative paths of those originals that lie in this folder themselves."""

    in_place: bool = False
    """Whether this is the very folder that was sorted."""

    @classmethod
    def read(cls, folder: Path) -> "Record | None":
        """None if there is none, or it is damaged."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            held = json.loads((folder / RECORD_FILE).read_bytes())
            maps = {
                stem: MapEntry(Origin(*origin), list(names)) for stem, (origin, names) in held["maps"].items()
            }
            return cls(maps, set(held["copies"]), set(held["originals"]), bool(held["in_place"]))
        return None

    def save(self, folder: Path) -> None:
        with atomically(folder / RECORD_FILE) as temporary:
            temporary.write_text(json.dumps(asdict(self), default=sorted), "ascii")

    def is_copy(self, folder: Path, parts: tuple[str, ...]) -> bool:
        """Whether the picture at the relative path ``parts`` in the recorded folder is one of mottle's copies."""
        if len(parts) < 2 or not self.copies or text_digest("/".join(parts)) in self.originals:
            return False
        path = folder.joinpath(*parts)
        # A link shows whatever its original has become since.
        return (
            bool(GROUP_FOLDER.fullmatch(parts[0]) and path.is_symlink()) or copy_digest(path) in self.copies
        )

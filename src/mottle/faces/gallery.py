"""The gallery of enrolled faces, and the store that keeps the current one in memory or in a file."""

import threading
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.options import build, default_options, joined, spelled, split_options
from mottle._core.threads import cached_property
from mottle.errors import DataError, OptionError, unknown_name
from mottle.faces.aligned_elastic import AlignedElastic
from mottle.faces.elastic import Elastic
from mottle.faces.lbph import LBPH
from mottle.faces.method import LATEST_VERSION, FaceSearch, Method
from mottle.faces.reader import Face
from mottle.features import copies
from mottle.features.copies.fingerprints import SIGNATURE_BYTES, check_signatures
from mottle.io.atomic import explain_write_errors
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind, check_output
from mottle.learning.splits import factorize
from mottle.parallel import Pool

G = TypeVar("G", bound="BaseGallery")
_METHODS: dict[str, type[Method]] = {
    "auto": AlignedElastic,
    AlignedElastic.name: AlignedElastic,
    LBPH.name: LBPH,
}


def parse_method(spec: str, version: int = LATEST_VERSION) -> Method:
    """The recipe that a spec such as ``lbph:radius=2`` names, in this version unless the spec gives one."""
    name, options = split_options(spec)
    if name not in _METHODS:
        raise unknown_name("face recipe", name, _METHODS)
    options.setdefault("version", str(version))
    is_first_elastic = _METHODS[name] is AlignedElastic and options["version"] == "1"
    return build(Elastic if is_first_elastic else _METHODS[name], options)


@dataclass(frozen=True, eq=False, repr=False)
class BaseGallery(Model):
    """Templates and their owners' names. It never changes: each edit returns a new gallery.

    `mottle.Gallery` is the stored model. It adds `predict`, which belongs to the task.
    """

    kind: ClassVar[ModelKind] = "faces"
    compressed: ClassVar[bool] = True

    method: Method
    owners: tuple[str, ...]
    """A name for each template."""
    templates: Annotated[Integers, "faces length"]
    cropped: Annotated[Mask, "faces"]
    """Whether the user cropped each face, and not the detector."""
    digests: Annotated[Integers, "faces"]
    """Of the pictures, so that none is enrolled twice or scored. An imported face has its template's."""
    signatures: Annotated[Integers, "faces bytes"] | None = None
    """Of the pictures, so that their copies are not scored. None in format 1, and zeros for a face without one."""

    @classmethod
    def empty(cls, method: Method) -> Self:
        no_templates = method.templates([])
        return cls(method, (), no_templates, np.zeros(0, bool), np.zeros(0, np.uint64))

    @cached_property
    def people(self) -> dict[str, int]:
        """How many faces each person has, in order of enrolment."""
        return dict(zip(dict.fromkeys(self.owners), np.bincount(self.person).tolist(), strict=True))

    @cached_property
    def person(self) -> Integers:
        """Each template's index into `people`."""
        return factorize(self.owners)

    @property
    def features(self) -> str:
        """The recipe's spec, without its version and the options that are at their defaults."""
        omitted = default_options(type(self.method)) | {"version": str(self.method.version)}
        return joined(self.method.name, spelled(self.method), omitted)

    def require_method(self, other: Self) -> None:
        """Refuse a gallery of another recipe."""
        if other.method != self.method:
            ours, theirs = self.features, other.features
            if ours == theirs:
                ours, theirs = f"version {self.method.version} of {ours}", f"version {other.method.version}"
            raise OptionError(
                f"the gallery uses {ours}, not {theirs}: "
                "a gallery keeps one recipe, so start a new one for that"
            )

    def joined_with(self, other: Self) -> Self:
        """With another's faces added, except for pictures that their owner already has here."""
        self.require_method(other)
        owners = self.owners + tuple(map(self.spelling, other.owners))
        both = type(self)(
            self.method, owners, *map(np.concatenate, zip(self._arrays, other._arrays, strict=True))
        )
        keys = factorize(zip(owners, both.digests.tolist(), strict=True))
        return both.subset(np.unique(keys, return_index=True)[1])

    def without(self, name: str) -> Self:
        name = self._require_enrolled(name)
        return self.subset(np.flatnonzero([owner != name for owner in self.owners]))

    def renamed(self, name: str, new: str, *, merge: bool) -> Self:
        name, taken = self._require_enrolled(name), self.spelling(new)
        if taken in self.people and taken != name:
            if not merge:
                raise DataError(
                    f"{new!r} is enrolled already: if they are the same person, use --merge (merge=True in Python)"
                )
            new = taken
        return replace(self, owners=tuple(new if owner == name else owner for owner in self.owners))

    def subset(self, kept: Integers) -> Self:
        owners = tuple(self.owners[index] for index in kept)
        return type(self)(self.method, owners, *(each[kept] for each in self._arrays))

    def emptied(self) -> Self:
        return self.subset(np.zeros(0, int))

    def has_seen(self, person: Integers, digests: Integers, fingerprints: Array, pool: Pool) -> Mask:
        """Which pictures are enrolled, or are copies of one that is enrolled for their own ``person``."""
        seen, signed = np.isin(digests, self.digests), self._signatures.any(axis=1)
        for each in np.intersect1d(person, self.person[signed]):
            known, own = self._signatures[signed & (self.person == each)], person == each
            seen[own] |= copies.recognized(known, fingerprints[own], pool)
        return seen

    def spelling(self, name: str) -> str:
        """A name as it is enrolled. An accent typed at a keyboard and one in a folder's name may differ in bytes."""
        return self._spellings.get(unicodedata.normalize("NFC", name), name)

    def current_names(self, names: Sequence[str], digests: Sequence[int]) -> tuple[str, ...]:
        """The names of imported faces, with those of anyone renamed since an earlier import brought up to date."""
        listed = set(names)
        here = zip(self.digests.tolist(), self.owners, strict=True)
        renamed = {digest: owner for digest, owner in here if owner not in listed}
        now = {
            name: renamed[digest]
            for name, digest in zip(names, digests, strict=True)
            if digest in renamed and name not in self.people
        }
        return tuple(now.get(name, name) for name in names)

    def distances(self, faces: Sequence[Face]) -> Floats:
        """From each face to each person's nearest template, of shape (faces, people).

        Against a template that was cropped the other way, a face also tries its other crops.
        """
        distances = np.empty((len(faces), len(self.owners)), np.float32)
        for row, face in zip(distances, faces, strict=True):
            alike = self.cropped == face.cropped
            crops = [face.pixels] if alike.all() else [face.pixels, *face.other_crops]
            found = self._search(crops)
            row[:] = np.where(alike, found[0], found.min(axis=0))
        order, starts = self._by_person
        return np.minimum.reduceat(distances[:, order], starts, axis=1)

    def threshold(self, false_accepts: float) -> float:
        """The distance below which a face is named, for a share of strangers that may be."""
        if false_accepts not in self._thresholds:
            self._thresholds[false_accepts] = self.method.threshold(
                self.templates, self.person, false_accepts, detected=not self.cropped.all()
            )
        return self._thresholds[false_accepts]

    def info(self) -> dict[str, Any]:
        """Say what the gallery holds, as `mottle info` does.

        Returns:
            `kind`, `features`, `people`, the number of `faces`, and the `recipe` with every option spelled out.
        """
        return {
            "kind": self.kind,
            "features": self.features,
            "people": self.people,
            "faces": len(self.owners),
            "recipe": joined(self.method.name, spelled(self.method)),
        }

    def check(self) -> None:
        if len(self.owners) != len(self.templates):
            raise ValueError("its names do not match its faces")
        self.method.check(self.templates)
        check_signatures(self._signatures[self._signatures.any(axis=1)])

    def __reduce__(self) -> tuple[object, ...]:
        """Without the cached search, which is quick to lay out again."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    def _require_enrolled(self, name: str) -> str:
        if self.spelling(name) not in self.people:
            raise DataError(f"nobody named {name!r} is enrolled: mottle faces list gives the names")
        return self.spelling(name)

    @property
    def _arrays(self) -> tuple[Array, ...]:
        """The fields that have a row for each face."""
        return self.templates, self.cropped, self.digests, self._signatures

    @property
    def _signatures(self) -> Integers:
        if self.signatures is None:
            return np.zeros((len(self.owners), SIGNATURE_BYTES), np.uint8)
        return self.signatures

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {unicodedata.normalize("NFC", name): name for name in self.people}

    @cached_property
    def _by_person(self) -> tuple[Integers, Integers]:
        order = np.argsort(self.person, kind="stable")
        return order, np.unique(self.person[order], return_index=True)[1]

    @cached_property
    def _search(self) -> FaceSearch:
        return self.method.searcher(self.templates)

    @cached_property
    def _thresholds(self) -> dict[float, float]:
        return {}


class GalleryStore(Generic[G]):
    """Holds the current gallery: in memory, or in a file that other processes may change too."""

    def __init__(self, path: Path | None, load: Callable[[Path], G], gallery: G | None = None) -> None:
        self.path, self._load, self._gallery = path, load, gallery
        self._stamp: tuple[int, ...] | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for another process, has its own lock and reads the file for itself."""
        return GalleryStore, (self.path, self._load, self._gallery if self.path is None else None)

    def current(self) -> G | None:
        """Read again whenever the file has changed, so that a running program forgets whoever is removed."""
        with self._lock:
            if self.path is not None and (stamp := _file_stamp(self.path)) != self._stamp:
                self._gallery, self._stamp = self._load(self.path) if stamp else None, stamp
            return self._gallery

    def update(self, change: Callable[[G | None], G]) -> G:
        """Apply a change to the latest gallery while nobody else can, and replace the file in one step."""
        with self._lock:
            if self.path is None:
                self._gallery = change(self._gallery)
                return self._gallery
            from filelock import FileLock

            check_output(self.path, "faces")
            target = self.path.resolve()
            with explain_write_errors(self.path), FileLock(target.with_name(f".{target.name}.lock")):
                self._gallery, self._stamp = None, None
                gallery = change(self.current())
                gallery.save(target)  # This also clears leftovers, which may hold someone who is removed.
                self._gallery, self._stamp = gallery, _file_stamp(target)
            return gallery


def _file_stamp(path: Path) -> tuple[int, ...] | None:
    """A value that changes whenever the file does, or None if it is missing or empty."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.stat()
        if status.st_size:
            return status.st_ino, status.st_mtime_ns, status.st_size
    return None

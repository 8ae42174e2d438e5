"""A gallery of faces that people are added to, recognised from and removed from."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import reduce
from hashlib import blake2b
from itertools import chain, zip_longest
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Range
from mottle._core.geometry import Box, Size
from mottle._core.progress import counted
from mottle.errors import DataError, ModelFileError, OptionError
from mottle.faces.gallery import Gallery, Keeper, parse_method
from mottle.faces.opencv_files import read_opencv_model
from mottle.features import copies
from mottle.features.depth import Depth
from mottle.images.inputs import Data, Input, collect, collect_labelled
from mottle.images.patterns import Pattern, offer_pattern
from mottle.images.sources import Collection, Source
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, noted, refuse_skipped
from mottle.tasks.faces.detections import Detection, Face, Looking, look_through
from mottle.tasks.faces.identifications import (
    STRANGER,
    FaceEvaluation,
    Found,
    Identifications,
    Roster,
    Verdict,
)

FALSE_ACCEPTS = 0.02


class Faces:
    """Enrols and recognises people. With a ``path``, every change is saved there at once.

    Args:
        path: The gallery's file, which the first enrolment makes. Without one the gallery lives in memory.
        features: The recipe of a new gallery: ``"auto"``, or ``"lbph"`` with any options.

    Methods that read pictures take paths or arrays (grey or RGB), and these options: ``cropped`` takes each
    picture as the face, in place of finding faces in it; ``false_accepts`` is the share of strangers that may
    be given a name, by default 0.02; ``value_range``, ``workers`` and ``executor`` are as in `mottle.train`.
    """

    def __init__(
        self, path: str | PathLike[str] | Gallery | None = None, features: str | None = None
    ) -> None:
        self._keeper = (
            Keeper(None, path) if isinstance(path, Gallery) else Keeper(None if path is None else Path(path))
        )
        self._asked = None if features is None else Gallery.empty(parse_method(features))
        if self._asked and (present := self._keeper.current()):
            present.joined_with(self._asked)  # Refuses another recipe than the gallery's.

    @property
    def gallery(self) -> Gallery:
        """The gallery as it is now."""
        return self._keeper.current() or self._asked or Gallery.empty(parse_method("auto"))

    def list(self) -> Roster:
        """Each person's name and number of faces."""
        return Roster(self._existing(self._keeper.current()).people, 0, Intake())

    def enroll(
        self,
        data: Data,
        names: str | int | Iterable[object] | None = None,
        *,
        labels: str | Pattern | None = None,
        cropped: bool = False,
        value_range: Range | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Roster:
        """Add the face in each picture. One with no face or several is skipped and named.

        ``data`` is a folder or a file for each person, a manifest or a dict by name; or pictures, with one name
        for all or a name for each. ``labels`` is a regular expression that finds the name in each path.
        """
        before, pool = self.gallery, Pool(workers, executor)
        method = before.method

        def template(detection: Detection) -> tuple[Array, int, Array | None]:
            face = detection.only_visible_face()
            return method.templates([face.pixels])[0], detection.digest, detection.fingerprint

        looking = Looking(cropped, Depth(value_range).settled(), fingerprints=True)
        sources, made, intake = look_through(_named(data, names, labels, before), looking, pool, template)
        templates, digests, fingerprints = zip(*made, strict=True)
        owners = tuple(str(source.label) for source in sources)
        new = Gallery(
            method,
            owners,
            np.array(templates),
            np.full(len(made), cropped),
            np.array(digests, np.uint64),
            copies.signatures(np.stack(fingerprints), pool),
        )
        intake += second_names(
            before, new, sources, looking, pool, may_refuse=names is None and labels is None
        )
        return self._add(new, intake)

    def import_opencv(self, path: str | PathLike[str], size: tuple[int, int] | None = None) -> Roster:
        """Add the faces of an LBPH model that OpenCV saved. ``size`` is the width and height they had, if known."""
        if size is not None and np.shape(size) != (2,):
            raise OptionError(f"size={size!r} is not a width and a height: give both, as in (92, 112)")
        method, templates, names = read_opencv_model(path, None if size is None else Size(*size))
        digests = np.frombuffer(
            b"".join(blake2b(row.astype("<u4"), digest_size=8).digest() for row in templates), "<u8"
        )
        owners = self.gallery.present_names(names, digests.tolist())
        return self._add(Gallery(method, owners, templates, np.ones(len(names), bool), digests), Intake())

    def rename(self, name: str | int, new: str | int, *, merge: bool = False) -> None:
        """Give a person another name. With ``merge``, it may be that of someone enrolled, and the two become one."""
        self._keeper.change(
            lambda gallery: self._existing(gallery).renamed(_text(name), _text(new), merge=merge)
        )

    def remove(self, *names: str | int) -> None:
        """Forget people: the file is written anew without their names and faces."""
        self._keeper.change(
            lambda gallery: reduce(Gallery.without, dict.fromkeys(map(_text, names)), self._existing(gallery))
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a copy of the gallery."""
        self.gallery.save(path)

    def identify(
        self, images: Input, *, false_accepts: float | None = None, **reading: Any
    ) -> Identifications:
        """For each face, the nearest person, and their name if they are near enough."""
        gallery = self._populated()
        threshold, people = _threshold(gallery, false_accepts), [*gallery.people]
        looking, pool = _looking(gallery, **reading)

        def nearest(detection: Detection) -> Iterable[tuple[Any, ...]]:
            pairs = zip(detection.faces, gallery.distances(detection.faces), strict=True)
            return [
                (face.box, people[row.argmin()], float(row.min()), bool(row.min() < threshold))
                for face, row in pairs
            ]

        sources, answers, intake = look_through(collect(images), looking, pool, nearest)
        found = [
            Found(source, *face)
            for source, faces in zip(sources, answers, strict=True)
            for face in faces or [()]
        ]
        return Identifications(found, threshold, looking.depth, intake)

    def verify(
        self, first: Input, second: Input, *, false_accepts: float | None = None, **reading: Any
    ) -> Verdict:
        """Whether two pictures show the same person, by this gallery's recipe. Nobody need be enrolled."""
        pair = collect([first, second])
        if len(pair.sources) != 2:
            raise DataError(f"that is {counted(len(pair.sources), 'picture')}: give two to compare")
        empty = self.gallery.only(np.zeros(0, int))
        _, faces, intake = look_through(pair, *_looking(empty, **reading), Detection.only_visible_face)
        refuse_skipped(intake.skipped)

        def alone(face: Face) -> Gallery:
            templates = empty.method.templates([face.pixels])
            return Gallery(empty.method, ("",), templates, np.array([face.cropped]), np.zeros(1, np.uint64))

        galleries = [alone(face) for face in faces]
        distance = np.mean(
            [gallery.distances([face]) for gallery, face in zip(galleries, faces[::-1], strict=True)]
        )
        return Verdict(
            float(distance), min(_threshold(gallery, false_accepts) for gallery in galleries), intake
        )

    def evaluate(
        self,
        data: Data,
        names: Iterable[object] | None = None,
        *,
        labels: str | Pattern | None = None,
        false_accepts: float | None = None,
        **reading: Any,
    ) -> FaceEvaluation:
        """Score the gallery on labelled pictures, given as to `enroll`, leaving out enrolled ones and their copies."""
        gallery = self._populated()
        threshold, (looking, pool) = _threshold(gallery, false_accepts), _looking(gallery, **reading)

        def measure(detection: Detection) -> tuple[Box, Floats, int, Array | None]:
            face = detection.only_face()
            return face.box, gallery.distances([face])[0], detection.digest, detection.fingerprint

        looking = replace(looking, fingerprints=True)
        collection = _labelled(data, names, labels, gallery)
        sources, made, intake = look_through(collection.test or collection, looking, pool, measure)
        boxes, distances, digests, fingerprints = zip(*made, strict=True)
        numbers = {name: number for number, name in enumerate(gallery.people)}
        truth = np.array([numbers.get(gallery.spelling(str(source.label)), STRANGER) for source in sources])
        new = np.flatnonzero(
            ~gallery.has_seen(truth, np.array(digests, np.uint64), np.stack(fingerprints), pool)
        )
        if not len(new):
            raise DataError(
                f"all {len(made):,} of these pictures are enrolled, or copies of enrolled ones: give new ones to score"
            )
        if seen := len(made) - len(new):
            intake += noted(
                f"Left out {counted(seen, 'enrolled picture or copy', 'enrolled pictures or copies')}."
            )
        kept = [sources[index] for index in new], [boxes[index] for index in new]
        return FaceEvaluation(
            *kept, [*numbers], truth[new], np.array(distances)[new], threshold, looking.depth, seen, intake
        )

    def __repr__(self) -> str:
        return f"<mottle.Faces: {counted(len(self.gallery.people), 'person', 'people')}>"

    def _add(self, new: Gallery, intake: Intake) -> Roster:
        before = 0

        def joined(gallery: Gallery | None) -> Gallery:
            nonlocal before
            before = len(gallery.owners) if gallery else 0
            return (gallery or new.only(np.zeros(0, int))).joined_with(new)

        gallery = self._keeper.change(joined)
        added = len(gallery.owners) - before
        if added < len(new.owners):
            intake += noted(f"Passed over {counted(len(new.owners) - added, 'face')} enrolled before.")
        return Roster(gallery.people, added, intake)

    def _existing(self, gallery: Gallery | None) -> Gallery:
        if gallery is None and self._keeper.path is not None:
            raise ModelFileError(
                f"there is no gallery at {self._keeper.path}: check the name, or enroll someone first"
            )
        return gallery or self.gallery

    def _populated(self) -> Gallery:
        gallery = self._existing(self._keeper.current())
        if not gallery.owners:
            raise DataError("nobody is enrolled in this gallery: enroll someone first")
        return gallery


def _labelled(data: Data, names: Any, labels: str | Pattern | None, gallery: Gallery) -> Collection:
    if names is not None and labels is not None:
        raise OptionError("names and labels both say who is in the pictures: give one")
    given = names if labels is None else labels
    return collect_labelled(data, given, flat=True, classes=list(gallery.people), one_class=True)


def _named(
    data: Data, names: str | int | Iterable[object] | None, labels: str | Pattern | None, gallery: Gallery
) -> Collection:
    if labels is not None or not isinstance(names, str | int | Integral):
        collection = _labelled(data, names, labels, gallery)
        unused = ["The test/ folder was not enrolled."] if collection.test else []
        return replace(collection, notes=collection.notes + unused)
    name, collection = _text(names), collect(data)
    return replace(collection, sources=[replace(source, label=name) for source in collection.sources])


def _text(name: object) -> str:
    """People may be numbered, as in OpenCV."""
    if not isinstance(name, str | Integral) or name == "":
        raise OptionError(f"{name!r} is no name: give some text, or a whole number")
    return str(name)


def _threshold(gallery: Gallery, false_accepts: float | None) -> float:
    false_accepts = FALSE_ACCEPTS if false_accepts is None else false_accepts
    require_between("false_accepts", false_accepts, 1e-6, 0.99)
    return gallery.threshold(false_accepts)


def _looking(
    gallery: Gallery,
    cropped: bool = False,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> tuple[Looking, Pool]:
    looking = Looking(cropped, Depth(value_range).settled(), recrop=not gallery.cropped.all())
    return looking, Pool(workers, executor)


# MERGED Notices a face that is being enrolled under a second name.

_PROBES_EACH, _MOST_PROBES = 3, 100
"""Faces of the new people that are compared with everyone else's. Each is read a second time."""

_FALSE_ACCEPTS = 0.01
_FEWEST_TO_REFUSE = 4


def second_names(
    before: Gallery, new: Gallery, sources: list[Source], looking: Looking, pool: Pool, *, may_refuse: bool
) -> Intake:
    """A note on the new people who have someone else's face.

    If that is most of them and each is named after a file, the names are wrong, and it is an error.
    """
    gallery = before.joined_with(new)
    newcomers: dict[str, list[Source]] = {}
    for source in sources:
        if (name := gallery.spelling(str(source.label))) not in before.people:
            newcomers.setdefault(name, []).append(source)
    twins = _twins(gallery, newcomers, looking, pool) if newcomers and len(gallery.people) > 1 else {}
    if not twins:
        return Intake()
    found = "{!r} seems to have the face of {!r}".format(*next(iter(twins.items())))
    if more := len(set(map(frozenset, twins.items()))) - 1:
        found += f" (one of {more + 1:,} such pairs)"
    offer = offer_pattern([Path(source.name).name for source in sources])
    named_by_file = may_refuse and all(source.label == Path(source.name).stem for source in sources)
    if named_by_file and len(twins) >= max(_FEWEST_TO_REFUSE, min(len(newcomers), _MOST_PROBES) / 2):
        raise DataError(
            f"each file would be a person, but {found}, so nobody was enrolled. For one person give --name; to find "
            f"the names in the paths, give {offer}"
        )
    return noted(f"{found}. If they are one person, use mottle faces rename --merge, or enroll with {offer}.")


def _twins(
    gallery: Gallery, newcomers: dict[str, list[Source]], looking: Looking, pool: Pool
) -> dict[str, str]:
    """For each new person who is within a strict threshold of another, that one's name."""
    people, looking = list(gallery.people), replace(looking, fingerprints=False)
    in_turn = chain.from_iterable(zip_longest(*(own[:_PROBES_EACH] for own in newcomers.values())))
    probes = list(filter(None, in_turn))[:_MOST_PROBES]
    # A threshold from the whole gallery would shrink to keep one person's two names apart.
    threshold = gallery.method.threshold(
        gallery.templates[:1], gallery.person[:1], _FALSE_ACCEPTS / len(people)
    )
    rows = pool.local.map(lambda source: gallery.distances([looking.at(source).only_face()])[0], probes)
    twins: dict[str, str] = {}
    for source, row in zip(probes, rows, strict=True):
        name = gallery.spelling(str(source.label))
        row[people.index(name)] = threshold
        if row.min() < threshold:
            twins.setdefault(name, people[row.argmin()])
    return twins

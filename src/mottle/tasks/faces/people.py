"""The input of `Faces`: who is in each picture, its faces, and a check that nobody has two names."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mottle.errors import DataError, OptionError, PictureError
from mottle.faces.gallery import BaseGallery
from mottle.faces.reader import Detections, FaceReader
from mottle.features.extraction import read_chunks
from mottle.features.worker import Faults
from mottle.images.inputs import Data, collect, collect_labelled
from mottle.images.patterns import Pattern, offer_pattern
from mottle.images.sources import Collection, Source
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, log_note, report_intake

T = TypeVar("T")
_CHUNK_PICTURES = 32

PROBES_EACH, _MOST_PROBES = 3, 100
"""Faces of the new people that are compared with everyone else's. Each is read a second time."""
ALIAS_FALSE_ACCEPTS = 0.01
"""For one probe against one face of each person. Several of both raise it: see `benchmarks.face_thresholds`."""
_FEWEST_TO_REFUSE = 4


def checked_name(name: object) -> str:
    """A person's name as text. People may be numbered, as in OpenCV."""
    if not isinstance(name, str | Integral) or name == "":
        raise OptionError(f"{name!r} is no name: give some text, or a whole number")
    return str(name)


def collect_people(data: Data, names: Any, labels: str | Pattern | None, gallery: BaseGallery) -> Collection:
    """Pictures with a person's name as each one's label."""
    if names is not None and labels is not None:
        raise OptionError("names and labels both say who is in the pictures: give one")
    given = names if labels is None else labels
    return collect_labelled(data, given, flat=True, classes=list(gallery.people), one_class=True)


def collect_to_enroll(
    data: Data, names: str | int | Iterable[object] | None, labels: str | Pattern | None, gallery: BaseGallery
) -> Collection:
    """As `collect_people`, but one name may stand for all the pictures."""
    if labels is None and isinstance(names, str | int | Integral):
        name, collection = checked_name(names), collect(data)
        return replace(collection, sources=[replace(source, label=name) for source in collection.sources])
    collection = collect_people(data, names, labels, gallery)
    unused = ["The test/ folder was not enrolled."] if collection.test else []
    return replace(collection, notes=collection.notes + unused)


def read_faces(
    collection: Collection, reader: FaceReader, pool: Pool, use: Callable[[Detections], T]
) -> tuple[list[Source], list[T], Intake]:
    """The usable pictures, and what ``use`` makes of each. It runs here, and may refuse one with `PictureError`."""

    def use_chunk(read: tuple[dict[int, Detections], Faults]) -> tuple[list[T], Faults]:
        values, refused = _apply(use, read[0].items())
        return list(values.values()), read[1] | refused

    if len(collection.sources) == 1:
        pool = Pool(1)  # Starting threads would slow a camera's loop.
    sources, skipped, values = [], [], []
    for usable, refused, some in read_chunks(
        collection.sources,
        partial(_read_chunk, reader),
        pool,
        then=use_chunk,
        most=_CHUNK_PICTURES,
        title="Reading faces",
    ):
        sources += usable
        skipped += refused
        values += some
    return sources, values, report_intake(collection, skipped, len(sources))


def _read_chunk(reader: FaceReader, sources: list[Source]) -> tuple[dict[int, Detections], Faults]:
    return _apply(reader.read, enumerate(sources))


def _apply(function: Callable[[Any], T], items: Iterable[tuple[int, Any]]) -> tuple[dict[int, T], Faults]:
    """By index, the result for each item that a function accepts, and the reason for each that it refuses."""
    values, faults = {}, {}
    for index, item in items:
        try:
            values[index] = function(item)
        except PictureError as error:
            faults[index] = str(error)
    return values, faults


def check_aliases(
    before: BaseGallery,
    new: BaseGallery,
    sources: list[Source],
    reader: FaceReader,
    pool: Pool,
    *,
    may_refuse: bool,
) -> Intake:
    """A note on the new people who seem to have someone else's face.

    If that is most of them and each is named after a file, the names are wrong, and it is an error.
    """
    gallery = before.joined_with(new)
    newcomers: dict[str, list[Source]] = {}
    for source in sources:
        if (name := gallery.spelling(str(source.label))) not in before.people:
            newcomers.setdefault(name, []).append(source)
    aliases = _find_aliases(gallery, newcomers, reader, pool) if newcomers and len(gallery.people) > 1 else {}
    if not aliases:
        return Intake()
    found = "{!r} seems to have the face of {!r}".format(*next(iter(aliases.items())))
    if more := len(set(map(frozenset, aliases.items()))) - 1:
        found += f" (one of {more + 1:,} such pairs)"
    offer = offer_pattern([Path(source.name).name for source in sources])
    named_by_file = may_refuse and all(source.label == Path(source.name).stem for source in sources)
    if named_by_file and len(aliases) >= max(_FEWEST_TO_REFUSE, min(len(newcomers), _MOST_PROBES) / 2):
        raise DataError(
            f"each file would be a person, but {found}, so nobody was enrolled. For one person give --name; to find "
            f"the names in the paths, give {offer}"
        )
    return log_note(
        f"{found}. If they are one person, use mottle faces rename --merge, or enroll with {offer}."
    )


def _find_aliases(
    gallery: BaseGallery, newcomers: dict[str, list[Source]], reader: FaceReader, pool: Pool
) -> dict[str, str]:
    """For each new person who is within a strict threshold of another, that one's name."""
    people, reader = list(gallery.people), replace(reader, fingerprints=False)
    in_turn = chain.from_iterable(zip_longest(*(own[:PROBES_EACH] for own in newcomers.values())))
    probes = list(filter(None, in_turn))[:_MOST_PROBES]
    # A threshold from the whole gallery would shrink to keep one person's two names apart.
    threshold = gallery.subset(np.array([0])).threshold(ALIAS_FALSE_ACCEPTS / len(people))
    rows = pool.local.map(lambda source: gallery.distances([reader.read(source).single_face()])[0], probes)
    aliases: dict[str, str] = {}
    for source, row in zip(probes, rows, strict=True):
        name = gallery.spelling(str(source.label))
        row[people.index(name)] = threshold
        if row.min() < threshold:
            aliases.setdefault(name, people[row.argmin()])
    return aliases

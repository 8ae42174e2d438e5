"""Notices a face that is being enrolled under a second name."""

from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from mottle.errors import DataError
from mottle.images.patterns import offer_pattern
from mottle.images.sources import Source
from mottle.parallel import Pool
from mottle.tasks.faces.gallery import Gallery
from mottle.tasks.faces.sightings import Looking
from mottle.tasks.reading import noted
from mottle.tasks.results import Intake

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

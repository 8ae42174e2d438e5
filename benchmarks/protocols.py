"""How each public set is divided into training and test pictures."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from benchmarks.public import data_set
from mottle.images.inputs import collect_labelled
from mottle.images.sources import Source

Split = tuple[list[Source], list[Source]]


def by_class(name: str) -> list[list[Source]]:
    """Each class's pictures, sorted by name."""
    sources = sorted(collect_labelled(data_set(name)).sources, key=lambda source: (source.label, source.name))
    return [list(pictures) for _, pictures in groupby(sources, key=lambda source: source.label)]


def halves(name: str) -> Iterator[Split]:
    """Deal each class's groups, or else its files, alternately into two halves; each is scored once."""
    first: list[Source] = []
    second: list[Source] = []
    for pictures in by_class(name):
        units = list(dict.fromkeys(source.group or source.name for source in pictures))
        for source in pictures:
            (first, second)[units.index(source.group or source.name) % 2].append(source)
    yield from ((first, second), (second, first))


def each_group(name: str) -> Iterator[Split]:
    """Score each group after training on the others."""
    sources = collect_labelled(data_set(name)).sources
    for group in sorted({str(source.group) for source in sources}):
        yield [s for s in sources if s.group != group], [s for s in sources if s.group == group]


def given_split(name: str) -> Iterator[Split]:
    collection = collect_labelled(data_set(name))
    assert collection.test
    yield collection.sources, collection.test.sources


CLASSIFY: dict[str, Callable[[], Iterator[Split]]] = {
    "kth-tips2b-6": partial(each_group, "kth-tips2b-6"),
    "kth-tips": partial(halves, "kth-tips"),
    "leaves": partial(halves, "leaves.csv"),
    "weather": partial(halves, "weather"),
    "gtsrb": partial(given_split, "gtsrb"),
}

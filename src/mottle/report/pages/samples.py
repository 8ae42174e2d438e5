"""A picture of each class beside what the descriptors see in it."""

from collections import defaultdict
from collections.abc import Sequence

from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.report.thumbnails import Card, Thumbnails

_MOST_CLASSES = 200
_FEW_CLASSES = 12
_VIEWS_WHEN_FEW = 3


def samples_of(
    sources: Sequence[Source], classes: Sequence[str], recipe: Recipe, thumbnails: Thumbnails
) -> dict[str, list[Card]]:
    """Each class's middle picture: the first is often an extreme, such as the farthest frame of a track."""
    members = defaultdict(list)
    for source in sources:
        members[source.label].append(source)
    present = [name for name in classes if name in members][:_MOST_CLASSES]
    views = _VIEWS_WHEN_FEW if len(present) <= _FEW_CLASSES else 1
    return {name: thumbnails.views(members[name][len(members[name]) // 2], recipe, views) for name in present}

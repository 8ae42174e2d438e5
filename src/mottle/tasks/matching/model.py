"""Reference pictures, ready to name others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Annotated, Any, BinaryIO, ClassVar

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.tags import stored
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection
from mottle.io.outputs import ModelKind
from mottle.learning.matching import Divergence, Matcher, Verdict
from mottle.parallel import Pool
from mottle.tasks.matching.profiles import profiles
from mottle.tasks.matching.results import Matches, one_label_remark
from mottle.tasks.predictor import Predictor, answer_all


@stored("references")
@dataclass(frozen=True, eq=False, repr=False)
class References(Predictor[Matches]):
    """Names pictures after the reference that each most resembles. Made by `mottle.match`."""

    kind: ClassVar[ModelKind] = "references"

    recipe: Recipe
    classes: tuple[str, ...]
    encoder: Encoder
    matcher: Matcher
    features: str
    divergence: Divergence
    picture_shape: tuple[int, int]
    """The median height and width of the references at full size."""

    names: tuple[str, ...]
    """Of the references, sorted by label: their paths. Saving shortens those that leave the working folder."""

    thumbnails: Annotated[Array, "references side side 3"]
    profiles: Annotated[Floats, "references points"]
    """With the thumbnails, these let a report show the references when their files are gone."""

    def answer(self, rows: Floats) -> tuple[Floats, Mask]:
        verdict = self._judge(rows)
        return verdict.probabilities, verdict.unfamiliar

    def write(self, stream: BinaryIO) -> None:
        """Write the model file's bytes. It may be passed on, so it names no folder outside the working one."""
        labels = np.repeat(np.array(self.classes, object), self.matcher.counts).tolist()
        names = tuple(
            short if path.anchor or ".." in path.parts else name
            for name, path, short in zip(
                self.names, map(PurePath, self.names), _file_names(self.names, labels), strict=False
            )
        )
        super(References, replace(self, names=names)).write(stream)

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "divergence": self.divergence,
            "classes": dict(zip(self.classes, self.matcher.counts.tolist(), strict=True)),
            "pictures": len(self.names),
            "length": self.recipe.length,
            "holds": self.holdings(
                "the features, file name or relative path, and a small thumbnail of each reference"
            ),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        counts = self.matcher.counts.tolist()
        if not len(set(self.classes)) == len(self.classes) == len(counts):
            raise ValueError("its classes do not match its arrays")
        if self.thumbnails.dtype != np.uint8 or not self.thumbnails.size or min(self.picture_shape) < 1:
            raise ValueError("its pictures are impossible")
        blank = np.zeros((1, self.recipe.length), np.float32)
        divergences, _ = self.matcher.likeness.compare(self.encoder.apply(blank))
        if not sum(counts) == len(self.names) == len(self.thumbnails) == divergences.shape[1]:
            raise ValueError("its references do not match its arrays")
        if profiles(self.recipe, blank).shape[1] != self.profiles.shape[1]:
            raise ValueError("its profiles do not match its recipe")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Matches:
        def answer(rows: Floats) -> tuple[Array, ...]:
            return *self._judge(rows), profiles(recipe, rows)

        sources, answers, *_, intake = answer_all(collection, recipe, pool, answer)
        probabilities, divergences, nearest, unfamiliar, curves = answers
        return Matches(
            sources,
            self.classes,
            probabilities,
            unfamiliar,
            recipe,
            intake + one_label_remark(self.classes),
            self,
            divergences,
            nearest,
            curves,
        )

    def _judge(self, rows: Floats) -> Verdict:
        return self.matcher.judge(self.encoder.apply(rows))


def _file_names(paths: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Each path's file name. Equal ones follow their label and, within a label, the folders that tell them apart.

    >>> _file_names(["/a/cork.png", "/a/b/1.png", "/a/c/x/1.png", "/a/c/y/1.png"], ["cork", "felt", "wool", "wool"])
    ('cork.png', 'felt/1.png', 'wool/x/1.png', 'wool/y/1.png')
    """
    split = [path.relative_to(path.anchor).parts for path in map(PurePath, paths)]
    by_name: defaultdict[str, defaultdict[str, set[tuple[str, ...]]]] = defaultdict(lambda: defaultdict(set))
    for parts, label in zip(split, labels, strict=False):
        by_name[parts[-1]][label].add(parts)
    names = []
    for parts, label in zip(split, labels, strict=False):
        by_label, depth = by_name[parts[-1]], 1
        while len({each[-depth:] for each in by_label[label]}) < len(by_label[label]):
            depth += 1
        names.append(parts[-1] if depth == len(by_label) == 1 else "/".join([label, *parts[-depth:]]))
    return tuple(names)

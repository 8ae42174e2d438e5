"""The model that `match` makes of reference pictures, and its results."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import PurePath
from typing import Annotated, Any, BinaryIO, ClassVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.display import counted
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.descriptors.base import MapDescriptor
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Input
from mottle.images.sources import Collection
from mottle.io.outputs import ModelKind
from mottle.learning.matching import Divergence, Matcher, MatchScores
from mottle.parallel import Pool
from mottle.tasks.base.models import Predictions, Predictor, predict_in_batches
from mottle.tasks.base.reading import Intake, log_note
from mottle.tasks.base.results import Result, Table

_MOST_PROFILE_POINTS = 128


@dataclass(frozen=True, eq=False, repr=False)
class Matches(Predictions):
    """The best reference for each picture: `Predictions` whose table also has `divergence` and `reference`.

    Attributes:
        model: The references.
        divergences: From each picture to each label's nearest reference, of shape (pictures, classes).
        nearest: That reference's index into `model.names`, of shape (pictures, classes).
        profiles: A short curve of each picture's features, which the report lays over `model.profiles`.
    """

    model: "References"
    divergences: Floats
    nearest: Integers
    profiles: Floats

    @cached_property
    def table(self) -> Table:
        best = np.arange(len(self.sources)), self.predicted
        return Table(
            path=[source.name for source in self.sources],
            label=self.labels,
            probability=self.probability,
            divergence=self.divergences[best],
            unfamiliar=self.unfamiliar,
            reference=[self.model.names[index] for index in self.nearest[best]],
        )

    def subset(self, keep: Mask) -> "Matches":
        kept: Any = super().subset(keep)
        matches: Matches = replace(
            kept, divergences=self.divergences[keep], nearest=self.nearest[keep], profiles=self.profiles[keep]
        )
        return matches

    def save(self, path: str | PathLike[str]) -> None:
        """Save the references as a model, which `mottle.load` opens.

        Args:
            path: The model file. It replaces only another model of its kind.
        """
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        return _model_summary(self.model) | super().summary()


@dataclass(frozen=True, eq=False, repr=False)
class Preparation(Result):
    """References that have been read, with no picture named yet. The table has each `reference` and its `label`.

    Attributes:
        model: The references, ready to name pictures.
        intake: The references that were skipped, and notes.
    """

    model: "References"
    intake: Intake

    @cached_property
    def table(self) -> Table:
        labels = np.repeat(np.array(self.model.classes, object), self.model.matcher.counts)
        return Table(reference=list(self.model.names), label=labels)

    @property
    def _headline(self) -> str:
        return f"{counted(len(self), 'reference')} for {counted(len(self.model.classes), 'label')}"

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Matches:
        """Name each picture after the reference that it most resembles.

        Args:
            images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
            value_range: Black and white in pictures deeper than 8 bits.
            bands: The bands to read, if not those that the model remembers: numbers from 1, ranges or names.
            workers: How many pictures to work on at once. By default, one for each core.
            executor: Runs the work in place of mottle's own threads.

        Returns:
            The `Matches`, with a row for each usable picture.
        """
        return self.model.predict(
            images, value_range=value_range, bands=bands, workers=workers, executor=executor
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Save the references as a model, which `mottle.load` opens.

        Args:
            path: The model file. It replaces only another model of its kind.
        """
        _one_label_note(self.model.classes)
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        return _model_summary(self.model) | super().summary()


def _one_label_note(classes: tuple[str, ...]) -> Intake:
    """Say that references of one label decide nothing, if that is what they are."""
    if len(classes) > 1:
        return Intake()
    return log_note(
        f"With only {classes[0]!r} to choose, every picture gets that label with probability 1. This cannot "
        "find defects, and neither can the unfamiliar flag: a cracked part still resembles a good one. "
        "To find them, run mottle train on a folder of good examples and a folder of bad ones."
    )


def _model_summary(model: "References") -> dict[str, Any]:
    return {
        "features": model.features,
        "divergence": model.divergence,
        "references": model.info()["classes"],
        "ignored_changes": model.ignored_changes,
        "heeded_changes": model.heeded_changes,
    }


@stored("references")
@dataclass(frozen=True, eq=False, repr=False)
class References(Predictor[Matches]):
    """Names pictures after the reference that each most resembles. Made by `mottle.match`.

    Attributes:
        recipe: The fixed steps from a picture to its row.
        classes: The labels, in natural order.
        encoder: The steps that were fitted to the references.
        matcher: The references' rows, the metric and the calibration of probabilities.
        features: The spec as it was given.
        divergence: How rows are compared.
        picture_shape: The references' median height and width at full size.
        names: The references' paths, sorted by label. Saving shortens those that leave the working folder.
        thumbnails: uint8 of shape (references, side, side, 3), for a report when the files are gone.
        profiles: A short curve of each reference's features, likewise, of shape (references, points).
        changes: The kinds of change that the references were augmented by. A plain divergence has none.
        heeded: For each label, those kinds that were dropped because it differs from another label by them.
        microns_per_pixel: The scale that its pictures state, if they agree on one.
    """

    kind: ClassVar[ModelKind] = "references"

    recipe: Recipe
    classes: tuple[str, ...]
    encoder: Encoder
    matcher: Matcher
    features: str
    divergence: Divergence
    picture_shape: tuple[int, int]
    names: tuple[str, ...]
    thumbnails: Annotated[Array, "references side side 3"]
    profiles: Annotated[Floats, "references points"]
    changes: tuple[str, ...] = ()
    heeded: tuple[tuple[str, ...], ...] = ()
    microns_per_pixel: float | None = None

    @property
    def ignored_changes(self) -> list[str]:
        """The kinds of change, such as `rotate` and `scale`, that are ignored for every label."""
        heeded = self.heeded_changes
        return [kind for kind in self.changes if kind not in heeded]

    @property
    def heeded_changes(self) -> dict[str, list[str]]:
        """Each kind of change that some labels differ by, with those labels. It is ignored for the others."""
        pairs = list(zip(self.classes, self.heeded, strict=False))
        by_kind = {kind: [label for label, kinds in pairs if kind in kinds] for kind in self.changes}
        return {kind: labels for kind, labels in by_kind.items() if labels}

    def predict_rows(self, rows: Floats) -> tuple[Floats, Mask]:
        scores = self._scores(rows)
        return scores.probabilities, scores.unfamiliar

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
            **self.describe_pictures(),
            "length": self.recipe.length,
            "holds": self.describe_contents(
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
        divergences, _ = self.matcher.metric.compare(self.encoder.apply(blank))
        if not sum(counts) == len(self.names) == len(self.thumbnails) == divergences.shape[1]:
            raise ValueError("its references do not match its arrays")
        if profiles(self.recipe, blank).shape[1] != self.profiles.shape[1]:
            raise ValueError("its profiles do not match its recipe")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Matches:
        def answer(rows: Floats) -> tuple[Array, ...]:
            return *self._scores(rows), profiles(recipe, rows)

        extraction = Extraction(collection.sources, recipe, pool)
        answers, intake = predict_in_batches(collection, extraction, answer)
        probabilities, divergences, nearest, unfamiliar, curves = answers
        return Matches(
            extraction.sources,
            self.classes,
            probabilities,
            unfamiliar,
            recipe,
            intake + _one_label_note(self.classes),
            self,
            divergences,
            nearest,
            curves,
        )

    def _scores(self, rows: Floats) -> MatchScores:
        return self.matcher.predict(self.encoder.apply(rows))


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


def profiles(recipe: Recipe, rows: Floats) -> Floats:
    """A short curve for each row, which a report can lay over a reference's.

    It is the first block's values, averaged over its cells and bands, and over neighbouring bins if there are many.

    >>> profiles(Recipe.of("classic-lbp+hog"), np.ones((2, 900), np.float32)).shape
    (2, 64)
    """
    block = recipe.applied[0]
    bins = block.descriptor.length if isinstance(block.descriptor, MapDescriptor) else block.length
    values = rows[:, recipe.spans[0]].reshape(len(rows), -1, bins).mean(axis=1)
    starts = np.arange(0, bins, -(-bins // _MOST_PROFILE_POINTS))
    return np.asarray(np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=bins), np.float32)

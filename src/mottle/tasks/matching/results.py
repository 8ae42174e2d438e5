"""What matching returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle.io.tables import save_csv
from mottle.tasks.classify.results import Predictions
from mottle.tasks.reading import noted
from mottle.tasks.results import Intake, Result, Table

if TYPE_CHECKING:
    from mottle.images.inputs import Input
    from mottle.tasks.matching.model import References


@dataclass(frozen=True, eq=False, repr=False)
class Matches(Predictions):
    """The best reference for each picture that could be read."""

    model: "References"
    divergences: Floats
    """From each label's nearest reference. Shape (pictures, classes)."""

    nearest: Integers
    """That reference's index into ``model.names``. Shape (pictures, classes)."""

    profiles: Floats
    """To compare with ``model.profiles``."""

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
        """Save the references as a model."""
        self.model.save(path)

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Save the table with a further column for each label's probability."""
        columns = [*self.table.columns, *(f"probability_{label}" for label in self.classes)]
        rows = ((*row, *each.tolist()) for row, each in zip(self.table, self.probabilities, strict=True))
        save_csv(path, columns, rows)

    def summary(self) -> dict[str, Any]:
        return _facts(self.model) | super().summary()


@dataclass(frozen=True, eq=False, repr=False)
class Preparation(Result):
    """References that have been read, with no picture named yet. The table lists them."""

    model: "References"
    intake: Intake

    @cached_property
    def table(self) -> Table:
        labels = np.repeat(np.array(self.model.classes, object), self.model.matcher.counts)
        return Table(reference=list(self.model.names), label=labels)

    def predict(self, images: "Input", **options: Any) -> Matches:
        return self.model.predict(images, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the references as a model."""
        one_label_remark(self.model.classes)
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        return _facts(self.model) | super().summary()


def one_label_remark(classes: tuple[str, ...]) -> Intake:
    """Say that references of one label decide nothing, if that is what they are."""
    if len(classes) > 1:
        return Intake()
    return noted(
        f"With only {classes[0]!r} to choose, every picture gets that label with probability 1. This cannot "
        "find defects, and neither can the unfamiliar flag: a cracked part still resembles a good one. "
        "To find them, run mottle train on a folder of good examples and a folder of bad ones."
    )


def _facts(model: "References") -> dict[str, Any]:
    return {"features": model.features, "divergence": model.divergence, "references": model.info()["classes"]}

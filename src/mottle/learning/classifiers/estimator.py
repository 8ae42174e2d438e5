"""The interface of a classifier."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.options import default_options, joined, spelled
from mottle.learning.transforms import moments


@dataclass(frozen=True)
class Estimator(ABC):
    """A classifier's hyperparameters. The first line of a subclass's docstring is its line in the help."""

    name: ClassVar[str]

    @abstractmethod
    def fit(self, rows: Floats, labels: Integers) -> Any:
        """Fit to labels 0, 1, ..., each of which occurs, and return a stored dataclass of arrays.

        That has ``scores(rows)``, the decision function, of shape (rows, classes), and ``values_per_row``, the size
        of its largest temporary array for one row, from which callers size their batches.
        """

    def fit_weighted(self, rows: Floats, labels: Integers, weights: Floats, originals: int | None) -> Any:
        """`fit`, with weights whose mean in each class is 1. Rows from ``originals`` on, if given, are augmented copies.

        By default the weights are met by systematic resampling, and copies count as any other row.
        """
        if (weights == 1).all():
            return self.fit(rows, labels)
        order = np.argsort(labels, kind="stable")
        resampled = np.repeat(
            order, np.diff(np.rint(np.cumsum(weights[order], dtype=float)), prepend=0).astype(int)
        )
        return self.fit(rows[resampled], labels[resampled])

    def with_labels(self, values: Array, present: Integers) -> "Estimator":
        """This estimator, told the user's label for each class and which classes it will be fitted to."""
        return self

    def __str__(self) -> str:
        return joined(self.name, spelled(self), default_options(type(self)))


def mean_and_spread(rows: Floats) -> tuple[Floats, float]:
    """The mean row, and the root mean square distance from it.

    Classifiers work in these units, so that one default suits histograms and pixels alike.
    """
    mean, variance = moments(rows)
    return mean, float(np.sqrt(variance.sum())) or 1.0

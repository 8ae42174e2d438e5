"""How far rows lie from a few references, judged with the help of altered copies of each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from mottle.arrays import Floats, Integers, Mask
from mottle.learning.distances import Distance, pairwise
from mottle.learning.stages import SEED, Projection

_DISCOUNTED_AXES = 48
_FITTED_ROWS = 2000
_HALVED_SHARE = 0.03
"""An axis that holds this share of the variance within labels counts half."""

_PULL = 0.3
"""How far a copy moves towards the mean of its reference's copies, where those of other labels are less alike."""

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows in a run for each reference: first its own, then those of its altered copies."""

    rows: Floats
    counts: Integers
    """The length of each run."""

    labels: Integers
    """Of each reference, in rising order."""

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> Integers:
        """The reference of each row."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def altered(self) -> Mask:
        return np.asarray(np.arange(len(self.rows)) != self.starts[self.owners])

    @property
    def originals(self) -> Floats:
        return np.asarray(self.rows[self.starts])

    def runs(self) -> list[Floats]:
        return np.split(self.rows, self.starts[1:])

    def subset(self, references: Mask) -> "Copies":
        return Copies(self.rows[references[self.owners]], self.counts[references], self.labels[references])


class Likeness(ABC):
    """A frozen dataclass of arrays that compares rows with references."""

    @abstractmethod
    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        """Divergences of shape (rows, references), and each row's remoteness from all the references."""

    @abstractmethod
    def drift(self, copies: Copies) -> float:
        """How remote an altered copy is from its own reference, on average."""


@dataclass(frozen=True, eq=False)
class PlainLikeness(Likeness):
    """A textbook divergence from each reference as it is."""

    references: Annotated[Floats, "references features"]
    distance: Distance

    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        divergences = pairwise(rows, self.references, self.distance)
        return divergences, self._remoteness(divergences.min(axis=1))

    def drift(self, copies: Copies) -> float:
        each = [pairwise(run[1:], run[:1], self.distance) for run in copies.runs()]
        return float(self._remoteness(np.concatenate(each)).mean())

    def _remoteness(self, divergences: Floats) -> Floats:
        """Growing as the square of a small difference, whatever the distance, so that one limit suits all."""
        return divergences**2 if self.distance in ("euclidean", "hellinger", "intersection") else divergences


@dataclass(frozen=True, eq=False)
class AdaptedLikeness(Likeness):
    """One minus the cosine to a reference's nearest copy, discounting the ways in which one label's copies differ.

    This is within-class covariance normalisation (Hatch, Kajarekar and Stolcke, 2006) along the leading axes.
    Remoteness is the squared distance with no discount, which keeps its scale however many labels there are.
    """

    centre: Annotated[Floats, "features"]
    exemplars: Annotated[Floats, "exemplars features"]
    """Less the centre, in a run for each reference."""

    counts: Annotated[Integers, "references"]
    discounts: Annotated[Floats, "features axes"]
    """The product of two rows' projections on these is taken from their own product."""

    lift: float
    """Added to every product, as if the rows lay above the centre, so that one near it still has a direction."""

    def __post_init__(self) -> None:
        if self.counts.min() < 1 or sum(self.counts.tolist()) != len(self.exemplars) or self.lift <= 0:
            raise ValueError("its copies do not match its references")

    @classmethod
    def fit(cls, copies: Copies) -> "AdaptedLikeness":
        centre = copies.rows.mean(axis=0)
        exemplars = copies.rows - centre
        within = exemplars - _run_means(exemplars, copies.labels[copies.owners])
        sample = within[np.random.default_rng(SEED).permutation(len(within))[:_FITTED_ROWS]]
        axes = Projection.principal(sample, _DISCOUNTED_AXES).axes
        variances = np.sum((sample @ axes) ** 2, axis=0)
        discounts = axes * np.sqrt(variances / (variances + _HALVED_SHARE * np.sum(sample**2) + _TINY))
        pulls = _PULL * (_run_means(exemplars, copies.owners) - exemplars)
        exemplars[copies.altered] += pulls[copies.altered]
        squares = np.sum(exemplars**2, axis=1) - np.sum((exemplars @ discounts) ** 2, axis=1)
        # A lone label surrounds the centre, so directions say nothing. From high above, angles are distances.
        height = 0.1 if copies.labels[0] != copies.labels[-1] else 30
        return cls(centre, exemplars, copies.counts, discounts, height * max(float(squares.mean()), _TINY))

    def compare(self, rows: Floats) -> tuple[Floats, Floats]:
        exemplars, squares, projections, lengths = self._prepared
        ours, our_squares, our_projections, our_lengths = self._measured(rows - self.centre)
        products = ours @ exemplars.T
        remoteness = np.maximum(our_squares + np.min(squares - 2 * products, axis=1), 0)
        products += self.lift - our_projections @ projections.T
        nearest = np.maximum.reduceat(products / lengths, np.cumsum(self.counts) - self.counts, axis=1)
        divergences = np.maximum(1 - nearest / our_lengths[:, None], 0).round(12)
        return divergences.astype(np.float32), remoteness.astype(np.float32)

    def drift(self, copies: Copies) -> float:
        gaps = [np.sum((run[1:] - run[0]) ** 2, axis=1) for run in copies.runs()]
        return float(np.concatenate(gaps).mean())

    @cached_property
    def _prepared(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._measured(self.exemplars)

    def _measured(self, centred: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Rows, their squares, projections and discounted lengths.

        They are float64 since BLAS rounds a row differently in different company, which float32 would show.
        """
        rows = centred.astype(np.float64)
        squares, projections = np.einsum("ij,ij->i", rows, rows), rows @ self.discounts
        lengths = np.sqrt(np.maximum(squares - np.sum(projections**2, axis=1), 0) + self.lift)
        return rows, squares, projections, lengths


def _run_means(rows: Floats, keys: Integers) -> Floats:
    """For each row, the mean of those with its key. The keys are sorted."""
    _, starts, counts = np.unique(keys, return_index=True, return_counts=True)
    return np.repeat(np.add.reduceat(rows, starts) / counts[:, None].astype(np.float32), counts, axis=0)

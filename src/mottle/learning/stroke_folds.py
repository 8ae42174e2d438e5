"""Cross-validation for samples that come in strokes, whose neighbours are all but copies of each other."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.display import counted
from mottle._core.tags import stored
from mottle.learning.splits import connected_components

Unit: TypeAlias = Literal["pictures", "strokes", "areas"]

FOLDS = 3
_CELL, _NEAR_CELLS = 4, 4
"""Strokes of one class are held out together if they come within so many cells of so many pixels."""

_LARGE_AREA, _LARGE_EXTENT = 8192, 512
"""A stroke with this many pixels, or this long a box, is an area."""

_MOST_OF_CLASS = 0.85
"""If two strokes have more of a class's samples, its areas are held out in squares: the two may look unalike."""

_LEAST_SQUARE, _SQUARES_ACROSS = 64, 4
_RIM = 1 / 8
"""The share of a square's side, along each edge, that is not scored."""

SAMPLE = np.dtype([(name, np.int64) for name in ("label", "picture", "stroke", "area", "row", "column")])
"""Where a sample comes from. `area` counts the pixels of its stroke, at least those nearby."""


class Folds(NamedTuple):
    fold: Integers
    """The fold that holds each sample out; -1 in a class that has only one stroke, and is always learnt from."""

    group: Integers
    """Equal for the samples of one picture, stroke or square."""

    scored: Mask
    unit: Unit


@stored("stroke-score")
@dataclass(frozen=True, eq=False)
class StrokeScore:
    """How well marked pixels were labelled by classifiers that had not learnt from their stroke, or their picture."""

    classes: Annotated[Integers, "classes"]
    """The classes' values in the marks."""

    confusion: Annotated[Integers, "classes classes"]
    """Counts of sampled pixels, with true classes in rows. A class that could not be held out has none."""

    unit: Unit
    """What was held out."""

    units: int

    @property
    def scored(self) -> Mask:
        return np.asarray(self.confusion.any(axis=1))

    @property
    def recall(self) -> Floats:
        """For each class; NaN for one that is not scored."""
        return np.diag(self.shares)

    @property
    def iou(self) -> Floats:
        """Intersection over union for each class, if all were equally common; NaN for one that is not scored."""
        return np.asarray(self.recall / (1 + np.nansum(self.shares, axis=0) - self.recall))

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the scored classes, if there are any."""
        return float(self.recall[self.scored].mean()) if self.scored.any() else None

    @property
    def shares(self) -> Floats:
        return np.asarray(self.confusion / np.where(self.scored, self.confusion.sum(axis=1), np.nan)[:, None])

    def merged(self, values: Array) -> "StrokeScore":
        """The score once each class has its value in a table, so that confusing two with one value is no error."""
        classes, index = np.unique(values[self.classes], return_inverse=True)
        members = np.eye(len(classes), dtype=np.int64)[index]
        return replace(self, classes=classes.astype(np.int64), confusion=members.T @ self.confusion @ members)

    def sentence(self, names: dict[int, str] | None = None) -> str:
        """The score in words, with what was held out. `names` are by the classes' values."""
        if self.balanced_accuracy is None:
            return "There is no honest score, since each class is marked in one place: add a stroke of each elsewhere."
        held = {
            "pictures": f"pictures ({self.units:,} in all), so it is what to expect of further pictures like them",
            "strokes": f"strokes ({self.units:,} in all) of the same pictures, so other pictures may do worse",
            "areas": f"strokes and squares of large marks ({self.units:,} in all) of the same pictures, so other "
            "places and pictures may do worse",
        }[self.unit]
        words = f"{self.balanced_accuracy:.1%} of marked pixels are right, averaged over classes, on held-out {held}."
        if lone := [
            (names or {}).get(value, f"class {value}") for value in self.classes[~self.scored].tolist()
        ]:
            words += (
                f" It leaves out {counted(len(lone), 'class', 'classes')} with a single stroke or patch, which cannot be "
                f"scored honestly: add another, elsewhere, for {', '.join(lone)}."
            )
        return words


def stroke_folds(samples: np.ndarray) -> Folds:
    """Hold out whole pictures if there are enough with every class, or else whole strokes and squares of areas.

    `samples` are of the type `SAMPLE`, with labels from 0.
    """
    labels, everything = samples["label"], np.ones(len(samples), np.bool_)
    pictures = _numbered(samples["picture"])
    if pictures.max() + 1 >= FOLDS and ((fold := _dealt(pictures, labels)) >= 0).all():
        return Folds(fold, pictures, everything, "pictures")
    pieces = _numbered(pictures, samples["stroke"], labels)
    areas = np.zeros(pieces.max() + 1, np.int64)
    np.maximum.at(areas, pieces, samples["area"])
    joined = _joined(samples, pieces, _numbered(pictures, labels))
    strokes = joined[pieces]
    spreads = np.array([_spread(samples[axis], strokes) for axis in ("row", "column")])
    extent = spreads.max(axis=0)
    large = ((np.bincount(joined, areas) >= _LARGE_AREA) | (extent >= _LARGE_EXTENT))[strokes]
    for label in range(labels.max() + 1):
        counts = np.sort(np.bincount(strokes[labels == label]))
        large[labels == label] &= counts[-2:].sum() > _MOST_OF_CLASS * counts.sum()
    side = max(_LEAST_SQUARE, int(np.median(extent[strokes[large]])) // _SQUARES_ACROSS) if large.any() else 1
    squares, within = np.divmod([samples["row"], samples["column"]], side)
    thin = spreads[:, strokes] < side // 2  # Cut only along its length, or it might lie wholly in the rims.
    squares, within = np.where(thin, -1 - strokes, squares), np.where(thin, side // 2, within)
    groups = _numbered(pictures, np.where(large, -1, strokes), *(squares * large))
    fold = _dealt(groups, labels)
    inner = ((within >= _RIM * side) & (within < (1 - _RIM) * side)).all(axis=0)
    scored = (fold >= 0) & (inner | ~large)
    return Folds(fold, groups, scored, "areas" if large.any() else "strokes")


def _joined(samples: np.ndarray, pieces: Integers, layers: Integers) -> Integers:
    """A number for each piece, which is that of any near it in its layer: dashes, hatching or a cluster of points."""
    rows, columns = samples["row"] // _CELL, samples["column"] // _CELL
    height, width = rows.max() + _NEAR_CELLS + 1, columns.max() + _NEAR_CELLS + 1
    cells, firsts, own = np.unique(
        (layers * height + rows) * width + columns, return_index=True, return_inverse=True
    )
    owners = pieces[firsts]
    pairs = [np.column_stack([pieces, owners[own]])]
    for down, across in product(range(_NEAR_CELLS + 1), range(-_NEAR_CELLS, _NEAR_CELLS + 1)):
        wanted = cells + down * width + across
        found = np.searchsorted(cells[:-1], wanted)
        pairs.append(np.column_stack([owners, owners[found]])[cells[found] == wanted])
    return connected_components(pieces.max() + 1, np.concatenate(pairs))


def _numbered(*keys: Integers) -> Integers:
    """A number from 0 for each distinct combination."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        ranks = np.unique(key, return_inverse=True)[1]
        numbers = np.unique(numbers * len(key) + ranks, return_inverse=True)[1]
    return numbers


def _spread(values: Integers, groups: Integers) -> Integers:
    low, high = np.full(groups.max() + 1, values.max()), np.full(groups.max() + 1, values.min())
    np.minimum.at(low, groups, values)
    np.maximum.at(high, groups, values)
    return np.asarray(high - low)


def _dealt(groups: Integers, labels: Integers) -> Integers:
    """Each sample's fold, with its group's, and with every class spread evenly; -1 if its class lies in one fold."""
    counts = np.zeros((groups.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (groups, labels), 1)
    folds, held = np.full(len(counts), -1), np.zeros((FOLDS, counts.shape[1]), np.int64)
    for label in np.argsort(np.count_nonzero(counts, axis=0), kind="stable"):
        for group in np.argsort(-counts[:, label], kind="stable")[: np.count_nonzero(counts[:, label])]:
            if folds[group] < 0:
                folds[group] = np.lexsort((held.sum(axis=1), held[:, label]))[0]
                held[folds[group]] += counts[group]
    return np.where(np.count_nonzero(held, axis=0)[labels] > 1, folds[groups], -1)

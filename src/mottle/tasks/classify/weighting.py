"""How much each class and picture counts in training, and the recall that a class must reach."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mottle._core.arguments import is_number
from mottle._core.arrays import Floats, Integers
from mottle.errors import DataError, OptionError, unknown_name
from mottle.images.names import spelled_as
from mottle.images.sources import Source


class Weighting(NamedTuple):
    shares: Floats | None = None
    """As `CrossValidation.shares`."""

    samples: Floats | None = None
    """A weight for each picture that was read."""

    @classmethod
    def of(
        cls,
        class_weight: Any,
        by_source: dict[Source, float] | None,
        sources: list[Source],
        classes: tuple[str, ...],
        labels: Integers,
    ) -> "Weighting":
        """As in scikit-learn, a picture's weight is the product of its class's and its own."""
        samples = None if by_source is None else np.array([by_source[source] for source in sources])
        totals = np.bincount(labels, samples).astype(float)
        if not totals.all():
            raise DataError(
                f"sample_weight is 0 for all of the class {classes[totals.argmin()]!r}: leave those out"
            )
        if class_weight is None and samples is None:
            return cls()
        if isinstance(class_weight, Mapping):
            for label, weight in class_weight.items():
                totals[class_index(label, classes)] *= weight
        elif class_weight == "balanced":
            totals[:] = 1
        return cls(totals / totals.sum(), samples)


def checked_class_weight(class_weight: Any, classifiers_named: bool) -> Any:
    """The option as None, "balanced" or a mapping."""
    if isinstance(class_weight, Mapping):
        if all(is_number(weight) and 0 < weight < np.inf for weight in class_weight.values()):
            return class_weight
    elif class_weight is None or (isinstance(class_weight, str) and class_weight in ("auto", "balanced")):
        return (None if classifiers_named else "balanced") if class_weight == "auto" else class_weight
    raise OptionError(
        f"class_weight={class_weight!r:.60} is not understood: give 'balanced', None, or a dict from label to a "
        "weight above 0"
    )


def checked_sample_weight(sample_weight: Any, listed: list[Source]) -> dict[Source, float] | None:
    """The weight of each listed picture."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if (
        weights.shape != (len(listed),)
        or weights.dtype.kind not in "buif"
        or not 0 <= weights.min() <= weights.max() < np.inf
    ):
        raise OptionError(
            f"sample_weight must hold a number of 0 or more for each of the {len(listed):,} pictures"
        )
    return dict(zip(listed, weights.astype(float).tolist(), strict=True))


def checked_recall(recall: Any, classes: tuple[str, ...]) -> tuple[str, float] | None:
    """The class and the share, from a dict of one item or from a text.

    >>> checked_recall("Crack=95%", ("crack", "good")), checked_recall({1: 0.9}, ("0", "1"))
    (('crack', 0.95), ('1', 0.9))
    """
    if recall is None:
        return None
    label, share = (
        next(iter(recall.items())) if isinstance(recall, Mapping) and len(recall) == 1 else (None, None)
    )
    if isinstance(recall, str):
        label, _, text = recall.strip().rpartition("=")
        try:
            share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            share = None
    if label == "" or not (isinstance(share, Real) and 0 < float(share) <= 1):
        raise OptionError(
            f"recall={recall!r:.60} is not understood: give one class and a share, as in crack=0.95"
        )
    return classes[class_index(label, classes)], float(share)


def class_index(label: object, classes: tuple[str, ...]) -> int:
    """The place of a class that an option names, in any letter case."""
    if (name := spelled_as(classes)(str(label))) not in classes:
        raise unknown_name("class", str(label), classes)
    return classes.index(name)

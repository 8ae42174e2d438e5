"""A user's scikit-learn classifier, adapted to mottle's interface. scikit-learn is imported only if one is given."""

from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle.errors import OptionError
from mottle.learning import current_seed
from mottle.learning.classifiers.estimator import Estimator

_MIN_PROBABILITY = 1e-6
_MAX_SCORE = 1e6
_MIN_LEAD = 1e-4
"""The predicted class leads by this share of the runner-up's score, which survives float32 and the softmax."""


@dataclass(frozen=True, eq=False)
class Adapter(Estimator):
    """A scikit-learn classifier, which is cloned for each fit. It equals only itself."""

    template: Any
    values: Array | None = None
    """The user's label for each class that it is to be fitted to."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, given: Any) -> "Adapter":
        """Raises OptionError for anything but an instance of a classifier."""
        if isinstance(given, type):
            raise OptionError(f"classifier={given.__name__} is a class: give an instance, {given.__name__}()")
        kind = _kind_of(given) if hasattr(given, "fit") else None
        if kind not in (None, "classifier"):
            raise OptionError(f"classifier={given!r:.60} is not a classifier: its kind is {kind!r}")
        # A stack of classifiers has no predict until it is fitted, so its kind is trusted.
        if kind is None and not (hasattr(given, "fit") and hasattr(given, "predict")):
            raise OptionError(
                f"classifier={given!r:.60} is not text, and has no fit and predict: give a name with its options, "
                "'auto', or a scikit-learn classifier"
            )
        return cls(given)

    def with_labels(self, values: Array, present: Integers) -> "Adapter":
        """Class weights lose the classes that this fold lacks, which scikit-learn would take for mistakes."""
        template = _clone(self.template)
        absent = set(map(str, np.delete(values, present)))
        # A manifest's 1 and a folder's "1" are one label.
        numbers = {str(value): value for value in values.tolist()} if values.dtype.kind in "iu" else {}
        for name, weights in _class_weights(template).items():
            kept = {
                numbers.get(str(key), key): each for key, each in weights.items() if str(key) not in absent
            }
            template.set_params(**{name: kept})
        return replace(self, template=template, values=values[present])

    def fit_weighted(self, rows: Floats, labels: Integers, weights: Floats, originals: int | None) -> Any:
        if (weights != 1).any() and "sample_weight" in signature(self.template.fit).parameters:
            return self.fit(rows, labels, sample_weight=weights)
        return super().fit_weighted(rows, labels, weights, originals)

    def fit(self, rows: Floats, labels: Integers, **options: Any) -> "FittedAdapter":
        """Fit to the user's own labels or, if it refuses those as XGBoost does, to their ranks."""
        values = np.arange(labels.max() + 1) if self.values is None else self.values
        try:
            return self._fit_as(values, rows, labels, options)
        except (ValueError, TypeError):
            ranks = np.unique(values, return_inverse=True)[1]
            if ranks.tolist() != values.tolist() and not _class_weights(self.template):
                with suppress(ValueError, TypeError):
                    return self._fit_as(ranks, rows, labels, options)
            raise

    def _fit_as(
        self, values: Array, rows: Floats, labels: Integers, options: dict[str, Any]
    ) -> "FittedAdapter":
        estimator = _clone(self.template)
        fill_random_states(estimator)
        # A step with copy=False would overwrite the rows.
        estimator.fit(rows.copy(), values[labels], **options)
        return FittedAdapter(estimator, values, rows.shape[1])

    def __str__(self) -> str:
        text = " ".join(repr(self.template).split())
        return type(self.template).__name__ if text.startswith("<") else text  # An address would vary.


@dataclass(frozen=True, eq=False)
class FittedAdapter:
    estimator: Any
    values: Array
    """What the estimator calls each class."""

    values_per_row: int

    @property
    def why_not_storable(self) -> str:
        return (
            f"this model holds a {type(self.estimator).__name__}, which a model file cannot, since opening one never "
            "runs code: keep it with pickle or joblib, or train with a named classifier such as 'svm'"
        )

    def scores(self, rows: Floats) -> Floats:
        """Its own scores, with the class that its ``predict`` gives raised to the top where they disagree or tie."""
        columns = {value: column for column, value in enumerate(self.values.tolist())}
        answers = np.ravel(self.estimator.predict(rows.copy())).tolist()
        if strangers := set(answers) - columns.keys():
            raise OptionError(
                f"{type(self.estimator).__name__} predicted {strangers.pop()!r}, which is no label: give a classifier"
            )
        predicted = np.arange(len(columns)) == np.array([columns[answer] for answer in answers])[:, None]
        scores = predicted.astype(np.float32)
        if (own := self._own_scores(rows.copy())) is not None and own.shape == scores.shape:
            order = np.asarray(getattr(self.estimator, "classes_", np.sort(self.values))).tolist()
            scores[:, [columns[value] for value in order]] = np.nan_to_num(own).clip(-_MAX_SCORE, _MAX_SCORE)
        runner_up = scores.max(axis=1, where=~predicted, initial=-_MAX_SCORE)
        scores[predicted] = np.maximum(scores[predicted], runner_up + _MIN_LEAD * (1 + np.abs(runner_up)))
        return np.asarray(scores)

    def _own_scores(self, rows: Floats) -> Floats | None:
        """Log probabilities, or else the decision function, in the order of its ``classes_``."""
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(np.log(np.maximum(self.estimator.predict_proba(rows), 0) + _MIN_PROBABILITY))
        if not hasattr(self.estimator, "decision_function"):
            return None
        margins = np.asarray(self.estimator.decision_function(rows))
        if margins.size == len(rows):  # Of two classes, only the second is scored.
            return np.asarray(margins.reshape(-1, 1) * [-0.5, 0.5])
        by_pair = any(
            name.endswith("_shape") and each == "ovo" for name, each in _parameters(self.estimator).items()
        )
        return None if by_pair else margins


def fill_random_states(value: Any) -> None:
    """Set each ``random_state`` that is None to the seed: in an estimator or splitter, and in those that it holds."""
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            fill_random_states(each)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        parameters = value.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            value.set_params(random_state=current_seed())
        fill_random_states(parameters)
    elif not isinstance(value, type) and getattr(value, "random_state", 0) is None:
        value.random_state = current_seed()


def _kind_of(estimator: Any) -> Any:
    """What it declares itself to be, such as "classifier" or "regressor", if anything."""
    from sklearn.utils import get_tags

    kind = getattr(estimator, "_estimator_type", None)
    with suppress(AttributeError):  # It need not inherit from BaseEstimator.
        kind = get_tags(estimator).estimator_type or kind
    return kind


def _clone(estimator: Any) -> Any:
    from sklearn.base import clone

    return clone(estimator, safe=False)


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _class_weights(estimator: Any) -> dict[str, dict[Any, float]]:
    """Its parameters, at any depth, that are keyed by label."""
    parameters = _parameters(estimator).items()
    return {
        name: each for name, each in parameters if name.endswith("class_weight") and isinstance(each, dict)
    }

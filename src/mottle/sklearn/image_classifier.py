"""`mottle.train` as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mottle._core.arrays import Array, Floats, Range
from mottle.sklearn.transformers import TakesPictures, pictures_in
from mottle.tasks.base.reading import refuse_skipped
from mottle.tasks.classify.training import train


class ImageClassifier(TakesPictures, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Names pictures or paths. The parameters are those of `mottle.train`.

    After fitting, ``training_`` holds the score and the report, and ``model_`` can be saved.
    """

    def __init__(
        self,
        features: str | Sequence[str] = "auto",
        classifier: str | Sequence[str] = "auto",
        *,
        value_range: Range | None = None,
        workers: int | None = None,
    ) -> None:
        self.features = features
        self.classifier = classifier
        self.value_range = value_range
        self.workers = workers

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """``groups`` names each picture's group, for the validation that chooses and calibrates the model."""
        check_classification_targets(y)
        self.classes_, numbers = np.unique(np.ravel(y), return_inverse=True)
        training = train(
            pictures_in(X), [str(name) for name in self.classes_[numbers]], groups=groups, **self.get_params()
        )
        refuse_skipped(training.intake.skipped)
        self.training_, self.model_ = training, training.model
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with a column for each of ``classes_``."""
        check_is_fitted(self)
        predictions = self.model_.predict(pictures_in(X), workers=self.workers)
        refuse_skipped(predictions.intake.skipped)
        return predictions.probabilities[:, [self.model_.classes.index(str(name)) for name in self.classes_]]

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __getstate__(self) -> dict[str, Any]:
        """Without ``training_``, which refers to every training picture."""
        return {name: value for name, value in super().__getstate__().items() if name != "training_"}

"""`mottle.train` as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mottle._core.arrays import Array, Floats, Range
from mottle.features.functions import FeatureSpec
from mottle.images.bands import BandList
from mottle.sklearn.transformers import TakesPictures, pictures_in
from mottle.tasks.base.reading import refuse_skipped
from mottle.tasks.classify.training import train


class ImageClassifier(TakesPictures, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`mottle.train` as a scikit-learn classifier, whose samples are pictures or paths.

    Args:
        features: A spec or a function of a picture, or a list of those to compare.
        classifier: A name with its options or a scikit-learn classifier, or a list of those to compare. The
            parameters of a lone scikit-learn classifier are nested, as in `classifier__C`.
        cv: The splits that `training_` is scored on, as in `mottle.train`.
        augment: The changed copies to learn from, as in `mottle.train`: `"auto"`, `"none"` or some kinds of change.
        class_weight: `"balanced"`, None, or a dict from label to weight, in which a missing label has 1. `"auto"` is
            `"balanced"` unless you name the classifier.
        seed: The seed of the folds, samples, copies and random fits.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many threads read pictures; by default one for each core.

    Attributes:
        classes_: The sorted labels, in the type that `y` had.
        model_: The fitted `mottle.Classifier`.
        training_: The `mottle.Training`, with the score and the report. It is not pickled.
    """

    def __init__(
        self,
        features: FeatureSpec | Sequence[FeatureSpec] = "auto",
        classifier: Any = "auto",
        *,
        cv: Any = None,
        augment: str | Sequence[str] | None = None,
        class_weight: str | Mapping[Any, float] | None = "auto",
        seed: int = 0,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
    ) -> None:
        self.features = features
        self.classifier = classifier
        self.cv = cv
        self.augment = augment
        self.class_weight = class_weight
        self.seed = seed
        self.value_range = value_range
        self.bands = bands
        self.workers = workers

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Choose, fit and calibrate a model.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.
            y: A label for each picture.
            groups: A name for each picture's group, which validation keeps whole.
            sample_weight: A weight for each picture, which multiplies its class's. Those of weight 0 are not fitted.

        Returns:
            This classifier.
        """
        check_classification_targets(y)
        self.classes_ = np.unique(np.ravel(y))
        options = self.get_params(deep=False) | {"class_weight": self._class_weight_by_name()}
        training = train(pictures_in(X), np.ravel(y), groups=groups, sample_weight=sample_weight, **options)
        refuse_skipped(training.intake.skipped)
        self.training_, self.model_ = training, training.model
        return self

    def _class_weight_by_name(self) -> Any:
        """As in scikit-learn, keys match labels by equality, and spare ones are allowed if every class has one."""
        given = self.class_weight
        if not isinstance(given, Mapping):
            return given
        known = {str(label): given[label] for label in self.classes_ if label in given}
        return known if len(known) in (len(given), len(self.classes_)) else given

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.

        Returns:
            Float64 of shape (pictures, classes), in the order of `classes_`.
        """
        check_is_fitted(self)
        predictions = self.model_.predict(pictures_in(X), workers=self.workers)
        refuse_skipped(predictions.intake.skipped)
        return predictions.probabilities[:, [self.model_.classes.index(str(name)) for name in self.classes_]]

    def predict(self, X: Any) -> Array:
        """Name pictures.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.

        Returns:
            One of `classes_` for each picture.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __getstate__(self) -> dict[str, Any]:
        """Without ``training_``, which refers to every training picture."""
        return {name: value for name, value in super().__getstate__().items() if name != "training_"}

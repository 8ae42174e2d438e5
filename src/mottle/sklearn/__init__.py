"""mottle for scikit-learn's `Pipeline` and `GridSearchCV`: a classifier, and a transformer for each descriptor."""

from typing import Any

from mottle.descriptors.registry import BUILT_IN, DESCRIPTORS
from mottle.sklearn.image_classifier import ImageClassifier
from mottle.sklearn.transformers import Features, transformer_for

_TRANSFORMERS = {DESCRIPTORS[name].__name__: transformer_for(DESCRIPTORS[name]) for name in BUILT_IN}
__all__ = ["Features", "ImageClassifier", *_TRANSFORMERS]


def __getattr__(name: str) -> Any:
    if name not in _TRANSFORMERS:
        raise AttributeError(f"mottle.sklearn has no {name!r}; it has {', '.join(__all__)}")
    return _TRANSFORMERS[name]


def __dir__() -> list[str]:
    return __all__

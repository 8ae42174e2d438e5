"""Brings the contents of an older model file up to the current format, one version at a time.

A migration works on the header's JSON and on the named arrays, and never on classes, which will have changed by the
time it runs. Adding a field with a default needs none. Changing what a stored key means does.
"""

from collections.abc import Callable
from typing import Any

from mottle._core.arrays import Array

_TAGS_OF_CLASSES = {
    "AdaptedLikeness": "adapted-metric",
    "BagOfWords": "bag-of-words",
    "Classifier": "classifier",
    "Depth": "depth",
    "Elastic": "elastic",
    "Encoder": "encoder",
    "Extractor": "extractor",
    "Familiarity": "novelty",
    "FisherVector": "fisher-vector",
    "Gallery": "faces",
    "Gaussian": "gaussian-kernel",
    "Groups": "groups",
    "HiddenLayerHead": "hidden-layer",
    "KernelHead": "kernel-ridge",
    "LBPH": "lbph",
    "LinearHead": "linear",
    "Manifold": "manifold",
    "Matcher": "matcher",
    "MergedBins": "merged-bins",
    "Neighborhood": "neighborhood",
    "NeighborsHead": "nearest-neighbors",
    "PairwiseHead": "one-vs-one-svm",
    "PlainLikeness": "plain-metric",
    "Projection": "projection",
    "Recipe": "recipe",
    "References": "references",
    "Scaling": "scaling",
    "Scorer": "scorer",
    "Segmentation": "segmentation",
    "Segmenter": "segmenter",
    "SquareRoot": "square-root",
}
_KEYS_OF_FIELDS = {"sharpness": "inverse_temperature", "familiarity": "novelty", "likeness": "metric"}


def _from_class_names(tree: Any, arrays: dict[str, Array]) -> Any:
    """Format 1 named the code's classes and fields, and gave face recipes no version."""
    if isinstance(tree, list):
        return [_from_class_names(item, arrays) for item in tree]
    if not isinstance(tree, dict) or "type" not in tree:
        return tree
    node = {_KEYS_OF_FIELDS.get(key, key): _from_class_names(value, arrays) for key, value in tree.items()}
    node["type"] = _TAGS_OF_CLASSES[tree["type"]]
    return node | {"version": 1} if node["type"] in ("elastic", "lbph") else node


_MIGRATIONS: dict[int, Callable[[Any, dict[str, Array]], Any]] = {1: _from_class_names}
"""From each format to the next. One returns the new tree, and may change the arrays in place."""

FORMAT_VERSION = max(_MIGRATIONS) + 1


def migrated(tree: Any, arrays: dict[str, Array], version: int) -> Any:
    """A model's tree in the current format.

    >>> migrated({"type": "Elastic"}, {}, 1)
    {'type': 'elastic', 'version': 1}
    """
    for step in range(version, FORMAT_VERSION):
        tree = _MIGRATIONS[step](tree, arrays)
    return tree

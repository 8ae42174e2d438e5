"""Transformers from pictures to feature rows."""

from collections.abc import Sequence
from dataclasses import field, make_dataclass
from inspect import getdoc
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mottle._core.arrays import Array, Floats, Range
from mottle._core.geometry import Box, Size
from mottle._core.options import joined, spell
from mottle.descriptors.base import Descriptor
from mottle.errors import DataError, PictureError
from mottle.features.functions import FeatureSpec
from mottle.features.recipe import Recipe
from mottle.features.spec import defaults_of, parse_spec
from mottle.images.bands import BandList
from mottle.images.inputs import collect
from mottle.images.manifest_rows import is_pandas
from mottle.images.sources import Source, are_band_pictures, has_bands_first
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor
from mottle.tasks.base.reading import refuse_skipped


def pictures_in(samples: Any) -> Any:
    """scikit-learn's X, whose first axis is always the samples, as mottle's input."""
    # A frame of several columns is a manifest. A lone column holds pictures, whatever its name.
    if is_pandas(samples) and samples.shape[1] > 1:
        listed = collect(samples)
        refuse_skipped(listed.skipped)
        if len(listed.sources) != len(samples):
            raise DataError(
                "X has empty or repeated rows, which a manifest counts once: give its column of pictures"
            )
        return listed.sources
    if not hasattr(samples, "__array__"):
        return _single_pictures(samples) if isinstance(samples, list | tuple) else samples
    array = np.asarray(samples)
    if array.dtype.kind in "OUT" and array.shape[1:] in ((), (1,)):
        return _single_pictures(array.ravel().tolist())
    if array.ndim < 3:
        raise DataError(
            f"X has the shape {array.shape}, but each sample must be a picture or a path: "
            "reshape rows to (n, height, width), or put a single picture in a list"
        )
    is_plain = array.shape[2] > 4 and array.shape[3:] in ((), (3,)) and not are_band_pictures([array])
    return array if is_plain else _single_pictures(list(array))


def _single_pictures(samples: Sequence[Any]) -> Sequence[Any]:
    """Keeps a sample with bands from being read as a stack of pictures, which would give several rows."""
    shapes = {index: each.shape for index, each in enumerate(samples) if isinstance(each, np.ndarray)}
    for index, shape in shapes.items():
        if len(shape) > 3 or (len(shape) == 3 and has_bands_first(shape)):
            raise DataError(
                f"X[{index}] has the shape {shape}, but each sample must be one picture: "
                "give (height, width) or (height, width, bands), with the channels last"
            )
    banded = {index for index, shape in shapes.items() if shape[2:] not in ((), (1,), (3,), (4,))}
    return [Source(f"#{index}", each) if index in banded else each for index, each in enumerate(samples)]


class TakesPictures:
    """Tells scikit-learn that samples are pictures or paths, not rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


class _Transformer(TakesPictures, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    value_range: Range | None
    bands: BandList | None
    workers: int | None

    def _spec(self) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn whatever the spec leaves to training, and the range of deep pictures.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.
            y: Ignored.

        Returns:
            This transformer.
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit and transform, reading each picture once.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.
            y: Ignored.

        Returns:
            Float32 of shape (pictures, features).
        """
        self.extractor_, rows = Extractor.fit(
            pictures_in(X), self._spec(), self.value_range, Pool(self.workers), self.bands
        )
        return rows

    def transform(self, X: Any) -> Floats:
        """Compute features. If nothing is left to training, and the pictures have no bands, it needs no fitting.

        Args:
            X: Pictures or paths, or a DataFrame that lists them.

        Returns:
            Float32 of shape (pictures, features).
        """
        pictures = pictures_in(X)
        try:
            return self._extractor().transform(pictures, Pool(self.workers))
        except PictureError as error:
            if not hasattr(self, "extractor_") and "where grey or RGB" in str(error):
                raise PictureError(f"{error}; or call fit first, which learns each band's range") from None
            raise

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns.

        Args:
            input_features: Ignored.

        Returns:
            An object array with a distinct name for each feature.
        """
        return np.array(self._extractor().names(), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        """A transformer with nothing to learn counts as fitted, which is what a pipeline asks of its steps."""
        spec = self._spec()
        return hasattr(self, "extractor_") or (isinstance(spec, str) and not Recipe.of(spec).learns)

    def _extractor(self) -> Extractor:
        check_is_fitted(self)
        if hasattr(self, "extractor_"):
            return self.extractor_
        return Extractor.unfitted(Recipe.of(self._spec(), self.value_range, self.bands))


class Features(_Transformer):
    """The features of any spec.

    Args:
        spec: A spec such as `"lbp+hog"`, a function of a picture, or a list of those to join.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many threads read pictures; by default one for each core.

    >>> Features("lbp+mean-rgb").fit_transform(np.zeros((5, 16, 16), np.uint8)).shape
    (5, 13)
    """

    def __init__(
        self,
        spec: FeatureSpec = "multiscale-lbp",
        *,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
    ):
        self.spec = spec
        self.value_range = value_range
        self.bands = bands
        self.workers = workers

    def _spec(self) -> FeatureSpec:
        return self.spec


def transformer_for(descriptor: type[Descriptor]) -> type:
    """A transformer whose parameters are the descriptor's options in a spec."""
    (block,) = parse_spec(descriptor.name)
    defaults = {name: value for part in block.parts for name, value in vars(part).items()}
    parameters = {key: defaults[key.replace("-", "_")] for key in block.options}

    def _spec(self: Any) -> str:
        options = {key: _spelled(getattr(self, key.replace("-", "_"))) for key in parameters}
        return joined(descriptor.name, options, defaults_of(descriptor))

    fields = [(key.replace("-", "_"), Any, field(default=_plain(value))) for key, value in parameters.items()]
    fields += [(name, Any, field(default=None)) for name in ("value_range", "workers", "bands")]
    summary = (getdoc(descriptor) or "").partition("\n")[0]
    arguments = [
        f"{key.replace('-', '_')}: The spec's option `{key}`. By default `{_plain(value)!r}`."
        for key, value in parameters.items()
    ]
    arguments += [
        "value_range: Black and white in pictures deeper than 8 bits.",
        "workers: How many threads read pictures; by default one for each core.",
        "bands: The bands to read, as numbers from 1, ranges or names. By default, all.",
    ]
    about = f"The parameters are the options of `{descriptor.name}` in a spec. A size is one number, or (height, width)."
    namespace = {"_spec": _spec, "__doc__": "\n    ".join([f"{summary}\n\n{about}\n\nArgs:", *arguments])}
    made = make_dataclass(
        descriptor.__name__, fields, bases=(_Transformer,), namespace=namespace, repr=False, eq=False
    )
    made.__module__ = "mottle.sklearn"  # Where pickle finds it.
    return made


def _plain(value: Any) -> Any:
    if isinstance(value, Size):
        return value.width if value.width == value.height else value.shape
    return value


def _spelled(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, tuple | list) and not isinstance(value, Size | Box):
        return "x".join(map(spell, value[::-1] if len(value) == 2 else value))
    return spell(value)

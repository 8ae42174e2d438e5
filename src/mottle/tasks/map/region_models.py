"""The models that `map` makes: of textures that are found without labels, and of classes that were marked."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Mask
from mottle._core.limits import CELL_SIDE, MAP_LABELS
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.errors import DataError, ModelFileError
from mottle.features.depth import Depth
from mottle.features.encoder import Encoder
from mottle.features.pixel_classifier import PixelClassifier
from mottle.features.recipe import Recipe
from mottle.features.spec import Block, parse_spec
from mottle.features.squares import SquareFeatures
from mottle.features.tiles import require_pooled
from mottle.imageops.stain import Stains
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.learning.segmentation import Segmenter
from mottle.learning.stroke_folds import StrokeScore
from mottle.learning.transforms import Scaling


class RegionModel(Model):
    """A model that labels the regions of pictures."""

    kind: ClassVar[ModelKind] = "segmentation"

    microns_per_pixel: float | None
    stains: Stains | None
    names: tuple[str, ...]

    if TYPE_CHECKING:  # A field in one subclass, and a property in the other.

        @property
        def depth(self) -> Depth: ...

    @property
    @abstractmethod
    def legend(self) -> dict[int, str]:
        """The name of each label, by its value. Labels with one name are merged in a map."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels' names, in the order of their values."""
        return tuple(self.legend.values())

    def named(self, names: Iterable[str]) -> Self:
        """A copy with a name for each label, or with none."""
        return replace(self, names=tuple(names))  # type: ignore[type-var]

    def predict(self, *_: object, **__: object) -> NoReturn:
        """Raise `ModelFileError`, since this model labels regions and not whole pictures."""
        raise ModelFileError("this model labels regions, not whole pictures: give it to mottle map --model")

    def _info(self, **own: Any) -> dict[str, Any]:
        bands = ", ".join(self.depth.bands.names)
        return {
            "kind": self.kind,
            "labels": len(self.legend),
            "names": ", ".join(f"{value}={name}" for value, name in self.legend.items()),
            **own,
            "stain": "normalised" if self.stains else "as it is",
            **({"bands": bands} if bands else {}),
            "microns_per_pixel": self.microns_per_pixel,
        }

    def _check(self, labels: int) -> None:
        if self.microns_per_pixel is not None and self.microns_per_pixel <= 0:
            raise ValueError("its scale is impossible")
        if len(self.names) not in (0, labels) or not all(self.classes):
            raise ValueError("its names do not match its labels")


@stored("segmentation")
@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(RegionModel):
    """The textures that `mottle.texture_map` found. Give it as `model=` to map further pictures with the same labels.

    Attributes:
        recipe: The fixed steps from pixels to a cell's features.
        features: The spec as it was given.
        cell: The side of a cell, in working pixels.
        stride: Working pixels from one cell to the next.
        microns_per_pixel: The scale at which slides are read, if they state theirs.
        encoder: The fitted steps of the features.
        segmenter: The linear scores of the labels, and their smoothing.
        reason: Why there are this many labels.
        square: The side of the squares to which boundaries are placed. None if the model labels only whole cells.
        square_spec: The features of those squares.
        stains: What bright-field slides are normalised to, if they are.
        names: The name of each label, if any were given.
    """

    recipe: Recipe
    features: str
    cell: int
    stride: int
    microns_per_pixel: float | None
    encoder: Encoder
    segmenter: Segmenter
    reason: str
    square: int | None = None
    square_spec: str = ""
    stains: Stains | None = None
    names: tuple[str, ...] = ()

    @property
    def legend(self) -> dict[int, str]:
        """The name of each label from 1, by default `texture 1` and so on."""
        return dict(enumerate(self.names, 1)) or numbered_textures(self.segmenter.k)

    @property
    def depth(self) -> Depth:
        return self.recipe.depth

    def label(self, features: Floats, usable: Mask) -> Array:
        """Label a grid of cells.

        Args:
            features: The recipe's values, as float32 of shape (rows, columns, features).
            usable: Bool, of shape (rows, columns). Cells where it is false do not sway their neighbours.

        Returns:
            Each cell's index into `classes`, or 255 where it is not usable, as uint8 of shape (rows, columns).
        """
        if usable.ndim != 2 or usable.dtype != bool or features.shape != (*usable.shape, self.recipe.length):
            raise DataError(
                f"features of shape {features.shape} came with a {usable.dtype} mask of shape {usable.shape}: "
                f"give (rows, columns, {self.recipe.length}) and a bool mask of (rows, columns)"
            )
        return self.segmenter.smooth(self.scores(features), usable)

    def scores(self, features: Floats) -> Floats:
        """Each label's log-likelihood in a grid of cells, of shape (labels, rows, columns)."""
        if self._folded is None:
            return self.segmenter.scores(encode_cells(self.encoder, features))
        segmenter, origin = self._folded
        return segmenter.scores(features, origin)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """Those of the cells' features and of the squares'."""
        return (*self.recipe.blocks, *(parse_spec(self.square_spec) if self.square else ()))

    def square_features(self, recipe: Recipe) -> SquareFeatures | None:
        """How the squares are described, in pictures that are read as ``recipe`` reads them."""
        return SquareFeatures(recipe.only(self.blocks[-1:]), self.square) if self.square else None

    @property
    def is_fused(self) -> bool:
        """Whether the cells have the squares' features, so that one pass over the pixels scores both."""
        return self.recipe.spec == self.square_spec

    def block_weights(self, *, of_squares: bool) -> Floats:
        """Weights for `SquareFeatures.planes`: those of the squares if wanted, then those of the cells if fused."""
        if not (squares := self.square_features(self.recipe)) or not self.segmenter.squares:
            return np.empty((0, 0), np.float32)
        weights = np.zeros((self.segmenter.k * of_squares, len(squares.sharp)), np.float32)
        if of_squares:
            weights[:, squares.sharp] = self.segmenter.squares.weights.T
        return np.vstack([weights, self.segmenter.weights]) if self.is_fused else weights

    @cached_property
    def _folded(self) -> tuple[Segmenter, Floats] | None:
        """If the encoder only shifts and scales: a segmenter with that folded into its weights, and the shift."""
        if not all(isinstance(stage, Scaling) for stages in self.encoder.stages for stage in stages):
            return None
        origin, factor = np.zeros(self.recipe.length, np.float32), np.ones(self.recipe.length, np.float32)
        for span, stages in zip(self.recipe.spans, self.encoder.stages, strict=True):
            for stage in reversed(stages):
                assert isinstance(stage, Scaling)
                origin[span] = stage.mean
                factor[span] *= stage.factor
        weights, bias = self.segmenter.weights, self.segmenter.bias
        bias = bias + (weights * self.encoder.apply(origin[None])).sum(axis=1)
        return replace(self.segmenter, weights=weights * factor, bias=bias), origin

    def info(self) -> dict[str, Any]:
        """Return what `mottle info` prints, by name."""
        boundaries = f"to {self.square or self.stride} px"
        own = self._info(features=self.features, cell=self.cell, stride=self.stride, boundaries=boundaries)
        return own | {"recipe": self.recipe.spec}

    def check(self) -> None:
        """Raise if the parts of a model that was just read do not fit together."""
        require_pooled(self.blocks)
        self._check(self.segmenter.k)
        require_between("cell", self.cell, 1, CELL_SIDE)
        require_between("stride", self.stride, 1, self.cell)
        if [slice(*span) for span in self.encoder.spans.tolist()] != self.recipe.spans:
            raise ValueError("its steps do not match its features")
        blank = np.zeros((2, 2, self.recipe.length), np.float32)
        if encode_cells(self.encoder, blank).shape[2] != self.segmenter.weights.shape[1]:
            raise ValueError("its weights do not match its features")
        if self.square is not None:
            require_between("square", self.square, max(1, self.stride // 16), self.stride)
            features, squares = self.square_features(self.recipe), self.segmenter.squares
            if self.stride % self.square or not (
                features and squares and len(squares.weights) == features.sharp.sum()
            ):
                raise ValueError("its squares do not match its cells")
        self.label(blank, np.ones((2, 2), bool))


class TaughtClass(NamedTuple):
    """A class as the annotations gave it."""

    value: int
    name: str
    color: tuple[int, int, int] | None


@stored("taught-model")
@dataclass(frozen=True, eq=False, repr=False)
class TaughtModel(RegionModel):
    """The classes that `mottle.texture_map` learnt from annotations. Give it as `model=` to map further pictures.

    Attributes:
        depth: The bands that are read, and their ranges.
        microns_per_pixel: The scale at which slides are read, if they state theirs.
        stains: What bright-field slides are normalised to, if they are.
        taught: The value, name and colour of each class, as the annotations gave them.
        classifier: The networks that label each pixel.
        score: How well they did on held-out marks.
        labels_glass: Whether glass was marked as a class, and so is not skipped.
        names: Other names for the classes, if any were given.
    """

    depth: Depth
    microns_per_pixel: float | None
    stains: Stains | None
    taught: tuple[TaughtClass, ...]
    classifier: PixelClassifier
    score: StrokeScore
    labels_glass: bool
    names: tuple[str, ...] = ()

    @property
    def legend(self) -> dict[int, str]:
        """The name of each class, by its value in the annotations."""
        names = self.names or [each.name for each in self.taught]
        return {each.value: name for each, name in zip(self.taught, names, strict=True)}

    def info(self) -> dict[str, Any]:
        """Return what `mottle info` prints, by name."""
        return self._info(boundaries="to 1 px", score=self.score.sentence(self.legend))

    def check(self) -> None:
        """Raise if the parts of a model that was just read do not fit together."""
        self._check(len(self.taught))
        self.classifier.check()
        values = [each.value for each in self.taught]
        if (
            not values
            == sorted(set(values))
            == self.classifier.classes.tolist()
            == self.score.classes.tolist()
        ):
            raise ValueError("its parts disagree on its classes")
        require_between("a class", values[-1], 1, MAP_LABELS)
        for level in chain.from_iterable(each.color or () for each in self.taught):
            require_between("a colour", level, 0, 255)


def numbered_textures(k: int) -> dict[int, str]:
    return {number: f"texture {number}" for number in range(1, k + 1)}


def encode_cells(encoder: Encoder, features: Floats) -> Floats:
    return encoder.apply(features.reshape(-1, features.shape[2])).reshape(*features.shape[:2], -1)

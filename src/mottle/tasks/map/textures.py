"""Textures that were found without labels, with which further pictures can be mapped."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Mask
from mottle._core.forking import cached_property
from mottle._core.limits import CELL_SIDE
from mottle._core.tags import stored
from mottle.errors import ModelFileError
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.features.tiles import require_pooled
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.learning.segmentation import Segmenter
from mottle.learning.stages import Scaling


@stored("segmentation")
@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Model):
    """Labels cells, from 1. Made by `mottle.texture_map`."""

    kind: ClassVar[ModelKind] = "segmentation"

    recipe: Recipe
    features: str
    cell: int
    stride: int
    microns_per_pixel: float | None
    """The scale at which slides are read, if they state theirs."""

    encoder: Encoder
    segmenter: Segmenter
    reason: str
    """Why there are this many labels."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(f"texture {number + 1}" for number in range(self.segmenter.k))

    def label(self, features: Floats, usable: Mask) -> Array:
        """Each cell's index into `classes`, given a grid of the recipe's rows."""
        if self._folded is None:
            return self.segmenter.label(encoded_grid(self.encoder, features), usable)
        segmenter, origin = self._folded
        return segmenter.label(features, usable, origin)

    @cached_property
    def _folded(self) -> tuple[Segmenter, Floats] | None:
        """A segmenter of the recipe's own rows, and their origin, if encoding only shifts and scales them."""
        origin, factor = np.zeros(self.recipe.length, np.float32), np.ones(self.recipe.length, np.float32)
        for span, stages in zip(self.recipe.spans, self.encoder.stages, strict=True):
            for stage in reversed(stages):
                if not isinstance(stage, Scaling):
                    return None
                origin[span] = stage.mean
                factor[span] *= stage.factor
        weights, bias = self.segmenter.weights, self.segmenter.bias
        bias = bias + (weights * self.encoder.apply(origin[None])).sum(axis=1)
        return replace(self.segmenter, weights=weights * factor, bias=bias), origin

    def predict(self, *_: object, **__: object) -> NoReturn:
        raise ModelFileError("this model labels regions, not whole pictures: give it to mottle map --model")

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "labels": self.segmenter.k,
            "cell": self.cell,
            "stride": self.stride,
            "microns_per_pixel": self.microns_per_pixel,
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        require_pooled(self.recipe.blocks)
        if self.microns_per_pixel is not None and self.microns_per_pixel <= 0:
            raise ValueError("its scale is impossible")
        require_between("cell", self.cell, 1, CELL_SIDE)
        require_between("stride", self.stride, 1, self.cell)
        if [slice(*span) for span in self.encoder.spans.tolist()] != self.recipe.spans:
            raise ValueError("its steps do not match its features")
        self.label(np.zeros((2, 2, self.recipe.length), np.float32), np.ones((2, 2), bool))


def encoded_grid(encoder: Encoder, features: Floats) -> Floats:
    return encoder.apply(features.reshape(-1, features.shape[2])).reshape(*features.shape[:2], -1)

"""Telling whether a picture of an unusual size shows its texture at an unusual scale.

A picture twice the size of the training pictures may be a wider view of the same texture, which is named right,
or the same view enlarged, which may not be. Its middle and its whole, each at the training size, tell which.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.limits import PICTURE_PIXELS
from mottle.features.spec import Block
from mottle.features.worker import Transform
from mottle.imageops.resize import resized

_USUAL_RATIO = 1.35
_OUTLIERS = 0.01
_MAX_NOVELTY_RATIO = 1.5
"""Size alone raises a novelty score, but past this many times the limit a picture is unfamiliar at any size."""


class Answers(NamedTuple):
    """A model's class and novelty score for each picture."""

    predicted: Integers
    novelty: Floats


class SizeRange(NamedTuple):
    """The training pictures' shorter sides, as their features see them."""

    least: int
    usual: int
    most: int
    shrunk_to: int | None
    """The features shrink any larger picture to this."""

    @classmethod
    def of(cls, shapes: Integers, blocks: Sequence[Block]) -> "SizeRange | None":
        """None if every block has a size of its own, or if any takes a box of the picture."""
        limits = [block.resize.max_side for block in blocks if block.resize.size is None]
        if not limits or any(block.resize.crop for block in blocks):
            return None
        shrunk_to = None if None in limits else max(filter(None, limits))
        sides = np.sort(shapes.min(axis=1).clip(1, shrunk_to)).tolist()
        spared = round(_OUTLIERS * len(sides))
        return cls(sides[spared], sides[len(sides) // 2], sides[-1 - spared], shrunk_to)

    def check(self) -> None:
        """Raise ValueError for sizes, read from a file, that no training gives."""
        if not 1 <= self.least <= self.usual <= self.most <= (self.shrunk_to or self.most) <= PICTURE_PIXELS:
            raise ValueError("its picture sizes are impossible")

    def unfamiliar(
        self,
        shapes: Integers,
        given: Answers,
        limit: float,
        answer_again: Callable[[Mask, Transform], Answers],
        *,
        any_scale: bool = False,
    ) -> Mask:
        """Which pictures are unfamiliar, or named only by a scale that the model has not seen.

        Args:
            shapes: Each picture's height and width.
            given: What the model says of the pictures as they are.
            limit: The novelty score above which a picture is unfamiliar.
            answer_again: Gives the answers for some of the pictures under a transform.
            any_scale: Whether the model learnt from rescaled copies. It then finds a shrunken whole as familiar as the
                middle, and has a tighter limit.
        """
        sides, flagged = shapes.min(axis=1).clip(1, self.shrunk_to), given.novelty > limit
        smaller = (sides * _USUAL_RATIO < self.least) & ~flagged
        larger = (sides > self.most * _USUAL_RATIO) & (
            given.novelty <= _MAX_NOVELTY_RATIO ** (1 + any_scale) * limit
        )
        whole = answer_again(smaller | larger, partial(_at_training_size, self, False))
        relabelled = whole.predicted != given.predicted
        doubted = larger & (flagged | relabelled)
        middle = answer_again(doubted, partial(_at_training_size, self, True))
        confirmed = (middle.predicted == given.predicted) & (
            middle.novelty <= np.where(any_scale & ~relabelled, limit, np.minimum(whole.novelty, limit))
        )
        return np.asarray(np.where(larger, doubted & ~confirmed, flagged | smaller & relabelled))


def _at_training_size(sides: SizeRange, middle: bool, pixels: Array) -> Array:
    """The whole of a picture at the training size, or else as much of its middle as has that size."""
    shape = np.array(pixels.shape[:2])
    if middle:
        kept = np.maximum(shape * sides.usual // min(shape.min(), sides.shrunk_to or shape.min()), 1).clip(
            max=shape
        )
        top, left = (shape - kept) // 2
        pixels, shape = np.ascontiguousarray(pixels[top : top + kept[0], left : left + kept[1]]), kept
    height, width = np.maximum(shape * sides.usual // shape.min(), 1).tolist()
    return resized(pixels, (height, width)) if height * width <= PICTURE_PIXELS else pixels

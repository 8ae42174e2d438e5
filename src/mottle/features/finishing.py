"""What happens to a block's values after pooling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats
from mottle._core.limits import FEATURE_LENGTH
from mottle.descriptors.base import Descriptor
from mottle.errors import OptionError
from mottle.learning.codebooks import BagOfWords, FisherVector
from mottle.learning.stages import MergedBins, Projection, Scaling, SquareRoot, Stage


@dataclass(frozen=True)
class Finishing:
    """The options of a block that act on its values, in this order."""

    pool: Literal["bow", "fisher"] | None = None
    """Pool local descriptors with a codebook, in place of joining them."""

    words: int = 64
    sqrt: bool = False
    """Take signed square roots, which turns Euclidean distance between histograms into Hellinger's."""

    standardize: bool = False
    """Give each value zero mean and unit variance over the training pictures."""

    pca: int | None = None
    """Keep this many principal components."""

    weight: float | None = None
    """Scale the block so that its variances add up to this, however many values it has."""

    def __post_init__(self) -> None:
        require_between("words", self.words, 1, 4096)
        if self.pca is not None:
            require_between("pca", self.pca, 1, 4096)
        if self.weight is not None:
            require_between("weight", self.weight, 1e-6, 1e6)

    def check(self, descriptor: Descriptor) -> None:
        """Refuse options that do not suit the descriptor."""
        if not self.pool:
            if self.words != Finishing.words:
                raise OptionError(
                    f"words={self.words} is the size of a codebook: add pool=bow or pool=fisher"
                )
        elif not descriptor.local_length:
            raise OptionError(f"pool={self.pool} needs local descriptors: use it with sift, surf or hog")
        elif 2 * self.words * descriptor.local_length > FEATURE_LENGTH:
            raise OptionError(
                f"words={self.words} of {descriptor.local_length:,} values each make too large a codebook: "
                f"use at most {FEATURE_LENGTH // (2 * descriptor.local_length)}"
            )

    def fixed(self, rows: Floats, descriptor: Descriptor) -> Floats:
        """The steps that come before anything is learnt, and so run once for each picture."""
        return SquareRoot().apply(rows) if self.sqrt and not self._regroups(descriptor) else rows

    def learns(self, descriptor: Descriptor) -> bool:
        return any(self._fitters(descriptor))

    def fit(self, rows: Floats, descriptor: Descriptor) -> tuple[Stage, ...]:
        """The remaining steps, fitted to training rows."""
        stages: list[Stage] = []
        for fitter in self._fitters(descriptor):
            rows = stages[-1].apply(rows) if stages else rows
            stages.append(fitter(rows))
        return tuple(stages)

    def _regroups(self, descriptor: Descriptor) -> bool:
        return bool(self.pool or descriptor.learnt_bins)

    def _fitters(self, descriptor: Descriptor) -> Iterator[Callable[[Floats], Stage]]:
        if descriptor.learnt_bins:
            fine, bins = descriptor.learnt_bins
            yield partial(MergedBins.fit, fine=fine, bins=bins)
        if self.pool and descriptor.local_length:
            fit = BagOfWords.fit if self.pool == "bow" else FisherVector.fit
            yield partial(fit, length=descriptor.local_length, words=self.words)
        if self.sqrt and self._regroups(descriptor):
            yield lambda _: SquareRoot()
        if self.standardize:
            yield Scaling.standardizing
        if self.pca:
            yield partial(Projection.principal, components=self.pca)
        if self.weight:
            yield partial(Scaling.weighting, variance=self.weight)

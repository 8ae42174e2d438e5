"""Fast feature selection: which families of features to join, and under which ridge classifier.

Squared distances add up over blocks of features. So once each block's distances are known for a sample of
rows, any subset of blocks costs one small linear system, however many features it has.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle.learning.classifiers.instance_based import Ridge
from mottle.learning.classifiers.linear import indicator_targets, solve_regularized
from mottle.learning.neighbors import squared_euclidean
from mottle.learning.scoring import ABSENT_SCORE
from mottle.learning.validation import CrossValidation
from mottle.parallel import Pool

_MIN_ROWS = 16
_ENOUGH_ACCURACY, _ENOUGH_ROWS = 0.99, 36
"""A group this accurate on this many rows is used alone. More features could gain little, and might not hold."""

_MIN_RELATIVE_SKILL = 0.65
"""A group whose accuracy above chance is less than this share of the best group's is at first left out."""

_RIDGE_VARIANTS = (Ridge(gamma=1.0), Ridge(alpha=0.3), Ridge(kernel="linear", alpha=0.3))


@dataclass(frozen=True)
class FeatureSubset:
    """A candidate of the selection."""

    families: tuple[str, ...]
    estimator: Ridge = field(default_factory=Ridge)


@dataclass(frozen=True, eq=False)
class BlockDistances:
    """Squared distances among some rows, for each block of each family."""

    sample: Integers
    """The rows, sorted."""

    labels: Integers
    """For every row, in the sample or not."""

    squares: dict[str, Floats]
    """Shape (blocks, sample, sample)."""

    _weights: dict[tuple[str, bytes], Floats] = field(default_factory=dict)

    @classmethod
    def among(
        cls, sample: Integers, labels: Integers, families: dict[str, list[Floats]], pool: Pool | None = None
    ) -> "BlockDistances":
        squares = {
            name: np.empty((len(blocks), len(sample), len(sample)), np.float32)
            for name, blocks in families.items()
        }

        def measure(job: tuple[Floats, Floats]) -> None:
            block, out = job
            centered = block[sample] - block[sample[0]]  # Exactly zero, if the block is constant.
            centered -= centered.mean(axis=0)
            out[:] = squared_euclidean(centered, centered)

        jobs = (job for name, blocks in families.items() for job in zip(blocks, squares[name], strict=True))
        list((pool or Pool(1)).map(measure, jobs))
        return cls(sample, labels, squares)

    def fit_and_score(self, subset: FeatureSubset, fitted: Integers, scored: Integers) -> Floats:
        """Ridge's scores for some rows, when each family has equal variance, shared equally among its blocks."""
        present, labels = np.unique(self.labels[fitted], return_inverse=True)
        targets, priors = indicator_targets(labels)
        training, others = np.searchsorted(self.sample, fitted), np.searchsorted(self.sample, scored)
        kernel = self._combined(subset.families, training)
        # Double centring turns squared distances into inner products.
        if subset.estimator.kernel == "linear":
            kernel -= kernel.mean(axis=1, keepdims=True)
            kernel -= kernel[training].mean(axis=0)
            kernel *= -0.5
        else:
            np.exp(kernel * np.float32(-subset.estimator.gamma), out=kernel)
        scores = np.full((len(scored), self.labels.max() + 1), ABSENT_SCORE)
        scores[:, present] = (
            kernel[others] @ solve_regularized(kernel[training], targets, subset.estimator.alpha) + priors
        )
        return scores

    def _combined(self, families: tuple[str, ...], training: Integers) -> Floats:
        """Squared distances from every row to the training rows, in units of those rows' total variance."""
        weights = [self._block_weights(name, training) for name in families]
        total = sum(np.count_nonzero(each) / len(each) for each in weights) or 1
        parts = (
            np.tensordot(each / np.float32(total), self.squares[name], 1)
            for name, each in zip(families, weights, strict=True)
        )
        combined = next(parts)
        for part in parts:
            combined += part
        return np.asarray(combined.take(training, axis=1))

    def _block_weights(self, family: str, training: Integers) -> Floats:
        counts = np.bincount(training, minlength=len(self.sample))
        key = family, np.packbits(counts).tobytes()
        if key not in self._weights:
            share = counts.astype(np.float32) / np.float32(len(training))
            variances = self.squares[family] @ share @ share / 2
            self._weights[key] = (variances > 1e-10) / (np.maximum(variances, 1e-10) * len(variances))
        return self._weights[key]


def drop_if_unreliable(
    chosen: FeatureSubset, suspect: str, by_cluster: CrossValidation[FeatureSubset], fallback: tuple[str, ...]
) -> FeatureSubset:
    """A choice, less a family if it does significantly better without it on held-out clusters of look-alikes.

    Without known groups, a split by picture rewards whatever identifies each source, such as its colour.
    """
    if len(by_cluster.rows) < _MIN_ROWS:
        return chosen
    others = (tuple(name for name in families if name != suspect) for families in (chosen.families, fallback))
    return by_cluster.best_if_significant(chosen, [replace(chosen, families=each) for each in others if each])


def select_features(
    validation: CrossValidation[FeatureSubset], groups: list[tuple[str, ...]], fallback: tuple[str, ...]
) -> FeatureSubset:
    """Stepwise selection among ``groups`` of families, or ``fallback`` if there are too few rows to choose by.

    It joins the groups that do well alone, then tries dropping groups, adding the others, dropping a family and
    changing the classifier. Each change must help significantly, since taking the best of many near-equal
    candidates would only fit the folds' noise.
    """
    if len(validation.rows) < _MIN_ROWS:
        return FeatureSubset(fallback)
    for group in groups:
        if (
            len(validation.rows) >= _ENOUGH_ROWS
            and validation.accuracy(FeatureSubset(group)) >= _ENOUGH_ACCURACY
        ):
            return FeatureSubset(group)
    chance = 1 / len(np.unique(validation.truth))
    skill = {group: validation.accuracy(FeatureSubset(group)) - chance for group in groups}
    promising = [
        group for group in groups if skill[group] >= _MIN_RELATIVE_SKILL * max(skill.values())
    ] or groups
    joined = [
        FeatureSubset(sum(some, ()))
        for size in range(len(promising), 0, -1)
        for some in combinations(promising, size)
    ]
    best = validation.best_if_significant(joined[0], joined[1:])
    # A group that is weak alone may hold just what the others lack, as when classes are textures in several colours.
    for group in groups:
        if group not in promising and skill[group] > 0:
            wider = tuple(name for each in groups for name in each if name in best.families or each == group)
            best = validation.best_if_significant(best, [FeatureSubset(wider)])
    spare = [name for group in groups if len(group) > 1 for name in group if name in best.families]
    narrower = (FeatureSubset(tuple(each for each in best.families if each != name)) for name in spare)
    best = validation.best_if_significant(best, narrower)
    return validation.best_if_significant(
        best, (replace(best, estimator=estimator) for estimator in _RIDGE_VARIANTS)
    )

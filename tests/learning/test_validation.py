from functools import partial

import numpy as np
import pytest

from mottle.learning.splits import SplitGroups
from mottle.learning.validation import CrossValidation, ScoreCache, most_accurate, nested_probabilities


def guessers(labels, groups):
    """Validation of candidates that each guess at random, but always the same for a row."""

    def fit_and_score(seed, fitted, scored):
        assert not set(fitted) & set(scored)
        return np.random.default_rng(seed).random((len(labels), 2), np.float32)[scored]

    split_groups, everything = (
        SplitGroups.of(labels, groups, np.arange(len(labels))),
        np.ones(len(labels), bool),
    )
    return CrossValidation(
        ScoreCache(fit_and_score, everything), split_groups, everything, split_groups.folds()
    )


def test_the_best_of_many_guessers_is_scored_at_chance():
    labels = np.arange(200) % 2
    outer, search = guessers(labels, np.arange(200)), partial(most_accurate, range(300))
    assert outer.accuracy(search(outer)) > 0.58
    probabilities = np.concatenate(list(nested_probabilities(outer, search)))
    assert np.mean(probabilities.argmax(axis=1) == outer.truth) < 0.55


@pytest.mark.parametrize("groups", [2, 3, 40])
def test_inner_validation_neither_fits_nor_scores_the_outer_fold(groups):
    outer = guessers(np.arange(80) % 2, np.arange(80) // 2 % groups)
    assert len(outer.parts) >= 2
    for part in outer.parts:
        inner = outer.without(part)
        assert len(inner.parts) >= 2
        assert not part[inner.rows].any()
        assert not (inner.within & part).any()

import numpy as np
import pytest

from mottle.learning.alarms import find_suspects, fit_limits
from mottle.learning.tolerances import Tolerance, ZonedValues


def peaks(count, random):
    """An absolute check that passes, and three whose scales and tails differ."""
    return np.column_stack(
        [np.zeros(count), np.exp(random.gumbel(0, [0.05, 0.1, 0.3], (count, 3))) * [1, 5, 40]]
    )


def fitted(held_out, share, groups=None):
    groups = np.arange(len(held_out)) if groups is None else groups
    return fit_limits(held_out, find_suspects(held_out), groups, share, np.zeros(3))


@pytest.mark.parametrize(
    ("count", "share", "most"), [(199, 0.05, 0.06), (199, 0.02, 0.028), (10, 0.02, 0.05)]
)
def test_new_good_samples_fail_about_as_often_as_asked(count, share, most):
    random = np.random.default_rng(0)
    rates = [
        np.mean(fitted(peaks(count, random), share)[0].scores(peaks(500, random)).max(axis=1) > 1)
        for _ in range(150)
    ]
    assert share / 2 < np.mean(rates) < most


def test_the_promise_counts_groups_and_not_their_members():
    held_out = peaks(200, np.random.default_rng(1))
    assert fitted(held_out, 0.02)[1].false_alarms <= 0.02
    assert fitted(held_out, 0.02, np.arange(200) % 9)[1].false_alarms > 0.1


@pytest.mark.parametrize(("share", "groups"), [(0.02, 2), (0.1, 2), (0.02, 20), (0.02, 49), (0.05, 20)])
def test_a_few_large_groups_still_get_half_of_the_share(share, groups):
    random = np.random.default_rng(4)
    limits, promise = fitted(peaks(4000, random), share, np.arange(4000) % groups)
    assert np.mean(limits.scores(peaks(9000, random)).max(axis=1) > 1) == pytest.approx(share / 2, rel=0.4)
    assert promise.false_alarms > share and promise.needed == round(2 / share - 1)


def test_bad_samples_among_the_good_hardly_move_the_limits():
    held_out = peaks(100, np.random.default_rng(2))
    spoilt = held_out.copy()
    spoilt[:6, 2] *= 4
    limits, promise = fitted(spoilt, 0.02)
    assert find_suspects(spoilt)[:6].all()
    np.testing.assert_allclose(limits.limits, fitted(held_out, 0.02)[0].limits, rtol=0.4)
    assert promise.with_suspects >= 7 / 101 > promise.false_alarms


def test_a_tolerance_is_wide_where_most_pictures_vary_and_not_where_few_do():
    random, zones = np.random.default_rng(3), np.repeat([0, 12], 200)
    pictures = [
        ZonedValues(np.float32(random.normal(0, np.where(zones, 1, 3))[:, None]), zones) for _ in range(40)
    ]
    clean = Tolerance.of_upper_tail(pictures, 0.01).spread[0]
    for each in pictures[:2]:
        each.values[-1] = 30
    assert clean[0, 0] == pytest.approx(3 * clean[2, 2], rel=0.2)
    assert Tolerance.of_upper_tail(pictures, 0.01).spread[0, 2, 2] == pytest.approx(clean[2, 2], rel=0.1)

from math import comb

import pytest

from chainslo_analysis.stats.rates import (
    Proportion,
    difference_interval,
    holm,
    means_p_value,
    p_value,
)

Z = 1.959964


@pytest.mark.parametrize(
    "proportion", [Proportion(81, 182), Proportion(1, 28), Proportion(774, 226)]
)
def test_each_end_of_the_interval_is_where_the_score_test_just_rejects(proportion):
    for end in proportion.interval:
        assert abs(proportion.rate - end) / (
            end * (1 - end) / proportion.decided
        ) ** 0.5 == pytest.approx(Z)


def test_the_interval_stays_within_zero_and_one_and_no_runs_have_none():
    assert Proportion(0, 20).interval == (0, pytest.approx(Z**2 / (20 + Z**2)))
    assert Proportion(20, 0).interval == (pytest.approx(20 / (20 + Z**2)), 1)
    assert (Proportion(0, 0).rate, Proportion(0, 0).interval) == (None, (None, None))


def test_the_interval_of_a_difference_covers_the_truth_95_times_in_100():
    def chance(proportion, rate):
        return (
            comb(proportion.decided, proportion.good)
            * rate**proportion.good
            * (1 - rate) ** proportion.bad
        )

    covered = 0
    for a in (Proportion(good, 60 - good) for good in range(61)):
        for b in (Proportion(good, 90 - good) for good in range(91)):
            low, high = difference_interval(a, b)
            covered += chance(a, 0.9) * chance(b, 0.75) * (low <= 0.15 <= high)
    assert covered == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(
    ("a", "b"),
    [((3, 1), (1, 3)), ((0, 3), (95, 5)), ((10, 0), (10, 0)), ((1900, 1100), (1800, 1200))],
)
def test_the_p_value_is_fisher_s(a, b):
    a, b = Proportion(*a), Proportion(*b)
    bad = a.bad + b.bad
    ways = [comb(a.decided, k) * comb(b.decided, bad - k) for k in range(min(bad, a.decided) + 1)]
    exact = sum(each for each in ways if each <= ways[a.bad]) / sum(ways)
    assert p_value(a, b) == pytest.approx(exact, rel=0.1 if bad > 1000 else 1e-9)


def test_means_that_never_vary_differ_for_certain_or_not_at_all():
    assert (means_p_value(0.1, 0), means_p_value(0, 0)) == (0, 1)
    assert means_p_value(-Z * 2, 4) == pytest.approx(0.05)


def test_many_comparisons_need_stronger_evidence():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])

from fractions import Fraction
from math import comb

import pytest

from benchmarks.alert_rule import Cell, Watched
from chainslo_alerts.rule.binomial import at_least, at_most
from chainslo_alerts.rule.burn_rate import (
    DAY,
    FAST_BURN,
    HOUR,
    MINUTE,
    SLOW_BURN,
    find_breach,
    find_recovery,
    is_breached,
    is_regained,
    is_spent,
    is_too_thin,
)
from chainslo_alerts.rule.streaks import find_streak
from chainslo_storage.alerting.counts import Counts, RecentRun

NOW = 100 * DAY


def counting(*groups):
    """Each group is how long ago it was placed, and its counts."""

    def count(span):
        within = [counts for ago, counts in groups if span[0] < NOW - ago <= span[1]]
        return Counts(*map(sum, zip(*within, strict=True)))

    return count


@pytest.mark.parametrize("trials", [1, 7, 60, 400])
@pytest.mark.parametrize("chance", ["0.001", "0.05", "0.5", "0.97"])
def test_tails_match_exact_arithmetic(trials, chance):
    p = Fraction(chance)
    terms = [float(comb(trials, k) * p**k * (1 - p) ** (trials - k)) for k in range(trials + 1)]
    for hits in range(trials + 2):
        assert at_least(hits, trials, float(p)) == pytest.approx(sum(terms[hits:]), 1e-8, 1e-290)
        assert at_most(hits, trials, float(p)) == pytest.approx(
            sum(terms[: hits + 1]), 1e-8, 1e-290
        )


@pytest.mark.parametrize(
    ("length", "fewest"),
    [
        (15 * MINUTE, [None, 4, 8, 39, 384]),
        (HOUR, [None, 4, 8, 17, 134]),
        (6 * HOUR, [None, 4, 7, 16, 100]),
        (DAY, [None, 4, 7, 16, 100]),
    ],
)
def test_the_fewest_failures_that_page_at_95_percent(length, fewest):
    window = next(window for window in FAST_BURN.triggers if window.length == length)
    assert [
        next((k for k in range(n + 1) if is_breached(FAST_BURN, window, 0.05, n, k)), None)
        for n in (3, 4, 20, 100, 1000)
    ] == fewest


@pytest.mark.parametrize("target", [0.5, 0.8, 0.93, 0.999, 0.99999])
def test_a_total_outage_pages_at_any_target(target):
    assert find_breach(FAST_BURN, 1 - target, counting((MINUTE, Counts(50, 50))), NOW)


def test_a_two_minute_blip_at_high_volume_does_not_page_and_ten_minutes_do():
    def outage(minutes):
        return counting(
            *((n * MINUTE, Counts(100, 100 if n < minutes else 2)) for n in range(1440))
        )

    assert find_breach(FAST_BURN, 0.05, outage(2), NOW) is None
    assert find_breach(FAST_BURN, 0.05, outage(10), NOW).window.length == 15 * MINUTE


def test_a_burn_between_the_two_rates_is_a_ticket_only():
    count = counting((2 * HOUR, Counts(5000, 375)))
    assert find_breach(FAST_BURN, 0.05, count, NOW) is None
    assert find_breach(SLOW_BURN, 0.05, count, NOW).counts.bad == 375


def test_runs_before_a_resolve_do_not_count_again():
    count = counting((30 * MINUTE, Counts(50, 50)))
    assert find_breach(FAST_BURN, 0.05, count, NOW, resolved=NOW - 31 * MINUTE)
    assert find_breach(FAST_BURN, 0.05, count, NOW, resolved=NOW - 30 * MINUTE) is None


@pytest.mark.parametrize(
    ("open_for", "rate", "groups", "running_for", "length"),
    [
        pytest.param(9 * DAY, 0.9, [], None, None, id="silence never resolves"),
        pytest.param(14 * MINUTE, 0.9, [(0, Counts(99))], None, None, id="no whole window yet"),
        pytest.param(
            HOUR, 0.9, [(0, Counts(4))], None, 15 * MINUTE, id="four good after an outage"
        ),
        pytest.param(DAY, 0.2, [(0, Counts(30))], None, None, id="30 good could be luck at 20%"),
        pytest.param(DAY, 0.2, [(0, Counts(31))], None, 15 * MINUTE, id="31 could not"),
        pytest.param(3 * DAY, 0.2, [(0, Counts(1))], None, 3 * DAY, id="three days need no proof"),
        pytest.param(DAY, 0.9, [(0, Counts(100, 6))], None, None, id="better, but over budget"),
        pytest.param(DAY, 0.9, [(0, Counts(99, waiting=99))], None, None, id="all are waiting"),
        pytest.param(DAY, 0.9, [(0, Counts(99, running=90))], 0, None, id="most may be hung"),
        pytest.param(
            HOUR,
            0.9,
            [(MINUTE, Counts(50, running=50)), (10 * MINUTE, Counts(50))],
            MINUTE,
            15 * MINUTE,
            id="good up to the oldest running run",
        ),
        pytest.param(
            HOUR,
            0.9,
            [(59 * MINUTE, Counts(1, running=1)), (MINUTE, Counts(50))],
            59 * MINUTE,
            15 * MINUTE,
            id="one long run does not hold it open",
        ),
    ],
)
def test_recovery(open_for, rate, groups, running_for, length):
    running = None if running_for is None else NOW - running_for
    found = find_recovery(FAST_BURN, 0.05, counting(*groups), NOW, NOW - open_for, rate, running)
    assert (found and found.length) == length


def test_a_budget_is_spent_by_more_than_bad_luck_and_regained_with_a_margin():
    cases = [(3, 1), (40, 3), (40, 9), (200, 10), (200, 11)]
    assert [is_spent(0.05, Counts(*case)) for case in cases] == [False, False, True, False, True]
    assert [is_regained(0.05, Counts(1000, bad)) for bad in (45, 46)] == [True, False]


@pytest.mark.parametrize(
    ("budget", "per_day", "thin"),
    [(0.05, 3, True), (0.05, 20, False), (0.01, 20, True), (0.01, 200, False), (0.2, 5, True)],
)
def test_thin_traffic(budget, per_day, thin):
    assert is_too_thin(budget, 7 * per_day, per_day) is thin


@pytest.mark.parametrize(
    ("newest_first", "minutes_apart", "found"),
    [("xxx", 999, 3), ("?xxxo", 999, 3), ("xx?xx", 1, None), ("oxxx", 1, 3), ("oxxx", 999, None)],
)
def test_three_in_a_row(newest_first, minutes_apart, found):
    runs = [
        RecentRun(at := NOW - n * minutes_apart * MINUTE, at, mark == "x", mark == "?")
        for n, mark in enumerate(newest_first)
    ]
    streak = find_streak(runs, 3, NOW)
    assert (streak and streak.runs) == found


@pytest.mark.parametrize(("target", "per_day"), [(0.8, 2000), (0.95, 500), (0.99, 100_000)])
def test_the_minutes_that_the_benchmark_skips_hold_no_page(target, per_day):
    cell = Cell(target, per_day, seed=7)
    traffic = cell.traffic((90, 1.0, 1.0), cell.healthy(400), (90, 0.9, 0.0), cell.healthy(400))
    watched = Watched(traffic, target)
    assert len(list(watched.incidents())) == 2
    assert list(watched.incidents()) == list(watched.incidents_minute_by_minute())

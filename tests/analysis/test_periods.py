from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from chainslo_analysis.reports import BadQuestion, Calendar
from chainslo_storage.clock import EPOCH
from tests.analysis.history import CALENDAR, NOW, ago

BERLIN = Calendar(NOW, ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        (None, ago(days=7)),
        ("1h30m", ago(minutes=90)),
        ("12w", ago(weeks=12)),
        ("999999999w", EPOCH),
        ("2026-03-02", datetime(2026, 3, 1, 23, tzinfo=UTC)),
        ("2026-03-02t09:00:00z", datetime(2026, 3, 2, 9, tzinfo=UTC)),
        ("2026-03-02T09:00:00+05:30", datetime(2026, 3, 2, 3, 30, tzinfo=UTC)),
        ("2026-03-02T09:00:00.5 05:30", datetime(2026, 3, 2, 3, 30, 0, 500_000, tzinfo=UTC)),
        ("2026-03-02 09:00", datetime(2026, 3, 2, 8, tzinfo=UTC)),
        ("0001-01-01", EPOCH),
        ("9999-12-31T23:59:59-12:00", datetime(2100, 1, 1, tzinfo=UTC)),
    ],
)
def test_a_time_is_read_as_its_writer_means_it(text, moment):
    assert BERLIN.range(text, None) == (moment, None)


def test_the_default_range_is_the_seven_days_before_its_end():
    assert CALENDAR.range(None, "1d") == (ago(days=8), ago(days=1))


@pytest.mark.parametrize("text", ["yesterday", "7", "-7d", "2026-02-30", "7d; DROP"])
def test_a_time_that_makes_no_sense_is_named(text):
    with pytest.raises(BadQuestion, match=f"until must be .* not '{text}'"):
        CALENDAR.range(None, text)


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"]
)
@pytest.mark.parametrize(("period", "hours"), [("hour", 1), ("day", 24), ("week", 168)])
def test_periods_follow_each_other_through_a_year_of_clock_changes(zone, period, hours):
    calendar = Calendar(NOW, ZoneInfo(zone))
    edges = calendar.edges(period, ago(days=366), NOW)
    assert edges[0] <= ago(days=366) < edges[1]
    assert edges[-2] <= NOW < edges[-1]
    for start, end in pairwise(edges):
        assert start < end
        assert abs(end - start - timedelta(hours=hours)) <= timedelta(hours=1)
        if period != "hour":
            assert calendar.shift(period, end, -1) == start
            assert period == "day" or start.astimezone(calendar.zone).weekday() == 0

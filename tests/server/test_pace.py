"""When the rollup runs."""

import pytest

from chainslo_server.pace import Pace
from chainslo_storage.rollup.queue import SPANS_PER_PASS


class Timeline:
    """Asks for a pass every half second, as the scheduler does."""

    def __init__(self):
        self.now = 0
        self.pace = Pace(lambda: self.now)
        assert self.pace.begin()
        self.pace.rest()

    def passes(self, seconds, spans_per_second=0):
        """Return the time and the size of each pass."""
        found, start, waiting = [], self.now, 0
        while self.now < start + seconds:
            self.now += 0.5
            if spans_per_second:
                self.pace.stored(spans_per_second // 2)
                waiting += spans_per_second // 2
            if self.pace.begin():
                self.pace.rest()
                found.append((self.now - start, waiting))
                waiting = 0
        return found


@pytest.fixture
def timeline():
    return Timeline()


def test_nothing_runs_until_it_is_asked_for(timeline):
    assert timeline.passes(100) == []

    timeline.pace.look_within(30)
    timeline.pace.look_within(60)

    assert timeline.passes(100) == [(30, 0)]


def test_ordinary_traffic_waits_for_a_second_at_most(timeline):
    assert max(spans for _, spans in timeline.passes(60, 3000)) <= 3000


@pytest.mark.parametrize(("worked", "rest"), [(0.25, 1), (10, 1.5)])
def test_a_pass_earns_a_short_rest(timeline, worked, rest):
    timeline.now += worked
    timeline.pace.rest()
    timeline.pace.look_within(0)

    assert timeline.passes(5) == [(rest, 0)]


def test_a_flood_is_gathered_into_full_passes(timeline):
    sizes = [spans for _, spans in timeline.passes(60, 40_000)]

    assert len(sizes) == 10
    assert all(0.8 * SPANS_PER_PASS < size <= SPANS_PER_PASS for size in sizes)


def test_gathering_ends_after_ten_seconds_or_with_the_flood(timeline):
    assert [at for at, _ in timeline.passes(15, 12_000)] == [10.5]
    assert [at for at, _ in timeline.passes(15)] == [1]


def test_a_pass_that_left_work_is_followed_at_once_even_in_a_flood(timeline):
    timeline.pace.look_within(0)
    assert timeline.pace.begin()
    timeline.pace.look_within(0)

    assert timeline.passes(1, 40_000) == [(0.5, 20_000)]

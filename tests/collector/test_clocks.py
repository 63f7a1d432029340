"""Telling a sender whose clock is wrong from one whose spans are late."""

from datetime import timedelta

import pytest

from chainslo_collector.clocks import SenderClocks
from chainslo_collector.committer import Committer
from tests.support.spans import Run

NOW = 1_800_000_000
BEHIND = NOW - 7200


def sent_at(ends):
    """One request every 10 seconds, each ending at the next of `ends`. Return the last answer."""
    clocks = SenderClocks()
    for turn, end in enumerate(ends):
        answer = clocks.of_request("", NOW + turn * 10)("shop", "host", end * 10**9)
    return answer


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        pytest.param([BEHIND + s for s in (0, 6, 20, 27)], BEHIND + 27, id="always equally late"),
        pytest.param([BEHIND, BEHIND + 10], 0, id="not yet for long"),
        pytest.param([BEHIND + s for s in (0, 600, 1200, 1800)], 0, id="a backfill in order"),
        pytest.param([BEHIND] * 9, 0, id="a backfill of one busy second"),
        pytest.param(
            [NOW - 9 * 86_400 + s for s in (0, 10, 20, 30)], 0, id="a replay of last week"
        ),
    ],
)
def test_a_sender_that_does_not_tell_its_time(ends, expected):
    assert sent_at(ends) == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [(f"{BEHIND}.25", BEHIND), (f"{BEHIND}", BEHIND), ("nan", 0), ("-5", 0), ("9" * 10, 0)],
)
def test_the_header(header, expected):
    assert SenderClocks().of_request(header, NOW)("shop", "host", 0) == expected


@pytest.mark.parametrize("steps", [(-100, 0), (3600, -3600), (-3600, 3600)])
def test_a_step_of_the_servers_clock_abandons_no_live_run_and_spares_no_dead_one(pipeline, steps):
    committer, clock = Committer(pipeline.database, pipeline.clock), pipeline.clock
    pipeline.pulse = committer.pulse
    live = [Run("live")]

    def pass_time(seconds):
        for _ in range(seconds // 15):
            clock.advance(seconds=15)
            pipeline.send([span for run in live for span in run.heartbeat().take()]).roll()
            assert {run["outcome"] for run in pipeline.runs("live")} == {"running"}

    pass_time(30)
    for seconds in steps:
        clock.now += timedelta(seconds=seconds)
        live.append(Run("live"))
        pass_time(30)
    pipeline.send(Run("killed").heartbeat().spans)
    pass_time(120)
    committer.close()

    assert pipeline.runs("killed")[0]["outcome"] == "abandoned"

"""The server's clock is set back a little, or has run an hour ahead and is put right."""

import pytest

from chainslo_storage.clock import utc_now
from tests.alerts.rig import COMPLETION
from tests.alerts.test_signals import costing, looping
from tests.support.spans import Run

BURN = "defaults: {slo: {completion: 95%}, severities: {budget_spent: off}}"
steps_back = pytest.mark.parametrize("seconds", [-100, -3600])


@steps_back
@pytest.mark.parametrize("restarts", [False, True])
def test_a_resolve_in_the_future_hides_no_outage(rig, seconds, restarts):
    rig.configure(COMPLETION).store(rig.runs(bad=30)).turn().resolve().set_clock(seconds=seconds)
    if restarts:
        rig.restart()
    assert rig.turn().turn(seconds=20).firing() == []

    rig.store(rig.runs(bad=10)).turn(seconds=30)
    assert rig.hook.story("status") == [("firing",), ("resolved",), ("firing",)]
    assert "10 of 10 runs" in rig.hook.bodies[-1]["summary"]


def test_nor_does_one_that_is_a_year_ahead(rig):
    rig.configure(COMPLETION).store(rig.runs(bad=30)).turn().resolve().set_clock(days=-365).turn()
    assert rig.store(rig.runs(bad=10)).turn(seconds=30).firing() == ["completion"]


def test_an_incident_opened_in_the_future_resolves_on_time_and_its_runs_do_not_come_round(rig):
    rig.configure(BURN).store(rig.runs(bad=30)).turn().set_clock(hours=-1)
    assert rig.turn().turn(minutes=16).firing() == ["completion"]
    assert rig.store(rig.runs(good=20)).turn(seconds=30).firing() == []

    rig.turn(minutes=45).slow_turns()
    assert rig.hook.story("status") == [("firing",), ("resolved",)]


def test_a_good_run_from_the_future_does_not_end_a_streak(rig):
    rig.configure("defaults: {page_after_failures: 2}").store(rig.runs(good=1)).turn()
    rig.set_clock(hours=-1).turn().turn(seconds=20).store(rig.runs(bad=2))
    assert rig.turn(seconds=30).turn(minutes=2).firing() == ["completion"]


@steps_back
def test_no_data_pages_on_time_and_nothing_else_does(rig, seconds):
    rig.configure("chains: {triage: {no_data_after: 10m}, unborn: {no_data_after: 10m}}")
    rig.store(rig.runs(good=1)).turn().set_clock(seconds=-seconds).turn()
    rig.store(rig.runs(good=1)).turn(seconds=30).set_clock(seconds=seconds).turn()
    for _ in range(9):
        rig.turn(minutes=1)
    assert rig.hook.story() == []
    assert rig.turn(minutes=2).turn(seconds=30).firing("chain") == ["triage", "unborn"]


@steps_back
def test_an_open_no_data_page_resolves_with_the_next_run_and_no_sooner(rig, seconds):
    rig.configure("defaults: {no_data_after: 10m}").store(rig.runs(good=1)).turn(minutes=10)
    assert rig.set_clock(seconds=seconds).turn().turn(seconds=30).firing() == ["no_data"]
    assert rig.store(rig.runs(good=1)).turn(seconds=30).firing() == []


def test_the_other_alerts_end_on_time(rig):
    # ClickHouse expires reports of lost spans by its own clock.
    rig.clock.now = utc_now()
    rig.configure("max_spend: {hour: 10}").store(
        costing(rig, 11), looping(rig).end().spans, Run("", rig.clock()).health(5).spans
    )
    assert rig.turn().set_clock(hours=-1).turn().firing() == ["runaway", "spend", "telemetry_lost"]
    assert rig.turn(minutes=16).firing() == ["spend", "telemetry_lost"]
    assert rig.turn(minutes=45).firing() == []


def test_a_clock_that_is_years_behind_changes_nothing_stored(rig):
    rig.configure(COMPLETION).store(rig.runs(bad=30)).turn()
    before = (rig.pipeline.runs(), rig.alerts()[0].opened_at)
    rig.set_clock(days=-9000).turn()
    assert (rig.pipeline.runs(), rig.alerts()[0].opened_at) == before
    assert rig.firing() == ["completion"]

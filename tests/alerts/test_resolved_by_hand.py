"""An alert that is resolved by hand stays resolved until something new calls for it."""

import pytest

from chainslo_storage.clock import utc_now
from tests.alerts.test_signals import costing, looping
from tests.support.spans import Run


@pytest.mark.parametrize(
    "limit", ["max_spend: {day: 10}", "chains: {triage: {max_spend: {hour: 10}}}"]
)
def test_spend_has_to_pass_the_limit_again(rig, limit):
    going = Run("triage", rig.ago(seconds=5)).model(input_tokens=12 * 10**6).heartbeat()
    rig.configure(limit).store(going.take()).turn().resolve()
    rig.store(going.end().take(), costing(rig, 6)).turn(minutes=1)
    assert rig.restart(minutes=1).turn().firing() == []

    [summary] = rig.store(costing(rig, 6)).turn(minutes=1).firing("summary")
    assert "spent $24.00" in summary


def test_spend_that_resolved_by_itself_counts_its_whole_period(rig):
    rig.configure("max_spend: {hour: 10}").store(costing(rig, 4, minutes=55), costing(rig, 8))
    assert (rig.turn().firing(), rig.turn(minutes=10).firing()) == (["spend"], [])
    assert rig.store(costing(rig, 3)).turn(minutes=1).firing() == ["spend"]


def test_a_runaway_takes_another_run(rig):
    going = looping(rig).heartbeat()
    rig.store(going.take()).turn(seconds=61).store(going.heartbeat().take()).turn().resolve()
    assert rig.store(going.heartbeat().take()).turn(minutes=1).firing() == []
    assert rig.store(going.end().take()).turn(minutes=1).firing() == []
    assert rig.store(looping(rig).end().spans).turn(minutes=1).firing("severity") == ["ticket"]


def test_no_data_waits_until_the_chain_has_been_heard_again(rig):
    rig.configure("chains: {triage: {no_data_after: 1h}, unborn: {no_data_after: 1h}}")
    rig.store(rig.runs(good=1)).turn().turn(minutes=61).resolve()
    assert rig.turn(hours=2).turn(days=3).restart(minutes=1).turn().turn(hours=2).firing() == []
    assert rig.store(rig.runs(good=1)).turn(minutes=61).firing("chain") == ["triage"]


def test_a_spent_budget_has_to_be_overspent_by_later_runs(rig):
    rig.configure("defaults: {slo: {completion: 95%}, severities: {slow_burn: off}}")
    rig.store(rig.runs(good=180, bad=20, at=rig.ago(days=2))).slow_turns().resolve()
    assert rig.store(rig.runs(good=99, bad=1)).slow_turns().firing() == []
    assert rig.store(rig.runs(good=90, bad=10)).slow_turns().firing() == ["budget_spent"]


def test_lost_telemetry_takes_another_report(rig):
    # ClickHouse expires these reports by its own clock.
    rig.clock.now = utc_now()
    report = Run("", rig.clock())
    rig.store(report.health(dropped_spans=5).take()).turn().resolve()
    assert rig.turn(minutes=2).firing() == []
    assert rig.store(report.health(dropped_spans=1).take()).turn(minutes=1).firing() == [
        "telemetry_lost"
    ]


def test_a_streak_starts_from_nothing(rig):
    rig.configure("defaults: {page_after_failures: 2}").store(rig.runs(bad=2)).turn().resolve()
    assert rig.store(rig.runs(bad=1)).turn(minutes=1).firing() == []
    assert rig.store(rig.runs(bad=1)).turn(minutes=1).firing() == ["completion"]


def test_storage_down_waits_for_the_next_outage(rig):
    def stuck():
        rig.pipeline.send(rig.runs(good=1))
        for _ in range(10):
            rig.turn(seconds=30)
        return rig.firing()

    assert stuck() == ["storage_down"]
    rig.resolve()
    assert stuck() == []
    rig.pipeline.roll()
    rig.turn(seconds=30)
    assert stuck() == ["storage_down"]

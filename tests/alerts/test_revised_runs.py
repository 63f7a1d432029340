"""An incident resolves when its runs turn out not to be bad, and never by age alone."""

from dataclasses import replace

import pytest

from chainslo_alerts.checks.base import UNFOUNDED
from chainslo_storage.deletion import delete_runs
from tests.alerts.rig import COMPLETION
from tests.support.spans import Run

STREAK = "defaults: {page_after_failures: 3}"
BOTH = "defaults: {slo: {completion: 95%}, page_after_failures: 3}"


def cut_off(rig, runs):
    """Return runs whose heartbeats stopped, once they have paged."""
    going = [Run("triage", rig.ago(seconds=60 - n)).heartbeat() for n in range(runs)]
    rig.store(*(run.take() for run in going)).clock.advance(minutes=2)
    rig.pipeline.roll()
    assert rig.turn().firing() == ["completion"]
    return going


def resolutions(rig):
    return [alert.resolution for alert in rig.alerts()]


@pytest.mark.parametrize("config", [COMPLETION, BOTH])
def test_a_page_for_a_network_cut_resolves_when_its_runs_complete(rig, config):
    going = cut_off(rig.configure(config), 20)
    rig.store(*(run.heartbeat().take() for run in going)).turn(seconds=30)
    assert rig.firing() == ["completion"], "they may yet fail"

    rig.store(*(run.end().take() for run in going[1:]), going[0].end("failed").take())
    assert resolutions(rig.turn(seconds=30)) == [UNFOUNDED]
    assert rig.slow_turns().hook.story("status") == [("firing",), ("resolved",)]


def test_it_stays_open_if_many_of_them_fail_or_later_runs_do(rig):
    going = cut_off(rig.configure(COMPLETION), 20)
    rig.store(*(run.end().take() for run in going[5:])).turn(seconds=30)
    assert rig.firing() == ["completion"]

    rig.store(*(run.end().take() for run in going[:5]), rig.runs(bad=3)).turn(seconds=30)
    assert rig.firing() == ["completion"]


def test_failed_runs_that_are_being_tried_again_are_not_yet_good(rig):
    runs = [Run("triage", rig.ago(seconds=5)).end("failed") for _ in range(20)]
    rig.configure(COMPLETION).store(*(run.take() for run in runs)).turn().turn(minutes=1)
    rig.store(*(run.resume(seconds=30).heartbeat().take() for run in runs)).turn(seconds=30)
    assert rig.firing() == ["completion"]


def test_an_earlier_outage_does_not_keep_a_false_page_open(rig):
    rig.configure(COMPLETION).store(rig.runs(bad=30)).turn().resolve().turn(minutes=5)
    rig.store(*(run.end().take() for run in cut_off(rig, 10))).turn(seconds=30)
    assert resolutions(rig)[0] == UNFOUNDED


def test_a_streak_resolves_when_too_few_of_its_runs_stay_bad(rig):
    *first, last = cut_off(rig.configure(STREAK), 3)
    rig.store(*(run.end().take() for run in first), last.end("failed").take())
    assert resolutions(rig.turn(seconds=30)) == [UNFOUNDED]


@pytest.mark.parametrize("config", [COMPLETION, STREAK])
def test_deleted_runs_resolve_their_page(rig, config):
    rig.configure(config).store(rig.runs(bad=20, labels={"load": "test"})).turn()
    delete_runs(rig.database, [], [("load", "test")], rig.clock(), dry_run=False)
    assert resolutions(rig.turn(seconds=30)) == [UNFOUNDED]


def test_tickets_resolve_when_their_runs_are_judged_again(rig):
    at = rig.ago(hours=10)
    cancelled = [Run("triage", at).end("cancelled").spans for _ in range(42)]
    rig.configure(COMPLETION).store(rig.runs(good=910, bad=48, at=at), *cancelled)
    assert rig.slow_turns().firing() == ["budget_spent", "completion"]

    # That leaves 4% of the budget, which is less than a spent one has to regain.
    rules = rig.pipeline.rules
    good = replace(rules.defaults, good=("completed", "cancelled"))
    rig.pipeline.rules = replace(rules, defaults=good)
    rig.pipeline.roll()
    assert resolutions(rig.turn(minutes=3)) == [UNFOUNDED, UNFOUNDED]


@pytest.mark.parametrize(
    "config", ["slo: {completion: 95%, window: 1h}", "slo: {window: 1h}, page_after_failures: 3"]
)
def test_an_outage_that_only_grows_old_stays_open(rig, config):
    rig.configure(f"defaults: {{{config}}}").store(rig.runs(bad=20)).turn()
    assert [rig.turn(hours=hours).firing() for hours in (2, 24, 240)] == [["completion"]] * 3

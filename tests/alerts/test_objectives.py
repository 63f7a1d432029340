from datetime import timedelta

import pytest

from chainslo_alerts.on_call.objectives import burn_downs
from tests.support.spans import Run


def test_each_objective_says_how_it_stands(rig):
    rig.configure("""
        defaults: {slo: {completion: 95%}}
        chains:
          short: {slo: {window: 1d}}
          strict: {slo: {completion: 99%}}
          unheard:
          exempt: {slo: null}
    """)
    rig.store(
        rig.runs(good=895, bad=5, at=rig.ago(days=3)),
        rig.runs(good=90, bad=10),
        *(Run("triage", rig.ago(seconds=5)).heartbeat().spans for _ in range(25)),
        rig.runs(bad=50, at=rig.ago(days=29)),
        rig.runs(good=99, bad=1, chain="short", at=rig.ago(hours=2)),
        rig.runs(bad=9, chain="short", at=rig.ago(days=2)),
        rig.runs(good=40, chain="strict"),
        rig.runs(good=80, bad=20, chain="old trouble", at=rig.ago(days=9)),
        rig.runs(bad=10, chain="down"),
        rig.runs(bad=10, chain="exempt"),
    ).turn()
    slos = {slo.chain: slo for slo in rig.slos()}

    assert {
        name: (slo.state, slo.attained, slo.budget_remaining, slo.burn_rate)
        for name, slo in slos.items()
    } == {
        "triage": ("ok", 0.985, 0.7, 1.6),
        "short": ("ok", 0.99, 0.8, None),
        "strict": ("too_few_runs", 1, 1, 0),
        "old trouble": ("spent", 0.8, -3, None),
        "down": ("burning", 0, -19, 20),
        "unheard": ("no_data", None, None, None),
    }
    # 35 bad runs to spare, and the last hour had 3.75 more than its share.
    hours = (slos["triage"].exhausted_at - rig.clock()) / timedelta(hours=1)
    assert hours == pytest.approx(35 / 3.75)
    assert [name for name, slo in slos.items() if slo.exhausted_at] == ["triage"]
    assert slos["strict"].note.startswith("With 40 runs in the last 7 days, there are too few")

    [burn_down] = burn_downs(rig.database, rig.policy, rig.clock(), "triage")
    left = {
        round((rig.clock() - point.at) / timedelta(days=1), 2): point for point in burn_down.points
    }
    assert [left[days].budget_remaining for days in (28, 2, 0.5, 0)] == pytest.approx(
        [-19, 1 - 55 / 47.5, 1 - 5 / 45, 0.7]
    )


def test_a_feedback_objective_is_over_the_runs_that_got_it(rig):
    rig.configure("chains: {triage: {slo: {feedback: {thumbs: 90%}}}}")
    runs = [Run("triage", rig.ago(seconds=20)).end() for _ in range(200)]
    for number, run in enumerate(runs[:30]):
        run.feedback("thumbs", passed=number < 10).feedback("other", passed=False)
    rig.store(*(run.spans for run in runs)).turn()

    [page] = [each for each in rig.hook.bodies if each["severity"] == "page"]
    assert (page["kind"], page["feedback"]) == ("feedback", "thumbs")
    assert "20 of 30 runs in the last 15 minutes failed the feedback thumbs" in page["summary"]
    assert "feedback_failed=thumbs" in page["runs_url"]

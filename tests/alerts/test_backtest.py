import random
from datetime import timedelta

import pytest

from chainslo_alerts.on_call.backtest import backtest
from chainslo_alerts.policy import Objective
from chainslo_alerts.rule.burn_rate import FAST_BURN, MINUTE, SLOW_BURN
from chainslo_alerts.rule.detector import BurnDetector
from chainslo_alerts.rule.replay import Timeline, replay
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_storage.alerting.history import Cohort
from tests.support.spans import Run


def test_it_lists_what_would_have_fired_and_when_it_could_have_known(rig):
    rig.configure("""
        max_spend: {day: 100}
        chains:
          triage: {slo: {completion: 95%}}
          hangs: {slo: {completion: 95%, window: 1h}}
          nightly: {page_after_failures: 2, no_data_after: 5h}
          dear: {max_spend: {hour: 10}, slo: {cost: {under: 1, target: 90%}}}
    """)
    rig.clock.advance(seconds=30)
    start = rig.ago(hours=12)

    def at(minutes):
        return start + timedelta(minutes=minutes, seconds=-30)

    loop, polling = Run("loops", at(50)), Run("polls", at(50))
    for _ in range(4):
        loop.tool("search", fingerprint=1)
        polling.tool("status", fingerprint=1)
    rig.store(
        rig.runs(good=100, at=at(-9999)),
        *(rig.runs(good=5, at=at(minute)) for minute in (*range(100), *range(110, 150))),
        *(rig.runs(bad=5, at=at(minute)) for minute in range(100, 110)),
        *(Run("hangs", at(200)).step("a", seconds=1800).end("failed").spans for _ in range(9)),
        *(rig.runs(1 - bad, bad, "nightly", at(m)) for m, bad in ((10, 1), (70, 1), (500, 0))),
        Run("dear", at(300)).model(input_tokens=11 * 10**6).end().spans,
        loop.end("limited").spans,
        polling.end().spans,
    )

    def fired(**options):
        return [
            (
                each.chain,
                each.kind,
                each.severity,
                minutes(each.opened_at),
                minutes(each.resolved_at),
            )
            for each in backtest(rig.database, rig.policy, start, rig.clock(), **options).alerts
        ]

    def minutes(moment):
        return moment and round((moment - start) / timedelta(minutes=1) + 0.01)

    assert fired() == [
        ("loops", "runaway", "ticket", 50, 65),
        ("nightly", "completion", "page", 70, 500),
        ("triage", "completion", "page", 105, 124),
        ("triage", "budget_spent", "ticket", 125, None),
        ("hangs", "completion", "page", 230, None),
        ("dear", "spend", "page", 300, 360),
        ("nightly", "no_data", "page", 370, 500),
    ]
    assert fired(chain="triage", completion=0.3) == []
    assert fired(chain="dear") == [("dear", "spend", "page", 300, 360)]
    assert (rig.alerts(), rig.hook.tried) == ([], [])


def test_it_says_what_it_had_nothing_to_try_on(rig):
    def notes(**options):
        return backtest(rig.database, rig.policy, rig.ago(days=1), rig.clock(), **options).notes

    no_objective = "has no objective, so failed runs raise no alert. Try a completion target."
    assert notes() == ["No chain ran in this period.", f"The config {no_objective}"]

    rig.configure("""
        chains:
          Billing: {slo: {completion: 95%}}
          refund: {slo: {completion: 95%, environment: production}}
          triage: {page_after_failures: 2}
    """)
    rig.store(*(rig.runs(bad=1, chain=chain) for chain in ("billing", "refund", "triage")))
    assert notes() == [
        "No run in this period has the chain Billing. Did you mean billing?",
        "refund in production has no runs in this period that its objective counts.",
    ]
    assert notes(chain="billing") == [f"billing {no_objective}"]
    assert notes(chain="billing", completion=0.9) == notes(chain="triage") == []
    with pytest.raises(BadQuestion, match=r"has the chain triag\. Did you mean triage"):
        notes(chain="triag")


@pytest.mark.parametrize(("target", "per_minute"), [(0.8, 2), (0.95, 20), (0.99, 1)])
def test_skipping_calm_stretches_changes_nothing(target, per_minute):
    dice, objective = random.Random(per_minute), Objective("completion", target)
    shares = [objective.budget / 2] * 400 + [1] * 20 + [0] * 300 + [objective.budget * 1.8] * 1200
    cohorts = []
    for minute, share in enumerate(shares, start=1):
        runs, takes = dice.randint(0, 2 * per_minute), dice.choice((0, 2, 30))
        bad = sum(dice.random() < share for _ in range(runs))
        cohorts.append(Cohort(minute * MINUTE, (minute + takes) * MINUTE, runs, bad, 0))

    def episodes(rule, skip, pages=()):
        timeline, moments = Timeline(cohorts), [cohort.placed for cohort in cohorts]
        eventual = timeline.eventual if skip else None
        return list(replay(BurnDetector(rule, objective), timeline.look, moments, pages, eventual))

    pages = episodes(FAST_BURN, skip=False)
    assert pages
    assert episodes(FAST_BURN, skip=True) == pages
    assert episodes(SLOW_BURN, True, pages) == episodes(SLOW_BURN, False, pages)

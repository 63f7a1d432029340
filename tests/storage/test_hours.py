"""Remembered hours give the figures that reading every run gives, whatever revises the runs."""

import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from chainslo._judging.rules import ChainRules, Rules
from chainslo_analysis import reports
from chainslo_analysis.chains.notices import notices
from chainslo_storage import hours
from chainslo_storage.alerting.counts import count_slices
from chainslo_storage.alerting.judged_runs import Thresholds
from chainslo_storage.clock import microseconds
from chainslo_storage.deletion import delete_runs
from chainslo_storage.queries.feedback import feedback_totals
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.steps import MOST_STEPS
from chainslo_storage.queries.totals import chain_totals
from tests.support.spans import Run


def new_run(dice, now):
    run = Run(dice.choice("ab"), now - timedelta(hours=dice.uniform(1, 60)))
    run.model(step="read", input_tokens=dice.randrange(1000)).step("read")
    if dice.random() < 0.3:
        return run.step("send", "failed").end("failed", stopped_at="send", error="KeyError")
    return run.end("waiting") if dice.random() < 0.3 else run.step("send").end()


def test_the_figures_equal_the_runs_after_every_kind_of_revision(pipeline, monkeypatch):
    dice, database, now = random.Random(1), pipeline.database, pipeline.clock()
    runs = [new_run(dice, now) for _ in range(80)]
    pipeline.send([span for run in runs for span in run.take()]).roll()
    asked = Selection(since=now - timedelta(hours=50.5))
    cuts = [microseconds(now - timedelta(hours=back)) for back in (50.5, 20.2, 3)]

    def late_span():
        pipeline.send(dice.choice(runs).resume(hours=1).model(step="more").end().take())

    def earlier_start():
        pipeline.send(dice.choice(runs).resume(hours=-5).step("first").end("failed").take())

    def feedback():
        pipeline.give("grader", dice.random() < 0.5, run_id=dice.choice(runs).id)

    def rule():
        pipeline.rules = Rules(ChainRules(required_steps=(dice.choice(["more", "send"]),)))

    def deletion():
        delete_runs(database, [run.id for run in dice.sample(runs, 3)], [], now, dry_run=False)

    def merge():
        database.execute("OPTIMIZE TABLE runs FINAL")

    def from_hours():
        totals = chain_totals(database, asked)
        return (
            {
                chain: (each.runs, each.bad, round(each.cost_usd, 8))
                for chain, each in totals.items()
            },
            sum(each.passed for each in feedback_totals(database, asked)),
            {
                (series.chain, cut): counts["completion"].runs
                for series, slices in count_slices(
                    database, Thresholds(), cuts, microseconds(now)
                ).items()
                for cut, counts in slices.items()
            },
        )

    def from_runs():
        stored = pipeline.runs()
        chosen = [run for run in stored if run["started_at"] >= asked.since]
        placed = [(r["chain"], microseconds(min(r["placed_at"], r["received_at"]))) for r in stored]
        return (
            {
                chain: (
                    len(own),
                    sum(r["verdict"] == "bad" for r in own),
                    round(sum(r["cost_usd"] for r in own), 8),
                )
                for chain in "ab"
                for own in [[run for run in chosen if run["chain"] == chain]]
            },
            sum(each["passed"] for run in chosen for each in run["feedback"]),
            Counter(
                (chain, max(c for c in cuts if c < at)) for chain, at in placed if at > cuts[0]
            ),
        )

    for revise in dice.sample([late_span, earlier_start, feedback, rule, deletion, merge] * 2, 12):
        assert reports.funnels(database, asked)
        revise()
        pipeline.roll()
        assert from_hours() == from_runs(), revise.__name__
    remembered = reports.funnels(database, asked)
    hours._memories.clear()
    monkeypatch.setattr(hours, "MOST_ROWS_PER_TILE", 0)
    assert reports.funnels(database, asked) == remembered


def test_a_second_look_reads_no_finished_hour_again(pipeline, monkeypatch):
    dice, database, now = random.Random(1), pipeline.database, pipeline.clock()
    pipeline.send([span for _ in range(40) for span in new_run(dice, now).spans]).roll()
    week = Selection(since=now - timedelta(days=7))
    first = chain_totals(database, week, quantiles=False)

    monkeypatch.setattr(database, "rows", None)
    later = replace(week, since=week.since + timedelta(seconds=30))
    assert chain_totals(database, later, quantiles=False) == first
    plan = database.plain_rows(f"EXPLAIN {hours._HOURS}", {"since": 0})
    assert "by_hour" in str(plan)


def test_ids_in_steps_names_are_cut_short_with_a_notice(pipeline):
    runs = [
        Run(chain).step("read").step(f"order-{number * (chain == 'ids')}").end()
        for chain in ("ids", "plain")
        for number in range(MOST_STEPS + 50)
    ]
    database = pipeline.send([span for run in runs for span in run.spans]).roll().database
    calendar = reports.Calendar(pipeline.clock())

    ids, plain = reports.funnels(database, Selection())
    assert (len(ids.steps), len(plain.steps)) == (MOST_STEPS, 2)
    assert (ids.steps[0].step, ids.steps[0].entered) == ("read", MOST_STEPS + 50)
    [notice] = notices(database, calendar, Selection())
    assert (notice.kind, notice.names) == ("too_many_steps", ["ids"])

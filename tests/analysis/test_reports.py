from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_analysis import reports
from chainslo_analysis.chains import trends
from chainslo_analysis.reports import BadQuestion, Calendar, Selection
from tests.analysis.history import CALENDAR, NOW, ago, batch, store
from tests.support.spans import Run

WEEK = Selection(since=ago(days=7))
SUNDAY_NIGHT = datetime(2026, 3, 29, 22, 30, tzinfo=UTC)  # Monday already, in Berlin.


def of(chain, selection=WEEK):
    return replace(selection, chain=chain)


def spender(dollars, thread):
    run = Run("spend", ago(hours=1), conversation_id=thread)
    return run.model("big-2026-01-15", step="a", input_tokens=dollars * 10**6, output_tokens=0)


def spending():
    yield spender(1, "t1").step("a").end()
    yield spender(2, "t1").step("a").model("small", input_tokens=500_000, output_tokens=0).end()
    failed = spender(4, "t2").model("big", "failed", input_tokens=None, output_tokens=None)
    yield failed.model("unknown-x").end("failed")
    yield spender(8, None).end("waiting")
    yield spender(16, None).end("cancelled")


def failing():
    errors = ["RateLimitError", "ResourceExhausted", "ReadTimeout", "TimeoutError", "KeyError"]
    for error in errors:
        run = Run("errors", ago(hours=1)).tool("fetch", "failed").step("call", "failed", seconds=2)
        run.tool("fetch").step("call", "failed", retry=True, seconds=1)
        yield run.end("failed", stopped_at="call", error=error)
    status = {Attribute.HTTP_STATUS: 429}
    run = Run("errors", ago(hours=1)).step("call").step("other", "failed")
    yield run.end("failed", stopped_at="other", error="APIStatusError", attributes=status)
    yield Run("errors", ago(hours=1)).step("call").end("limited", stopped_at="next")
    yield Run("errors", ago(hours=1)).end("failed", error="KeyError")


def recovering():
    def run():
        return Run("recover", ago(days=2)).tool("charge", effect=7)

    yield run().end()
    yield run().end("failed").resume(minutes=1).tool("charge", effect=7).end()
    yield run().end("failed").resume(minutes=1).end("failed")
    yield run().end("failed").resume(minutes=1).end("waiting")
    yield run().end("waiting").resume(hours=1).end()
    yield run().end("waiting").resume(hours=3).tool("charge", effect=8).end()


@pytest.fixture(scope="module")
def stored(shared):
    shared.rules = Rules(
        chains={
            "spend": ChainRules(ignore=(Outcome.CANCELLED,), runaway_cost=10),
            "required": ChainRules(required_steps=("notify",)),
        }
    )
    return store(
        shared,
        [
            *batch("trend", 9, 1, at=ago(days=9), version="1"),
            *batch("trend", 2, 0, at=SUNDAY_NIGHT, version="1"),
            *batch("trend", 1, 3, at=ago(minutes=10), version="2"),
            *batch("quiet", 1, at=ago(weeks=5)),
            *batch("ancient", 1, at=ago(weeks=50)),
            Run("ahead", NOW + timedelta(minutes=45)).end(),
            Run("required", ago(hours=1)).step("a").end(),
            Run("required", ago(hours=1)).step("a").step("notify").end(),
            Run("required", ago(hours=1)).step("a").end("waiting", stopped_at="notify"),
            *spending(),
            *failing(),
            *recovering(),
        ],
    )


def test_five_steps_at_95_percent_finish_77_and_one_fixed_gives_81(pipeline):
    pipeline.clock.now = NOW
    runs = []
    for stops_at, count in enumerate([100, 95, 90, 86, 81, 1548]):
        for _ in range(count):
            run = Run("five", ago(hours=1))
            for step in "abcde"[:stops_at]:
                run.step(step)
            last = "abcde"[stops_at : stops_at + 1]
            runs.append(
                run.step(last, "failed").end("failed", stopped_at=last) if last else run.end()
            )
    (funnel,) = reports.funnels(store(pipeline, runs), WEEK)
    assert funnel.completion_rate == 0.774
    assert [step.entered for step in funnel.steps] == [2000, 1900, 1805, 1715, 1629]
    assert [round(step.success_rate, 3) for step in funnel.steps] == [0.95] * 5
    assert [round(step.completion_if_fixed, 3) for step in funnel.steps] == [0.815] * 5
    assert [round(step.end_to_end_rate, 2) for step in funnel.steps] == [
        0.95,
        0.9,
        0.86,
        0.81,
        0.77,
    ]


def test_a_chain_s_rate_leaves_out_open_and_ignored_runs_but_its_cost_does_not(stored):
    (chain,) = reports.chains(stored, CALENDAR, of("spend"))
    assert (chain.runs, chain.good, chain.bad, chain.completion_rate) == (5, 2, 1, 2 / 3)
    assert chain.outcomes == dict.fromkeys(Outcome, 0) | {
        "completed": 2,
        "failed": 1,
        "waiting": 1,
        "cancelled": 1,
    }
    assert (chain.cost_usd, chain.wasted_cost_usd, chain.unpriced_calls) == (31.5, 4, 1)
    assert (chain.cost_per_run_usd, chain.cost_per_completed_run_usd) == (6.3, 11.75)
    assert (chain.cost_p50_usd, chain.cost_p95_usd, chain.runaway_runs) == (3.25, 14.2, 1)


def test_a_chain_with_nothing_judged_has_no_rate(stored):
    (chain,) = reports.chains(stored, CALENDAR, replace(of("spend"), outcomes=("waiting",)))
    assert (chain.completion_rate, chain.completion_low, chain.change) == (None, None, None)
    assert (chain.cost_per_completed_run_usd, chain.cost_p50_usd) == (None, None)
    assert reports.chains(stored, CALENDAR, of("none")) == []


def test_a_chain_s_change_is_on_the_equally_long_time_before(stored):
    (chain,) = reports.chains(stored, CALENDAR, of("trend"))
    assert (chain.completion_rate, chain.previous_completion_rate) == (0.5, 0.9)
    assert chain.change == pytest.approx(-0.4)


def test_weeks_start_on_monday_in_the_configured_zone(stored):
    def weeks(calendar):
        found = reports.completion(
            stored, calendar, Selection(since=ago(days=14), chain="trend"), "week"
        )
        return [(b.start.isoformat(), b.runs, b.completion_rate, b.partial) for b in found]

    assert weeks(CALENDAR) == [
        ("2026-03-16T00:00:00+00:00", 0, None, True),
        ("2026-03-23T00:00:00+00:00", 12, 11 / 12, False),
        ("2026-03-30T00:00:00+00:00", 4, 0.25, True),
    ]
    assert weeks(Calendar(NOW, ZoneInfo("Europe/Berlin")))[1:] == [
        ("2026-03-23T00:00:00+01:00", 10, 0.9, False),
        ("2026-03-30T00:00:00+02:00", 6, 0.5, True),
    ]


def test_the_first_bucket_s_change_reaches_back_before_the_range(stored):
    (week,) = reports.completion(
        stored, CALENDAR, Selection(since=ago(days=1), chain="trend"), "week"
    )
    assert week.change == pytest.approx(0.25 - 11 / 12)


def test_an_hour_without_runs_has_no_rate_and_hours_follow_the_zone(stored):
    india = Calendar(NOW, ZoneInfo("Asia/Kolkata"))
    hours = reports.completion(stored, india, Selection(since=ago(hours=2), chain="trend"), "hour")
    assert [(b.start.strftime("%H:%M"), b.completion_rate, b.change, b.partial) for b in hours] == [
        ("16:00", None, None, False),
        ("17:00", 0.25, None, False),
        ("18:00", None, None, True),
    ]


def test_a_run_from_a_clock_that_is_ahead_is_counted(stored):
    assert [b.runs for b in reports.completion(stored, CALENDAR, of("ahead"), "day")][-1] == 1
    assert reports.runs(stored, of("ahead")).total == 1


def test_a_range_with_too_many_periods_shrinks_to_its_runs_or_is_refused(stored, monkeypatch):
    monkeypatch.setattr(trends, "MAX_PERIODS", 5000)
    always = Selection(until=datetime(2100, 1, 1, tzinfo=UTC))
    days = reports.completion(stored, CALENDAR, of("trend", always), "day")
    assert (len(days), sum(day.runs for day in days)) == (10, 16)
    assert reports.completion(stored, CALENDAR, of("none", always), "day") == []
    with pytest.raises(BadQuestion, match="longer bucket"):
        reports.completion(stored, CALENDAR, always, "hour")


def test_only_a_version_that_is_new_gets_a_marker(stored):
    (marker,) = reports.version_markers(stored, of("trend"))
    assert (marker.version, marker.first_run_at) == ("2", ago(minutes=10))


def test_rate_limits_and_time_outs_are_classes_of_their_own(stored):
    found = reports.errors(stored, of("errors"))
    assert [(each.error, each.runs, each.steps) for each in found] == [
        ("rate_limit", 3, {"call": 2, "other": 1}),
        ("KeyError", 2, {"call": 1}),
        ("timeout", 2, {"call": 2}),
        ("limited", 1, {"next": 1}),
    ]
    assert (found[2].error_types, found[2].share) == (["ReadTimeout", "TimeoutError"], 0.25)


def test_each_step_s_counts_are_those_of_the_runs_that_its_filters_list(stored):
    (funnel,) = reports.funnels(stored, of("errors"))
    call, _, due = funnel.steps
    assert (call.entered, call.stopped, call.retries, call.failures) == (7, 5, 5, 10)
    assert call.errors == {"rate_limit": 2, "timeout": 2, "KeyError": 1}
    assert (call.duration_p50_seconds, funnel.stopped_outside) == (3, 1)
    assert (due.step, due.entered, due.success_rate, due.gain_is_upper_bound) == (
        "next",
        1,
        0,
        True,
    )
    for step in funnel.steps:
        stopped = replace(of("errors"), stopped_at=step.step, outcomes=("bad",))
        assert reports.runs(stored, stopped).total == step.stopped
        assert reports.runs(stored, replace(of("errors"), entered=step.step)).total == step.entered


def test_a_missed_required_step_stops_a_run_and_a_pause_does_not(stored):
    first, notify = reports.steps(stored, of("required"))
    assert (first.entered, first.success_rate, first.completion_if_fixed) == (3, 1, 0.5)
    assert (notify.stopped, notify.success_rate, notify.completion_if_fixed) == (1, 0.5, 1)
    assert notify.errors == {"incomplete": 1}


def test_a_killed_inner_step_counts_against_the_steps_around_it(pipeline):
    pipeline.clock.now = NOW
    killed = Run("nest", ago(minutes=1)).step("plan").heartbeat("sub/inner")
    store(pipeline, [killed, Run("nest", ago(minutes=1)).step("plan").step("sub").end()])
    pipeline.clock.advance(minutes=5)
    steps = reports.steps(pipeline.roll().database, WEEK)
    assert [(s.step, s.entered, s.stopped, s.stopped_inside, s.success_rate) for s in steps] == [
        ("plan", 2, 0, 0, 1),
        ("sub", 2, 0, 1, 0.5),
        ("sub/inner", 1, 1, 0, 0),
    ]


def test_a_model_s_failed_calls_count_with_those_answered_under_its_dated_name(stored):
    big = reports.models(stored, of("spend"))[0]
    assert (big.model, big.calls, big.failures, big.failure_rate) == ("big", 6, 1, 1 / 6)
    (tool,) = reports.tools(stored, of("errors"))
    assert (tool.tool, tool.runs, tool.calls, tool.failure_rate) == ("fetch", 5, 10, 0.5)


def test_every_split_of_the_cost_adds_up_and_unpriced_models_are_named(stored):
    cost = reports.cost(stored, of("spend"))
    assert [(each.step, each.cost_usd) for each in cost.steps] == [("a", 31), (None, 0.5)]
    assert sum(each.cost_usd for each in cost.models) == cost.cost_usd == 31.5
    assert [(each.conversation_id, each.runs, each.cost_usd) for each in cost.conversations] == [
        ("t2", 1, 4),
        ("t1", 2, 3.5),
    ]
    assert [(each.model, each.calls) for each in cost.unpriced_models] == [("unknown-x", 1)]


def test_recovery_tells_a_retry_from_a_resumed_pause(stored):
    found = reports.recovery(stored, of("recover"))
    (chain,) = found.chains
    assert (chain.resumed_runs, chain.resumed_completed) == (5, 3)
    assert (chain.retried_runs, chain.retried_completed, chain.recovery_rate) == (3, 1, 0.5)
    assert (chain.paused_runs, chain.waiting_runs) == (3, 1)
    assert (chain.waited_seconds, chain.waited_p50_seconds) == (4 * 3600, 2 * 3600)
    assert chain.waiting_since == ago(days=2, seconds=-60.1)
    assert [(each.tool, each.runs) for each in found.repeated_effects] == [("charge", 1)]
    assert reports.runs(stored, replace(WEEK, repeated_effect="charge")).total == 1


def test_the_overview_puts_the_worst_first_and_keeps_silent_chains(stored):
    targets = {"required": 0.99, "trend": 0.5, "never-ran": 0.9}
    seen = reports.overview(stored, CALENDAR, Selection(), targets)
    assert [row.summary.chain for row in seen.chains] == [
        *("errors", "required", "trend", "spend", "recover", "ahead"),
        *("never-ran", "quiet"),
    ]
    trend = seen.chains[2]
    assert (trend.above_target, trend.weakest.step, seen.chains_under_target) == (-0.25, "work", 2)
    assert trend.summary.change == pytest.approx(0.25 - 11 / 12)
    assert [week.runs for week in trend.weeks] == [0] * 10 + [12, 4]
    assert [week.partial for week in trend.weeks] == [False] * 11 + [True]
    assert (seen.chains[-1].summary.completion_rate, seen.chains[-1].weakest) == (None, None)

    last = reports.overview(stored, CALENDAR, of("trend"), targets, weeks=1, weeks_ago=1)
    assert (last.start.day, last.runs, len(last.chains), len(last.chains[0].weeks)) == (
        23,
        12,
        1,
        1,
    )


def test_unpriced_calls_and_lost_telemetry_are_announced(pipeline):
    # Reports of losses expire by ClickHouse's own clock, so this runs at the real time.
    lost = Run("agent", service="mailer").health(dropped_spans=12, broken_hook="on_tool_end")
    database = store(pipeline, [lost, Run("agent").model("unknown-x").end()])
    calendar = Calendar(pipeline.clock())
    found = reports.notices(database, calendar, Selection())
    assert [(notice.kind, notice.count, notice.names) for notice in found] == [
        ("dropped_spans", 12, ["mailer"]),
        ("broken_hook", 1, ["on_tool_end"]),
        ("unpriced_calls", 1, ["unknown-x"]),
    ]
    assert reports.notices(database, calendar, Selection(environment="other")) == []


def test_a_stalled_rollup_is_announced(pipeline):
    pipeline.clock.now = NOW
    pipeline.send(Run("late", ago(minutes=1)).end().spans)
    later = Calendar(NOW + timedelta(minutes=10))
    assert reports.notices(pipeline.database, CALENDAR, WEEK) == []
    (notice,) = reports.notices(pipeline.database, later, WEEK)
    assert (notice.kind, notice.count) == ("stalled_rollup", 600)
    assert not reports.any_runs(pipeline.database)
    assert reports.notices(pipeline.roll().database, later, WEEK) == []
    assert reports.any_runs(pipeline.database)

"""What the rollup decides by itself: attempts, requirements and deadlines."""

from dataclasses import replace
from datetime import timedelta

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo._judging.vocabulary import Attribute, Outcome
from tests.support.spans import Run


def judged(pipeline, *columns):
    return {run["chain"]: tuple(run[column] for column in columns) for run in pipeline.runs()}


def only(pipeline):
    [run] = pipeline.roll().runs()
    return run


def test_a_run_has_the_outcome_of_its_latest_attempt_and_the_calls_of_all(pipeline):
    run = Run("refund", run_id="order-7", version="1", labels={"tenant": "acme"})
    started = run.now
    run.model(step="ask").step("ask", "waiting").end("waiting", stopped_at="ask")
    run.resume(seconds=30).model(step="pay").step("pay", "failed")
    run.end("failed", stopped_at="pay", error="TimeoutError")
    run.resource["service.version"] = "2"
    run.resume(seconds=5)
    resumed = run.now
    run.model(step="pay").step("pay").end()

    row = only(pipeline.send(run.spans))

    assert (row["run_id"], row["user_run_id"]) == (run.id, "order-7")
    assert (row["outcome"], row["stopped_at"], row["error_type"]) == ("completed", "", "")
    assert [attempt["outcome"] for attempt in row["attempts"]] == ["waiting", "failed", "completed"]
    assert (row["model_calls"], row["input_tokens"], row["cost_usd"]) == (3, 300, 0.00042)
    assert (row["started_at"], row["placed_at"]) == (started, resumed)
    assert (row["active_seconds"], row["waited_seconds"]) == (0.6, 30)
    assert (row["version"], row["labels"]) == ("2", {"tenant": "acme"})
    assert [(s["name"], s["outcome"], s["executions"], s["failures"]) for s in row["steps"]] == [
        ("ask", "waiting", 1, 0),
        ("pay", "completed", 2, 1),
    ]


def test_steps_make_no_run_until_their_attempt_is_announced(pipeline):
    run = Run("early").step("a")
    assert pipeline.send(run.take()).roll().runs() == []

    row = only(pipeline.send(run.heartbeat("b").take()))

    assert (row["outcome"], row["verdict"], row["open_step"]) == ("running", "open", "b")
    assert [(s["name"], s["outcome"]) for s in row["steps"]] == [
        ("a", "completed"),
        ("b", "running"),
    ]


def test_required_steps_and_tools(pipeline):
    pipeline.rules = Rules(
        ChainRules(required_steps=("notify",), required_tools=("post",), exempt_steps=("rejected",))
    )
    runs = [
        Run("all there").step("notify").tool("post").end(),
        Run("nested").step("wrap up/notify").tool("post").end(),
        Run("earlier attempt").step("notify").tool("post").end("waiting").resume(seconds=1).end(),
        Run("exempt").step("review/rejected").end(),
        Run("similar name").step("renotify").tool("post").end(),
        Run("step failed").step("notify", "failed").tool("post").end(),
        Run("tool failed").step("notify").tool("post", "failed").end(),
        Run("failed anyway").step("read", "failed").end("failed", stopped_at="read"),
    ]
    pipeline.send([span for run in runs for span in run.spans]).roll()

    assert judged(pipeline, "outcome", "stopped_at") == {
        "all there": ("completed", ""),
        "nested": ("completed", ""),
        "earlier attempt": ("completed", ""),
        "exempt": ("completed", ""),
        "similar name": ("incomplete", "notify"),
        "step failed": ("incomplete", "notify"),
        "tool failed": ("incomplete", "post"),
        "failed anyway": ("failed", "read"),
    }


def test_a_change_of_rules_rejudges_stored_runs_also_across_a_restart(pipeline):
    odd = 'it\'s "odd"\\/連鎖\n'
    pipeline.send(Run(odd).end("cancelled").spans + Run("other").end("limited").spans).roll()
    assert judged(pipeline, "verdict") == {odd: ("bad",), "other": ("bad",)}

    pipeline.rules = Rules(chains={odd: ChainRules(ignore=(Outcome.CANCELLED,))})
    assert judged(pipeline.roll(), "verdict") == {odd: ("ignored",), "other": ("bad",)}

    pipeline.restart(seconds=1)
    pipeline.rules = Rules(ChainRules(good=(Outcome.COMPLETED, Outcome.LIMITED)))
    assert judged(pipeline.roll(), "verdict") == {odd: ("bad",), "other": ("good",)}


def test_silence_abandons_a_run_in_its_open_step_until_a_late_span_revises_it(pipeline):
    # The agent's clock is hours behind, which must not matter.
    run = Run("killed", at=pipeline.clock() - timedelta(hours=5))
    started = run.now
    pipeline.send(run.heartbeat("read").step("read").heartbeat("write").take())
    pipeline.clock.advance(seconds=89)
    assert only(pipeline)["outcome"] == "running"

    pipeline.clock.advance(seconds=2)
    row = only(pipeline)
    assert (row["outcome"], row["stopped_at"], row["verdict"]) == ("abandoned", "write", "bad")
    assert (row["abandoned_by"], row["placed_at"]) == ("abandon_after", started)

    row = only(pipeline.send(run.resume(minutes=3).step("write").end().take()))
    assert row["outcome"] == "completed"
    assert [attempt["outcome"] for attempt in row["attempts"]] == ["abandoned", "completed"]


def test_time_while_the_server_was_down_does_not_count(pipeline):
    pipeline.send(Run("quiet").heartbeat("a").spans).roll()
    pipeline.clock.advance(seconds=60)
    pipeline.restart(hours=3)
    pipeline.clock.advance(seconds=29)
    assert only(pipeline)["outcome"] == "running"

    pipeline.clock.advance(seconds=2)
    assert only(pipeline)["outcome"] == "abandoned"


def test_heartbeats_alone_do_not_keep_a_stalled_run_alive(pipeline):
    pipeline.rules = Rules(ChainRules(stall_after=timedelta(minutes=2)))
    run, announced = Run("hung"), pipeline.clock()
    for _ in range(4):
        pipeline.send(run.heartbeat("fetch").take())
        pipeline.clock.advance(seconds=45)

    row = only(pipeline)

    assert (row["outcome"], row["abandoned_by"]) == ("abandoned", "stall_after")
    assert (row["stopped_at"], row["placed_at"]) == ("fetch", announced + timedelta(minutes=2))


def test_a_pause_waits_until_max_wait_or_new_input(pipeline):
    paused = pipeline.clock()
    replaced = Run("replaced").end("waiting", stopped_at="approve")
    pipeline.send(Run("forgotten").end("waiting", stopped_at="approve").spans + replaced.take())
    pipeline.clock.advance(days=6)
    assert set(judged(pipeline.roll(), "outcome", "verdict").values()) == {("waiting", "open")}

    pipeline.send(replaced.replace().take()).clock.advance(days=2)
    assert judged(pipeline.roll(), "outcome", "stopped_at") == {
        "forgotten": ("abandoned", "approve"),
        "replaced": ("cancelled", "approve"),
    }
    assert pipeline.runs("forgotten")[0]["placed_at"] == paused + timedelta(days=7)
    assert len(pipeline.runs("replaced")[0]["attempts"]) == 1


def test_calls_are_counted_and_priced_by_how_they_ended(pipeline):
    no_usage = {"input_tokens": None, "output_tokens": None}
    runs = [
        Run("answered").model(),
        Run("blocked").model(outcome="failed", attributes={Attribute.BLOCKED: True}),
        Run("raised").model(outcome="failed", **no_usage),
        Run("cancelled").model(outcome="cancelled", **no_usage),
        Run("no usage").model(**no_usage),
        Run("no price").model("unknown"),
        Run("from a cache").model("unknown", attributes={Attribute.REPLAYED: True}),
    ]
    pipeline.send([span for run in runs for span in run.end().spans]).roll()

    assert judged(pipeline, "model_calls", "model_errors", "unpriced_calls", "cost_usd") == {
        "answered": (1, 0, 0, 0.00014),
        "blocked": (1, 0, 0, 0.00014),
        "raised": (0, 1, 0, 0),
        "cancelled": (0, 1, 1, 0),
        "no usage": (1, 0, 1, 0),
        "no price": (1, 0, 1, 0),
        "from a cache": (1, 0, 0, 0),
    }


def test_a_change_of_rates_reprices_stored_runs(pipeline):
    assert only(pipeline.send(Run("priced").model("unknown").end().spans))["unpriced_calls"] == 1

    flat = pipeline.rates
    pipeline.rates = lambda provider, model, day: flat(provider, "known", day)
    pipeline.rates_edition = "second"

    row = only(pipeline)
    assert (row["unpriced_calls"], row["cost_usd"]) == (0, pytest.approx(0.00014))


def test_a_side_effect_is_repeated_only_if_it_succeeded_twice_with_one_key(pipeline):
    run = Run("effects").tool("charge", effect=1).tool("mail", "failed", effect=2).end("failed")
    run.resume(seconds=1).tool("charge", effect=1).tool("mail", effect=2).tool("mail", effect=3)

    assert only(pipeline.send(run.end().spans))["repeated_effects"] == ["charge"]


def test_a_shorter_time_out_applies_to_runs_already_open(pipeline):
    pipeline.send(Run("slow").heartbeat().spans).roll().clock.advance(seconds=10)
    pipeline.rules = Rules(replace(pipeline.rules.defaults, abandon_after=timedelta(seconds=5)))

    assert only(pipeline)["outcome"] == "abandoned"

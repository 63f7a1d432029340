from datetime import timedelta

from chainslo._judging.rules import ChainRules, Rules
from chainslo_storage.retention import apply_retention
from tests.support.spans import Run


def expire(pipeline, spans=3, runs=400):
    apply_retention(pipeline.database, pipeline.clock(), timedelta(spans), timedelta(runs))


def traces_with_spans(pipeline):
    rows = pipeline.database.rows("SELECT DISTINCT lower(hex(trace_id)) AS id FROM spans")
    return {row["id"] for row in rows}


def test_old_spans_go_and_their_run_stays_whole_whatever_comes_late(pipeline):
    old = Run("old", pipeline.clock() - timedelta(days=2))
    old.model(step="a").step("a").end("waiting").resume(hours=30).model().end()
    pipeline.send(old.spans).roll().clock.advance(days=10)
    fresh = Run("fresh", pipeline.clock()).end()
    before = pipeline.send(fresh.spans).roll().runs()

    expire(pipeline)
    assert traces_with_spans(pipeline) == {fresh.id}
    assert pipeline.runs() == before

    first_attempt = old.take()[2]
    pipeline.send([first_attempt, *old.model().resume(hours=5).end("failed").spans]).roll()
    assert pipeline.runs() == before

    pipeline.clock.advance(minutes=6)
    expire(pipeline)
    assert traces_with_spans(pipeline) == {fresh.id}


def test_a_run_keeps_its_spans_while_it_is_open_or_was_resumed_lately(pipeline):
    run = Run("approval").model().end("waiting")
    pipeline.send(run.take()).roll().clock.advance(days=6)
    expire(pipeline, spans=1, runs=1)

    pipeline.send(run.resume(days=6).model().end().take()).roll().clock.advance(hours=1)
    expire(pipeline, spans=1, runs=1)
    pipeline.send(run.model().take()).roll()

    [row] = pipeline.runs()
    assert (row["outcome"], row["model_calls"], len(row["attempts"])) == ("completed", 3, 2)


def test_a_run_id_used_again_after_its_spans_expired_starts_a_new_run(pipeline):
    run = Run("nightly").model().end("failed")
    pipeline.send(run.take()).roll().clock.advance(days=10)
    expire(pipeline)

    pipeline.send(run.resume(days=10).model().end().take()).roll()

    assert [(row["outcome"], row["model_calls"]) for row in pipeline.runs()] == [
        ("failed", 1),
        ("completed", 1),
    ]


def test_a_backfill_becomes_runs_before_its_spans_expire(pipeline):
    run = Run("backfill", pipeline.clock() - timedelta(days=50)).model()
    pipeline.send(run.take()).roll()
    expire(pipeline)
    pipeline.send(run.end().take()).clock.advance(hours=1)
    expire(pipeline)

    assert [row["model_calls"] for row in pipeline.roll().runs()] == [1]
    expire(pipeline)
    assert traces_with_spans(pipeline) == set()


def test_old_runs_go_too(pipeline):
    now = pipeline.clock()
    for name, age in (("ancient", 40), ("recent", 20)):
        pipeline.send(Run(name, now - timedelta(days=age)).end().spans)
    pipeline.roll().clock.advance(hours=1)

    expire(pipeline, runs=30)

    assert [row["chain"] for row in pipeline.runs()] == ["recent"]
    assert pipeline.database.value("SELECT uniq(trace_id) FROM trace_hours") == 1


def test_a_run_is_judged_again_after_its_spans_have_expired(pipeline):
    run = Run("old").model(step="read").step("read").tool("post", "failed")
    for _ in range(4):
        run.tool("search", fingerprint=1)
    pipeline.send(run.end().spans).roll().clock.advance(days=10)
    expire(pipeline)
    [before] = pipeline.runs()
    assert traces_with_spans(pipeline) == set()
    assert pipeline.database.value("SELECT count() FROM span_places") == 0

    # Its prices and its loop are frozen, so only the required tool tells.
    pipeline.rules = Rules(ChainRules(required_tools=("search", "post"), loop_repeats=9))
    pipeline.rates, pipeline.rates_edition = lambda provider, model, day: [], "none"
    changed = {"outcome": "incomplete", "verdict": "bad", "stopped_at": "post"}
    changed["stopped_tool"] = "post"
    assert pipeline.roll().runs() == [before | changed]

    pipeline.rules = Rules()
    assert pipeline.roll().runs() == [before]

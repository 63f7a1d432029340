"""However spans arrive, each ends up in its run once."""

import random
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.job import Rollup
from chainslo_storage.rollup.queue import backlog
from chainslo_storage.writer import write_spans
from tests.producers.traces import Trace
from tests.support.pipeline import Pipeline
from tests.support.spans import Run

BY_THE_SERVERS_CLOCK = {"received_at", "progress_at", "deadline", "flagged_at"}


def random_run(rng, now):
    # Many start just before midnight, so that their spans lie in two partitions.
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight - timedelta(days=rng.randrange(15, 60), seconds=rng.choice([1, 3601, 40000]))
    run = Run(rng.choice("abc"), start, labels={"n": str(rng.random())})
    attempts = rng.choice([1, 1, 2, 3])
    for attempt in range(attempts):
        for _ in range(rng.randrange(8)):
            step = rng.choice(["read", "write", "write/check", "notify"])
            run.heartbeat(step).model(
                rng.choice(["small", "unknown"]), step=step, input_tokens=rng.randrange(9999)
            )
            run.tool("search", step=step, fingerprint=rng.choice([1, 1, 1, 2]), effect=1)
            run.step(step, rng.choice(["completed", "completed", "failed"]), seconds=rng.random())
        if attempt == attempts - 1:
            run.end(rng.choice(["completed", "failed", "limited", "cancelled"]), stopped_at="write")
        elif rng.random() < 0.7:
            run.end("waiting").resume(hours=rng.randrange(100))
        else:
            run.heartbeat("write").resume(minutes=5)
    return run


def comparable(pipeline):
    return [
        {column: value for column, value in run.items() if column not in BY_THE_SERVERS_CLOCK}
        for run in pipeline.runs()
    ]


@pytest.mark.parametrize("seed", range(2))
def test_repeated_shuffled_and_late_spans_give_the_runs_of_one_clean_pass(
    pipeline, new_database, seed
):
    rng = random.Random(seed)
    pipeline.rules = Rules(ChainRules(required_steps=("notify",)))
    spans = [span for _ in range(120) for span in random_run(rng, pipeline.clock()).spans]
    with closing(new_database()) as other:
        clean = Pipeline(other)
        clean.rules = pipeline.rules
        expected = comparable(clean.send(spans).roll())

    messy = spans + rng.sample(spans, len(spans) // 3)
    rng.shuffle(messy)
    for part in range(5):
        pipeline.send(messy[part::5]).roll().clock.advance(days=rng.randrange(3))

    assert len(expected) == 120
    assert {"incomplete", "completed", "failed"} <= {run["outcome"] for run in expected}
    assert comparable(pipeline) == expected
    for table in ("spans", "runs"):
        pipeline.database.execute(f"OPTIMIZE TABLE {table} FINAL")
    assert comparable(pipeline) == expected


def test_only_changed_traces_are_recomputed(pipeline):
    first, second = Run("first").end(), Run("second").end()
    pipeline.send(first.take() + second.take()).roll()

    def revisions():
        rows = pipeline.database.rows("SELECT chain, revision FROM runs FINAL")
        return {row["chain"]: row["revision"] for row in rows}

    before = revisions()
    pipeline.send(second.model().take()).roll()

    assert revisions()["first"] == before["first"]
    assert revisions()["second"] > before["second"]


@pytest.mark.parametrize("slow_by", [timedelta(seconds=2), timedelta(hours=2)])
def test_an_insert_that_lands_after_a_later_one_is_still_rolled_up(pipeline, slow_by):
    pipeline.send(Run("fast").end().spans).roll()
    now = pipeline.clock.now
    pipeline.clock.now = now - slow_by
    pipeline.send(Run("slow").end().spans)
    pipeline.clock.now = now + timedelta(minutes=1)

    assert {run["chain"] for run in pipeline.roll().runs()} == {"fast", "slow"}


def test_spans_whose_writer_died_before_queueing_them_are_found(pipeline):
    pipeline.roll().send(Run("orphan").end().spans)
    pipeline.database.execute("TRUNCATE TABLE batches")
    assert pipeline.roll().runs() == []

    pipeline.restart(hours=6)

    assert [run["chain"] for run in pipeline.roll().runs()] == ["orphan"]


def test_a_backlog_is_worked_off_in_bounded_passes_and_abandons_nothing(pipeline, monkeypatch):
    monkeypatch.setattr(queue, "SPANS_PER_PASS", 1)
    run = Run("busy")
    pipeline.send(run.heartbeat().take()).roll()
    for _ in range(2):
        pipeline.clock.advance(seconds=40)
        pipeline.send(Run("other").end().spans)
    pipeline.send(run.heartbeat().take()).clock.advance(seconds=40)
    assert backlog(pipeline.database, pipeline.clock()) == timedelta(seconds=80)

    rollup = Rollup(pipeline.database, pipeline.clock)
    pipeline.pulse()
    passes = 1
    while rollup.tick(pipeline.rules, pipeline.rates, pipeline.rates_edition):
        passes += 1
        assert pipeline.runs("busy")[0]["outcome"] == "running"

    assert passes >= 3
    assert backlog(pipeline.database, pipeline.clock()) == timedelta()


def test_the_queue_forgets_only_what_was_rolled_up(pipeline):
    pipeline.send(Run("done").end().spans).roll().clock.advance(days=2)
    pipeline.send(Run("pending").end().spans).clock.advance(days=2)

    pipeline.roll()

    assert pipeline.database.value("SELECT count() FROM batches") == 1
    assert {run["chain"] for run in pipeline.runs()} == {"done", "pending"}


def test_writing_nothing_queues_nothing(pipeline):
    write_spans(pipeline.database, [], pipeline.clock())

    assert pipeline.database.value("SELECT count() FROM batches") == 0


def test_an_idle_rollup_knows_when_it_is_next_needed(pipeline):
    rollup = Rollup(pipeline.database, pipeline.clock)

    def tick(after):
        pipeline.clock.advance(seconds=after)
        pipeline.pulse()
        rollup.tick(pipeline.rules, pipeline.rates, pipeline.rates_edition)
        return max(rollup.quiet_for.total_seconds(), 0)

    assert tick(0) == 60
    pipeline.send(Run("silent").heartbeat().spans)

    # Until the sweep, then until the run's deadline at 90 seconds.
    assert [tick(5), tick(5), tick(50), tick(30), tick(5)] == [55, 50, 30, 0, 25]
    assert pipeline.runs()[0]["outcome"] == "abandoned"


def test_a_pass_reads_only_a_sliver_of_a_busy_hour(pipeline, monkeypatch):
    database, history = pipeline.database, 200_000
    began = pipeline.clock() - timedelta(minutes=10)
    straggler = Run("straggler", began).model()
    pipeline.send(straggler.take()).roll()
    database.execute(
        "INSERT INTO spans SELECT template.* "
        "REPLACE (toFixedString(MD5(toString(number)), 16) AS trace_id) "
        f"FROM numbers({history}) AS n, (SELECT * FROM spans LIMIT 1) AS template"
    )
    database.execute("SYSTEM STOP MERGES spans")
    database.execute("ALTER TABLE spans MODIFY COMMENT 'no other test may reuse this'")
    pipeline.clock.advance(minutes=20)
    # Enough traces to touch most granules of the history.
    foreign = [Trace() for _ in range(300)]
    for trace in foreign:
        trace.chat(trace.agent("foreign"))
    pipeline.send(b"".join(trace.encode() for trace in foreign))
    pipeline.send([span for _ in range(300) for span in Run("own", began).model().end().spans])
    pipeline.send(straggler.model().end().take())
    read, limit = database.column_blocks, f"SETTINGS max_rows_to_read = {history // 10}"
    monkeypatch.setattr(database, "column_blocks", lambda sql, v: read(f"{sql} {limit}", v))
    runs = pipeline.roll().runs()

    assert Counter((run["chain"], run["model_calls"]) for run in runs) == {
        ("foreign", 1): 300,
        ("own", 1): 300,
        ("straggler", 2): 1,
    }


def test_a_pass_that_runs_out_of_memory_is_tried_again_in_halves(pipeline, monkeypatch):
    database, read = pipeline.database, pipeline.database.column_blocks
    for _ in range(4):
        pipeline.send(Run("large").end().spans)

    def with_room_for_one_run(sql, values):
        if len(values["trace_hours"].split()) > 1:
            sql += " SETTINGS max_memory_usage = 1, max_untracked_memory = 0"
        return read(sql, values)

    monkeypatch.setattr(database, "column_blocks", with_room_for_one_run)
    for _ in range(2):
        with pytest.raises(StorageError, match="MEMORY_LIMIT_EXCEEDED"):
            pipeline.roll()

    assert len(pipeline.roll().runs()) == 4

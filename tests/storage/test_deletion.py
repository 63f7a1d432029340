"""A deleted run is gone, whenever the deletion comes and wherever it is cut short."""

import threading

import pytest

from chainslo_storage.deletion import delete_runs
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup.recompute import Recomputation
from tests.producers.traces import Trace
from tests.support.spans import Run

ACME = [("tenant", "acme")]


def delete(pipeline, ids=(), labels=ACME, dry_run=False):
    return delete_runs(pipeline.database, ids, labels, pipeline.clock(), dry_run=dry_run)


def doomed():
    return Run("doomed", labels=dict(ACME)).model()


def on_disk(pipeline):
    """The traces of which any row is left, replaced ones included."""
    tables = ("spans", "runs", "span_places", "deletions")
    sql = " UNION DISTINCT ".join(f"SELECT lower(hex(trace_id)) AS id FROM {t}" for t in tables)
    return {row["id"] for row in pipeline.database.rows(sql)}


def test_a_run_that_was_only_just_acknowledged_is_deleted_too(pipeline):
    rolled, kept, foreign = doomed().end("waiting"), Run("kept").end(), Trace()
    pipeline.send(rolled.take()).roll()
    foreign.chat(foreign.workflow("other", attributes={"chainslo.label.tenant": "acme"}))
    pipeline.send(foreign.encode())
    pipeline.send([*doomed().end().spans, *rolled.resume(seconds=1).end().spans, *kept.spans])

    assert delete(pipeline, dry_run=True) == 3
    assert delete(pipeline) == 3

    assert pipeline.runs() == []
    assert [run["chain"] for run in pipeline.roll().runs()] == ["kept"]
    assert on_disk(pipeline) == {kept.id}


@pytest.mark.parametrize("tables_done", range(3))
def test_a_deletion_that_was_cut_short_is_finished_at_the_next_start(
    pipeline, monkeypatch, tables_done
):
    kept, database = Run("kept").end(), pipeline.database
    pipeline.send(doomed().end().spans + kept.spans).roll()
    real, done = database.execute, []

    def dies(sql, *values):
        if sql.startswith("ALTER"):
            if len(done) == tables_done:
                raise StorageError("killed")
            done.append(sql)
        real(sql, *values)

    monkeypatch.setattr(database, "execute", dies)
    with pytest.raises(StorageError):
        delete(pipeline)
    monkeypatch.undo()
    pipeline.restart(seconds=5)

    assert [run["chain"] for run in pipeline.roll().runs()] == ["kept"]
    assert on_disk(pipeline) == {kept.id}


def test_a_pass_in_another_process_does_not_bring_a_run_back(pipeline, monkeypatch):
    write = Recomputation.write

    def after_a_deletion(work, revision):
        monkeypatch.undo()
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr("chainslo_storage.rollup.queue.ONE_WRITER", threading.Lock())
            assert delete(pipeline) == 1
        write(work, revision)

    monkeypatch.setattr(Recomputation, "write", after_a_deletion)
    assert len(pipeline.send(doomed().end().spans).roll().runs()) == 1

    assert pipeline.roll().runs() == []
    assert on_disk(pipeline) == set()


def test_spans_that_come_after_the_deletion_are_spared(pipeline):
    run = doomed().heartbeat()
    pipeline.send(run.take()).roll()
    delete(pipeline)
    pipeline.clock.advance(seconds=1)

    [later] = pipeline.send(run.tool("t").end().take()).roll().roll().runs()

    assert (later["model_calls"], later["tool_calls"]) == (0, 1)


def test_thousands_of_ids_can_be_deleted_at_once(pipeline):
    run = Run("doomed", run_id="it's \\ {x:String} 100%").end()
    pipeline.send(run.spans + Run("kept").end().spans).roll()
    ids = [f"{number:032x}" for number in range(5000)]

    assert delete(pipeline, [*ids, "it's \\ {x:String} 100%"], []) == 1

    assert [run["chain"] for run in pipeline.runs()] == ["kept"]

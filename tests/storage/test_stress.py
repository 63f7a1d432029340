"""No batch, run or sender can hold up the others."""

from contextlib import suppress
from datetime import timedelta

import pytest

from chainslo_storage.clock import EPOCH
from chainslo_storage.errors import StorageError
from chainslo_storage.queries.losses import losses
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import chain_totals
from chainslo_storage.rollup import recompute
from chainslo_storage.rollup.tables import RunTables
from tests.support.spans import Run


def chains(pipeline):
    return sorted(run["chain"] for run in pipeline.runs())


def test_a_trace_that_cannot_be_judged_is_reported_and_its_batch_goes_on(pipeline, monkeypatch):
    real = recompute.summarise_by_team
    monkeypatch.setattr(
        recompute,
        "summarise_by_team",
        lambda rows, *more: 1 / 0 if rows[0].chain == "odd" else real(rows, *more),
    )
    pipeline.send(Run("odd").end().spans + Run("plain").end().spans).roll()

    [loss] = losses(pipeline.database, EPOCH)
    assert chains(pipeline) == ["plain"]
    assert (loss.dropped_spans, loss.causes) == (
        1,
        ["chainslo could not judge them: ZeroDivisionError"],
    )


def test_a_batch_that_storage_refuses_is_set_aside_and_tried_again(pipeline, monkeypatch):
    real = RunTables.write_runs

    def refuses(tables, runs, revision):
        if any(facts.chain == "odd" for facts, _ in runs):
            raise StorageError("Memory limit exceeded", 241)
        real(tables, runs, revision)

    monkeypatch.setattr(RunTables, "write_runs", refuses)
    for chain in ("odd", "b", "c"):
        pipeline.send(Run(chain).end().spans).clock.advance(seconds=1)
    for _ in range(3):
        with suppress(StorageError):
            pipeline.roll()
    assert chains(pipeline) == ["b", "c"]

    monkeypatch.undo()
    pipeline.clock.advance(seconds=30)
    assert chains(pipeline.roll()) == ["b", "c", "odd"]


def test_many_past_outages_do_not_burden_a_large_request(pipeline):
    starts = [pipeline.clock() - timedelta(minutes=minutes) for minutes in range(2, 501)]
    stretches = [(start, start + timedelta(seconds=10)) for start in starts]
    pipeline.database.insert(
        "uptime", dict.fromkeys(("since", "until"), "DateTime64(6)"), stretches
    )
    pipeline.send([span for _ in range(3000) for span in Run("short").end().spans]).roll()

    assert chain_totals(pipeline.database, Selection())["short"].good == 3000


def test_the_largest_token_counts_give_no_negative_cost(pipeline):
    run, most = Run("huge"), 2**32 - 1
    for _ in range(4000):
        run.model(input_tokens=most, output_tokens=most)
    totals = chain_totals(pipeline.send(run.end().spans).roll().database, Selection())["huge"]

    assert (totals.input_tokens, totals.cost_usd) == (
        4000 * most,
        pytest.approx(4000 * most * 3e-6),
    )

"""Spans per run, and distinct chain names."""

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo._judging.spans import SpanRow
from chainslo_collector import limits, quotas
from chainslo_collector.intake import decode
from chainslo_collector.quotas import OVERFLOW_CHAIN, SpansPerRun
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import utc_now
from tests.collector.running import collector_on, partial_success, stored
from tests.support.spans import Run, encode


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPANS_PER_RUN", 20)
    monkeypatch.setattr(limits, "MAX_CHAINS_PER_SERVICE", 2)
    monkeypatch.setattr(limits, "MAX_CHAINS", 3)


def looping(run, calls):
    for _ in range(calls):
        run.tool("search", fingerprint=1)
    return run


def test_a_run_past_the_limit_keeps_its_outcome_and_harms_no_other(pipeline):
    pipeline.rules = Rules(ChainRules(required_steps=("notify",)))
    runaway = Run("runaway")
    with collector_on(pipeline.database) as collector:
        first = collector.post(encode(looping(runaway, 15).take()))
        rest = looping(runaway, 100).heartbeat().step("notify").end().take()
        second = collector.post(encode(rest + looping(Run("beside"), 3).step("notify").end().spans))

    assert partial_success(first).error_message == ""
    assert partial_success(second).error_message == "94 rejected: the run has over 20 spans"
    assert partial_success(second).rejected_spans == 94
    runs = pipeline.roll().runs()
    assert {run["chain"]: (run["outcome"], run["tool_calls"], run["runaway"]) for run in runs} == {
        "runaway": ("completed", 21, "loop"),
        "beside": ("completed", 3, ""),
    }


def test_a_runaway_gets_a_span_through_each_minute_so_it_never_stalls(collector):
    runaway = Run("runaway")
    collector.post(encode(looping(runaway, 30).take()))

    same_minute = collector.post(encode(looping(runaway, 5).take()))
    collector.clock.advance(minutes=1)
    next_minute = collector.post(encode(looping(runaway, 5).take()))

    assert [partial_success(each).rejected_spans for each in (same_minute, next_minute)] == [5, 4]


def test_heartbeats_have_a_ceiling_that_the_last_span_passes(post, storage):
    endless = Run("endless")
    for _ in range(100):
        endless.heartbeat()

    assert partial_success(post(encode(endless.end().spans))).rejected_spans == 60
    assert ("attempt",) in stored(storage, "kind")


def test_spans_that_were_not_stored_do_not_count(collector):
    body = encode(looping(Run("retried"), 19).end().spans)
    collector.valve.fails = lambda block: True
    assert [collector.post(body).status_code for _ in range(2)] == [503, 503]
    collector.valve.fails = lambda block: False

    assert partial_success(collector.post(body)).rejected_spans == 0


def test_quiet_traces_are_forgotten_and_busy_ones_are_not(monkeypatch):
    monkeypatch.setattr(quotas, "_TRACES_PER_GENERATION", 10)
    quota, now = SpansPerRun(), utc_now()

    def row(trace, span):
        return SpanRow(trace.to_bytes(16), span, 1, 0, 0, "chainslo", "tool", "search")

    taken = [kept for n in range(1, 200) for kept in quota.admit([row(0, n), row(n, 1)], now)]

    assert sum(each.trace_id == bytes(16) for each in taken) == 21
    assert len(quota._recent) + len(quota._earlier) <= 22


def test_names_past_the_limit_are_refused_and_their_runs_kept(collector, storage):
    collector.settings.chains = {"configured"}

    def send(chain, service="leaky"):
        spans = Run(chain, service=service).heartbeat().end().spans
        return partial_success(collector.post(encode(spans)))

    answers = [
        *map(send, ("order-1", "order-2", "order-3", "order-1", "configured")),
        send("other", "sound"),
        send("one too many", "third"),
    ]
    collector.clock.advance(days=1, seconds=1)
    answers.append(send("tomorrow"))

    assert [bool(each.error_message) for each in answers] == [0, 0, 1, 0, 0, 0, 1, 0]
    assert "too many chain names, so the runs of 'order-3'" in answers[2].error_message
    assert answers[2].rejected_spans == 0
    chains = [chain for (chain,) in stored(storage, "chain")]
    assert chains.count(OVERFLOW_CHAIN) == 4
    assert set(chains) == {"order-1", "order-2", "configured", "other", "tomorrow", OVERFLOW_CHAIN}


def test_a_request_that_comes_again_and_again_uses_up_a_runs_limit_once(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPANS_PER_RUN", 50_000)
    run, quota = Run("resent"), SpansPerRun()
    for _ in range(1200):
        run.tool("t")
    again, later = (
        decode(encode(spans), PROTOBUF, utc_now, store_content=False).rows
        for spans in (run.take(), run.tool("t").tool("t").tool("t").take())
    )
    for _ in range(60):
        quota.admit(again, utc_now())

    assert quota.admit(later, utc_now()) == later

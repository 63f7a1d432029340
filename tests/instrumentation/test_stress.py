"""The agent's side under stress: shared spools, trickles and huge results."""

import random
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

import chainslo
from chainslo import _guard
from chainslo._export import process
from chainslo._export.delivery import Delivery
from chainslo._export.spool import Batch, Spool
from chainslo._export.transport import Answer, Result
from chainslo._tracker import samples
from tests.instrumentation.wire import decode
from tests.support.spans import Run, encode


class Losses(list):
    def add(self, spans, cause):
        self.append((spans, cause))


def one_span():
    return Batch.new(encode(Run("spooled").end().spans), 1)


def test_workers_that_share_a_spool_send_each_span_once(wire):
    settings, losses = process.exporter.settings, Losses()
    spool = Spool(settings, losses.add)
    for _ in range(300):
        spool.put(one_span())
    workers = [Delivery(settings, losses) for _ in range(12)]
    with ExitStack() as stack:
        for worker in workers:
            worker.find_backlog()
            stack.callback(worker.close)
        for worker in workers:
            threading.Thread(target=worker.run, daemon=True).start()
        assert all(worker.drain(60, retry_now=True) for worker in workers)

    sent = Counter(span["span_id"] for body in wire.bodies for span in decode(body))
    assert (len(sent), set(sent.values()), losses) == (300, {1}, [])


def test_a_trickle_fills_the_spool_before_any_is_dropped(wire):
    losses = Losses()
    spool = Spool(replace(process.exporter.settings, spool_max_mb=0.25), losses.add)
    written = 0
    while not losses:
        spool.put(one_span())
        written += 1

    sizes = [(spool._folder / name).stat().st_size for name in spool.names()]
    kept = [span for name in spool.names() for span in decode(spool.take(name).body)]
    spool.let_go()
    assert sum(sizes) > 0.6 * 2**18
    assert len(kept) + sum(spans for spans, _ in losses) == written


def test_a_server_that_asks_for_thirty_seconds_gets_them(wire, monkeypatch):
    delivery = Delivery(process.exporter.settings, Losses())
    monkeypatch.setattr("time.monotonic", lambda: 0)
    delivery._settle([], Answer(Result.UNAVAILABLE, "HTTP 503", retry_after=30))

    assert 30 <= delivery._retry_at <= 38


@pytest.mark.parametrize(
    "page",
    [
        lambda dice: [[dice.random()] * 1536 for _ in range(1000)],
        lambda dice: {"items": [{"id": dice.random(), "text": "x" * 100} for _ in range(20_000)]},
        lambda dice: "x" * 5_000_000 + str(dice.randrange(10**8, 10**9)),
    ],
    ids=["embeddings", "records", "text"],
)
def test_a_huge_result_is_sampled_and_its_pages_still_differ(chainslo_runs, page):
    assert len(str(samples.to_compare(page(random.Random(0))))) < 100_000
    for seeds in (range(5), [1] * 5):
        with chainslo.chain("pages"):
            for seed in seeds:
                with chainslo.tool("next_page", arguments={}) as call:
                    call.set_result(page(random.Random(seed)))

    assert [run.runaway for run in chainslo_runs()] == [False, True]


def test_a_huge_result_is_captured_as_a_sample_that_splits_no_text(wire):
    chainslo.instrument(capture_content=True)
    with chainslo.chain("c"), chainslo.tool("load") as call:
        call.set_result(["a@example.com " * 1000, *range(50_000)])

    captured = wire.spans("tool")[0]["gen_ai.tool.call.result"]
    assert captured.startswith('["[a sample of 50,001 items]", "[14,000 characters]"')


def test_a_flood_of_one_warning_hides_no_broken_hook():
    told = [_guard.warn_once(f"no price:model-{number}", "none") for number in range(300)]

    assert (sum(told), _guard.warn_once("hook:Pregel.stream", "broken")) == (200, True)

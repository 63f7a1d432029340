"""Past a limit there is a clear refusal in bounded memory, and no other request is harmed."""

import gc
import gzip
import json
import socket
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from chainslo._judging.vocabulary import Attribute
from chainslo_collector import limits, size_checks
from chainslo_collector.errors import TooLarge
from chainslo_collector.wire import JSON, PROTOBUF
from chainslo_server import listening
from chainslo_storage.clock import utc_now
from chainslo_storage.uptime import read_uptime
from tests.collector.running import (
    begin_post,
    cause,
    collector_on,
    json_request,
    json_span,
    partial_success,
    response_on,
    stored,
)
from tests.support.spans import Run, encode
from tests.support.waiting import wait_for

MIB = limits.MIB


def run(chain="small", **options):
    return encode(Run(chain, **options).end().spans)


def padded(size, chain="large"):
    return encode(Run(chain).end(attributes={"note": "x" * size}).spans)


def nested(*numbers, inside):
    """Wrap bytes in protobuf fields, outermost first."""
    for number in reversed(numbers):
        size, length = len(inside), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        inside = bytes([number << 3 | 2]) + length + bytes([size]) + inside
    return inside


def test_a_declared_size_past_the_limit_is_refused_before_it_is_sent(collector):
    with begin_post(collector.port, limits.MAX_BODY_BYTES + 1) as connection:
        response = response_on(connection)

        assert (response.status, b"over 64 MiB" in response.read()) == (413, True)


def test_a_chunked_body_is_refused_at_the_limit(post):
    response = post(bytes(MIB) for _ in range(65))

    assert (response.status_code, "over 64 MiB" in cause(response)) == (413, True)
    assert post(run()).status_code == 200


@pytest.mark.parametrize(
    ("body", "media_type", "why"),
    [
        (lambda: bytes(65 * MIB), PROTOBUF, "over 64 MiB once decompressed"),
        (lambda: nested(1, 2, inside=b"\x12\0" * 100_001), PROTOBUF, "over 100,000 spans"),
        (lambda: nested(1, 2, inside=b"\x12\0" * 10**7), PROTOBUF, "over 100,000 spans"),
        (lambda: json.dumps(json_request(*[{}] * 100_001)).encode(), JSON, "over 100,000 spans"),
        (lambda: b"[" + b"{}," * 10**7 + b"0]", JSON, "over 2,000,000 values"),
    ],
)
def test_a_small_body_that_unfolds_is_refused(post, body, media_type, why):
    response = post(gzip.compress(body(), 1), media_type, content_encoding="gzip")

    assert (response.status_code, why in cause(response)) == (413, True)


@pytest.mark.parametrize(
    ("path", "item"),
    [
        pytest.param((), b"\x0a\0", id="resources"),
        pytest.param((1, 1), b"\x0a\0", id="a resource's attributes"),
        pytest.param((1, 2, 2), b"\x5a\0", id="events"),
        pytest.param((1, 2, 2), b"\xea\0\0", id="links, with padded tags"),
        pytest.param((1, 2, 2, 9, 2, 5), b"\x0a\0", id="an array in an attribute"),
    ],
)
def test_every_repeated_part_counts_as_a_value(monkeypatch, path, item):
    monkeypatch.setattr(limits, "MAX_VALUES_PER_REQUEST", 1000)
    monkeypatch.setattr(limits, "LIGHT_VALUES", 100)
    size_checks.check_protobuf(nested(*path, inside=item * 990))
    over = nested(*path, inside=item * 1001)

    assert not size_checks.is_light(over, json=False)
    with pytest.raises(TooLarge):
        size_checks.check_protobuf(over)


def test_json_inside_a_string_is_one_value():
    prompt = json.dumps([{"role": 'a "b" \\'}] * 800_000)

    size_checks.check_json(json.dumps({"prompt": prompt}).encode())
    with pytest.raises(TooLarge):
        size_checks.check_json(f'["\\\\", {prompt}]'.encode())


_PEAK_GROWTH = """
import asyncio, re, sys
from pathlib import Path
from types import SimpleNamespace
from chainslo_collector.committer import Committer
from chainslo_collector.errors import TooLarge
from chainslo_collector.intake import Intake, Payload

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) // 1024

intake = Intake(Committer(None), lambda: SimpleNamespace(store_content=False, chains=()))
before = peak()
for file in Path(sys.argv[1]).iterdir():
    payload = Payload(file.read_bytes(), f"application/{file.stem}", True)
    try:
        with intake.reserve() as room:
            asyncio.run(intake.take(payload, room))
    except TooLarge:
        continue
    sys.exit(f"{file} was taken")
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_refusing_takes_bounded_memory(tmp_path):
    """Parsed, each of these would take gigabytes."""
    packer = zlib.compressobj(1, wbits=31)
    zeros = b"".join(packer.compress(bytes(MIB)) for _ in range(512)) + packer.flush()
    (tmp_path / "x-protobuf.zeros").write_bytes(zeros)
    spans = nested(1, 2, inside=b"\x12\0" * 30 * MIB)
    (tmp_path / "x-protobuf.spans").write_bytes(gzip.compress(spans, 1))
    (tmp_path / "json.objects").write_bytes(gzip.compress(b"[" + b"{}," * 20 * MIB + b"0]", 1))

    grown = subprocess.check_output([sys.executable, "-c", _PEAK_GROWTH, tmp_path], text=True)

    assert int(grown) < 300


def test_a_large_batch_of_real_spans_is_taken(post, storage):
    large = Run("large")
    for _ in range(12_000):
        large.model(seconds=0)

    assert not partial_success(post(encode(large.end().spans))).error_message
    assert storage.value("SELECT count() FROM spans") == 12_001


def test_a_stored_request_leaves_nothing_for_the_garbage_collector(post):
    """A server collects seldom, so rows held by a cycle would stay long after a flood."""
    large = Run("large")
    for _ in range(5000):
        large.model(seconds=0)
    body = encode(large.end().spans)
    post(body)
    gc.collect()
    gc.disable()
    try:
        before = sys.getallocatedblocks()
        assert [post(body).status_code for _ in range(4)] == [200] * 4
        kept = sys.getallocatedblocks() - before
    finally:
        gc.enable()

    assert kept < 10_000


def test_a_request_is_weighed_again_as_rows(post, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STORED_BYTES", MIB)
    escaped = Run("escaped")
    for _ in range(4):
        escaped.tool("t", attributes={"note": "\x01" * 60_000})

    response = post(encode(escaped.spans))

    assert (response.status_code, "over 1 MiB to store" in cause(response)) == (413, True)


def test_a_cut_attribute_is_stored_and_reported_as_a_warning(post, storage):
    whole = partial_success(post(padded(limits.MAX_ATTRIBUTE_CHARACTERS, "whole")))
    cut = partial_success(post(padded(3 * MIB, "cut")))

    assert (whole.error_message, cut.rejected_spans) == ("", 0)
    assert "1 stored with an attribute cut to 65,536 characters" in cut.error_message
    note = dict(stored(storage, "name, JSONExtractString(attributes, 'note')"))["cut"]
    assert note == "x" * 65_536 + f"… [cut from {3 * MIB} characters]"


@pytest.mark.parametrize(("depth", "rejected"), [(16, False), (17, True), (200, True)])
def test_nesting_past_the_limit_rejects_its_span_alone(post, storage, depth, rejected):
    value = {"stringValue": "deep"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    kind = {"key": Attribute.KIND, "value": {"stringValue": "tool"}}
    deep = json_span(attributes=[kind, {"key": "deep", "value": value}])

    answer = post(json_request(deep, json_span(spanId="11" * 8)), JSON).json()

    assert ("partialSuccess" in answer, len(stored(storage))) == (rejected, 2 - rejected)


@pytest.mark.parametrize(("days", "rejected"), [(-401, 1), (-399, 0), (0.9, 0), (1.1, 1)])
def test_times_far_from_now_are_rejected(post, days, rejected):
    response = post(run(at=utc_now() + timedelta(days=days)))

    assert partial_success(response).rejected_spans == rejected


def test_a_slow_sender_is_cut_off_and_holds_up_nobody(collector, monkeypatch):
    with begin_post(collector.port, limits.MAX_BODY_BYTES, b"\n"):
        assert collector.post(padded(3 * MIB)).status_code == 200
    monkeypatch.setattr(limits, "MAX_SENDING_SECONDS", 0.05)

    with begin_post(collector.port, 100, b"\n") as connection:
        response = response_on(connection)

        assert (response.status, response.headers["Connection"]) == (503, "close")


def test_endless_or_stalled_headers_end_the_connection(storage, monkeypatch):
    def answer_to(head):
        with socket.create_connection(("127.0.0.1", collector.port), timeout=60) as connection:
            connection.sendall(b"POST /v1/traces HTTP/1.1\r\nName: " + head)
            return connection.recv(1000)

    with collector_on(storage) as collector:
        assert b"headers are too large" in answer_to(b"x" * 65 * 2**10)
    monkeypatch.setattr(listening, "_KEEP_ALIVE_SECONDS", 0.1)
    with collector_on(storage) as collector:
        assert answer_to(b"x") == b""


def test_large_requests_cannot_fill_the_room_that_small_ones_need(collector, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES_IN_FLIGHT", limits.BYTES_KEPT_FOR_LIGHT + 5 * MIB)
    collector.valve.opened.clear()
    with ThreadPoolExecutor() as pool:
        # Its sender hangs up, but its rows still wait, so they still count.
        body = padded(3 * MIB)
        with begin_post(collector.port, len(body), body):
            assert collector.valve.holding.wait(60)
        refused = collector.post(gzip.compress(body), content_encoding="gzip")
        small = pool.submit(collector.post, run())
        collector.valve.opened.set()

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "2")
    assert small.result().status_code == 200
    assert [collector.post(body).status_code for _ in range(3)] == [200] * 3


def test_overload_gets_429_counts_as_an_outage_and_passes(collector, storage, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_SPANS", 1)
    committer = collector.intake.committer
    committer.pulse()
    collector.valve.opened.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(collector.post, run("first"))
        assert collector.valve.holding.wait(60)
        refused = collector.post(run("second"))
        collector.valve.opened.set()
    collector.clock.advance(seconds=5)
    committer.pulse()

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "2")
    assert first.result().status_code == collector.post(run("second")).status_code == 200
    assert stored(storage) == [("first",), ("second",)]
    assert read_uptime(storage, collector.clock()).outages[-1][1] == collector.clock()


def test_storage_that_hangs_gets_503_and_a_retry_counts_once(collector, storage, monkeypatch):
    body, committer = run("hung"), collector.intake.committer
    collector.valve.opened.clear()
    with monkeypatch.context() as impatient:
        impatient.setattr(limits, "MAX_STORING_SECONDS", 0.2)
        timed_out = collector.post(body)
        wait_for(lambda: collector.post(body) and committer.failure, "the hang to be noticed")
    collector.valve.opened.set()

    assert (timed_out.status_code, timed_out.headers["Retry-After"]) == (503, "2")
    assert (collector.post(body).status_code, committer.failure) == (200, None)
    assert stored(storage) == [("hung",)]


def test_a_request_that_covers_many_days_is_written_apart(collector, storage):
    history = [
        span
        for days in range(0, 330, 3)
        for span in Run("history", utc_now() - timedelta(days=days)).end().spans
    ]
    collector.valve.holds = lambda block: b"history" in block
    collector.valve.opened.clear()
    with ThreadPoolExecutor() as pool:
        backfill = pool.submit(collector.post, encode(history))
        assert collector.valve.holding.wait(60)
        live = collector.post(run("live"))
        collector.valve.opened.set()

    assert live.status_code == backfill.result().status_code == 200
    assert len(stored(storage)) == 111


def test_a_request_that_storage_will_not_take_fails_alone(collector, storage):
    collector.valve.fails = lambda block: b"poison" in block
    collector.valve.opened.clear()
    with ThreadPoolExecutor(8) as pool:
        pool.submit(collector.post, run("ahead"))
        assert collector.valve.holding.wait(60)
        group = [pool.submit(collector.post, run(name)) for name in ("a", "poison", "b")]
        queue = collector.intake.committer._live
        wait_for(lambda: len(queue._waiting) == 3, "all three to share a commit")
        collector.valve.opened.set()

    assert [each.result().status_code for each in group] == [200, 503, 200]
    assert sorted(stored(storage)) == [("a",), ("ahead",), ("b",)]


def test_an_uncompressed_batch_of_40_mib_is_taken(post, storage):
    run = Run("large")
    for _ in range(700):
        run.tool("t", attributes={"gen_ai.tool.call.result": "x" * 60_000})
    body = encode(run.end().spans)

    assert (len(body) > 40 * limits.MIB, post(body).status_code) == (True, 200)
    assert storage.value("SELECT count() FROM spans") == 701

"""The collector answers as the OTLP specification says."""

import gzip
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from chainslo._judging.vocabulary import Attribute
from chainslo_collector.committer import Committer
from chainslo_collector.wire import JSON, PROTOBUF
from chainslo_storage.uptime import read_uptime
from tests.collector.running import collector_on, json_request, json_span, stored
from tests.support.pipeline import FakeClock
from tests.support.spans import Run, encode


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_protobuf_is_on_disk_when_it_is_acknowledged(post, storage, encoding):
    body = encode(Run("triage").step("read").tool("search").end().spans)

    response = post(gzip.compress(body) if encoding == "gzip" else body, content_encoding=encoding)

    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["Content-Type"] == PROTOBUF
    assert stored(storage) == [("triage",), ("read",), ("search",)]


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_json_has_hex_ids_and_numbers_as_strings(post, storage, encoding):
    body = json.dumps(json_request(json_span())).encode()

    response = post(
        gzip.compress(body) if encoding == "gzip" else body,
        "Application/JSON; charset=utf-8",
        content_encoding=encoding,
    )

    assert (response.status_code, response.json()) == (200, {})
    assert stored(storage, "hex(trace_id), hex(span_id), input_tokens") == [
        ("5B8EFFF798038103D269B633813FC60C", "EEE19B7EC3C1B174", 7)
    ]


def test_an_empty_request_succeeds(post):
    assert post(b"").status_code == post({}, JSON).status_code == 200


@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (b"\x0a\xff\xff", "", "not an OTLP trace request"),
        (b'{"resourceSpans": []}', "", "send that as application/json"),
        (b"plain", "gzip", "not valid gzip"),
        (gzip.compress(b"x" * 99, mtime=0)[:-9], "gzip", "cut short"),
    ],
)
def test_undecodable_protobuf_gets_400_with_the_cause(post, body, encoding, cause):
    response = post(body, content_encoding=encoding)

    assert response.status_code == 400
    assert cause in Status.FromString(response.content).message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"[]", "Expected an object"),
        ("{}".encode("utf-16"), "Send JSON as UTF-8"),
        ({"spans": [json_span()]}, 'holds "resourceSpans"'),
        ({"resourceLogs": []}, "go to /v1/logs"),
        ({"resourceSpans": {}}, '"resourceSpans" must be an array'),
        ({"resourceSpans": [{"resource": {"attributes": 1}}]}, '"resource" is not valid'),
    ],
)
def test_undecodable_json_gets_400_with_the_cause(post, body, cause):
    response = post(body, JSON)

    assert response.status_code == 400
    assert cause in response.json()["message"]


def test_metrics_are_told_how_to_stop(post):
    response = post(b"\n\0", path="/v1/metrics")

    assert response.status_code == 404
    assert "OTEL_METRICS_EXPORTER=none" in Status.FromString(response.content).message


def test_a_wrong_path_or_method_is_told_the_right_one(collector):
    doubled = collector.post({}, JSON, path="/v1/traces/v1/traces")
    fetched = collector.http.get(f"{collector.url}/v1/traces")

    assert (doubled.status_code, fetched.status_code) == (404, 405)
    assert "Spans go to /v1/traces" in doubled.json()["message"]
    assert fetched.headers["Allow"] == "POST"


def test_a_request_recorded_from_the_node_exporter_becomes_its_run(pipeline):
    """From @opentelemetry/exporter-trace-otlp-http 0.223.3, with values cut at 21 characters."""
    body = Path(__file__).with_name("node_exporter.json").read_bytes()
    sent_at = int(re.search(rb'"startTimeUnixNano":"(\d+)"', body)[1]) / 1e9
    with collector_on(pipeline.database) as collector:
        collector.clock.now = pipeline.clock.now = datetime.fromtimestamp(sent_at, UTC)
        # It sends in chunks, with no length.
        assert collector.post(iter([body]), JSON).json() == {}

    (run,) = pipeline.roll().runs()
    expected = {
        "chain": "refund-http",
        "service": "node-agent",
        "environment": "production",
        "outcome": "failed",
        "error_type": "TypeError",
        "tool_calls": 1,
        "input_tokens": 1200,
    }
    assert {key: run[key] for key in expected} == expected


def test_half_an_emoji_costs_only_that_character(post, storage):
    texts = ["cut \ud83d", "\ude00 cut", "whole \U0001f600", "\\ud83d", "\\\ud83d"]
    kind = {"key": Attribute.KIND, "value": {"stringValue": "tool"}}
    spans = [
        json_span(name=text, spanId=f"{number + 1:016x}", attributes=[kind])
        for number, text in enumerate(texts)
    ]

    assert post(json_request(*spans), JSON).json() == {}
    expected = ["cut ?", "? cut", "whole \U0001f600", "\\ud83d", "\\?"]
    assert sorted(name for (name,) in stored(storage)) == sorted(expected)


def test_other_formats_get_415(post):
    assert "Content-Type must be" in post(b"", "text/plain").json()["message"]
    assert post(b"", content_encoding="br").status_code == 415


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"traceId": "abcd"}, "trace id must be 16 bytes"),
        ({"traceId": "0" * 32}, "not all zero"),
        ({"traceId": "W47/95gDgQPSabYzgT/GDA=="}, "traceId must be hexadecimal"),
        ({"spanId": ""}, "span id must be 8 bytes"),
        ({"parentSpanId": "ab"}, "parent span id"),
        ({"startTimeUnixNano": int(time.time())}, "must be nanoseconds"),
        ({"endTimeUnixNano": str(2**64 - 1)}, "must be nanoseconds"),
        ({"startTimeUnixNano": "yesterday"}, "startTimeUnixNano"),
        ({"attributes": [{"key": Attribute.KIND, "value": {"intValue": 1}}]}, "does not know"),
        (
            {"attributes": [{"key": Attribute.KIND, "value": {"stringValue": "attempt"}}]},
            "needs chainslo.chain",
        ),
    ],
)
def test_a_bad_span_is_rejected_alone(post, storage, fields, cause):
    response = post(json_request(json_span(**fields), json_span(spanId="11" * 8)), JSON)

    assert response.status_code == 200
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert cause in response.json()["partialSuccess"]["errorMessage"]
    assert stored(storage, "hex(span_id)") == [("11" * 8,)]


def test_an_attribute_that_is_not_utf8_rejects_only_its_span(post, storage):
    body = encode(Run("kept").tool("t", attributes={"note": "ZZZZ"}).end().spans)

    answer = ExportTraceServiceResponse.FromString(post(body.replace(b"ZZZZ", b"\xff" * 4)).content)

    assert answer.partial_success.rejected_spans == 1
    assert stored(storage) == [("kept",)]


def test_a_storage_fault_gets_503_and_a_retry_succeeds(post, storage):
    body = encode(Run("retried").end().spans)
    storage.execute("DETACH TABLE spans")
    try:
        refused = post(body)
    finally:
        storage.execute("ATTACH TABLE spans")

    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    assert "spans" in Status.FromString(refused.content).message
    assert post(body).status_code == 200
    assert stored(storage) == [("retried",)]


def test_requests_that_wait_together_share_an_insert(post, storage):
    bodies = [encode(Run("many").end().spans) for _ in range(60)]

    with ThreadPoolExecutor(30) as pool:
        statuses = {response.status_code for response in pool.map(post, bodies)}

    assert (statuses, len(stored(storage))) == ({200}, 60)
    assert storage.value("SELECT count() FROM batches") < 30


def test_a_health_span_is_a_report_and_no_span(post, storage):
    body = encode(Run("x", service="worker").health(dropped_spans=12).spans)
    post(body)
    post(body)

    reports = storage.rows("SELECT service, dropped_spans FROM health_reports FINAL")
    assert (reports, stored(storage)) == ([{"service": "worker", "dropped_spans": 12}], [])


def test_a_failed_write_or_a_frozen_process_is_an_outage(database):
    clock = FakeClock()
    times = []
    with closing(Committer(database, clock)) as committer:

        def pulse(after):
            clock.advance(seconds=after)
            times.append(clock())
            committer.pulse()

        pulse(0)
        pulse(5)
        database.execute("DETACH TABLE uptime")
        pulse(5)
        database.execute("ATTACH TABLE uptime")
        pulse(5)
        pulse(5)
        pulse(600)

    uptime = read_uptime(database, times[5])
    assert uptime.outages == ((times[1], times[3]), (times[4], times[5]))
    assert uptime.listened_until == times[5]

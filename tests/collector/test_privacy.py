"""Nothing that a sender wrote comes back in an answer, the log or the metrics."""

import copy
import gzip
import json
import logging
import socket
from contextlib import closing

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import generate_latest

from chainslo._judging.vocabulary import Attribute
from chainslo_collector import committer, intake
from chainslo_collector.grpc_server import GrpcServer
from chainslo_collector.wire import JSON
from tests.collector.running import anybody, json_span, places
from tests.support.spans import Run, encode

MARKER = "marmalade"
# Each of these is the wrong thing somewhere.
PLANTS = [MARKER, [MARKER], [[MARKER]], {MARKER: MARKER}, {f"[{MARKER}]": 1}]
VALUES = [
    {"stringValue": "a"},
    {"intValue": "1"},
    {"doubleValue": 1.5},
    {"boolValue": True},
    {"bytesValue": "AA=="},
    {"arrayValue": {"values": [{"intValue": 1}]}},
    {"kvlistValue": {"values": [{"key": "a", "value": {"intValue": 1}}]}},
]


@pytest.fixture
def answers(collector, caplog, capfd, monkeypatch):
    """Collects what senders are told. At the end it is searched, with the log and the metrics."""
    monkeypatch.setattr(intake, "_LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(committer, "_MIN_SECONDS_BETWEEN_COMMITS", 0)
    monkeypatch.setattr(collector.valve, "insert_native", lambda *_: None, raising=False)
    monkeypatch.setattr(collector.valve, "insert", lambda *_: None, raising=False)
    caplog.set_level(logging.WARNING, "httpx")  # the sender's own log
    caplog.set_level(logging.INFO)
    told = []
    yield told
    logged = [caplog.handler.format(record) for record in caplog.get_records("call")]
    assert any("not stored as sent" in line for line in logged)
    shown = [*map(repr, told), *logged, *capfd.readouterr(), generate_latest().decode()]
    assert [text for text in shown if MARKER in text.lower()] == []


def full_json_request():
    def attributes(values=VALUES[:1]):
        return [{"key": "a", "value": copy.deepcopy(value)} for value in values]

    span = json_span(
        traceState="a=b",
        flags=1,
        droppedAttributesCount=0,
        status={"code": 2, "message": "a"},
        events=[{"name": "exception", "timeUnixNano": "1", "attributes": attributes()}],
        links=[{"traceId": "ab" * 16}],
    )
    span["attributes"] += attributes(VALUES)
    scope = {"scope": {"name": "a", "version": "1", "attributes": attributes()}, "spans": [span]}
    resource = {"attributes": attributes(), "droppedAttributesCount": 0}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


def test_a_marker_in_place_of_any_json_value(post, answers):
    document = full_json_request()
    for parent, key in list(places(document)):
        original = parent[key]
        for parent[key] in PLANTS:
            answers.append(post(document, JSON).content)
        parent[key] = original

    assert sum(b"wrong type or form" in answer for answer in answers) > 100


def test_a_marker_in_a_body_that_cannot_be_read(post, answers):
    text, marker = json.dumps(full_json_request()).encode(), MARKER.encode()
    protobuf = encode(Run("triage").model().end().spans)
    for at in range(0, len(text), 13):
        answers.append(post(text[:at] + b'"\\' + marker + text[at:], JSON).content)
    for body in (protobuf, gzip.compress(protobuf)):
        encoding = "identity" if body is protobuf else "gzip"
        for at in range(0, len(body), 3):
            for spoiled in (body[:at] + marker, body[:at] + marker + body[at + len(marker) :]):
                answers.append(post(spoiled, content_encoding=encoding).content)

    for cause in (b"not valid JSON", b"not an OTLP trace request", b"not valid gzip"):
        assert any(cause in answer for answer in answers)


def test_a_marker_in_any_attribute_of_the_sdks_spans(collector, answers):
    request = ExportTraceServiceRequest.FromString(
        encode(Run("triage").step("read").model().tool("search").heartbeat().end().spans)
    )
    with (
        closing(GrpcServer(collector.intake, anybody, "127.0.0.1:0")) as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)]) as line,
    ):
        export = line.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        for key in (value for name, value in vars(Attribute).items() if name.isupper()):
            planted = copy.deepcopy(request)
            for span in planted.resource_spans[0].scope_spans[0].spans:
                span.name = MARKER
                span.attributes.add(key=key, value={"string_value": MARKER})
            body = planted.SerializeToString()
            answers += [collector.post(body).content, export(body, metadata=[(MARKER, MARKER)])]

    for key in (Attribute.KIND, Attribute.OUTCOME):
        assert sum(key.encode() in answer for answer in answers) == 2


def test_a_marker_in_the_request_line_or_a_header(collector, answers):
    good = {
        "line": "POST /v1/traces HTTP/1.1",
        "Content-Type": JSON,
        "Content-Length": "1",
        "Connection": "close",
    }
    lines = [f"{MARKER} /v1/traces", f"POST /v1/{MARKER}", f"POST /v1/traces?{MARKER}", MARKER]
    headers = ["Content-Type", "Content-Length", "Content-Encoding", "Transfer-Encoding"]
    headers += ["Chainslo-Sent-At", "Authorization", "Expect", "Upgrade", f"bad {MARKER}"]
    changes = [{"line": f"{line} HTTP/1.1"} for line in lines] + [{h: MARKER} for h in headers]
    for change in changes:
        fields = good | change
        head = [fields.pop("line"), *(f"{name}: {value}" for name, value in fields.items())]
        with socket.create_connection(("127.0.0.1", collector.port), timeout=60) as connection:
            connection.sendall("\r\n".join([*head, "", "{"]).encode())
            answers.append(connection.makefile("rb").read())

    assert all(answer.startswith(b"HTTP/1.1 4") for answer in answers)

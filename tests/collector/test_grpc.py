"""OTLP/gRPC has HTTP's answers and limits."""

import threading
from collections import Counter
from contextlib import closing

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from chainslo_collector import grpc_server, limits
from chainslo_collector.grpc_server import GrpcServer
from tests.collector.running import anybody, stored
from tests.support.spans import Run, encode
from tests.support.waiting import wait_for

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture
def listening(collector):
    with closing(GrpcServer(collector.intake, anybody, "127.0.0.1:0")) as server:
        yield server


@pytest.fixture
def channel(listening):
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{listening.port}", options) as opened:
        yield opened


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_spans_are_on_disk_when_they_are_acknowledged(channel, storage, compression):
    run = Run("triage").step("read").end(attributes={"note": "x" * 5000})

    assert channel.unary_unary(EXPORT)(encode(run.spans), compression=compression) == b""
    assert stored(storage) == [("triage",), ("read",)]


def test_a_bad_span_is_rejected_alone(channel, storage):
    spans = Run("kept").step("bad").end().spans
    spans[0].span.span_id = b"short"

    answer = ExportTraceServiceResponse.FromString(channel.unary_unary(EXPORT)(encode(spans)))

    assert (answer.partial_success.rejected_spans, stored(storage)) == (1, [("kept",)])


@pytest.mark.parametrize(
    ("size", "compression", "code", "why"),
    [
        (3, None, "INVALID_ARGUMENT", "not an OTLP trace request"),
        (65 * limits.MIB, None, "RESOURCE_EXHAUSTED", "larger than max"),
        (65 * limits.MIB, grpc.Compression.Gzip, "RESOURCE_EXHAUSTED", "once decompressed"),
    ],
)
def test_what_can_never_be_taken_is_not_to_be_retried(channel, size, compression, code, why):
    error = refusal(channel.unary_unary(EXPORT), bytes(size), compression=compression)

    assert (error.code().name, why in error.details()) == (code, True), error.details()
    assert "google.rpc.retryinfo-bin" not in dict(error.trailing_metadata())


def test_a_storage_fault_is_unavailable_with_a_delay(channel, collector):
    export, body = channel.unary_unary(EXPORT), encode(Run("retried").end().spans)
    collector.valve.fails = lambda block: True
    error = refusal(export, body)
    collector.valve.fails = lambda block: False

    retry = RetryInfo()
    status = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    assert status.details[0].Unpack(retry)
    assert (error.code().name, retry.retry_delay.seconds) == ("UNAVAILABLE", 2)
    assert export(body) == b""


def test_metrics_are_told_how_to_stop(channel):
    method = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"

    error = refusal(channel.unary_unary(method), b"")

    assert error.code().name == "UNIMPLEMENTED"
    assert "OTEL_METRICS_EXPORTER=none" in error.details()


def test_a_call_whose_message_never_comes_is_cut_off(channel, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SENDING_SECONDS", 0.05)
    over = threading.Event()

    def never():
        over.wait()
        yield from ()

    error = refusal(channel.stream_unary(EXPORT), never())
    over.set()

    assert (error.code().name, "took over" in error.details()) == ("DEADLINE_EXCEEDED", True)


def test_stalled_senders_make_way_for_others(channel, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SENDING_SECONDS", 600)
    monkeypatch.setattr(grpc_server, "_QUICK_SECONDS", 0.05)
    body, over = encode(Run("late").end().spans), threading.Event()

    def late():
        over.wait()
        yield body

    try:
        stalled = [channel.stream_unary(EXPORT).future(late()) for _ in range(30)]
        wait_for(lambda: sum(call.done() for call in stalled) == 14, "the slow room to fill")
        monkeypatch.setattr(grpc_server, "_QUICK_SECONDS", 60)
        assert channel.unary_unary(EXPORT)(body, timeout=60) == b""
    finally:
        over.set()

    assert Counter(call.code().name for call in stalled) == {"OK": 16, "UNAVAILABLE": 14}


def test_draining_answers_the_calls_under_way(channel, listening, collector):
    collector.valve.opened.clear()
    call = channel.unary_unary(EXPORT).future(encode(Run("last").end().spans))
    assert collector.valve.holding.wait(60)

    listening.drain(60)
    other = channel.unary_unary(EXPORT).future
    wait_for(lambda: other(b"").exception(), "new calls to be refused")
    collector.valve.opened.set()

    assert call.result() == b""

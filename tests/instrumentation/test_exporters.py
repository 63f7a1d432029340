"""`instrument(exporters=[...])`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from textwrap import dedent

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

import chainslo
from chainslo._export import exporter, forwarding
from tests.instrumentation.langgraph.graphs import asks, boom, line, model
from tests.instrumentation.programs import PLAIN, chains, finish
from tests.instrumentation.wire import Wire
from tests.support.waiting import wait_for


class Scripted(SpanExporter):
    def __init__(self, act=lambda: SpanExportResult.SUCCESS):
        self.act, self.taken, self.flushed, self.threads = act, [], [], set()

    def export(self, spans):
        self.threads.add(threading.current_thread())
        self.taken += [span.name for span in spans if span.name.startswith("invoke")]
        return self.act()

    def force_flush(self, timeout_millis=30_000):
        self.flushed = list(self.taken)


@pytest.fixture
def other(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    with closing(Wire()) as receiver:
        yield receiver


@pytest.fixture(params=["http", "grpc"])
def stock(request, other):
    """A stock exporter whose spans end up in `other`."""
    if request.param == "http":
        yield HttpExporter(f"{other.url}/v1/traces")
        return

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            other.bodies.append(request.SerializeToString())
            return trace_service_pb2.ExportTraceServiceResponse()

    receiver = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), receiver)
    port = receiver.add_insecure_port("127.0.0.1:0")
    receiver.start()
    yield (made := GrpcExporter(f"127.0.0.1:{port}", insecure=True))
    made.shutdown()
    receiver.stop(0).wait()


def run(name="c"):
    with chainslo.chain(name):
        pass


def eventful_run(name):
    with (
        suppress(ValueError),
        TracerProvider().get_tracer("app").start_as_current_span("request"),
        chainslo.chain(name, run_id="SECRET-1", labels={"user": "SECRET"}),
    ):
        with chainslo.tool("charge", arguments="SECRET", side_effect=True):
            chainslo.record_model_call("gpt-4o", input_tokens=7, finish_reason="stop")
        assert chainslo.flush(60)
        line(a=asks(model()), b=boom).invoke({})


def test_a_stock_exporter_sends_the_same_spans_redacted_alike(wire, other, stock):
    chainslo.instrument(
        exporters=[stock], capture_content=True, redact=lambda text: text.replace("SECRET", "*")
    )
    eventful_run("c")
    spans = wire.spans()
    assert {span["chainslo.kind"] for span in spans} == {
        *("attempt", "heartbeat", "step", "model", "tool", "intent")
    }
    assert other.received() == spans
    assert "SECRET" not in str(other.bodies)


def test_a_server_that_is_fed_only_by_an_exporter_gives_the_same_run(
    wire, other, server, start_server
):
    second = start_server()
    chainslo.instrument(endpoint=server.url, exporters=[HttpExporter(f"{second.url}/v1/traces")])
    eventful_run("exported")
    assert chainslo.flush(60)
    (direct,), (exported,) = (each.wait_for_runs("exported") for each in (server, second))
    assert (direct["outcome"], direct["stopped_at"], direct["model_calls"]) == ("failed", "b", 2)
    assert exported == direct


@pytest.mark.parametrize("flush", [chainslo.flush, chainslo.uninstrument])
def test_it_is_flushed_and_never_called_on_the_agents_thread(wire, monkeypatch, flush):
    monkeypatch.setattr(exporter, "_PATIENCE_SECONDS", 60)
    chainslo.instrument(exporters=[scripted := Scripted()])
    run()
    flush()
    assert scripted.flushed == ["invoke_workflow c"]
    assert threading.current_thread() not in scripted.threads


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda: {}["SECRET"], "raised KeyError"),
        (sys.exit, "raised SystemExit"),
        (lambda: SpanExportResult.FAILURE, "failed"),
    ],
)
def test_one_that_fails_costs_one_log_line(wire, caplog, act, words):
    chainslo.instrument(exporters=[broken := Scripted(act), sound := Scripted()])
    for count in (1, 2):
        run()
        assert len(wire.spans("attempt")) == len(sound.taken) == len(broken.taken) == count
    assert caplog.messages == [f"chainslo: the exporter Scripted {words}, so it misses some spans"]


def test_one_that_hangs_holds_up_nothing_and_keeps_little(wire, monkeypatch, caplog):
    monkeypatch.setattr(forwarding, "_MEMORY_BYTES", 1)
    monkeypatch.setattr(forwarding, "_SLOW_SECONDS", 0)
    released = threading.Event()
    chainslo.instrument(exporters=[hanging := Scripted(released.wait)])
    run()
    wire.wait_for("attempt")
    wait_for(lambda: hanging.taken, "the exporter to hang")
    monkeypatch.setattr(exporter, "_PATIENCE_SECONDS", 600)
    for count in (2, 3):
        run()
        wire.wait_for("attempt", count)
    assert chainslo.flush(0.5)
    chainslo.uninstrument()
    released.set()
    wait_for(lambda: all(t.name != "chainslo-forward" for t in threading.enumerate()), "its end")
    assert len(hanging.taken) == 2
    assert "cannot keep up" in caplog.text


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("os.kill(os.getpid(), 15)", -15)])
def test_a_forked_child_exports_its_own_runs_and_the_end_flushes(start, wire, other, ending, code):
    program = f"""
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        chainslo.instrument(exporters=[OTLPSpanExporter("{other.url}/v1/traces")])
        run("before")
        if os.fork() == 0:
            run("child")
            os._exit(0)
        os.wait()
        run("after")
        {ending}
    """
    assert finish(start(wire.url, PLAIN + dedent(program)), code) == ("", "")
    assert chains(other) == chains(wire) == ["after", "before", "child"]
    assert sum(body.count(b"invoke_workflow before") for body in other.bodies) == 1


@pytest.mark.parametrize("given", [Scripted(), [Scripted], ["otlp"]])
def test_anything_but_a_list_of_exporters_is_refused(wire, given):
    with pytest.raises(TypeError, match="exporters must be a list of SpanExporter objects"):
        chainslo.instrument(exporters=given)


def test_without_the_extra_the_error_names_it(wire, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace.export", None)
    with pytest.raises(ImportError, match=r"chainslo\[otel\]"):
        chainslo.instrument(exporters=[Scripted()])

"""Runs one producer's cases in this process, and exports their spans as an app would.

Usage: python -m tests.producers.programs.NAME FOLDER ENDPOINT SERVICE. Each case's spans go to the
endpoint through the stock exporter, and to FOLDER/CASE.pb.
"""

import asyncio
import inspect
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.producers.script import ENDINGS, SECRET

FOLDER, ENDPOINT, SERVICE = sys.argv[1:4]


def _stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        _outside.append(arguments[0])
        raise OSError("These programs reach nothing but loopback.")


_outside = []
sys.addaudithook(_stay_on_loopback)

_recorded = InMemorySpanExporter()
provider = TracerProvider(resource=Resource({"service.name": SERVICE}))
provider.add_span_processor(SimpleSpanProcessor(_recorded))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint=ENDPOINT)))
trace.set_tracer_provider(provider)

_cases = []


def case(function):
    _cases.append(function)
    return function


def cases_of_endings(run):
    """Add a case for each script in `ENDINGS`. `run` takes its turns, and returns an awaitable."""
    for name, turns in ENDINGS.items():

        async def ending(turns=turns):
            await run(turns)

        ending.__name__ = name
        case(ending)


def http_request():
    return provider.get_tracer("web").start_as_current_span(
        "POST /ask",
        kind=trace.SpanKind.SERVER,
        attributes={"http.route": "/ask", "url.query": f"q={SECRET}"},
    )


def record():
    for function in _cases:
        _recorded.clear()
        if inspect.iscoroutinefunction(function):
            asyncio.run(function())
        else:
            function()
        request = encode_spans(_recorded.get_finished_spans())
        Path(FOLDER, f"{function.__name__}.pb").write_bytes(request.SerializeToString())
    provider.shutdown()
    assert not _outside

"""Runs a real producer's program, and rolls up what it sent."""

import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ROOT = Path(__file__).parents[2]


class Producer(NamedTuple):
    program: str
    source: str
    framework: str
    model: str = "gpt-4o-mini"
    env: tuple = ()


_GEMINI = "gemini-2.5-flash"
PRODUCERS = {
    "pydantic-ai": Producer("pydantic_ai", "genai", "pydantic-ai"),
    "agent-framework": Producer("agent_framework", "genai", "agent-framework"),
    "adk": Producer("adk", "genai", "adk", _GEMINI),
    "adk-schema-1": Producer(
        "adk", "genai", "adk", _GEMINI, (("ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", "1"),)
    ),
    "adk-openinference": Producer("adk", "openinference", "adk", _GEMINI),
    "crewai-openinference": Producer("crewai", "openinference", "crewai"),
    "langgraph-openinference": Producer("langgraph", "openinference", "langgraph"),
    "langgraph-openllmetry": Producer("langgraph", "openllmetry", "langgraph"),
}


def record(name, folder, endpoint):
    """Return each case's OTLP request. The service is named after the producer."""
    producer = PRODUCERS[name]
    module = f"tests.producers.programs.{producer.program}_cases"
    done = subprocess.run(
        [sys.executable, "-m", module, folder, endpoint, name, producer.source],
        cwd=ROOT,
        env={**os.environ, **dict(producer.env)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return {path.stem: path.read_bytes() for path in sorted(folder.glob("*.pb"))}


def spans_of(request):
    """Return the spans of a parsed request, in the order they ended."""
    spans = [s for g in request.resource_spans for scope in g.scope_spans for s in scope.spans]
    return sorted(spans, key=lambda span: span.end_time_unix_nano)


class Replay:
    """Sends recordings, each time under new trace ids, and finds the runs that each one made."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self._traces = defaultdict(dict)
        self._random = random.Random(1)

    def rename(self, key, body, keep=lambda spans: spans):
        """Return a request for each span that `keep` selects. Joined, they are one request."""
        request = ExportTraceServiceRequest.FromString(body)
        kept = {span.span_id for span in keep(spans_of(request))}
        pieces = []
        for group in request.resource_spans:
            for scope in group.scope_spans:
                for span in (span for span in scope.spans if span.span_id in kept):
                    new_id = self._random.randbytes(16)
                    span.trace_id = self._traces[key].setdefault(span.trace_id, new_id)
                    piece = ExportTraceServiceRequest()
                    added = piece.resource_spans.add(resource=group.resource)
                    added.scope_spans.add(scope=scope.scope, spans=[span])
                    pieces.append(piece.SerializeToString())
        return pieces

    def runs(self):
        keys = {new.hex(): key for key, ids in self._traces.items() for new in ids.values()}
        found = {key: [] for key in self._traces}
        for run in self.pipeline.runs():
            found[keys[run["run_id"][:32]]].append(run)
        return found

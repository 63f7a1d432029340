"""What the `ingest` workload costs as OTLP JSON, as a ratio to protobuf."""

import json
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import workload
from benchmarks.measuring import cpu_seconds, scratch_server, wait_until_listed

ROUNDS = 3
RUNS = 5000


def as_json(body):
    """As OpenTelemetry's SDKs write it: ids in hex, and numbers for kinds and codes."""
    document = MessageToDict(
        ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True
    )
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = b64decode(span[key]).hex()
    return json.dumps(document, separators=(",", ":")).encode()


def main():
    used = {"application/x-protobuf": 0, "application/json": 0}
    with scratch_server() as server:
        server.start()
        for turn, media_type in enumerate([*used] * ROUNDS, 1):
            bodies = workload.requests(RUNS, seed=turn)
            bodies = list(map(as_json, bodies) if "json" in media_type else bodies)
            before = cpu_seconds(server.process.pid)
            statuses = workload.send(server.url, bodies, headers={"Content-Type": media_type})
            wait_until_listed(server, turn * RUNS)
            used[media_type] += cpu_seconds(server.process.pid) - before
            assert set(statuses) == {200}, statuses
    protobuf, as_text = used.values()
    print(
        f"CPU seconds: protobuf {protobuf:.1f}, JSON {as_text:.1f}; ratio {as_text / protobuf:.2f}"
    )


if __name__ == "__main__":
    main()

"""What this process has taken and refused, for `/metrics`."""

from prometheus_client import Counter

STORED_SPANS = Counter("chainslo_ingest_stored_spans", "Spans that were written to storage.")
REJECTED_SPANS = Counter(
    "chainslo_ingest_rejected_spans", "Spans left out of requests that were otherwise taken."
)
REFUSED_REQUESTS = Counter(
    "chainslo_ingest_refused_requests",
    "OTLP requests refused whole. One over gRPC counts under the matching HTTP status.",
    ["status"],
)

"""What this process has taken and refused, for `/metrics` and the notices."""

from prometheus_client import Counter

from chainslo_collector import errors
from chainslo_storage.refused_senders import RefusedFor

STORED_SPANS = Counter("chainslo_ingest_stored_spans", "Spans that were written to storage.")
REJECTED_SPANS = Counter(
    "chainslo_ingest_rejected_spans", "Spans left out of requests that were otherwise taken."
)
REFUSED_REQUESTS = Counter(
    "chainslo_ingest_refused_requests",
    "OTLP requests refused whole. One over gRPC counts under the matching HTTP status.",
    ["status"],
)
REFUSED_FOR: set[RefusedFor] = set()
"""Those that storage has not been told of yet."""


def count_refusal(refusal: errors.Refusal) -> None:
    REFUSED_REQUESTS.labels(refusal.http_status).inc()
    if isinstance(refusal, errors.Unauthenticated | errors.Forbidden):
        REFUSED_FOR.add("token")
    elif isinstance(refusal, errors.WrongPath):
        REFUSED_FOR.add("path")

"""A span as the collector stores it, and its place in a run."""

import json
from dataclasses import dataclass
from enum import IntFlag, StrEnum
from functools import lru_cache
from typing import Any, Final, NamedTuple

OWN_SOURCE: Final = "chainslo"
STATUS_ERROR: Final = 2
"""Of an OTLP span."""

Columns = tuple[Any, ...]
"""The columns of `SpanRow` from `source` to `facts`. A plain tuple is faster to build."""

# Facts that a dialect may give another producer's span.
CONTINUES: Final = "continues"
"""It takes up the work of its parent, which had paused."""
DECIDES: Final = "decides"
"""Though it is only a step, a cap or a failure at its last execution is the run's."""


class ForeignKind(StrEnum):
    """Kinds for other producers' spans, beside `step`, `model` and `tool`.

    What such a span stands for depends on its ancestors, so `ancestry` decides.
    """

    AGENT = "agent"
    """An agent or a workflow: a run when outermost, otherwise a step."""

    GROUP = "group"
    """A run when outermost, otherwise plumbing."""

    RUNNER = "runner"
    """A group that has no name of its own, and takes that of the first agent in it."""

    OTHER = "other"


class Flag(IntFlag):
    HAS_USAGE = 1
    BLOCKED = 2
    REPLAYED = 4
    RETRY = 8
    REMOTE_PARENT = 16
    """Its parent is in another process, which may never send it here."""

    ENTRY_POINT = 32
    """It is where a framework was called, so it is a run even while its parent is missing.

    On a step from the SDK, it marks a chain inside a run.
    """

    SIDE_CALL = 64
    """A model call of its own, although it lies inside the span of another."""

    EMBEDDING = 128
    """A model call that gives no reply."""


class SpanRow(NamedTuple):
    """One row of `spans`.

    The collector builds plain tuples in this order, which is faster, and stops before the last two.
    """

    trace_id: bytes
    span_id: int
    parent_id: int
    started_at: int  # nanoseconds since the epoch
    duration_ns: int
    source: str
    kind: str
    name: str  # of the chain, step, model or tool; otherwise the span's own
    chain: str = ""
    step: str = ""  # for an attempt, where it stopped
    outcome: str = "completed"
    error_type: str = ""
    http_status: int = 0
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    reasoning_tokens: int = 0
    flags: int = 0
    fingerprint: int = 0
    effect_key: int = 0
    flaw: str = ""  # see `Attribute.FLAW`
    error_code: str = ""
    conversation_id: str = ""
    facts: str = ""  # JSON: an attempt's run id, cap and labels, or a model call's extras
    attributes: str = ""  # JSON: whatever no other column holds
    service: str = ""
    version: str = ""
    environment: str = ""
    host: str = ""
    sent_at: int = 0  # seconds since the epoch by the agent's clock, or 0 if unknown
    received_at: int = 0  # microseconds since the epoch by the server's clock
    team: str = ""  # whose ingest token sent it


@lru_cache(maxsize=256)
def read_facts(facts: str) -> dict[str, Any]:
    """The result is shared: never change it."""
    parsed: dict[str, Any] = json.loads(facts or "{}")
    return parsed


def start_order(row: SpanRow) -> tuple[int, int, int]:
    """Of spans that start together, the longer comes first, since it may hold the other."""
    return row.started_at, -row.duration_ns, row.span_id


@dataclass(slots=True)
class PlacedSpan:
    """A span with its run, its part in that run and its cost."""

    row: SpanRow
    kind: str
    step: str
    fingerprint: int
    root_id: int = 0
    """Tells the runs of one trace apart. It is 0 for the first, which is the SDK's only one."""

    nanodollars: int = 0
    """Whole numbers add up to the same total in any order."""

    unpriced: bool = False
    """It cost more than that, by an unknown amount."""
    is_accepted: bool = False
    """A tool call that was sent as failed, and that `tool_results_ok` has made a success."""

"""What a dialect makes of one span."""

from typing import Any, NamedTuple

Columns = tuple[Any, ...]
"""A `Reading`, or a plain tuple in its order, which is faster to build."""


class Reading(NamedTuple):
    """The columns of `SpanRow` from `source` to `facts`, in the same order."""

    source: str
    kind: str
    name: str
    chain: str = ""
    step: str = ""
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
    conversation_id: str = ""
    facts: str = ""

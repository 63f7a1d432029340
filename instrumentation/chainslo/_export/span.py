"""A span as the agent's thread records it. Everything costly happens later, in the encoder."""

import os
import random
from dataclasses import dataclass

Value = str | bool | float | list[str]

# Private, so that a program which seeds `random` neither repeats our ids nor sees its own shift.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_span_id() -> int:
    return _random.getrandbits(64) or 1


def new_trace_id() -> int:
    return _random.getrandbits(128) or 1


@dataclass(slots=True)
class Span:
    name: str
    span_id: int
    parent_id: int
    start: int
    end: int
    attributes: dict[str, Value]
    trace_id: int = 0
    content: dict[str, str] | None = None
    """Attributes that hold captured text."""
    digests: dict[str, tuple[bytes, ...]] | None = None
    """Attributes that are salted with the trace id. The parts of each share its 16 hex digits."""
    link: tuple[int, int] | None = None
    """The trace id and span id of the app's own current span."""

"""Reads CrewAI's events as they are emitted. Its own handlers run on a pool, out of order."""

from collections.abc import Callable
from typing import Any

from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall, ambient

_readers: dict[str, Callable[[Any, Any], None]] = {}


def on(type: str) -> Callable[[Callable[[Any, Any], None]], object]:
    """Have a function read these events, with their source, when they occur inside a run."""
    return lambda reader: _readers.setdefault(type, reader)


@CREWAI.before(
    "crewai.events.event_bus:CrewAIEventsBus.emit",
    lost="tool calls are not recorded, and a resume starts a new run",
)
def _read(call: FunctionCall) -> None:
    event = call.argument(1, "event")
    if ambient.get() is not None and (reader := _readers.get(getattr(event, "type", ""))):
        reader(call.argument(0, "source"), event)

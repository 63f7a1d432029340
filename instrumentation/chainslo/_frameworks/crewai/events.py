"""Reads CrewAI's events as they are emitted. Its own handlers run on a pool, out of order."""

from collections.abc import Callable
from typing import Any

from chainslo._frameworks.crewai.work import Function, admitted
from chainslo._frameworks.hooks import Hooks
from chainslo._tracker import ambient

Reader = Callable[[Any, Any], None]

_readers: dict[str, Reader] = {}


def on(*types: str) -> Callable[[Reader], Reader]:
    """Have a function read these events, with their source, when they occur inside a run."""

    def register(reader: Reader) -> Reader:
        _readers.update(dict.fromkeys(types, reader))
        return reader

    return register


def install(hooks: Hooks) -> None:
    hooks.wrap(
        "crewai.events.event_bus:CrewAIEventsBus.emit",
        _wrap_emit,
        lost="tool calls are not recorded, and a resume starts a new run",
    )


def _wrap_emit(original: Function) -> Function:
    def emit(bus: Any, source: Any, event: Any, *args: Any, **kwargs: Any) -> Any:
        reader = _readers.get(getattr(event, "type", ""))
        if reader is not None and ambient.get() is not None:
            admitted(reader, source, event)
        return original(bus, source, event, *args, **kwargs)

    return emit

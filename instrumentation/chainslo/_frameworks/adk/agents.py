"""Agents of every class, which all run through `BaseAgent.run_async`."""

from collections.abc import AsyncGenerator, Callable
from typing import Any

from chainslo._frameworks.adk.frames import Frame, cause_of, open_frame
from chainslo._frameworks.adk.wrapping import as_generator
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._tracker import Stream, async_stream, is_enabled


def install(hooks: Hooks) -> None:
    hooks.wrap("google.adk.agents:BaseAgent.run_async", _wrap, lost="sub-agents are not steps")


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    async def begin(
        agent: Any, parent_context: Any, *args: Any, **kwargs: Any
    ) -> tuple[Stream | None, AsyncGenerator[Any, Any]]:
        events, frame = as_generator(original(agent, parent_context, *args, **kwargs)), None
        with guard:
            if is_enabled():
                frame = open_frame(agent, parent_context, key=parent_context.branch)
        return None if frame is None else _AgentEvents(frame), events

    return async_stream(begin)


class _AgentEvents(Stream):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.scope)
        self._frame = frame

    def __enter__(self) -> None:
        super().__enter__()
        self._frame.is_working = True

    def on_item(self, item: Any) -> None:
        frame = self._frame
        own = not frame.passed_on(item)
        frame.hear(item, own=own)
        if own and not item.partial:
            frame.run.expect(item)

    def on_end(self, error: BaseException | None) -> None:
        self._frame.end(error and cause_of(error))

    def on_leave(self) -> None:
        self._frame.leave()

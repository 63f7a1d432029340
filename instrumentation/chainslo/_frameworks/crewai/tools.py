"""Tool calls. CrewAI runs tools in five places, and its events are all that they share."""

import difflib
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from chainslo._frameworks.crewai import events, internals
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.crewai.work import Function, Work, admitted, nearest
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._tracker import Failure, ModelCall, ToolCall, ambient, current_or_late

_DELEGATIONS = ("delegate_work_to_coworker", "ask_question_to_coworker")
# These take the tool's name from the model's prose. CrewAI accepts a name this close to a tool's.
_PROSE_READERS = ("ToolUsage", "StepExecutor")
_LIKENESS = 0.85

_recorded_failure: ContextVar[object] = ContextVar("chainslo_tool_failure", default=None)
_spell: Callable[[str], str] = str.lower


def install(hooks: Hooks) -> None:
    global _spell
    _spell = internals.TOOL_NAME.find() or str.lower
    internals.IS_REPEAT.wrap(hooks, _wrap_is_repeat)
    for name in internals.REPORT_FAILURE:
        name.wrap(hooks, _wrap_report_failure)


class _ToolUse(Work):
    scope: ToolCall

    def __init__(self, call: ToolCall, source: object) -> None:
        super().__init__(call)
        self.source = source
        self.failure: Failure | None = None
        self.outer = ambient.get()
        self._assignment = nearest(Assignment)
        if self._assignment is not None:
            self._assignment.delegation_error = None

    def end(self, error: BaseException | Failure | None) -> None:
        ambient.set(self.outer)
        if (assignment := self._assignment) is not None:
            if self.scope.name in _DELEGATIONS:
                error = error or assignment.delegation_error
            assignment.tool_error = error
        self.scope.end(error)


def _open(name: str, arguments: object, *, replayed: bool = False) -> ToolCall | None:
    use = nearest(_ToolUse)
    # An agent that plans announces a call, and then has it run by code that announces it again.
    if use is not None and use.scope is ambient.get() and _is_announcer(use.source):
        use.scope.discard()
        ambient.set(use.outer)
    parent = current_or_late()
    if isinstance(parent, ModelCall):
        parent = parent.parent
    if parent is None:
        return None
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return ToolCall(parent, name, arguments=arguments, replayed=replayed)


def _is_announcer(source: object) -> bool:
    return type(source).__name__ == "StepExecutor"


def _known_name(written: str, tools: Any) -> str:
    """The tool that the model meant. What it wrote may be any text, which must not be sent."""
    names = [_spell(tool.name) for tool in tools or ()]
    close = difflib.get_close_matches(_spell(written), names, 1, _LIKENESS)
    return close[0] if close else "unknown"


@events.on("tool_usage_started")
def _start(source: Any, event: Any) -> None:
    name = event.tool_name
    if type(source).__name__ in _PROSE_READERS:
        name = _known_name(name, source.tools)
    if (call := _open(name, event.tool_args)) is not None:
        _ToolUse(call, source)
        ambient.set(call)


def _use_of(source: object) -> _ToolUse | None:
    use = nearest(_ToolUse)
    return use if use is not None and use.source is source else None


@events.on("tool_usage_finished")
def _finish(source: Any, event: Any) -> None:
    if (use := _use_of(source)) is None:
        return
    # CrewAI also says "finished" from a `finally`, while an interrupt passes through.
    interrupt = sys.exception()
    if event.output is None and not isinstance(interrupt, Exception | None):
        use.end(interrupt)
        return
    use.scope.set_result(event.output)
    use.end(use.failure or _failure(getattr(event, "failure", None)))


@events.on("tool_usage_error")
def _fail(source: Any, event: Any) -> None:
    if (use := _use_of(source)) is not None:
        error = event.error if isinstance(event.error, BaseException) else sys.exception()
        use.end(error or Failure("_OTHER", str(event.error)))


@events.on("hook_dispatched")
def _note_block(source: Any, event: Any) -> None:
    blocked = event.interception_point == "pre_tool_call" and event.outcome == "aborted"
    if blocked and (use := nearest(_ToolUse)) is not None and use.scope is ambient.get():
        use.failure = Failure("blocked_by_hook", event.abort_reason)


@events.on("tool_failure_detected")
def _note_failure(agent: Any, event: Any) -> None:
    reason, assignment = event.failure.reason.value, nearest(Assignment)
    if reason == "repeated_call":
        if assignment is not None:
            assignment.cap = "repeated_tool_calls"
    elif reason == "invalid_input" and event.failure is not _recorded_failure.get():
        # The model's request could not be read, so no call was announced.
        tools = [*(getattr(agent, "tools", None) or ()), *_task_tools(assignment)]
        if (call := _open(_known_name(event.tool_name, tools), event.tool_args)) is not None:
            call.end(_failure(event.failure))


def _task_tools(assignment: Assignment | None) -> list[Any]:
    return list(getattr(assignment and assignment.task, "tools", None) or ())


def _failure(reported: Any) -> Failure | None:
    # Its `code` is left out: a tool may put anything there.
    return None if reported is None else Failure(reported.reason.value, reported.message)


def _wrap_report_failure(original: Function) -> Function:
    def reportable_failure(failure: Any, *args: Any, **kwargs: Any) -> Any:
        """Under the `ignore` policy the event will not carry the failure."""
        with guard:
            if failure is not None and (use := nearest(_ToolUse)) is not None:
                use.failure = _failure(failure)
                _recorded_failure.set(failure)
        return original(failure, *args, **kwargs)

    return reportable_failure


def _wrap_is_repeat(original: Function) -> Function:
    def is_repeat(usage: Any, calling: Any, *args: Any, **kwargs: Any) -> Any:
        if refused := original(usage, calling, *args, **kwargs):
            admitted(_record_repeat, usage, calling)
        return refused

    return is_repeat


def _record_repeat(usage: Any, calling: Any) -> None:
    """Without native tool calls CrewAI runs no call twice in a row, and emits nothing for it."""
    name, assignment = _known_name(calling.tool_name, usage.tools), nearest(Assignment)
    if (call := _open(name, calling.arguments, replayed=True)) is not None:
        call.end(assignment.tool_error if assignment else None)

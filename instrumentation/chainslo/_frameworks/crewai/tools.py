"""Tool calls. CrewAI runs tools in five places, and its events are all that they share."""

import difflib
import json
import sys
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from chainslo._frameworks.crewai import events
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.crewai.outputs import tool_name
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.transfers import TransferCall
from chainslo._frameworks.supported import CREWAI
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import (
    UNKNOWN,
    Failure,
    FunctionCall,
    Observer,
    ToolCall,
    ambient,
    current_or_late,
)

_DELEGATIONS = ("delegate_work_to_coworker", "ask_question_to_coworker")
# These take the tool's name from the model's prose. CrewAI accepts a name this close to a tool's.
_PROSE_READERS = ("ToolUsage", "StepExecutor")
_LIKENESS = 0.85
_FORMAT = "crewai.tools:BaseTool.format_output_for_agent"
_NO_SUCH_COWORKER = "Error executing tool. coworker mentioned not found"
# With these the tool ran, and returned an error.
_RETURNED_FAILURES = ("tool_reported", "mcp_error")

_recorded_failure: ContextVar[object] = ContextVar("chainslo_tool_failure", default=None)


class _ToolRun(Observer):
    """The time from a tool's start event to its end event, during which its call is current."""

    scope: ToolCall
    failure: Failure | None = None
    raw: object = UNKNOWN
    """What the tool returned, before CrewAI made text of it."""

    def __init__(self, call: ToolCall, source: object) -> None:
        super().__init__(call)
        self.source, self._assignment = source, Assignment.nearest()
        if self._assignment is not None:
            self._assignment.delegation_error = None
        self.__enter__()

    def end(self, error: BaseException | Failure | None, result: object = UNKNOWN) -> None:
        self.__exit__()
        if (assignment := self._assignment) is not None:
            if self.scope.name in _DELEGATIONS:
                error = error or assignment.delegation_error
                if isinstance(result, str) and result.lstrip().startswith(_NO_SUCH_COWORKER):
                    error = Failure("unknown_coworker")
            assignment.tool_error = error
        _end(self.scope, error, result, self.raw)
        if assignment is not None and self.scope.outcome is Outcome.FAILED and error is None:
            assignment.tool_error = Failure(_RETURNED_FAILURES[0])


def _end(
    call: ToolCall,
    error: BaseException | Failure | None,
    result: object = UNKNOWN,
    raw: object = UNKNOWN,
) -> None:
    call.set_result(result, raw=raw)
    if isinstance(error, Failure) and error.type in _RETURNED_FAILURES:
        call.set_error_result(error.type, error.message)
        error = None
    call.end(error)


def _running() -> _ToolRun | None:
    observer = field(ambient.get(), "observer")
    return observer if isinstance(observer, _ToolRun) else None


def _open(name: str, arguments: object, *, replayed: bool = False) -> ToolCall | None:
    # An agent that plans announces a call, and then has it run by code that announces it again.
    if (run := _running()) is not None and type(run.source).__name__ == "StepExecutor":
        run.scope.discard()
        run.__exit__()
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if (parent := current_or_late()) is None:
        return None
    if name in _DELEGATIONS and isinstance(arguments, dict):
        asked = {key: value for key, value in arguments.items() if key != "context"}
        return TransferCall(parent, name, essentials=asked, arguments=arguments, replayed=replayed)
    return ToolCall(parent, name, arguments=arguments, replayed=replayed)


def _known_name(written: str, tools: Any) -> str:
    """The tool that the model meant. What it wrote may be any text, which must not be sent."""
    names = [tool_name(tool.name) for tool in tools or ()]
    return next(iter(difflib.get_close_matches(tool_name(written), names, 1, _LIKENESS)), "unknown")


def _failure(reported: Any) -> Failure | None:
    # Its `code` is left out: a tool may put anything there.
    return None if reported is None else Failure(reported.reason.value, reported.message)


@events.on("tool_usage_started")
def _start(source: Any, event: Any) -> None:
    is_prose = type(source).__name__ in _PROSE_READERS
    name = _known_name(event.tool_name, source.tools) if is_prose else event.tool_name
    if (call := _open(name, event.tool_args)) is not None:
        _ToolRun(call, source)


@events.on("tool_usage_finished")
def _finish(source: Any, event: Any) -> None:
    if (run := _ToolRun.nearest()) is not None and run.source is source:
        # CrewAI also says "finished" from a `finally`, while an interrupt passes through.
        if event.output is None and not isinstance(sys.exception(), Exception | None):
            run.end(sys.exception())
        else:
            run.end(run.failure or _failure(field(event, "failure")), event.output)


@events.on("tool_usage_error")
def _fail(source: Any, event: Any) -> None:
    if (run := _ToolRun.nearest()) is not None and run.source is source:
        error = event.error if isinstance(event.error, BaseException) else sys.exception()
        run.end(error or Failure("_OTHER", str(event.error)))


@events.on("hook_dispatched")
def _note_block(source: Any, event: Any) -> None:
    blocked = event.interception_point == "pre_tool_call" and event.outcome == "aborted"
    if blocked and (run := _running()) is not None:
        run.failure = Failure("blocked_by_hook", event.abort_reason)


@events.on("tool_failure_detected")
def _note_failure(agent: Any, event: Any) -> None:
    reason, assignment = event.failure.reason.value, Assignment.nearest()
    if reason == "repeated_call" and assignment is not None:
        assignment.cap = "repeated_tool_calls"
    elif reason == "invalid_input" and event.failure is not _recorded_failure.get():
        # The model's request could not be read, so no call was announced.
        owners = agent, field(assignment, "subject")
        tools = [tool for owner in owners for tool in field(owner, "tools") or ()]
        if (call := _open(_known_name(event.tool_name, tools), event.tool_args)) is not None:
            _end(call, _failure(event.failure))


@CREWAI.before(
    "crewai.agents.agent_executor:reportable_failure",
    "crewai.tools.tool_usage:reportable_failure",
    "crewai.utilities.agent_utils:reportable_failure",
    lost="tool failures under the `ignore` policy count as successes",
)
def _keep_failure(call: FunctionCall) -> None:
    """Under the `ignore` policy the event will not carry the failure."""
    if (failure := call.argument(0, "failure")) is not None and (run := _ToolRun.nearest()):
        run.failure = _failure(failure)
        _recorded_failure.set(failure)


@CREWAI.after(
    "crewai.tools.tool_usage:ToolUsage._check_tool_repeated_usage",
    lost="repeated tool calls that CrewAI refuses are not recorded",
)
def _record_repeat(check: FunctionCall, is_refused: bool) -> None:
    """Without native tool calls CrewAI runs no call twice in a row, and emits nothing for it."""
    if is_refused:
        asked = check.argument(0, "calling")
        name = _known_name(asked.tool_name, check.instance.tools)
        if (call := _open(name, asked.arguments, replayed=True)) is not None:
            _end(call, field(Assignment.nearest(), "tool_error"))


@CREWAI.before(_FORMAT, lost="an error that a tool returns as a dict counts as a success")
@CREWAI.before(_FORMAT, in_subclasses=True, lost=None)
@CREWAI.before("crewai.tools.structured_tool:CrewStructuredTool.format_output_for_agent", lost=None)
def _keep_raw_result(call: FunctionCall) -> None:
    if (run := _running()) is not None and run.raw is UNKNOWN:
        run.raw = call.argument(0, "raw_result")


if CREWAI.find(_FORMAT, lost=None) is None:

    @CREWAI.after("crewai.tools.structured_tool:CrewStructuredTool.invoke", lost=None)
    @CREWAI.after("crewai.tools:BaseTool.run", lost=None)
    @CREWAI.after("crewai.tools:BaseTool.run", in_subclasses=True, lost=None)
    def _keep_result_of_older_release(call: FunctionCall, result: object) -> None:
        if (run := _running()) is not None:
            run.raw = result


@CREWAI.after("crewai.agents.cache.cache_handler:CacheHandler.read", lost="cache hits look fresh")
def _note_cache_hit(call: FunctionCall, cached: object) -> None:
    if cached is not None and (run := _running()) is not None:
        run.scope.set_replayed()

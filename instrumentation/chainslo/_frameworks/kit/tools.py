"""A tool call, in a framework that turns a tool's exception or result into text for the model."""

from typing import Any

from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import UNKNOWN, Failure, FunctionCall, Observer, ToolCall, Visitor

UNKNOWN_TOOL = Failure("UnknownTool")


def end_tool_call(
    call: ToolCall, result: object = UNKNOWN, *, error: BaseException | Failure | None = None
) -> None:
    """End a call, as failed if it raised `error`, or if its result says so."""
    call.set_result(result)
    call.end(error)


class ToolObserver(Observer):
    """Follows the framework's call. `watch_tool_body` tells it what the tool's own code did."""

    scope: ToolCall
    error: BaseException | Failure | None = None
    raw: object = UNKNOWN
    has_paused = is_in_body = has_run = False
    is_calls_own_code = False

    def on_return(self, result: Any) -> None:
        self.conclude(result)

    def conclude(self, result: object, error: Failure | None = None) -> None:
        """`result` is what the model reads, and `error` what the framework says of it."""
        if self.has_paused:
            self.scope.end(outcome=Outcome.WAITING)
            return
        self.scope.set_result(result, raw=self.raw)
        self.scope.end(self.error or error)
        self.error, self.raw = None, UNKNOWN


class _ToolBody(Visitor):
    def __init__(self, tool: ToolObserver) -> None:
        super().__init__(tool.scope)
        self._tool, tool.is_in_body, tool.has_run = tool, True, True

    def on_return(self, result: Any) -> None:
        self._tool.is_in_body, self._tool.error, self._tool.raw = False, None, result

    def on_error(self, error: BaseException) -> None:
        self._tool.is_in_body, self._tool.error = False, error


def watch_tool_body(call: FunctionCall) -> Observer | None:
    """A hook for `observe()`, on the method in which the tool's own code runs."""
    tool = ToolObserver.running()
    return None if tool is None or tool.is_in_body else _ToolBody(tool)

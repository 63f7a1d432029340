"""Ends a tool call."""

from chainslo._tracker import UNKNOWN, Failure, ToolCall


def end_tool_call(
    call: ToolCall, result: object = UNKNOWN, *, error: BaseException | Failure | None = None
) -> None:
    """End a call, as failed if it raised `error`, or if its result says so."""
    call.set_result(result)
    call.end(error)

"""The one rule for whether a tool call failed."""

from collections.abc import Mapping

from chainslo._tracker import UNKNOWN, Failure, ToolCall


def end_tool_call(
    call: ToolCall,
    result: object = UNKNOWN,
    *,
    error: BaseException | Failure | None = None,
    reads_mappings: bool = False,
) -> None:
    """End a call, as failed if there is an `error` or the result is one.

    Args:
        error: What it raised, or what its framework reported in the framework's own form.
        reads_mappings: The framework's tools report an error by returning a mapping.
    """
    call.set_result(result)
    if error is None and reads_mappings and isinstance(result, Mapping):
        error = _failure_in(result)
    call.end(error)


def _failure_in(result: Mapping[str, object]) -> Failure | None:
    if result.get("isError") is True or result.get("is_error") is True:
        return Failure("MCP_TOOL_ERROR")
    error, status = result.get("error"), result.get("status")
    if error or (isinstance(status, str) and status.lower() == "error"):
        message = error or result.get("error_message")
        return Failure("TOOL_ERROR", message if isinstance(message, str) else None)
    return None

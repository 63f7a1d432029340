"""The one rule for whether what a tool returned says that it failed."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from chainslo._judging.vocabulary import ToolFlaw

# An error is short. Anything longer is data, and is not worth parsing.
_LONGEST_ERROR = 10_000
_MOST_WRAPPINGS = 4
_MCP_FLAGS = ("isError", "is_error")


class ResultError(NamedTuple):
    flaw: ToolFlaw
    type: str = "TOOL_ERROR"
    detail: object = None
    """The exception or the message, if the result has one."""


_SIGN = ResultError(ToolFlaw.ERROR_SIGN)
_MCP_ERROR = ResultError(ToolFlaw.ERROR_RESULT, "MCP_TOOL_ERROR")


def error_in_result(result: object) -> ResultError | None:
    """Frameworks and MCP wrap a result, or turn it into JSON text. That changes nothing here."""
    for _ in range(_MOST_WRAPPINGS):
        if isinstance(result, str):
            start = result[:64].lstrip()
            if start[:6].lower() == "error:":
                return _SIGN
            if not start.startswith(("{", "[")) or len(result) > _LONGEST_ERROR:
                return None
            try:
                result = json.loads(result)
            except (ValueError, RecursionError):
                return None
        if isinstance(result, BaseException):
            return ResultError(ToolFlaw.ERROR_RESULT, type(result).__name__, result)
        if isinstance(result, Mapping):
            if found := _error_in_mapping(result):
                return found
        elif type(result).__module__.startswith(("mcp", "fastmcp")):
            result = getattr(result, "__dict__", None)
            continue
        if (result := _unwrapped(result)) is None:
            break
    return None


def _error_in_mapping(result: Mapping[object, object]) -> ResultError | None:
    if any(result.get(flag) is True for flag in _MCP_FLAGS):
        return _MCP_ERROR
    error, status = result.get("error"), result.get("status")
    if _is_set(error) or (isinstance(status, str) and status.lower() == "error"):
        return ResultError(ToolFlaw.ERROR_RESULT, detail=result.get("error_message", error))
    return _SIGN if result.get("success") is False or result.get("ok") is False else None


def _is_set(error: object) -> bool:
    # A float or an array is a measurement, such as the error of a fit.
    if isinstance(error, str | int | Mapping | list | tuple):
        return bool(error)
    return isinstance(error, BaseException)


def _unwrapped(result: object) -> object:
    if isinstance(result, Mapping):
        if result.get("type") == "text":
            return result.get("text")
        if any(flag in result for flag in _MCP_FLAGS):
            return result.get("content")
        return result.get("result") if len(result) == 1 or "jsonrpc" in result else None
    # One block of content is the result itself. One record of a list is data.
    if isinstance(result, list) and len(result) == 1:
        block = result[0]
        return block.get("text") if isinstance(block, Mapping) and "type" in block else None
    return None

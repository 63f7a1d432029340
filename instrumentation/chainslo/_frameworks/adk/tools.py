"""Tool calls, seen at each tool class: one that a callback or a person refused never ran."""

from collections.abc import Callable, Mapping
from typing import Any

from chainslo._frameworks.adk.frames import cause_of, frame_around
from chainslo._frameworks.adk.kinds import kinds_of
from chainslo._frameworks.adk.wrapping import wrap_overrides
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard, guarded
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, ToolCall, current, current_or_late, inside, is_enabled

# An agent that is used as a tool reports its failure as text.
_AGENT_ERRORS = ("Error running sub-agent:", "Error validating input:", "Error: agent '")


def install(hooks: Hooks) -> None:
    wrap_overrides(
        hooks,
        "google.adk.tools.base_tool:BaseTool.run_async",
        _wrap,
        lost="ADK's tool calls are not recorded or budgeted",
    )
    hooks.wrap(
        "google.adk.plugins.plugin_manager:PluginManager.run_on_tool_error_callback",
        _wrap_on_error,
        lost="calls of tools that do not exist are not recorded",
    )


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    async def run_async(tool: Any, *args: Any, **kwargs: Any) -> Any:
        context = kwargs.get("tool_context")
        call = _open(tool, kwargs.get("args"), context) if is_enabled() else None
        if call is None:
            return await original(tool, *args, **kwargs)
        try:
            with inside(call):
                result = await original(tool, *args, **kwargs)
        except BaseException as error:
            with guard:
                call.end(cause_of(error))
            raise
        with guard:
            _end(call, tool, context, result)
        return result

    return run_async


@guarded
def _open(tool: Any, arguments: object, context: Any) -> ToolCall | None:
    parent = current_or_late()
    if parent is None or (isinstance(parent, ToolCall) and parent.data == (tool.name, id(context))):
        return None  # a subclass or an adapter is handing the same call on
    call = ToolCall(
        parent,
        tool.name,
        arguments=arguments,
        call_id=getattr(context, "function_call_id", None),
        tool_type="extension" if "McpTool" in kinds_of(tool) else "function",
    )
    call.data = (tool.name, id(context))
    return call


def _end(call: ToolCall, tool: Any, context: Any, result: object) -> None:
    actions = getattr(context, "actions", None)
    if actions and (actions.requested_tool_confirmations or actions.requested_auth_configs):
        call.end(outcome=Outcome.WAITING)  # its result says "error", but it has only asked
        return
    is_agent = "AgentTool" in kinds_of(tool)
    call.set_result(result)
    call.end(_failure_in(result, is_agent=is_agent))
    verdict, frame = call.verdict, frame_around(call)
    # No model reads this result, so what went wrong inside is the caller's own last word.
    is_last_word = is_agent and actions and actions.skip_summarization
    if is_last_word and frame and verdict and verdict.outcome is not Outcome.COMPLETED:
        frame.scope.mark(verdict.outcome, error=verdict.failure, cap=verdict.cap, at=tool.name)


def _failure_in(result: object, *, is_agent: bool) -> Failure | None:
    if is_agent and isinstance(result, str) and result.startswith(_AGENT_ERRORS):
        return Failure("TOOL_ERROR", result)
    if not isinstance(result, Mapping):
        return None
    if result.get("isError") is True or result.get("is_error") is True:
        return Failure("MCP_TOOL_ERROR")
    error, status = result.get("error"), result.get("status")
    if error or (isinstance(status, str) and status.lower() == "error"):
        message = error or result.get("error_message")
        return Failure("TOOL_ERROR", message if isinstance(message, str) else None)
    return None


def _wrap_on_error(original: Callable[..., Any]) -> Callable[..., Any]:
    async def run_on_tool_error_callback(manager: Any, *args: Any, **kwargs: Any) -> Any:
        with guard:
            # ADK stands a bare tool in for one whose name the model made up.
            tool = kwargs.get("tool")
            if type(tool).__name__ == "BaseTool" and current() is not None:
                call = _open(tool, kwargs.get("tool_args"), kwargs.get("tool_context"))
                if call is not None:
                    call.end(Failure("TOOL_NOT_FOUND"))
        return await original(manager, *args, **kwargs)

    return run_on_tool_error_callback

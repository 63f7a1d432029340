"""Tool calls, seen at each tool class: one that a callback or a person refused never ran."""

from typing import Any

from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.structure import cause_of, kinds_of
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.tools import end_tool_call
from chainslo._frameworks.supported import ADK
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import (
    Failure,
    FunctionCall,
    Observer,
    Scope,
    ToolCall,
    current,
    current_or_late,
)
from chainslo._tracker.wrappers import async_call

# An agent that is used as a tool reports its failure as text.
_AGENT_ERRORS = ("Error running sub-agent:", "Error validating input:", "Error: agent '")


class _ToolExecution(Observer):
    scope: ToolCall

    def __init__(self, parent: Scope, tool: Any, arguments: object, context: Any) -> None:
        self.identity = (tool.name, id(context))
        self._context, self._is_agent = context, "AgentTool" in kinds_of(tool)
        call = ToolCall(
            parent,
            tool.name,
            arguments=arguments,
            call_id=field(context, "function_call_id"),
            tool_type="extension" if "McpTool" in kinds_of(tool) else "function",
        )
        super().__init__(call)

    def on_error(self, error: BaseException) -> None:
        end_tool_call(self.scope, error=cause_of(error))

    def on_return(self, result: Any) -> None:
        call, actions = self.scope, field(self._context, "actions")
        if actions and (actions.requested_tool_confirmations or actions.requested_auth_configs):
            call.end(outcome=Outcome.WAITING)  # its result says "error", but it has only asked
            return
        failed = self._is_agent and isinstance(result, str) and result.startswith(_AGENT_ERRORS)
        error = Failure("TOOL_ERROR", result) if failed else None
        end_tool_call(call, result, error=error)
        # No model reads this result, so what went wrong inside is the caller's own answer.
        is_answer = self._is_agent and field(actions, "skip_summarization")
        conclusion, frame = call.conclusion, Frame.around(call)
        if is_answer and frame and conclusion and conclusion.outcome is not Outcome.COMPLETED:
            frame.scope.mark(
                conclusion.outcome, error=conclusion.failure, cap=conclusion.cap, at=call.name
            )


@ADK.observe(
    "google.adk.tools.base_tool:BaseTool.run_async",
    kind=async_call,
    in_subclasses=True,
    lost="ADK's tool calls are not recorded or budgeted",
)
def _run(call: FunctionCall) -> _ToolExecution | None:
    parent, tool, context = current_or_late(), call.instance, call.kwargs.get("tool_context")
    outer = field(parent, "observer")
    if parent is None or (
        isinstance(outer, _ToolExecution) and outer.identity == (tool.name, id(context))
    ):
        return None  # a subclass or an adapter is handing the same call on
    return _ToolExecution(parent, tool, call.kwargs.get("args"), context)


@ADK.before(
    "google.adk.plugins.plugin_manager:PluginManager.run_on_tool_error_callback",
    lost="calls of tools that do not exist are not recorded",
)
def _record_unknown_tool(call: FunctionCall) -> None:
    # ADK stands a bare tool in for one whose name the model made up.
    tool, arguments, context = map(call.kwargs.get, ("tool", "tool_args", "tool_context"))
    if type(tool).__name__ == "BaseTool" and (parent := current()) is not None:
        unknown = _ToolExecution(parent, tool, arguments, context)
        end_tool_call(unknown.scope, error=Failure("TOOL_NOT_FOUND"))

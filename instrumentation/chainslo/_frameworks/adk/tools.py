"""Tool calls, seen at each tool class: one that a callback or a person refused never ran."""

from typing import Any

from chainslo._frameworks.adk.events import confirmed_call
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.structure import cause_of, kinds_of
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.messages import has_other_parts
from chainslo._frameworks.kit.tools import end_tool_call
from chainslo._frameworks.kit.transfers import TransferCall
from chainslo._frameworks.supported import ADK
from chainslo._judging.vocabulary import Ending, Outcome
from chainslo._tracker import (
    Failure,
    FunctionCall,
    Observer,
    Scope,
    ToolCall,
    current,
    current_or_late,
)
from chainslo._tracker.approvals import record_approval
from chainslo._tracker.wrappers import async_call

# An agent that is used as a tool reports its failure as text.
_AGENT_ERRORS = ("Error running sub-agent:", "Error validating input:", "Error: agent '")


class _ToolExecution(Observer):
    scope: ToolCall

    def __init__(self, parent: Scope, tool: Any, arguments: Any, context: Any) -> None:
        self.identity = (tool.name, id(context))
        self._context, self._is_agent = context, "AgentTool" in kinds_of(tool)
        self._arguments, self._frame = arguments, Frame.around(parent)
        options = {
            "arguments": arguments,
            "call_id": field(context, "function_call_id"),
            "tool_type": "extension" if "McpTool" in kinds_of(tool) else "function",
        }
        if (answer := field(context, "tool_confirmation")) is not None and answer.confirmed:
            _record_confirmation(parent, tool.name, arguments, context)
        if self._frame is not None and tool.name in self._frame.turn.transfer_tools:
            targets = _agents_named_in(arguments, self._frame.node)
            super().__init__(TransferCall(parent, tool.name, essentials=targets, **options))
        else:
            super().__init__(ToolCall(parent, tool.name, **options))
        if answer is not None and not answer.confirmed:
            # ADK calls the tool all the same, which then declines.
            _record_confirmation(self.scope, tool.name, arguments, context)

    def on_error(self, error: BaseException) -> None:
        end_tool_call(self.scope, error=cause_of(error))

    def on_return(self, result: Any) -> None:
        call, frame, actions = self.scope, self._frame, field(self._context, "actions")
        if actions and (actions.requested_tool_confirmations or actions.requested_auth_configs):
            call.end(outcome=Outcome.WAITING)  # its result says "error", but it has only asked
            return
        target = field(actions, "transfer_to_agent")
        if isinstance(call, TransferCall):
            call.compare_also(target or (self._arguments, result))
        call.set_result(result)
        if self._is_agent and not self._said_nothing():
            self._end_agent(result, is_answer=bool(field(actions, "skip_summarization")))
        elif self._is_agent:
            call.set_error_result(Ending.EMPTY_ANSWER.value)
        call.end()
        if frame is None:
            return
        if target:
            frame.turn.transfer_tools.add(call.name)
        frame.has_acted |= call.outcome is Outcome.COMPLETED and not target
        if field(actions, "skip_summarization"):
            frame.last_act = field(self._context, "function_call_id")

    @property
    def _inner_agent(self) -> Frame | None:
        return self._frame.called.get(self.scope) if self._frame else None

    def _said_nothing(self) -> bool:
        if (inner := self._inner_agent) is None or inner.scope.outcome is not Outcome.COMPLETED:
            return False
        is_empty = inner.answer is not None and inner.answer.value == ""
        return is_empty and not (inner.has_acted or has_other_parts(field(inner.event, "content")))

    def _end_agent(self, result: Any, *, is_answer: bool) -> None:
        call, frame = self.scope, self._frame
        failed = isinstance(result, str) and result.startswith(_AGENT_ERRORS)
        inner = self._inner_agent
        broke = failed or inner is None or inner.scope.outcome is not Outcome.COMPLETED
        call.end(Failure("TOOL_ERROR", result) if failed else None)
        # No model reads this result, so what went wrong inside is the caller's own answer.
        conclusion = call.conclusion
        if is_answer and broke and frame and conclusion and call.outcome is not Outcome.COMPLETED:
            frame.scope.mark(
                conclusion.outcome,
                error=conclusion.failure,
                cap=conclusion.cap,
                at=call.name,
                tool=call.name,
            )


def _record_confirmation(scope: Scope, tool: str, arguments: Any, context: Any) -> None:
    call_id = context.function_call_id
    if shown := confirmed_call(context.session.events, call_id):
        arguments = shown.get("args") or {}  # A callback may have changed them since.
    record_approval(scope, tool, arguments, bool(context.tool_confirmation.confirmed), call_id)


def _agents_named_in(arguments: Any, agent: Any) -> list[str]:
    root, texts = field(agent, "root_agent"), (arguments or {}).values()
    return [text for text in texts if isinstance(text, str) and root and root.find_agent(text)]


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
    "google.adk.flows.llm_flows.tools._caller:apply_confirmation_gate",
    "google.adk.workflow._tool_node:apply_confirmation_gate",
    lost=None,
)
def _record_refusal(gate: FunctionCall) -> None:
    """Newer releases answer a refused call here, without calling the tool."""
    context = gate.argument(2, "tool_context")
    if field(context.tool_confirmation, "confirmed") is False and (scope := current()):
        tool, arguments = gate.argument(0, "tool"), gate.argument(1, "function_args")
        _record_confirmation(scope, tool.name, arguments, context)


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

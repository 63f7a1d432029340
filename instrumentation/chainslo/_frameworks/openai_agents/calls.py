"""Model calls, tool calls and hand-offs."""

from typing import Any

from chainslo._frameworks.clients.openai_shapes import as_messages, output_parts
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.replies import ReplyObserver
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL, ToolObserver, watch_tool_body
from chainslo._frameworks.kit.transfers import TransferCall
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.openai_agents.runs import RunnerCall, place_of_calls
from chainslo._frameworks.supported import OPENAI_AGENTS
from chainslo._tracker import UNKNOWN, Failure, FunctionCall, Scope, ToolCall
from chainslo._tracker.approvals import record_approval
from chainslo._tracker.wrappers import async_call, async_stream

_MODEL = "agents.models.interface:Model"
_TURNS = "agents.run_internal.turn_resolution"
_TOOL_ERRORS = "a tool's exception counts as a result"


class _AgentsRequest(ReplyObserver):
    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        name = getattr(call.instance, "model", None)
        super().__init__(
            parent,
            name if isinstance(name, str) else None,
            None,
            as_messages(call.argument(1, "input")),
            system=call.argument(0, "system_instructions"),
            max_tokens=field(call.argument(2, "model_settings"), "max_tokens"),
            tools=call.argument(3, "tools"),
        )

    def on_item(self, event: Any) -> None:
        if field(event, "type") in ("response.completed", "response.incomplete"):
            self._read(event.response, is_stream=True)

    def on_return(self, response: Any) -> None:
        if response is None:
            self.scope.end()
        else:
            self._read(response, is_stream=False)

    def _read(self, response: Any, *, is_stream: bool) -> None:
        self.usage, self.model = usage_of(response.usage), field(response, "model")
        reason = field(field(response, "incomplete_details"), "reason")
        self.reply(output_parts(response.output), reason, is_stream=is_stream)


_LOST = "model calls are recorded only by their clients"


@OPENAI_AGENTS.observe(f"{_MODEL}.get_response", kind=async_call, in_subclasses=True, lost=_LOST)
@OPENAI_AGENTS.observe(
    f"{_MODEL}.stream_response", kind=async_stream, in_subclasses=True, lost=_LOST
)
def _request(call: FunctionCall) -> _AgentsRequest | None:
    return None if (parent := place_of_calls()) is None else _AgentsRequest(parent, call)


class _FunctionToolCall(ToolObserver):
    def on_return(self, result: Any) -> None:
        self.conclude(result.output)


@OPENAI_AGENTS.observe(
    "agents.run_internal.tool_execution:_invoke_function_tool_with_metadata",
    lost="tool calls are not recorded or budgeted",
)
def _use_tool(call: FunctionCall) -> ToolObserver | None:
    if (parent := place_of_calls()) is None:
        return None
    tool, context, arguments = map(call.kwargs.get, ("function_tool", "context", "arguments"))
    call_id = field(context, "tool_call_id")
    return _FunctionToolCall(
        ToolCall(parent, field(tool, "name"), arguments=arguments, call_id=call_id)
    )


@OPENAI_AGENTS.before(
    "agents.tool:maybe_invoke_function_tool_failure_error_function", lost=_TOOL_ERRORS
)
def _note_error(call: FunctionCall) -> None:
    if tool := ToolObserver.running():
        tool.error = call.kwargs["error"]


@OPENAI_AGENTS.before("agents.exceptions:ToolTimeoutError.__init__", lost=_TOOL_ERRORS)
def _note_time_out(call: FunctionCall) -> None:
    if tool := ToolObserver.running():
        tool.error = Failure("ToolTimeoutError")


OPENAI_AGENTS.observe(
    "agents.mcp.server:MCPServer.call_tool", in_subclasses=True, lazy=True, lost=_TOOL_ERRORS
)(watch_tool_body)


@OPENAI_AGENTS.before(f"{_TURNS}:_resolve_tool_not_found_message", lost=None)
def _record_unknown_tool(call: FunctionCall) -> None:
    if (parent := place_of_calls()) is not None:
        arguments = field(call.kwargs.get("tool_call"), "arguments")
        ToolCall(parent, call.kwargs["tool_name"], arguments=arguments).end(UNKNOWN_TOOL)


class _HandOff(ToolObserver):
    def on_return(self, result: Any) -> None:
        target = field(result.next_step, "new_agent")
        self.conclude(None, None if target else Failure("HandoffFailed"))
        if target and (run := RunnerCall.around(self.scope)):
            run.hand_to(target)


@OPENAI_AGENTS.observe(f"{_TURNS}:execute_handoffs", lost="agents that are handed to are no steps")
def _hand_off(call: FunctionCall) -> _HandOff | None:
    if (parent := place_of_calls()) is None:
        return None
    chosen = call.kwargs["run_handoffs"][0]
    name, arguments = chosen.handoff.tool_name, chosen.tool_call.arguments
    return _HandOff(TransferCall(parent, name, essentials=name, arguments=arguments))


@OPENAI_AGENTS.after(
    "agents.run_context:RunContextWrapper.get_approval_status", lost="approvals are not recorded"
)
def _record_decision(call: FunctionCall, approved: bool | None) -> None:
    """The runner asks this of each call, also under a standing approval."""
    item = call.kwargs.get("current_invocation") or call.kwargs.get("existing_pending")
    if approved is not None and item is not None:
        arguments = field(item.raw_item, "arguments")
        record_approval(
            place_of_calls(),
            call.argument(0, "tool_name"),
            UNKNOWN if arguments is None else arguments,
            approved,
            call.argument(1, "call_id"),
        )

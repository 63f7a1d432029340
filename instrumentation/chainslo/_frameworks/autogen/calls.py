"""Model calls and tool calls."""

from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.kit import replies
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.replies import Message, ReplyObserver
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL, ToolObserver, watch_tool_body
from chainslo._frameworks.kit.transfers import TransferCall
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import AUTOGEN
from chainslo._tracker import Failure, FunctionCall, Observer, Scope, ToolCall, current_or_late
from chainslo._tracker.wrappers import Begin, ToCall, async_call, async_stream

_CLIENT = "autogen_core.models:ChatCompletionClient"
_LOST = "model calls are recorded only by their clients"
_ROLES = {
    "SystemMessage": "system",
    "AssistantMessage": "assistant",
    "FunctionExecutionResultMessage": "tool",
}


def _part(item: Any) -> object:
    if hasattr(item, "call_id"):
        return replies.result_part(item.call_id, item.content)
    if hasattr(item, "arguments"):
        return replies.call_part(item.id, item.name, item.arguments)
    return item if isinstance(item, str) else replies.MEDIA


def _parts(content: Any) -> list[object]:
    return list(map(_part, content if isinstance(content, list) else [content]))


def _message(said: Any) -> Message:
    return replies.message(_ROLES.get(said.type, "user"), _parts(said.content))


class _Creation(ReplyObserver):
    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        # The interface names no model. The providers' clients all keep their arguments here.
        given = {**(field(call.instance, "_create_args") or {})}
        given |= call.kwargs.get("extra_create_args") or {}
        super().__init__(
            parent,
            given.get("model"),
            None,
            replies.prompt_of(parent, call.argument(0, "messages"), _message),
            max_tokens=given.get("max_tokens"),
            tools=list(call.kwargs.get("tools") or ()),
        )
        # AutoGen's scripted client calls all its answers cached.
        self._has_cache = "ReplayChatCompletionClient" not in class_names(call.instance, "autogen")

    def on_item(self, item: Any) -> None:
        if not isinstance(item, str):
            self._read(item, is_stream=True)

    def on_return(self, result: Any) -> None:
        if result is not None:
            self._read(result, is_stream=False)
        self.scope.end()

    def _read(self, result: Any, *, is_stream: bool) -> None:
        self.usage, replayed = usage_of(result.usage), result.cached and self._has_cache
        parts = _parts(result.content)
        self.reply(parts, result.finish_reason, is_stream=is_stream, replayed=replayed)


@AUTOGEN.observe(f"{_CLIENT}.create", kind=async_call, in_subclasses=True, lost=_LOST)
@AUTOGEN.observe(f"{_CLIENT}.create_stream", kind=async_stream, in_subclasses=True, lost=_LOST)
def _create(call: FunctionCall) -> _Creation | None:
    return None if (parent := current_or_late()) is None else _Creation(parent, call)


class _Execution(ToolObserver):
    def on_return(self, result: Any) -> None:
        _, said = result
        is_unknown = said.content.endswith("not found in any workbench")
        error = UNKNOWN_TOOL if is_unknown else Failure("TOOL_ERROR", said.content)
        self.conclude(said.content, error if said.is_error else None)


def _refusing_quietly(begin: Begin, to_call: ToCall) -> Any:
    """An exception here would hang the agent. The budget refuses its next call too."""
    execute = async_call(begin, to_call)

    async def wrapper(*given: Any) -> Any:
        try:
            return await execute(*given)
        except BudgetExceeded as error:
            asked = to_call(*given).argument(0, "tool_call")
            result = AUTOGEN.find("autogen_core.models:FunctionExecutionResult", lost=None)
            said = result(content=str(error), name=asked.name, call_id=asked.id, is_error=True)
            return asked, said

    return wrapper


@AUTOGEN.observe(
    "autogen_agentchat.agents:AssistantAgent._execute_tool_call",
    kind=_refusing_quietly,
    lost="hand-offs, and tools of a workbench, are not recorded or budgeted",
)
def _execute(call: FunctionCall) -> _Execution | None:
    if (parent := current_or_late()) is None:
        return None
    asked = call.argument(0, "tool_call")
    given = {"arguments": asked.arguments, "call_id": asked.id}
    if any(each.name == asked.name for each in call.argument(2, "handoff_tools")):
        return _Execution(TransferCall(parent, asked.name, essentials=asked.name, **given))
    return _Execution(ToolCall(parent, asked.name, **given))


@AUTOGEN.observe("autogen_core.tools:BaseTool.run_json", lost="tools' errors have no type")
def _run_tool(call: FunctionCall) -> Observer | None:
    """Agents of the user's own making call this directly."""
    if body := watch_tool_body(call):
        return body
    if (parent := current_or_late()) is None:
        return None
    return ToolObserver(ToolCall(parent, call.instance.name, arguments=call.argument(0, "args")))

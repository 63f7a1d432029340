"""Model calls, seen beneath the tool loop, above which usage is a running total; and tool calls."""

from typing import Any

from chainslo._frameworks.agent_framework.agents import AgentRun
from chainslo._frameworks.agent_framework.streams import awaitable_or_stream
from chainslo._frameworks.kit import replies
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.replies import Message, ReplyObserver, StreamedParts
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL, ToolObserver, watch_tool_body
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import AGENT_FRAMEWORK
from chainslo._tracker import UNKNOWN, Failure, FunctionCall, Scope, ToolCall, current_or_late


def _part(content: Any) -> object:
    match content.type:
        case "text":
            return content.text
        case "function_call":
            return replies.call_part(content.call_id, content.name, content.arguments)
        case "function_result":
            return replies.result_part(content.call_id, content.result)
        case "text_reasoning" | "usage":
            return None
    return replies.MEDIA


def _message(said: Any) -> Message:
    return replies.message(str(said.role), map(_part, said.contents))


class _ChatRequest(ReplyObserver):
    _finish_reason: object = None

    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        client, options = call.instance, call.kwargs["options"]
        provider = field(client, "OTEL_PROVIDER_NAME")
        super().__init__(
            parent,
            options.get("model") or field(client, "model"),
            None if provider == "unknown" else provider,
            replies.prompt_of(parent, call.kwargs["messages"], _message),
            system=options.get("instructions"),
            max_tokens=options.get("max_tokens"),
            tools=options.get("tools"),
        )
        self._parts, self._counts = StreamedParts(), list[Any]()

    def on_item(self, update: Any) -> None:
        self._parts.add(map(_part, update.contents))
        self._finish_reason = update.finish_reason or self._finish_reason
        self.model = update.model or self.model
        if counts := [each.usage_details for each in update.contents if each.type == "usage"]:
            self._counts += counts
            self.usage = usage_of(*self._counts)

    def on_return(self, response: Any) -> None:
        if response is None:
            self.reply(self._parts.whole(), self._finish_reason, is_stream=True)
            return
        self.usage, self.model = usage_of(response.usage_details), response.model
        contents = (each for said in response.messages for each in said.contents)
        self.reply(map(_part, contents), response.finish_reason)


@AGENT_FRAMEWORK.observe(
    "agent_framework:BaseChatClient._inner_get_response",
    kind=awaitable_or_stream,
    in_subclasses=True,
    lost="model calls are recorded only by their clients",
)
def _request(call: FunctionCall) -> _ChatRequest | None:
    if run := AgentRun.running():
        run.check_caps()
    return None if (parent := current_or_late()) is None else _ChatRequest(parent, call)


class _FunctionInvocation(ToolObserver):
    def on_return(self, content: Any) -> None:
        self.has_paused |= content.type == "function_approval_request"
        self.raw = UNKNOWN  # It is already a list of contents.
        self.conclude(content.result, Failure("TOOL_ERROR") if content.exception else None)

    def on_error(self, error: BaseException) -> None:
        kinds = class_names(error, "agent_framework")
        result = field(error, "result")
        if "UserInputRequiredException" in kinds:
            self.has_paused = True
            self.conclude(None)
        elif "MiddlewareTermination" in kinds and hasattr(result, "user_input_request"):
            self.on_return(result)
        self.scope.end(error)


@AGENT_FRAMEWORK.observe(
    "agent_framework._tools:_auto_invoke_function", lost="tool calls are not recorded or budgeted"
)
def _invoke(call: FunctionCall) -> ToolObserver | None:
    if (parent := current_or_late()) is None:
        return None
    content = call.argument(0, "function_call_content")
    asked = content.function_call or content  # An approval holds the call.
    is_known = asked.name in call.kwargs["tool_map"]
    if not is_known and asked is not content:
        return None  # The provider runs it.
    tool = _FunctionInvocation(
        ToolCall(parent, asked.name, arguments=asked.parse_arguments(), call_id=asked.call_id)
    )
    tool.error = None if is_known else UNKNOWN_TOOL
    return tool


AGENT_FRAMEWORK.observe("agent_framework:FunctionTool.invoke", lost="tools' errors have no type")(
    watch_tool_body
)

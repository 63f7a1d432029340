"""Model calls, seen at each model class so that every try of a fallback counts, and tool calls."""

from typing import Any

from chainslo._frameworks.kit import replies
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.replies import Message, ReplyObserver
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL, ToolObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import PYDANTIC_AI
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, FunctionCall, Scope, ToolCall, current_or_late
from chainslo._tracker.approvals import record_approval
from chainslo._tracker.conclusion import meaning_of
from chainslo._tracker.wrappers import async_call, async_opening

_MODEL = "pydantic_ai.models:Model"
_LOST = "model calls are recorded only by their clients"


def _part(part: Any) -> object:
    match part.part_kind:
        case "tool-call":
            return replies.call_part(part.tool_call_id, part.tool_name, part.args)
        case "tool-return" | "retry-prompt":
            return replies.result_part(part.tool_call_id, part.content)
        case "file" | "speech":
            return replies.MEDIA
        case "text" | "user-prompt" | "system-prompt":
            return part.content if isinstance(part.content, str) else {"content": part.content}
    return None


def _message(said: Any) -> Message:
    return replies.message(
        "assistant" if said.kind == "response" else "user", map(_part, said.parts)
    )


class _PydanticRequest(ReplyObserver):
    _stream: Any = None

    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        model, history = call.instance, call.argument(0, "messages")
        super().__init__(
            parent,
            model.model_name,
            model.system,
            replies.prompt_of(parent, history, _message),
            system=field(history[-1], "instructions") if history else None,
            max_tokens=field(call.argument(1, "model_settings"), "max_tokens"),
            tools=field(call.argument(2, "model_request_parameters"), "function_tools"),
        )

    def on_item(self, stream: Any) -> None:
        self._stream = stream

    def on_return(self, result: Any) -> None:
        response = self._read(result.get() if self._stream else result)
        is_whole = self.witness is not None and self.witness.finish_reason
        if field(response, "state") in ("incomplete", "interrupted") and not is_whole:
            self.on_leave()
        else:
            parts = map(_part, response.parts)
            self.reply(parts, response.finish_reason, is_stream=self._stream is not None)

    def on_error(self, error: BaseException) -> None:
        # The body of the `async with` may raise once the whole reply has come.
        if self._stream and field(self._read(self._stream.get()), "state") == "complete":
            self.on_return(self._stream)
        super().on_error(error)

    def _read(self, response: Any) -> Any:
        self.usage, self.model = usage_of(response.usage), response.model_name
        return response


@PYDANTIC_AI.observe(f"{_MODEL}.request", kind=async_call, in_subclasses=True, lost=_LOST)
@PYDANTIC_AI.observe(f"{_MODEL}.request_stream", kind=async_opening, in_subclasses=True, lost=_LOST)
def _request(call: FunctionCall) -> _PydanticRequest | None:
    return None if (parent := current_or_late()) is None else _PydanticRequest(parent, call)


class _PydanticTool(ToolObserver):
    def on_return(self, result: Any) -> None:
        is_wrapped = "ToolReturn" in class_names(result, "pydantic_ai")
        self.conclude(result.return_value if is_wrapped else result)

    def on_error(self, error: BaseException) -> None:
        if meaning_of(error).outcome is Outcome.WAITING:
            # The run may answer it itself, and then does not pause.
            self.scope.discard()
        elif {"ToolRetryError", "ToolFailedError"} & {*class_names(error, "pydantic_ai")}:
            self.scope.end(self.error or error.__cause__ or Failure("InvalidArguments"))
        self.scope.end(error)


@PYDANTIC_AI.observe(
    "pydantic_ai.tool_manager:ToolManager.execute_tool_call",
    lost="tool calls are not recorded or budgeted",
)
def _execute(call: FunctionCall) -> ToolObserver | None:
    validated = call.argument(0, "validated")
    if (parent := current_or_late()) is None or field(validated, "deferral"):
        return None
    # Not the validated ones, whose defaults nobody has approved.
    asked, arguments = validated.call, validated.call.args or {}
    if field(validated.ctx, "tool_call_approved"):  # as by a handler, with no pause
        record_approval(parent, asked.tool_name, arguments, True, asked.tool_call_id)
    tool = _PydanticTool(
        ToolCall(parent, asked.tool_name, arguments=arguments, call_id=asked.tool_call_id)
    )
    tool.error = UNKNOWN_TOOL if validated.tool is None else None
    return tool

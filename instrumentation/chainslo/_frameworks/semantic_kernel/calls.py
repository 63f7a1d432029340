"""Model calls, which show only in each connector's private methods, and function calls."""

from typing import Any

from chainslo._frameworks.kit import replies
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.replies import Message, ReplyObserver, StreamedParts
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL, ToolObserver, watch_tool_body
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.semantic_kernel.runs import SERVICE, KernelCall, ToolLoop
from chainslo._frameworks.supported import SEMANTIC_KERNEL
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import (
    Failure,
    FunctionCall,
    Observer,
    Scope,
    ToolCall,
    current_or_late,
)
from chainslo._tracker.conclusion import meaning_of
from chainslo._tracker.wrappers import async_call, async_stream

_LOST = "model calls are recorded only by their clients"
_BAD_ARGUMENTS = (
    *("Missing required argument", "Received unexpected argument"),
    *("The tool call arguments are malformed", "There are `"),
)


def _part(item: Any) -> object:
    if hasattr(item, "result"):
        return replies.result_part(item.id, str(item.result))
    if hasattr(item, "arguments"):
        return replies.call_part(item.id, item.name, item.arguments)
    if "reasoning" in str(item.content_type).lower():
        return None
    return item.text if hasattr(item, "text") else replies.MEDIA


def _message(said: Any) -> Message:
    return replies.message(said.role.value, map(_part, said.items))


class _Completion(ReplyObserver):
    _finish_reason: object = None

    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        service, settings = call.instance, call.argument(1, "settings")
        super().__init__(
            parent,
            field(settings, "ai_model_id") or service.ai_model_id,
            None,
            replies.prompt_of(parent, call.argument(0, "chat_history").messages, _message),
            max_tokens=field(settings, "max_tokens", "max_completion_tokens"),
            tools=field(settings, "tools"),
        )
        self._parts = StreamedParts()

    def on_item(self, choices: Any) -> None:
        for piece in choices[:1]:
            self._parts.add(map(_part, piece.items))
            self._finish_reason = piece.finish_reason or self._finish_reason
            self.usage = usage_of(piece.metadata.get("usage")) or self.usage

    def on_return(self, choices: Any) -> None:
        self.on_item(choices or ())
        self.reply(self._parts.whole(), self._finish_reason, is_stream=choices is None)

    def on_leave(self) -> None:
        if self._finish_reason:
            self.on_return(None)
        super().on_leave()


def _complete(call: FunctionCall) -> _Completion | None:
    return None if (parent := current_or_late()) is None else _Completion(parent, call)


# A service of the user's own may override the public methods in place of the private ones.
for _name, _kind in (("", async_call), ("streaming_", async_stream)):
    _names = (f"{SERVICE}.{each}get_{_name}chat_message_contents" for each in ("_inner_", ""))
    SEMANTIC_KERNEL.observe(*_names, kind=_kind, in_subclasses=True, lost=_LOST)(_complete)


class _AskedCall(ToolObserver):
    """Its result, or the text of its error, is added to the history."""

    def __init__(self, parent: Scope, call: FunctionCall) -> None:
        self._asked, self._call = call.argument(0, "function_call"), call
        name = self._asked.function_name or self._asked.name or "tool"
        super().__init__(
            ToolCall(parent, name, arguments=self._asked.arguments, call_id=self._asked.id)
        )

    def on_return(self, terminated: Any) -> None:
        history = reversed(self._call.argument(1, "chat_history").messages)
        items = (item for said in history for item in said.items if hasattr(item, "result"))
        text = str(next((item.result for item in items if item.id == self._asked.id), ""))
        self.raw = field(self.raw, "value")
        if not self.has_run and text.startswith("The tool call with name"):
            self.error = UNKNOWN_TOOL
        elif not self.has_run and text.startswith(_BAD_ARGUMENTS):
            self.error = Failure("InvalidArguments")
        if loop := ToolLoop.around(self.scope):
            loop.was_terminated |= terminated is not None
            loop.is_at_cap = self._is_last_round()
        self.conclude(text)

    def _is_last_round(self) -> bool:
        """`Required` forces one round, and is meant to."""
        behaviour, index = map(self._call.kwargs.get, ("function_behavior", "request_index"))
        if index is None or field(field(behaviour, "type_"), "value") != "auto":
            return False
        return bool(index + 1 >= field(behaviour, "maximum_auto_invoke_attempts"))


@SEMANTIC_KERNEL.observe(
    "semantic_kernel:Kernel.invoke_function_call", lost="tool calls are not recorded or budgeted"
)
def _ask(call: FunctionCall) -> _AskedCall | None:
    return None if (parent := current_or_late()) is None else _AskedCall(parent, call)


class _DirectCall(ToolObserver):
    def on_return(self, result: Any) -> None:
        self.conclude(field(result, "value"))

    def on_error(self, error: BaseException) -> None:
        if meaning_of(error).outcome is Outcome.CANCELLED and (outer := KernelCall.nearest()):
            outer.was_cancelled = True
        self.scope.end(error)


@SEMANTIC_KERNEL.observe(
    "semantic_kernel.functions:KernelFunction.invoke", lost="tools' errors count as results"
)
def _invoke(call: FunctionCall) -> Observer | None:
    if body := watch_tool_body(call):
        return body
    if (parent := current_or_late()) is None or call.instance.is_prompt:
        return None
    arguments = dict(call.argument(1, "arguments") or {})
    return _DirectCall(ToolCall(parent, call.instance.name, arguments=arguments))

"""Turns LangChain's model and tool callbacks into calls."""

import weakref
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.tools import end_tool_call
from chainslo._frameworks.langchain.results import ModelRun, tool_result
from chainslo._frameworks.supported import LANGCHAIN
from chainslo._guard import guarded
from chainslo._tracker import Failure, FunctionCall, ModelCall, Observer, Scope, ToolCall, Visitor
from chainslo._tracker.context import ambient, current, current_or_late
from chainslo._tracker.wrappers import async_call, async_stream, sync_call, sync_stream

scopes: weakref.WeakValueDictionary[int, Scope] = weakref.WeakValueDictionary()
"""Open scopes by LangChain's run id. Weak, so that an end which never comes leaks nothing."""

_latest_model_run = ContextVar("chainslo_model_run", default=0)
_CHAT = "langchain_core.language_models.chat_models:BaseChatModel"


class Caller(Observer):
    """The observer of a scope that wants to know what its calls did."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.failed_call: tuple[ModelCall, BaseException] | None = None
        """The latest model call, if it raised."""
        self.tool_call_ids: set[str | None] = set()


def _parent(event: dict[str, Any]) -> Scope | None:
    if event["run_id"].int in scopes:  # the graph's handler took over in the middle of a chain
        return None
    # The callbacks still know the way where the context was lost, as in a queue's worker.
    parent_id = event.get("parent_run_id")
    return current() or (parent_id and scopes.get(parent_id.int)) or current_or_late()


def _caller_of(call: Scope) -> Caller | None:
    observer = call.parent and call.parent.observer
    return observer if isinstance(observer, Caller) else None


class CallHandler(BaseCallbackHandler):
    run_inline = True
    raise_error = True  # for budgets: the guard stops everything else
    ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    @guarded
    def on_chat_model_start(self, serialized: Any, messages: list[list[Any]], **event: Any) -> None:
        _start_model(messages[0] if messages else [], "chat", event)

    @guarded
    def on_llm_start(self, serialized: Any, prompts: list[str], **event: Any) -> None:
        _start_model(prompts, "text_completion", event)

    @guarded
    def on_llm_end(self, response: Any, *, run_id: UUID, **event: Any) -> None:
        if isinstance(call := scopes.pop(run_id.int, None), ModelCall):
            call.observer.on_return(response)
            if caller := _caller_of(call):
                caller.failed_call = None

    @guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if isinstance(call := scopes.pop(run_id.int, None), ModelCall):
            if (partial := event.get("response")) is not None:
                call.observer.read_usage(partial)
            call.observer.on_error(error)
            if caller := _caller_of(call):
                caller.failed_call = (call, error)

    @guarded
    def on_tool_start(self, serialized: Any, input_str: str, **event: Any) -> None:
        if (parent := _parent(event)) is None:
            return
        name = field(serialized, "name") or event.get("name") or "tool"
        arguments = input_str if event.get("inputs") is None else event["inputs"]
        call = ToolCall(parent, name, arguments=arguments, call_id=event.get("tool_call_id"))
        call.ends_itself = True
        scopes[event["run_id"].int] = call
        ambient.set(call)
        if caller := _caller_of(call):
            caller.tool_call_ids.add(event.get("tool_call_id"))

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **event: Any) -> None:
        if isinstance(call := scopes.pop(run_id.int, None), ToolCall):
            # A tool with `handle_tool_error`, as MCP tools have, returns its error as a message.
            failed = type(output).__name__ == "ToolMessage" and field(output, "status") == "error"
            error = Failure("ToolException", str(output.content)) if failed else None
            end_tool_call(call, tool_result(output), error=error)

    @guarded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if isinstance(call := scopes.pop(run_id.int, None), ToolCall):
            end_tool_call(call, error=error)


def _start_model(prompt: list[Any], operation: str, event: dict[str, Any]) -> None:
    if (parent := _parent(event)) is None:
        return
    metadata, params = event.get("metadata"), event.get("invocation_params")
    names = (field(metadata, "ls_model_name"), field(params, "model"), field(params, "model_name"))
    model = next((name for name in names if name and isinstance(name, str)), None)
    run = ModelRun(parent, model, field(metadata, "ls_provider"), prompt, operation=operation)
    run.scope.ends_itself = True
    scopes[event["run_id"].int] = run.scope
    _latest_model_run.set(event["run_id"].int)


@LANGCHAIN.observe(f"{_CHAT}._generate_with_cache", lazy=True, lost=None)
@LANGCHAIN.observe(f"{_CHAT}._agenerate_with_cache", lazy=True, lost=None)
def _enter_model(call: FunctionCall) -> Observer | None:
    """Make a model call current. A callback cannot: it would stay so for a stream's reader."""
    # Without a run manager, as from `stream()`, the call is the one that was announced last.
    if run_id := field(call.kwargs.get("run_manager"), "run_id"):
        _latest_model_run.set(run_id.int)
    scope = scopes.get(_latest_model_run.get())
    return Visitor(scope) if isinstance(scope, ModelCall) else None


# The methods in which a model class does its work.
for _method, _kind in {
    "_generate": sync_call,
    "_agenerate": async_call,
    "_stream": sync_stream,
    "_astream": async_stream,
    "_stream_chat_model_events": sync_stream,
    "_astream_chat_model_events": async_stream,
}.items():
    _names = f"{_CHAT}.{_method}", f"langchain_core.language_models.llms:BaseLLM.{_method}"
    LANGCHAIN.observe(*_names, kind=_kind, in_subclasses=True, lazy=True, lost=None)(_enter_model)

"""Turns LangChain's model and tool callbacks into calls."""

import asyncio
import weakref
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.tools import end_tool_call
from chainslo._frameworks.langchain.results import (
    Chunks,
    ModelRun,
    is_error_message,
    is_message,
    tool_result,
)
from chainslo._frameworks.supported import LANGCHAIN
from chainslo._guard import guarded
from chainslo._tracker import (
    UNKNOWN,
    Failure,
    FunctionCall,
    ModelCall,
    Observer,
    Scope,
    ToolCall,
    Visitor,
)
from chainslo._tracker.context import ambient, current, current_or_late
from chainslo._tracker.wrappers import async_call, async_stream, sync_call, sync_stream

scopes: weakref.WeakValueDictionary[int, Scope] = weakref.WeakValueDictionary()
"""Open scopes by LangChain's run id. Weak, so that an end which never comes leaks nothing."""

_latest_model_run = ContextVar("chainslo_model_run", default=0)
_CHAT = "langchain_core.language_models.chat_models:BaseChatModel"
_TOOLS = "langchain_core.tools.base"


class Invoker(Observer):
    """The observer of a scope that wants to know what its calls did."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.failed_call: tuple[ModelCall, BaseException] | None = None
        """The latest model call, if it raised."""
        self.tool_call_ids: set[str | None] = set()
        self.asked_for_tools: bool | None = None
        """Whether the latest reply did. None before the first."""

    def tools(self) -> list[Any]:
        """Those that its models can call, where a request does not list them."""
        return []


class _ToolInvocation(ToolCall):
    raw: object = UNKNOWN
    """What the tool's own code returned, before LangChain made text of it."""
    has_raised = is_mcp_error = False


def _parent(event: dict[str, Any]) -> Scope | None:
    if event["run_id"].int in scopes:  # the graph's handler took over in the middle of a chain
        return None
    # The callbacks still know the way where the context was lost, as in a queue's worker.
    parent_id = event.get("parent_run_id")
    return current() or (parent_id and scopes.get(parent_id.int)) or current_or_late()


def _caller_of(call: Scope) -> Invoker | None:
    observer = call.parent and call.parent.observer
    return observer if isinstance(observer, Invoker) else None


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
                replies = (field(each, "message") for each in response.generations[0])
                caller.asked_for_tools = any(field(each, "tool_calls") for each in replies)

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
        call = _ToolInvocation(parent, name, arguments=arguments, call_id=event.get("tool_call_id"))
        call.ends_itself = True
        scopes[event["run_id"].int] = call
        ambient.set(call)
        if caller := _caller_of(call):
            caller.tool_call_ids.add(event.get("tool_call_id"))

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **event: Any) -> None:
        if isinstance(call := scopes.pop(run_id.int, None), _ToolInvocation):
            call.set_result(result := tool_result(output), raw=call.raw)
            call.raw = UNKNOWN
            if call.has_raised and not call.is_mcp_error:
                call.end(Failure("ToolException", str(result)))
                return
            if is_error_message(output):
                call.set_error_result("ToolException", str(result))
            call.end()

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
    caller = parent.observer
    run = ModelRun(
        parent,
        model,
        field(metadata, "ls_provider"),
        prompt,
        operation=operation,
        max_tokens=field(metadata, "ls_max_tokens"),
        tools=field(params, "tools") or (caller.tools() if isinstance(caller, Invoker) else ()),
    )
    run.scope.ends_itself = True
    scopes[event["run_id"].int] = run.scope
    _latest_model_run.set(event["run_id"].int)


@LANGCHAIN.before(
    f"{_TOOLS}:_format_output", lazy=True, lost="an exception in a tool's result goes unseen"
)
def _keep_raw_result(call: FunctionCall) -> None:
    if isinstance(tool := current(), _ToolInvocation):
        content = call.argument(0, "content")
        tool.raw = UNKNOWN if is_message(content) else content
        # With `handle_tool_error`, what it raised comes back as a message.
        tool.has_raised = call.argument(4, "status") == "error"


@LANGCHAIN.before(f"{_TOOLS}:_handle_tool_error", lazy=True, lost=None)
def _note_mcp_error(call: FunctionCall) -> None:
    """MCP's error form is a result, though the adapter raises it."""
    if isinstance(tool := current(), _ToolInvocation):
        tool.is_mcp_error = type(call.argument(0, "e")).__module__.startswith("langchain_mcp")


class _Request(Visitor):
    """LangChain fires no callback for a call that is cancelled."""

    def on_error(self, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError) and self.scope.conclusion is None:
            self.scope.observer.read_stream()
            self.scope.observer.on_error(error)


class _StreamReader(Visitor):
    def on_item(self, item: Any) -> None:
        self.scope.observer.stream.read(item)


def _model_run(call: FunctionCall) -> ModelRun | None:
    # Without a run manager, as from `stream()`, the call is the one that was announced last.
    if run_id := field(call.kwargs.get("run_manager"), "run_id"):
        _latest_model_run.set(run_id.int)
    run = getattr(scopes.get(_latest_model_run.get()), "observer", None)
    return run if isinstance(run, ModelRun) else None


@LANGCHAIN.observe(f"{_CHAT}._generate_with_cache", lazy=True, lost=None)
@LANGCHAIN.observe(f"{_CHAT}._agenerate_with_cache", lazy=True, lost=None)
def _enter_request(call: FunctionCall) -> Observer | None:
    return None if (run := _model_run(call)) is None else _Request(run.scope)


def _enter_model(call: FunctionCall) -> Observer | None:
    """Make a model call current. A callback cannot: it would stay so for a stream's reader."""
    if (run := _model_run(call)) is None:
        return None
    if url := getattr(call.instance, "openai_api_base", None):
        run.read_host(url)
    # A model's stream may be made of its base class's, whose chunks must not count again.
    if run.stream is None and call.function.__name__ in ("_stream", "_astream"):
        run.stream = Chunks(call.instance)
        return _StreamReader(run.scope)
    return Visitor(run.scope)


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

"""Turns LangChain's model and tool callbacks into calls."""

import weakref
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler

from chainslo._frameworks.langchain import messages as read
from chainslo._guard import guarded
from chainslo._tracker import (
    UNKNOWN,
    Failure,
    ModelCall,
    Scope,
    ToolCall,
    Usage,
    ambient,
    current,
    current_or_late,
    is_block,
)

scopes: weakref.WeakValueDictionary[int, Scope] = weakref.WeakValueDictionary()
"""Open scopes by LangChain's run id. Weak, so that an end which never comes leaks nothing."""


class Activity:
    """What the calls in a scope did. A scope that wants to know keeps one as its `data`."""

    def __init__(self) -> None:
        self.failed_call: tuple[ModelCall, BaseException] | None = None
        """The latest model call, if it raised."""
        self.tool_call_ids: set[str | None] = set()


def _parent(parent_run_id: UUID | None) -> Scope | None:
    # The callbacks still know the way where the context was lost, as in a queue's worker.
    return current() or (parent_run_id and scopes.get(parent_run_id.int)) or current_or_late()


class CallHandler(BaseCallbackHandler):
    run_inline = True
    raise_error = True  # for budgets: the guard stops everything else
    ignore_chain = True
    ignore_retriever = True
    ignore_retry = True
    ignore_custom_event = True

    @guarded
    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[Any]], **kwargs: Any
    ) -> None:
        if (parent := _parent(kwargs.get("parent_run_id"))) is None:
            return
        prompt = messages[0] if messages else []
        captured = UNKNOWN
        if parent.attempt.captures_content:
            captured = [read.conventional(each) for each in prompt if each.type != "system"]
        content = {
            "system": read.system_of(prompt),
            "newest_input": read.newest_of(prompt),
            "messages": captured,
        }
        self._start_model(parent, "chat", content, kwargs)

    @guarded
    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **kwargs: Any) -> None:
        if (parent := _parent(kwargs.get("parent_run_id"))) is not None:
            self._start_model(parent, "text_completion", {"newest_input": prompts}, kwargs)

    def _start_model(
        self, parent: Scope, operation: str, content: dict[str, Any], event: dict[str, Any]
    ) -> None:
        if event["run_id"].int in scopes:  # the graph handler took over in the middle of a chain
            return
        metadata, params = event.get("metadata") or {}, event.get("invocation_params") or {}
        names = (metadata.get("ls_model_name"), params.get("model"), params.get("model_name"))
        model = next((name for name in names if name and isinstance(name, str)), None)
        provider = read.provider_of(metadata)
        call = ModelCall(parent, model, provider=provider, operation=operation, **content)
        call.ends_itself = True
        scopes[event["run_id"].int] = call

    @guarded
    def on_llm_end(self, response: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if not isinstance(call := scopes.pop(run_id.int, None), ModelCall):
            return
        reply = read.Reply(response)
        reasons, empty = reply.finish_reasons, reply.is_empty
        blocked = reasons and all(is_block(reason, empty=empty) for reason in reasons)
        captured = UNKNOWN
        if call.attempt.captures_content and reply.messages:
            captured = [read.conventional(message) for message in reply.messages]
        call.answer(
            usage=reply.usage,
            output=reply.output,
            messages=captured,
            model=reply.model,
            finish_reasons=reasons,
            blocked=reasons[0] if blocked else None,
            replayed=reply.is_cached,
        )
        if call.parent is not None and isinstance(call.parent.data, Activity):
            call.parent.data.failed_call = None

    @guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if not isinstance(call := scopes.pop(run_id.int, None), ModelCall):
            return
        if (usage := _billed(error, kwargs.get("response"))) is not None:
            call.charge(usage)
        call.end(error)
        if call.parent is not None and isinstance(call.parent.data, Activity):
            call.parent.data.failed_call = (call, error)

    @guarded
    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        if (parent := _parent(kwargs.get("parent_run_id"))) is None or run_id.int in scopes:
            return
        inputs, call_id = kwargs.get("inputs"), kwargs.get("tool_call_id")
        name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
        call = ToolCall(
            parent, name, arguments=input_str if inputs is None else inputs, call_id=call_id
        )
        call.ends_itself = True
        scopes[run_id.int] = call
        ambient.set(call)
        if isinstance(parent.data, Activity):
            parent.data.tool_call_ids.add(call_id)

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if not isinstance(call := scopes.pop(run_id.int, None), ToolCall):
            return
        call.set_result(read.result_of(output))
        # A tool with `handle_tool_error`, as MCP tools have, returns its error as a message.
        failed = type(output).__name__ == "ToolMessage" and output.status == "error"
        call.end(Failure("ToolException", str(output.content)) if failed else None)

    @guarded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (call := scopes.pop(run_id.int, None)) is not None:
            call.end(error)


def _billed(error: BaseException, partial: Any) -> Usage | None:
    """Tokens of a call that raised after the provider had answered in part or in full."""
    # OpenAI's client raises when structured output is cut off, and keeps the answer on the error.
    if (counts := getattr(getattr(error, "completion", None), "usage", None)) is not None:
        return Usage(counts.prompt_tokens, counts.completion_tokens)
    return None if partial is None else read.Reply(partial).usage

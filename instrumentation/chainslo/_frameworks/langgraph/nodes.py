"""Turns the callbacks of nodes and tasks into steps, and reads the caps that raise nothing."""

import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from chainslo._frameworks.kit.tools import end_tool_call
from chainslo._frameworks.langchain.calls import CallHandler, Invoker, scopes
from chainslo._frameworks.langchain.results import is_message
from chainslo._frameworks.langgraph import loop
from chainslo._frameworks.langgraph.graph_call import GraphCall
from chainslo._frameworks.langgraph.names import START, visible_name
from chainslo._guard import guarded
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, Scope, StepScope, ToolCall, ambient, current

# The only sign that `create_react_agent` ran out of steps.
_OUT_OF_STEPS = "Sorry, need more steps to process this request."


class GraphHandler(CallHandler):
    """One handler for both: when a budget raises in one, LangChain drops the next one's turn."""

    ignore_chain = False

    @guarded
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **event: Any) -> None:
        name, metadata = event.get("name") or "", event.get("metadata") or {}
        parent = scopes.get(parent_id.int) if (parent_id := event.get("parent_run_id")) else None
        if parent is not None and isinstance(parent.observer, GraphCall):
            node = _start_node(parent.observer, name, metadata)
        elif (caller := current()) is None:
            return
        elif isinstance(caller.observer, GraphCall) and not caller.observer.has_started:
            caller.observer.note_start(run_id)
            scopes[run_id.int] = caller
            return
        else:
            node = _start_task(caller, name, metadata)
        if node is not None:
            scopes[run_id.int] = node.scope
            ambient.set(node.scope)

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **event: Any) -> None:
        if (node := _take_node(run_id)) is not None:
            try:
                node.note_result(outputs)
            finally:
                node.scope.end()

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if (node := _take_node(run_id)) is not None:
            node.scope.end(error)


class _NodeRun(Invoker):
    """A node or a `@task` at work."""

    def __init__(self, scope: Scope, name: str, namespace: object, call: GraphCall) -> None:
        super().__init__(scope)
        self.name, self.namespace, self.call = name, namespace, call

    def tools(self) -> list[Any]:
        runnable = getattr(self.call.graph.nodes.get("tools"), "bound", None)
        return list(getattr(runnable, "tools_by_name", {}).values())

    def note_result(self, result: Any) -> None:
        if self.failed_call is not None and _was_swallowed(self.failed_call[1]):
            self.failed_call[0].swallowed()
        if self.tool_call_ids or self.asked_for_tools is not None:
            is_dropped = self.asked_for_tools and not self.tool_call_ids
            self.call.dropped_at = self.name if is_dropped else None
        if self.scope.kind is None:
            if (cap := _middleware_cap(self.name, result)) is not None:
                self.scope.mark(Outcome.LIMITED, cap=cap)
        elif self.name == "agent" and _texts(result) == [_OUT_OF_STEPS]:
            self.scope.mark(Outcome.LIMITED, cap="recursion_limit")
        else:
            self._record_unknown_tools(result)

    def _record_unknown_tools(self, result: Any) -> None:
        """A call of a tool that does not exist fires no callback; the tool node just answers it."""
        runnable = getattr(self.call.graph.nodes.get(self.name), "bound", None)
        if (tools := getattr(runnable, "tools_by_name", None)) is None:
            return
        for message in _messages(result):
            refused = getattr(message, "status", None) == "error" and message.name not in tools
            if refused and (call_id := message.tool_call_id) not in self.tool_call_ids:
                name = message.name or "unknown"
                call = ToolCall(self.scope, name, call_id=call_id, checked=False)
                end_tool_call(call, error=Failure("UnknownTool", str(message.content)))


def _take_node(run_id: UUID) -> _NodeRun | None:
    scope = scopes.pop(run_id.int, None)
    if scope is None or not isinstance(node := scope.observer, _NodeRun):
        return None
    scope.observer = None  # a cycle for each node would keep the garbage collector busy
    return node


def _start_node(call: GraphCall, name: str, metadata: dict[str, Any]) -> _NodeRun | None:
    if call.superstep[0] != (number := metadata.get("langgraph_step")):
        call.superstep = (number, time.time_ns())
        if call.routes is not None:
            with loop.reading():
                call.routes.next_round()
    if name == START:
        return None
    if not call.has_run_a_node:
        call.note_first_node()
    namespace, step = metadata.get("langgraph_checkpoint_ns"), visible_name(name)
    if step != name or name == call.entrypoint:
        return _NodeRun(Scope(call.scope, at=step or None), name, namespace, call)
    scope = StepScope(call.scope, name, key=namespace, due_since=call.superstep[1])
    call.last_step, call.last_scope = name, scope
    return _NodeRun(scope, name, namespace, call)


def _start_task(caller: Scope, name: str, metadata: dict[str, Any]) -> _NodeRun | None:
    """A `@task` has no tag. It is the first runnable in a namespace, and bears the node's name."""
    namespace = metadata.get("langgraph_checkpoint_ns")
    around = _NodeRun.around(caller) if name == metadata.get("langgraph_node") else None
    if around is None or around.namespace == namespace:
        return None
    step = StepScope(caller, name, key=namespace, due_since=caller.start)
    return _NodeRun(step, name, namespace, around.call)


def _was_swallowed(error: BaseException) -> bool:
    """A traceback begins at the frame that caught the error: LangChain's, or the user's own."""
    traceback = error.__traceback__
    catcher = traceback.tb_frame.f_globals.get("__name__", "") if traceback else ""
    return bool(catcher.startswith("langchain.agents."))


def _middleware_cap(name: str, result: Any) -> str | None:
    if isinstance(result, dict) and result.get("_rubric_status") == "max_iterations_reached":
        return "max_iterations"
    if not isinstance(result, dict) or result.get("jump_to") != "end":
        return None
    # A subclass has a name of its own, so what it returns must tell too.
    if "ToolCallLimit" in name or "run_tool_call_count" in result:
        return "tool_call_limit"
    says_so = any(text.startswith("Model call limits") for text in _texts(result))
    return "model_call_limit" if says_so or "ModelCallLimit" in name else None


def _texts(result: Any) -> list[str]:
    return [str(message.content) for message in _messages(result)]


def _messages(result: Any) -> Iterator[Any]:
    for output in result if isinstance(result, list) else [result]:
        messages = output.get("messages") if isinstance(output, dict) else output
        yield from filter(is_message, messages if isinstance(messages, list) else [messages])

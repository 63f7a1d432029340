"""Turns the callbacks of nodes and tasks into steps, and reads the caps that raise nothing."""

import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from chainslo._frameworks.langchain.calls import Activity, CallHandler, scopes
from chainslo._frameworks.langgraph.names import START, visible_name
from chainslo._guard import guarded
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, Invocation, Scope, Step, ToolCall, ambient, current

# The only sign that `create_react_agent` ran out of steps.
_OUT_OF_STEPS = "Sorry, need more steps to process this request."


class GraphState:
    """What the handler needs to know of a graph call, which is its invocation's `data`."""

    graph: Any
    entrypoint: str | None
    has_started = False
    has_run_a_node = False
    last_step: str | None = None
    _superstep: tuple[object, int] = (None, 0)

    def on_first_node(self) -> None:
        self.has_run_a_node = True

    def superstep_began(self, number: object) -> int:
        now = time.time_ns()
        if self._superstep[0] != number:
            self._superstep = (number, now)
        return self._superstep[1]


class Node(Activity):
    """The `data` of a node's or a task's scope."""

    def __init__(self, name: str, namespace: object, graph: Any) -> None:
        super().__init__()
        self.name, self.namespace, self.graph = name, namespace, graph


class GraphHandler(CallHandler):
    """One handler for both: when a budget raises in one, LangChain drops the next one's turn."""

    ignore_chain = False

    @guarded
    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        name, metadata = kwargs.get("name") or "", metadata or {}
        parent = scopes.get(parent_run_id.int) if parent_run_id else None
        if isinstance(parent, Invocation):
            scope = _start_node(parent, name, metadata)
        elif (caller := current()) is None:
            return
        elif isinstance(caller.data, GraphState) and not caller.data.has_started:
            caller.data.has_started = True
            scopes[run_id.int] = caller
            return
        else:
            scope = _start_task(caller, name, metadata)
        if scope is not None:
            scopes[run_id.int] = scope
            ambient.set(scope)

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        scope = scopes.pop(run_id.int, None)
        if scope is not None and isinstance(node := scope.data, Node):
            try:
                _read_quiet_endings(scope, node, outputs)
            finally:
                node.failed_call = None
                scope.end()

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        scope = scopes.pop(run_id.int, None)
        if scope is not None and isinstance(node := scope.data, Node):
            node.failed_call = None
            scope.end(error)


def _start_node(invocation: Invocation, name: str, metadata: dict[str, Any]) -> Scope | None:
    state = invocation.data
    if name == START or not isinstance(state, GraphState):
        return None
    if not state.has_run_a_node:
        state.on_first_node()
    namespace = metadata.get("langgraph_checkpoint_ns")
    step = visible_name(name)
    scope: Scope
    if step != name or name == state.entrypoint:
        scope = Scope(invocation, at=step or None)
    else:
        began = state.superstep_began(metadata.get("langgraph_step"))
        scope = Step(invocation, name, key=namespace, due_since=began)
        state.last_step = name
    scope.data = Node(name, namespace, state.graph)
    return scope


def _start_task(caller: Scope, name: str, metadata: dict[str, Any]) -> Scope | None:
    """A `@task` has no tag. It is the first runnable in a namespace, and bears the node's name."""
    if name != metadata.get("langgraph_node"):
        return None
    namespace = metadata.get("langgraph_checkpoint_ns")
    around = next((scope.data for scope in caller.lineage() if isinstance(scope.data, Node)), None)
    if around is None or around.namespace == namespace:
        return None
    step = Step(caller, name, key=namespace, due_since=caller.start)
    step.data = Node(name, namespace, around.graph)
    return step


def _read_quiet_endings(scope: Scope, node: Node, outputs: Any) -> None:
    if node.failed_call is not None and _was_swallowed(node.failed_call[1]):
        node.failed_call[0].swallowed()
    if scope.kind is None:
        if (cap := _middleware_cap(node.name, outputs)) is not None:
            scope.mark(Outcome.LIMITED, cap=cap)
    elif node.name == "agent" and [each.content for each in _messages(outputs)] == [_OUT_OF_STEPS]:
        scope.mark(Outcome.LIMITED, cap="recursion_limit")
    else:
        _record_unknown_tools(scope, node, outputs)


def _was_swallowed(error: BaseException) -> bool:
    """A traceback begins at the frame that caught the error: LangChain's, or the user's own."""
    traceback = error.__traceback__
    catcher = traceback.tb_frame.f_globals.get("__name__", "") if traceback else ""
    return bool(catcher.startswith("langchain.agents."))


def _middleware_cap(name: str, outputs: Any) -> str | None:
    if not isinstance(outputs, dict) or outputs.get("jump_to") != "end":
        return None
    # A subclass has a name of its own, so what it returns must tell too.
    if "ToolCallLimit" in name or "run_tool_call_count" in outputs:
        return "tool_call_limit"
    texts = [str(message.content) for message in _messages(outputs)]
    if "ModelCallLimit" in name or any(text.startswith("Model call limits") for text in texts):
        return "model_call_limit"
    return None


def _record_unknown_tools(scope: Scope, node: Node, outputs: Any) -> None:
    """A call of a tool that does not exist fires no callback; the tool node just answers it."""
    runnable = getattr(node.graph.nodes.get(node.name), "bound", None)
    if (tools := getattr(runnable, "tools_by_name", None)) is None:
        return
    for message in _messages(outputs):
        refused = getattr(message, "status", None) == "error" and message.name not in tools
        if refused and message.tool_call_id not in node.tool_call_ids:
            call = ToolCall(
                scope, message.name or "unknown", call_id=message.tool_call_id, checked=False
            )
            call.end(Failure("UnknownTool", str(message.content)))


def _messages(outputs: Any) -> Iterator[Any]:
    for output in outputs if isinstance(outputs, list) else [outputs]:
        messages = output.get("messages") if isinstance(output, dict) else output
        for message in messages if isinstance(messages, list) else [messages]:
            if hasattr(type(message), "pretty_repr"):
                yield message


handler = GraphHandler()

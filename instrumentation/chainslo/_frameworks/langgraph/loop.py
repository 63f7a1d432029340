"""Reads LangGraph's private loop, which knows what callbacks do not tell."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from chainslo._frameworks.langgraph.checkpoints import is_edit
from chainslo._frameworks.langgraph.names import visible_name
from chainslo._frameworks.supported import LANGGRAPH
from chainslo._tracker import FunctionCall, StepScope, current

MODULE = "langgraph.pregel._loop"
LOST = (
    "a stream that is left after its last result counts as cancelled, new input does not cancel "
    "a paused run, and a breakpoint is seen only in the `updates` stream mode"
)
SENDS, _ERROR, _INTERRUPT = "__pregel_tasks", "__error__", "__interrupt__"


class GraphProgress(NamedTuple):
    """How far a graph has got. With no loop to read, nothing is known."""

    due: list[str] | None = None
    """The nodes that are running or would run next."""
    error: BaseException | None = None
    """What a node raised, if the graph has yet to raise it."""
    is_at_breakpoint: bool | None = None
    is_out_of_steps: bool = False


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError):
        LANGGRAPH.report_missing(f"{MODULE}:PregelLoop", lost=LOST)


def unfinished_checkpoint(loop: Any) -> tuple[Any, Any] | None:
    """The metadata and config of the checkpoint that the loop has loaded, if work may be due."""
    with reading():
        updated = loop.checkpoint.get("updated_channels") or ()
        is_due = any(name == SENDS or name in loop.trigger_to_nodes for name in updated)
        if is_due or is_edit(loop.checkpoint_metadata):
            return dict(loop.checkpoint_metadata), loop.checkpoint_config
    return None


@functools.cache
def watch_caches() -> None:
    """This hook runs before every node, so it is added only once a graph has a cache."""

    @LANGGRAPH.after(
        f"{MODULE}:SyncPregelLoop.match_cached_writes",
        f"{MODULE}:AsyncPregelLoop.amatch_cached_writes",
        lost="a cached node looks like a skipped step",
    )
    def record(call: FunctionCall, tasks: Any) -> None:
        for task in tasks or ():
            if (scope := current()) is not None and visible_name(task.name) == task.name:
                StepScope(scope, task.name, due_since=scope.start, replayed=True).end()


def progress_of(loop: Any) -> GraphProgress:
    if loop is not None:
        with reading():
            tasks = list(getattr(loop, "tasks", {}).values())
            nodes = [task for task in tasks if task.name in loop.nodes]
            running = [task.name for task in nodes if not _is_finished(loop, task)]
            # A breakpoint after the last node leaves nothing to resume.
            is_stopped = loop.status in ("interrupt_before", "interrupt_after") and bool(tasks)
            due = running or list(_next_nodes(loop, tasks))
            error = next(_errors(loop, nodes), None)
            return GraphProgress(due, error, is_stopped, loop.status == "out_of_steps")
    return GraphProgress()


def _handles_errors(loop: Any, task: Any) -> bool:
    return bool(getattr(loop.nodes[task.name], "error_handler_node", None))


def _is_finished(loop: Any, task: Any) -> bool:
    channels = {channel for channel, _ in list(task.writes)}
    if _ERROR in channels:
        return _handles_errors(loop, task)
    return bool(channels - {_INTERRUPT, "__resume__"})


def _errors(loop: Any, tasks: list[Any]) -> Iterator[Exception]:
    for task in tasks:
        for channel, value in list(task.writes):
            if channel == _ERROR and isinstance(value, Exception):
                yield from () if _handles_errors(loop, task) else (value,)


def _next_nodes(loop: Any, tasks: list[Any]) -> Iterator[str]:
    """Those that the tasks' writes will trigger, then the deferred ones."""
    for task in tasks:
        for channel, value in list(task.writes):
            yield from [value.node] if channel == SENDS else loop.trigger_to_nodes.get(channel, ())
    running = {task.name for task in tasks}
    for name, nodes in loop.trigger_to_nodes.items():
        channel = loop.channels[name]
        if type(channel).__name__.endswith("AfterFinish") and channel.copy().finish():
            yield from (node for node in nodes if node not in running)

"""Every use of LangGraph's private names: its loop, which knows what callbacks do not tell."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from chainslo._frameworks.hooks import Hooks
from chainslo._frameworks.langgraph import identity
from chainslo._frameworks.langgraph.names import visible_name
from chainslo._guard import guard
from chainslo._tracker import Step, current

_MODULE = "langgraph.pregel._loop"
_SENDS, _ERROR, _INTERRUPT = "__pregel_tasks", "__error__", "__interrupt__"
_CHECKPOINTER = "__pregel_checkpointer"

_LOST_LOOP = (
    "a stream that is left after its last result counts as cancelled, new input does not cancel "
    "a paused run, and a breakpoint is seen only in the `updates` stream mode"
)
_LOST_CACHE = "a cached node looks like a skipped step"
_LOST_REPLACEMENT = "new input does not cancel a paused run"

_hooks = Hooks("langgraph")


def install(hooks: Hooks) -> None:
    hooks.wrap(f"{_MODULE}:PregelLoop._first", _wrap_first, lost=_LOST_LOOP)
    hooks.wrap(f"{_MODULE}:SyncPregelLoop.__enter__", _wrap_enter, lost=_LOST_REPLACEMENT)
    hooks.wrap(f"{_MODULE}:AsyncPregelLoop.__aenter__", _wrap_aenter, lost=_LOST_REPLACEMENT)
    hooks.wrap(f"{_MODULE}:SyncPregelLoop.match_cached_writes", _wrap_cache, lost=_LOST_CACHE)
    hooks.wrap(f"{_MODULE}:AsyncPregelLoop.amatch_cached_writes", _wrap_acache, lost=_LOST_CACHE)


def lent_checkpointer(configurable: dict[str, Any]) -> dict[str, Any]:
    """LangGraph's own server compiles graphs without a checkpointer, and passes one in."""
    lent = configurable.get(_CHECKPOINTER)
    return {} if lent is None else {_CHECKPOINTER: lent}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError):
        _hooks.broken(f"{_MODULE}:PregelLoop", lost=_LOST_LOOP)


class LoopView:
    """Answers for one graph call. Without a loop, or with a changed one, it knows nothing."""

    def __init__(self) -> None:
        self._loop: Any = None
        self.left_unfinished: Any = None
        """The metadata and config of the checkpoint that the call began at, if work was due."""

    def attach(self, loop: Any) -> None:
        """The loop has loaded its checkpoint, so looking at that costs no second read."""
        if self._loop is not None:
            return
        self._loop = loop
        with _reading():
            updated = loop.checkpoint.get("updated_channels") or ()
            if identity.is_edit(loop.checkpoint_metadata) or any(map(self._triggers, updated)):
                self.left_unfinished = (dict(loop.checkpoint_metadata), loop.checkpoint_config)

    def release(self) -> None:
        self._loop = self.left_unfinished = None

    def _triggers(self, channel: str) -> bool:
        return channel == _SENDS or channel in self._loop.trigger_to_nodes

    def is_at_breakpoint(self) -> bool | None:
        if self._loop is not None:
            with _reading():
                stopped = self._loop.status in ("interrupt_before", "interrupt_after")
                # A breakpoint after the last node leaves nothing to resume.
                return stopped and bool(self._loop.tasks)
        return None

    def is_out_of_steps(self) -> bool:
        if self._loop is not None:
            with _reading():
                return bool(self._loop.status == "out_of_steps")
        return False

    def error(self) -> BaseException | None:
        """What a node raised, if the graph has yet to raise it."""
        if self._loop is not None:
            with _reading():
                for task in list(self._loop.tasks.values()):
                    node = self._loop.nodes.get(task.name)
                    if node is not None and not getattr(node, "error_handler_node", None):
                        for channel, value in list(task.writes):
                            if channel == _ERROR and isinstance(value, Exception):
                                return value
        return None

    def due(self) -> list[str] | None:
        """The nodes that are running or would run next."""
        if self._loop is not None:
            with _reading():
                tasks = list(getattr(self._loop, "tasks", {}).values())
                nodes = [task for task in tasks if task.name in self._loop.nodes]
                unfinished = [task.name for task in nodes if not self._is_finished(task)]
                return unfinished or [*self._triggered_by(tasks), *self._deferred()]
        return None

    def _is_finished(self, task: Any) -> bool:
        channels = {channel for channel, _ in list(task.writes)}
        if _ERROR in channels:
            return bool(getattr(self._loop.nodes[task.name], "error_handler_node", None))
        return bool(channels - {_INTERRUPT, "__resume__"})

    def _triggered_by(self, tasks: list[Any]) -> Iterator[str]:
        for task in tasks:
            for channel, value in list(task.writes):
                if channel == _SENDS:
                    yield value.node
                else:
                    yield from self._loop.trigger_to_nodes.get(channel, ())

    def _deferred(self) -> Iterator[str]:
        running = {task.name for task in getattr(self._loop, "tasks", {}).values()}
        for name, nodes in self._loop.trigger_to_nodes.items():
            channel = self._loop.channels[name]
            if type(channel).__name__.endswith("AfterFinish") and channel.copy().finish():
                yield from (node for node in nodes if node not in running)


def _graph_call() -> Any:
    scope = current()
    data = None if scope is None else scope.data
    return data if isinstance(getattr(data, "loop", None), LoopView) else None


def _wrap_first(original: Callable[..., Any]) -> Callable[..., Any]:
    def first(loop: Any, *args: Any, **kwargs: Any) -> Any:
        with guard:
            if (call := _graph_call()) is not None:
                call.loop.attach(loop)
        return original(loop, *args, **kwargs)

    return first


def _wrap_enter(original: Callable[..., Any]) -> Callable[..., Any]:
    def enter(loop: Any) -> Any:
        entered = original(loop)
        with guard:
            if (call := _graph_call()) is not None:
                call.cancel_replaced_run()
        return entered

    return enter


def _wrap_aenter(original: Callable[..., Any]) -> Callable[..., Any]:
    async def enter(loop: Any) -> Any:
        entered = await original(loop)
        try:
            with guard:
                if (call := _graph_call()) is not None:
                    await call.acancel_replaced_run()
        except BaseException as error:  # cancelled while reading: `async with` will not exit
            await loop.__aexit__(type(error), error, error.__traceback__)
            raise
        return entered

    return enter


def _record_cached(tasks: Any) -> None:
    with guard:
        if (scope := current()) is not None:
            for task in tasks:
                if visible_name(task.name) == task.name:
                    Step(scope, task.name, due_since=scope.start, replayed=True).end()


def _wrap_cache(original: Callable[..., Any]) -> Callable[..., Any]:
    def match(*args: Any, **kwargs: Any) -> Any:
        if tasks := original(*args, **kwargs):
            _record_cached(tasks)
        return tasks

    return match


def _wrap_acache(original: Callable[..., Any]) -> Callable[..., Any]:
    async def match(*args: Any, **kwargs: Any) -> Any:
        if tasks := await original(*args, **kwargs):
            _record_cached(tasks)
        return tasks

    return match

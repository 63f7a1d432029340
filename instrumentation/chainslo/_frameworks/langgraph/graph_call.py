"""One call of a graph. Every way to run one goes through `Pregel.stream` or `Pregel.astream`."""

from typing import Any

from langchain_core.callbacks.base import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langsmith.utils import tracing_is_enabled

from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.saved_runs import SavedRun, with_run
from chainslo._frameworks.langchain import source
from chainslo._frameworks.langchain.calls import Invoker
from chainslo._frameworks.langgraph import answers, budgets, loop, names
from chainslo._frameworks.langgraph.checkpoints import Checkpoints, checkpoint_id, is_edit
from chainslo._frameworks.langgraph.routes import Routes
from chainslo._frameworks.supported import LANGGRAPH
from chainslo._guard import guard
from chainslo._judging.vocabulary import Ending, Outcome
from chainslo._tracker import FunctionCall, Invocation, Observer, Scope, current
from chainslo._tracker.wrappers import async_stream, run_now, sync_stream

# LangGraph's own server compiles graphs without a checkpointer, and passes one in under this key.
_CHECKPOINTER = "__pregel_checkpointer"
_LOST_CANCELLATION = "new input does not cancel a paused run"


@LANGGRAPH.observe("langgraph.pregel:Pregel.stream", kind=sync_stream, lost="sync runs go unseen")
@LANGGRAPH.observe(
    "langgraph.pregel:Pregel.astream", kind=async_stream, lost="async runs go unseen"
)
class GraphCall(Observer):
    scope: Invocation
    has_started = has_run_a_node = False
    last_step: str | None = None
    superstep: tuple[object, int] = (None, 0)
    """The number of the round of nodes that is running, and when it began."""
    last_scope: Scope | None = None
    dropped_at: str | None = None
    """The step whose model asked for tools, if none has run since."""
    routes: Routes | None = None
    _loop: Any = None
    _langfuse: Any = None
    _began_at: tuple[Any, Any] | None = None
    _checkpoints: Checkpoints | None = None
    _may_run_nothing = _saw_interrupt = False

    def __init__(self, call: FunctionCall) -> None:
        self.graph = graph = call.instance
        self.entrypoint = names.entrypoint_of(graph)
        self._config = config = dict(call.argument(1, "config") or {})
        layers = [var_child_runnable_config.get() or {}, graph.config or {}, config]
        self._streamed = answers.StreamedAnswer()
        self._options: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        for layer in layers:
            metadata |= layer.get("metadata") or {}
            self._options |= {**(layer.get("configurable") or {}), **layer}
        _add_handler(config, layers)
        if getattr(graph, "cache", None) is not None or "__pregel_cache" in self._options:
            loop.watch_caches()
        given = call.argument(0, "input")
        self._is_resume = given is None or type(given).__name__ == "Command"

        thread_id, caller = self._options.get("thread_id"), current()
        name = names.chain_name(graph, config)
        invocation = Invocation(
            LANGGRAPH.name,
            name,
            entry_point=names.entry_node(graph, is_run=name is None and caller is None),
            conversation_id=None if thread_id is None else str(thread_id),
            is_agent=names.is_agent(graph),
            inline=caller is not None and isinstance(caller.as_parent.observer, Invoker),
            identity_pending=self._is_resume,
            hard_stop=True,
            later_calls_recover=True,
            metadata=metadata,
        )
        super().__init__(invocation)
        # LangGraph's own server names the graph and its run here.
        if "graph_id" in metadata and (
            served := metadata.get("run_id") or self._options.get("run_id")
        ):
            invocation.attempt.other_ids.setdefault("langgraph", str(served))
        if invocation.attempt.meter is not None:
            budgets.watch_checkpoints()
        call.set_argument(1, "config", config)

    async def on_start(self, *, is_async: bool) -> None:
        options, invocation = self._options, self.scope
        thread = {k: options[k] for k in ("thread_id", _CHECKPOINTER) if options.get(k) is not None}
        is_saved = "thread_id" in thread and (self.graph.checkpointer or _CHECKPOINTER in thread)
        if not (is_saved and invocation.is_outermost):
            invocation.identify()
            return
        self._checkpoints = Checkpoints(self.graph, {"configurable": thread}, is_async)
        if self._is_resume:
            start = options.get("checkpoint_id")
            # A config that addresses a subgraph's checkpoint has the outer graph's in its map.
            if options.get("checkpoint_ns"):
                start = (options.get("checkpoint_map") or {}).get("")
            saved, is_rewound = await self._checkpoints.unfinished_run(start=start)
            if saved is not None and not is_rewound:
                invocation.adopt(*saved)
            else:
                self._may_run_nothing = True
                self._cancel(saved)
        self._config["metadata"] = with_run(self._config.get("metadata"), invocation)

    def attach(self, its_loop: Any) -> None:
        """The loop has loaded its checkpoint, so looking at that costs no second read."""
        if self._loop is None:
            self._loop, self._began_at = its_loop, loop.unfinished_checkpoint(its_loop)
            if self.scope.is_outermost:
                self.routes = Routes(self.graph, its_loop)
                budgets.recall(self.scope, its_loop)

    def note_start(self, run_id: object) -> None:
        """Other tools' callback handlers know the run by ids of their own."""
        self.has_started, ids = True, self.scope.attempt.other_ids
        given = self._options.get("callbacks")
        handlers = getattr(given, "handlers", given) or ()
        if tracing_is_enabled() or any(
            type(each).__name__ == "LangChainTracer" for each in handlers
        ):
            ids.setdefault("langsmith", str(run_id))
        self._langfuse = next((each for each in handlers if class_names(each, "langfuse")), None)

    def note_first_node(self) -> None:
        self.has_run_a_node = True
        self.scope.identify()
        if trace_id := field(self._langfuse, "last_trace_id"):
            self.scope.attempt.other_ids.setdefault("langfuse", str(trace_id))

    async def cancel_replaced_run(self) -> None:
        began_at, self._began_at = self._began_at, None
        if began_at is not None and self._checkpoints is not None and not self._is_resume:
            saved = SavedRun.read(began_at[0])
            if is_edit(began_at[0]):
                edit = {"configurable": {"checkpoint_id": checkpoint_id(began_at[1])}}
                saved, _ = await self._checkpoints.unfinished_run(before=edit)
            self._cancel(saved)

    def _cancel(self, saved: SavedRun | None) -> None:
        # The server cancels only a run that is waiting: one that failed here stays failed.
        if saved is not None:
            self.scope.cancel_paused_run(saved.trace_id, saved.chain)

    def on_item(self, item: Any) -> None:
        chunk = item[-1] if type(item) is tuple and item else item
        self._saw_interrupt |= type(chunk) is dict and "__interrupt__" in chunk
        self._streamed.read(item)

    def on_return(self, result: Any) -> None:
        self._end(None)

    def on_error(self, error: BaseException) -> None:
        self._end(error)

    def on_leave(self) -> None:
        self._end(None, was_left=True)

    def _end(self, error: BaseException | None, *, was_left: bool = False) -> None:
        try:
            self._conclude(loop.progress_of(self._loop), error, was_left)
        finally:
            self._loop = self.routes = self.last_scope = None

    def _conclude(
        self, progress: loop.GraphProgress, error: BaseException | None, was_left: bool
    ) -> None:
        invocation = self.scope
        error = progress.error if was_left else error
        # The tasks of an `@entrypoint` are steps beside it, not inside it.
        nodes = () if self.entrypoint else progress.due or ()
        due = next(filter(None, map(names.visible_name, nodes)), None)
        ran_nothing = self._may_run_nothing and not self.has_run_a_node and not due
        if was_left and self.last_scope is not None and self._has_streamed_its_answer(progress):
            self.last_scope.end()
            invocation.end()
        elif was_left and self._has_work_left(progress):
            cap = "recursion_limit" if progress.is_out_of_steps else None
            invocation.end(outcome=Outcome.CANCELLED, cap=cap, at=due)
        elif ran_nothing and (error is None or type(error).__name__ == "UnknownInterruptError"):
            invocation.discard()
        elif error is not None:
            timed_out = type(error) is TimeoutError and error is not progress.error
            cap = "step_timeout" if timed_out and self.graph.step_timeout else None
            # A node's time-out names the late node itself, and that may be a task.
            at = None if hasattr(error, "node") else due or self.last_step
            invocation.end(error, cap=cap, at=at)
        elif self._is_paused(progress):
            invocation.end(outcome=Outcome.WAITING, at=due)
        else:
            if self.routes is not None and not self._saw_interrupt:
                with guard, loop.reading():
                    self._read_ending(self.routes, was_left)
            invocation.end(at=due)

    def _read_ending(self, routes: Routes, was_left: bool) -> None:
        if (step := routes.dead_end(is_resume=self._is_resume or was_left)) is not None:
            self.scope.end_quietly(Ending.DEAD_END, at=step or None)
        elif self.dropped_at is not None and routes.is_on_its_last_steps():
            self.scope.end_quietly(Ending.LAST_STEP, at=self.dropped_at)
        elif not was_left:  # or there is no output yet
            answers.hand_back(self.scope, self.graph, self._loop.output)

    def _has_streamed_its_answer(self, progress: loop.GraphProgress) -> bool:
        node = self._streamed.node
        if node is None or self.routes is None or progress.error is not None:
            return False
        return progress.due == [node] and self.routes.may_end_after(node)

    def is_finished(self) -> bool:
        is_interrupted = self._saw_interrupt and not self.scope.open_step()
        return is_interrupted or not self._has_work_left(loop.progress_of(self._loop))

    def _is_paused(self, progress: loop.GraphProgress) -> bool:
        at_breakpoint = progress.is_at_breakpoint
        return self._saw_interrupt if at_breakpoint is None else at_breakpoint

    def _has_work_left(self, progress: loop.GraphProgress) -> bool:
        has_stopped = progress.error is not None or self._is_paused(progress)
        return not has_stopped and (progress.due != [] or bool(self.scope.open_step()))


def _running() -> GraphCall | None:
    observer = getattr(current(), "observer", None)
    return observer if isinstance(observer, GraphCall) else None


@LANGGRAPH.before(f"{loop.MODULE}:PregelLoop._first", lost=loop.LOST)
def _attach(call: FunctionCall) -> None:
    if graph_call := _running():
        graph_call.attach(call.instance)


@LANGGRAPH.after(f"{loop.MODULE}:SyncPregelLoop.__enter__", lost=_LOST_CANCELLATION)
def _entered(call: FunctionCall, result: Any) -> None:
    if graph_call := _running():
        run_now(graph_call.cancel_replaced_run())


@LANGGRAPH.replace(f"{loop.MODULE}:AsyncPregelLoop.__aenter__", lost=_LOST_CANCELLATION)
async def _aenter(enter: Any, its_loop: Any, args: Any, kwargs: Any) -> Any:
    entered = await enter(*args, **kwargs)
    try:
        with guard:
            if graph_call := _running():
                await graph_call.cancel_replaced_run()
    except BaseException as error:  # cancelled while reading: `async with` will not exit
        await its_loop.__aexit__(type(error), error, error.__traceback__)
        raise
    return entered


def _add_handler(config: dict[str, Any], layers: list[Any]) -> None:
    """Add ours where LangChain will not: to a callback manager that was made outside the run."""
    given = [layer["callbacks"] for layer in layers if layer.get("callbacks")]
    managers = [each for each in given if isinstance(each, BaseCallbackManager)]
    if not managers and source.is_registered:
        return
    if any(source.handler in manager.inheritable_handlers for manager in managers):
        return
    own = config.get("callbacks")
    if isinstance(own, list) or not managers:
        config["callbacks"] = [*(own or ()), source.handler]
    else:
        config["callbacks"] = managers[-1].copy()
        config["callbacks"].add_handler(source.handler, inherit=True)

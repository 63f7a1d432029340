"""One call of a graph: which run it is, and how it ended."""

from typing import Any

from langchain_core.callbacks.base import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config

from chainslo._frameworks.langchain import offer
from chainslo._frameworks.langgraph import identity, names, nodes
from chainslo._frameworks.langgraph.loop import LoopView, lent_checkpointer
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Invocation, Stream, current


class GraphCall(Stream, nodes.GraphState):
    def __init__(self, graph: Any, input: Any, config: Any) -> None:
        self.graph, self.entrypoint = graph, names.entrypoint_of(graph)
        self.loop = LoopView()
        self.config: dict[str, Any] = dict(config or {})
        layers = [var_child_runnable_config.get() or {}, graph.config or {}, self.config]
        self._configurable = {
            key: value
            for layer in layers
            for key, value in {**(layer.get("configurable") or {}), **layer}.items()
        }
        _add_handler(self.config, layers)
        self._is_resume = input is None or type(input).__name__ == "Command"
        self._may_run_nothing = False
        self._saw_interrupt = False

        thread_id, caller = self._configurable.get("thread_id"), current()
        name = names.chain_name(graph, self.config)
        self.invocation = Invocation(
            "langgraph",
            name,
            entry_point=names.entry_node(graph) if name is None and caller is None else "",
            conversation_id=None if thread_id is None else str(thread_id),
            is_agent=names.is_agent(graph),
            inline=caller is not None and isinstance(caller.data, nodes.Node),
            identity_pending=self._is_resume,
            hard_stop=True,
            later_calls_recover=True,
        )
        self.invocation.data = self
        super().__init__(self.invocation)
        lent = lent_checkpointer(self._configurable)
        self._thread: dict[str, Any] | None = None
        if (
            self.invocation.speaks_for_run
            and thread_id is not None
            and (graph.checkpointer or lent)
        ):
            self._thread = {"configurable": {"thread_id": thread_id, **lent}}

    def identify(self) -> None:
        saved = None
        if self._thread is not None and self._is_resume:
            saved = identity.run(self._resumed_run(), self.graph, self._thread)
        self._take_identity(saved)

    async def aidentify(self) -> None:
        saved = None
        if self._thread is not None and self._is_resume:
            saved = await identity.arun(self._resumed_run(), self.graph, self._thread)
        self._take_identity(saved)

    def _resumed_run(self) -> identity.Search:
        # A config that addresses a subgraph's checkpoint has the outer graph's in its map.
        if self._configurable.get("checkpoint_ns"):
            return identity.resumed_run((self._configurable.get("checkpoint_map") or {}).get(""))
        return identity.resumed_run(self._configurable.get("checkpoint_id"))

    def _take_identity(self, saved: identity.SavedRun | None) -> None:
        invocation = self.invocation
        if saved is not None and saved.is_unfinished and not saved.is_rewound:
            invocation.adopt(saved.trace_id, saved.chain)
        elif self._is_resume and self._thread is not None:
            self._may_run_nothing = True
            self._cancel(saved)
        else:
            invocation.identify()
        if self._thread is not None:
            self.config["metadata"] = {
                **(self.config.get("metadata") or {}),
                identity.RUN_KEY: invocation.trace_id(),
                identity.CHAIN_KEY: invocation.attempt.chain,
            }

    def cancel_replaced_run(self) -> None:
        if (search := self._replaced_run()) is not None and self._thread is not None:
            self._cancel(identity.run(search, self.graph, self._thread))

    async def acancel_replaced_run(self) -> None:
        if (search := self._replaced_run()) is not None and self._thread is not None:
            self._cancel(await identity.arun(search, self.graph, self._thread))

    def _replaced_run(self) -> identity.Search | None:
        if self._is_resume or self.loop.left_unfinished is None:
            return None
        return identity.run_behind(*self.loop.left_unfinished)

    def _cancel(self, saved: identity.SavedRun | None) -> None:
        # The server cancels only a run that is waiting: one that failed here stays failed.
        if saved is not None and saved.is_unfinished:
            self.invocation.cancel_paused_run(saved.trace_id, saved.chain)

    def on_first_node(self) -> None:
        super().on_first_node()
        self.invocation.identify()

    def on_item(self, item: Any) -> None:
        # Only the fallback for a loop that cannot be read.
        chunk = item[-1] if type(item) is tuple and item else item
        if type(chunk) is dict and "__interrupt__" in chunk:
            self._saw_interrupt = True

    def on_end(self, error: BaseException | None) -> None:
        try:
            self._end_invocation(error)
        finally:
            self.loop.release()

    def _end_invocation(self, error: BaseException | None) -> None:
        invocation, due = self.invocation, self._due_step()
        at_breakpoint = self.loop.is_at_breakpoint()
        ran_nothing = self._may_run_nothing and not self.has_run_a_node and not due
        if ran_nothing and (error is None or type(error).__name__ == "UnknownInterruptError"):
            invocation.discard()
        elif error is not None:
            timed_out = type(error) is TimeoutError and error is not self.loop.error()
            cap = "step_timeout" if timed_out and self.graph.step_timeout else None
            # A node's time-out names the late node itself, and that may be a task.
            at = None if hasattr(error, "node") else due or self.last_step
            invocation.end(error, cap=cap, at=at)
        elif at_breakpoint or (at_breakpoint is None and self._saw_interrupt):
            invocation.end(outcome=Outcome.WAITING, at=due)
        else:
            invocation.end()

    def on_leave(self) -> None:
        error, due = self.loop.error(), self.loop.due()
        at_breakpoint = self.loop.is_at_breakpoint()
        paused = at_breakpoint or (at_breakpoint is None and self._saw_interrupt)
        if error is not None or paused or (due == [] and not self.invocation.open_step()):
            self.on_end(error)
            return
        if self.loop.is_out_of_steps():
            self.invocation.end(cap="recursion_limit", at=self._due_step())
        else:
            self.invocation.end(outcome=Outcome.CANCELLED, at=self._due_step())
        self.loop.release()

    def _due_step(self) -> str | None:
        if self.entrypoint is not None:  # its tasks are steps beside it, not inside it
            return None
        return next(filter(None, map(names.visible_name, self.loop.due() or ())), None)


def _add_handler(config: dict[str, Any], layers: list[Any]) -> None:
    """Add ours where LangChain will not: to a callback manager that was made outside the run."""
    given = [layer["callbacks"] for layer in layers if layer.get("callbacks")]
    managers = [each for each in given if isinstance(each, BaseCallbackManager)]
    if not managers and offer.is_registered:
        return
    if any(nodes.handler in manager.inheritable_handlers for manager in managers):
        return
    own = config.get("callbacks")
    if isinstance(own, list) or not managers:
        config["callbacks"] = [*(own or ()), nodes.handler]
    else:
        config["callbacks"] = managers[-1].copy()
        config["callbacks"].add_handler(nodes.handler, inherit=True)

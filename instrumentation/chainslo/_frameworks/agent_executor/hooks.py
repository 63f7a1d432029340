"""An executor's run. The `langchain` adapter records the calls inside it."""

import sys
import time
from typing import Any

from chainslo._frameworks.kit.adapter import Adapter
from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.tools import UNKNOWN_TOOL
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, FunctionCall, ToolCall, current
from chainslo._tracker.answers import named_answer

FRAMEWORK = "langchain"


class _ExecutorCall(AgentObserver):
    cap: str | None = None
    _output: object = None

    def __init__(self, executor: Any, name: object, metadata: Any) -> None:
        metadata = {**(executor.metadata or {}), **(metadata or {})}
        thread = field(metadata, "session_id", "thread_id")
        super().__init__(
            FRAMEWORK,
            executor,
            name or executor.name,
            metadata=metadata,
            conversation_id=thread and str(thread),
        )
        self._began = time.monotonic()

    def on_item(self, item: Any) -> None:
        if not item.keys() & {"actions", "steps", "intermediate_step"}:
            self._output = item

    def on_return(self, result: Any) -> None:
        self.scope.cancel_children()  # LangChain says nothing of a tool that was cancelled.
        self.scope.hand_back(named_answer(result or self._output))
        self.scope.end()

    def on_error(self, error: BaseException) -> None:
        self.scope.cancel_children()
        self.scope.end(error)

    def on_leave(self) -> None:
        if self.is_finished():
            self.on_return(None)
        super().on_leave()

    def is_finished(self) -> bool:
        return self._output is not None

    def stop(self) -> None:
        """Under asyncio, it takes any `TimeoutError` for its own time limit."""
        limit, error = self.agent.max_execution_time, sys.exception()
        is_late = limit is not None and time.monotonic() - self._began >= limit
        if self.cap or is_late or error is None:
            self.scope.mark(Outcome.LIMITED, cap=self.cap or "max_execution_time")
        else:
            self.scope.mark(Outcome.FAILED, error=error, tool=self.scope.tool_that_raised(error))


def _invoke(call: FunctionCall) -> _ExecutorCall:
    config = call.argument(1, "config")
    metadata = {**(field(config, "configurable") or {}), **(field(config, "metadata") or {})}
    return _ExecutorCall(call.instance, field(config, "run_name"), metadata)


def _iterate(call: FunctionCall) -> _ExecutorCall:
    steps = call.instance
    return _ExecutorCall(steps.agent_executor, field(steps, "run_name"), field(steps, "metadata"))


def _note_cap(call: FunctionCall, goes_on: bool) -> None:
    if not goes_on and (run := _ExecutorCall.nearest()):
        most = call.instance.max_iterations
        is_spent = most is not None and call.argument(0, "iterations") >= most
        run.cap = "max_iterations" if is_spent else "max_execution_time"


def _note_stop(call: FunctionCall) -> None:
    if run := _ExecutorCall.nearest():
        run.stop()


def _note_stand_in(call: FunctionCall) -> None:
    """An unknown tool, and a reply that cannot be parsed, each run as a tool that succeeds."""
    if isinstance(tool := current(), ToolCall):
        is_unknown = call.instance.name == "invalid_tool"
        if is_unknown:
            tool.rename(str(call.argument(0, "requested_tool_name")))
        tool.mark(
            Outcome.FAILED, error=UNKNOWN_TOOL if is_unknown else Failure("OutputParserException")
        )


def hook_executor(adapter: Adapter, agents: str) -> None:
    executor, steps = f"{agents}.agent:AgentExecutor", f"{agents}.agent_iterator"
    lost = "an AgentExecutor is not recorded"
    adapter.observe(f"{executor}.invoke", f"{executor}.ainvoke", lost=lost)(_invoke)
    for name in ("__iter__", "__aiter__"):
        adapter.observe(f"{steps}:AgentExecutorIterator.{name}", lost=lost)(_iterate)

    lost = "an AgentExecutor that hits a cap counts as completed"
    adapter.after(f"{executor}._should_continue", lost=lost)(_note_cap)
    for base in ("BaseSingleActionAgent", "BaseMultiActionAgent"):
        name = f"{agents}.agent:{base}.return_stopped_response"
        for in_subclasses in (False, True):
            adapter.before(name, in_subclasses=in_subclasses, lost=lost)(_note_stop)

    for tool in (f"{agents}.agent:ExceptionTool", f"{agents}.tools:InvalidTool"):
        adapter.before(f"{tool}._run", f"{tool}._arun", lost=None)(_note_stand_in)

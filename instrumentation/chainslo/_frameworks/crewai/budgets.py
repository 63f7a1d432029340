"""Gets a budget's error through CrewAI's retries, and leaves CrewAI fit for the next run."""

from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall, Scope, Visitor, ambient

_HookAborted: Any = CREWAI.find(
    "crewai.hooks.dispatch:HookAborted", lost="agents retry in vain once a budget is spent"
)

if _HookAborted is not None:
    # CrewAI neither retries this nor feeds it to the model. A BaseException would get through too,
    # but hangs a crew that waits for an async task.
    class _BudgetAbort(BudgetExceeded, _HookAborted):  # type: ignore[misc]
        def __init__(self, error: BudgetExceeded) -> None:
            self.args = error.args
            self.__dict__.update(vars(error), reason=str(error), source="chainslo")

        def __reduce__(self) -> tuple[type, tuple[object, ...]]:
            return BudgetExceeded, self.args

    _BudgetAbort.__name__ = _BudgetAbort.__qualname__ = "BudgetExceeded"
    _BudgetAbort.__module__ = "chainslo"
    CREWAI.refusal = _BudgetAbort


class _EventCloser(Visitor):
    """An aborted agent never closes its start event, and at 100 open ones CrewAI runs no more."""

    def __init__(self, scope: Scope, open_events: Any) -> None:
        super().__init__(scope)
        self._open_events, self._before = open_events, open_events.get(())

    def on_error(self, error: BaseException) -> None:
        if isinstance(error, BudgetExceeded):
            self._open_events.set(self._before)


@CREWAI.observe("crewai:Agent.execute_task", "crewai:Agent.aexecute_task", lost=None)
def _close_events(call: FunctionCall) -> _EventCloser | None:
    name, scope = "crewai.events.event_context:_event_id_stack", ambient.get()
    open_events = CREWAI.find(name, lost="a budget's stop leaves a CrewAI event open")
    return _EventCloser(scope, open_events) if scope and open_events else None

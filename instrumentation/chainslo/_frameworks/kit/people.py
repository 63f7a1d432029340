"""A call that blocks until a person answers."""

from contextlib import ExitStack
from typing import Any

from chainslo._tracker import FunctionCall, Invocation, Scope, Visitor, current


class _Wait(Visitor):
    def __init__(self, scope: Scope, root: Invocation) -> None:
        super().__init__(scope)
        self._wait = ExitStack()
        self._wait.enter_context(root.waiting(scope.blame))

    def on_return(self, result: Any) -> None:
        self._wait.close()

    def on_error(self, error: BaseException) -> None:
        self._wait.close()


def wait_for_person(call: FunctionCall) -> Visitor | None:
    """A hook for `observe()`: the run is `waiting` during the call, and so is not seen to stall."""
    if (scope := current()) is None:
        return None
    *_, root = scope.lineage()
    return _Wait(scope, root) if isinstance(root, Invocation) else None

"""One run across several services."""

from typing import Any

from chainslo._blocks import Block, FunctionCall
from chainslo._guard import guard
from chainslo._tracker import Scope, current
from chainslo._tracker.joining import HEADER, RemoteCaller, header_of


def headers() -> dict[str, str]:
    """Return what to pass to another service, for its `joining()`. Outside a run it is empty."""
    with guard:
        if (scope := current()) is not None:
            return {HEADER: header_of(scope)}
    return {}


class _Joining(Block[None]):
    def __init__(self, given: Any) -> None:
        super().__init__()
        self._given = given

    def _open(self, call: FunctionCall | None) -> Scope | None:
        return RemoteCaller.of(self._given)

    def _handle(self, scope: Scope | None) -> None:
        return None


def joining(headers: Any) -> Block[None]:
    """A `with` block whose chains are steps of the caller's run.

    Args:
        headers: A request's headers, or any mapping that holds what `headers()` gave. Without
            that, or if it is malformed, chains in the block start ordinary runs.
    """
    return _Joining(headers)

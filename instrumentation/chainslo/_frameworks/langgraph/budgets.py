"""Keeps what a budget has used in the thread's checkpoints, for a resume in any process."""

import functools
from typing import Any
from uuid import uuid4

from chainslo._frameworks.langgraph.loop import MODULE, reading
from chainslo._frameworks.supported import LANGGRAPH
from chainslo._tracker import FunctionCall, Invocation, current
from chainslo._tracker.spending import SAVED_AS

_LOST = "a budget starts afresh when another process resumes the run"


def recall(invocation: Invocation, loop: Any) -> None:
    if invocation.attempt.meter is not None:
        with reading():
            written = [text for _, name, text in loop.checkpoint_pending_writes if name == SAVED_AS]
            invocation.attempt.recall_spending(loop.checkpoint_metadata.get(SAVED_AS), *written)


def _to_save(loop: Any) -> str | None:
    scope = current()
    is_saved = loop.checkpointer is not None and not loop.is_nested
    return scope.attempt.spending_to_save() if scope is not None and is_saved else None


@functools.cache
def watch_checkpoints() -> None:
    """The first hook runs after every node, so they are added only once a run has a budget."""

    @LANGGRAPH.before(f"{MODULE}:PregelLoop._put_checkpoint", lost=_LOST)
    def add_to_metadata(call: FunctionCall) -> None:
        if text := _to_save(call.instance):
            call.argument(0, "metadata")[SAVED_AS] = text

    @LANGGRAPH.before(
        f"{MODULE}:SyncPregelLoop.__exit__", f"{MODULE}:AsyncPregelLoop.__aexit__", lost=_LOST
    )
    def write_at_a_stop(call: FunctionCall) -> None:
        """A paused or failed node makes no checkpoint. LangGraph skips an unknown task's write."""
        if call.argument(0, "exc_type") is not None and (text := _to_save(call.instance)):
            call.instance.put_writes(str(uuid4()), [(SAVED_AS, text)])

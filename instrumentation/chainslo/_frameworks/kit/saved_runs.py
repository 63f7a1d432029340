"""Carries a run's identity through a framework's saved state, so that any process can resume it.

A framework that keeps an id of its own across a pause needs nothing saved: that id is the run's
*key*. Any other gets the run's id in a dict that it saves. Stored checkpoints hold these names and
values, so they must never change.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from chainslo._tracker import Invocation
from chainslo._tracker.spending import SAVED_AS

# Never `run_id`: when that matches its checkpoint's, LangGraph resumes and drops the new input.
_RUN = "chainslo_run"
_CHAIN = "chainslo_chain"
_ATTEMPT = "chainslo_attempt"

STATE_KEY = "chainslo"
"""Under which a framework's dict holds `state_to_save()`."""

Metadata = Mapping[str, Any] | None


class SavedRun(NamedTuple):
    trace_id: str
    chain: str | None = None
    attempt: str | None = None

    @classmethod
    def read(cls, metadata: Metadata) -> Self | None:
        trace_id, rest = saved_key(metadata) or "", map((metadata or {}).get, (_CHAIN, _ATTEMPT))
        is_id = re.fullmatch("[0-9a-f]{32}", trace_id)
        return (
            cls(trace_id, *(each if isinstance(each, str) else None for each in rest))
            if is_id
            else None
        )


def with_run(metadata: Metadata, invocation: Invocation) -> dict[str, Any]:
    """A copy of `metadata` from which `SavedRun.read()` gets this run back."""
    attempt = invocation.attempt
    return {
        **with_key(metadata, invocation.trace_id()),
        _CHAIN: attempt.chain,
        _ATTEMPT: f"{attempt.span_id:016x}",
    }


def state_to_save(invocation: Invocation) -> dict[str, Any]:
    """All that `resume()` needs: the run, and what its budget has used. It is plain JSON."""
    state = with_run(None, invocation)
    if spent := invocation.attempt.spending_to_save():
        state[SAVED_AS] = spent
    return state


def resume(invocation: Invocation, state: object) -> None:
    """Continue the run that `state` is of. Anything else leaves this a new run."""
    if isinstance(state, Mapping) and (saved := SavedRun.read(state)):
        invocation.adopt(*saved)
        invocation.attempt.recall_spending(state.get(SAVED_AS))
    else:
        invocation.identify()


def replace_paused(invocation: Invocation, state: object) -> None:
    """New input has come in place of the answer that the run of `state` waits for."""
    if isinstance(state, Mapping) and (saved := SavedRun.read(state)):
        invocation.cancel_paused_run(saved.trace_id, saved.chain)


def with_key(metadata: Metadata, key: str) -> dict[str, Any]:
    """A copy of `metadata` that holds a key, for where the framework would lose it."""
    return {**(metadata or {}), _RUN: key}


def saved_key(metadata: Metadata) -> str | None:
    key = (metadata or {}).get(_RUN)
    return key if isinstance(key, str) else None

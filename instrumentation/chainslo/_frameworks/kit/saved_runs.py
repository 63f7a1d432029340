"""Carries a run's identity through a framework's saved state, so that any process can resume it.

A framework that keeps an id of its own across a pause needs nothing saved: that id is the run's
*key*. Any other gets the run's id in a dict that it saves. Stored checkpoints hold these names and
values, so they must never change.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from chainslo._tracker import Invocation

# Never `run_id`: when that matches its checkpoint's, LangGraph resumes and drops the new input.
_RUN = "chainslo_run"
_CHAIN = "chainslo_chain"

Metadata = Mapping[str, Any] | None


class SavedRun(NamedTuple):
    trace_id: str
    chain: str | None = None

    @classmethod
    def read(cls, metadata: Metadata) -> Self | None:
        trace_id, chain = saved_key(metadata) or "", (metadata or {}).get(_CHAIN)
        is_id = re.fullmatch("[0-9a-f]{32}", trace_id)
        return cls(trace_id, chain if isinstance(chain, str) else None) if is_id else None


def with_run(metadata: Metadata, invocation: Invocation) -> dict[str, Any]:
    """A copy of `metadata` from which `SavedRun.read()` gets this run back."""
    return {**with_key(metadata, invocation.trace_id()), _CHAIN: invocation.attempt.chain}


def with_key(metadata: Metadata, key: str) -> dict[str, Any]:
    """A copy of `metadata` that holds a key, for where the framework would lose it."""
    return {**(metadata or {}), _RUN: key}


def saved_key(metadata: Metadata) -> str | None:
    key = (metadata or {}).get(_RUN)
    return key if isinstance(key, str) else None

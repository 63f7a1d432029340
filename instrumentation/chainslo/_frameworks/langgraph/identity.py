"""Finds the run that a thread's checkpoints belong to, through LangGraph's public API.

A search yields what it wants read and is sent the snapshot, so sync and async graphs share it.
"""

import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

from chainslo._guard import logger

# Never `run_id`: when that matches the checkpoint's, LangGraph resumes and drops the new input.
RUN_KEY = "chainslo_run"
CHAIN_KEY = "chainslo_chain"

_MAX_EDITS = 100


@dataclass(frozen=True)
class SavedRun:
    trace_id: str
    chain: str | None
    is_unfinished: bool = True
    is_rewound: bool = False
    """The call starts from an earlier checkpoint than the run's last: time travel."""


@dataclass(frozen=True)
class _Read:
    """The thread's latest checkpoint, or the one written just `before` another."""

    before: Any = None


Search = Generator[_Read, Any, SavedRun | None]


def saved_in(metadata: Mapping[str, Any] | None) -> tuple[str, str | None] | None:
    trace_id, chain = (metadata or {}).get(RUN_KEY), (metadata or {}).get(CHAIN_KEY)
    if isinstance(trace_id, str) and re.fullmatch("[0-9a-f]{32}", trace_id):
        return trace_id, chain if isinstance(chain, str) else None
    return None


def is_edit(metadata: Mapping[str, Any] | None) -> bool:
    """`update_state` wrote the checkpoint, so it holds no run's id."""
    return (metadata or {}).get("source") in ("update", "fork") and saved_in(metadata) is None


def resumed_run(checkpoint_id: str | None) -> Search:
    latest = yield _Read()
    rewound = checkpoint_id is not None and checkpoint_id != _id(latest.config)
    return (yield from _behind_edits(latest, rewound))


def run_behind(metadata: Mapping[str, Any], config: Any) -> Search:
    """The run that left work undone at a checkpoint. It reads nothing unless that is an edit."""
    if is_edit(metadata):
        edit = {"configurable": {"checkpoint_id": _id(config)}}
        return (yield from _behind_edits((yield _Read(edit)), rewound=False))
    saved = saved_in(metadata)
    return None if saved is None else SavedRun(*saved)


def _behind_edits(snapshot: Any, rewound: bool) -> Search:
    # An edit may stand in for the last step; the run then still lacks an attempt that ends it.
    for _ in range(_MAX_EDITS):
        if snapshot is None:
            break
        if (saved := saved_in(snapshot.metadata)) is not None:
            return SavedRun(*saved, is_unfinished=bool(snapshot.tasks), is_rewound=rewound)
        if not is_edit(snapshot.metadata):
            break
        parent = _id(snapshot.parent_config)
        snapshot = yield _Read(snapshot.config)
        rewound = rewound or (snapshot is not None and _id(snapshot.config) != parent)
    return None


def _id(config: Any) -> Any:
    return (config or {}).get("configurable", {}).get("checkpoint_id")


def run(search: Search, graph: Any, thread: dict[str, Any]) -> SavedRun | None:
    try:
        read = next(search)
        while True:
            if read.before is None:
                snapshot = graph.get_state(thread)
            else:
                history = list(graph.get_state_history(thread, before=read.before, limit=1))
                snapshot = history[0] if history else None
            read = search.send(snapshot)
    except StopIteration as stop:
        found: SavedRun | None = stop.value
        return found
    except Exception:
        return _unreadable()


async def arun(search: Search, graph: Any, thread: dict[str, Any]) -> SavedRun | None:
    try:
        read = next(search)
        while True:
            if read.before is None:
                snapshot = await graph.aget_state(thread)
            else:
                pages = graph.aget_state_history(thread, before=read.before, limit=1)
                history = [snapshot async for snapshot in pages]
                snapshot = history[0] if history else None
            read = search.send(snapshot)
    except StopIteration as stop:
        found: SavedRun | None = stop.value
        return found
    except Exception:
        return _unreadable()


def _unreadable() -> SavedRun | None:
    # The graph is about to read the same checkpoint, and will tell its caller what is wrong.
    logger.debug("chainslo: cannot read the thread's checkpoint", exc_info=True)
    return None

"""Finds the run that a thread's checkpoints belong to, through LangGraph's public API."""

from dataclasses import dataclass
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.saved_runs import SavedRun
from chainslo._guard import logger

_MAX_EDITS = 100


def is_edit(metadata: Any) -> bool:
    """`update_state` wrote the checkpoint, so it holds no run's id."""
    return field(metadata, "source") in ("update", "fork") and SavedRun.read(metadata) is None


def checkpoint_id(config: Any) -> Any:
    return field(field(config, "configurable"), "checkpoint_id")


@dataclass
class Checkpoints:
    graph: Any
    thread: dict[str, Any]
    is_async: bool

    async def unfinished_run(
        self, *, start: str | None = None, before: Any = None
    ) -> tuple[SavedRun | None, bool]:
        """The run with work left at the latest checkpoint, or at the one `before` a config.

        Also whether a call from the checkpoint `start` goes back behind that run's last.
        """
        snapshot = await self._read(before)
        is_rewound = start not in (None, checkpoint_id(field(snapshot, "config")))
        # An edit may stand in for the last step; the run then still lacks an attempt that ends it.
        for _ in range(_MAX_EDITS):
            if not is_edit(field(snapshot, "metadata")):
                break
            parent = checkpoint_id(snapshot.parent_config)
            snapshot = await self._read(snapshot.config)
            is_rewound |= checkpoint_id(field(snapshot, "config")) != parent
        has_work = field(snapshot, "tasks")
        return SavedRun.read(snapshot.metadata) if has_work else None, is_rewound

    async def _read(self, before: Any) -> Any:
        graph, thread = self.graph, self.thread
        try:
            if before is None:
                return await graph.aget_state(thread) if self.is_async else graph.get_state(thread)
            history = graph.aget_state_history if self.is_async else graph.get_state_history
            pages = history(thread, before=before, limit=1)
            return next(iter([each async for each in pages] if self.is_async else [*pages]), None)
        except Exception:
            # The graph is about to read the same checkpoint, and will tell its caller of the fault.
            logger.debug("chainslo: cannot read the thread's checkpoint", exc_info=True)
            return None

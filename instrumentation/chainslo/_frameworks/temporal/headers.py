"""Tells an activity, a child or a continuation which run it is part of.

Replay compares no headers. Histories keep this one, so its fields must never change.
"""

import json
from typing import Any, NamedTuple

from chainslo._tracker.joining import HEADER


class Whereabouts(NamedTuple):
    trace_id: str
    chain: str
    workflow_id: str
    attempt_id: str
    """That of the outermost workflow's attempt."""
    attempt_start: int
    parent_id: str
    path: str
    """Of the child workflow that it is, or is in."""

    def write(self, headers: Any) -> None:
        headers[HEADER].metadata["encoding"] = b"json/plain"
        headers[HEADER].data = json.dumps(self).encode()

    @classmethod
    def read(cls, headers: Any) -> "Whereabouts | None":
        try:
            found = cls(*json.loads(headers[HEADER].data)) if HEADER in headers else None
            if found and int(found.trace_id, 16) and found.attempt_start > 0:
                return found
        except (TypeError, ValueError):
            pass  # It is another program's, or a codec has not been undone.
        return None

"""Stores feedback as it is sent. The rollup finds its run."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import uuid4

from chainslo._judging.facts import Feedback
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP


class Subject(NamedTuple):
    """The run that feedback is about. An id that users give may be of either of the first kinds."""

    run_id: str = ""
    user_run_id: str = ""
    conversation_id: str = ""
    chain: str = ""
    environment: str = ""
    """The sender's. Among namesakes, a run there comes first."""
    span_id: int = 0
    """Chooses among the runs of another producer's trace."""
    team: str = ""
    """The sender's, as `Rules.may_write` takes it."""


class SentFeedback(NamedTuple):
    id: int
    """The same when it is sent again."""
    subject: Subject
    feedback: Feedback


FEEDBACK_TYPES = dict.fromkeys(Feedback._fields, "String") | {
    "passed": "Nullable(Bool)",
    "score": "Nullable(Float64)",
    "given_at": STAMP,
}
_SUBJECT_TYPES = dict.fromkeys(Subject._fields, "String") | {"span_id": "UInt64"}


def write_feedback(database: Database, sent: Sequence[SentFeedback], now: datetime) -> None:
    """It is on disk when this returns."""
    if sent:
        types = {"id": "UInt64", **_SUBJECT_TYPES, **FEEDBACK_TYPES, "received_at": STAMP}
        rows = [(each.id, *each.subject, *each.feedback, now) for each in sent]
        database.insert("sent_feedback", types, rows)
        # A batch of no spans is what tells the rollup.
        database.insert("batches", {"id": "UUID", "received_at": STAMP}, [(uuid4(), now)])

"""Periods in which matching alerts are recorded but not sent."""

from dataclasses import astuple, dataclass
from datetime import datetime

from chainslo_storage.alerting.incidents import STAMP, Topic
from chainslo_storage.database import Database

_TYPES = {
    "id": "String",
    "chain": "Nullable(String)",
    "environment": "Nullable(String)",
    "kind": "Nullable(String)",
    "reason": "String",
    "starts_at": STAMP,
    "ends_at": STAMP,
}


@dataclass(frozen=True)
class Silence:
    """None matches any chain, environment or kind."""

    id: str
    chain: str | None
    environment: str | None
    kind: str | None
    reason: str
    starts_at: datetime
    ends_at: datetime

    def covers(self, topic: Topic, moment: datetime) -> bool:
        return (
            self.starts_at <= moment < self.ends_at
            and self.chain in (None, topic.chain)
            and self.environment in (None, topic.environment)
            and self.kind in (None, topic.kind)
        )


def write_silence(database: Database, silence: Silence, *, lifted: bool = False) -> None:
    database.insert("silences", {**_TYPES, "lifted": "UInt8"}, [(*astuple(silence), int(lifted))])


def read_silences(database: Database, ending_after: datetime) -> list[Silence]:
    rows = database.rows(
        f"SELECT {', '.join(_TYPES)} FROM silences FINAL WHERE ends_at > {{after:{STAMP}}} "
        "ORDER BY ends_at, id",
        {"after": ending_after},
    )
    return [Silence(**row) for row in rows]

"""Periods in which matching alerts are recorded but not sent."""

from dataclasses import astuple, dataclass
from datetime import datetime

from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

_TYPES = {
    "id": "String",
    "chain": "Nullable(String)",
    "environment": "Nullable(String)",
    "kind": "Nullable(String)",
    "reason": "String",
    "starts_at": STAMP,
    "ends_at": STAMP,
    "rule": "Nullable(String)",
    "lifted": "UInt8",
}


@dataclass(frozen=True)
class Silence:
    """A matcher of None matches any alert. An empty one matches those that have no such thing."""

    id: str
    chain: str | None
    environment: str | None
    kind: str | None
    reason: str
    starts_at: datetime
    ends_at: datetime
    rule: str | None = None

    lifted: bool = False
    """It was ended early, and stays so even if the clock is set back to before `ends_at`."""

    def covers(self, topic: Topic, moment: datetime) -> bool:
        """It starts when it is made: only a clock that was set back is before `starts_at`."""
        return (
            moment < self.ends_at
            and self.chain in (None, topic.chain)
            and (
                self.environment in (None, topic.environment)
                or (self.rule is None and self.environment == topic.place)
            )
            and self.kind in (None, topic.kind, topic.family)
            and self.rule in (None, topic.rule)
        )


def write_silence(database: Database, silence: Silence) -> None:
    database.insert("silences", _TYPES, [astuple(silence)])


def read_silences(database: Database, ending_after: datetime) -> list[Silence]:
    rows = database.rows(
        f"SELECT {', '.join(_TYPES)} FROM silences FINAL WHERE ends_at > {{after:{STAMP}}} "
        "ORDER BY ends_at, id",
        {"after": ending_after},
    )
    for row in rows:
        row.update(lifted=bool(row["lifted"]))
    return [Silence(**row) for row in rows]

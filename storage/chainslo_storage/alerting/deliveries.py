"""How far each message has got with each receiver."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from itertools import islice
from typing import Literal

from chainslo_storage.alerting.incidents import STAMP
from chainslo_storage.database import Database

_TYPES = {
    "message": "String",
    "receiver": "String",
    "state": "LowCardinality(String)",
    "attempts": "UInt32",
    "tried_at": STAMP,
    "retry_at": STAMP,
    "error": "String",
    "settings": "String",
}
# Their keys travel in the URL when ClickHouse is a server.
_MESSAGES_PER_QUERY = 2000


@dataclass(frozen=True)
class Delivery:
    message: str
    receiver: str
    state: Literal["retrying", "delivered", "failed", "skipped"]
    attempts: int
    tried_at: datetime
    retry_at: datetime
    error: str = ""
    settings: str = ""

    @property
    def progress(self) -> int:
        """Of two records of one delivery the higher stands, so a success is never undone."""
        return ((self.state == "delivered") << 40) + 2 * self.attempts + (self.state != "retrying")


def write_deliveries(database: Database, deliveries: Sequence[Delivery]) -> None:
    rows = [(*astuple(delivery), delivery.progress) for delivery in deliveries]
    database.insert("deliveries", {**_TYPES, "progress": "UInt64"}, rows)


def read_deliveries(database: Database, messages: Sequence[str]) -> list[Delivery]:
    sql = (
        f"SELECT {', '.join(_TYPES)} FROM deliveries FINAL WHERE message IN {{keys:Array(String)}}"
    )
    found: list[Delivery] = []
    remaining = iter(messages)
    while keys := list(islice(remaining, _MESSAGES_PER_QUERY)):
        found += [Delivery(**row) for row in database.rows(sql, {"keys": keys})]
    return found


def latest_attempts(database: Database) -> dict[str, Delivery]:
    """Return each receiver's most recent attempt."""
    rows = database.rows(
        f"SELECT {', '.join(_TYPES)} FROM deliveries FINAL WHERE state != 'skipped' "
        "ORDER BY tried_at DESC, message DESC LIMIT 1 BY receiver"
    )
    return {row["receiver"]: Delivery(**row) for row in rows}

"""How far each message has got with each receiver."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from typing import Literal

from chainslo_storage.database import Database, Row
from chainslo_storage.native import STAMP

_TYPES = {
    "message": "String",
    "receiver": "String",
    "state": "LowCardinality(String)",
    "attempts": "UInt32",
    "tried_at": STAMP,
    "retry_at": STAMP,
    "error": "String",
    "settings_hash": "String",
    "destination": "String",
    "earlier_destinations": "Array(String)",
    "maybe_arrived": "Bool",
}


@dataclass(frozen=True)
class DeliveryRecord:
    message: str
    receiver: str
    state: Literal["retrying", "delivered", "failed", "skipped"]
    attempts: int
    tried_at: datetime
    retry_at: datetime
    error: str = ""

    settings_hash: str = ""
    """A refused message is tried again once this changes."""

    destination: str = ""

    earlier_destinations: tuple[str, ...] = ()
    """Those that took the message before the receiver was pointed elsewhere."""

    maybe_arrived: bool = False
    """A try got no clear answer."""

    @property
    def reached(self) -> tuple[str, ...]:
        """Every destination that took the message."""
        return self.earlier_destinations + (self.destination,) * (self.state == "delivered")

    @property
    def progress(self) -> int:
        """Of two records of one delivery the higher stands. Only a move undoes a success."""
        tries = 2 * self.attempts + (self.state != "retrying")
        return (len(self.earlier_destinations) << 41) + ((self.state == "delivered") << 40) + tries


def write_deliveries(database: Database, deliveries: Sequence[DeliveryRecord]) -> None:
    rows = [(*astuple(delivery), delivery.progress) for delivery in deliveries]
    database.insert("deliveries", {**_TYPES, "progress": "UInt64"}, rows)


def read_deliveries(database: Database, messages: Sequence[str]) -> list[DeliveryRecord]:
    sql = (
        f"SELECT {', '.join(_TYPES)} FROM deliveries FINAL WHERE message IN {{keys:Array(String)}}"
    )
    rows = database.rows(sql, {"keys": list(messages)}) if messages else []
    return list(map(_delivery, rows))


def latest_attempts(database: Database) -> dict[str, DeliveryRecord]:
    """Return each receiver's most recent attempt, with an error only if that failed."""
    rows = database.rows(
        f"SELECT {', '.join(_TYPES)} FROM deliveries FINAL WHERE attempts > 0 "
        "ORDER BY tried_at DESC, message DESC LIMIT 1 BY receiver"
    )
    return {
        each.receiver: replace(each, error="") if each.state == "delivered" else each
        for each in map(_delivery, rows)
    }


def _delivery(row: Row) -> DeliveryRecord:
    row.update(earlier_destinations=tuple(row["earlier_destinations"]))
    return DeliveryRecord(**row)

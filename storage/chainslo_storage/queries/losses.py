"""Telemetry that agents say they lost."""

from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.database import Database
from chainslo_storage.native import STAMP


@dataclass(frozen=True)
class Loss:
    service: str
    environment: str
    dropped_spans: int
    causes: list[str]
    broken_hooks: list[str]
    hosts: list[str]
    reported_at: datetime


def losses(database: Database, since: datetime, until: datetime | None = None) -> list[Loss]:
    """Return each service's in each environment, the one that dropped most first."""
    rows = database.rows(
        f"""
        SELECT service, environment, sum(dropped_spans) AS dropped,
            arraySort(groupUniqArrayIf(5)(drop_cause, drop_cause != '')),
            arraySort(groupUniqArrayIf(10)(broken_hook, broken_hook != '')),
            arraySort(groupUniqArrayIf(5)(host, host != '')), max(received_at)
        FROM health_reports FINAL
        WHERE received_at > {{since:{STAMP}}} AND (dropped_spans > 0 OR broken_hook != '')
            {f"AND received_at <= {{until:{STAMP}}}" if until else ""}
        GROUP BY service, environment ORDER BY dropped DESC, service
        """,
        {"since": since, "until": until or since},
    )
    return [Loss(*row.values()) for row in rows]

"""Telemetry that agents say they lost."""

from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.database import Database


@dataclass(frozen=True)
class Loss:
    service: str
    dropped_spans: int
    causes: list[str]
    broken_hooks: list[str]
    last_at: datetime


def losses(
    database: Database, since: datetime, until: datetime, environment: str | None
) -> list[Loss]:
    rows = database.rows(
        """
        SELECT service, sum(dropped_spans) AS dropped, max(received_at) AS last_at,
            arraySort(groupUniqArrayIf(5)(drop_cause, drop_cause != '')) AS causes,
            arraySort(groupUniqArrayIf(10)(broken_hook, broken_hook != '')) AS broken_hooks
        FROM health_reports FINAL
        WHERE received_at BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
            AND ({any:Bool} OR environment = {environment:String})
        GROUP BY service ORDER BY dropped DESC, service LIMIT 100
        """,
        {
            "since": since,
            "until": until,
            "any": environment is None,
            "environment": environment or "",
        },
    )
    return [Loss(dropped_spans=row.pop("dropped"), **row) for row in rows]

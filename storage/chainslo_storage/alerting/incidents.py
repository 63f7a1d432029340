"""Incidents, stored as their changes of state."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from chainslo_storage.alerting.judged_runs import LABEL_MARK, feedback_name, split_label
from chainslo_storage.database import Database, Parameters, Row
from chainslo_storage.native import STAMP

_TYPES = {
    "id": "String",
    "stage": "UInt8",
    "kind": "LowCardinality(String)",
    "rule": "String",
    "chain": "String",
    "environment": "String",
    "number": "UInt32",
    "severity": "LowCardinality(String)",
    "summary": "String",
    "details": "Array(String)",
    "link": "String",
    "opened_at": STAMP,
    "changed_at": STAMP,
    "receivers": "Array(String)",
    "opening_rate": "Float64",
    "by_streak": "Bool",
    "escalated": "Bool",
    "resolution": "String",
}
SETTLED = "SELECT message, receiver FROM deliveries FINAL WHERE state != 'retrying'"


class Stage(IntEnum):
    OPENED = 1
    ESCALATED = 2
    RESOLVED = 3


class Topic(NamedTuple):
    """What an incident is about. A topic has one open incident at most."""

    kind: str
    """For a burn, its objective: `completion`, say, or `feedback:thumbs`."""

    rule: str = ""
    chain: str = ""
    environment: str = ""
    """As the counts name it. For the value of a label, it holds both `place` and `label`."""

    @property
    def place(self) -> str:
        return split_label(self.environment)[0]

    @property
    def label(self) -> str | None:
        return split_label(self.environment)[1]

    @property
    def family(self) -> str:
        """The kind that users know, which is `feedback` for any name of feedback."""
        return self.kind.partition(":")[0]

    @property
    def feedback(self) -> str | None:
        """A spent budget has its objective as its rule."""
        return feedback_name(self.kind) or feedback_name(self.rule)


@dataclass(frozen=True)
class Incident:
    """An incident as one change of state left it."""

    id: str
    stage: Stage
    kind: str
    rule: str
    chain: str
    environment: str
    number: int
    severity: str
    summary: str
    details: tuple[str, ...]
    link: str
    opened_at: datetime
    changed_at: datetime
    receivers: tuple[str, ...]
    opening_rate: float = 0.0
    by_streak: bool = False
    escalated: bool = False
    resolution: str = ""

    @property
    def topic(self) -> Topic:
        return Topic(self.kind, self.rule, self.chain, self.environment)

    @property
    def firing(self) -> bool:
        return self.stage != Stage.RESOLVED

    @property
    def message(self) -> str:
        """The key of this change in `deliveries`."""
        return f"{self.id}-{self.stage:d}"


def write_changes(database: Database, changes: Sequence[Incident]) -> None:
    rows = [[getattr(change, column) for column in _TYPES] for change in changes]
    database.insert("incident_changes", _TYPES, rows)


def latest_incidents(database: Database) -> dict[Topic, Incident]:
    """Return each topic's newest incident as it stands."""
    tail = "ORDER BY number DESC, stage DESC LIMIT 1 BY kind, rule, chain, environment"
    return {incident.topic: incident for incident in _select(database, tail)}


def last_resolves(database: Database) -> dict[Topic, datetime]:
    rows = database.rows(
        "SELECT kind, rule, chain, environment, argMax(changed_at, number) AS at "
        "FROM incident_changes FINAL WHERE stage = 3 GROUP BY ALL"
    )
    return {Topic(*names): at for *names, at in map(dict.values, rows)}


def live_changes(database: Database, resolved_since: datetime) -> list[Incident]:
    """Return every change of the incidents that are open, just resolved or not yet all sent."""
    return _select(
        database,
        f"""
        WHERE id IN (
            SELECT id FROM incident_changes GROUP BY id
            HAVING max(stage) < 3 OR max(changed_at) >= {{since:{STAMP}}}
            UNION ALL
            SELECT id FROM incident_changes FINAL ARRAY JOIN receivers AS owed
            WHERE (concat(id, '-', toString(stage)), owed) NOT IN ({SETTLED})
        )
        """,
        {"since": resolved_since},
    )


def find_changes(
    database: Database,
    *,
    incident_id: str | None = None,
    chain: str | None = None,
    environment: str | None = None,
    firing: bool | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int,
) -> list[Incident]:
    """Return the changes of incidents that were open in a period. Open ones fill `limit` first."""
    conditions = {
        "wanted": (incident_id, "id = {wanted:String}"),
        "chain": (chain, "any(chain) = {chain:String}"),
        "environment": (
            environment,
            # One about no single environment concerns each of them.
            f"(splitByChar('{LABEL_MARK}', any(environment))[1] = {{environment:String}} OR "
            "any(environment) = '' AND any(kind) IN ('spend', 'no_data', 'unjudged'))",
        ),
        "firing": (firing, "open = {firing:Bool}"),
        "since": (since, f"(open OR max(changed_at) >= {{since:{STAMP}}})"),
        "until": (until, f"min(opened_at) < {{until:{STAMP}}}"),
    }
    given = {name: value for name, (value, _) in conditions.items() if value is not None}
    having = " AND ".join(conditions[name][1] for name in given) or "true"
    return _select(
        database,
        f"""
        WHERE id IN (
            WITH max(stage) < 3 AS open
            SELECT id FROM incident_changes GROUP BY id HAVING {having}
            ORDER BY open DESC, min(opened_at) DESC LIMIT {{most:UInt32}}
        )
        ORDER BY id, stage
        """,
        {**given, "most": limit},
    )


def installed_at(database: Database) -> datetime:
    """Return when this database was made, which tells its incidents from another's."""
    made: datetime = database.value("SELECT min(applied_at) FROM schema_versions")
    return made


def _select(database: Database, tail: str, parameters: Parameters | None = None) -> list[Incident]:
    sql = f"SELECT {', '.join(_TYPES)} FROM incident_changes FINAL {tail}"
    return [_incident(row) for row in database.rows(sql, parameters)]


def _incident(row: Row) -> Incident:
    row.update(
        stage=Stage(row["stage"]), details=tuple(row["details"]), receivers=tuple(row["receivers"])
    )
    return Incident(**row)

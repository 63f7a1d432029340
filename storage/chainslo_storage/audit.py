"""Who did what: to alerts, to the data and to the config."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import Literal

from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

ActionKind = Literal[
    "silenced",
    "ended_silence",
    "resolved",
    "sent_again",
    "tested",
    "deleted",
    "backed_up",
    "restored",
    "changed_config",
]


@dataclass(frozen=True)
class Action:
    done_at: datetime
    done_by: str
    kind: ActionKind
    incident_id: str = ""
    receiver: str = ""
    detail: str = ""
    """Such as a silence's reason, or why a test failed."""


_TYPES = {each.name: "String" for each in fields(Action)} | {"done_at": STAMP}
_SELECT = f"SELECT {', '.join(_TYPES)} FROM alert_actions FINAL"


def write_actions(database: Database, actions: Sequence[Action]) -> None:
    database.insert("alert_actions", _TYPES, [astuple(each) for each in actions])


def actions_on(database: Database, incident_id: str) -> list[Action]:
    sql = f"{_SELECT} WHERE incident_id = {{id:String}} ORDER BY done_at"
    return [Action(**row) for row in database.rows(sql, {"id": incident_id})]


def latest_actions(database: Database, most: int, before: datetime | None = None) -> list[Action]:
    earlier = f"WHERE done_at < {{before:{STAMP}}}" if before else ""
    sql = f"{_SELECT} {earlier} ORDER BY done_at DESC LIMIT {most:d}"
    return [Action(**row) for row in database.rows(sql, {"before": before} if before else {})]


def latest_tests(database: Database) -> dict[str, Action]:
    sql = f"{_SELECT} WHERE kind = 'tested' ORDER BY done_at DESC LIMIT 1 BY receiver"
    return {row["receiver"]: Action(**row) for row in database.rows(sql)}

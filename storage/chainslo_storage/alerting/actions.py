"""What people did about alerts."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import Literal

from chainslo_storage.database import Database
from chainslo_storage.native import STAMP


@dataclass(frozen=True)
class Action:
    done_at: datetime
    done_by: str
    kind: Literal["silenced", "ended_silence", "resolved", "sent_again", "tested"]
    incident_id: str = ""
    receiver: str = ""
    detail: str = ""
    """A silence's reason, or why a test failed."""


_TYPES = {each.name: "String" for each in fields(Action)} | {"done_at": STAMP}
_SELECT = f"SELECT {', '.join(_TYPES)} FROM alert_actions FINAL"


def write_actions(database: Database, actions: Sequence[Action]) -> None:
    database.insert("alert_actions", _TYPES, [astuple(each) for each in actions])


def actions_on(database: Database, incident_id: str) -> list[Action]:
    sql = f"{_SELECT} WHERE incident_id = {{id:String}} ORDER BY done_at"
    return [Action(**row) for row in database.rows(sql, {"id": incident_id})]


def latest_tests(database: Database) -> dict[str, Action]:
    sql = f"{_SELECT} WHERE kind = 'tested' ORDER BY done_at DESC LIMIT 1 BY receiver"
    return {row["receiver"]: Action(**row) for row in database.rows(sql)}

"""The data as some teams may see it. Every statement of theirs passes through here."""

import re
from typing import Any, NamedTuple, NoReturn

from chainslo._judging.patterns import as_like, is_among
from chainslo_storage.database import Database, Parameters
from chainslo_storage.schema import migrations

_OWN = "arrayExists(pattern -> like(chain, pattern), {sight_chains:Array(String)})"
_NARROWED = {
    **dict.fromkeys(("current_runs", "runs", "incident_changes", "versions"), ("*", _OWN)),
    # One for every chain holds theirs back too, but its reason may be about another.
    "silences": ("* REPLACE (if(chain IS NULL, '', reason) AS reason)", f"chain IS NULL OR {_OWN}"),
    "health_reports": ("*", "team IN {sight_teams:Array(String)}"),
    "digests": ("*", "false"),
}
# These name no chain, or are read only by the id of a run or an incident from the tables above.
_SHARED = {
    *("spans", "span_places", "trace_hours", "deliveries", "alert_actions"),
    *("batches", "rolled_batches", "rates", "schema_versions", "state", "uptime"),
}
_TABLES = {
    name
    for statements in migrations().values()
    for statement in statements
    for name in re.findall(r"^CREATE .*?(?:TABLE|VIEW) (?:IF NOT EXISTS )?(\w+)", statement)
}
_READ = re.compile(rf"\b(FROM|(?<!ARRAY )JOIN)\s+({'|'.join(_TABLES)})\b( FINAL)?")


class Sight(NamedTuple):
    teams: tuple[str, ...]
    chains: tuple[str, ...]
    """Names and patterns."""

    def sees(self, chain: str) -> bool:
        return is_among(chain, self.chains)


class TeamView(Database):
    """A table that is not listed above cannot be read at all, so a new one cannot be forgotten."""

    sight: Sight

    def __init__(self, whole: Database, sight: Sight) -> None:
        self._whole, self.sight = whole, sight
        self.name, self.may_lag = whole.name, whole.may_lag

    @property
    def whole(self) -> Database:
        return self._whole

    def client(self) -> NoReturn:
        raise RuntimeError("A team's view lends no client, since it could not narrow that.")

    def _statement(self, sql: str, parameters: Parameters | None) -> tuple[str, dict[str, Any]]:
        own = {
            "sight_chains": list(map(as_like, self.sight.chains)),
            "sight_teams": list(self.sight.teams),
        }
        return _READ.sub(_narrowed, sql), {**(parameters or {}), **own}


def _narrowed(read: re.Match[str]) -> str:
    word, table, final = read.groups("")
    if table in _SHARED:
        return read[0]
    if table not in _NARROWED:
        raise RuntimeError(f"A team's view cannot read the table {table}.")
    columns, condition = _NARROWED[table]
    return f"{word} (SELECT {columns} FROM {table}{final} WHERE {condition})"

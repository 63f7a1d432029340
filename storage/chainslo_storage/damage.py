"""Files that ClickHouse found damaged when it started, and making again what they held."""

import json
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from chainslo_storage.database import Database
from chainslo_storage.rollup.queue import requeue_spans
from chainslo_storage.state import read_own_state, write_own_state

_KEY = "damage"


class Damage(NamedTuple):
    found_at: datetime
    parts: dict[str, int]
    """By table."""


def mend(database: Database, now: datetime) -> Damage | None:
    """Queue every span again if parts have been set aside since the last look, and say which."""
    broken = database.plain_rows(
        "SELECT table, name FROM system.detached_parts "
        "WHERE database = currentDatabase() AND startsWith(reason, 'broken')"
    )
    known = set(map(tuple, _stored(database)["parts"]))
    if not (new := Counter(table for table, name in broken if (table, name) not in known)):
        return None
    requeue_spans(database, "true", {}, now)
    noted = {"parts": list(broken), "found_at": now.isoformat(), "new": new}
    write_own_state(database, _KEY, json.dumps(noted))
    return Damage(now, dict(new))


def last_damage(database: Database) -> Damage | None:
    noted = _stored(database)
    return (
        Damage(datetime.fromisoformat(noted["found_at"]), noted["new"]) if noted["parts"] else None
    )


def _stored(database: Database) -> dict[str, Any]:
    noted: dict[str, Any] = json.loads(read_own_state(database, _KEY) or '{"parts": []}')
    return noted

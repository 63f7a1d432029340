"""When the server could take spans. Silence at any other time says nothing about an agent."""

from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

# Older outages are forgotten, which bounds the work under a crash loop.
_STRETCHES_KEPT = 500


@dataclass(frozen=True)
class Uptime:
    listened_until: datetime
    """The latest moment at which a collector is known to have been taking spans."""

    outages: tuple[tuple[datetime, datetime], ...]
    """The gaps before that moment, oldest first."""


def record_uptime(database: Database, since: datetime, until: datetime) -> None:
    database.insert("uptime", {"since": STAMP, "until": STAMP}, [(since, until)])


def read_uptime(database: Database, now: datetime) -> Uptime:
    """What lies after `now` was recorded by a clock that has been set back since."""
    stretches = database.rows(
        "SELECT since, max(until) AS last FROM uptime "
        "WHERE since <= {now:DateTime64(6, 'UTC')} GROUP BY since "
        "ORDER BY last DESC LIMIT {kept:UInt32}",
        {"kept": _STRETCHES_KEPT, "now": now},
    )
    reached, outages = EPOCH, []
    for since, until in sorted((row["since"], row["last"]) for row in stretches):
        if EPOCH < reached < since:
            outages.append((reached, since))
        reached = max(reached, until)
    return Uptime(min(reached, now), tuple(outages))

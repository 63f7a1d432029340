"""Weekly digests, kept so that each is made once."""

import json
from dataclasses import asdict, dataclass
from datetime import date, datetime

from chainslo_storage.alerting.incidents import SETTLED
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

_TYPES = {"week": "Date", "made_at": STAMP, "receivers": "Array(String)", "chains": "String"}


@dataclass(frozen=True)
class DigestRow:
    chain: str
    runs: int
    completion_rate: float | None
    target: float | None
    change: float | None
    """This week's completion rate less the last's."""

    cost_usd: float
    unpriced_calls: int
    weakest_step: str | None


@dataclass(frozen=True)
class StoredDigest:
    week: date
    made_at: datetime
    receivers: tuple[str, ...]
    chains: tuple[DigestRow, ...]

    @property
    def message(self) -> str:
        """Its key in `deliveries`."""
        return f"digest-{self.week}"


def write_digest(database: Database, digest: StoredDigest) -> None:
    chains = json.dumps([asdict(chain) for chain in digest.chains])
    database.insert("digests", _TYPES, [(digest.week, digest.made_at, digest.receivers, chains)])


def has_digest(database: Database, week: date) -> bool:
    return bool(database.value("SELECT count() FROM digests WHERE week = {w:Date}", {"w": week}))


def unsent_digests(database: Database) -> list[StoredDigest]:
    rows = database.rows(
        "SELECT DISTINCT week, made_at, receivers, chains FROM digests FINAL "
        "ARRAY JOIN receivers AS owed "
        f"WHERE (concat('digest-', toString(week)), owed) NOT IN ({SETTLED})"
    )
    return [
        StoredDigest(
            row["week"],
            row["made_at"],
            tuple(row["receivers"]),
            tuple(DigestRow(**chain) for chain in json.loads(row["chains"])),
        )
        for row in rows
    ]

"""How several `jobs` processes share the work. They agree through ClickHouse alone.

Traces fall into 32 shares by a hash of their id. Every job can be repeated, so no result changes
if two processes disagree for a moment about whose a share is.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chainslo_storage.database import Database

_SHARES = 32
ALL_SHARES = 2**_SHARES - 1
IN_SHARES = f"bitTest({{shares:UInt32}}, cityHash64(trace_id) % {_SHARES})"

BEAT_SECONDS = 2
_GONE_SECONDS = 10
# By then every other process has seen a change.
_SETTLE_SECONDS = 2 * BEAT_SECONDS
_TYPES = {
    "id": "String",
    "settings": "String",
    "joined_at": "Float64",
    "changed_at": "Float64",
    "has_left": "Bool",
}


class Duty(NamedTuple):
    shares: int = ALL_SHARES
    """One bit for each share that this process rolls up."""

    leads: bool = True
    """It also does what only one may: alerts, digests and retention."""


EVERY_DUTY, NO_DUTY = Duty(), Duty(0, leads=False)


class Member(NamedTuple):
    """Times are seconds by ClickHouse's clock."""

    id: str
    settings: str
    """A digest of the rules and prices that it judges by."""
    joined_at: float
    changed_at: float


def duty_of(own: Member, others: Sequence[Member], now: float) -> Duty:
    """The oldest leads. Only those with the newest settings judge, so that runs agree."""
    members = sorted([own, *others], key=lambda each: (each.joined_at, each.id))
    newest = max(members, key=lambda each: (each.changed_at, each.id)).settings
    judges = [
        each
        for each in members
        if each.settings == newest and (not others or abs(now - each.changed_at) >= _SETTLE_SECONDS)
    ]
    owned = range(judges.index(own), _SHARES, len(judges)) if own in judges else ()
    return Duty(sum(1 << share for share in owned), members[0] == own)


class Membership:
    def __init__(
        self, database: Database, name: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """One that starts again under its `name` need not wait for the old one to be missed."""
        self._database, self._clock = database, clock
        self._own = Member(name, "", 0, 0)
        self._beat_at = self._trusted_from = clock()
        self.duty = NO_DUTY
        """It stands while storage is down, so that the leader can page about that."""

    def beat(self, settings: str) -> None:
        """Call it every `BEAT_SECONDS`."""
        own = self._own
        if settings != own.settings:
            now = self._database.value("SELECT toFloat64(now64(6))")
            own = Member(own.id, settings, own.joined_at or now, now)
        self._database.insert("job_members", _TYPES, [(*own, False)])
        [(now, others)] = self._database.plain_rows(
            "SELECT toFloat64(now64(6)), groupArray((id, settings, joined_at, changed_at)) "
            "FROM job_members FINAL WHERE id != {id:String} AND NOT has_left "
            f"AND abs(toFloat64(now64(6)) - toFloat64(seen_at)) < {_GONE_SECONDS}",
            {"id": own.id},
        )
        # After an outage the others only seem to be gone.
        if self._own.joined_at and self._clock() - self._beat_at > _GONE_SECONDS - BEAT_SECONDS:
            self._trusted_from = self._clock() + _SETTLE_SECONDS
        self._own, self._beat_at = own, self._clock()
        if self._beat_at >= self._trusted_from:
            self.duty = duty_of(own, [Member(*each) for each in others], now)

    def leave(self) -> None:
        self._database.insert("job_members", _TYPES, [(*self._own, True)])

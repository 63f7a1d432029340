"""Making, listing and ending silences."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from chainslo_alerts.policy import Kind
from chainslo_storage.alerting.silences import Silence, read_silences, write_silence
from chainslo_storage.database import Database

__all__ = ["BadSilence", "Silence", "add_silence", "end_silence", "silences"]

_LONGEST = timedelta(days=366)
_LONGEST_REASON = 1000


class BadSilence(ValueError):
    """The message says what to change."""


def silences(database: Database, now: datetime) -> list[Silence]:
    """Return the silences that have not ended, soonest to end first."""
    return read_silences(database, now)


def add_silence(
    database: Database,
    now: datetime,
    *,
    ends_at: datetime,
    reason: str,
    chain: str | None = None,
    environment: str | None = None,
    kind: str | None = None,
) -> Silence:
    if not reason.strip() or len(reason) > _LONGEST_REASON:
        raise BadSilence(f"Give a reason, of at most {_LONGEST_REASON:,} characters.")
    if not timedelta() < ends_at - now <= _LONGEST:
        raise BadSilence("A silence must end in the future, and within a year.")
    if kind is not None and kind not in list(Kind):
        raise BadSilence(f"No alert has the kind {kind!r}. Use one of: {', '.join(Kind)}.")
    ends_at = ends_at.astimezone(UTC)
    silence = Silence(secrets.token_hex(6), chain, environment, kind, reason.strip(), now, ends_at)
    write_silence(database, silence)
    return silence


def end_silence(database: Database, now: datetime, silence_id: str) -> Silence | None:
    """Return None if no silence in force has this id."""
    for silence in silences(database, now):
        if silence.id == silence_id:
            ended = replace(silence, ends_at=now)
            write_silence(database, ended, lifted=True)
            return ended
    return None

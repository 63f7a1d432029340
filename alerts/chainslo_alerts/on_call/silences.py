"""Making, listing and ending silences."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from chainslo_alerts.delivery.ledger import Ledger
from chainslo_alerts.on_call.known_names import NOWHERE, known_names
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_analysis.questions.errors import BadQuestion, NotFound
from chainslo_analysis.text.near_names import did_you_mean
from chainslo_storage.alerting.incidents import Incident, find_changes
from chainslo_storage.alerting.silences import Silence, read_silences, write_silence
from chainslo_storage.database import Database

_LONGEST = timedelta(days=366)
_LONGEST_REASON = 1000


@dataclass(frozen=True, kw_only=True)
class NewSilence(Silence):
    warnings: list[str]
    """Names that match nothing, and alerts that are left to be quieted in a receiver."""


def silences(database: Database, now: datetime) -> list[Silence]:
    """Return the silences that have not ended, soonest to end first."""
    return [silence for silence in read_silences(database, now) if not silence.lifted]


def add_silence(
    database: Database,
    now: datetime,
    *,
    ends_at: datetime,
    reason: str,
    chain: str | None = None,
    environment: str | None = None,
    kind: str | None = None,
    alert: str | None = None,
) -> Silence:
    """`alert` is an incident's id. It stands for every matcher, so that no other alert is held."""
    if not reason.strip() or len(reason) > _LONGEST_REASON:
        raise BadQuestion(f"Give a reason, of at most {_LONGEST_REASON:,} characters.")
    if not timedelta() < ends_at - now <= _LONGEST:
        raise BadQuestion("A silence must end in the future, and within a year.")
    if kind is not None and kind not in list(AlertKind):
        near = did_you_mean(kind, AlertKind)
        raise BadQuestion(
            f"No alert has the kind {kind!r}.{near} Use one of: {', '.join(AlertKind)}."
        )
    rule = None
    if alert is not None:
        if (chain, environment, kind) != (None, None, None):
            raise BadQuestion("Give either an alert, or a chain, environment and kind.")
        if not (changes := find_changes(database, incident_id=alert, limit=1)):
            raise BadQuestion(f"No alert has the id {alert!r}.")
        kind, rule, chain, environment = changes[-1].topic
    ends_at, silence_id = ends_at.astimezone(UTC), secrets.token_hex(6)
    silence = Silence(silence_id, chain, environment, kind, reason.strip(), now, ends_at, rule)
    write_silence(database, silence)
    return silence


def warnings(database: Database, policy: Policy, silence: Silence) -> Iterator[str]:
    """Yield why a new silence may not bring the quiet that was meant."""
    now = silence.starts_at
    ledger, known = Ledger.read(database, now), known_names(database, policy, now)
    changes = [entry for entry in ledger.entries.values() if isinstance(entry, Incident)]
    resolved = {change.id for change in changes if not change.firing}
    covered = [
        each for each in changes if each.id not in resolved and silence.covers(each.topic, now)
    ]
    for what, name, names in (
        ("chain", silence.chain, known.chains),
        ("environment", silence.environment, known.environments),
    ):
        if name and name not in names and not covered:
            yield f"The {what} {name} {NOWHERE}.{did_you_mean(name, names)}"
    taken = {
        (change.id, name): route.receiver
        for change in covered
        for name, route in policy.routes.items()
        if (delivery := ledger.deliveries.get((change.message, name)))
        and delivery.state == "delivered"
    }
    for (alert, name), receiver in taken.items():
        if step := receiver.how_to_quiet(alert):
            yield f"Receiver {name} already has alert {alert}, and may go on notifying. {step}"


def end_silence(database: Database, now: datetime, silence_id: str) -> Silence:
    for silence in silences(database, now):
        if silence.id == silence_id:
            ended = replace(silence, ends_at=now, lifted=True)
            write_silence(database, ended)
            return ended
    raise NotFound(f"No silence in force has the id {silence_id!r}.")

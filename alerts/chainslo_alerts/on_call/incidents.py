"""Incidents and how their delivery stands: for the API and the dashboard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import Literal

from chainslo_alerts.checks.base import BY_HAND
from chainslo_alerts.delivery.ledger import Ledger
from chainslo_alerts.evaluation import lifecycle
from chainslo_alerts.policy import Policy
from chainslo_alerts.receivers.messages import Alert, describe, link_of
from chainslo_analysis.questions.errors import BadQuestion, NotFound
from chainslo_storage.alerting.deliveries import latest_attempts, read_deliveries, write_deliveries
from chainslo_storage.alerting.incidents import Incident, find_changes, write_changes
from chainslo_storage.alerting.silences import read_silences
from chainslo_storage.audit import latest_tests
from chainslo_storage.database import Database

_UNSENT = ("pending", "retrying")
_MISSED = ("failed", "retrying")


@dataclass(frozen=True)
class DeliveryState:
    receiver: str

    change: str
    """opened, escalated or resolved."""

    state: Literal["pending", "silenced", "retrying", "delivered", "failed", "skipped"]
    attempts: int = 0
    tried_at: datetime | None = None
    retry_at: datetime | None = None
    error: str | None = None


@dataclass(frozen=True)
class TrackedAlert(Alert):
    link: str
    """`runs_url` without the server's address."""

    silenced: bool
    deliveries: tuple[DeliveryState, ...]


@dataclass(frozen=True)
class ReceiverState:
    name: str
    type: str
    severities: tuple[str, ...]

    unsent: int
    """Messages that it is still owed."""

    tried_at: datetime | None

    error: str | None
    """Why its latest attempt failed, if it did."""

    tested_at: datetime | None
    test_error: str | None


def alerts(
    database: Database,
    policy: Policy,
    now: datetime,
    *,
    chain: str | None = None,
    environment: str | None = None,
    firing: bool | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = 200,
) -> list[TrackedAlert]:
    """Return the incidents that were open in a period: firing ones first, then newest first."""
    changes = find_changes(
        database,
        chain=chain,
        environment=environment,
        firing=firing,
        since=since,
        until=until,
        limit=limit,
    )
    found = _track(database, policy, now, changes)
    return sorted(found, key=lambda each: (each.status == "firing", each.opened_at), reverse=True)


def changes_of(database: Database, incident_id: str) -> list[Incident]:
    if not (changes := find_changes(database, incident_id=incident_id, limit=1)):
        raise NotFound(f"No alert has the id {incident_id!r}.")
    return changes


def tracked(database: Database, policy: Policy, now: datetime, incident_id: str) -> TrackedAlert:
    return next(_track(database, policy, now, changes_of(database, incident_id)))


def send_again(database: Database, now: datetime, incident_id: str) -> list[str]:
    """Owe the latest change anew to the receivers that have not taken it, and return those."""
    message = changes_of(database, incident_id)[-1].message
    missed = [each for each in read_deliveries(database, [message]) if each.state in _MISSED]
    if not missed:
        raise BadQuestion("No receiver has missed this alert.")
    write_deliveries(
        database,
        [
            replace(each, state="retrying", attempts=each.attempts + 1, retry_at=now)
            for each in missed
        ],
    )
    return [each.receiver for each in missed]


def resolve(database: Database, policy: Policy, now: datetime, incident_id: str) -> Alert:
    """Resolve an incident by hand."""
    latest = changes_of(database, incident_id)[-1]
    if latest.firing:
        latest = lifecycle.resolved(latest, BY_HAND, now)
        write_changes(database, [latest])
    return describe(latest, policy.base_url, policy.of(latest.chain).runbook)


def receivers(database: Database, policy: Policy, now: datetime) -> list[ReceiverState]:
    ledger, attempts = Ledger.read(database, now), latest_attempts(database)
    tests = latest_tests(database)
    unsent = [
        state.receiver
        for entry in ledger.entries.values()
        if isinstance(entry, Incident)
        for state in _states(ledger, entry, now)
        if state.state in _UNSENT
    ]
    return [
        ReceiverState(
            name,
            route.receiver.type,
            route.severities,
            unsent.count(name),
            attempts[name].tried_at if name in attempts else None,
            (attempts[name].error or None) if name in attempts else None,
            tests[name].done_at if name in tests else None,
            (tests[name].detail or None) if name in tests else None,
        )
        for name, route in policy.routes.items()
    ]


def _track(
    database: Database, policy: Policy, now: datetime, changes: list[Incident]
) -> Iterator[TrackedAlert]:
    if not changes:
        return
    ledger = Ledger(silences=read_silences(database, now))
    ledger.record(read_deliveries(database, [change.message for change in changes]))
    for _, group in groupby(changes, key=lambda change: change.id):
        own = list(group)
        latest = own[-1]
        yield TrackedAlert(
            **vars(describe(latest, policy.base_url, policy.of(latest.chain).runbook)),
            link=link_of(latest),
            silenced=latest.firing and ledger.is_silenced(latest, now),
            deliveries=tuple(state for change in own for state in _states(ledger, change, now)),
        )


def _states(ledger: Ledger, change: Incident, now: datetime) -> Iterator[DeliveryState]:
    stage = change.stage.name.lower()
    held = change.firing and ledger.is_silenced(change, now)
    for receiver in change.receivers:
        if delivery := ledger.deliveries.get((change.message, receiver)):
            yield DeliveryState(
                receiver,
                stage,
                "silenced" if held and delivery.state == "retrying" else delivery.state,
                delivery.attempts,
                delivery.tried_at,
                delivery.retry_at if delivery.state == "retrying" and not held else None,
                delivery.error or None,
            )
        else:
            yield DeliveryState(receiver, stage, "silenced" if held else "pending")

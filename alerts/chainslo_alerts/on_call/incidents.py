"""Incidents and how their delivery stands: for the API and the dashboard."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

from chainslo_alerts.checks.base import BY_HAND
from chainslo_alerts.delivery.ledger import Ledger
from chainslo_alerts.evaluation import lifecycle
from chainslo_alerts.policy import Policy
from chainslo_alerts.receivers.messages import Alert, describe
from chainslo_analysis.questions.errors import NotFound
from chainslo_storage.alerting.deliveries import latest_attempts, read_deliveries
from chainslo_storage.alerting.incidents import Incident, find_changes, write_changes
from chainslo_storage.alerting.silences import read_silences
from chainslo_storage.database import Database

_UNSENT = ("pending", "retrying")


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
    """`url` without the server's address."""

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
    tracked = _track(database, policy, now, changes)
    return sorted(tracked, key=lambda each: (each.status == "firing", each.opened_at), reverse=True)


def resolve(database: Database, policy: Policy, now: datetime, incident_id: str) -> Alert:
    """Resolve an incident by hand."""
    changes = find_changes(database, incident_id=incident_id, limit=1)
    if not changes:
        raise NotFound(f"No alert has the id {incident_id!r}.")
    latest = changes[-1]
    if latest.firing:
        latest = lifecycle.resolved(latest, BY_HAND, now)
        write_changes(database, [latest])
    return describe(latest, policy.base_url, policy.of(latest.chain).runbook)


def receivers(database: Database, policy: Policy, now: datetime) -> list[ReceiverState]:
    ledger, attempts = Ledger.read(database, now), latest_attempts(database)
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
            link=latest.link,
            silenced=latest.firing and ledger.is_silenced(latest, now),
            deliveries=tuple(state for change in own for state in _states(ledger, change, now)),
        )


def _states(ledger: Ledger, change: Incident, now: datetime) -> Iterator[DeliveryState]:
    stage = change.stage.name.lower()
    for receiver in change.receivers:
        if delivery := ledger.deliveries.get((change.message, receiver)):
            yield DeliveryState(
                receiver,
                stage,
                delivery.state,
                delivery.attempts,
                delivery.tried_at,
                delivery.retry_at if delivery.state == "retrying" else None,
                delivery.error or None,
            )
        else:
            held = change.firing and ledger.is_silenced(change, now)
            yield DeliveryState(receiver, stage, "silenced" if held else "pending")

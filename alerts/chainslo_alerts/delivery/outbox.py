"""Delivers stored messages at least once, in order for each topic, and while they are true.

Couriers work from a copy in memory and never touch storage, so a page about storage gets out while
it is down or hanging. `sync` is the only link between the two.
"""

import logging
import threading
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from chainslo_alerts.delivery.destinations import Destinations
from chainslo_alerts.delivery.ledger import Entry, Ledger, Owed, made_at
from chainslo_alerts.delivery.unsaved import Unsaved
from chainslo_alerts.policy import Policy
from chainslo_alerts.receivers.base import Receiver, Undelivered, Unsupported
from chainslo_alerts.receivers.messages import Alert, Digest, Message, describe
from chainslo_storage.alerting.deliveries import DeliveryRecord, write_deliveries
from chainslo_storage.alerting.incidents import Incident, write_changes
from chainslo_storage.clock import EPOCH, Clock
from chainslo_storage.database import Database

_log = logging.getLogger(__name__)

_LONGEST_BACKOFF_SECONDS = 60
# After this many tries a message lets others go first, in case it alone upsets the receiver.
_TRIES_PER_TURN = 8
# A receiver that comes back after weeks should not be sent weeks of closed incidents.
_GIVE_UP_AFTER = timedelta(days=3)
_STRANDED = (
    "chainslo cannot resolve this alert at the address that receiver {} had before. "
    "If it stays open there, close it by hand."
)


class _Lane(NamedTuple):
    """One courier's work. Digests have lanes of their own, so that no page waits for one."""

    receiver: str
    for_digests: bool


class Outbox:
    def __init__(self, database: Database, clock: Clock, destinations: Destinations) -> None:
        self._database, self._clock, self._destinations = database, clock, destinations
        self._lock, self._syncing = threading.Lock(), threading.Lock()
        self._ledger = Ledger()
        self._unsaved_changes: list[Incident] = []
        self._unsaved_deliveries: list[DeliveryRecord] = []
        self._couriers: dict[_Lane, threading.Thread] = {}
        self._repeated_at: dict[str, datetime] = {}
        self._resolved_at_old: set[tuple[str, str]] = set()
        self._closing = threading.Event()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved_changes or self._unsaved_deliveries)

    def unsaved(self) -> Unsaved:
        with self._lock:
            return Unsaved(self._unsaved_changes[:], self._unsaved_deliveries[:])

    def add_unsaved(self, unsaved: Unsaved) -> None:
        """Act on these without waiting for them to be stored."""
        with self._lock:
            self._unsaved_changes += unsaved.changes
            self._unsaved_deliveries += unsaved.deliveries
            self._ledger.add(unsaved.changes)
            self._ledger.record(unsaved.deliveries)

    def sync(self) -> None:
        """Store what has happened here, and read what is owed."""
        with self._syncing:
            try:
                self._save()
            finally:
                fresh = Ledger.read(self._database, self._clock())
                with self._lock:
                    fresh.add(self._unsaved_changes)
                    known = self._ledger.deliveries.values()
                    fresh.record(each for each in known if each.message in fresh.entries)
                    self._ledger = fresh

    def dispatch(self, policy: Policy) -> None:
        """Start a courier for each lane that has work, so that a slow one delays no other."""
        with self._lock:
            if self._closing.is_set():
                return
            lanes = (
                _Lane(name, kind) for name in self._ledger.receivers() for kind in (False, True)
            )
            busy = {lane for lane, courier in self._couriers.items() if courier.is_alive()}
            idle = [lane for lane in lanes if lane not in busy]
            for name, destination in self._current(policy).items():
                if _Lane(name, for_digests=False) in idle:
                    self._record(*self._ledger.follow_config(name, destination, policy.routes))
            for lane in idle:
                if self._next(lane, policy) or self._repeats(lane, policy):
                    self._couriers[lane] = courier = threading.Thread(
                        target=self._deliver, args=(lane, policy), name="courier", daemon=True
                    )
                    courier.start()

    def wait(self, seconds: float) -> None:
        """Wait for the couriers that are out, for at most this long each."""
        for courier in list(self._couriers.values()):
            courier.join(seconds)

    def close(self) -> None:
        self._closing.set()
        self.wait(2)
        with self._syncing:
            self._save()

    def _save(self) -> None:
        unsaved = self.unsaved()
        write_changes(self._database, unsaved.changes)
        write_deliveries(self._database, unsaved.deliveries)
        with self._lock:
            del self._unsaved_changes[: len(unsaved.changes)]
            del self._unsaved_deliveries[: len(unsaved.deliveries)]

    def _record(self, *deliveries: DeliveryRecord) -> None:
        self._ledger.record(deliveries)
        self._unsaved_deliveries += deliveries

    def _current(self, policy: Policy) -> dict[str, str]:
        """Return each receiver's destination, by name."""
        return {name: self._destinations.of(each.receiver) for name, each in policy.routes.items()}

    def _next(self, lane: _Lane, policy: Policy) -> Owed | None:
        now, route = self._clock(), policy.routes.get(lane.receiver)
        settings = self._destinations.settings_hash(route.receiver) if route else ""
        if lane.for_digests:
            owed = self._ledger.owed_digests(lane.receiver)
        else:
            owed = self._ledger.owed_alerts(lane.receiver, settings, now)
        if route is None and owed:
            return replace(owed[0], skip="The receiver is no longer in the config.")
        # A pause holds for the whole lane. It ends if the clock is set back to before it began.
        tried = (each.delivery for each in owed if each.delivery)
        if any(
            one.tried_at <= now < one.retry_at and one.settings_hash == settings for one in tried
        ):
            return None
        return min(
            owed, key=lambda each: (not each.skip, each.attempts // _TRIES_PER_TURN), default=None
        )

    def _repeats(self, lane: _Lane, policy: Policy) -> list[Incident]:
        name, now, route = lane.receiver, self._clock(), policy.routes.get(lane.receiver)
        if route is None or route.receiver.repeat_every is None or lane.for_digests:
            return []
        if abs(now - self._repeated_at.get(name, EPOCH)) < route.receiver.repeat_every:
            return []
        return list(self._ledger.announced(name, self._destinations.of(route.receiver), now))

    def _deliver(self, lane: _Lane, policy: Policy) -> None:
        route = policy.routes.get(lane.receiver)
        sent: set[str] = set()
        while not self._closing.is_set():
            with self._lock:
                owed = self._next(lane, policy)
            if owed is None:
                break
            delivery = self._attempt(owed, lane.receiver, policy)
            if isinstance(owed.entry, Incident) and not owed.entry.firing:
                delivery = self._resolve_left_behind(owed.entry, delivery, policy)
            with self._lock:
                self._record(delivery)
            if delivery.state == "retrying":
                return
            if route and not owed.skip:
                sent.add(owed.entry.message)
                # The pause comes before the next is chosen, which may resolve or be silenced in it.
                self._closing.wait(route.receiver.seconds_between)
        if route:
            self._remind(route.receiver, lane, policy, sent)

    def _remind(self, receiver: Receiver, lane: _Lane, policy: Policy, just_sent: set[str]) -> None:
        with self._lock:
            repeats = self._repeats(lane, policy)
            if repeats:
                self._repeated_at[lane.receiver] = self._clock()
        for change in repeats:
            if change.message not in just_sent:
                failure = self._send(receiver, lane.receiver, change, policy)
                if failure and not failure.refused:
                    return

    def _attempt(self, owed: Owed, name: str, policy: Policy) -> DeliveryRecord:
        route, now = policy.routes.get(name), self._clock()
        before = owed.delivery or DeliveryRecord(owed.entry.message, name, "retrying", 0, now, now)
        settings = self._destinations.settings_hash(route.receiver) if route else ""
        destination = self._destinations.of(route.receiver) if route else ""
        skipped = replace(before, state="skipped", settings_hash=settings, destination=destination)
        if route is None or owed.skip:
            # The last try's error stays, since it tells how the receiver is doing.
            cause = before.error if before.state == "retrying" else ""
            return replace(skipped, error=f"{owed.skip} {cause}".strip())
        failure = self._send(route.receiver, name, owed.entry, policy)
        if isinstance(failure, Unsupported):
            return replace(skipped, error=str(failure))
        tried = replace(
            skipped,
            attempts=owed.attempts + 1,
            tried_at=now,
            retry_at=now,
            error=str(failure or ""),
            maybe_arrived=before.maybe_arrived or bool(failure and failure.maybe_arrived),
        )
        if failure is None:
            return replace(tried, state="delivered")
        if failure.refused or (not owed.is_firing and now - made_at(owed.entry) > _GIVE_UP_AFTER):
            return replace(tried, state="failed")
        backoff = timedelta(seconds=min(2 ** min(owed.attempts, 10), _LONGEST_BACKOFF_SECONDS))
        retry_at = self._clock() + max(backoff, failure.retry_after or backoff)
        return replace(tried, state="retrying", retry_at=retry_at)

    def _resolve_left_behind(
        self, resolve: Incident, own: DeliveryRecord, policy: Policy
    ) -> DeliveryRecord:
        """Tell a receiver's old destinations of a resolve, or add to its record that one is stuck.

        No sooner than this: two PagerDuty keys can lead to one service, and so to one alert.
        """
        stranded = False
        for destination, name in self._left_behind(resolve, policy).items():
            if name == own.receiver and (resolve.id, destination) not in self._resolved_at_old:
                old = self._destinations.seen.get(destination)
                if old and not self._send(old, f"{name} (at its old address)", resolve, policy):
                    self._resolved_at_old.add((resolve.id, destination))
                else:
                    stranded = True
        if not stranded or own.state == "retrying":
            return own
        note = _STRANDED.format(own.receiver)
        _log.warning("Alert %s: %s", resolve.id, note)
        return replace(own, error=f"{own.error} {note}".strip())

    def _left_behind(self, incident: Incident, policy: Policy) -> dict[str, str]:
        with self._lock:
            return self._ledger.left_behind(incident, self._current(policy))

    def _send(
        self, receiver: Receiver, name: str, entry: Entry, policy: Policy
    ) -> Undelivered | None:
        message: Message
        if isinstance(entry, Incident):
            message = self._alert(entry, policy)
        else:
            chains = tuple(each for each in entry.chains if policy.may_hear(name, each.chain))
            message = Digest(entry.message, entry.week, chains, f"{policy.base_url}/")
        failure = try_sending(receiver, message, entry.message, self._clock())
        if failure:
            _log.warning("Receiver %s did not take %s: %s", name, entry.message, failure)
        return failure

    def _alert(self, incident: Incident, policy: Policy) -> Alert:
        alert = describe(incident, policy.base_url, policy.of(incident.chain).runbook)
        left = self._left_behind(incident, policy)
        forgotten = {name for old, name in left.items() if old not in self._destinations.seen}
        for name in sorted(forgotten):
            alert = alert.with_note(_STRANDED.format(name))
        return alert


def try_sending(
    receiver: Receiver, message: Message, key: str, now: datetime
) -> Undelivered | None:
    try:
        receiver.send(message, key, now)
    except Undelivered as failure:
        return failure
    except Exception as error:  # Its text may quote the receiver's address.
        return Undelivered(f"Sending raised {type(error).__name__}.")
    return None

"""Delivers stored messages at least once, and in order for each topic.

Couriers work from a copy in memory and never touch storage, so a page about storage gets out while
it is down or hanging. `sync` is the only link between the two.
"""

import logging
import threading
from dataclasses import replace
from datetime import datetime, timedelta

from chainslo_alerts.ledger import Entry, Ledger, Owed
from chainslo_alerts.messages import Digest, Message, describe
from chainslo_alerts.policy import Policy
from chainslo_alerts.receivers.base import Receiver, Undelivered
from chainslo_alerts.unsaved import Unsaved
from chainslo_storage.alerting.deliveries import Delivery, write_deliveries
from chainslo_storage.alerting.incidents import Incident, write_changes
from chainslo_storage.clock import EPOCH, Clock
from chainslo_storage.database import Database

_log = logging.getLogger(__name__)

_LONGEST_BACKOFF_SECONDS = 60
# After this many tries a message lets others go first, in case it alone upsets the receiver.
_TRIES_PER_TURN = 8
# A receiver that comes back after weeks should not be sent weeks of closed incidents.
_GIVE_UP_AFTER = timedelta(days=3)


class Outbox:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._lock, self._syncing = threading.Lock(), threading.Lock()
        self._ledger = Ledger()
        self._unsaved_changes: list[Incident] = []
        self._unsaved_deliveries: list[Delivery] = []
        self._couriers: dict[str, threading.Thread] = {}
        self._repeated_at: dict[str, datetime] = {}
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
        """Start a courier for each receiver that has work, so that a slow one delays no other."""
        with self._lock:
            for name in self._ledger.receivers():
                courier = self._couriers.get(name)
                if self._closing.is_set() or (courier and courier.is_alive()):
                    continue
                if self._next(name, policy) or self._repeats(name, policy):
                    self._couriers[name] = courier = threading.Thread(
                        target=self._deliver, args=(name, policy), name="courier", daemon=True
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

    def _next(self, name: str, policy: Policy) -> Owed | None:
        now, route = self._clock(), policy.routes.get(name)
        settings = route.receiver.settings if route else ""
        owed = self._ledger.owed(name, settings, now)
        if route is None and owed:
            return replace(owed[0], skip="The receiver is no longer in the config.")
        if skipped := next((each for each in owed if each.skip), None):
            return skipped
        # A receiver that asked for a pause gets it for all of its messages.
        tried = (each.delivery for each in owed if each.delivery)
        if any(each.retry_at > now and each.settings == settings for each in tried):
            return None
        return min(owed, key=lambda each: each.attempts // _TRIES_PER_TURN, default=None)

    def _repeats(self, name: str, policy: Policy) -> list[Incident]:
        now, route = self._clock(), policy.routes.get(name)
        every = route.receiver.repeat_every if route else None
        if every is None or abs(now - self._repeated_at.get(name, EPOCH)) < every:
            return []
        return list(self._ledger.announced(name, now))

    def _deliver(self, name: str, policy: Policy) -> None:
        route = policy.routes.get(name)
        sent: set[str] = set()
        while not self._closing.is_set():
            with self._lock:
                owed = self._next(name, policy)
            if owed is None:
                break
            if (
                route
                and sent
                and not owed.skip
                and self._closing.wait(route.receiver.seconds_between)
            ):
                return
            delivery = self._attempt(owed, name, policy)
            with self._lock:
                self._ledger.record([delivery])
                self._unsaved_deliveries.append(delivery)
            if delivery.state == "retrying":
                return
            if not owed.skip:
                sent.add(owed.entry.message)
        if route:
            self._remind(route.receiver, name, policy, sent)

    def _remind(self, receiver: Receiver, name: str, policy: Policy, just_sent: set[str]) -> None:
        with self._lock:
            repeats = self._repeats(name, policy)
            if repeats:
                self._repeated_at[name] = self._clock()
        for change in repeats:
            if change.message not in just_sent:
                failure = self._send(receiver, name, change, policy)
                if failure and not failure.refused:
                    return

    def _attempt(self, owed: Owed, name: str, policy: Policy) -> Delivery:
        route, now = policy.routes.get(name), self._clock()
        settings = route.receiver.settings if route else ""
        skipped = Delivery(
            owed.entry.message, name, "skipped", owed.attempts, now, now, "", settings
        )
        if route is None or owed.skip:
            return replace(skipped, error=owed.skip or "")
        tried = replace(skipped, attempts=owed.attempts + 1)
        failure = self._send(route.receiver, name, owed.entry, policy)
        if failure is None:
            return replace(tried, state="delivered")
        if failure.refused or (owed.over_at and now - owed.over_at > _GIVE_UP_AFTER):
            return replace(tried, state="failed", error=str(failure))
        backoff = timedelta(seconds=min(2 ** min(owed.attempts, 10), _LONGEST_BACKOFF_SECONDS))
        retry_at = self._clock() + max(backoff, failure.retry_after or backoff)
        return replace(tried, state="retrying", error=str(failure), retry_at=retry_at)

    def _send(
        self, receiver: Receiver, name: str, entry: Entry, policy: Policy
    ) -> Undelivered | None:
        failure = try_sending(receiver, _message(entry, policy), entry.message, self._clock())
        if failure:
            _log.warning("Receiver %s did not take %s: %s", name, entry.message, failure)
        return failure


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


def _message(entry: Entry, policy: Policy) -> Message:
    if isinstance(entry, Incident):
        return describe(entry, policy.base_url, policy.of(entry.chain).runbook)
    return Digest(entry.message, entry.week, entry.chains, f"{policy.base_url}/")

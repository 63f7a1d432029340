"""What each receiver is owed, worked out from stored changes, deliveries and silences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from chainslo_storage.alerting.deliveries import Delivery, read_deliveries
from chainslo_storage.alerting.digests import StoredDigest, unsent_digests
from chainslo_storage.alerting.incidents import Incident, live_changes
from chainslo_storage.alerting.silences import Silence, read_silences
from chainslo_storage.database import Database

Entry = Incident | StoredDigest

# Alertmanager asks to hear of a resolve for this long.
REPEAT_RESOLVED = timedelta(minutes=5)


@dataclass(frozen=True)
class Owed:
    """The next message of one topic for one receiver."""

    entry: Entry
    delivery: Delivery | None

    over_at: datetime | None
    """When its incident resolved, or the digest was made."""

    skip: str | None = None
    """Why it is not to be sent at all."""

    @property
    def attempts(self) -> int:
        return self.delivery.attempts if self.delivery else 0


def made_at(entry: Entry) -> datetime:
    return entry.changed_at if isinstance(entry, Incident) else entry.made_at


@dataclass
class Ledger:
    entries: dict[str, Entry] = field(default_factory=dict)
    deliveries: dict[tuple[str, str], Delivery] = field(default_factory=dict)
    silences: Sequence[Silence] = ()

    @classmethod
    def read(cls, database: Database, now: datetime) -> "Ledger":
        ledger = cls()
        changes = live_changes(database, now - REPEAT_RESOLVED)
        ledger.add([*changes, *unsent_digests(database)])
        ledger.record(read_deliveries(database, list(ledger.entries)))
        # Read last, so that a silence made before a change is never missed.
        ledger.silences = read_silences(database, min([now, *map(made_at, changes)]))
        return ledger

    def add(self, entries: Iterable[Entry]) -> None:
        self.entries.update({entry.message: entry for entry in entries})

    def record(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            key = (delivery.message, delivery.receiver)
            if key not in self.deliveries or delivery.progress >= self.deliveries[key].progress:
                self.deliveries[key] = delivery

    def receivers(self) -> set[str]:
        return {name for entry in self.entries.values() for name in entry.receivers}

    def is_silenced(self, incident: Incident, moment: datetime) -> bool:
        return any(silence.covers(incident.topic, moment) for silence in self.silences)

    def owed(self, receiver: str, settings: str, now: datetime) -> list[Owed]:
        """Return each topic's oldest unsent message, oldest first, leaving out silenced ones."""
        heads: dict[object, Owed] = {}
        for changes in self._incidents(receiver):
            if changes[0].topic not in heads and (
                head := self._head(changes, receiver, settings, now)
            ):
                heads[changes[0].topic] = head
        for entry in self.entries.values():
            if isinstance(entry, StoredDigest) and receiver in entry.receivers:
                delivery = self.deliveries.get((entry.message, receiver))
                if delivery is None or delivery.state == "retrying":
                    heads[entry.message] = Owed(entry, delivery, entry.made_at)
        return sorted(heads.values(), key=lambda owed: made_at(owed.entry))

    def announced(self, receiver: str, now: datetime) -> Iterator[Incident]:
        """Yield the last change that a receiver took of each open or just resolved incident."""
        for changes in self._incidents(receiver):
            taken = [each for each in changes if self._state(each, receiver) == "delivered"]
            latest = changes[-1]
            if taken and latest.firing:
                yield taken[-1]
            elif latest in taken and now - latest.changed_at < REPEAT_RESOLVED:
                yield latest

    def _incidents(self, receiver: str) -> list[list[Incident]]:
        by_id = defaultdict(list)
        for entry in self.entries.values():
            if isinstance(entry, Incident):
                by_id[entry.id].append(entry)
        ordered = (sorted(changes, key=lambda change: change.stage) for changes in by_id.values())
        involved = (each for each in ordered if any(receiver in one.receivers for one in each))
        return sorted(involved, key=lambda changes: changes[0].number)

    def _head(
        self, changes: list[Incident], receiver: str, settings: str, now: datetime
    ) -> Owed | None:
        over_at = None if changes[-1].firing else changes[-1].changed_at
        told = False
        for change in changes:
            if told or receiver in change.receivers:
                delivery = self.deliveries.get((change.message, receiver))
                if _is_settled(
                    delivery, settings, may_retry=change is changes[-1] and change.firing
                ):
                    # Even a failed try may have arrived, so its resolve follows.
                    told |= delivery is not None and delivery.attempts > 0
                    continue
                tried = delivery is not None
                if not change.firing:
                    skip = None if told else "It was never told of the incident."
                    return Owed(change, delivery, over_at, skip)
                if over_at and not tried and self.is_silenced(change, over_at):
                    return Owed(change, delivery, over_at, "Resolved while silenced.")
                if over_at or not self.is_silenced(change, now):
                    return Owed(change, delivery, over_at)
                return None
        return None

    def _state(self, entry: Entry, receiver: str) -> str | None:
        delivery = self.deliveries.get((entry.message, receiver))
        return delivery.state if delivery else None


def _is_settled(delivery: Delivery | None, settings: str, may_retry: bool) -> bool:
    """News that still holds is tried again once the receiver that missed it has been changed."""
    if delivery is None or delivery.state == "retrying":
        return False
    return delivery.state == "delivered" or not may_retry or delivery.settings == settings

"""What each receiver is owed, worked out from stored changes, deliveries and silences."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from chainslo_alerts.delivery.destinations import has_moved
from chainslo_storage.alerting.deliveries import DeliveryRecord, read_deliveries
from chainslo_storage.alerting.digests import StoredDigest, unsent_digests
from chainslo_storage.alerting.incidents import Incident, Stage, live_changes
from chainslo_storage.alerting.silences import Silence, read_silences
from chainslo_storage.database import Database

Entry = Incident | StoredDigest

# Alertmanager asks to hear of a resolve for this long.
REPEAT_RESOLVED = timedelta(minutes=5)


@dataclass(frozen=True)
class Owed:
    """The next message of one topic for one receiver."""

    entry: Entry
    delivery: DeliveryRecord | None

    skip: str | None = None
    """Why it is not to be sent at all."""

    @property
    def attempts(self) -> int:
        return self.delivery.attempts if self.delivery else 0

    @property
    def is_firing(self) -> bool:
        return isinstance(self.entry, Incident) and self.entry.firing


def made_at(entry: Entry) -> datetime:
    return entry.changed_at if isinstance(entry, Incident) else entry.made_at


@dataclass
class Ledger:
    entries: dict[str, Entry] = field(default_factory=dict)
    deliveries: dict[tuple[str, str], DeliveryRecord] = field(default_factory=dict)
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

    def record(self, deliveries: Iterable[DeliveryRecord]) -> None:
        for delivery in deliveries:
            key = (delivery.message, delivery.receiver)
            if key not in self.deliveries or delivery.progress >= self.deliveries[key].progress:
                self.deliveries[key] = delivery

    def receivers(self) -> set[str]:
        return {name for entry in self.entries.values() for name in entry.receivers}

    def is_silenced(self, incident: Incident, now: datetime) -> bool:
        return any(each.covers(incident.topic, now) and not each.lifted for each in self.silences)

    def owed_alerts(self, receiver: str, settings_hash: str, now: datetime) -> list[Owed]:
        """Return each topic's oldest unsent message, oldest first, leaving out silenced ones."""
        heads: dict[object, Owed] = {}
        for changes in self._incidents(receiver):
            if changes[0].topic not in heads and (
                head := self._head(changes, receiver, settings_hash, now)
            ):
                heads[changes[0].topic] = head
        return sorted(heads.values(), key=lambda owed: made_at(owed.entry))

    def owed_digests(self, receiver: str) -> list[Owed]:
        return [
            Owed(entry, self._delivery(entry, receiver))
            for entry in self.entries.values()
            if isinstance(entry, StoredDigest) and self._is_unsent(entry, receiver)
        ]

    def announced(self, receiver: str, destination: str, now: datetime) -> Iterator[Incident]:
        """Yield the last change that a receiver took of each open or just resolved incident."""
        for changes in self._incidents(receiver):
            taken = [each for each in changes if self._taken_at(each, receiver) == destination]
            latest = changes[-1]
            if taken and latest.firing:
                yield taken[-1]
            elif latest in taken and now - latest.changed_at < REPEAT_RESOLVED:
                yield latest

    def follow_config(
        self, receiver: str, destination: str, configured: Collection[str]
    ) -> Iterator[DeliveryRecord]:
        """Yield the records to rewrite, for a receiver that was renamed or now sends elsewhere."""
        for changes in self._incidents(receiver):
            for change in changes:
                delivery = self._delivery(change, receiver)
                if delivery is None:
                    for name in change.receivers:
                        if name not in configured and self._taken_at(change, name) == destination:
                            yield replace(self.deliveries[change.message, name], receiver=receiver)
                elif delivery.destination == destination:
                    continue
                elif not has_moved(delivery.destination, destination):
                    # Stored without this server's key. Taken to be the same, so a move will show.
                    yield replace(delivery, destination=destination)
                elif change is changes[-1] and change.firing:
                    yield _moved(delivery, destination)

    def left_behind(self, incident: Incident, destinations: Mapping[str, str]) -> dict[str, str]:
        """Return the destinations that took an incident and are none of its receivers' now.

        Each comes with the name that it had. `destinations` holds today's, by name.
        """
        took = {
            destination: name
            for stage in Stage
            if stage != Stage.RESOLVED
            for name in incident.receivers
            if (delivery := self._delivery(replace(incident, stage=stage), name))
            for destination in delivery.reached
        }
        current = {destinations.get(name) for name in incident.receivers}
        return {
            destination: name for destination, name in took.items() if destination not in current
        }

    def _incidents(self, receiver: str) -> list[list[Incident]]:
        by_id = defaultdict(list)
        for entry in self.entries.values():
            if isinstance(entry, Incident):
                by_id[entry.id].append(entry)
        ordered = (sorted(changes, key=lambda change: change.stage) for changes in by_id.values())
        involved = (each for each in ordered if any(receiver in one.receivers for one in each))
        return sorted(involved, key=lambda changes: changes[0].number)

    def _head(
        self, changes: list[Incident], receiver: str, settings_hash: str, now: datetime
    ) -> Owed | None:
        """Only an incident's latest change is still true, so no other is sent."""
        *earlier, latest = changes
        for change in earlier:
            if self._is_unsent(change, receiver):
                since = "became a page" if latest.firing else "resolved"
                return Owed(change, self._delivery(change, receiver), f"It {since} first.")
        delivery = self._delivery(latest, receiver)
        if delivery and delivery.state != "retrying":
            # News that still holds is tried again once the receiver that missed it is changed.
            missed = latest.firing and delivery.state != "delivered"
            if not missed or delivery.settings_hash == settings_hash:
                return None
        if latest.firing:
            return None if self.is_silenced(latest, now) else Owed(latest, delivery)
        tries = [each for change in earlier if (each := self._delivery(change, receiver))]
        if not any(each.state == "delivered" or each.maybe_arrived for each in tries):
            if any(
                each.covers(latest.topic, min(latest.changed_at, now)) for each in self.silences
            ):
                return Owed(latest, delivery, "Resolved while silenced.")
            if any(each.state == "failed" for each in tries):
                return Owed(latest, delivery, "It refused the alert.")
        # One that missed the whole incident, though nobody silenced it, learns of it from this.
        return Owed(latest, delivery)

    def _delivery(self, entry: Entry, receiver: str) -> DeliveryRecord | None:
        return self.deliveries.get((entry.message, receiver))

    def _is_unsent(self, entry: Entry, receiver: str) -> bool:
        delivery = self._delivery(entry, receiver)
        return delivery.state == "retrying" if delivery else receiver in entry.receivers

    def _taken_at(self, entry: Entry, receiver: str) -> str | None:
        delivery = self._delivery(entry, receiver)
        return delivery.destination if delivery and delivery.state == "delivered" else None


def _moved(delivery: DeliveryRecord, destination: str) -> DeliveryRecord:
    """Owe a message to a new destination, unless the receiver went back to one that has it."""
    moved = replace(delivery, destination=destination, earlier_destinations=delivery.reached)
    if destination in delivery.reached:
        return replace(moved, state="delivered", error="")
    if delivery.state == "delivered":
        return replace(moved, state="retrying", attempts=0, error="Its address has changed.")
    return moved

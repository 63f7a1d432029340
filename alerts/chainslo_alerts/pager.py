"""Alerting as the server's jobs see it. Call each public method often, each from its own thread."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from chainslo_alerts.delivery.destinations import Destinations
from chainslo_alerts.delivery.digest import make_digest_if_due
from chainslo_alerts.delivery.outbox import Outbox
from chainslo_alerts.delivery.unsaved import Unsaved, UnsavedFile
from chainslo_alerts.evaluation.evaluator import Evaluator
from chainslo_alerts.evaluation.watchdog import STORAGE_DOWN, Watchdog
from chainslo_alerts.policy import Policy
from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Undelivered
from chainslo_storage.clock import EPOCH, Clock
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError

_log = logging.getLogger(__name__)

# How soon a silence or a resolve that another process stored takes effect.
_SYNC_EVERY = timedelta(seconds=15)
# Dead man's switches limit how often they may be called.
_SHORTEST_HEARTBEAT = timedelta(seconds=20)
# A job's turn can come a moment early, and would otherwise wait for the next.
_SLACK = 0.9


class Pager:
    def __init__(
        self, database: Database, policy: Callable[[], Policy], clock: Clock, folder: Path
    ) -> None:
        self._unsaved_file = UnsavedFile(folder / "unsaved-alerts.json")
        self._database, self._policy, self._clock = database, policy, clock
        self._evaluator = Evaluator(database)
        self.outbox = Outbox(database, clock, Destinations(folder / "receiver-key"))
        self._watchdog, self._watching = Watchdog(), threading.Lock()
        self._started_at = clock()
        self._evaluated_at = self._synced_at = self._sound_at = self._pinged_at = EPOCH

    def evaluate(self) -> None:
        """Evaluate every alert, if `evaluate_every` has passed."""
        policy, now = self._policy(), self._clock()
        if not _is_due(now, self._evaluated_at, policy.evaluate_every * _SLACK):
            return
        self._evaluated_at = now
        try:
            evaluation = self._evaluator.evaluate(policy, now)
        except Exception as error:
            stored = isinstance(error, StorageError)
            self._report("ClickHouse has been failing" if stored else "evaluation has been failing")
            self.wake()
            raise
        self._report(evaluation.trouble)
        if evaluation.trouble is None:
            self._sound_at = now
        if evaluation.changed:
            self.wake()

    def wake(self) -> None:
        """Say that a change, a silence or a digest has been stored."""
        self._synced_at = EPOCH

    def sync(self) -> None:
        """Store deliveries, and read what is owed."""
        now = self._clock()
        if self.outbox.has_unsaved or _is_due(now, self._synced_at, _SYNC_EVERY):
            self._synced_at = now
            self.outbox.sync()
            self.outbox.dispatch(self._policy())

    def deliver(self) -> None:
        """Send what is owed. This never waits for storage or for a receiver."""
        policy = self._policy()
        with self._watching:
            # Until storage has been read once, an id must not repeat an earlier incident's.
            installation = self._evaluator.installation or self._started_at.isoformat()
            change = self._watchdog.look(policy, self._clock(), installation)
        if change:
            self.outbox.add_unsaved(Unsaved([change]))
        self.outbox.dispatch(policy)

    def back_up_unsaved(self) -> None:
        """Keep in a file what storage has not taken, and carry on from an earlier process's."""
        self.outbox.add_unsaved(self._unsaved_file.take_over())
        self._unsaved_file.write(self.outbox.unsaved())

    def send_heartbeat(self) -> None:
        """Fetch `heartbeat_url`, if there has been a sound evaluation since the last time."""
        url, now, sound_at = self._policy().heartbeat_url, self._clock(), self._sound_at
        if url and sound_at != EPOCH and _is_due(now, self._pinged_at, _SHORTEST_HEARTBEAT):
            self._pinged_at, self._sound_at = now, EPOCH
            try:
                http.get(url, now)
            except Undelivered as failure:
                _log.warning("heartbeat_url was not reached: %s", failure)

    def digest(self) -> None:
        """Make the weekly digest, if it is due."""
        if make_digest_if_due(self._database, self._policy(), self._clock()):
            self.wake()

    def close(self) -> None:
        with suppress(StorageError):
            self.outbox.close()
        self._unsaved_file.write(self.outbox.unsaved())

    def _report(self, trouble: str | None) -> None:
        with self._watching:
            self._watchdog.report(trouble, self._evaluator.incidents.get(STORAGE_DOWN))


def _is_due(now: datetime, last: datetime, every: timedelta) -> bool:
    """A clock that was set back makes it due too."""
    return not last <= now < last + every

"""Notes that senders were refused. As a job, it gives a stranger no way to make storage work."""

import time

from chainslo_collector.counters import REFUSED_FOR
from chainslo_storage.clock import Clock
from chainslo_storage.database import Database
from chainslo_storage.refused_senders import RefusedFor, note_refusal

_AT_MOST_EVERY_SECONDS = 60


class RefusalJob:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._due: dict[RefusedFor, float] = {}

    def __call__(self) -> None:
        for cause in list(REFUSED_FOR):
            if time.monotonic() >= self._due.get(cause, 0):
                note_refusal(self._database, cause, self._clock())
                self._due[cause] = time.monotonic() + _AT_MOST_EVERY_SECONDS
                REFUSED_FOR.discard(cause)

"""What runs on a timer. Timers use the monotonic clock, so setting the time stops no job."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from chainslo_collector.committer import PULSE_EVERY, Committer
from chainslo_server.access.gate import Gate
from chainslo_server.expiry import Expiry
from chainslo_server.last_config import ConfigMemory
from chainslo_server.options import Role, ServerOptions
from chainslo_server.prices import CatalogueUpdates
from chainslo_server.refusal_job import RefusalJob
from chainslo_server.rollup_job import RollupJob
from chainslo_server.services import Services
from chainslo_server.tls import Tls
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup.shares import BEAT_SECONDS

_log = logging.getLogger(__name__)


class Jobs:
    """Each has a thread of its own, so that a stuck one holds up no other."""

    def __init__(
        self,
        services: Services,
        options: ServerOptions,
        gate: Gate,
        committer: Committer | None,
        tls: Tls | None,
    ) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._pager = services.pager
        self._rollup: RollupJob | None = None
        self._every(1, "config check", lambda: _follow_config(services, gate))
        if tls:
            self._every(1, "certificate check", tls.refresh)
        if committer:
            self._every(PULSE_EVERY.total_seconds(), "uptime pulse", committer.pulse)
            self._every(1, "note of refusals", RefusalJob(services.database, services.clock))
        if Role.JOBS in options.roles:
            self._add_shared(services)
            if options.clickhouse_url:
                # Collectors in other processes cannot say when they have written.
                self._every(1, "look for new spans", lambda: services.pace.look_within(0))

    def _add_shared(self, services: Services) -> None:
        """The jobs for the whole installation. All but the rollup are the leader's."""
        database, config, pager = services.database, services.config, self._pager
        memory = ConfigMemory(database, config)
        # Before any span is taken. On a full disk, the job below tries again.
        with suppress(StorageError):
            memory.store()
        updates = CatalogueUpdates(database, config, services.clock)
        rollup = self._rollup = RollupJob(services, updates)
        self._every(1, "copy of the config", memory.store)
        self._every(BEAT_SECONDS, "note to other jobs", rollup.announce)
        self._every(1, "price catalogue", updates, lambda: config.settled)
        self._every(0.5, "rollup", rollup, lambda: config.settled)

        def as_leader(seconds: float, name: str, work: Callable[[], object]) -> None:
            self._every(seconds, name, work, lambda: config.settled and rollup.duty.leads)

        expiry = Expiry(database, config, services.clock)
        self._every(5, "retention", expiry, lambda: rollup.duty.leads)
        self._every(2, "heartbeat", pager.send_heartbeat)
        as_leader(1, "alert evaluation", pager.evaluate)
        as_leader(1, "outbox sync", pager.sync)
        as_leader(1, "alert delivery", pager.deliver)
        as_leader(5, "copy of unsaved alerts", pager.back_up_unsaved)
        as_leader(30, "weekly digest", pager.digest)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._pager.close()
        if self._rollup:
            self._rollup.leave()

    def _every(
        self,
        seconds: float,
        name: str,
        work: Callable[[], object],
        when: Callable[[], bool] = lambda: True,
    ) -> None:
        job = (seconds, name, lambda: when() and work(), self._stopping)
        self._threads.append(threading.Thread(target=repeat, args=job, name=name, daemon=True))


def repeat(seconds: float, name: str, work: Callable[[], object], stop: threading.Event) -> None:
    """Work now, and then every `seconds`. A failure is logged once a minute at most."""
    due, logged_at = time.monotonic(), -math.inf
    while not stop.wait(max(due - time.monotonic(), 0)):
        due = time.monotonic() + seconds
        try:
            work()
        except Exception as error:
            if time.monotonic() - logged_at >= 60:
                logged_at = time.monotonic()
                expected = isinstance(error, StorageError)
                _log.error("The %s failed: %s", name, error, exc_info=not expected)


def _follow_config(services: Services, gate: Gate) -> None:
    services.config.refresh()
    gate.follow_config()

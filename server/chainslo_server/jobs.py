"""What runs on a timer."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from chainslo_collector.committer import PULSE_EVERY, Committer
from chainslo_server.access.gate import Gate
from chainslo_server.options import Role, ServerOptions
from chainslo_server.rollup_job import RollupJob
from chainslo_server.services import Services
from chainslo_server.tls import Tls
from chainslo_storage.errors import StorageError
from chainslo_storage.retention import apply_retention

_log = logging.getLogger(__name__)

# More than there are jobs, so that a stuck one holds up no other.
_THREADS = 16


class Jobs:
    def __init__(
        self,
        services: Services,
        options: ServerOptions,
        gate: Gate,
        committer: Committer | None,
        tls: Tls | None,
    ) -> None:
        # It would warn each time that a slow job is still going at its next turn.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(_THREADS)},
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )
        self._pager = services.pager
        self._every(1, "config check", lambda: _follow_config(services, gate))
        if tls:
            self._every(1, "certificate check", tls.refresh)
        if committer:
            self._every(PULSE_EVERY.total_seconds(), "uptime pulse", committer.pulse)
        if Role.JOBS in options.roles:
            self._add_once(services)
            if options.clickhouse_url:
                # Collectors in other processes cannot say when they have written.
                self._every(1, "look for new spans", lambda: services.pace.look_within(0))

    def _add_once(self, services: Services) -> None:
        """The jobs that one process does for the whole installation."""
        self._every(0.5, "rollup", RollupJob(services))
        self._every(600, "retention", lambda: _expire(services))
        self._every(1, "alert evaluation", self._pager.evaluate)
        self._every(1, "outbox sync", self._pager.sync)
        self._every(1, "alert delivery", self._pager.deliver)
        self._every(2, "heartbeat", self._pager.beat)
        self._every(5, "copy of unsaved alerts", self._pager.keep)
        self._every(30, "weekly digest", self._pager.digest)

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=True)
        self._pager.close()

    def _every(self, seconds: float, name: str, work: Callable[[], object]) -> None:
        self._scheduler.add_job(
            _logged(name, work),
            "interval",
            seconds=seconds,
            name=name,
            next_run_time=datetime.now(UTC),
        )


def _follow_config(services: Services, gate: Gate) -> None:
    services.config.refresh()
    gate.follow_config()


def _expire(services: Services) -> None:
    retention = services.config.current.retention
    apply_retention(services.database, services.clock(), retention.spans, retention.runs)


def _logged(name: str, work: Callable[[], object]) -> Callable[[], None]:
    """Log a job's failure once a minute at most, however often it runs."""
    logged_at: datetime | None = None

    def run() -> None:
        nonlocal logged_at
        try:
            work()
        except Exception as error:
            now = datetime.now(UTC)
            if logged_at is None or (now - logged_at).total_seconds() >= 60:
                logged_at = now
                expected = isinstance(error, StorageError)
                _log.error("The %s failed: %s", name, error, exc_info=not expected)

    return run

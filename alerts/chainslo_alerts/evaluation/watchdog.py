"""Pages, from memory, when alerts have been blind for minutes."""

from datetime import datetime, timedelta

from chainslo_alerts.checks.base import Cleared, Finding, Firing
from chainslo_alerts.evaluation import lifecycle
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_analysis.text import wording
from chainslo_storage.alerting.incidents import Incident, Topic

STORAGE_DOWN = Topic(AlertKind.STORAGE_DOWN)

# Longer than a ClickHouse restart.
_PATIENCE = timedelta(minutes=3)
# A longer gap between looks means that this process slept, which says nothing about storage.
_LONGEST_STEP = timedelta(seconds=30)
_HANGING = "ClickHouse has not answered"


class Watchdog:
    """It counts time without a sound evaluation, so a query that hangs is noticed too."""

    def __init__(self) -> None:
        self._blind_for = timedelta()
        self._looked_at: datetime | None = None
        self._trouble: str | None = None
        self._is_sound = self._dismissed = False
        self._latest: Incident | None = None

    def report(self, trouble: str | None, stored: Incident | None) -> None:
        """Take an evaluation's result, and the latest incident that storage knows of."""
        self._trouble, self._is_sound = trouble, trouble is None
        if trouble is None:
            self._blind_for, self._dismissed = timedelta(), False
        own = self._latest
        if own and own.firing and stored and stored.id != own.id and not stored.firing:
            return  # It was opened before storage could say how many had come before it.
        known = [incident for incident in (stored, self._latest) if incident]
        self._latest = max(known, key=lambda each: (each.number, each.stage), default=None)
        if trouble and own and own.firing and self._latest and not self._latest.firing:
            self._dismissed = True  # It was resolved by hand, and this is still the same trouble.

    def look(self, policy: Policy, now: datetime, installation: str) -> Incident | None:
        """Return the change to send, if there is one."""
        if self._looked_at:
            self._blind_for += max(min(now - self._looked_at, _LONGEST_STEP), timedelta())
        self._looked_at = now
        finding: Finding
        if self._blind_for >= _PATIENCE + policy.evaluate_every and not self._dismissed:
            self._is_sound = False
            finding = Firing(
                STORAGE_DOWN,
                policy.severity(STORAGE_DOWN),
                f"chainslo cannot see new runs: {self._trouble or _HANGING} "
                f"for {wording.length(_PATIENCE)}.",
                "/alerts",
                ("Other alerts may be missed until this is fixed. See the server's log.",),
            )
        elif self._is_sound:
            finding = Cleared(STORAGE_DOWN, "New runs are being judged again.")
        else:
            return None
        change = lifecycle.next_change(finding, self._latest, policy, now, installation)
        self._latest = change or self._latest
        return change

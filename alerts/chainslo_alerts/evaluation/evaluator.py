"""Runs the checks, and stores what they change."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from chainslo_alerts.checks.approvals import bypassed_approvals
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.checks.budgets import spent_budgets
from chainslo_alerts.checks.burns import fast_burns, label_burns, slow_burns
from chainslo_alerts.checks.no_data import NoData
from chainslo_alerts.checks.runaways import runaways
from chainslo_alerts.checks.spend import overspending
from chainslo_alerts.checks.telemetry import lost_telemetry
from chainslo_alerts.checks.unjudged import unjudged
from chainslo_alerts.evaluation import lifecycle
from chainslo_alerts.policy import Policy
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.future_times import clamp_future_times
from chainslo_storage.alerting.incidents import (
    Incident,
    Topic,
    installed_at,
    last_resolves,
    latest_incidents,
    write_changes,
)
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.rollup.queue import BEHIND, backlog
from chainslo_storage.uptime import read_uptime

Check = Callable[[Situation], Iterable[Finding]]

# Slow burns and budgets read weeks of runs, so they are looked at on every fifth turn.
_TURNS_PER_SLOW_PASS = 5
# With no new runs only time can change a finding, so it is enough to look this often.
_LONGEST_IDLE = timedelta(minutes=1)
_LONGEST_SLOW_IDLE = timedelta(minutes=30)
# Collectors note every few seconds that they can store spans.
_LONGEST_UPTIME_GAP = timedelta(minutes=1)


@dataclass(frozen=True)
class Evaluation:
    changed: bool

    trouble: str | None
    """Why recent runs cannot be seen, though storage answers."""


class Evaluator:
    """Incidents are read afresh each time, so a restart or a second evaluator loses nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._no_data = NoData()
        self._seen: object = None
        self._slow_basis: object = None
        self._checked_at = self._slow_pass_at = self._clock_reached = EPOCH
        self._suspected: set[Topic] = set()
        self._resolves: dict[Topic, datetime] = {}
        self.installation = ""
        self.incidents: dict[Topic, Incident] = {}

    def evaluate(self, policy: Policy, now: datetime) -> Evaluation:
        database = self._database
        # The clock has been set back, or may have been before this process began.
        if now < self._clock_reached or self._clock_reached == EPOCH:
            clamp_future_times(database, now)
        self._clock_reached = max(self._clock_reached, now)
        # In this order: whatever came by `listened_until` is in the runs or in the backlog.
        uptime, waited = read_uptime(database, now), backlog(database, now)
        trouble = _trouble(now - uptime.listened_until, waited)
        seen = (policy, signals.change_marker(database))
        slow_every = policy.evaluate_every * _TURNS_PER_SLOW_PASS
        if seen == self._seen and abs(now - self._checked_at) < min(slow_every, _LONGEST_IDLE):
            return Evaluation(False, trouble)

        self.incidents = latest_incidents(database)
        self.installation = self.installation or installed_at(database).isoformat()
        self._resolves = last_resolves(database)
        situation = Situation(database, policy, now, uptime, waited, self.incidents, self._resolves)
        changed = self._follow(policy, now)
        checks: list[Check] = [
            fast_burns,
            label_burns,
            runaways,
            bypassed_approvals,
            overspending,
            self._no_data,
            unjudged,
            lost_telemetry,
        ]
        basis = (seen, {incident.id for incident in self.incidents.values() if incident.firing})
        idle = basis == self._slow_basis and not self._suspected
        if abs(now - self._slow_pass_at) >= (_LONGEST_SLOW_IDLE if idle else slow_every):
            checks.append(self._tickets)
        failure = None
        for check in checks:
            try:
                changed |= self._apply(check(situation), situation, stale=trouble is not None)
            except Exception as error:  # One check's fault must not keep the others from paging.
                failure = failure or error
        if failure:
            raise failure
        self._seen, self._checked_at = seen, now
        if self._slow_pass_at == now:
            self._slow_basis = basis
        return Evaluation(changed, trouble)

    def _tickets(self, situation: Situation) -> Iterator[Finding]:
        """Open a ticket on its second sighting: at the first, a page may be moments away."""
        findings = [*slow_burns(situation), *spent_budgets(situation)]
        before = self._suspected
        self._suspected = {finding.topic for finding in findings if isinstance(finding, Firing)}
        self._slow_pass_at = situation.now
        return (each for each in findings if isinstance(each, Cleared) or each.topic in before)

    def _apply(self, findings: Iterable[Finding], situation: Situation, stale: bool) -> bool:
        changes = (
            lifecycle.next_change(
                finding,
                self.incidents.get(finding.topic),
                situation.policy,
                situation.now,
                self.installation,
            )
            for finding in findings
            # Runs that have not been seen yet would look like quiet.
            if not (stale and isinstance(finding, Cleared))
        )
        return self._store(changes)

    def _follow(self, policy: Policy, now: datetime) -> bool:
        """Bring open incidents into line with a config that may have changed."""
        return self._store(
            lifecycle.rerouted(incident, policy)
            if policy.watches(topic)
            else lifecycle.resolved(incident, "The config no longer asks for this alert.", now)
            for topic, incident in self.incidents.items()
            if incident.firing
        )

    def _store(self, changes: Iterable[Incident | None]) -> bool:
        made = [change for change in changes if change]
        write_changes(self._database, made)
        self.incidents.update({change.topic: change for change in made})
        self._resolves.update({each.topic: each.changed_at for each in made if not each.firing})
        return bool(made)


def _trouble(since_listening: timedelta, waited: timedelta) -> str | None:
    if since_listening > _LONGEST_UPTIME_GAP:
        return "no collector has been able to store spans"
    return "the rollup of spans into runs has been behind" if waited > BEHIND else None

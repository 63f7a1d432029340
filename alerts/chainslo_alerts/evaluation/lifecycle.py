"""How findings open, escalate and resolve incidents."""

from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256

from chainslo_alerts.checks.base import Cleared, Finding, Firing
from chainslo_alerts.policy import PAGE, Policy
from chainslo_storage.alerting.incidents import Incident, Stage

_TICK = timedelta(microseconds=1)


def next_change(
    finding: Finding, latest: Incident | None, policy: Policy, now: datetime, installation: str
) -> Incident | None:
    """Return what a finding changes about its topic's latest incident, if anything."""
    is_open = latest is not None and latest.firing
    if isinstance(finding, Cleared):
        return resolved(latest, finding.resolution, now) if latest and is_open else None
    if not policy.watches(finding.topic):
        return None
    if latest is None or not is_open:
        return _opened(finding, latest, policy, now, installation)
    if finding.severity != PAGE or latest.severity == PAGE:
        return None
    escalated = replace(
        latest,
        stage=Stage.ESCALATED,
        severity=PAGE,
        summary=finding.summary,
        details=finding.details,
        changed_at=_after(latest, now),
        escalated=True,
    )
    return rerouted(escalated, policy) or escalated


def resolved(incident: Incident, resolution: str, now: datetime) -> Incident:
    return replace(
        incident, stage=Stage.RESOLVED, resolution=resolution, changed_at=_after(incident, now)
    )


def rerouted(incident: Incident, policy: Policy) -> Incident | None:
    """Add the receivers that should know of an open incident and do not. None is ever removed."""
    due = policy.recipients(incident.chain, incident.severity)
    added = tuple(name for name in due if name not in incident.receivers)
    return replace(incident, receivers=incident.receivers + added) if added else None


def _opened(
    finding: Firing, previous: Incident | None, policy: Policy, now: datetime, installation: str
) -> Incident:
    topic, number = finding.topic, previous.number + 1 if previous else 1
    # Derived, so that two servers that see the same burn open the same incident.
    seed = repr((installation, *map(str, topic), number))
    return Incident(
        id=sha256(seed.encode()).hexdigest()[:16],
        stage=Stage.OPENED,
        kind=str(topic.kind),
        rule=topic.rule,
        chain=topic.chain,
        environment=topic.environment,
        number=number,
        severity=finding.severity,
        summary=finding.summary,
        details=finding.details,
        link=finding.link,
        opened_at=now,
        changed_at=_after(previous, now) if previous else now,
        receivers=policy.recipients(topic.chain, finding.severity),
        opening_rate=finding.opening_rate,
        by_streak=finding.by_streak,
    )


def _after(previous: Incident, now: datetime) -> datetime:
    """Changes go out in the order of their times, so a clock that steps back must not swap them."""
    return max(now, previous.changed_at + _TICK)

"""Chains that have gone quiet."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from chainslo._judging.outcome import due_at
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation, dashboard_link
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_analysis.text import wording
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.rollup.queue import BEHIND
from chainslo_storage.uptime import Uptime


class NoData:
    def __init__(self) -> None:
        self._expected_since: dict[Topic, datetime] = {}

    def __call__(self, situation: Situation) -> Iterator[Finding]:
        policy, now = situation.policy, situation.now
        heard = _heard(situation)
        named = {topic_of(policy, chain) for chain in policy.chains}
        # A chain that the config names and nobody has heard from is timed from when it was named.
        self._expected_since = {
            topic: min(self._expected_since.get(topic, now), now)
            for topic in filter(policy.watches, named)
        }
        for topic in sorted({*heard, *self._expected_since}):
            last, patience = heard.get(topic), policy.of(topic.chain).no_data_after or timedelta()
            if incident := situation.open(topic):
                # A span that came just before the opening was still in the rollup's queue. The
                # two times are equal if both lay in the future, and were clamped to now.
                opened = incident.opened_at
                if last and last > opened - min(patience, BEHIND) and last != opened:
                    yield Cleared(topic, "Runs are arriving again.")
                continue
            dismissed = situation.dismissed_at(topic) != EPOCH
            if dismissed and (last or EPOCH) <= situation.incidents[topic].opened_at:
                continue
            since = last or self._expected_since[topic]
            overdue = overdue_at(policy, topic, situation.uptime, since, now - situation.backlog)
            if overdue and not situation.behind:
                yield firing(policy, topic, last)


def topic_of(policy: Policy, chain: str) -> Topic:
    return Topic(AlertKind.NO_DATA, "", chain, policy.of(chain).environment or "")


def overdue_at(
    policy: Policy, topic: Topic, uptime: Uptime, since: datetime, until: datetime
) -> datetime | None:
    """Return when a silence became too long, if it did. Only time spent listening counts."""
    patience = policy.of(topic.chain).no_data_after or timedelta()
    outages = [(microseconds(a), microseconds(b)) for a, b in uptime.outages if b > since]
    due = EPOCH + timedelta(microseconds=due_at(microseconds(since), patience, outages))
    return due if due <= min(until, uptime.listened_until) else None


def firing(policy: Policy, topic: Topic, last: datetime | None) -> Firing:
    if last:
        detail = f"Its last span came at {last.astimezone(policy.zone):%Y-%m-%d %H:%M %Z}."
    else:
        detail = "No recent run has this name. Check the spelling in the config."
    patience = wording.length(policy.of(topic.chain).no_data_after or timedelta())
    return Firing(
        topic,
        policy.severity(topic),
        f"{wording.subject(topic.chain, topic.environment)} has sent nothing for {patience}.",
        dashboard_link("/chain", chain=topic.chain, environment=topic.environment),
        (detail, "Either it is not running, or its spans do not reach chainslo."),
    )


def _heard(situation: Situation) -> dict[Topic, datetime]:
    policy = situation.policy
    waits = [chain.no_data_after for chain in policy.each() if chain.no_data_after]
    if not waits:
        return {}
    since = situation.now - 2 * max(waits) - timedelta(days=1)
    for start, end in reversed(situation.uptime.outages):
        if end > since:
            since -= end - start
    heard: dict[Topic, datetime] = {}
    for series, moment in signals.last_heard(situation.database, since).items():
        topic = topic_of(policy, series.chain)
        if policy.watches(topic) and policy.of(series.chain).covers(series.environment):
            heard[topic] = max(heard.get(topic, EPOCH), moment)
    return heard

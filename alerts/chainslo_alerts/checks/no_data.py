"""Chains that have gone quiet."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from chainslo_alerts import wording
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.policy import Kind
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.clock import EPOCH
from chainslo_storage.uptime import Uptime


def listened_between(uptime: Uptime, since: datetime, until: datetime) -> timedelta:
    """Return how much of a period the server could have heard an agent in."""
    until = min(until, uptime.listened_until)
    gaps = (min(end, until) - max(start, since) for start, end in uptime.outages)
    return until - since - sum((gap for gap in gaps if gap > timedelta()), timedelta())


class NoData:
    def __init__(self) -> None:
        self._expected_since: dict[Topic, datetime] = {}

    def __call__(self, situation: Situation) -> Iterator[Finding]:
        policy, now = situation.policy, situation.now
        heard = self._heard(situation)
        named = {_topic(situation, chain) for chain in policy.chains}
        # A chain that the config names and nobody has heard from is timed from when it was named.
        self._expected_since = {
            topic: self._expected_since.get(topic, now) for topic in filter(policy.watches, named)
        }
        for topic in sorted({*heard, *self._expected_since}):
            last, patience = heard.get(topic), policy.of(topic.chain).no_data_after
            if incident := situation.open(topic):
                if last and last > incident.opened_at - (patience or timedelta()):
                    yield Cleared(topic, "Runs are arriving again.")
                continue
            resolved_at = situation.resolved_at(topic)
            since = last or self._expected_since[topic]
            if self._was_dismissed(situation, topic, since):
                if topic not in self._expected_since:
                    continue
                since = max(since, resolved_at)
            quiet = listened_between(situation.uptime, since, now - situation.backlog)
            if patience and quiet >= patience:
                yield _firing(situation, topic, patience, last)

    @staticmethod
    def _was_dismissed(situation: Situation, topic: Topic, last_heard: datetime) -> bool:
        """Say whether the last incident was resolved by hand, with nothing heard since."""
        previous = situation.incidents.get(topic)
        return previous is not None and last_heard < previous.opened_at

    @staticmethod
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
            topic = _topic(situation, series.chain)
            if policy.watches(topic) and policy.of(series.chain).judges(series.environment):
                heard[topic] = max(heard.get(topic, EPOCH), moment)
        return heard


def summary(topic: Topic, patience: timedelta) -> str:
    subject = wording.subject(topic.chain, topic.environment)
    return f"{subject} has sent nothing for {wording.length(patience)}."


def _topic(situation: Situation, chain: str) -> Topic:
    return Topic(Kind.NO_DATA, "", chain, situation.policy.of(chain).environment or "")


def _firing(
    situation: Situation, topic: Topic, patience: timedelta, last: datetime | None
) -> Firing:
    if last:
        local = last.astimezone(situation.policy.zone)
        detail = f"Its last span came at {local:%Y-%m-%d %H:%M %Z}."
    else:
        detail = "No recent run has this name. Check the spelling in the config."
    return Firing(
        topic,
        situation.policy.severity(topic),
        summary(topic, patience),
        wording.link("/chain", chain=topic.chain, environment=topic.environment),
        (detail, "Either it is not running, or its spans do not reach chainslo."),
    )

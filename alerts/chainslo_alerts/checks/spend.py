"""Dollars in the last hour and the last 24 hours, per chain and for all of them."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation, dashboard_link
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_analysis.text import wording
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic

PERIODS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
# Spend that hovers at its limit would otherwise page on every crossing.
_RESOLVES_AT = 0.9
_MOST_CHAINS_NAMED = 3


def overspending(situation: Situation) -> Iterator[Finding]:
    policy, now = situation.policy, situation.now
    if not policy.limits_spend:
        return
    # After a resolve by hand, the spend since then has to pass the limit by itself.
    dismissals = {
        topic: at
        for topic in situation.incidents
        if topic.kind == AlertKind.SPEND
        and (at := situation.dismissed_at(topic)) > now - PERIODS[topic.rule]
    }
    starts = [now - period for period in PERIODS.values()]
    since = signals.spend(situation.database, [*starts, *dismissals.values()])
    chains = {"", *since[starts[0]], *(each.chain for each in situation.open_of(AlertKind.SPEND))}
    for rule, start in zip(PERIODS, starts, strict=True):
        for topic in filter(
            policy.watches, (Topic(AlertKind.SPEND, rule, c) for c in sorted(chains))
        ):
            if topic in dismissals and not _is_over(policy, topic, since[dismissals[topic]]):
                continue
            if finding := decide(policy, topic, since[start], start, bool(situation.open(topic))):
                yield finding


def decide(
    policy: Policy, topic: Topic, by_chain: Mapping[str, float], since: datetime, is_open: bool
) -> Finding | None:
    """`by_chain` holds the dollars spent in the topic's period, which began at `since`."""
    spent, limit = _spent(topic, by_chain), _limit(policy, topic)
    if not (spent <= _RESOLVES_AT * limit if is_open else _is_over(policy, topic, by_chain)):
        return None
    period, dollars = wording.last(PERIODS[topic.rule]), wording.dollars(spent)
    if is_open:
        return Cleared(topic, f"Spend in {period} is down to {dollars}.")
    return Firing(
        topic,
        policy.severity(topic),
        f"{wording.name(topic.chain) or 'All chains together'} spent {dollars} in {period}, "
        f"over the limit of {wording.dollars(limit)}.",
        dashboard_link("/runs", chain=topic.chain, sort="cost", active_since=since),
        () if topic.chain else (_biggest(by_chain),),
    )


def _is_over(policy: Policy, topic: Topic, by_chain: Mapping[str, float]) -> bool:
    return _spent(topic, by_chain) > _limit(policy, topic)


def _spent(topic: Topic, by_chain: Mapping[str, float]) -> float:
    return round(by_chain.get(topic.chain, 0) if topic.chain else sum(by_chain.values()), 9)


def _limit(policy: Policy, topic: Topic) -> float:
    return (policy.of(topic.chain).max_spend if topic.chain else policy.max_spend)[topic.rule]


def _biggest(by_chain: Mapping[str, float]) -> str:
    top = sorted(by_chain.items(), key=lambda pair: -pair[1])[:_MOST_CHAINS_NAMED]
    named = (f"{wording.name(chain)} ({wording.dollars(spent)})" for chain, spent in top if spent)
    return f"Most went to {', '.join(named)}."

"""Dollars in the last hour and the last 24 hours, per chain and for all of them."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from chainslo_alerts import wording
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.policy import Kind, Policy
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic

PERIODS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
# Spend that hovers at its limit would otherwise page on every crossing.
RESOLVES_AT = 0.9
_MOST_CHAINS_NAMED = 3


def overspending(situation: Situation) -> Iterator[Finding]:
    policy = situation.policy
    if not (policy.max_spend or any(chain.max_spend for chain in policy.each())):
        return
    spends = signals.spend(situation.database, situation.now)
    chains = {"", *(each.chain for each in spends)}
    chains |= {incident.chain for incident in situation.open_of(Kind.SPEND)}
    for rule, period in PERIODS.items():
        by_chain: dict[str, float] = {each.chain: getattr(each, rule) for each in spends}
        for topic in filter(policy.watches, (Topic(Kind.SPEND, rule, c) for c in sorted(chains))):
            spent = by_chain.get(topic.chain, 0) if topic.chain else sum(by_chain.values())
            if situation.open(topic):
                if spent <= RESOLVES_AT * limit(policy, topic):
                    now_at = f"{wording.last(period)} is down to {wording.dollars(spent)}"
                    yield Cleared(topic, f"Spend in {now_at}.")
            elif round(spent, 9) > limit(policy, topic):
                since = situation.now - period
                yield Firing(
                    topic,
                    policy.severity(topic),
                    summary(policy, topic, spent),
                    wording.link("/runs", chain=topic.chain, sort="cost", since=since),
                    () if topic.chain else (_biggest(by_chain),),
                )


def limit(policy: Policy, topic: Topic) -> float:
    return (policy.of(topic.chain).max_spend if topic.chain else policy.max_spend)[topic.rule]


def summary(policy: Policy, topic: Topic, spent: float) -> str:
    return (
        f"{wording.name(topic.chain) or 'All chains together'} spent {wording.dollars(spent)} in "
        f"{wording.last(PERIODS[topic.rule])}, over the limit of "
        f"{wording.dollars(limit(policy, topic))}."
    )


def _biggest(by_chain: Mapping[str, float]) -> str:
    top = sorted(by_chain.items(), key=lambda pair: -pair[1])[:_MOST_CHAINS_NAMED]
    named = (f"{wording.name(chain)} ({wording.dollars(spent)})" for chain, spent in top if spent)
    return f"Most went to {', '.join(named)}."

"""Error budgets that are spent over their whole window."""

from collections.abc import Iterator

from chainslo_alerts import wording
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.checks.burns import is_paging
from chainslo_alerts.policy import ChainPolicy, Kind
from chainslo_alerts.rule import is_regained, is_spent
from chainslo_alerts.sentences import counts_sentence
from chainslo_storage.alerting.counts import Counts, Slices, count_slices
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import OBJECTIVES, Series
from chainslo_storage.clock import microseconds


def spent_budgets(situation: Situation) -> Iterator[Finding]:
    policy, now = situation.policy, microseconds(situation.now)
    cuts = [microseconds(situation.now - each.window) for each in policy.each() if each.objectives]
    if not cuts:
        return
    slices = count_slices(situation.database, situation.thresholds, cuts, now)
    topics = {Topic(Kind.BUDGET_SPENT, name, *series) for series in slices for name in OBJECTIVES}
    topics |= {incident.topic for incident in situation.open_of(Kind.BUDGET_SPENT)}
    for topic in sorted(filter(policy.watches, topics)):
        chain, series = policy.of(topic.chain), Series(topic.chain, topic.environment)
        objective, period = chain.objectives[topic.rule], wording.last(chain.window)
        since = microseconds(situation.now - chain.window)
        counts = slices.get(series, Slices()).between(topic.rule, since, now)
        if situation.open(topic):
            if is_regained(objective.budget, counts):
                state = "has budget again" if counts.runs else "has had no runs"
                yield Cleared(topic, f"Over {period}, the {topic.rule} objective {state}.")
        elif is_spent(objective.budget, counts) and not is_paging(situation, topic.rule, series):
            yield Firing(
                topic,
                policy.severity(topic),
                summary(topic, chain, counts),
                wording.link("/chain", chain=topic.chain, environment=topic.environment),
            )


def summary(topic: Topic, chain: ChainPolicy, counts: Counts) -> str:
    subject = wording.subject(topic.chain, topic.environment)
    period = f"in {wording.last(chain.window)}"
    sentence = counts_sentence(chain.objectives[topic.rule], counts, period)
    return f"{subject} has spent its {topic.rule} error budget: {sentence}"

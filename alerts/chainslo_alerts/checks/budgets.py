"""Error budgets that are spent over their whole window."""

from collections.abc import Iterator

from chainslo_alerts.checks.base import (
    UNFOUNDED,
    Cleared,
    Finding,
    Firing,
    Situation,
    dashboard_link,
)
from chainslo_alerts.checks.burns import is_paging
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_alerts.rule.burn_rate import is_regained, is_spent
from chainslo_alerts.rule.detector import counts_sentence
from chainslo_analysis.text import wording
from chainslo_storage.alerting.counts import Counts, Range, Slices, count_ranges, count_slices
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import Series
from chainslo_storage.clock import microseconds


def spent_budgets(situation: Situation) -> Iterator[Finding]:
    policy, now = situation.policy, microseconds(situation.now)
    cuts = [microseconds(situation.now - each.window) for each in policy.each() if each.objectives]
    if not cuts:
        return
    slices = count_slices(situation.database, situation.thresholds, cuts, now)
    topics = {
        Topic(AlertKind.BUDGET_SPENT, name, *series)
        for series in slices
        for name in policy.objective_names
    }
    topics |= {incident.topic for incident in situation.open_of(AlertKind.BUDGET_SPENT)}
    whole = {
        topic: slices.get(_series(topic), Slices()).between(
            topic.rule, _start(situation, topic), now
        )
        for topic in sorted(filter(policy.watches, topics))
    }
    ranges = {topic: span for topic in whole if (span := _must_be_spent(situation, topic))}
    wanted = {(_series(topic), span) for topic, span in ranges.items()}
    range_counts = count_ranges(situation.database, situation.thresholds, wanted)
    for topic, counts in whole.items():
        is_open = bool(situation.open(topic))
        paging = is_paging(situation, topic.rule, _series(topic))
        finding = decide(policy, topic, counts, is_open, paging)
        if topic in ranges:
            budget = policy.of(topic.chain).objectives[topic.rule].budget
            basis = range_counts.get((_series(topic), ranges[topic]), {}).get(topic.rule, Counts())
            if not is_open:
                finding = finding if is_spent(budget, basis) else None
            elif not (finding or is_spent(budget, basis) or is_spent(budget, counts)):
                finding = Cleared(topic, UNFOUNDED)
        if finding:
            yield finding


def decide(
    policy: Policy, topic: Topic, counts: Counts, is_open: bool, paging: bool
) -> Finding | None:
    """Decide on the runs of the objective's whole window. A page for it holds the ticket back."""
    chain = policy.of(topic.chain)
    objective = chain.objectives[topic.rule]
    if is_open and is_regained(objective.budget, counts):
        state = "has budget again" if counts.runs else "has had no runs"
        period = wording.last(chain.window)
        return Cleared(topic, f"Over {period}, the {topic.rule} objective {state}.")
    if is_open or paging or not is_spent(objective.budget, counts):
        return None
    subject = wording.subject(topic.chain, topic.environment)
    sentence = counts_sentence(objective, counts, f"in {wording.last(chain.window)}")
    return Firing(
        topic,
        policy.severity(topic),
        f"{subject} has spent its {topic.rule} error budget: {sentence}",
        dashboard_link("/chain", chain=topic.chain, environment=topic.environment),
    )


def _must_be_spent(situation: Situation, topic: Topic) -> Range | None:
    """Return the runs that a ticket rests on, where they are not just the trailing window's.

    An open one rests on the window at its opening. After a resolve by hand, the runs since then
    have to overspend by themselves.
    """
    if incident := situation.open(topic):
        window = situation.policy.of(topic.chain).window
        return microseconds(incident.opened_at - window), microseconds(incident.opened_at)
    dismissed = microseconds(situation.dismissed_at(topic))
    recent = dismissed > _start(situation, topic)
    return (dismissed, microseconds(situation.now)) if recent else None


def _start(situation: Situation, topic: Topic) -> int:
    return microseconds(situation.now - situation.policy.of(topic.chain).window)


def _series(topic: Topic) -> Series:
    return Series(topic.chain, topic.environment)

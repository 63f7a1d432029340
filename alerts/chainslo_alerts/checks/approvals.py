"""Calls of an `approval_required` tool that nobody approved."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation, dashboard_link
from chainslo_alerts.policy import AlertKind
from chainslo_analysis.text import wording
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.signals import Bypass

# Another process may have recorded the approval, and agents try again every ten seconds at most.
LATE_SPANS = timedelta(seconds=30)
QUIET = timedelta(days=1)


def bypassed_approvals(situation: Situation) -> Iterator[Finding]:
    policy, now = situation.policy, situation.now
    if situation.behind or not any(chain.requires_approvals for chain in policy.each()):
        return
    found: dict[Topic, list[Bypass]] = defaultdict(list)
    for run in signals.bypasses(situation.database, now - QUIET):
        topic = Topic(AlertKind.APPROVAL_BYPASS, "", run.chain, run.environment)
        is_due = run.received_at + LATE_SPANS <= now or situation.open(topic)
        if is_due and run.received_at > situation.dismissed_at(topic):
            found[topic].append(run)
    for incident in situation.open_of(AlertKind.APPROVAL_BYPASS):
        if incident.topic not in found:
            yield Cleared(incident.topic, f"No unapproved call in {wording.last(QUIET)}.")
    for topic, runs in found.items():
        tools = sorted({tool for run in runs for tool in run.tools})
        names = wording.shorten(", ".join(map(wording.name, tools)), 300)
        yield Firing(
            topic,
            policy.severity(topic),
            f"{wording.subject(topic.chain, topic.environment)}: {names} ran without approval "
            f"in {wording.counted(len(runs), 'run')}.",
            dashboard_link(
                "/runs",
                chain=topic.chain,
                environment=topic.environment,
                approval_bypass=runs[0].tools[0],
            ),
            (f"The latest: {policy.base_url}/runs/{runs[0].run_id}",),
        )

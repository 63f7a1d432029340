"""Runs that loop, or pass `runaway_over`. Judging says how much each deserves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation, dashboard_link
from chainslo_alerts.policy import PAGE, TICKET, AlertKind
from chainslo_analysis.text import wording
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.signals import FlaggedRun

# A loop that a cap ends within this time needs nobody woken.
GRACE = timedelta(minutes=1)
QUIET = timedelta(minutes=15)


def runaways(situation: Situation) -> Iterator[Finding]:
    policy, now = situation.policy, situation.now
    found: dict[Topic, list[FlaggedRun]] = defaultdict(list)
    for run in signals.runaways(situation.database, now - QUIET):
        topic = Topic(AlertKind.RUNAWAY, "", run.chain, run.environment)
        if run.flagged_at > situation.dismissed_at(topic):
            found[topic].append(run)
    for incident in situation.open_of(AlertKind.RUNAWAY):
        if incident.topic not in found:
            yield Cleared(incident.topic, f"No runaway run for {wording.length(QUIET)}.")
    for topic, runs in found.items():
        told = [
            (urgency(run.severity, run.flagged_at, run.heard_at, run.running), run) for run in runs
        ]
        if due := [(severity, run) for (severity, at), run in told if at <= now]:
            severity, run = max(due, key=lambda each: (each[0] == PAGE, each[1].cost_usd))
            yield Firing(
                topic,
                policy.severity(topic, severity),
                _summary(run, goes_on=severity == PAGE),
                dashboard_link("/runaways", chain=topic.chain),
                tuple(_details(run, runs, policy.base_url)),
            )


def urgency(
    most: str, flagged_at: datetime, heard_at: datetime, running: bool
) -> tuple[str, datetime]:
    """Return the severity that a flagged run calls for, up to `most`, and from when.

    Until it has stopped, gone on or gone quiet, there is no telling a ticket from a page.
    """
    if not running:
        return TICKET, heard_at
    if heard_at >= flagged_at + GRACE:
        return most, flagged_at + GRACE
    return TICKET, heard_at + GRACE


def _summary(run: FlaggedRun, goes_on: bool) -> str:
    if run.reason == "loop":
        block = wording.shorten(", ".join(map(wording.name, run.block)), 300)
        deed = f"repeated {block} {run.repeats:,} times"
    elif run.reason == "repeats":
        deed = f"called {wording.name(run.block[0])} with one input {run.repeats:,} times in a row"
    elif run.reason == "calls":
        deed = f"made {run.calls:,} calls"
    else:
        deed = f"cost {wording.dollars(run.cost_usd)}"
    story = f"has {deed} and is still going" if goes_on else deed
    return f"{wording.subject(run.chain, run.environment)}: a runaway run {story}."


def _details(run: FlaggedRun, runs: Sequence[FlaggedRun], base_url: str) -> Iterator[str]:
    place = f", and is in {wording.name(run.step)}" if run.step else ""
    yield (
        f"It has cost {wording.dollars(run.cost_usd)} in "
        f"{wording.counted(run.calls, 'call')}{place}: {base_url}/runs/{run.run_id}"
    )
    if len(runs) > 1:
        yield (
            f"{len(runs):,} runaway runs in {wording.last(QUIET)} have cost "
            f"{wording.dollars(sum(each.cost_usd for each in runs))} together."
        )

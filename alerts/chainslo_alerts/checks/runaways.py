"""Runs that loop, or pass `runaway_over`."""

from collections.abc import Iterator
from datetime import timedelta

from chainslo_alerts import wording
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.policy import PAGE, TICKET, Kind
from chainslo_storage.alerting import signals
from chainslo_storage.alerting.incidents import Topic

# A loop that a cap ends within this time needs nobody woken.
GRACE = timedelta(minutes=1)
QUIET = timedelta(minutes=15)


def runaways(situation: Situation) -> Iterator[Finding]:
    found = {
        Topic(Kind.RUNAWAY, "", each.chain, each.environment): each
        for each in signals.runaways(situation.database, situation.now, QUIET, GRACE)
    }
    for incident in situation.open_of(Kind.RUNAWAY):
        if incident.topic not in found:
            yield Cleared(incident.topic, f"No runaway run for {wording.length(QUIET)}.")
    for topic, flagged in found.items():
        # Until a run has stopped or gone on, there is no telling a ticket from a page.
        if (flagged.persists or flagged.settled) and flagged.heard_at > situation.resolved_at(
            topic
        ):
            yield Firing(
                topic,
                situation.policy.severity(topic, PAGE if flagged.persists else TICKET),
                _summary(flagged),
                wording.link("/runaways", chain=topic.chain),
                tuple(_details(flagged, situation.policy.base_url)),
            )


def _summary(flagged: signals.Runaways) -> str:
    if flagged.reason == "loop":
        block = wording.shorten(", ".join(map(wording.name, flagged.block)), 300)
        deed = f"repeated {block} {flagged.repeats:,} times"
    elif flagged.reason == "calls":
        deed = f"made {flagged.calls:,} calls"
    else:
        deed = f"cost {wording.dollars(flagged.cost_usd)}"
    story = f"has {deed} and is still going" if flagged.persists else deed
    return f"{wording.subject(flagged.chain, flagged.environment)}: a runaway run {story}."


def _details(flagged: signals.Runaways, base_url: str) -> Iterator[str]:
    place = f", and is in {wording.name(flagged.step)}" if flagged.step else ""
    yield (
        f"It has cost {wording.dollars(flagged.cost_usd)} in "
        f"{wording.counted(flagged.calls, 'call')}{place}: {base_url}/runs/{flagged.run_id}"
    )
    if flagged.runs > 1:
        yield (
            f"{flagged.runs:,} runaway runs in {wording.last(QUIET)} have cost "
            f"{wording.dollars(flagged.total_cost_usd)} together."
        )

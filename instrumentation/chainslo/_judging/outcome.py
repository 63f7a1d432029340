"""From a run's facts and its chain's rules to its outcome."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from chainslo._judging.facts import AttemptFacts, Facts, StepFacts
from chainslo._judging.rules import ChainRules
from chainslo._judging.spans import OWN_SOURCE
from chainslo._judging.vocabulary import OPEN_OUTCOMES, STEP_SEPARATOR, Outcome

Outages = Sequence[tuple[int, int]]
"""When the server could take no spans, oldest first."""

_MICROSECOND = timedelta(microseconds=1)
_NEVER_ENDED = (Outcome.RUNNING, Outcome.ABANDONED)


class Judgement(NamedTuple):
    """Each field is the column of `runs` that has its name."""

    outcome: str
    verdict: str
    stopped_at: str
    open_step: str
    abandoned_by: str
    """The time-out that gave it up."""
    placed_at: int
    """Where alerts count it."""
    deadline: int
    """When an open run becomes abandoned, and 0 for any other."""
    attempts: list[AttemptFacts]
    steps: list[StepFacts]
    """These two are the facts' own, with what never ended marked `running` or `abandoned`."""


def judge(facts: Facts, rules: ChainRules, now: int, outages: Outages = ()) -> Judgement:
    """`now` is the latest time, in microseconds, up to which every span that came is in `facts`."""
    latest, attempts, steps = facts.attempts[-1], facts.attempts, facts.steps
    outcome, step = latest.outcome, latest.stopped_at
    placed_at = latest.started_at + facts.clock_offset * 10**6
    abandoned_by, deadline = "", 0
    if outcome == Outcome.COMPLETED:
        step = _first_missing(facts, rules)
        outcome = Outcome.INCOMPLETE if step else outcome
    elif outcome == Outcome.WAITING and facts.replaced:
        outcome = Outcome.CANCELLED
    elif outcome == Outcome.WAITING or outcome in _NEVER_ENDED:
        due, time_out = _first_time_out(facts, rules, outages)
        if due > now:
            outcome, deadline = Outcome.RUNNING if outcome in _NEVER_ENDED else outcome, due
        else:
            outcome, abandoned_by = Outcome.ABANDONED, time_out
            # These two come so long after the start that no alert's window would still hold it.
            placed_at = due if time_out in ("stall_after", "max_wait") else placed_at
        if latest.outcome in _NEVER_ENDED:
            attempts = [*attempts[:-1], latest._replace(outcome=outcome)]
            steps = [
                each._replace(outcome=outcome) if each.outcome in _NEVER_ENDED else each
                for each in steps
            ]
    return Judgement(
        outcome=outcome,
        verdict=verdict(outcome, rules),
        stopped_at="" if outcome == Outcome.RUNNING else step,
        open_step=step if deadline else "",
        abandoned_by=abandoned_by,
        placed_at=placed_at,
        deadline=deadline,
        attempts=attempts,
        steps=steps,
    )


def verdict(outcome: str, rules: ChainRules) -> str:
    """Return how an outcome counts in the chain's completion rate."""
    if outcome in rules.ignore:
        return "ignored"
    if outcome in OPEN_OUTCOMES:
        return "open"
    return "good" if outcome in rules.good else "bad"


def _first_missing(facts: Facts, rules: ChainRules) -> str:
    if not (rules.required_steps or rules.required_tools):
        return ""
    if _spellings(step.name for step in facts.steps).intersection(rules.exempt_steps):
        return ""
    succeeded = _spellings(facts.succeeded_steps)
    missing = [step for step in rules.required_steps if step not in succeeded]
    missing += [tool for tool in rules.required_tools if tool not in facts.succeeded_tools]
    return missing[0] if missing else ""


def _spellings(paths: Iterable[str]) -> set[str]:
    """A rule may name a step by its full path or by its last segment."""
    return {name for path in paths for name in (path, path.rpartition(STEP_SEPARATOR)[2])}


def _first_time_out(facts: Facts, rules: ChainRules, outages: Outages) -> tuple[int, str]:
    if facts.attempts[-1].outcome == Outcome.WAITING:
        return due_at(facts.progress_at, rules.max_wait, outages), "max_wait"
    stalled = due_at(facts.progress_at, rules.stall_after, outages), "stall_after"
    if facts.source != OWN_SOURCE:
        return stalled  # Other producers send no heartbeats.
    return min((due_at(facts.received_at, rules.abandon_after, outages), "abandon_after"), stalled)


def due_at(since: int, time_out: timedelta, outages: Outages) -> int:
    """Return when a time-out ends. It stands still while the server can take no spans."""
    due = since + time_out // _MICROSECOND
    for start, end in outages:
        if start < due and end > since:
            due += end - max(start, since)
    return due

"""From a run's facts and its chain's rules to its outcome."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from chainslo._judging.facts import AttemptFacts, Facts, Feedback, StepFacts
from chainslo._judging.rules import ChainRules
from chainslo._judging.spans import OWN_SOURCE
from chainslo._judging.vocabulary import (
    DURABLE,
    FEEDBACK_ERROR_PREFIX,
    GAVE_UP,
    OPEN_OUTCOMES,
    STEP_SEPARATOR,
    Ending,
    Outcome,
)

Outages = Sequence[tuple[int, int]]
"""When the server could take no spans, oldest first."""

ONLY_REPORTED = (Ending.LAST_MODEL_ERROR,)
"""These count only for a chain that rejects them. The others count unless it accepts them."""

_OUTCOME_OF_ENDING: dict[str, Outcome] = {
    Ending.ANSWER_CUT_OFF: Outcome.LIMITED,
    Ending.LAST_STEP: Outcome.LIMITED,
    Ending.DEAD_END: Outcome.INCOMPLETE,
}
_MICROSECOND = timedelta(microseconds=1)
_NEVER_ENDED = (Outcome.RUNNING, Outcome.ABANDONED)


class Judgement(NamedTuple):
    """Each field is the column of `runs` that has its name."""

    outcome: str
    verdict: str
    error_type: str
    stopped_at: str
    stopped_tool: str
    open_step: str
    abandoned_by: str
    """The time-out that gave it up."""
    placed_at: int
    """Where alerts count it."""
    deadline: int
    """When an open run becomes abandoned, and 0 for any other."""
    feedback: list[Feedback]
    """The latest of each name."""
    attempts: list[AttemptFacts]
    steps: list[StepFacts]
    """These two are the facts' own, with what never ended marked `running` or `abandoned`."""


class _Ruling(NamedTuple):
    outcome: str
    step: str = ""
    tool: str = ""
    error: str = ""


def judge(
    facts: Facts, rules: ChainRules, feedback: Iterable[Feedback], now: int, outages: Outages = ()
) -> Judgement:
    """`now` is the latest time, in microseconds, up to which every span that came is in `facts`."""
    latest, attempts, steps = facts.attempts[-1], facts.attempts, facts.steps
    outcome, step, tool = latest.outcome, latest.stopped_at, facts.deciding_tool
    error, given = latest.error_type, latest_feedback(feedback)
    placed_at = latest.started_at + facts.clock_offset * 10**6
    abandoned_by, deadline, is_resumed = "", 0, False
    if outcome == Outcome.COMPLETED:
        outcome, step, tool, error = _rule_on_return(facts, rules, given)
    elif outcome == Outcome.WAITING and facts.replaced:
        # Another producer's resume is a run of its own, which counts in this one's place.
        is_resumed = facts.source != OWN_SOURCE
        outcome = Outcome.COMPLETED if is_resumed else Outcome.CANCELLED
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
    errors = (error, facts.error_code) if error else ()
    return Judgement(
        outcome=outcome,
        verdict="ignored" if is_resumed else _verdict(outcome, errors, rules),
        error_type=error,
        stopped_at="" if outcome == Outcome.RUNNING else step,
        stopped_tool=tool,
        open_step=step if deadline else "",
        abandoned_by=abandoned_by,
        placed_at=placed_at,
        deadline=deadline,
        feedback=given,
        attempts=attempts,
        steps=steps,
    )


def judge_again(
    facts: Facts, before: Judgement, rules: ChainRules, feedback: Iterable[Feedback]
) -> Judgement:
    """For a run that was stored without all its facts: what they decided stands."""
    given = latest_feedback(feedback)
    ruling = _Ruling(before.outcome, before.stopped_at, before.stopped_tool, before.error_type)
    if ruling.outcome == Outcome.COMPLETED or ruling.error.startswith(
        (GAVE_UP, FEEDBACK_ERROR_PREFIX)
    ):
        ruling = _gave_up(facts, rules) or _failed_feedback(given, rules) or _Ruling("completed")
    return before._replace(
        outcome=ruling.outcome,
        verdict=_verdict(ruling.outcome, (ruling.error,), rules),
        error_type=ruling.error,
        stopped_at=ruling.step,
        stopped_tool=ruling.tool,
        feedback=given,
    )


def latest_feedback(feedback: Iterable[Feedback]) -> list[Feedback]:
    # Of two that were given at the same moment, the failure stands, in whatever order they come.
    in_order = sorted(feedback, key=lambda each: (each.name, each.given_at, each.passed is False))
    return list({each.name: each for each in in_order}.values())


def is_counted(ending: str, rules: ChainRules) -> bool:
    """Whether this ending turns a run of the chain bad."""
    return ending in rules.reject or not (ending in rules.accept or ending in ONLY_REPORTED)


def _verdict(outcome: str, errors: Iterable[str], rules: ChainRules) -> str:
    """Return how an outcome counts in the chain's completion rate."""
    if outcome in rules.ignore:
        return "ignored"
    if outcome in OPEN_OUTCOMES:
        return "open"
    if any(error in rules.ignore_errors for error in errors):
        return "ignored"
    return "good" if outcome in rules.good else "bad"


def _rule_on_return(facts: Facts, rules: ChainRules, feedback: Sequence[Feedback]) -> _Ruling:
    if facts.ending and is_counted(facts.ending, rules):
        outcome = _OUTCOME_OF_ENDING.get(facts.ending, Outcome.FAILED)
        return _Ruling(outcome, facts.ending_step, facts.deciding_tool, facts.ending)
    return (
        _capped_step(facts)
        or _gave_up(facts, rules)
        or _first_missing(facts, rules)
        or _failed_feedback(feedback, rules)
        or _Ruling(Outcome.COMPLETED)
    )


def _capped_step(facts: Facts) -> _Ruling | None:
    """A durable workflow gets an activity's result, and cannot know that a cap cut it short."""
    steps = facts.steps if facts.framework in DURABLE else ()
    capped = [step.name for step in steps if step.outcome == Outcome.LIMITED]
    return _Ruling(Outcome.LIMITED, capped[-1]) if capped else None


def _first_missing(facts: Facts, rules: ChainRules) -> _Ruling | None:
    if not (rules.required_steps or rules.required_tools):
        return None
    if _spellings(step.name for step in facts.steps).intersection(rules.exempt_steps):
        return None
    succeeded = _spellings(facts.succeeded_steps)
    for step in rules.required_steps:
        if step not in succeeded:
            return _Ruling(Outcome.INCOMPLETE, step)
    for tool in rules.required_tools:
        if tool not in facts.succeeded_tools:
            return _Ruling(Outcome.INCOMPLETE, tool, tool)
    return None


def _gave_up(facts: Facts, rules: ChainRules) -> _Ruling | None:
    for step in facts.steps if rules.failure_steps else ():
        if _spellings([step.name]).intersection(rules.failure_steps):
            return _Ruling(Outcome.INCOMPLETE, step.name, error=GAVE_UP)
    for tool in rules.failure_tools:
        if tool in facts.succeeded_tools or any(each.name == tool for each in facts.tools):
            return _Ruling(Outcome.INCOMPLETE, tool=tool, error=GAVE_UP)
    return None


def _failed_feedback(feedback: Sequence[Feedback], rules: ChainRules) -> _Ruling | None:
    for each in feedback:
        if each.passed is False and each.name in rules.required_feedback:
            return _Ruling(Outcome.INCOMPLETE, each.step, error=FEEDBACK_ERROR_PREFIX + each.name)
    return None


def _spellings(paths: Iterable[str]) -> set[str]:
    """A rule may name a step by its full path or by its last segment."""
    return {name for path in paths for name in (path, path.rpartition(STEP_SEPARATOR)[2])}


def _first_time_out(facts: Facts, rules: ChainRules, outages: Outages) -> tuple[int, str]:
    if facts.attempts[-1].outcome == Outcome.WAITING:
        return due_at(facts.progress_at, rules.max_wait, outages), "max_wait"
    stalled = due_at(facts.progress_at, rules.stall_after, outages), "stall_after"
    if facts.source != OWN_SOURCE or facts.framework in DURABLE:
        return stalled  # These send no regular heartbeats.
    return min((due_at(facts.received_at, rules.abandon_after, outages), "abandon_after"), stalled)


def due_at(since: int, time_out: timedelta, outages: Outages) -> int:
    """Return when a time-out ends. It stands still while the server can take no spans."""
    due = since + time_out // _MICROSECOND
    for start, end in outages:
        if start < due and end > since:
            due += end - max(start, since)
    return due

"""Whether a chain is fit to deploy. Too little data never passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from chainslo_analysis.chains.comparisons import version_before
from chainslo_analysis.chains.differences import MARGIN, RUNS_TO_COMPARE, Pair, differences
from chainslo_analysis.chains.summaries import proportion
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.text import wording
from chainslo_storage.alerting.judged_runs import feedback_name
from chainslo_storage.database import Database
from chainslo_storage.queries.feedback import unconfirmed
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import (
    GroupKey,
    GroupTotals,
    Totals,
    compared_totals,
    objective_totals,
)
from chainslo_storage.queries.versions import version_history, when_they_ran
from chainslo_storage.rollup.queue import BEHIND, backlog

Result = Literal["passed", "failed", "not_enough_runs"]

_Counted = TypeVar("_Counted", bound=Totals)


class Promise(NamedTuple):
    """One of the chain's objectives."""

    name: str
    target: float
    under: float | None = None


@dataclass(frozen=True)
class Condition:
    condition: str
    """`min_completion`, `not_worse_than`, `cost`, `duration` or `feedback:NAME`."""
    result: Result
    reason: str
    pending: bool = False
    """Runs that are not counted yet could change the result, so it is worth asking again."""


@dataclass(frozen=True)
class GateAnswer:
    chain: str
    result: Result
    pending: bool
    good: int
    bad: int
    open_runs: int
    completion_rate: float | None
    conditions: list[Condition]
    backlog_seconds: float
    """How long the oldest spans that this check could not yet see have waited."""


def check(
    database: Database,
    calendar: Calendar,
    selection: Selection,
    *,
    min_completion: float | None = None,
    not_worse_than: str | None = None,
    min_runs: int | None = None,
    confident: bool = False,
    require_feedback: Sequence[str] = (),
    baseline_environment: str | None = None,
    objectives: Sequence[Promise] = (),
) -> GateAnswer:
    """Check the selected runs. With `confident`, the whole 95% interval must pass.

    A run that failed any of `require_feedback` is bad, and one that lacks any is still open.
    With no threshold, the runs are held to `objectives`, and a version to the one before it.
    """
    chain, version = selection.chain, selection.version
    if chain is None:
        raise BadQuestion("A check needs a chain.")
    if min_completion is not None or not_worse_than is not None:
        objectives = () if min_completion is None else [Promise("completion", min_completion)]
    elif version is not None:
        not_worse_than = _replaced_version(database, selection, baseline_environment)
    if not objectives and not_worse_than is None:
        raise BadQuestion(
            f"{wording.name(chain)} has no objective. A check then needs a minimum completion, "
            "or a version to be not worse than."
        )
    is_itself = version == not_worse_than and baseline_environment in (None, selection.environment)
    if not_worse_than is not None and (version is None or is_itself):
        raise BadQuestion(f"Name another version to compare with {not_worse_than!r}.")
    waiting = backlog(database, calendar.now)
    totals, awaited = _confirmed(database, selection, require_feedback)

    conditions = []
    for promise in objectives:
        counted: Totals = totals
        if promise.name != "completion":
            counted = objective_totals(database, selection, promise.name, promise.under)
        conditions.append(
            _however_they_end(partial(_at_least, promise, min_runs or 1, confident), counted)
        )
    if not_worse_than is not None:
        needed = min_runs or RUNS_TO_COMPARE
        place = selection.environment if baseline_environment is None else baseline_environment
        earlier = replace(selection, version=not_worse_than, environment=place)
        other, _ = _confirmed(database, earlier, require_feedback)
        known = [e for e in version_history(database, earlier) if e.key.value == not_worse_than]
        if known and proportion(other).decided < needed:
            ever = replace(when_they_ran(earlier, known), version=not_worse_than)
            other, _ = _confirmed(database, ever, require_feedback)
        not_worse = partial(_not_worse, not_worse_than, needed, confident)
        conditions.append(_however_they_end(not_worse, totals, other))
    if awaited:
        lack = (
            f"Still without {wording.listed(require_feedback)}: {wording.counted(awaited, 'run')}."
        )
        conditions = [_pending(c, lack) if c.pending else c for c in conditions]
    if waiting > BEHIND:
        lag = f"The figures are {waiting.total_seconds():,.0f} seconds behind."
        conditions = [_pending(c, lag) if c.result == "passed" else c for c in conditions]

    results = {condition.result for condition in conditions}
    worst_first: tuple[Result, ...] = ("failed", "not_enough_runs", "passed")
    return GateAnswer(
        chain=chain,
        result=next(result for result in worst_first if result in results),
        pending="failed" not in results and any(condition.pending for condition in conditions),
        good=totals.good,
        bad=totals.bad,
        open_runs=totals.runs - totals.finished,
        completion_rate=proportion(totals).rate,
        conditions=conditions,
        backlog_seconds=waiting.total_seconds(),
    )


def _replaced_version(database: Database, selection: Selection, place: str | None) -> str | None:
    """The version before the checked one, if it has enough runs to compare with."""
    where = selection.environment if place is None else place
    history = version_history(database, replace(selection, environment=where))
    own = [each.key for each in history if each.key.value == selection.version]
    key = own[-1] if own else GroupKey(selection.chain or "", where, selection.version or "")
    before = version_before(key, history)
    return before.key.value if before and before.decided >= RUNS_TO_COMPARE else None


def _confirmed(
    database: Database, selection: Selection, names: Sequence[str]
) -> tuple[GroupTotals, int]:
    """Return the totals as this feedback leaves them, and how many runs still lack it."""
    totals = compared_totals(database, selection)
    failed, awaited = unconfirmed(database, selection, names) if names else (0, 0)
    good, bad = totals.good - failed - awaited, totals.bad + failed
    return replace(totals, good=good, bad=bad, finished=totals.finished - awaited), awaited


def _however_they_end(decide: Callable[..., Condition], own: Totals, *others: Totals) -> Condition:
    """Give a result only if it holds whichever way the running and waiting runs end."""
    so_far = decide(own, *others)
    still_open = sum(each.runs - each.finished for each in (own, *others))
    best, worst = (
        decide(_ended(own, well), *(_ended(other, not well) for other in others)).result
        for well in (True, False)
    )
    if best == "failed" and so_far.result != "failed":
        reason = f"{_described(own)}, which fails however the open runs end."
        return replace(so_far, result="failed", reason=reason)
    if best == "failed" or so_far.result == best == worst:
        return so_far
    runs = "One open run" if still_open == 1 else f"{still_open:,} open runs"
    return _pending(so_far, f"{runs} could change that.")


def _ended(totals: _Counted, well: bool) -> _Counted:
    still_open = totals.runs - totals.finished
    good, bad = (still_open, 0) if well else (0, still_open)
    cost = totals.finished_cost_usd * totals.runs / max(totals.finished, 1)
    return replace(
        totals,
        finished=totals.runs,
        finished_cost_usd=cost,
        good=totals.good + good,
        bad=totals.bad + bad,
    )


def _pending(condition: Condition, why: str) -> Condition:
    return Condition(condition.condition, "not_enough_runs", f"{condition.reason} {why}", True)


def _at_least(promise: Promise, needed: int, confident: bool, totals: Totals) -> Condition:
    runs, minimum = proportion(totals), promise.target
    name = "min_completion" if promise.name == "completion" else promise.name
    low, high = runs.interval
    if runs.rate is None or low is None or high is None:
        reason = "Every finished run is ignored." if totals.finished else "No run has finished."
        if name != "min_completion":
            reason = f"No run shows yet whether it {_met(promise)}."
        return Condition(name, "not_enough_runs", reason)
    seen, target = _described(totals, _met(promise)), wording.target(minimum)
    if runs.decided < needed:
        reason = f"{seen}; {needed} runs are needed."
        return Condition(name, "not_enough_runs", reason)
    if confident and low < minimum <= high:
        interval = wording.interval(low, high)
        reason = f"{seen}; the true rate, {interval}, may be either side of {target}."
        return Condition(name, "not_enough_runs", reason)
    # A target that was written as a percentage can be a last digit off the equal rate.
    if runs.rate < minimum - 1e-12:
        return Condition(name, "failed", f"{seen}, under {target}.")
    if ignored := _mostly_ignored(totals):
        return Condition(name, "not_enough_runs", f"{seen}, but {ignored}.")
    return Condition(name, "passed", f"{seen}, which meets {target}.")


def _met(promise: Promise) -> str:
    if name := feedback_name(promise.name):
        return f"passed {wording.name(name)}"
    if promise.name == "cost":
        return f"cost under {wording.dollars(promise.under)}"
    return f"took under {wording.duration(promise.under)}" if promise.under else "completed"


def _not_worse(
    against: str, needed: int, confident: bool, totals: GroupTotals, other: GroupTotals
) -> Condition:
    [difference] = differences([Pair(totals, other, against)])
    seen = f"{_described(totals)}, against {_described(other)} for {difference.against}"
    moved = difference.completion_low if confident else difference.completion
    if "completion" in difference.worse_in:
        where = f", mostly at {difference.step}" if difference.step else ""
        return Condition("not_worse_than", "failed", f"{seen}: worse{where}.")
    if difference.worse_in:
        return Condition("not_worse_than", "failed", difference.summary)
    if moved is None or min(proportion(totals).decided, proportion(other).decided) < needed:
        return Condition("not_worse_than", "not_enough_runs", f"{seen}; each needs {needed} runs.")
    if moved < -MARGIN - 1e-12:
        reason = f"{seen}; too few runs to rule out a drop of over {MARGIN * 100:g} points."
        return Condition("not_worse_than", "not_enough_runs", reason)
    if ignored := _mostly_ignored(totals) or _mostly_ignored(other):
        return Condition("not_worse_than", "not_enough_runs", f"{seen}, but {ignored}.")
    return Condition("not_worse_than", "passed", f"{seen}: not worse.")


def _mostly_ignored(totals: Totals) -> str | None:
    ignored = totals.finished - proportion(totals).decided
    most = 2 * ignored > totals.finished
    return f"{ignored:,} of {totals.finished:,} finished runs are ignored" if most else None


def _described(totals: Totals, deed: str = "completed") -> str:
    runs = proportion(totals)
    if runs.rate is None:
        return "no finished runs"
    return f"{runs.good:,} of {runs.decided:,} runs {deed} ({wording.percent(runs.rate, 2)})"

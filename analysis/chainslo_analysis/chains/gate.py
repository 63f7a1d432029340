"""Whether a chain is fit to deploy. Too little data never passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from chainslo_analysis.chains.comparisons import MARGIN, differences
from chainslo_analysis.chains.summaries import proportion
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.text import wording
from chainslo_storage.database import Database
from chainslo_storage.queries.feedback import unconfirmed
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import Totals, chain_totals, group_stops
from chainslo_storage.rollup.queue import BEHIND, backlog

Result = Literal["passed", "failed", "not_enough_runs"]

# With fewer, not even a drop of twenty points would show as more than chance.
_RUNS_TO_COMPARE = 20


@dataclass(frozen=True)
class Condition:
    condition: Literal["min_completion", "not_worse_than"]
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
) -> GateAnswer:
    """Check the selected runs. With `confident`, the whole 95% interval must pass.

    A run that failed any of `require_feedback` is bad, and one that lacks any is still open.
    """
    chain, version = selection.chain, selection.version
    if chain is None:
        raise BadQuestion("A check needs a chain.")
    if min_completion is None and not_worse_than is None:
        raise BadQuestion("A check needs a minimum completion, or a version to be not worse than.")
    if not_worse_than is not None and version in (None, not_worse_than):
        raise BadQuestion(f"Name another version to compare with {not_worse_than!r}.")
    waiting = backlog(database, calendar.now)
    totals, awaited = _confirmed(database, selection, require_feedback)

    conditions = []
    if min_completion is not None:
        at_least = partial(_at_least, min_completion, min_runs or 1, confident)
        conditions.append(_however_they_end(at_least, totals))
    if not_worse_than is not None and version is not None:
        other, _ = _confirmed(
            database, replace(selection, version=not_worse_than), require_feedback
        )
        versions = [version, not_worse_than]
        stops = group_stops(database, replace(selection, version=None), "version", versions)
        by_version = {value: stops.get((chain, value), {}) for value in versions}
        not_worse = partial(_not_worse, by_version, min_runs or _RUNS_TO_COMPARE, confident)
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


def _confirmed(
    database: Database, selection: Selection, names: Sequence[str]
) -> tuple[Totals, int]:
    """Return the totals as this feedback leaves them, and how many runs still lack it."""
    totals = next(iter(chain_totals(database, selection).values()), Totals())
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


def _ended(totals: Totals, well: bool) -> Totals:
    still_open = totals.runs - totals.finished
    good, bad = (still_open, 0) if well else (0, still_open)
    return replace(totals, finished=totals.runs, good=totals.good + good, bad=totals.bad + bad)


def _pending(condition: Condition, why: str) -> Condition:
    return Condition(condition.condition, "not_enough_runs", f"{condition.reason} {why}", True)


def _at_least(minimum: float, needed: int, confident: bool, totals: Totals) -> Condition:
    runs = proportion(totals)
    low, high = runs.interval
    if runs.rate is None or low is None or high is None:
        reason = "Every finished run is ignored." if totals.finished else "No run has finished."
        return Condition("min_completion", "not_enough_runs", reason)
    seen, target = _described(totals), wording.target(minimum)
    if runs.decided < needed:
        reason = f"{seen}; {needed} runs are needed."
        return Condition("min_completion", "not_enough_runs", reason)
    if confident and low < minimum <= high:
        interval = wording.interval(low, high)
        reason = f"{seen}; the true rate, {interval}, may be either side of {target}."
        return Condition("min_completion", "not_enough_runs", reason)
    # A target that was written as a percentage can be a last digit off the equal rate.
    if runs.rate < minimum - 1e-12:
        return Condition("min_completion", "failed", f"{seen}, under {target}.")
    if ignored := _mostly_ignored(totals):
        return Condition("min_completion", "not_enough_runs", f"{seen}, but {ignored}.")
    return Condition("min_completion", "passed", f"{seen}, which meets {target}.")


def _not_worse(
    stops: dict[str, dict[str, int]], needed: int, confident: bool, totals: Totals, other: Totals
) -> Condition:
    """`stops` is by version: the one that is checked, then the other."""
    version, against = stops
    groups = {version: totals, against: other}
    difference = differences(groups, {version: against}, stops, "version")[version]
    seen = f"{_described(totals)}, against {_described(other)} for {difference.against}"
    moved = difference.completion_low if confident else difference.completion
    if difference.verdict == "worse":
        where = f", mostly at {difference.step}" if difference.step else ""
        return Condition("not_worse_than", "failed", f"{seen}: worse{where}.")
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


def _described(totals: Totals) -> str:
    runs = proportion(totals)
    if runs.rate is None:
        return "no finished runs"
    return f"{runs.good:,} of {runs.decided:,} runs completed ({wording.percent(runs.rate, 2)})"

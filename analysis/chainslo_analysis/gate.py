"""Whether a chain is fit to deploy. Too little data never passes."""

from dataclasses import dataclass, replace
from typing import Literal

from chainslo_analysis.comparisons import MARGIN, Difference, differences
from chainslo_analysis.errors import BadQuestion
from chainslo_analysis.periods import Calendar
from chainslo_analysis.summaries import tally
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import Totals, chain_totals, group_stops
from chainslo_storage.rollup.queue import backlog

Result = Literal["passed", "failed", "not_enough_runs"]

# With fewer, not even a drop of twenty points would show as more than chance.
_RUNS_TO_COMPARE = 20


@dataclass(frozen=True)
class Condition:
    condition: Literal["min_completion", "not_worse_than"]
    result: Result
    reason: str


@dataclass(frozen=True)
class Check:
    chain: str
    result: Result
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
) -> Check:
    """Judge the selected runs. With `confident`, the whole 95% interval must pass."""
    chain, version = selection.chain, selection.version
    if chain is None:
        raise BadQuestion("A check needs a chain.")
    if min_completion is None and not_worse_than is None:
        raise BadQuestion("A check needs a minimum completion, or a version to be not worse than.")
    if not_worse_than is not None and version in (None, not_worse_than):
        raise BadQuestion(f"Name another version to compare with {not_worse_than!r}.")
    waiting = backlog(database, calendar.now)
    totals = chain_totals(database, selection).get(chain, Totals())

    conditions = []
    if min_completion is not None:
        conditions.append(_at_least(totals, min_completion, min_runs or 1, confident))
    if not_worse_than is not None and version is not None:
        other = chain_totals(database, replace(selection, version=not_worse_than))
        groups = {version: totals, not_worse_than: other.get(chain, Totals())}
        stops = group_stops(database, replace(selection, version=None), "version", list(groups))
        by_version = {value: stops.get((chain, value), {}) for value in groups}
        found = differences(groups, {version: not_worse_than}, by_version, "version")[version]
        needed = min_runs or _RUNS_TO_COMPARE
        conditions.append(_not_worse(totals, groups[not_worse_than], found, needed, confident))

    results = {condition.result for condition in conditions}
    worst_first: tuple[Result, ...] = ("failed", "not_enough_runs", "passed")
    return Check(
        chain=chain,
        result=next(result for result in worst_first if result in results),
        good=totals.good,
        bad=totals.bad,
        open_runs=totals.runs - totals.finished,
        completion_rate=tally(totals).rate,
        conditions=conditions,
        backlog_seconds=waiting.total_seconds(),
    )


def _at_least(totals: Totals, minimum: float, needed: int, confident: bool) -> Condition:
    runs = tally(totals)
    low, high = runs.interval
    if runs.rate is None or low is None or high is None:
        return Condition("min_completion", "not_enough_runs", "No run has finished.")
    seen, target = _described(totals), f"{minimum * 100:g}%"
    if runs.judged < needed:
        reason = f"{seen}; {needed} runs are needed."
        return Condition("min_completion", "not_enough_runs", reason)
    if confident and low < minimum <= high:
        reason = f"{seen}; the true rate, {low:.1%} to {high:.1%}, may be either side of {target}."
        return Condition("min_completion", "not_enough_runs", reason)
    # A target that was written as a percentage can be a last digit off the equal rate.
    if runs.rate < minimum - 1e-12:
        return Condition("min_completion", "failed", f"{seen}, under {target}.")
    return Condition("min_completion", "passed", f"{seen}, which meets {target}.")


def _not_worse(
    totals: Totals, other: Totals, difference: Difference, needed: int, confident: bool
) -> Condition:
    seen = f"{_described(totals)}, against {_described(other)} for {difference.against}"
    moved = difference.completion_low if confident else difference.completion
    if difference.verdict == "worse":
        where = f", mostly at {difference.step}" if difference.step else ""
        return Condition("not_worse_than", "failed", f"{seen}: worse{where}.")
    if moved is None or min(tally(totals).judged, tally(other).judged) < needed:
        return Condition("not_worse_than", "not_enough_runs", f"{seen}; each needs {needed} runs.")
    if moved < -MARGIN - 1e-12:
        reason = f"{seen}; too few runs to rule out a drop of over {MARGIN * 100:g} points."
        return Condition("not_worse_than", "not_enough_runs", reason)
    return Condition("not_worse_than", "passed", f"{seen}: not worse.")


def _described(totals: Totals) -> str:
    runs = tally(totals)
    if runs.rate is None:
        return "no finished runs"
    return f"{runs.good:,} of {runs.judged:,} runs completed ({runs.rate:.2%})"

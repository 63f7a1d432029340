"""Versions, models, frameworks or labels side by side, and whether they truly differ."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from chainslo_analysis.chains.summaries import Performance, performance_fields, proportion
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.filters import GROUP_FILTERS
from chainslo_analysis.stats.rates import (
    SIGNIFICANCE,
    difference_interval,
    holm,
    means_p_value,
    p_value,
    ratio,
)
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import MODEL_SEPARATOR, Selection
from chainslo_storage.queries.totals import (
    DIMENSIONS,
    LABEL_PREFIX,
    Totals,
    group_stops,
    group_totals,
    has_label,
)

CompletionChange = Literal["better", "worse", "no_difference", "not_enough_runs", "not_comparable"]
CostChange = Literal["cheaper", "dearer", "no_difference", "not_enough_runs", "unpriced"]

MAX_GROUPS = 50
# "No difference" is claimed only when the difference is known to within this, either way.
MARGIN = 0.05
# Costs have long tails. With fewer runs, their mean is not yet normal.
_RUNS_FOR_COST = 30


@dataclass(frozen=True)
class Difference:
    """A group less the one it is compared with."""

    against: str
    verdict: CompletionChange
    cost_verdict: CostChange = "not_enough_runs"
    completion: float | None = None
    completion_low: float | None = None
    completion_high: float | None = None
    p_value: float | None = None
    step: str | None = None
    """The step whose share of stopped runs moved most in the direction of a real difference."""
    step_completion: float | None = None
    cost_per_run_usd: float | None = None


@dataclass(frozen=True)
class Group(Performance):
    value: str
    difference: Difference | None
    """None for a chain's baseline."""


@dataclass(frozen=True)
class Comparison:
    by: str
    groups: list[Group]
    truncated: bool


def compare(
    database: Database, selection: Selection, by: str = "version", baseline: str | None = None
) -> Comparison:
    """Compare within each chain: versions with the one before, others with the largest group."""
    by = _dimension(database, selection, by)
    by_chain: dict[str, dict[str, Totals]] = defaultdict(dict)
    for (chain, value), totals in group_totals(database, selection, by, MAX_GROUPS + 1).items():
        by_chain[chain][value] = totals
    truncated = any(len(groups) > MAX_GROUPS for groups in by_chain.values())
    by_chain = {
        chain: dict(list(groups.items())[:MAX_GROUPS]) for chain, groups in by_chain.items()
    }
    if baseline is not None:
        wanted = group_totals(database, narrowed(selection, by, baseline), by, 1)
        if not wanted:
            raise BadQuestion(f"baseline: no run in this range has {by} {baseline!r}.")
        for (chain, value), totals in wanted.items():
            by_chain.setdefault(chain, {})[value] = totals
    values = sorted({value for groups in by_chain.values() for value in groups})
    stops = group_stops(database, selection, by, values)
    compared = []
    for chain, groups in by_chain.items():
        pairs = _pairs(groups, by, baseline)
        found = differences(groups, pairs, {v: stops.get((chain, v), {}) for v in groups}, by)
        compared += [
            Group(
                **performance_fields(chain, groups[value]), value=value, difference=found.get(value)
            )
            for value in pairs
        ]
    return Comparison(by, compared, truncated)


def narrowed(selection: Selection, by: str, value: str) -> Selection:
    """Select the runs of one compared group."""
    if by.startswith(LABEL_PREFIX):
        return replace(selection, labels={**selection.labels, by.removeprefix(LABEL_PREFIX): value})
    only: dict[str, Any] = {GROUP_FILTERS[by]: value}
    return replace(selection, **only)


def differences(
    groups: Mapping[str, Totals],
    pairs: Mapping[str, str | None],
    stops: Mapping[str, Mapping[str, int]],
    by: str,
) -> dict[str, Difference]:
    """Compare each group of one chain with the one that `pairs` gives it."""
    found: dict[str, Difference] = {}
    testable: dict[str, str] = {}
    for value, against in pairs.items():
        if against is None:
            continue
        if by == "model" and _one_within_other(value, against):
            found[value] = Difference(against, "not_comparable")
        elif proportion(groups[value]).decided and proportion(groups[against]).decided:
            testable[value] = against
        else:
            found[value] = Difference(against, "not_enough_runs")

    both = [(groups[value], groups[against]) for value, against in testable.items()]
    chances = holm([p_value(proportion(a), proportion(b)) for a, b in both])
    cost_chances = holm([_cost_p_value(a, b) for a, b in both])
    for index, (value, against) in enumerate(testable.items()):
        a, b = both[index]
        difference = _difference(a, b, against, chances[index], cost_chances[index])
        if difference.verdict in ("better", "worse"):
            step, moved = _step_behind(a, b, stops[value], stops[against])
            difference = replace(difference, step=step or None, step_completion=moved)
        found[value] = difference
    return found


def _dimension(database: Database, selection: Selection, by: str) -> str:
    if by in DIMENSIONS or (by.startswith(LABEL_PREFIX) and by != LABEL_PREFIX):
        return by
    if has_label(database, selection, by):
        return LABEL_PREFIX + by
    raise BadQuestion(f"by must be {', '.join(DIMENSIONS)} or label:KEY, not {by!r}.")


def _pairs(groups: Mapping[str, Totals], by: str, baseline: str | None) -> dict[str, str | None]:
    """Return what each group is compared with, in the order to show them."""
    if by == "version":
        order = sorted(groups, key=lambda value: (groups[value].first_run_at, value))
        if baseline not in groups:
            return dict(zip(order, [None, *order], strict=False))
    else:
        order = sorted(groups, key=lambda value: (not value, -groups[value].runs, value))
    against = baseline if baseline in groups else order[0]
    return {value: None if value == against else against for value in order}


def _one_within_other(a: str, b: str) -> bool:
    """A run that stops early never calls its later models, so the smaller set always looks bad."""
    first, second = (set(value.split(MODEL_SEPARATOR)) - {""} for value in (a, b))
    return first <= second or second <= first


def _difference(
    a: Totals, b: Totals, against: str, chance: float, cost_chance: float
) -> Difference:
    moved = a.good / proportion(a).decided - b.good / proportion(b).decided
    low, high = difference_interval(proportion(a), proportion(b))
    result: CompletionChange = "no_difference" if high - low <= 2 * MARGIN else "not_enough_runs"
    if chance < SIGNIFICANCE:
        result = "better" if moved > 0 else "worse"

    dearer_by = _cost_difference(a, b)
    cost_result: CostChange = "no_difference"
    if a.unpriced_calls or b.unpriced_calls:
        cost_result = "unpriced"
    elif min(a.finished, b.finished) < _RUNS_FOR_COST:
        cost_result = "not_enough_runs"
    elif cost_chance < SIGNIFICANCE:
        cost_result = "dearer" if dearer_by > 0 else "cheaper"
    return Difference(
        against, result, cost_result, moved, low, high, chance, cost_per_run_usd=dearer_by
    )


def _cost_difference(a: Totals, b: Totals) -> float:
    mean_a, mean_b = (ratio(each.finished_cost_usd, each.finished) or 0.0 for each in (a, b))
    return round(mean_a - mean_b, 9)


def _cost_p_value(a: Totals, b: Totals) -> float:
    variance = sum(each.cost_variance / max(each.finished, 1) for each in (a, b))
    return means_p_value(_cost_difference(a, b), variance)


def _step_behind(
    a: Totals, b: Totals, stops_a: Mapping[str, int], stops_b: Mapping[str, int]
) -> tuple[str, float]:
    moved = {
        step: stops_b.get(step, 0) / proportion(b).decided
        - stops_a.get(step, 0) / proportion(a).decided
        for step in sorted({*stops_a, *stops_b})
    }
    pick = max if sum(moved.values()) > 0 else min
    return pick(moved.items(), key=lambda each: each[1], default=("", 0.0))

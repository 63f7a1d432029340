"""Whether two groups of runs truly differ: in completion, feedback, cost, duration and loops."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import exp
from typing import Literal, NamedTuple

from chainslo_analysis.chains.summaries import proportion
from chainslo_analysis.stats.rates import (
    SIGNIFICANCE,
    Proportion,
    difference_interval,
    holm,
    means_p_value,
    p_value,
    ratio,
)
from chainslo_analysis.text import wording
from chainslo_storage.queries.totals import GroupTotals

CompletionChange = Literal["better", "worse", "no_difference", "not_enough_runs", "not_comparable"]
CostChange = Literal["cheaper", "dearer", "no_difference", "not_enough_runs", "unpriced"]

# "No difference" is claimed only when the difference is known to within this, either way.
MARGIN = 0.05
# With fewer, not even a drop of twenty points would show as more than chance.
RUNS_TO_COMPARE = 20
# Costs have long tails. With fewer runs, their mean is not yet normal, so only a gulf counts.
_RUNS_FOR_COST, _RUNS_FOR_A_GULF, _GULF = 30, 5, 3
# A release is worse for its cost or its duration only from this many times the earlier one's.
_MATTERS = 1.5
_EXPLAINS_MOST = 0.6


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
    """The step that explains most of a real difference, if one does."""
    step_completion: float | None = None
    cost_per_run_usd: float | None = None
    worse_in: list[str] = field(default_factory=list)
    """Any of `completion`, `feedback:NAME`, `cost`, `duration` and `loops`."""
    summary: str = "Too few runs to tell."


class Pair(NamedTuple):
    own: GroupTotals
    other: GroupTotals
    against: str


def differences(pairs: Sequence[Pair]) -> list[Difference]:
    """They are corrected for their number."""
    testable = [at for at, (a, b, _) in enumerate(pairs) if _decided(a) and _decided(b)]
    both = [pairs[at] for at in testable]
    chances = holm([p_value(proportion(a), proportion(b)) for a, b, _ in both])
    cost_chances = holm([_cost_p_value(a, b) for a, b, _ in both])
    found = [Difference(pair.against, "not_enough_runs") for pair in pairs]
    for at, chance, cost_chance in zip(testable, chances, cost_chances, strict=True):
        found[at] = _difference(pairs[at], chance, cost_chance, len(testable))
    return found


def _decided(totals: GroupTotals) -> int:
    return proportion(totals).decided


def _difference(pair: Pair, chance: float, cost_chance: float, comparisons: int) -> Difference:
    a, b, against = pair
    moved = a.good / _decided(a) - b.good / _decided(b)
    low, high = difference_interval(proportion(a), proportion(b))
    result: CompletionChange = "no_difference" if high - low <= 2 * MARGIN else "not_enough_runs"
    step, at_step = None, None
    if chance < SIGNIFICANCE:
        result = "better" if moved > 0 else "worse"
        step, at_step = _step_behind(a, b, moved)
    rates = f"completion {_shares(proportion(a), proportion(b))}"
    rates += f", mostly at {wording.name(step)}" if step else ""

    cost_result, worse = _cost_change(a, b, cost_chance), {}
    if result == "worse":
        worse["completion"] = rates
    if cost_result == "dearer" and _mean_cost(a) >= _MATTERS * _mean_cost(b):
        costs = (wording.dollars(_mean_cost(each)) for each in (a, b))
        worse["cost"] = "{} a run against {}".format(*costs)
    worse |= dict(_other_losses(a, b, comparisons))
    if worse:
        summary = f"Worse than {wording.name(against) or 'none'}: {'; '.join(worse.values())}."
    else:
        word = {"better": "Better than", "no_difference": "No worse than"}
        opening = word.get(result, "Too few runs to tell it from")
        summary = f"{opening} {wording.name(against) or 'none'}: {rates}."
    return Difference(
        against=against,
        verdict=result,
        cost_verdict=cost_result,
        completion=moved,
        completion_low=low,
        completion_high=high,
        p_value=chance,
        step=step,
        step_completion=at_step,
        cost_per_run_usd=round(_mean_cost(a) - _mean_cost(b), 9),
        worse_in=list(worse),
        summary=summary,
    )


def _shares(a: Proportion, b: Proportion) -> str:
    return f"{wording.percent(a.rate)} against {wording.percent(b.rate)}"


def _other_losses(a: GroupTotals, b: GroupTotals, comparisons: int) -> Iterator[tuple[str, str]]:
    names = sorted(a.feedback_passed.keys() & b.feedback_passed.keys())
    level = SIGNIFICANCE / (comparisons * (len(names) + 2))

    def fell(own: Proportion, other: Proportion) -> bool:
        is_lower = own.good * other.decided < other.good * own.decided
        return is_lower and p_value(own, other) < level

    for name in names:
        own, other = (Proportion(e.feedback_passed[name], e.feedback_failed[name]) for e in (a, b))
        if fell(own, other):
            yield f"feedback:{name}", f"{wording.name(name)} passed {_shares(own, other)}"
    if min(a.good, b.good) >= _RUNS_FOR_A_GULF:
        slower = a.log_seconds - b.log_seconds
        variance = sum(each.log_seconds_variance / each.good for each in (a, b))
        took, before = exp(a.log_seconds), exp(b.log_seconds)
        # Under a second, a multiple is the test machine's noise.
        if took >= max(_MATTERS * before, before + 1) and means_p_value(slower, variance) < level:
            yield (
                "duration",
                f"typically {wording.duration(took)} against {wording.duration(before)}",
            )
    own, other = (Proportion(each.runs - each.looped, each.looped) for each in (a, b))
    if fell(own, other):
        yield "loops", f"{a.looped:,} of {a.runs:,} runs looped against {b.looped:,} of {b.runs:,}"


def _mean_cost(totals: GroupTotals) -> float:
    return ratio(totals.finished_cost_usd, totals.finished) or 0.0


def _cost_p_value(a: GroupTotals, b: GroupTotals) -> float:
    variance = sum(each.cost_variance / max(each.finished, 1) for each in (a, b))
    return means_p_value(round(_mean_cost(a) - _mean_cost(b), 9), variance)


def _cost_change(a: GroupTotals, b: GroupTotals, chance: float) -> CostChange:
    if a.unpriced_calls or b.unpriced_calls:
        return "unpriced"
    cheaper, dearer = sorted(map(_mean_cost, (a, b)))
    needed = _RUNS_FOR_A_GULF if dearer > _GULF * cheaper else _RUNS_FOR_COST
    if min(a.finished, b.finished) < needed:
        return "not_enough_runs"
    if chance >= SIGNIFICANCE:
        return "no_difference"
    return "dearer" if _mean_cost(a) > _mean_cost(b) else "cheaper"


def _step_behind(a: GroupTotals, b: GroupTotals, moved: float) -> tuple[str | None, float | None]:
    by_step: Mapping[str, float] = {
        step: b.stops.get(step, 0) / _decided(b) - a.stops.get(step, 0) / _decided(a)
        for step in sorted({*a.stops, *b.stops})
    }
    # Steps that only one side has may be one step, renamed, so they count together.
    one_sided = set(a.steps) ^ set(b.steps)
    counted = {step: change for step, change in by_step.items() if step not in one_sided}
    if lone := {step: change for step, change in by_step.items() if step in one_sided}:
        counted[max(lone, key=lambda step: lone[step] / moved)] = sum(lone.values())
    step = max(counted, key=lambda each: counted[each] / moved, default="")
    return (
        (step, counted[step]) if step and counted[step] / moved >= _EXPLAINS_MOST else (None, None)
    )

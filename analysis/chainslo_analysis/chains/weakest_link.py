"""Each step's own rate, the chain's falling rate, and the step most worth fixing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from chainslo._judging.vocabulary import STEP_SEPARATOR
from chainslo_analysis.chains.summaries import proportion
from chainslo_analysis.stats.if_fixed import BROKEN, PASSED, is_inside, saved_runs
from chainslo_analysis.stats.rates import Proportion, ratio
from chainslo_storage.database import Database
from chainslo_storage.queries.errors import Stop, stops
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.steps import (
    MOST_STEPS,
    Fate,
    FateCount,
    StepTotals,
    step_fates,
    step_totals,
)
from chainslo_storage.queries.totals import period_counts

_TOP_ERRORS = 5


@dataclass(frozen=True)
class FunnelStep:
    chain: str
    step: str
    depth: int
    entered: int
    stopped: int
    stopped_inside: int
    success_rate: float | None
    """Of the decided runs in which it ran to its end, the share in which it did not break."""
    end_to_end_rate: float | None
    """The share of all decided runs that neither it nor a step listed before it stopped."""
    completion_if_fixed: float | None
    gain: float | None
    gain_is_upper_bound: bool
    weakest: bool
    executions: int
    failures: int
    retries: int
    errors: dict[str, int]
    duration_p50_seconds: float | None
    duration_p95_seconds: float | None
    cost_usd: float
    skipped: int = 0
    """Runs that reached their end without it, though it is required."""
    failed_beside: int = 0
    """Runs in which it failed together with a parallel step, so that fixing one saves none."""


@dataclass(frozen=True)
class Funnel:
    chain: str
    completion_rate: float | None
    stopped_outside: int
    """Bad runs that stopped in no step."""
    weakest: FunnelStep | None
    steps: list[FunnelStep]
    decided: int = 0
    together: list[str] = field(default_factory=list)
    """Parallel steps whose repair gains more than any one step's, but only if all are fixed."""
    together_gain: float | None = None


def funnels(database: Database, selection: Selection, *, durations: bool = True) -> list[Funnel]:
    """Return each chain's steps in the order they usually run, inner ones after their outer."""
    totals: dict[str, dict[str, StepTotals]] = defaultdict(dict)
    for total in (listed := step_totals(database, selection, quantiles=durations)):
        totals[total.chain][total.step] = total
    fates: dict[str, list[FateCount]] = defaultdict(list)
    for fate in step_fates(database, selection, listed):
        fates[fate.chain].append(fate)
    stopped: dict[str, list[Stop]] = defaultdict(list)
    for stop in stops(database, selection):
        stopped[stop.chain].append(stop)
    counts = period_counts(database, selection, [selection.since])
    return [
        _funnel(
            chain, proportion(counts[chain, start]), totals[chain], fates[chain], stopped[chain]
        )
        for chain, start in sorted(counts)
    ]


def steps(database: Database, selection: Selection) -> list[FunnelStep]:
    return [step for funnel in funnels(database, selection) for step in funnel.steps]


def _funnel(
    chain: str,
    runs: Proportion,
    totals: Mapping[str, StepTotals],
    fates: Sequence[FateCount],
    stopped: Sequence[Stop],
) -> Funnel:
    errors: dict[str, Counter[str]] = defaultdict(Counter)
    for stop in stopped:
        errors[stop.step or ""][stop.error] += stop.runs
    outside = errors.pop("", Counter()).total()
    stops_at = Counter({step: counted.total() for step, counted in errors.items()})
    fated: dict[str, Counter[str]] = defaultdict(Counter)
    for count in fates:
        fated[count.step][count.fate] += count.runs
    saved = saved_runs(fates)

    listed, going = [], runs.decided
    for path in _in_order({*totals, *dict(stops_at.most_common(MOST_STEPS))}, totals):
        total = totals.get(path) or StepTotals(chain, path, inf, 0, 0, 0, 0, 0.0)
        own = Proportion(*(sum(fated[path][fate] for fate in ends) for ends in (PASSED, BROKEN)))
        gained, at_most = saved.get(path, (0.0, False))
        # The queries are no snapshot: runs that arrive between them must not push a rate past 1.
        gained, going = min(gained, runs.bad), max(going - stops_at[path], 0)
        listed.append(
            FunnelStep(
                chain=chain,
                step=path,
                depth=sum(outer in totals for outer in _paths(path)[:-1]),
                entered=fated[path].total() + total.undecided,
                stopped=stops_at[path],
                stopped_inside=sum(n for inner, n in stops_at.items() if is_inside(inner, path)),
                success_rate=own.rate,
                end_to_end_rate=ratio(going, runs.decided),
                completion_if_fixed=ratio(runs.good + gained, runs.decided),
                gain=ratio(gained, runs.decided),
                gain_is_upper_bound=at_most,
                weakest=False,
                executions=total.executions,
                failures=total.failures,
                retries=total.retries,
                errors=dict(errors[path].most_common(_TOP_ERRORS)),
                duration_p50_seconds=total.duration_p50_seconds,
                duration_p95_seconds=total.duration_p95_seconds,
                cost_usd=total.cost_usd,
                skipped=fated[path][Fate.MISSED],
                failed_beside=fated[path][Fate.BROKE_TOO],
            )
        )
    weakest = max((step for step in listed if step.stopped), key=_own_gain, default=None)
    together, gain = _together(listed, runs)
    best = (weakest and weakest.gain) or 0
    if gain <= best:
        together = []
    if together or outside > runs.bad / 2:
        weakest = None
    listed = [replace(step, weakest=True) if step is weakest else step for step in listed]
    return Funnel(
        chain,
        runs.rate,
        outside,
        weakest and replace(weakest, weakest=True),
        listed,
        runs.decided,
        together,
        gain if together else None,
    )


def _together(steps: Sequence[FunnelStep], runs: Proportion) -> tuple[list[str], float]:
    """Return the steps that most often fail side by side, and the most that fixing them gains."""
    failing = [each for each in steps if each.failed_beside and not each.stopped_inside]
    most = max((each.failed_beside for each in failing), default=0)
    group = [each for each in failing if 2 * each.failed_beside > most]
    if len(group) < 2:
        return [], 0.0
    alone = sum(each.gain or 0 for each in group)
    return [each.step for each in group], alone + min(e.failed_beside for e in group) / runs.decided


def _own_gain(step: FunnelStep) -> tuple[float, int]:
    """An outer step always gains more than its inner ones, so it gets only its own stops' share."""
    share = step.stopped / (step.stopped + step.stopped_inside)
    return round((step.gain or 0.0) * share, 12), step.stopped


def _in_order(paths: set[str], totals: Mapping[str, StepTotals]) -> list[str]:
    def place(path: str) -> list[tuple[float, str]]:
        return [
            (totals[each].position if each in totals else inf, each)
            for each in _paths(path)
            if each in paths
        ]

    return sorted(paths, key=place)


def _paths(path: str) -> list[str]:
    """Return the path of each step around this one, outermost first, and then its own."""
    segments = path.split(STEP_SEPARATOR)
    return [STEP_SEPARATOR.join(segments[: depth + 1]) for depth in range(len(segments))]

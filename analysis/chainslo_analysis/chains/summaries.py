"""Each chain in one line: how often it completes, and what it costs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo._judging.vocabulary import Outcome
from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.stats.rates import SIGNIFICANCE, Proportion, change, p_value, ratio
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import RunCounts, Totals, chain_totals, period_counts


@dataclass(frozen=True)
class Completion:
    chain: str
    runs: int
    good: int
    bad: int
    outcomes: dict[str, int]
    completion_rate: float | None
    completion_low: float | None
    completion_high: float | None
    cost_usd: float


@dataclass(frozen=True)
class Performance(Completion):
    cost_per_run_usd: float | None
    cost_p50_usd: float | None
    cost_p95_usd: float | None
    cost_per_completed_run_usd: float | None
    """What the finished runs cost, over the good ones: what one success costs."""
    wasted_cost_usd: float
    """What bad runs cost, with the failed tries and loops' repeats of good ones."""
    wasted_unpriced_calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    runaway_runs: int
    duration_p50_seconds: float | None
    duration_p95_seconds: float | None
    first_run_at: datetime | None
    last_run_at: datetime | None


@dataclass(frozen=True)
class ChainSummary(Performance):
    previous_completion_rate: float | None
    change: float | None
    change_is_real: bool
    """It is beyond chance."""


def chains(database: Database, calendar: Calendar, selection: Selection) -> list[ChainSummary]:
    """Summarise each chain, by name, against the equally long time before."""
    before = calendar.before(selection)
    previous = {
        chain: proportion(counts)
        for (chain, _), counts in period_counts(database, before, [before.since]).items()
    }
    return [
        chain_summary(chain, totals, previous.get(chain, Proportion(0, 0)))
        for chain, totals in chain_totals(database, selection).items()
    ]


def proportion(counts: RunCounts) -> Proportion:
    return Proportion(counts.good, counts.bad)


def chain_summary(chain: str, totals: Totals, previous: Proportion) -> ChainSummary:
    runs = proportion(totals)
    return ChainSummary(
        **performance_fields(chain, totals),
        previous_completion_rate=previous.rate,
        change=change(runs.rate, previous.rate),
        change_is_real=bool(runs.decided and previous.decided)
        and p_value(runs, previous) < SIGNIFICANCE,
    )


def completion_fields(chain: str, counts: RunCounts) -> dict[str, Any]:
    low, high = proportion(counts).interval
    return vars(
        Completion(
            chain=chain,
            runs=counts.runs,
            good=counts.good,
            bad=counts.bad,
            outcomes={str(outcome): counts.outcomes.get(outcome, 0) for outcome in Outcome},
            completion_rate=proportion(counts).rate,
            completion_low=low,
            completion_high=high,
            cost_usd=counts.cost_usd,
        )
    )


def performance_fields(chain: str, totals: Totals) -> dict[str, Any]:
    return vars(
        Performance(
            **completion_fields(chain, totals),
            cost_per_run_usd=ratio(totals.cost_usd, totals.runs),
            cost_p50_usd=totals.cost_p50_usd,
            cost_p95_usd=totals.cost_p95_usd,
            cost_per_completed_run_usd=ratio(totals.finished_cost_usd, totals.good),
            wasted_cost_usd=totals.wasted_cost_usd,
            wasted_unpriced_calls=totals.wasted_unpriced_calls,
            unpriced_calls=totals.unpriced_calls,
            input_tokens=totals.input_tokens,
            output_tokens=totals.output_tokens,
            runaway_runs=totals.runaway_runs,
            duration_p50_seconds=totals.duration_p50_seconds,
            duration_p95_seconds=totals.duration_p95_seconds,
            first_run_at=totals.first_run_at if totals.runs else None,
            last_run_at=totals.last_run_at if totals.runs else None,
        )
    )

"""How often runs pass each name of feedback, and how many get it."""

from dataclasses import dataclass

from chainslo_analysis.stats.rates import ratio
from chainslo_storage.database import Database
from chainslo_storage.queries.feedback import FeedbackTotals, feedback_totals, finished_runs
from chainslo_storage.queries.selection import Selection


@dataclass(frozen=True)
class FeedbackSummary(FeedbackTotals):
    pass_rate: float | None
    """Of the runs that passed or failed. One with only a score did neither."""
    coverage: float | None
    """The share of the chain's finished runs that got it."""


def feedback(database: Database, selection: Selection) -> list[FeedbackSummary]:
    totals = feedback_totals(database, selection)
    finished = finished_runs(database, selection) if totals else {}
    return [
        FeedbackSummary(
            **vars(each),
            pass_rate=ratio(each.passed, each.passed + each.failed),
            coverage=ratio(each.finished_runs, finished.get(each.chain, 0)),
        )
        for each in totals
    ]

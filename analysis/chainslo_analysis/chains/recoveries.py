"""What second attempts achieve, and what they repeat."""

from dataclasses import dataclass, replace

from chainslo_analysis.stats.rates import ratio
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.queries.recovery import (
    RecoveryTotals,
    ToolInRuns,
    recovery_totals,
    tools_listed_in,
    waiting_totals,
)
from chainslo_storage.queries.selection import Selection


@dataclass(frozen=True)
class ChainRecovery(RecoveryTotals):
    recovery_rate: float | None
    """The share of the retried runs that completed, leaving out those still open."""


@dataclass(frozen=True)
class RecoveryReport:
    chains: list[ChainRecovery]
    repeated_effects: list[ToolInRuns]
    approval_bypasses: list[ToolInRuns]


def recovery(database: Database, selection: Selection) -> RecoveryReport:
    # A wait still lasts, however long ago its run began.
    ever = replace(selection, since=EPOCH, until=None)
    waits = {each.chain: each for each in waiting_totals(database, ever)}
    chains = [
        ChainRecovery(
            **vars(totals) | (vars(waits[totals.chain]) if totals.chain in waits else {}),
            recovery_rate=ratio(
                totals.retried_completed, totals.retried_runs - totals.retried_open
            ),
        )
        for totals in recovery_totals(database, selection)
    ]
    return RecoveryReport(
        chains,
        tools_listed_in("repeated_effects", database, selection),
        tools_listed_in("approval_bypasses", database, selection),
    )

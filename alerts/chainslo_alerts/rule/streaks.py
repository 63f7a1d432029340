"""Bad runs in a row."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from chainslo_alerts.rule.burn_rate import MINUTE
from chainslo_storage.alerting.counts import RecentRun

# A streak that a good run has already ended still pages while it is this fresh, so that none
# slips between two evaluations.
_FRESH = 15 * MINUTE
# Twice the longest streak that can be asked for.
RUNS_KEPT = 200


class Streak(NamedTuple):
    runs: int
    since: int


def find_streak(
    newest_first: Sequence[RecentRun], wanted: int, now: int, resolved: int = 0
) -> Streak | None:
    """A run that is still going breaks a streak, or a batch's quick failures would form one."""
    good_since = False
    for bad, group in groupby(newest_first, key=lambda run: run.bad):
        runs = [run for run in group if run.placed > resolved]
        if not bad:
            good_since |= any(not run.running for run in runs)
        elif len(runs) >= wanted:
            latest = max(max(run.ended, run.placed) for run in runs)
            if not good_since or latest > now - _FRESH:
                return Streak(len(runs), runs[-1].placed - 1)
    return None


def has_ended(newest_first: Sequence[RecentRun]) -> bool:
    return next((not run.bad for run in newest_first if not run.running), False)


def may_hold_streak(newest_first: Sequence[RecentRun], wanted: int, resolved: int) -> bool:
    """Say whether there is a streak of any age, or would be if the runs still going failed."""
    doubtful = (run.bad or run.running for run in newest_first if run.placed > resolved)
    return any(bad and len(list(runs)) >= wanted for bad, runs in groupby(doubtful))

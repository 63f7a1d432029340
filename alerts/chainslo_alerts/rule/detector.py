"""Joins the burn rule and `page_after_failures`, so that one outage is one incident."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from chainslo_alerts.policy import Objective
from chainslo_alerts.rule.burn_rate import (
    BurnRule,
    Count,
    evidence_ranges,
    find_breach,
    find_recovery,
    is_ordinary,
    opening_rate,
)
from chainslo_alerts.rule.sentences import breach_sentence, recovery_sentence
from chainslo_alerts.rule.streaks import find_streak, has_ended, may_hold_streak
from chainslo_storage.alerting.counts import RecentRun


class SeriesView(NamedTuple):
    """A series' runs as they stand at `now`."""

    now: int
    counts: Count

    first_running: int | None = None
    """Where the oldest run was placed that began during the open incident and is still going."""

    recent: Sequence[RecentRun] = ()


class Burn(NamedTuple):
    """What an open incident must remember."""

    opened: int
    rate: float
    by_streak: bool = False


class Opening(NamedTuple):
    burn: Burn
    since: int
    sentence: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class BurnDetector:
    rule: BurnRule
    objective: Objective | None
    in_a_row: int | None = None

    def opening(self, view: SeriesView, resolved: int) -> Opening | None:
        objective, now = self.objective, view.now
        if objective and (
            breach := find_breach(self.rule, objective.budget, view.counts, now, resolved)
        ):
            odds = f"{round(1 / breach.window.chance):,}"
            return Opening(
                Burn(now, breach.rate),
                breach.since,
                breach_sentence(objective, breach, now),
                (f"On target, a stretch this bad comes up less than once in {odds}.",),
            )
        if self.in_a_row and (streak := find_streak(view.recent, self.in_a_row, now, resolved)):
            runs = "a run" if streak.runs == 1 else f"{streak.runs} runs in a row"
            burn = Burn(now, opening_rate(streak.runs, streak.runs), by_streak=True)
            return Opening(burn, streak.since, f"{runs} did not complete.")
        return None

    def resolution(self, view: SeriesView, burn: Burn) -> str | None:
        objective, now = self.objective, view.now
        if objective:
            rule, budget = self.rule, objective.budget
            if recovery := find_recovery(
                rule, budget, view.counts, now, burn.opened, burn.rate, view.first_running
            ):
                period = timedelta(microseconds=recovery.length)
                return recovery_sentence(objective, recovery.runs, recovery.bad, period)
            # One good run ends a streak, but not a breach that has grown behind it.
            if not burn.by_streak or find_breach(rule, budget, view.counts, now):
                return None
        if not self.in_a_row:
            return "page_after_failures is no longer set."
        return "The latest run to finish completed." if has_ended(view.recent) else None

    def is_unfounded(self, view: SeriesView, opened: int, resolved: int) -> bool:
        """Say whether the runs that opened an incident are no longer bad, and no later ones are.

        It looks at the windows as they lay at the opening, so time alone changes nothing.
        """
        if self.in_a_row and may_hold_streak(view.recent, self.in_a_row, resolved):
            return False
        return self.objective is None or all(
            is_ordinary(self.objective.budget, view.counts(span))
            for span in evidence_ranges(self.rule, view.now, opened, resolved)
        )

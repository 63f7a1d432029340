"""Says when an incident opens and ends, and why.

It joins the burn rule and `page_after_failures`, so that one outage is one incident.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from chainslo_alerts.policy import AlertKind, Objective
from chainslo_alerts.rule.burn_rate import (
    MINUTE,
    Breach,
    BurnRule,
    Count,
    evidence_ranges,
    find_breach,
    find_recovery,
    is_ordinary,
    opening_rate,
)
from chainslo_alerts.rule.streaks import find_streak, has_ended, may_hold_streak
from chainslo_analysis.text import wording
from chainslo_storage.alerting.counts import Counts, RecentRun
from chainslo_storage.alerting.judged_runs import feedback_name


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
                _breach_sentence(objective, breach, now),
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
                period = wording.length(timedelta(microseconds=recovery.length))
                runs = f"{recovery.bad:,} of {wording.counted(recovery.runs, 'run')}"
                return f"Back on target: over {period}, {runs} {_missed(objective)}."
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


def _breach_sentence(objective: Objective, breach: Breach, now: int) -> str:
    window = breach.window
    if window.lag:
        period = (
            f"from {window.lag // MINUTE} to {round((now - breach.since) / MINUTE)} minutes ago"
        )
    elif breach.since > now - window.length:
        period = "since the last incident"
    else:
        period = f"in {wording.last(timedelta(microseconds=window.length))}"
    return counts_sentence(objective, breach.counts, period)


def counts_sentence(objective: Objective, counts: Counts, period: str) -> str:
    rate = wording.percent(1 - counts.bad / counts.runs, trim=True)
    if undecided := counts.runs - counts.decided:
        rate = f"{rate} at best, with {undecided:,} still open,"
    return (
        f"{counts.bad:,} of {wording.counted(counts.runs, 'run')} {period} "
        f"{_missed(objective)}, which leaves {rate} "
        f"against a target of {wording.target(objective.target)}."
    )


def _missed(objective: Objective) -> str:
    if name := feedback_name(objective.name):
        return f"failed the feedback {wording.name(name)}"
    if objective.under is None:
        return "did not complete"
    if objective.name == AlertKind.COST:
        return f"cost {wording.dollars(objective.under)} or more"
    return f"took {wording.length(timedelta(seconds=objective.under))} or longer"

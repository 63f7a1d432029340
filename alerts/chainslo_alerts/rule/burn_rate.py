"""When a burn opens an incident, and when it is over.

These are pure functions of counts, shared by the server, the backtest and the benchmark. Moments
are microseconds since the epoch, and `budget` is one less the target.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from chainslo_alerts.rule.binomial import at_least, at_most
from chainslo_storage.alerting.counts import Counts, Range

# All of a label's values together may page by chance a fifth as often as the whole chain.
_STRICTER = 5

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# A total outage this short is over before anyone could act on it.
_BLIP = 5 * MINUTE
# How unlikely the runs since an opening must be at the opening's rate, for the burn to be over.
_RECOVERY_CHANCE = 1e-3
# Runs that a chain on target would give more often than this are no evidence of anything.
_ORDINARY = 0.05
# A budget of fewer runs than this is spent by ordinary bad luck.
_SMALLEST_BUDGET = 10
# A spent budget must come back this far, or one run could open and close its ticket all day.
_BUDGET_REGAINED = 0.1
# Keeps 100 of 1,000 runs at 10%, whatever floating point makes of twice 0.05.
_ROUNDING = 1e-9

Count = Callable[[Range], Counts]


class Window(NamedTuple):
    length: int
    chance: float
    """How rarely a chain that is exactly on target may look this bad."""

    lag: int = 0
    """How long ago it ends."""


@dataclass(frozen=True)
class BurnRule:
    name: str
    burn: float
    triggers: tuple[Window, ...]
    resolves: tuple[int, ...]


FAST_BURN = BurnRule(
    "fast_burn",
    burn=2,
    triggers=(
        Window(15 * MINUTE, 1e-5),
        Window(HOUR, 1e-5),
        Window(6 * HOUR, 1e-4),
        Window(DAY, 1e-4),
        # Runs that hang before they fail have left the last 15 minutes by then, so look again.
        *(Window(15 * MINUTE, 1e-5, lag * MINUTE) for lag in (5, 10, 15, 20, 30, 40, 50, 60)),
    ),
    resolves=(15 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY),
)
SLOW_BURN = BurnRule(
    "slow_burn",
    burn=1.25,
    triggers=(Window(DAY, 1e-3), Window(7 * DAY, 1e-3)),
    resolves=(6 * HOUR, DAY, 7 * DAY),
)


def among(rule: BurnRule, series: int) -> BurnRule:
    """The rule for each of several series, so that together they add few false pages."""
    share = 1 / (_STRICTER * max(series, 1))
    stricter = (each._replace(chance=each.chance * share) for each in rule.triggers)
    return replace(rule, triggers=tuple(stricter))


class Breach(NamedTuple):
    window: Window
    since: int
    counts: Counts

    @property
    def rate(self) -> float:
        return opening_rate(self.counts.bad, self.counts.runs)


class RecoveredWindow(NamedTuple):
    length: int
    runs: int
    bad: int


def opening_rate(bad: int, runs: int) -> float:
    """Shade the observed rate down, since four of four does not show that every run fails."""
    return bad / (runs + 2)


def least_rate(rule: BurnRule, window: Window, budget: float) -> float:
    """Return the share of bad runs that matters. It stays within reach at any target."""
    burning = min(rule.burn * budget, (1 + budget) / 2)
    return max(burning, budget + _BLIP / window.length) - _ROUNDING


def is_breached(rule: BurnRule, window: Window, budget: float, runs: int, bad: int) -> bool:
    matters = bad > 0 and bad >= least_rate(rule, window, budget) * runs
    return matters and at_least(bad, runs, budget) <= window.chance * (1 + _ROUNDING)


def trigger_ranges(rule: BurnRule, now: int, resolved: int) -> Iterator[tuple[Window, Range]]:
    """Runs from before the last resolve have been answered for, and do not count again."""
    for window in rule.triggers:
        if (end := now - window.lag) > resolved:
            yield window, (max(end - window.length, resolved), end)


def find_breach(
    rule: BurnRule, budget: float, count: Count, now: int, resolved: int = 0
) -> Breach | None:
    """Return the first breached window, in the rule's order."""
    for window, span in trigger_ranges(rule, now, resolved):
        counts = count(span)
        if is_breached(rule, window, budget, counts.runs, counts.bad):
            return Breach(window, span[0], counts)
    return None


def resolve_ranges(
    rule: BurnRule, now: int, opened: int, first_running: int | None
) -> Iterator[Range]:
    """Return the windows that lie wholly after the opening.

    Each ends now, and also just before the oldest run that is still going. The second kind has no
    undecided runs to hide a failure; the first keeps one long run from holding an incident open.
    """
    ends = (now,) if first_running is None or first_running > now else (first_running - 1, now)
    for length in rule.resolves:
        yield from ((end - length, end) for end in ends if end - length >= opened)


def find_recovery(
    rule: BurnRule,
    budget: float,
    count: Count,
    now: int,
    opened: int,
    rate: float,
    first_running: int | None = None,
) -> RecoveredWindow | None:
    """Return a window that is within budget, and clearly better than the opening's `rate`.

    A run that is still going may be hung, so it counts as bad. One that waits shows nothing.
    """
    for since, until in resolve_ranges(rule, now, opened, first_running):
        counts = count((since, until))
        runs, bad = counts.runs - counts.waiting, counts.bad + counts.running
        if runs == 0 or bad > (budget + _ROUNDING) * runs:
            continue
        if until - since == rule.resolves[-1] or at_most(bad, runs, rate) <= _RECOVERY_CHANCE:
            return RecoveredWindow(until - since, counts.decided, counts.bad)
    return None


def evidence_ranges(rule: BurnRule, now: int, opened: int, resolved: int) -> list[Range]:
    """Return the windows that could have opened an incident, and the time since."""
    return [*(span for _, span in trigger_ranges(rule, opened, resolved)), (opened, now)]


def is_ordinary(budget: float, counts: Counts) -> bool:
    """Say whether these runs give no cause for concern, even if those still going all fail."""
    return at_least(counts.bad + counts.running, counts.runs - counts.waiting, budget) > _ORDINARY


def budget_left(budget: float, counts: Counts) -> float | None:
    """Return the share of the budget that is unspent, below zero when it is overspent."""
    return round(1 - counts.bad / (budget * counts.decided), 9) if counts.decided else None


def is_spent(budget: float, counts: Counts) -> bool:
    """Open runs count as good here, or a batch's quick failures would spend the budget."""
    if counts.bad <= (budget + _ROUNDING) * counts.runs:
        return False
    if budget * counts.runs >= _SMALLEST_BUDGET:
        return True
    return at_least(counts.bad, counts.runs, budget) <= SLOW_BURN.triggers[-1].chance


def is_regained(budget: float, counts: Counts) -> bool:
    left = budget_left(budget, counts)
    return counts.runs == 0 or (left is not None and left >= _BUDGET_REGAINED)


def is_too_thin(budget: float, runs_in_week: int, runs_in_day: float) -> bool:
    """Say whether a day's outage could not page, or a week at triple burn not raise a ticket."""
    daily = int(runs_in_day)
    tripled = round(min(3 * budget, (1 + budget) / 2) * runs_in_week)
    return not (
        is_breached(FAST_BURN, max(FAST_BURN.triggers), budget, daily, daily)
        and is_breached(SLOW_BURN, SLOW_BURN.triggers[-1], budget, runs_in_week, tripled)
    )

"""Runs chainslo's paging rule over simulated traffic, beside the usual 14.4x/6x burn-rate rule.

    python benchmarks/alert_rule.py

Runs arrive at random and take time. Both rules look once a minute. chainslo's verdicts all come
from the code that the server runs; NumPy makes the traffic, and skips the minutes in which too few
runs are bad for any window to be breached. Exits with 1 if a goal is missed.
"""

import argparse
import sys
import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from statistics import mean, median

import numpy as np

from chainslo_alerts.policy import Objective
from chainslo_alerts.rule.burn_rate import FAST_BURN, MINUTE, is_breached, least_rate
from chainslo_alerts.rule.detector import BurnDetector, SeriesView
from chainslo_alerts.rule.replay import replay
from chainslo_storage.alerting.counts import Counts

TARGETS = (0.80, 0.90, 0.95, 0.99)
RUNS_PER_DAY = (20, 200, 2_000, 100_000)
HOUR, DAY, MONTH = 60, 1440, 30 * 1440

# Minutes that a run takes. Half of the good runs are of each kind; a fifth of the bad ones hang.
QUICK, SLOW, FAILS, HANGS = 2, 20, 2, 45
TAKES = (QUICK, SLOW, FAILS, HANGS)
USUAL_HANG_SHARE = 0.2

# Burn rate, long window and short window, from the Site Reliability Workbook.
WORKBOOK = ((14.4, HOUR, 5), (6, 6 * HOUR, 30))
# It has no resolve step, so a gap this short is not held against it as a second page.
WORKBOOK_HOLD = 15

MOST_FALSE_PAGES, SLOWEST_OUTAGE_PAGE, MOST_PAGES_PER_INCIDENT = 0.05, 12, 2


def delayed(totals, minutes):
    """Return running totals as they stood some minutes earlier."""
    return np.concatenate((np.zeros(minutes, totals.dtype), totals))[: len(totals)]


@cache
def fewest_bad(window, budget):
    """Return, by the number of runs, the fewest bad ones that the product calls a breach."""
    table, bad = [], 1
    for runs in range(round(100 / budget)):
        while bad <= runs and not is_breached(FAST_BURN, window, budget, runs, bad):
            bad += 1
        table.append(bad)
    return np.array(table, np.int32)


class Traffic:
    """Running totals by start minute, for each kind of run in `TAKES`."""

    def __init__(self, rng, per_day, phases):
        """Each phase is its minutes, its share of bad runs, and the share of those that hang."""
        started = [[np.zeros(1, np.int64)] for _ in TAKES]
        for minutes, bad, hang in phases:
            shares = ((1 - bad) / 2, (1 - bad) / 2, bad * (1 - hang), bad * hang)
            for kind, share in zip(started, shares, strict=True):
                kind.append(rng.poisson(per_day / DAY * share, minutes))
        self.totals = [np.cumsum(np.concatenate(kind), dtype=np.int32) for kind in started]
        self.runs = sum(self.totals)
        self.last = len(self.runs) - 1
        self.ended = [delayed(*pair) for pair in zip(self.totals, TAKES, strict=True)]

    def first_failure(self, after):
        """Return when the first bad run that started after a minute ended."""
        bad = zip(self.ended[2:], self.totals[2:], strict=True)
        return min(int(np.searchsorted(ended, totals[after] + 1)) for ended, totals in bad)

    def suspects(self, budget, resolved=0):
        """Return every minute at which some window might be breached."""
        found = np.zeros(len(self.runs), bool)
        runs = np.maximum(self.runs - self.runs[resolved], 0)
        bad = [np.maximum(totals - totals[resolved], 0) for totals in self.totals[2:]]
        for window in FAST_BURN.triggers:
            near, far = window.lag // MINUTE, (window.lag + window.length) // MINUTE
            n = delayed(runs, near) - delayed(runs, far)
            k = sum(
                delayed(totals, max(near, takes)) - delayed(totals, far)
                for totals, takes in zip(bad, TAKES[2:], strict=True)
                if takes < far
            )
            enough = fewest_bad(window._replace(lag=0), budget).take(n, mode="clip")
            found |= (k >= enough) & (k >= least_rate(FAST_BURN, window, budget) * n)
        return np.flatnonzero(found)

    def workbook_firing(self, budget):
        """It counts runs as they end, as a Prometheus counter would."""
        ended, bad = sum(self.ended), sum(self.ended[2:])
        firing = np.zeros(len(ended), bool)
        for burn, *windows in WORKBOOK:
            long, short = (
                bad - delayed(bad, w) > (burn * budget + 1e-9) * (ended - delayed(ended, w))
                for w in windows
            )
            firing |= long & short
        return np.flatnonzero(firing)

    def workbook_pages(self, budget):
        minutes = self.workbook_firing(budget)
        return minutes[np.diff(minutes, prepend=-WORKBOOK_HOLD - 1) > WORKBOOK_HOLD].tolist()


class Watched:
    """Shows traffic to the product's detector."""

    def __init__(self, traffic, target):
        self.traffic = traffic
        self.objective = Objective("completion", target)
        self.detector = BurnDetector(FAST_BURN, self.objective)
        self._kinds = [
            (memoryview(t), takes) for t, takes in zip(traffic.totals, TAKES, strict=True)
        ]

    def look(self, now, opened=None):
        minute = now // MINUTE

        def count(span):
            since, until = max(span[0] // MINUTE, 0), max(span[1] // MINUTE, 0)
            runs = bad = running = 0
            for kind, (totals, takes) in enumerate(self._kinds):
                decided = totals[max(min(until, minute - takes), since)]
                runs += totals[until] - totals[since]
                running += totals[until] - decided
                bad += decided - totals[since] if kind >= 2 else 0
            return Counts(runs, bad, running)

        return SeriesView(
            now, count, self._first_running(minute, opened // MINUTE) if opened else None
        )

    def first_page(self, after):
        for minute in self.traffic.suspects(self.objective.budget).tolist():
            if minute > after and self.detector.opening(self.look(minute * MINUTE), 0):
                return minute
        return None

    def incidents(self) -> Iterator[tuple[int, int | None]]:
        """Yield the minutes at which each incident opened and resolved."""
        resolved = 0
        while True:
            suspects = self.traffic.suspects(self.objective.budget, resolved).tolist()
            for minute in suspects:
                if opening := self.detector.opening(self.look(minute * MINUTE), resolved * MINUTE):
                    break
            else:
                return
            later = range(minute + 1, self.traffic.last + 1)
            over = (m for m in later if self._is_over(m * MINUTE, opening.burn))
            resolved = next(over, None)
            yield minute, resolved
            if resolved is None:
                return

    def incidents_minute_by_minute(self):
        """The same with no minute skipped, by the backtest's own loop."""
        moments = range(MINUTE, (self.traffic.last + 1) * MINUTE, MINUTE)
        for opening, resolved in replay(self.detector, self.look, moments):
            yield opening.burn.opened // MINUTE, resolved and resolved // MINUTE

    def _is_over(self, now, burn):
        return self.detector.resolution(self.look(now, burn.opened), burn)

    def _first_running(self, minute, opened):
        starts = []
        for totals, takes in self._kinds:
            done = max(minute - takes, opened)
            if totals[minute] > totals[done]:
                starts.append(bisect_right(totals, totals[done], done))
        return min(starts) * MINUTE if starts else None


class Cell:
    """One target at one volume. Each measure returns chainslo's figure, then the Workbook's."""

    def __init__(self, target, per_day, seed):
        self.target, self.per_day = target, per_day
        self.budget = Objective("completion", target).budget
        self._rng = np.random.default_rng([seed, round(target * 100), per_day])

    def traffic(self, *phases):
        """Every story starts with a day at half the budget."""
        return Traffic(self._rng, self.per_day, [self.healthy(DAY), *phases])

    def healthy(self, minutes, of_budget=0.5):
        return minutes, self.budget * of_budget, USUAL_HANG_SHARE

    def false_pages(self, of_budget, months):
        ours = theirs = 0
        for _ in range(months):
            traffic = self.traffic(self.healthy(MONTH, of_budget))
            ours += sum(opened > DAY for opened, _ in Watched(traffic, self.target).incidents())
            theirs += sum(minute > DAY for minute in traffic.workbook_pages(self.budget))
        return ours / months, theirs / months

    def outage_delay(self, hang_share, outages):
        """Median minutes from an outage's first failure to its page."""
        ours, theirs = [], []
        for _ in range(outages):
            traffic = self.traffic((DAY, 1.0, hang_share))
            first = traffic.first_failure(DAY)
            paged = Watched(traffic, self.target).first_page(first - 1)
            ours.append(paged - first if paged else np.inf)
            firing = (minute for minute in traffic.workbook_firing(self.budget) if minute >= first)
            theirs.append(next(firing, np.inf) - first)
        return median(ours), median(theirs)

    def pages_per_incident(self, minutes, bad, incidents):
        """Also return chainslo's median minutes from the fix to the last resolve."""
        ours, theirs, resolves = [], [], []
        for _ in range(incidents):
            traffic = self.traffic((minutes, bad, USUAL_HANG_SHARE), self.healthy(4 * DAY))
            fixed = DAY + minutes
            during = range(DAY + 1, fixed + DAY)
            paged = [
                each for each in Watched(traffic, self.target).incidents() if each[0] in during
            ]
            ours.append(len(paged))
            theirs.append(sum(minute in during for minute in traffic.workbook_pages(self.budget)))
            if paged:
                resolves.append((paged[-1][1] or np.inf) - fixed)
        return mean(ours), mean(theirs), median(resolves) if resolves else np.inf


def number(value):
    return (
        f"{value:.2f}" if 0 < value < 1 else f"{value:.1f}" if 1 <= value < 10 else f"{value:.0f}"
    )


def period(minutes):
    return (
        "-" if minutes == np.inf else f"{minutes:.0f}m" if minutes < 100 else f"{minutes / 60:.1f}h"
    )


def measure(cell, options):
    """Return a row of the table, and whether it meets every goal."""
    half = cell.false_pages(0.5, options.months)
    full = cell.false_pages(1, max(options.months // 4, 1))
    quick, hung = (cell.outage_delay(hang, options.outages) for hang in (0.0, 1.0))
    length = 12 * HOUR if cell.per_day == 20 else HOUR
    *outage, resolve = cell.pages_per_incident(length, 1.0, options.incidents)
    *burn, _ = cell.pages_per_incident(2 * DAY, 3 * cell.budget, options.incidents)
    pairs = [(number, half), (number, full), (period, quick), (period, hung)]
    pairs += [(number, outage), (number, burn)]
    row = [f"{cell.target:.0%}", f"{cell.per_day:,}"]
    row += [" / ".join(map(show, pair)) for show, pair in pairs]
    return [*row, period(resolve)], (
        half[0] <= MOST_FALSE_PAGES
        and (cell.per_day < 2000 or max(quick[0], hung[0]) <= SLOWEST_OUTAGE_PAGE)
        and max(outage[0], burn[0]) <= MOST_PAGES_PER_INCIDENT
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--months", type=int, default=100, help="healthy months per cell")
    parser.add_argument("--outages", type=int, default=101, help="outages timed per cell and kind")
    parser.add_argument("--incidents", type=int, default=20, help="incidents followed to their end")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    headings = (
        "Target | Runs a day | False pages, half budget | False pages, at budget | Time to page | "
        "Time to page, hangs | Pages per outage | Pages per 3x burn | Time to resolve"
    )
    print(f"| {headings} |\n{'|--:' * 9}|")
    missed = []
    for target in TARGETS:
        for per_day in RUNS_PER_DAY:
            row, met = measure(Cell(target, per_day, options.seed), options)
            print(f"| {' | '.join(row)} |", flush=True)
            missed += [] if met else [f"{row[0]} at {row[1]} a day"]
    print(f"\nCells are chainslo / Workbook. {time.process_time():.0f} CPU seconds.")
    print(f"Goals missed: {', '.join(missed)}." if missed else "Every goal is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())

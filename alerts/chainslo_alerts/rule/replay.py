"""Steps a detector through history, showing it only what was known at each moment."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from chainslo_alerts.rule.burn_rate import HOUR, MINUTE, Count, Window, is_breached
from chainslo_alerts.rule.detector import BurnDetector, Opening, SeriesView
from chainslo_alerts.rule.streaks import RUNS_KEPT
from chainslo_storage.alerting.counts import Counts, Range, RecentRun
from chainslo_storage.alerting.history import Cohort

_STRETCHES = (2 * HOUR, 10 * MINUTE)

Look = Callable[[int, int | None], SeriesView]
"""Gives the view at a moment, given when the open incident began, if there is one."""


class Episode(NamedTuple):
    opening: Opening
    resolved: int | None

    @property
    def opened(self) -> int:
        return self.opening.burn.opened

    def holds(self, moment: int) -> bool:
        return self.opened <= moment and (self.resolved is None or moment < self.resolved)


def replay(
    detector: BurnDetector,
    look: Look,
    moments: Iterable[int],
    pages: Sequence[Episode] = (),
    eventual: Count | None = None,
) -> Iterator[Episode]:
    """`pages` hold a ticket back while they fire, and answer for the runs before their end.

    `eventual` counts runs as they turned out, which lets calm stretches be skipped.
    """
    opening, resolved, calm_until = None, 0, 0
    for now in moments:
        if opening:
            if detector.resolution(look(now, opening.burn.opened), opening.burn):
                yield Episode(opening, now)
                opening, resolved = None, now
        elif now > calm_until and not any(page.holds(now) for page in pages):
            paged = (page.resolved for page in pages if page.resolved and page.resolved <= now)
            resolved = max(resolved, max(paged, default=0))
            if eventual and not detector.in_a_row:
                next_page = min((page.opened for page in pages if page.opened > now), default=None)
                calm_until = _calm_until(detector, eventual, now, resolved)
                calm_until = min(calm_until, next_page or calm_until)
            if now > calm_until:
                opening = detector.opening(look(now, None), resolved)
    if opening:
        yield Episode(opening, None)


def _calm_until(detector: BurnDetector, eventual: Count, now: int, resolved: int) -> int:
    """Return a moment up to which no window can be breached, or 0.

    Over a stretch, a window holds at most the bad runs of all the time that it sweeps, and at
    least the runs that never leave it.
    """

    def may_breach(window: Window, budget: float, stretch: int) -> bool:
        since, until = now - window.lag - window.length, now - window.lag
        bad = eventual((max(since, resolved), until + stretch)).bad
        runs = eventual((max(since + stretch, resolved), until)).runs if bad else 0
        return is_breached(detector.rule, window, budget, max(runs, bad), bad)

    if detector.objective is None:
        return 0
    budget = detector.objective.budget
    for stretch in _STRETCHES:
        if not any(may_breach(window, budget, stretch) for window in detector.rule.triggers):
            return now + stretch
    return 0


class Timeline:
    """Cohorts in the order that they were placed. Time only moves forward through `look`."""

    def __init__(self, cohorts: Sequence[Cohort], with_recent: bool = False) -> None:
        self._cohorts, self._with_recent = cohorts, with_recent
        self._placed = [cohort.placed for cohort in cohorts]
        self._runs = list(accumulate((each.runs for each in cohorts), initial=0))
        self._bad = list(accumulate((each.bad for each in cohorts), initial=0))
        self._waiting = list(accumulate((each.waiting for each in cohorts), initial=0))
        self._started = 0
        self._going: list[Cohort] = []

    def look(self, now: int, opened: int | None = None) -> SeriesView:
        started = bisect_right(self._placed, now)
        unsure = (*self._going, *self._cohorts[self._started : started])
        self._going = [cohort for cohort in unsure if cohort.decided > now and cohort.runs]
        self._started = started
        later = (each.placed for each in self._going if opened and each.placed > opened)
        recent = self._recent(now) if self._with_recent else ()
        return SeriesView(now, self._count, min(later, default=None), recent)

    def eventual(self, span: Range) -> Counts:
        first = bisect_right(self._placed, span[0])
        last = max(bisect_right(self._placed, span[1]), first)
        return Counts(self._runs[last] - self._runs[first], self._bad[last] - self._bad[first])

    def _count(self, span: Range) -> Counts:
        since, until = span
        first, last = bisect_right(self._placed, since), bisect_right(self._placed, until)
        bad, running = self._bad[last] - self._bad[first], 0
        for cohort in self._going:
            if since < cohort.placed <= until:
                bad, running = bad - cohort.bad, running + cohort.runs - cohort.waiting
        waiting = self._waiting[last] - self._waiting[first]
        return Counts(self._runs[last] - self._runs[first], bad, running, waiting)

    def _recent(self, now: int) -> list[RecentRun]:
        runs = []
        for cohort in reversed(self._cohorts[max(self._started - RUNS_KEPT, 0) : self._started]):
            going = cohort.decided > now
            for index in range(cohort.runs - cohort.waiting):
                bad = index < cohort.bad and not going
                runs.append(RecentRun(cohort.placed, cohort.decided, bad, going))
        return runs

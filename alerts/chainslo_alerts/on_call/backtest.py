"""What would have fired over stored runs. Nothing is stored or sent."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import accumulate

from chainslo_alerts.checks import budgets, no_data, runaways, spend
from chainslo_alerts.checks.base import Finding, Firing
from chainslo_alerts.policy import PAGE, TICKET, AlertKind, ChainPolicy, Objective, Policy
from chainslo_alerts.rule.burn_rate import FAST_BURN, MINUTE, SLOW_BURN
from chainslo_alerts.rule.detector import BurnDetector
from chainslo_alerts.rule.replay import Episode, Timeline, replay
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.text import wording
from chainslo_analysis.text.near_names import did_you_mean
from chainslo_storage.alerting import history
from chainslo_storage.alerting.arrivals import count_arrivals
from chainslo_storage.alerting.history import Cohort
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import Series
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.database import Database
from chainslo_storage.uptime import read_uptime

_MINUTES_PER_SLOW_PASS = 5
_LONGEST = timedelta(days=400)


@dataclass(frozen=True)
class WouldFire:
    kind: str
    rule: str
    chain: str
    environment: str
    severity: str
    summary: str
    opened_at: datetime
    resolved_at: datetime | None


@dataclass(frozen=True)
class Backtest:
    since: datetime
    until: datetime
    alerts: list[WouldFire]

    notes: list[str]
    """What could not be tried, for want of runs or an objective."""


def backtest(
    database: Database,
    policy: Policy,
    since: datetime,
    until: datetime,
    *,
    chain: str | None = None,
    completion: float | None = None,
) -> Backtest:
    """Replay minute by minute, from no open incidents. `completion` tries another target."""
    if not timedelta() < until - since <= _LONGEST:
        raise BadQuestion("A backtest covers a period in the past, of 400 days at most.")
    if completion:
        policy = _with_target(policy, completion)
    notes = _untested(database, policy, since, until, chain)
    # The last step holds the unfinished minute.
    moments = range(_next_minute(since), _next_minute(until) + 1, MINUTE)
    run = _Replayer(database, policy, moments, until, chain)
    found = [*run.objectives(), *run.quiet_chains(), *run.spend(), *run.runaways()]
    found.sort(key=lambda each: (each.opened_at, each.chain, each.kind, each.rule))
    return Backtest(since, until, found, notes)


def _untested(
    database: Database, policy: Policy, since: datetime, until: datetime, chain: str | None
) -> list[str]:
    """Say which objectives a backtest has nothing to try on. Refuse a chain that is unknown."""
    ran = count_arrivals(database, policy.thresholds(), [microseconds(since)], microseconds(until))
    names = {series.chain for series in ran}
    notes = []
    for name in sorted(policy.chains) if chain is None else [chain]:
        own = policy.of(name)
        in_scope = [each for each in ran if each.chain == name and own.covers(each.environment)]
        came = ran.after(0, *in_scope)
        if name not in names:
            hint = did_you_mean(name, names)
            notes.append(f"No run in this period has the chain {wording.name(name)}.{hint}")
            if name not in policy.chains:
                raise BadQuestion(notes[-1])
        elif own.watches_outcomes and came.ignored == came.runs:
            subject = wording.subject(name, own.environment or "")
            notes.append(f"{subject} has no runs in this period that its objective counts.")
    if chain is None and not names:
        notes.append("No chain ran in this period.")
    if not any(
        own.watches_outcomes for own in (policy.each() if chain is None else [policy.of(chain)])
    ):
        who = "The config" if chain is None else wording.name(chain)
        notes.append(
            f"{who} has no objective, so failed runs raise no alert. Try a completion target."
        )
    return notes


@dataclass(frozen=True)
class _Replayer:
    database: Database
    policy: Policy
    moments: range
    until: datetime
    chain: str | None

    def objectives(self) -> Iterator[WouldFire]:
        for name in self.policy.objective_names:
            for series, cohorts in self._cohorts(name).items():
                own = self.policy.of(series.chain)
                objective = own.objectives.get(name)
                in_a_row = own.page_after_failures if name == AlertKind.COMPLETION else None
                topic = Topic(name, FAST_BURN.name, *series)
                pages = self._burns(topic, BurnDetector(FAST_BURN, objective, in_a_row), cohorts)
                yield from self._described(topic, pages)
                topic = topic._replace(rule=SLOW_BURN.name)
                tickets = self._burns(topic, BurnDetector(SLOW_BURN, objective), cohorts, pages)
                yield from self._described(topic, tickets)
                yield from self._budget(
                    Topic(AlertKind.BUDGET_SPENT, name, *series), cohorts, pages
                )

    def quiet_chains(self) -> Iterator[WouldFire]:
        policy = self.policy
        waits = [each.no_data_after for each in policy.each() if each.no_data_after]
        if not waits:
            return
        uptime = read_uptime(self.database, self.until)
        since = _moment(self.moments[0]) - max(waits)
        activity: dict[Topic, list[tuple[datetime, datetime]]] = {}
        for series, spans in history.activity(self.database, since, self.until, self.chain).items():
            if policy.of(series.chain).covers(series.environment):
                activity.setdefault(no_data.topic_of(policy, series.chain), []).extend(spans)
        for topic in filter(policy.watches, activity):
            stretches = _stretches(sorted(activity[topic]), min(waits))
            for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
                heard, again = (
                    max(end for _, end in stretch),
                    following[0][0] if following else None,
                )
                if due := no_data.overdue_at(policy, topic, uptime, heard, again or self.until):
                    yield self._fired(
                        topic, no_data.firing(policy, topic, heard).summary, due, again
                    )

    def spend(self) -> Iterator[WouldFire]:
        if not self.policy.limits_spend:
            return
        since = _moment(self.moments[0]) - max(spend.PERIODS.values())
        for chain, by_minute in history.spend_by_minute(self.database, since, self.chain).items():
            topics = (Topic(AlertKind.SPEND, rule, chain) for rule in spend.PERIODS)
            for topic in filter(self.policy.watches, topics):
                yield from self._overspending(topic, by_minute)

    def runaways(self) -> Iterator[WouldFire]:
        since = _moment(self.moments[0]) - timedelta(minutes=1)
        asked = (self.database, since, self.until, self.chain)
        paging = history.flagged(*asked, paging=True)
        for series, runs in history.flagged(*asked).items():
            topic = Topic(AlertKind.RUNAWAY, "", *series)
            for stretch in _stretches(runs, runaways.QUIET) if self.policy.watches(topic) else ():
                # Each run as it stood just before its end, and at its end.
                told = [
                    runaways.urgency(TICKET, *run, going)
                    for run in stretch
                    for going in (True, False)
                ]
                told += [
                    runaways.urgency(PAGE, *run, running=True)
                    for run in paging.get(series, ())
                    if stretch[0][0] <= run[0] <= stretch[-1][0]
                ]
                severity = PAGE if any(each == PAGE for each, _ in told) else TICKET
                quiet = max(ended for _, ended in stretch) + runaways.QUIET
                count = wording.counted(len(stretch), "runaway run")
                summary = f"{wording.subject(*series)}: {count}."
                resolved = quiet if quiet <= self.until else None
                yield self._fired(topic, summary, min(at for _, at in told), resolved, severity)

    def _cohorts(self, objective: str) -> dict[Series, list[Cohort]]:
        def is_watched(chain: ChainPolicy) -> bool:
            by_streak = objective == AlertKind.COMPLETION and bool(chain.page_after_failures)
            return objective in chain.objectives or by_streak

        policy = self.policy
        windows = [each.window for each in policy.each() if is_watched(each)]
        if not windows:
            return {}
        since = _moment(self.moments[0]) - max(*windows, timedelta(days=7))
        return history.cohorts(
            self.database,
            policy.thresholds(),
            objective,
            (microseconds(since), microseconds(self.until)),
            self.chain,
            # A streak needs the order of runs within a minute.
            exact=any(each.page_after_failures for each in policy.each()),
        )

    def _burns(
        self,
        topic: Topic,
        detector: BurnDetector,
        cohorts: list[Cohort],
        pages: Sequence[Episode] = (),
    ) -> list[Episode]:
        if not self.policy.watches(topic):
            return []
        moments = self.moments if detector.rule is FAST_BURN else self._slow_moments()
        timeline = Timeline(cohorts, with_recent=bool(detector.in_a_row))
        return list(replay(detector, timeline.look, moments, pages, timeline.eventual))

    def _budget(
        self, topic: Topic, cohorts: list[Cohort], pages: Sequence[Episode]
    ) -> Iterator[WouldFire]:
        if not self.policy.watches(topic):
            return
        timeline = Timeline(cohorts)
        window = microseconds(EPOCH + self.policy.of(topic.chain).window)

        def decide(now: int, is_open: bool) -> Finding | None:
            counts = timeline.look(now).counts((now - window, now))
            paging = any(page.holds(now) for page in pages)
            return budgets.decide(self.policy, topic, counts, is_open, paging)

        yield from self._followed(decide, self._slow_moments())

    def _overspending(self, topic: Topic, by_minute: Mapping[int, float]) -> Iterator[WouldFire]:
        minutes = sorted(by_minute)
        totals = list(accumulate((by_minute[minute] for minute in minutes), initial=0.0))
        period = microseconds(EPOCH + spend.PERIODS[topic.rule])

        def decide(now: int, is_open: bool) -> Finding | None:
            before, through = bisect_left(minutes, now - period), bisect_left(minutes, now)
            spent = {topic.chain: totals[through] - totals[before]}
            return spend.decide(self.policy, topic, spent, _moment(now - period), is_open)

        return self._followed(decide, self.moments)

    def _followed(
        self, decide: Callable[[int, bool], Finding | None], moments: range
    ) -> Iterator[WouldFire]:
        """Ask a check at each moment, telling it whether its incident is open."""
        fired = None
        for now in moments:
            finding = decide(now, fired is not None)
            if isinstance(finding, Firing):
                fired = self._fired(finding.topic, finding.summary, _moment(now))
            elif finding and fired:
                yield replace(fired, resolved_at=_moment(now))
                fired = None
        if fired:
            yield fired

    def _described(self, topic: Topic, episodes: Sequence[Episode]) -> Iterator[WouldFire]:
        for opening, resolved in episodes:
            summary = f"{wording.subject(topic.chain, topic.environment)}: {opening.sentence}"
            over = None if resolved is None else _moment(resolved)
            yield self._fired(topic, summary, _moment(opening.burn.opened), over)

    def _fired(
        self,
        topic: Topic,
        summary: str,
        opened_at: datetime,
        resolved_at: datetime | None = None,
        unless_set: str = TICKET,
    ) -> WouldFire:
        severity = self.policy.severity(topic, unless_set)
        shown, opened_at = topic._replace(kind=topic.family), min(opened_at, self.until)
        return WouldFire(*shown, severity, summary, opened_at, resolved_at)

    def _slow_moments(self) -> range:
        return self.moments[::-_MINUTES_PER_SLOW_PASS][::-1]


def _stretches(
    spans: Sequence[tuple[datetime, datetime]], gap: timedelta
) -> list[list[tuple[datetime, datetime]]]:
    """Split sorted periods wherever none covers `gap` or more."""
    stretches: list[list[tuple[datetime, datetime]]] = []
    reached = EPOCH
    for start, end in spans:
        if not stretches or start - reached >= gap:
            stretches.append([])
        stretches[-1].append((start, end))
        reached = max(reached, end)
    return stretches


def _with_target(policy: Policy, target: float) -> Policy:
    def aimed(chain: ChainPolicy) -> ChainPolicy:
        name = str(AlertKind.COMPLETION)
        return replace(chain, objectives={**chain.objectives, name: Objective(name, target)})

    chains = {name: aimed(chain) for name, chain in policy.chains.items()}
    policy = replace(policy, patterns={key: aimed(each) for key, each in policy.patterns.items()})
    return replace(policy, defaults=aimed(policy.defaults), chains=chains)


def _next_minute(moment: datetime) -> int:
    return -(-microseconds(moment) // MINUTE) * MINUTE


def _moment(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant)

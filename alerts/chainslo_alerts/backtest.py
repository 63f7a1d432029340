"""What would have fired over stored runs. Nothing is stored or sent."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import accumulate

from chainslo_alerts import wording
from chainslo_alerts.checks import budgets, no_data, runaways, spend
from chainslo_alerts.judge import Judge
from chainslo_alerts.policy import PAGE, TICKET, ChainPolicy, Kind, Objective, Policy
from chainslo_alerts.replay import Episode, Timeline, replay
from chainslo_alerts.rule import FAST_BURN, MINUTE, SLOW_BURN, is_regained, is_spent
from chainslo_storage.alerting import history
from chainslo_storage.alerting.history import Cohort
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import OBJECTIVES, Series
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.database import Database
from chainslo_storage.uptime import Uptime, read_uptime

_MINUTES_PER_SLOW_PASS = 5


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


def backtest(
    database: Database,
    policy: Policy,
    since: datetime,
    until: datetime,
    *,
    chain: str | None = None,
    completion: float | None = None,
) -> list[WouldFire]:
    """Replay minute by minute, from no open incidents. `completion` tries another target."""
    if completion:
        policy = _with_target(policy, completion)
    # The last step holds the unfinished minute.
    moments = range(_next_minute(since), _next_minute(until) + 1, MINUTE)
    run = _Backtest(database, policy, moments, until, chain)
    found = [*run.objectives(), *run.quiet_chains(), *run.spend(), *run.runaways()]
    return sorted(found, key=lambda each: (each.opened_at, each.chain, each.kind, each.rule))


@dataclass(frozen=True)
class _Backtest:
    database: Database
    policy: Policy
    moments: range
    until: datetime
    chain: str | None

    def objectives(self) -> Iterator[WouldFire]:
        for name in OBJECTIVES:
            for series, cohorts in self._cohorts(name).items():
                own = self.policy.of(series.chain)
                objective = own.objectives.get(name)
                in_a_row = own.page_after_failures if name == Kind.COMPLETION else None
                topic = Topic(name, FAST_BURN.name, *series)
                pages = self._burns(topic, Judge(FAST_BURN, objective, in_a_row), cohorts)
                yield from self._described(topic, pages)
                topic = topic._replace(rule=SLOW_BURN.name)
                tickets = self._burns(topic, Judge(SLOW_BURN, objective), cohorts, pages)
                yield from self._described(topic, tickets)
                yield from self._budget(Topic(Kind.BUDGET_SPENT, name, *series), cohorts, pages)

    def quiet_chains(self) -> Iterator[WouldFire]:
        waits = [each.no_data_after for each in self.policy.each() if each.no_data_after]
        if not waits:
            return
        uptime = read_uptime(self.database, self.until)
        since = _moment(self.moments[0]) - max(waits)
        activity: dict[Topic, list[tuple[datetime, datetime]]] = {}
        for series, spans in history.activity(self.database, since, self.until, self.chain).items():
            own = self.policy.of(series.chain)
            if own.judges(series.environment):
                topic = Topic(Kind.NO_DATA, "", series.chain, own.environment or "")
                activity.setdefault(topic, []).extend(spans)
        for topic in filter(self.policy.watches, activity):
            yield from self._gaps(topic, sorted(activity[topic]), uptime)

    def spend(self) -> Iterator[WouldFire]:
        if not (self.policy.max_spend or any(each.max_spend for each in self.policy.each())):
            return
        since = _moment(self.moments[0]) - max(spend.PERIODS.values())
        by_chain = history.spend_by_minute(self.database, since, self.chain)
        for chain, by_minute in by_chain.items():
            topics = (Topic(Kind.SPEND, rule, chain) for rule in spend.PERIODS)
            for topic in filter(self.policy.watches, topics):
                yield from self._overspending(topic, by_minute)

    def runaways(self) -> Iterator[WouldFire]:
        since = _moment(self.moments[0]) - timedelta(minutes=1)
        for series, runs in history.flagged(self.database, since, self.until, self.chain).items():
            topic = Topic(Kind.RUNAWAY, "", *series)
            for stretch in _stretches(runs, runaways.QUIET) if self.policy.watches(topic) else ():
                persists = any(ended - flagged >= runaways.GRACE for flagged, ended in stretch)
                opened = min(min(ended, flagged + runaways.GRACE) for flagged, ended in stretch)
                quiet = max(ended for _, ended in stretch) + runaways.QUIET
                count = wording.counted(len(stretch), "runaway run")
                summary = f"{wording.subject(*series)}: {count}."
                resolved = quiet if quiet <= self.until else None
                yield self._fired(topic, summary, opened, resolved, PAGE if persists else TICKET)

    def _cohorts(self, objective: str) -> dict[Series, list[Cohort]]:
        def is_judged(chain: ChainPolicy) -> bool:
            by_streak = objective == Kind.COMPLETION and bool(chain.page_after_failures)
            return objective in chain.objectives or by_streak

        policy = self.policy
        windows = [each.window for each in policy.each() if is_judged(each)]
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
        self, topic: Topic, judge: Judge, cohorts: list[Cohort], pages: Sequence[Episode] = ()
    ) -> list[Episode]:
        if not self.policy.watches(topic):
            return []
        moments = self.moments if judge.rule is FAST_BURN else self._slow_moments()
        timeline = Timeline(cohorts, with_recent=bool(judge.in_a_row))
        return list(replay(judge, timeline.look, moments, pages, timeline.eventual))

    def _budget(
        self, topic: Topic, cohorts: list[Cohort], pages: Sequence[Episode]
    ) -> Iterator[WouldFire]:
        if not self.policy.watches(topic):
            return
        own, timeline, fired = self.policy.of(topic.chain), Timeline(cohorts), None
        budget, window = own.objectives[topic.rule].budget, microseconds(EPOCH + own.window)
        for now in self._slow_moments():
            counts = timeline.look(now).counts((now - window, now))
            if fired and is_regained(budget, counts):
                yield replace(fired, resolved_at=_moment(now))
                fired = None
            elif not fired and is_spent(budget, counts) and not any(p.holds(now) for p in pages):
                fired = self._fired(topic, budgets.summary(topic, own, counts), _moment(now))
        if fired:
            yield fired

    def _overspending(self, topic: Topic, by_minute: Mapping[int, float]) -> Iterator[WouldFire]:
        minutes = sorted(by_minute)
        totals = list(accumulate((by_minute[minute] for minute in minutes), initial=0.0))
        limit, fired = spend.limit(self.policy, topic), None
        period = microseconds(EPOCH + spend.PERIODS[topic.rule])
        for now in self.moments:
            before, through = (bisect_right(minutes, end - 1) for end in (now - period, now))
            spent = round(totals[through] - totals[before], 9)
            if fired and spent <= spend.RESOLVES_AT * limit:
                yield replace(fired, resolved_at=_moment(now))
                fired = None
            elif not fired and spent > limit:
                fired = self._fired(topic, spend.summary(self.policy, topic, spent), _moment(now))
        if fired:
            yield fired

    def _gaps(
        self, topic: Topic, spans: list[tuple[datetime, datetime]], uptime: Uptime
    ) -> Iterator[WouldFire]:
        patience = self.policy.of(topic.chain).no_data_after or timedelta()
        stretches = _stretches(spans, patience)
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
            heard, again = max(end for _, end in stretch), following[0][0] if following else None
            if no_data.listened_between(uptime, heard, again or self.until) >= patience:
                yield self._fired(topic, no_data.summary(topic, patience), heard + patience, again)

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
        return WouldFire(*topic, severity, summary, min(opened_at, self.until), resolved_at)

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
        name = str(Kind.COMPLETION)
        return replace(chain, objectives={**chain.objectives, name: Objective(name, target)})

    chains = {name: aimed(chain) for name, chain in policy.chains.items()}
    return replace(policy, defaults=aimed(policy.defaults), chains=chains)


def _next_minute(moment: datetime) -> int:
    return -(-microseconds(moment) // MINUTE) * MINUTE


def _moment(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant)

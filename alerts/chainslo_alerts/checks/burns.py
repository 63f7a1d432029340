"""Fast and slow burns of every objective, and `page_after_failures`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from chainslo_alerts.checks.base import UNFOUNDED, Cleared, Finding, Firing, Situation
from chainslo_alerts.checks.diagnosis import diagnose
from chainslo_alerts.policy import AlertKind, Objective
from chainslo_alerts.rule.burn_rate import (
    FAST_BURN,
    SLOW_BURN,
    BurnRule,
    Count,
    among,
    evidence_ranges,
    find_breach,
    resolve_ranges,
    trigger_ranges,
)
from chainslo_alerts.rule.detector import Burn, BurnDetector, Opening, SeriesView
from chainslo_alerts.rule.streaks import RUNS_KEPT
from chainslo_analysis.text import wording
from chainslo_storage.alerting.counts import (
    Counts,
    Range,
    RecentRun,
    Slices,
    count_ranges,
    count_slices,
    first_running,
    recent_runs,
)
from chainslo_storage.alerting.evidence import Case
from chainslo_storage.alerting.incidents import Incident, Topic
from chainslo_storage.alerting.judged_runs import Series, split_label
from chainslo_storage.clock import EPOCH, microseconds


def fast_burns(situation: Situation) -> Iterator[Finding]:
    return _Burns(situation, FAST_BURN, _recent_runs(situation)).findings()


def label_burns(situation: Situation) -> Iterator[Finding]:
    """Fast burns of each value of `slo.by`. It must follow `fast_burns`, whose pages come first."""
    if any(chain.by and chain.objectives for chain in situation.policy.each()):
        yield from _Burns(replace(situation, by_label=True), FAST_BURN, {}).findings()


def slow_burns(situation: Situation) -> Iterator[Finding]:
    return _Burns(situation, SLOW_BURN, {}).findings()


def is_paging(situation: Situation, objective: str, series: Series) -> bool:
    return situation.open(Topic(objective, FAST_BURN.name, *series)) is not None


@dataclass(frozen=True)
class _Watch:
    """One objective of one series."""

    topic: Topic
    series: Series
    incident: Incident | None
    resolved: int
    """When the last incident before this one ended."""

    objective: Objective | None
    """None for a chain that has only `page_after_failures`."""


class _Burns:
    """Reads every count that one rule needs in three queries at most, then applies it."""

    def __init__(
        self, situation: Situation, rule: BurnRule, recent: Mapping[Series, list[RecentRun]]
    ) -> None:
        self._situation, self._rule, self._recent = situation, rule, recent
        self._now = now = microseconds(situation.now)
        database, thresholds = situation.database, situation.thresholds
        self._shared = {span for _, span in trigger_ranges(rule, now, 0)}
        self._slices: dict[Series, Slices] = {}
        if any(chain.objectives for chain in situation.policy.each()):
            cuts = [edge for span in self._shared for edge in span]
            self._slices = count_slices(database, thresholds, cuts, now)
        self._values = Counter(
            (each.chain, split_label(each.environment)[0]) for each in self._slices
        )
        self._watches = list(self._watch({*self._slices, *recent}))
        openings = {
            (watch.series, microseconds(watch.incident.opened_at))
            for watch in self._watches
            if watch.incident
        }
        self._first_running = first_running(database, thresholds, openings)
        own = {
            (watch.series, span)
            for watch in self._watches
            for span in self._ranges(watch)
            if span not in self._shared
        }
        self._range_counts = count_ranges(database, thresholds, own)

    def findings(self) -> Iterator[Finding]:
        openings: dict[Case, tuple[Topic, Opening]] = {}
        for watch in self._watches:
            detector, view, incident = self._detector(watch), self._view(watch), watch.incident
            if watch.topic.label and self._situation.open(_whole(watch.topic)):
                if incident:
                    yield Cleared(watch.topic, "The whole chain is paging now.")
            elif incident:
                opened = microseconds(incident.opened_at)
                burn = Burn(opened, incident.opening_rate, incident.by_streak)
                if resolution := detector.resolution(view, burn):
                    yield Cleared(watch.topic, resolution)
                elif self._is_in_doubt(watch) and detector.is_unfounded(
                    view, opened, watch.resolved
                ):
                    yield Cleared(watch.topic, UNFOUNDED)
            elif opening := detector.opening(view, watch.resolved):
                case = Case(*watch.series, watch.topic.kind, opening.since)
                openings[case] = (watch.topic, opening)
        for case, diagnosis in diagnose(self._situation, list(openings)).items():
            topic, opening = openings[case]
            yield Firing(
                topic,
                self._situation.policy.severity(topic),
                f"{_subject(topic)}: {opening.sentence}",
                diagnosis.link,
                diagnosis.details + opening.details,
                opening.burn.rate,
                opening.burn.by_streak,
            )

    def _watch(self, active: Iterable[Series]) -> Iterator[_Watch]:
        situation, rule = self._situation, self._rule
        names = situation.policy.objective_names
        topics = {Topic(name, rule.name, *series) for series in active for name in names}
        topics |= {each.topic for each in situation.open_of(*names) if each.rule == rule.name}
        for topic in sorted(filter(situation.policy.watches, topics)):
            series, incident = Series(topic.chain, topic.environment), situation.open(topic)
            if rule is SLOW_BURN and not incident and is_paging(situation, topic.kind, series):
                continue
            # Runs that a page has answered for raise no ticket afterwards either.
            answered = (topic, topic._replace(rule=FAST_BURN.name), _whole(topic))
            ends = [situation.resolved_at(each) for each in answered]
            earlier = (end for end in ends if not incident or end <= incident.opened_at)
            resolved = microseconds(max(earlier, default=EPOCH))
            objective = situation.policy.of(topic.chain).objectives.get(topic.kind)
            yield _Watch(topic, series, incident, resolved, objective)

    def _ranges(self, watch: _Watch) -> Iterator[Range]:
        if watch.objective is None:
            return
        if watch.incident:
            opened = microseconds(watch.incident.opened_at)
            running = self._first_running.get((watch.series, opened))
            yield from resolve_ranges(self._rule, self._now, opened, running)
            if self._is_in_doubt(watch):
                yield from evidence_ranges(self._rule, self._now, opened, watch.resolved)
        else:
            yield from (span for _, span in trigger_ranges(self._rule, self._now, watch.resolved))

    def _is_in_doubt(self, watch: _Watch) -> bool:
        """Say whether an incident's own runs are worth reading again. Not while it still burns."""
        if not (watch.incident and _is_reviewed(self._rule, watch.incident, self._now)):
            return False
        if watch.objective is None:
            return True
        count = partial(self._shared_count, watch)
        breach = find_breach(self._rule, watch.objective.budget, count, self._now)
        return breach is None or breach.since < watch.resolved

    def _shared_count(self, watch: _Watch, span: Range) -> Counts:
        return self._slices.get(watch.series, Slices()).between(watch.topic.kind, *span)

    def _count(self, watch: _Watch) -> Count:
        def count(span: Range) -> Counts:
            if span in self._shared:
                return self._shared_count(watch, span)
            return self._range_counts.get((watch.series, span), {}).get(watch.topic.kind, Counts())

        return count

    def _detector(self, watch: _Watch) -> BurnDetector:
        chain = self._situation.policy.of(watch.topic.chain)
        if watch.topic.label:
            values = self._values[watch.topic.chain, watch.topic.place]
            return BurnDetector(among(self._rule, values), watch.objective)
        by_streak = self._rule is FAST_BURN and watch.topic.kind == AlertKind.COMPLETION
        return BurnDetector(
            self._rule, watch.objective, chain.page_after_failures if by_streak else None
        )

    def _view(self, watch: _Watch) -> SeriesView:
        opened = microseconds(watch.incident.opened_at) if watch.incident else 0
        running = self._first_running.get((watch.series, opened))
        return SeriesView(
            self._now, self._count(watch), running, self._recent.get(watch.series, ())
        )


def _whole(topic: Topic) -> Topic:
    return topic._replace(environment=topic.place)


def _subject(topic: Topic) -> str:
    chain = wording.subject(topic.chain, topic.place)
    return f"{chain} for {wording.name(topic.label)}" if topic.label else chain


def _is_reviewed(rule: BurnRule, incident: Incident, now: int) -> bool:
    """An incident's own runs are read again for days, not for ever: retention removes them too."""
    return 0 <= now - microseconds(incident.opened_at) < rule.resolves[-1]


def _recent_runs(situation: Situation) -> dict[Series, list[RecentRun]]:
    policy = situation.policy
    windows = [chain.window for chain in policy.each() if chain.page_after_failures]
    if not windows:
        return {}
    named = [name for name, chain in policy.chains.items() if chain.page_after_failures]
    # The runs behind an open incident stay in view, or their age would pass for recovery.
    openings = [
        incident.opened_at
        for incident in situation.open_of(AlertKind.COMPLETION)
        if _is_reviewed(FAST_BURN, incident, microseconds(situation.now))
    ]
    return recent_runs(
        situation.database,
        situation.thresholds,
        None
        if any(e.page_after_failures for e in (policy.defaults, *policy.patterns.values()))
        else named,
        microseconds(min([situation.now, *openings]) - max(windows)),
        RUNS_KEPT,
    )

"""Objectives that cannot see: runs arrive, but do not count towards them."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from chainslo._judging.vocabulary import OVERFLOW_CHAIN
from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation, dashboard_link
from chainslo_alerts.policy import AlertKind, ChainPolicy, UnjudgedBy
from chainslo_alerts.rule.binomial import at_least, at_most
from chainslo_alerts.rule.burn_rate import DAY, HOUR, MINUTE
from chainslo_analysis.text import wording
from chainslo_analysis.text.near_names import is_near, meant_name
from chainslo_storage.alerting.arrivals import count_arrivals
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import Series
from chainslo_storage.clock import microseconds

_WINDOWS = (15 * MINUTE, HOUR, DAY, 7 * DAY)
# "Most" is over half, by more than chance gives this often. The fewest runs that do are 7 of 7.
_CHANCE = 0.01
# The mislabelled part of a fleet may run less often than the rest.
_QUIET = HOUR
_MOST_NAMED = 3
_SEES_AGAIN = "Its runs are being judged again."
_FATES: dict[str, str] = {
    UnjudgedBy.IGNORED: "are ignored",
    UnjudgedBy.UNPRICED: "have unpriced calls",
}
_ADVICE: dict[str, str] = {
    UnjudgedBy.CHAIN: "Correct the name in the config or in the agent. "
    "If they are different chains, list both in the config.",
    UnjudgedBy.ENVIRONMENT: "Correct slo.environment, or the agent's CHAINSLO_ENVIRONMENT.",
    UnjudgedBy.IGNORED: "Their outcome is in ignore. A model that hangs can get runs cancelled.",
    UnjudgedBy.UNPRICED: "Cost objectives and spend limits miss those calls. Set a price.",
    UnjudgedBy.TOO_MANY_CHAINS: "Keep ids out of names. A name in the config is always taken.",
}


def unjudged(situation: Situation) -> Iterator[Finding]:
    policy = situation.policy
    if policy.chains or policy.patterns or policy.limits_spend or policy.defaults.sets_alerts:
        yield from _Unjudged(situation).findings()


class _Unjudged:
    """Reads a week of all chains' runs in one query."""

    def __init__(self, situation: Situation) -> None:
        self._situation, self._policy = situation, situation.policy
        self._now = now = microseconds(situation.now)
        cuts = [now - window for window in _WINDOWS]
        # Runs from before a resolve open no incident, and runs from before an opening end none.
        edges = [at for topic, at in situation.resolves.items() if topic.kind == AlertKind.UNJUDGED]
        edges += [incident.opened_at for incident in situation.open_of(AlertKind.UNJUDGED)]
        cuts += map(self._within_view, edges)
        self._arrivals = count_arrivals(situation.database, situation.thresholds, cuts, now)
        self._covered: dict[str, list[Series]] = defaultdict(list)
        for series in self._arrivals:
            if self._policy.of(series.chain).covers(series.environment):
                self._covered[series.chain].append(series)

    def findings(self) -> Iterator[Finding]:
        suspects: dict[Topic, list[Series]] = defaultdict(list)
        suspects.update({each.topic: [] for each in self._situation.open_of(AlertKind.UNJUDGED)})
        for topic, series in self._suspects():
            # A chain that another team owns is no misspelling.
            is_owned = bool(self._policy.teams_of(series.chain))
            if not is_owned or self._policy.may_mention(series.chain, in_alert_of=topic.chain):
                suspects[topic].append(series)
        for topic in sorted(filter(self._policy.watches, suspects)):
            decide = self._left_out if topic.rule in _FATES else self._missed
            if not suspects[topic]:
                yield Cleared(topic, "No run of the last 7 days is left unjudged.")
            elif finding := decide(topic, suspects[topic]):
                yield finding

    def _suspects(self) -> Iterator[tuple[Topic, Series]]:
        """Yield the series with runs that may be unjudged, each with the topic that it is under."""
        policy, named = self._policy, frozenset(self._policy.chains)
        # `billing-v2` is another chain while `billing` runs, and its new name once it does not.
        silent = named - {series.chain for series in self._arrivals}
        for series in self._arrivals:
            chain, environment = series
            own, week = policy.of(chain), self._arrivals.after(0, series)
            if week.ignored:
                yield Topic(AlertKind.UNJUDGED, UnjudgedBy.IGNORED, *series), series
            if week.unpriced:
                yield Topic(AlertKind.UNJUDGED, UnjudgedBy.UNPRICED, *series), series
            if chain == OVERFLOW_CHAIN:
                yield Topic(AlertKind.UNJUDGED, UnjudgedBy.TOO_MANY_CHAINS, chain), series
            elif own.environment and _just_misses(own, environment):
                yield (
                    Topic(AlertKind.UNJUDGED, UnjudgedBy.ENVIRONMENT, chain, own.environment),
                    series,
                )
            if chain not in named and (
                meant := meant_name(chain, named) or meant_name(chain, silent, True)
            ):
                its = policy.of(meant)
                if its.covers(environment) or _just_misses(its, environment):
                    yield (
                        Topic(AlertKind.UNJUDGED, UnjudgedBy.CHAIN, meant, its.environment or ""),
                        series,
                    )

    def _missed(self, topic: Topic, strays: list[Series]) -> Finding | None:
        """Decide on runs that have a wrong chain or environment."""
        since = self._within_view(self._situation.resolved_at(topic))
        missed = self._arrivals.after(since, *strays)
        covered = self._arrivals.after(since, *self._covered[topic.chain])
        overflows = topic.rule == UnjudgedBy.TOO_MANY_CHAINS
        is_over = missed.last <= self._now - _QUIET and (overflows or covered.last > missed.last)
        if incident := self._situation.open(topic):
            # Where every run was missed, the first one that counts shows the fix.
            is_fixed = covered.first > max(missed.last, microseconds(incident.opened_at))
            return Cleared(topic, _SEES_AGAIN) if is_over or is_fixed else None
        if is_over or not missed.runs:
            return None
        runs = {series: self._arrivals.after(since, series).runs for series in strays}
        most_first = sorted(filter(runs.get, strays), key=lambda series: (-runs[series], series))
        return self._firing(topic, most_first[0], _missed_sentence(topic, most_first, missed.runs))

    def _left_out(self, topic: Topic, series: list[Series]) -> Finding | None:
        """Decide on ignored or unpriced runs, by the shortest window that is clear either way."""
        incident = self._situation.open(topic)
        since = self._within_view(
            incident.opened_at if incident else self._situation.resolved_at(topic)
        )
        for window in _WINDOWS:
            start = max(self._now - window, since)
            came = self._arrivals.after(start, *series)
            if topic.rule == UnjudgedBy.IGNORED:
                hidden, runs = came.ignored, came.runs
            else:
                hidden, runs = came.unpriced, came.runs - came.ignored
            if at_most(hidden + came.undecided, runs, 0.5) <= _CHANCE:
                return Cleared(topic, _SEES_AGAIN) if incident else None
            if at_least(hidden, runs, 0.5) <= _CHANCE:
                period = f"in {wording.last(timedelta(microseconds=window))}"
                period = period if start == self._now - window else "since the last incident"
                summary = (
                    f"{wording.subject(*series[0])} cannot be judged: "
                    f"{hidden:,} of {runs:,} runs {period} {_FATES[topic.rule]}."
                )
                return None if incident else self._firing(topic, series[0], summary)
        return None

    def _firing(self, topic: Topic, example: Series, summary: str) -> Firing:
        link = dashboard_link("/runs", chain=example.chain, environment=example.environment)
        return Firing(topic, self._policy.severity(topic), summary, link, (_ADVICE[topic.rule],))

    def _within_view(self, moment: datetime) -> int:
        return max(microseconds(moment), self._now - _WINDOWS[-1])


def _just_misses(chain: ChainPolicy, environment: str) -> bool:
    if chain.environment is None or chain.covers(environment):
        return False
    return not environment.strip() or is_near(environment, chain.environment)


def _missed_sentence(topic: Topic, strays: list[Series], missed: int) -> str:
    runs = wording.counted(missed, "run")
    if topic.rule == UnjudgedBy.TOO_MANY_CHAINS:
        return f"{runs} came past the limit on chain names, and cannot be judged by name."
    wanted = topic.chain if topic.rule == UnjudgedBy.CHAIN else topic.environment
    names = (each.chain if topic.rule == UnjudgedBy.CHAIN else each.environment for each in strays)
    # The quotes show a space at either end.
    found = [
        f'the {topic.rule} "{wording.name(name)}"' if name else f"no {topic.rule}"
        for name in list(dict.fromkeys(names))[:_MOST_NAMED]
    ]
    return (
        f"{wording.subject(topic.chain, topic.environment)} misses {runs} with "
        f'{" or ".join(found)}: the config says "{wording.name(wanted)}".'
    )

"""What to look at first: the lines under a burn's summary."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from chainslo_alerts.checks.base import Situation, dashboard_link
from chainslo_alerts.policy import AlertKind, missed_filter
from chainslo_alerts.rule.burn_rate import HOUR
from chainslo_analysis.chains.comparisons import compare, latest_releases
from chainslo_analysis.chains.suspects import Suspect, sentence, suspects
from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.text import wording
from chainslo_storage.alerting import evidence
from chainslo_storage.alerting.evidence import Case, MissedRuns, SharedError, Version
from chainslo_storage.alerting.judged_runs import feedback_name, split_label
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.errors import StorageError
from chainslo_storage.queries.selection import Selection

_log = logging.getLogger(__name__)

# One stray failure elsewhere is no sign of a shared cause.
_FEWEST_SHARED = 2
_COMPARED_WITH = timedelta(hours=6)
# Each costs a query, which must not hold up the pages when everything fails at once.
_MOST_ENVIRONMENTS = 3


class Diagnosis(NamedTuple):
    details: tuple[str, ...]
    link: str


def diagnose(situation: Situation, cases: Sequence[Case]) -> dict[Case, Diagnosis]:
    if not cases:
        return {}
    asked = (situation.database, situation.thresholds, cases)
    stops: dict[Case, list[MissedRuns]] = {}
    versions: dict[Case, list[Version]] = {}
    shared: list[SharedError] = []
    suspected: dict[Case, list[Suspect]] = {}
    try:
        stops = evidence.stops(*asked)
        versions = evidence.versions(*asked)
        if errors := {_main_error(each) for each in stops.values()} - {""}:
            shared = evidence.shared_errors(*asked, sorted(errors))
        suspected = _suspects(situation, cases)
    except StorageError as error:
        _log.warning("An alert goes out with less detail than usual: %s", error)
    found: dict[Case, Diagnosis] = {}
    for case in cases:
        own = stops.get(case, [])
        release = list(_new_version(case, versions.get(case, []), microseconds(situation.now)))
        others = [s for s in suspected.get(case, []) if not (release and s.kind == "version")]
        told = [e for e in shared if situation.policy.may_mention(e.chain, in_alert_of=case.chain)]
        details = (
            *_where(case, own),
            *release,
            *(_verdict(situation, case) if release and len(found) < _MOST_ENVIRONMENTS else ()),
            *map(sentence, others[:1]),
            *_elsewhere(case, _main_error(own), told),
            *_lost_heartbeats(case, own),
        )
        found[case] = Diagnosis(details, _link(case, own))
    return found


def _verdict(situation: Situation, case: Case) -> Iterator[str]:
    """The same answer as on the chain's page."""
    since, _ = Calendar(situation.now).range(None, None)
    selection = Selection(
        since=since, chain=case.chain, environment=split_label(case.environment)[0]
    )
    with suppress(StorageError):
        for each in latest_releases(compare(situation.database, selection)):
            if each.difference and each.difference.worse_in:
                yield f"Version {wording.name(each.value)}: {each.difference.summary}"


def _suspects(situation: Situation, cases: Sequence[Case]) -> dict[Case, list[Suspect]]:
    """Among the alerts' own runs, and enough earlier ones to compare them with."""
    found: dict[Case, list[Suspect]] = {}
    failing = [
        each for each in cases if each.objective == AlertKind.COMPLETION and not situation.by_label
    ]
    for environment in sorted({each.environment for each in failing})[:_MOST_ENVIRONMENTS]:
        there = [each for each in failing if each.environment == environment]
        began = EPOCH + timedelta(microseconds=min(each.since for each in there))
        selection = Selection(since=began - _COMPARED_WITH, environment=environment)
        listed = suspects(situation.database, selection, [each.chain for each in there])
        found |= {case: [each for each in listed if each.chain == case.chain] for case in there}
    return found


def _main_step(stops: Sequence[MissedRuns]) -> tuple[str, list[MissedRuns]]:
    by_step: Counter[str] = Counter()
    for stop in stops:
        by_step[stop.step] += stop.runs
    step = by_step.most_common(1)[0][0] if stops else ""
    return step, [stop for stop in stops if stop.step == step]


def _commonest(stops: Sequence[MissedRuns]) -> tuple[str, str, int]:
    """Return an error or, for runs that had none, an outcome; and how many runs had it."""
    causes: Counter[tuple[str, str]] = Counter()
    for stop in stops:
        causes[stop.error_type, "" if stop.error_type else stop.outcome] += stop.runs
    (error, outcome), runs = causes.most_common(1)[0] if stops else (("", ""), 0)
    return error, outcome, runs


def _main_error(stops: Sequence[MissedRuns]) -> str:
    return _commonest(_main_step(stops)[1])[0]


def _where(case: Case, stops: Sequence[MissedRuns]) -> Iterator[str]:
    if not stops or feedback_name(case.objective):
        return
    step, there = _main_step(stops)
    share = f"{sum(stop.runs for stop in there):,} of {sum(stop.runs for stop in stops):,}"
    if case.objective != AlertKind.COMPLETION:
        if step:
            most = "costliest" if case.objective == AlertKind.COST else "slowest"
            yield f"The {most} step in {share} was {wording.name(step)}."
        return
    error, outcome, runs = _commonest(there)
    place = f"at {wording.name(step)}" if step else "outside any step"
    cause = f"with {wording.name(error)}" if error else f"as {outcome}"
    yield f"{share} stopped {place}, most often {cause} ({runs:,})."


def _new_version(case: Case, newest_first: Sequence[Version], now: int) -> Iterator[str]:
    runs = sum(version.runs for version in newest_first)
    missed = sum(version.missed for version in newest_first)
    # The oldest version in view replaced nothing that is known.
    for version in newest_first[:-1]:
        fresh = version.name and version.first_placed > case.since - HOUR
        # One that does better than the others is more likely the fix than the cause.
        if fresh and version.missed and version.missed * runs >= missed * version.runs:
            minutes = max(round((now - version.first_placed) / 60e6), 1)
            yield (
                f"Version {wording.name(version.name)} first ran "
                f"{wording.length(timedelta(minutes=minutes))} before this alert, and has "
                f"{version.missed:,} of these {wording.counted(missed, 'run')}."
            )
            return


def _elsewhere(case: Case, error: str, shared: Sequence[SharedError]) -> Iterator[str]:
    if case.objective != AlertKind.COMPLETION:
        return
    chains: Counter[str] = Counter()
    for each in shared:
        alike = (each.error_type, each.environment) == (error, case.environment)
        if alike and each.chain != case.chain and each.since >= case.since:
            chains[each.chain] += each.runs
    named = [
        f"{wording.name(chain, longest=100)} ({runs:,})"
        for chain, runs in sorted(chains.items(), key=lambda pair: (-pair[1], pair[0]))
        if runs >= _FEWEST_SHARED
    ]
    if named:
        yield f"{wording.name(error)} also ended runs of {wording.listed(named)}."


def _lost_heartbeats(case: Case, stops: Sequence[MissedRuns]) -> Iterator[str]:
    lost = sum(stop.runs for stop in stops if stop.abandoned_by == "abandon_after")
    if lost and case.objective == AlertKind.COMPLETION:
        yield (
            f"For {lost:,} of {sum(stop.runs for stop in stops):,} the only sign is lost "
            "heartbeats: the process died, or it cannot reach chainslo."
        )


def _link(case: Case, stops: Sequence[MissedRuns]) -> str:
    # The list of runs goes by first start, which for a resumed run lies before the window.
    starts = [stop.first_started_at for stop in stops]
    since = min([EPOCH + timedelta(microseconds=case.since), *starts])
    which = missed_filter(case.objective)
    place, label = split_label(case.environment)
    return dashboard_link(
        "/runs", chain=case.chain, **which, since=since, environment=place, label=label or ""
    )

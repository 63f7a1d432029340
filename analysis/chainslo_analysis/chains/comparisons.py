"""Versions, models, frameworks or labels side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chainslo_analysis.chains.differences import RUNS_TO_COMPARE, Difference, Pair, differences
from chainslo_analysis.chains.summaries import Performance, performance_fields, proportion
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.filters import GROUP_FILTERS
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import MODEL_SEPARATOR, SET_SEPARATOR, Selection
from chainslo_storage.queries.totals import (
    DIMENSIONS,
    LABEL_PREFIX,
    GroupKey,
    GroupTotals,
    group_totals,
    has_label,
)
from chainslo_storage.queries.versions import VersionHistory, version_history, when_they_ran

MAX_GROUPS = 50

_Groups = dict[GroupKey, GroupTotals]


@dataclass(frozen=True)
class Group(Performance):
    value: str
    difference: Difference | None
    """None for a baseline."""
    environment: str | None
    """For a version, the one within which it is compared."""
    filter: str
    """What picks its runs, as the value of the filter for `by`."""


@dataclass(frozen=True)
class Comparison:
    by: str
    groups: list[Group]
    truncated: bool


def compare(
    database: Database, selection: Selection, by: str = "version", baseline: str | None = None
) -> Comparison:
    """Compare within each chain: versions with an earlier one, others with the largest group."""
    by = _dimension(database, selection, by)
    groups, merged = group_totals(database, selection, by, MAX_GROUPS + 1), {}
    if by == "model" and (merged := _cut_short(groups)):
        groups = group_totals(database, selection, by, MAX_GROUPS + 1, merged=merged)
    by_chain: dict[str, list[GroupKey]] = defaultdict(list)
    for key in groups:
        by_chain[key.chain].append(key)
    shown = [key for keys in by_chain.values() for key in keys[:MAX_GROUPS]]
    if baseline is not None:
        wanted = group_totals(database, selection, by, MAX_GROUPS, only=[baseline], merged=merged)
        if not wanted and by != "version":
            raise BadQuestion(f"baseline: no run in this range has {by} {baseline!r}.")
        groups, shown = groups | wanted, list(dict.fromkeys([*shown, *wanted]))
    if by == "version":
        against, others = _earlier_versions(database, selection, groups, shown, baseline)
    else:
        against, others = _largest(groups, shown, baseline), groups
    compared = []
    for chain in sorted({key.chain for key in against}):
        own = {key: other for key, other in against.items() if key.chain == chain}
        found = _differences(own, groups, others, by)
        for key in own:
            also = [each.value for each in merged if each._replace(value=merged[each]) == key]
            compared.append(
                Group(
                    **performance_fields(chain, groups[key]),
                    value=key.value,
                    difference=found.get(key),
                    environment=key.environment,
                    filter=SET_SEPARATOR.join([key.value, *also]),
                )
            )
    return Comparison(by, compared, any(len(keys) > MAX_GROUPS for keys in by_chain.values()))


def latest_releases(comparison: Comparison) -> list[Group]:
    """The newest version of each chain and environment, if it replaced another."""
    newest = {(each.chain, each.environment): each for each in comparison.groups if each.value}
    return [each for each in newest.values() if each.difference]


def narrowed(selection: Selection, by: str, value: str) -> Selection:
    """Select the runs of one compared group."""
    if by.startswith(LABEL_PREFIX):
        return replace(selection, labels={**selection.labels, by.removeprefix(LABEL_PREFIX): value})
    only: dict[str, Any] = {GROUP_FILTERS[by]: value}
    return replace(selection, **only)


def version_before(key: GroupKey, history: Sequence[VersionHistory]) -> VersionHistory | None:
    """The last one in its environment that has enough runs, or failing that the very last."""
    there = [each for each in history if each.key[:2] == key[:2]]
    earlier = there[: next((at for at, each in enumerate(there) if each.key == key), len(there))]
    enough = [each for each in earlier if each.decided >= RUNS_TO_COMPARE]
    return next(reversed(enough or earlier), None)


def _earlier_versions(
    database: Database,
    selection: Selection,
    groups: _Groups,
    shown: Iterable[GroupKey],
    baseline: str | None,
) -> tuple[dict[GroupKey, GroupKey | None], _Groups]:
    """Return what each is compared with, in the order they came out, and those ones' totals."""
    history, listed = version_history(database, selection), set(shown)
    named = [each for each in history if each.key.value == baseline]
    if baseline is not None and not named:
        raise BadQuestion(f"baseline: no run has version {baseline!r}.")
    against: dict[GroupKey, GroupKey | None] = {}
    lacking: set[VersionHistory] = set()
    for key in (each.key for each in history if each.key in listed):
        chosen = [each for each in named if each.key.chain == key.chain]
        other = version_before(key, history)
        if chosen:
            other = max(chosen, key=lambda each: (each.key[:2] == key[:2], each.decided))
        against[key] = None if other is None or other.key == key else other.key
        if other is not None and other.key != key:
            in_range = proportion(groups.get(other.key, GroupTotals())).decided
            if other.key not in groups or in_range < min(other.decided, RUNS_TO_COMPARE):
                lacking.add(other)
    if not lacking:
        return against, groups
    versions, then = sorted({e.key.value for e in lacking}), when_they_ran(selection, lacking)
    ever = group_totals(database, then, "version", 10_000, only=versions)
    return against, groups | {each.key: ever.get(each.key, GroupTotals()) for each in lacking}


def _largest(
    groups: _Groups, shown: Iterable[GroupKey], baseline: str | None
) -> dict[GroupKey, GroupKey | None]:
    order = sorted(shown, key=lambda key: (not key.value, -groups[key].runs, key.value))
    first: dict[str, GroupKey] = {}
    for key in sorted(order, key=lambda each: each.value != baseline):
        first.setdefault(key.chain, key)
    return {key: None if key == first[key.chain] else first[key.chain] for key in order}


def _differences(
    against: Mapping[GroupKey, GroupKey | None], groups: _Groups, others: _Groups, by: str
) -> dict[GroupKey, Difference]:
    pairs, found = {}, {}
    for key, other in against.items():
        if other is None:
            continue
        if by == "model" and (_is_within(key, other) or _is_within(other, key)):
            found[key] = Difference(other.value, "not_comparable", summary="Not comparable.")
        else:
            pairs[key] = Pair(groups[key], others[other], other.value)
    return found | dict(zip(pairs, differences(list(pairs.values())), strict=True))


def _cut_short(groups: _Groups) -> dict[GroupKey, str]:
    """A run that fails early never calls its later models. It counts with those that did."""
    merged = {}
    for key, totals in groups.items():
        whole = [each for each in groups if groups[each].good and _is_within(key, each)]
        if key.value and not totals.good and len(whole) == 1:
            merged[key] = whole[0].value
    return merged


def _is_within(inner: GroupKey, outer: GroupKey) -> bool:
    first, second = (set(key.value.split(MODEL_SEPARATOR)) - {""} for key in (inner, outer))
    return inner.chain == outer.chain and first <= second


def _dimension(database: Database, selection: Selection, by: str) -> str:
    if by in DIMENSIONS or (by.startswith(LABEL_PREFIX) and by != LABEL_PREFIX):
        return by
    if has_label(database, selection, by):
        return LABEL_PREFIX + by
    raise BadQuestion(f"by must be {', '.join(DIMENSIONS)} or label:KEY, not {by!r}.")

"""A team's spans make runs only of its own chains, and join no other team's run."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

from chainslo._judging.prices import RateSource
from chainslo._judging.rules import Rules
from chainslo._judging.spans import ForeignKind, SpanRow
from chainslo._judging.summary import Summary, summarise

_TEAM = attrgetter("team")


class Admitted(NamedTuple):
    summary: Summary
    refused: dict[str, list[SpanRow]]
    """By team."""


def summarise_by_team(rows: Sequence[SpanRow], rules: Rules, rates: RateSource) -> Admitted:
    """Teams that share a trace and no chain each get runs of their own."""
    if not any(map(_TEAM, rows)):
        return Admitted(summarise(rows, rules, rates), {})
    sent: dict[str, list[SpanRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.team != "", row.received_at)):
        sent[row.team].append(row)
    alone = {team: summarise(own, rules, rates) for team, own in sent.items()}
    whole, refused, left = Summary([], []), defaultdict(list), list(sent)
    for first in sent:
        chains = [run.chain for run in alone[first].runs if rules.may_write(first, run.chain)]
        if first not in left or not chains:
            continue
        teams = [team for team in left if all(rules.may_write(team, chain) for chain in chains)]
        left = [team for team in left if team not in teams]
        found = alone[first]
        if len(teams) > 1:
            found = summarise([row for team in teams for row in sent[team]], rules, rates)
        mark = root_mark(teams) if whole.runs else 0
        allowed = {
            run.root_id: run
            for run in found.runs
            if all(rules.may_write(team, run.chain) for team in teams)
        }
        for span in found.spans:
            if span.root_id in allowed:
                span.root_id ^= mark
                whole.spans.append(span)
            elif any(run.root_id == span.root_id for run in found.runs):
                refused[span.row.team].append(span.row)
        whole.runs.extend(
            run._replace(root_id=root ^ mark, teams=teams) for root, run in allowed.items()
        )
    # Spans that name no chain may only be waiting for their attempt.
    for team in left:
        if whole.runs or alone[team].runs:
            refused[team] += sent[team]
    work = {team: [r for r in own if r.kind != ForeignKind.OTHER] for team, own in refused.items()}
    return Admitted(whole, {team: own for team, own in work.items() if own})


def root_mark(teams: Sequence[str]) -> int:
    """Keeps the ids of these teams' runs apart from those of the first in the trace."""
    return int.from_bytes(blake2b(",".join(sorted(teams)).encode(), digest_size=8).digest()) | 1

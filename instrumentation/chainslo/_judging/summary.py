"""From one trace's spans to the facts of its runs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from chainslo._judging.ancestry import arrange
from chainslo._judging.approvals import as_approvals, bypasses, decisions
from chainslo._judging.attempts import attempt_id, last_words, split_off_outliving_chains
from chainslo._judging.effects import repeated_effects
from chainslo._judging.facts import AttemptFacts, Facts
from chainslo._judging.foreign.usage import is_agents_total
from chainslo._judging.prices import RateSource, charge, tool_nanodollars
from chainslo._judging.quiet_endings import QuietEnding, find_ending
from chainslo._judging.rules import Rules
from chainslo._judging.runaways import find_runaway
from chainslo._judging.spans import OWN_SOURCE, Flag, PlacedSpan, SpanRow, read_facts, start_order
from chainslo._judging.tally import Tally, was_answered
from chainslo._judging.tool_calls import accept_results, fold_wrapped_tools
from chainslo._judging.usage import Extras
from chainslo._judging.vocabulary import (
    CLOCKS_AGREE_SECONDS,
    CLOCKS_DIFFER_SECONDS,
    NO_ENDING,
    PLAIN,
    Kind,
    Outcome,
)
from chainslo._judging.waste import find_waste

# Plain values, since this runs for every span and enum members are slow to look up.
_ATTEMPT, _HEARTBEAT = Kind.ATTEMPT.value, Kind.HEARTBEAT.value
_MODEL, _CANCELLATION = Kind.MODEL.value, Kind.CANCELLATION.value
_TOOL, _COST = Kind.TOOL.value, Kind.COST.value
_PRICED = frozenset({_MODEL, _TOOL, _COST})
# These move none of a run's times, and are not among its spans.
_NOT_WORK = (_CANCELLATION, Kind.APPROVAL.value, Kind.INTENT.value)
_MOST_OTHER_IDS = 100
_NO_EXTRAS: Extras = {}
_HAS_USAGE, _REPLAYED = Flag.HAS_USAGE.value, Flag.REPLAYED.value
_RUNNING, _ABANDONED = Outcome.RUNNING.value, Outcome.ABANDONED.value
_WAITING, _COMPLETED = Outcome.WAITING.value, Outcome.COMPLETED.value
_NO_ENDING, _SOUND = QuietEnding(), ("", NO_ENDING)
_STARTED_AT, _RECEIVED_AT = attrgetter("started_at"), attrgetter("received_at")


class Summary(NamedTuple):
    runs: list[Facts]
    spans: list[PlacedSpan]


def summarise(rows: Sequence[SpanRow], rules: Rules, rates: RateSource) -> Summary:
    """The spans may come in any order, and more than once.

    Of `rules`, it uses only those for runaways, `tool_results_ok` and `approval_required`.
    """
    spans = _place(rows)
    by_run: dict[int, list[PlacedSpan]] = defaultdict(list)
    for span in spans:
        by_run[span.root_id].append(span)
        if span.kind in _PRICED:
            _price(span, rates)
    runs = [facts for members in by_run.values() if (facts := _facts(members, rules))]
    _hide_fingerprints(spans)
    return Summary(runs, spans)


def _place(rows: Sequence[SpanRow]) -> list[PlacedSpan]:
    # Of a span's copies, the last to come stands.
    latest = {row.span_id: row for row in sorted(rows, key=_RECEIVED_AT)}
    ordered = sorted(latest.values(), key=start_order)
    foreign = [row for row in ordered if row.source != OWN_SOURCE]
    if len(foreign) == len(ordered):
        return arrange(foreign)
    own = [PlacedSpan(r, r.kind, r.step, r.fingerprint) for r in ordered if r.source == OWN_SOURCE]
    kinds = {span.kind for span in own}
    if Kind.WITHDRAWAL in kinds:
        return []
    if Kind.COPY in kinds:
        return _without_copies(arrange(foreign), [span.row for span in own])
    split_off_outliving_chains(own)
    return own + arrange(foreign)


def _without_copies(spans: list[PlacedSpan], copies: Sequence[SpanRow]) -> list[PlacedSpan]:
    """A run around copies is a copy too, unless it made a model call that the SDK did not see."""
    holders = {copy.parent_id for copy in copies}
    around = {span.root_id for span in spans if span.row.span_id in holders}
    unseen = (span for span in spans if span.kind == _MODEL and not is_agents_total(span.row))
    copied = around - {span.root_id for span in unseen}
    return [span for span in spans if span.root_id not in copied]


def _price(span: PlacedSpan, rates: RateSource) -> None:
    """A call that was answered, or cut short, with no usage or no rate is unpriced, never free."""
    row = span.row
    if row.flags & _REPLAYED:
        return
    if span.kind == _TOOL:
        if row.outcome != _WAITING:
            span.nanodollars = tool_nanodollars(rates, row.name, row.started_at)
    elif span.kind == _COST:
        span.nanodollars = read_facts(row.facts)["nanodollars"]
    elif row.flags & _HAS_USAGE:
        extras = read_facts(row.facts).get("extras", _NO_EXTRAS)
        cost = charge(rates, row.provider, row.name, row.started_at, row, extras)
        span.nanodollars, span.unpriced = cost
    else:
        span.unpriced = was_answered(row) or row.outcome == Outcome.CANCELLED


def _hide_fingerprints(spans: Sequence[PlacedSpan]) -> None:
    """Swap each for a serial number. A reader could test guesses, such as PINs, against a hash."""
    numbers: dict[int, int] = {}
    # Counting on from the trace's id keeps two runs' numbers apart.
    first = int.from_bytes(spans[0].row.trace_id[-7:]) * 256 % 2**63 + 1 if spans else 0
    for span in spans:
        if span.fingerprint:
            span.fingerprint = numbers.setdefault(span.fingerprint, first + len(numbers))


def _facts(spans: Sequence[PlacedSpan], rules: Rules) -> Facts | None:
    fold_wrapped_tools(spans)
    tally = Tally(spans)
    reports, replacements = tally.reports, tally.replacements
    if not reports:
        return None  # Until an attempt is announced, its spans belong to no chain.
    words = last_words(reports)
    first, latest = words[0], words[-1]
    if len(words) > 1:
        first = min(words, key=_STARTED_AT)
    never_ended = _RUNNING if latest.kind == _HEARTBEAT else _ABANDONED
    attempts = [_attempt(row, never_ended if row is latest else _ABANDONED) for row in words]
    said_first, said_last = read_facts(first.facts), read_facts(latest.facts)
    chain_rules = rules.of(first.chain)
    if chain_rules.tool_results_ok:
        accept_results(spans, chain_rules.tool_results_ok)
        tally = Tally(spans)
    tool, ending = said_last.get("stopped_tool", ""), _NO_ENDING
    if attempts[-1].outcome == _COMPLETED and (tally.has_bad_reply or latest.flaw not in _SOUND):
        said = QuietEnding(latest.flaw, said_last.get("ending_step", ""), tool)
        ending = find_ending(spans, latest, said)
        tool = ending.tool
    cause = ending.failed_call or latest

    rows = [span.row for span in spans if span.kind not in _NOT_WORK]
    started_at = min(map(_STARTED_AT, rows + replacements)) // 1000
    offset = _clock_offset(latest)
    models, tools = tally.models(), tally.tools()
    framework = said_last.get("framework") or said_first.get("framework", "")
    runaway, repeats = find_runaway(spans, tally.nanodollars, attempts[-1], chain_rules)
    labels, other_ids = _labels_and_ids([*tally.inner_chains, *words])
    decided = decisions(spans, attempts) if tally.has_approvals else []
    required = chain_rules.approval_required if latest.source == OWN_SOURCE else ()
    bypassed = bypasses(spans, decided, required) if required else []
    return Facts(
        trace_id=first.trace_id,
        root_id=spans[0].root_id,
        chain=first.chain,
        user_run_id=said_last.get("run_id") or said_first.get("run_id", ""),
        conversation_id=latest.conversation_id or first.conversation_id,
        service=latest.service,
        version=latest.version,
        environment=latest.environment,
        host=latest.host,
        framework=framework,
        source=latest.source,
        labels=labels,
        other_ids=other_ids,
        started_at=started_at,
        ended_at=max([row.started_at + row.duration_ns for row in rows]) // 1000,
        active_seconds=sum([each.ended_at - each.started_at for each in attempts]) / 1e6,
        waited_seconds=_waited(attempts) / 1e6,
        clock_offset=offset,
        received_at=max(map(_RECEIVED_AT, rows + replacements)),
        progress_at=latest.received_at if latest.kind == _ATTEMPT else _progress(spans, latest),
        replaced=any(row.started_at // 1000 >= attempts[-1].started_at for row in replacements),
        succeeded_steps=tally.succeeded_steps(),
        succeeded_tools=tally.succeeded_tools(),
        attempts=attempts,
        ending=ending.name,
        ending_step=ending.step,
        deciding_tool=tool,
        error_code=cause.error_code,
        error_location=said_last.get("error_location", ""),
        http_status=cause.http_status,
        cap=said_last.get("cap", ""),
        reason=said_last.get("reason", ""),
        spans=len(rows) - sum([row.kind == _HEARTBEAT for row in reports]),
        model_calls=sum([model.calls for model in models]),
        model_errors=sum([model.errors for model in models]),
        tool_calls=sum([tool.calls for tool in tools]),
        tool_errors=sum([tool.errors for tool in tools]),
        input_tokens=sum([model.input_tokens for model in models]),
        output_tokens=sum([model.output_tokens for model in models]),
        cached_tokens=tally.cached_tokens,
        reasoning_tokens=tally.reasoning_tokens,
        cost_usd=tally.nanodollars / 1e9,
        unpriced_calls=sum([model.unpriced_calls for model in models]),
        unmetered_models=sorted(tally.unmetered_models),
        unpriced_steps=sorted(tally.unpriced_steps.items()),
        other_costs=tally.other_costs(),
        waste=find_waste(spans, repeats, retries_start_over=framework == PLAIN),
        spend=_spend(spans, offset or _heartbeat_lag(latest)),
        steps=tally.steps(started_at, never_ended),
        models=models,
        tools=tools,
        repeated_effects=repeated_effects(spans) if tally.has_effects else [],
        approvals=as_approvals(decided),
        approval_bypasses=sorted({row.name for row in bypassed}),
        bypassed_at=max(map(_RECEIVED_AT, bypassed), default=0),
        runaway=runaway,
    )


def _attempt(row: SpanRow, never_ended: str) -> AttemptFacts:
    outcome = row.outcome if row.kind == _ATTEMPT else never_ended
    end = (row.started_at + row.duration_ns) // 1000
    return AttemptFacts(row.started_at // 1000, end, outcome, row.step, row.error_type)


def _waited(attempts: Sequence[AttemptFacts]) -> int:
    pauses = [(each, resumed) for each, resumed in pairwise(attempts) if each.outcome == _WAITING]
    return sum([max(resumed.started_at - each.ended_at, 0) for each, resumed in pauses])


def _progress(spans: Sequence[PlacedSpan], latest: SpanRow) -> int:
    """When an open attempt was announced, or a span last ended."""
    beats = [span.row for span in spans if span.kind == _HEARTBEAT]
    announced = min([row.received_at for row in beats if attempt_id(row) == attempt_id(latest)])
    ended = [span.row.received_at for span in spans if span.kind != _HEARTBEAT]
    return max([announced, *ended])


def _clock_offset(row: SpanRow) -> int:
    offset = row.received_at // 10**6 - row.sent_at
    return offset if row.sent_at and abs(offset) > CLOCKS_AGREE_SECONDS else 0


def _heartbeat_lag(latest: SpanRow) -> int:
    """An agent that is still going and does not tell its time shows it: heartbeats end as sent."""
    if latest.kind != _HEARTBEAT or latest.sent_at or latest.source != OWN_SOURCE:
        return 0
    lag = _clock_offset(latest._replace(sent_at=(latest.started_at + latest.duration_ns) // 10**9))
    return lag if lag < CLOCKS_DIFFER_SECONDS else 0


def _spend(spans: Sequence[PlacedSpan], usual_offset: int) -> list[tuple[int, float]]:
    by_minute: dict[int, int] = defaultdict(int)
    for span in spans:
        if span.nanodollars:
            row = span.row
            second = row.started_at // 10**9
            if offset := (_clock_offset(row) if row.sent_at else usual_offset):
                second = min(second + offset, row.received_at // 10**6)
            by_minute[second - second % 60] += span.nanodollars
    return [(minute, spent / 1e9) for minute, spent in sorted(by_minute.items())]


def _labels_and_ids(rows: Sequence[SpanRow]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    labels: dict[str, str] = {}
    ids: dict[tuple[str, str], None] = {}
    for row in rows:
        said: dict[str, Any] = read_facts(row.facts)
        # The collector cuts an oversized value, which leaves text.
        if isinstance(said.get("labels"), dict):
            labels |= said["labels"]
        if isinstance(said.get("ids"), dict):
            ids |= dict.fromkeys(said["ids"].items())
    return dict(sorted(labels.items())), list(ids)[-_MOST_OTHER_IDS:]

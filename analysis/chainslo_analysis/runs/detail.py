"""One run: its attempts, and its spans as a tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from chainslo._judging.vocabulary import SERVER_OUTCOMES, Attribute, Kind, Outcome
from chainslo_storage.database import Database
from chainslo_storage.queries.runs import RunRecord, RunStep, StoredAttempt, find_runs
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.spans import StoredSpan, run_spans

MAX_SPANS = 20_000
_MAX_NAMESAKES = 20


@dataclass(frozen=True)
class RunAttempt(StoredAttempt):
    number: int
    offset_seconds: float
    duration_seconds: float
    gap_seconds: float | None
    """Until the next attempt: a wait, if this one paused."""
    reason: str | None


@dataclass(frozen=True)
class TreeSpan(StoredSpan):
    depth: int
    offset_seconds: float


@dataclass(frozen=True)
class RunDetail:
    run: RunRecord
    attempts: list[RunAttempt]
    steps: list[RunStep]
    spans: list[TreeSpan]
    """Each followed by those inside it."""
    spans_expired: bool
    spans_truncated: bool
    namesakes: list[RunRecord]
    """Older runs, of other chains or environments, to which the user gave the same id."""


def run_detail(
    database: Database,
    run_id: str,
    *,
    chain: str | None = None,
    environment: str | None = None,
    span_id: str | None = None,
) -> RunDetail | None:
    """Open a run by its id or by the user's. With `span_id`, give only that span, in full."""
    selection = Selection(chain=chain, environment=environment)
    found = find_runs(database, selection, run_id, _MAX_NAMESAKES + 1) if run_id else []
    if not found:
        return None
    stored, run = found[0], found[0].run
    spans, total = run_spans(database, stored, MAX_SPANS, span_id)
    shown = _without_heartbeats(spans, run)
    return RunDetail(
        run=run,
        attempts=_attempts(stored.attempts, run, shown),
        steps=stored.steps,
        spans=_tree(shown, run),
        spans_expired=not span_id and total < min(max(stored.span_count, 1), MAX_SPANS),
        spans_truncated=total > len(spans),
        namesakes=[other.run for other in found[1:]],
    )


def _attempts(
    attempts: Sequence[StoredAttempt], run: RunRecord, spans: Sequence[StoredSpan]
) -> list[RunAttempt]:
    reasons = {span.started_at: span.reason for span in spans if span.kind == Kind.ATTEMPT}
    following = [attempt.started_at for attempt in attempts[1:]]
    return [
        RunAttempt(
            **vars(attempt),
            number=number,
            offset_seconds=(attempt.started_at - run.started_at).total_seconds(),
            duration_seconds=(attempt.ended_at - attempt.started_at).total_seconds(),
            gap_seconds=(resumed - attempt.ended_at).total_seconds() if resumed else None,
            reason=reasons.get(attempt.started_at),
        )
        for number, (attempt, resumed) in enumerate(
            zip(attempts, [*following, None], strict=False), start=1
        )
    ]


def _without_heartbeats(spans: Sequence[StoredSpan], run: RunRecord) -> list[StoredSpan]:
    """An attempt that never ended has no span, so its last heartbeat stands in for it."""
    ended = {span.span_id for span in spans if span.kind != Kind.HEARTBEAT}
    latest = max(
        (span.started_at for span in spans if span.kind in (Kind.ATTEMPT, Kind.HEARTBEAT)),
        default=None,
    )
    # A side effect is noted before it runs.
    noted = {(span.kind, span.name) for span in spans if span.outcome in SERVER_OUTCOMES}
    kept, unended = [], []
    for span in spans:
        if span.kind != Kind.HEARTBEAT:
            kept.append(span)
        elif span.parent_id not in ended:
            running = run.outcome == Outcome.RUNNING and span.started_at == latest
            attempt = replace(
                span,
                span_id=span.parent_id or span.span_id,
                parent_id=None,
                kind=Kind.ATTEMPT.value,
                name=run.chain,
                outcome=(Outcome.RUNNING if running else Outcome.ABANDONED).value,
            )
            kept.append(attempt)
            unended += [each for each in _open_in(attempt) if (each.kind, each.name) not in noted]
    return sorted([*kept, *unended], key=lambda span: span.started_at)


def _open_in(attempt: StoredSpan) -> list[StoredSpan]:
    """The step and the call that its last heartbeat names. When they began is not known."""
    said = attempt.attributes or {}
    names = {
        Kind.STEP: attempt.step,
        Kind.TOOL: said.get(Attribute.TOOL_NAME),
        Kind.MODEL: said.get(Attribute.REQUEST_MODEL),
    }
    last_heard = attempt.started_at + timedelta(seconds=attempt.duration_seconds)
    nested = [replace(attempt, started_at=last_heard, duration_seconds=0, attributes={})]
    for kind, name in names.items():
        if name:
            outer = nested[-1]
            inner = replace(outer, span_id=f"{attempt.span_id}-{kind}", parent_id=outer.span_id)
            nested.append(replace(inner, kind=kind.value, name=str(name)))
    return nested[1:]


def _tree(spans: Sequence[StoredSpan], run: RunRecord) -> list[TreeSpan]:
    """Order depth first. A span whose parent has not come goes under the attempt of its time."""
    known = {span.span_id for span in spans}
    children: dict[str | None, list[StoredSpan]] = defaultdict(list)
    attempt = None
    for span in spans:
        if span.kind == Kind.ATTEMPT:
            attempt = span.span_id
        if span.kind in (Kind.ATTEMPT, Kind.CANCELLATION):
            children[None].append(span)
        else:
            children[span.parent_id if span.parent_id in known else attempt].append(span)

    placed: dict[str, TreeSpan] = {}
    # Spans whose parents form a ring are under no root, so every span gets a turn after the roots.
    pending = [(span, 0) for span in reversed([*children[None], *spans])]
    while pending:
        span, depth = pending.pop()
        if span.span_id not in placed:
            offset = (span.started_at - run.started_at).total_seconds()
            placed[span.span_id] = TreeSpan(**vars(span), depth=depth, offset_seconds=offset)
            pending += [(child, depth + 1) for child in reversed(children[span.span_id])]
    return list(placed.values())

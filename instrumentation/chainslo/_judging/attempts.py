"""Puts a run's attempts in order, and tells apart a chain that outlived the run that began it."""

from collections import defaultdict
from collections.abc import Sequence

from chainslo._judging.spans import Flag, PlacedSpan, SpanRow, read_facts
from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind, Outcome

_ATTEMPT, _HEARTBEAT, _STEP = Kind.ATTEMPT.value, Kind.HEARTBEAT.value, Kind.STEP.value
# A request may take this long to be stored, so a smaller difference says nothing of a clock.
_SLOWEST_REQUEST_SECONDS = 10


def attempt_id(report: SpanRow) -> int:
    return report.parent_id if report.kind == _HEARTBEAT else report.span_id


def last_words(reports: Sequence[SpanRow]) -> list[SpanRow]:
    """Each attempt's own span, or else its last heartbeat. The last of them decides the run."""
    if len(reports) == 1:
        return list(reports)
    in_order = sorted(reports, key=lambda r: (r.kind == _ATTEMPT, _end(r), r.received_at, r.step))
    words = {attempt_id(row): row for row in in_order}
    if len(words) == 1:
        return list(words.values())
    shifts = {key: _shift(row, in_order[0]) for key, row in words.items()}
    ends = {key: _end(row) + shifts[key] for key, row in words.items()}
    # An attempt that is still open ends after all that began before it.
    newest = max(words, key=lambda key: (words[key].started_at + shifts[key], key))
    if words[newest].kind == _HEARTBEAT:
        ends[newest] = max(ends.values()) + 1

    resumed = {key: read_facts(row.facts).get("resumes") for key, row in words.items()}
    by_name = {f"{key:016x}": key for key in words}
    settled: set[int] = set()
    for key in words:
        line, at = [], key
        while at not in settled:
            settled.add(at)
            line.append(at)
            at = by_name.get(resumed[at] or "", at)
        for later in reversed(line):
            ends[later], at = max(ends[later], ends[at] + (at != later)), later
    return [words[key] for key in sorted(words, key=lambda k: (ends[k], words[k].started_at, k))]


def split_off_outliving_chains(spans: Sequence[PlacedSpan]) -> None:
    """Nobody waited for a chain that ended after its attempt had completed: it is its own run."""
    chains = [s for s in spans if s.kind == _STEP and s.row.flags & Flag.ENTRY_POINT]
    if not chains:
        return
    if not any(span.kind in (_ATTEMPT, _HEARTBEAT) for span in spans):
        # The caller's spans have yet to come, or go to another server.
        for span in (each for each in chains if each.row.flags & Flag.REMOTE_PARENT):
            _make_attempt(span, path="")
        return
    children: dict[int, list[PlacedSpan]] = defaultdict(list)
    for span in spans:
        children[span.row.parent_id].append(span)
    # Each entry is a span, the root of its run, and the path to take off its step.
    to_visit = [(span, span.row, "") for span in children.pop(0, []) if span.kind == _ATTEMPT]
    for span, root, path in to_visit:
        row = span.row
        if row.kind == _STEP and row.flags & Flag.ENTRY_POINT and _outlives(row, root):
            root = _make_attempt(span, path := row.step)
        if path:
            span.root_id, span.step = root.span_id, _below(path, span.step)
        to_visit += [(child, root, path) for child in children.pop(row.span_id, [])]


def _make_attempt(span: PlacedSpan, path: str) -> SpanRow:
    row, stopped_at = span.row, read_facts(span.row.facts).get("stopped_at", "")
    # Nothing would tie a resume to it.
    outcome = Outcome.COMPLETED.value if row.outcome == Outcome.WAITING else row.outcome
    span.row = row._replace(
        kind=_ATTEMPT, name=row.chain, step=_below(path, stopped_at), outcome=outcome
    )
    span.kind, span.step = _ATTEMPT, stopped_at
    return span.row


def _outlives(chain: SpanRow, attempt: SpanRow) -> bool:
    # Another service's clock may be a little ahead.
    margin = _SLOWEST_REQUEST_SECONDS * 10**9 if chain.flags & Flag.REMOTE_PARENT else 0
    ended = _end(chain) + (_shift(chain, attempt) if margin else 0)
    # One that is cancelled once the answer is out, as a spare try is, was not meant to finish.
    is_own = attempt.outcome == Outcome.COMPLETED and chain.outcome != Outcome.CANCELLED
    return is_own and ended > _end(attempt) + margin


def _below(path: str, step: str) -> str:
    return "" if step == path else step.removeprefix(path + STEP_SEPARATOR)


def _end(row: SpanRow) -> int:
    return row.started_at + row.duration_ns


def _shift(row: SpanRow, other: SpanRow) -> int:
    """Nanoseconds to add to a span's times, to get those of the other span's clock."""
    if not (row.sent_at and other.sent_at):
        return 0
    seconds = (row.received_at - other.received_at) // 10**6 - (row.sent_at - other.sent_at)
    return seconds * 10**9 if abs(seconds) > _SLOWEST_REQUEST_SECONDS else 0

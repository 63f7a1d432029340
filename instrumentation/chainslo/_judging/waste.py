"""What a run spent in vain, even if it ended well: on failed tries, and on a loop's repeats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from chainslo._judging.facts import Waste
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.vocabulary import Kind, Outcome

_STEP, _MODEL, _ATTEMPT = Kind.STEP.value, Kind.MODEL.value, Kind.ATTEMPT.value
_SOUND = (Outcome.COMPLETED.value, Outcome.WAITING.value)


def find_waste(
    spans: Sequence[PlacedSpan], repeats: range, *, retries_start_over: bool
) -> list[Waste]:
    """Add it up by step and model.

    Args:
        repeats: The microseconds in which a loop went on after its first round.
        retries_start_over: No framework keeps what a failed attempt did outside its steps.
    """
    broken = {span.row.span_id: span for span in spans if span.row.outcome not in _SOUND}
    if not (broken or repeats):
        return []
    by_id = {span.row.span_id: span for span in spans}
    starts: dict[str, list[int]] = defaultdict(list)
    for span in spans:
        if span.kind in (_STEP, _ATTEMPT):
            starts[span.step if span.kind == _STEP else ""].append(span.row.started_at)

    def was_in_vain(call: PlacedSpan) -> bool:
        for scope in _lineage(call, by_id):
            if scope.row.span_id not in broken:
                continue
            if scope.kind != _ATTEMPT and scope.step == call.step:
                return True
            # A step that went well in a scope that did not is lost only if it had to run again.
            # One that ran many times is a turn of an agent, which goes on from where it was.
            start, end = scope.row.started_at, scope.row.started_at + scope.row.duration_ns
            times = starts[call.step]
            if (call.step or retries_start_over) and any(time >= end for time in times):
                return sum(start <= time < end for time in times) <= 1
        return False

    sums: dict[tuple[str, str], int] = defaultdict(int)
    for span in spans:
        if span.nanodollars and (span.row.started_at // 1000 in repeats or was_in_vain(span)):
            sums[span.step, span.row.name if span.kind == _MODEL else ""] += span.nanodollars
    return [Waste(step, model, spent / 1e9) for (step, model), spent in sorted(sums.items())]


def _lineage(span: PlacedSpan | None, by_id: dict[int, PlacedSpan]) -> Iterator[PlacedSpan]:
    # Bounded, since parents may form a ring.
    for _ in range(64):
        if span is None:
            return
        yield span
        span = by_id.get(span.row.parent_id)

"""Which tools really ran, and which side effects happened twice."""

from collections import Counter
from collections.abc import Sequence

from chainslo._judging.spans import Flag, PlacedSpan, SpanRow, read_facts
from chainslo._judging.vocabulary import Kind, Outcome

_MAY_TAKE_EFFECT = (Outcome.COMPLETED, Outcome.CANCELLED, Outcome.ABANDONED)


def unended_calls(spans: Sequence[PlacedSpan]) -> list[SpanRow]:
    """Side-effect calls of which only the intent came, each as an `abandoned` tool's span."""
    ended = {span.row.span_id for span in spans if span.row.kind == Kind.TOOL}
    intents = {span.row.parent_id: span.row for span in spans if span.kind == Kind.INTENT}
    return [
        row._replace(span_id=call, parent_id=0, kind=Kind.TOOL.value, outcome="abandoned")
        for call, row in intents.items()
        if call not in ended and not row.flags & Flag.REPLAYED
    ]


def calls_that_ran(spans: Sequence[PlacedSpan]) -> list[SpanRow]:
    """Not those that only asked for something, or that a cache answered."""
    calls = [span.row for span in spans if span.row.kind == Kind.TOOL] + unended_calls(spans)
    return [
        row for row in calls if row.outcome != Outcome.WAITING and not row.flags & Flag.REPLAYED
    ]


def effects(spans: Sequence[PlacedSpan]) -> list[SpanRow]:
    """Side-effect calls that succeeded, or whose end is unknown."""
    refused = refused_calls(spans)
    return [
        row
        for row in calls_that_ran(spans)
        if row.effect_key and row.outcome in _MAY_TAKE_EFFECT and row.span_id not in refused
    ]


def repeated_effects(spans: Sequence[PlacedSpan]) -> list[str]:
    counts = Counter((row.name, row.effect_key) for row in effects(spans))
    return sorted({tool for (tool, _), count in counts.items() if count > 1})


def refused_calls(spans: Sequence[PlacedSpan]) -> set[int]:
    """The ids of the calls that asked a person from inside, and were last told no."""
    names = {span.row.span_id: span.row.name for span in spans if span.row.kind == Kind.TOOL}
    answers = {
        span.row.parent_id: read_facts(span.row.facts)["approved"]
        for span in spans
        if span.kind == Kind.APPROVAL and names.get(span.row.parent_id) == span.row.name
    }
    return {call for call, approved in answers.items() if not approved}

"""Whether a run is a runaway: it loops, or has made too many calls or spent too much."""

from collections.abc import Sequence
from itertools import accumulate

from chainslo._judging.facts import Runaway
from chainslo._judging.loops import Call, find_loop
from chainslo._judging.rules import ChainRules
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.tally import FAILURES
from chainslo._judging.vocabulary import Kind

_CALLS = (Kind.MODEL.value, Kind.TOOL.value)
_NO_RUNAWAY = Runaway()


def find_runaway(spans: Sequence[PlacedSpan], nanodollars: int, rules: ChainRules) -> Runaway:
    most_nanodollars = rules.runaway_cost * 1e9
    fingerprints = [span.fingerprint for span in spans if span.fingerprint]
    may_loop = len(fingerprints) - len(set(fingerprints)) + 1 >= rules.loop_repeats
    # Most runs are ruled out here, before their calls are put in order.
    if not may_loop and len(spans) <= rules.runaway_calls and nanodollars <= most_nanodollars:
        return _NO_RUNAWAY

    calls = sorted(_call(span) for span in spans if span.kind in _CALLS)
    loop = find_loop(calls, rules.loop_repeats, rules.loop_ignore) if may_loop else None
    totals = zip(calls, accumulate(call.nanodollars for call in calls), strict=True)
    crossings = {
        "loop": loop.found_at if loop else None,
        "calls": calls[rules.runaway_calls] if len(calls) > rules.runaway_calls else None,
        "cost": next((call for call, spent in totals if spent > most_nanodollars), None),
    }
    crossed = {reason: call.received_at for reason, call in crossings.items() if call}
    if not crossed:
        return _NO_RUNAWAY
    began = loop.block[0].start if loop else 0
    return Runaway(
        runaway=next(iter(crossed)),
        flagged_at=min(crossed.values()),
        loop_block=tuple(call.name for call in loop.block) if loop else (),
        loop_count=loop.rounds if loop else 0,
        loop_started_at=began,
        loop_cost_usd=sum(call.nanodollars for call in calls if call.start >= began) / 1e9,
    )


def _call(span: PlacedSpan) -> Call:
    row = span.row
    return Call(
        start=row.started_at // 1000,
        end=(row.started_at + row.duration_ns) // 1000,
        fingerprint=span.fingerprint,
        is_tool=span.kind == Kind.TOOL,
        name=row.name,
        failed=row.outcome in FAILURES,
        nanodollars=span.nanodollars,
        received_at=row.received_at,
    )

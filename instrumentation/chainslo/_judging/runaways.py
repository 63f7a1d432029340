"""Whether a run is a runaway: it loops, or has made too many calls or spent too much."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

from chainslo._judging.facts import AttemptFacts, Runaway
from chainslo._judging.loops import SAME_INPUT_ROUNDS, Call, Loop, find_loops, find_same_inputs
from chainslo._judging.rules import ChainRules
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.tally import FAILURES
from chainslo._judging.vocabulary import OPEN_OUTCOMES, Kind, Outcome

# A loop that stays under both may be polling.
LONG_LOOP_ROUNDS = 25
COSTLY_LOOP_USD = 1.0

_CALLS = (Kind.MODEL.value, Kind.TOOL.value)
_NO_RUNAWAY = Runaway(), range(0)
_START = attrgetter("start")
_SLOWEST_ROUND_MICROSECONDS = 120 * 10**6


def find_runaway(
    spans: Sequence[PlacedSpan], nanodollars: int, attempt: AttemptFacts, rules: ChainRules
) -> tuple[Runaway, range]:
    """`attempt` is the run's latest. The range is the time after a loop's first round."""
    most_nanodollars = rules.runaway_cost * 1e9
    fingerprints = [span.fingerprint for span in spans if span.fingerprint]
    may_loop = len(fingerprints) - len(set(fingerprints)) + 1 >= rules.loop_repeats
    is_small = len(fingerprints) < SAME_INPUT_ROUNDS and len(spans) <= rules.runaway_calls
    # Most runs are ruled out here, before their calls are put in order.
    if is_small and not may_loop and nanodollars <= most_nanodollars:
        return _NO_RUNAWAY

    calls = _Calls(spans, attempt)
    loops = find_loops(calls.all, rules.loop_repeats, rules.loop_ignore) if may_loop else []
    loop = calls.worst(loops)
    repeats = calls.worst(find_same_inputs(calls.all, rules.loop_ignore))
    crossings = {
        "loop": min((each.found_at for each in loops), default=None),
        "calls": calls.all[rules.runaway_calls] if len(calls.all) > rules.runaway_calls else None,
        "cost": calls.first_over(most_nanodollars),
        "repeats": repeats.found_at if repeats else None,
    }
    crossed = {reason: call.received_at for reason, call in crossings.items() if call}
    if not crossed:
        return _NO_RUNAWAY
    severities = {
        "loop": calls.severity_of_loop(loop) if loop else "",
        "calls": "page",
        "cost": "page",
        "repeats": calls.severity_of_repeats(repeats) if repeats else "",
    }
    reason = max(crossed, key=lambda each: ("", "ticket", "page").index(severities[each]))
    loop = repeats if reason == "repeats" else loop or repeats
    found = Runaway(reason, severities[reason], min(crossed.values()))
    if loop is None:
        return found._replace(loop_cost_usd=nanodollars / 1e9), range(0)
    looping = found._replace(
        loop_block=tuple(call.name for call in loop.block),
        loop_count=loop.rounds,
        loop_started_at=loop.block[0].start,
        loop_ended_at=0 if calls.is_repeating(loop) else loop.last.end,
        loop_cost_usd=calls.cost_of(loop),
    )
    return looping, range(loop.block[-1].end, max(loop.last.end, loop.last.start + 1))


class _Calls:
    """A run's calls in order, and how a loop stands among them."""

    def __init__(self, spans: Sequence[PlacedSpan], attempt: AttemptFacts) -> None:
        self.all = sorted(_call(span) for span in spans if span.kind in _CALLS)
        self._spent = [0, *accumulate(call.nanodollars for call in self.all)]
        self._attempt = attempt

    def first_over(self, nanodollars: float) -> Call | None:
        count = bisect_right(self._spent, nanodollars)
        return self.all[count - 1] if count <= len(self.all) else None

    def worst(self, loops: Sequence[Loop]) -> Loop | None:
        # Tools win a near tie: the model has one more turn, and their names say more.
        return max(
            loops,
            key=lambda loop: (self.is_repeating(loop), loop.rounds + loop.last.is_tool),
            default=None,
        )

    def is_repeating(self, loop: Loop) -> bool:
        """The run is going, and has done no more since than one round would, nor taken longer."""
        first, end = self._extent(loop)
        a_round = (loop.last.end - loop.block[0].start) // loop.rounds
        idle = self._attempt.ended_at - loop.last.end
        return (
            self._attempt.outcome == Outcome.RUNNING
            and len(self.all) - end <= (end - first) // loop.rounds + 1
            and idle <= max(3 * a_round, _SLOWEST_ROUND_MICROSECONDS)
        )

    def cost_of(self, loop: Loop) -> float:
        first, end = self._extent(loop)
        return (self._spent[-1 if self.is_repeating(loop) else end] - self._spent[first]) / 1e9

    def severity_of_loop(self, loop: Loop) -> str:
        if loop.rounds >= LONG_LOOP_ROUNDS or self.cost_of(loop) >= COSTLY_LOOP_USD:
            return "page" if self.is_repeating(loop) else "ticket"
        return "" if self._attempt.outcome in (Outcome.COMPLETED, *OPEN_OUTCOMES) else "ticket"

    def severity_of_repeats(self, repeats: Loop) -> str:
        """Calls that are not refused, and stay short of a long loop, are polling so far."""
        if repeats.last.failed or repeats.last.flawed:
            return "ticket"
        if self._attempt.outcome == Outcome.COMPLETED:
            return ""
        return self.severity_of_loop(repeats) and "ticket"

    def _extent(self, loop: Loop) -> tuple[int, int]:
        first = bisect_left(self.all, loop.block[0].start, key=_START)
        return first, bisect_right(self.all, max(loop.last.end - 1, loop.last.start), key=_START)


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
        flawed=bool(row.flaw),
    )

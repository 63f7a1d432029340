"""How a run that returned normally may still not have done its job."""

from collections.abc import Sequence
from typing import NamedTuple

from chainslo._judging.replies import is_aside
from chainslo._judging.spans import Flag, PlacedSpan, SpanRow
from chainslo._judging.tally import was_answered
from chainslo._judging.vocabulary import NO_ENDING, Ending, Kind, Outcome

_MODEL, _TOOL, _COMPLETED = Kind.MODEL.value, Kind.TOOL.value, Outcome.COMPLETED.value


class QuietEnding(NamedTuple):
    name: str = ""
    step: str = ""
    tool: str = ""
    failed_call: SpanRow | None = None


def find_ending(spans: Sequence[PlacedSpan], attempt: SpanRow, said: QuietEnding) -> QuietEnding:
    """Judge a completed attempt.

    An agent that saw what the run handed back has `said` how that stands. Otherwise the last reply
    is taken to be the answer.
    """
    end = attempt.started_at + attempt.duration_ns
    calls = sorted((span for span in _own_calls(spans) if _end_of(span) <= end), key=_end_of)
    models = [c for c in calls if c.kind == _MODEL and c.row.started_at >= attempt.started_at]
    ending = said if said.name else _of_last_reply(models)
    if _counts(ending, calls):
        return ending
    failed = [call for call in models if call.row.outcome != Outcome.CANCELLED][-1:]
    if not failed or was_answered(failed[0].row):
        return QuietEnding()
    answered = any(_is_reply(span) and was_answered(span.row) for span in spans)
    name = Ending.LAST_MODEL_ERROR if answered else Ending.NO_MODEL_ANSWER
    return QuietEnding(name.value, failed[0].step, failed_call=failed[0].row)


def _own_calls(spans: Sequence[PlacedSpan]) -> list[PlacedSpan]:
    """Leave out what runs inside a tool: that is an inner agent, whose caller reads its result."""
    by_id = {span.row.span_id: span for span in spans}
    in_tool: dict[int, bool] = {}
    for span in spans:
        path, at = [], span.row.span_id
        while at not in in_tool and at in by_id:
            in_tool[at] = False  # for now, in case parents form a ring
            path.append(at)
            at = by_id[at].row.parent_id
        for inner in reversed(path):
            in_tool[inner] = at in by_id and (in_tool[at] or by_id[at].kind == _TOOL)
            at = inner
    return [s for s in spans if s.kind == _TOOL or (_is_reply(s) and not in_tool[s.row.span_id])]


def _of_last_reply(models: Sequence[PlacedSpan]) -> QuietEnding:
    replies = [call for call in models if call.row.outcome == _COMPLETED]
    if not replies:
        return QuietEnding()
    last = replies[-1]
    longest = max((_text_tokens(call.row) for call in replies if not call.row.flaw), default=0)
    size = _text_tokens(last.row)
    if last.row.flaw == Ending.ANSWER_CUT_OFF and size and is_aside(size, longest):
        return QuietEnding()
    return QuietEnding(last.row.flaw, last.step)


def _counts(ending: QuietEnding, calls: Sequence[PlacedSpan]) -> bool:
    if ending.name == Ending.EMPTY_ANSWER:
        return not _acted_in_last_turn(calls)
    if ending.name == Ending.TOOL_ERROR_AS_ANSWER:
        # The chain's `tool_results_ok` may have made it a success.
        named = [call for call in calls if call.kind == _TOOL and call.row.name == ending.tool]
        return not named or any(call.row.outcome != _COMPLETED for call in named)
    return ending.name not in ("", NO_ENDING)


def _acted_in_last_turn(calls: Sequence[PlacedSpan]) -> bool:
    """Go back from the empty reply. A sound one that no tool call follows ended another turn."""
    has_passed_it = tools_follow = False
    # By start, since a streamed reply may stay open while its tools run.
    for call in sorted(calls, key=lambda each: each.row.started_at)[::-1]:
        row = call.row
        if call.kind == _TOOL:
            if row.outcome == _COMPLETED:
                return True
            tools_follow = True
        elif row.outcome == _COMPLETED:
            if has_passed_it and not (row.flaw or tools_follow):
                return False
            has_passed_it, tools_follow = has_passed_it or bool(row.flaw), False
    return False


def _is_reply(span: PlacedSpan) -> bool:
    return span.kind == _MODEL and not span.row.flags & Flag.EMBEDDING


def _text_tokens(call: SpanRow) -> int:
    return call.output_tokens - call.reasoning_tokens


def _end_of(span: PlacedSpan) -> int:
    return span.row.started_at + span.row.duration_ns

"""Reads ADK's responses and events. An event is a response with more fields."""

from collections.abc import Sequence
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.messages import essence
from chainslo._judging.endings import is_block, is_cut_off
from chainslo._tracker import Failure

# ADK's code for an empty reply. That is a failure only as the run's answer, with no work done.
_NO_CONTENT = "MODEL_RETURNED_NO_CONTENT"


def code_of(code: object) -> str | None:
    return None if code is None else str(getattr(code, "value", code))


def failure_in(response: Any) -> Failure | None:
    """Why a response is of no use, if it is not. Text that was cut off is still an answer."""
    code, reason = code_of(response.error_code), code_of(response.finish_reason)
    empty = not essence(response.content)
    if code and code != _NO_CONTENT and (empty or not is_cut_off(code)):
        return Failure(code, response.error_message)
    return Failure(reason) if reason and is_block(reason, empty=empty) else None


def says_something(event: Any) -> bool:
    """False for checkpoints and changes of state, though ADK calls those final responses too."""
    moves_on = event.actions.escalate or event.actions.transfer_to_agent
    return bool(event.content or event.error_code or field(event, "output") is not None or moves_on)


def answered_ids(message: Any) -> set[str]:
    responses = (part.function_response for part in field(message, "parts") or ())
    return {each.id for each in responses if each and each.id and not each.will_continue}


def node_path(event: Any) -> str:
    return str(field(field(event, "node_info"), "path") or "")


def first_invocations(events: Sequence[Any]) -> dict[str, str]:
    """By invocation, the one that began its run. Older releases answer a request in a new one."""
    firsts: dict[str, str] = {}
    askers: dict[str, str] = {}
    for event in events:
        if (own := event.invocation_id) not in firsts:
            answers = answered_ids(event.content) if event.author == "user" else ()
            firsts[own] = next((askers[each] for each in answers if each in askers), own)
        askers.update(dict.fromkeys(event.long_running_tool_ids or (), firsts[own]))
    return firsts


def open_requests(events: Sequence[Any], invocation_id: str) -> list[Any]:
    """The events in which an invocation's run asked for something that it has not been given."""
    asked: dict[str, Any] = {}
    firsts = first_invocations(events)
    for event in (e for e in events if firsts[e.invocation_id] == firsts.get(invocation_id)):
        if event.author == "user":
            for call_id in answered_ids(event.content):
                asked.pop(call_id, None)
        else:
            asked.update(dict.fromkeys(event.long_running_tool_ids or (), event))
    return list(asked.values())


def confirmed_call(events: Sequence[Any], call_id: str) -> Any:
    """The call as it was shown to the person who confirmed it, if the session still has that."""
    asked = (call for event in reversed(events) for call in event.get_function_calls())
    shown = (field(call.args, "originalFunctionCall") for call in asked)
    return next((each for each in shown if field(each, "id") == call_id), None)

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
    return bool(event.content or event.error_code or event.output is not None or moves_on)


def answered_ids(message: Any) -> set[str]:
    responses = (part.function_response for part in field(message, "parts") or ())
    return {each.id for each in responses if each and each.id and not each.will_continue}


def open_requests(events: Sequence[Any], invocation_id: str) -> list[Any]:
    """The events in which an invocation asked for something that it has not been given."""
    asked: dict[str, Any] = {}
    for event in events:
        if event.invocation_id == invocation_id and event.author == "user":
            for call_id in answered_ids(event.content):
                asked.pop(call_id, None)
        elif event.invocation_id == invocation_id:
            asked.update(dict.fromkeys(event.long_running_tool_ids or (), event))
    return list(asked.values())

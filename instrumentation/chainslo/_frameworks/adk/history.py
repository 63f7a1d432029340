"""What a session's stored events say about its invocations, also those of other processes."""

from collections.abc import Sequence
from typing import Any


def open_requests(events: Sequence[Any], invocation_id: str) -> list[Any]:
    """The events in which an invocation asked for something that it has not been given."""
    asked: dict[str, Any] = {}
    for event in events:
        if event.invocation_id != invocation_id:
            continue
        if event.author == "user":
            for call_id in answered_ids(event.content):
                asked.pop(call_id, None)
        else:
            asked.update(dict.fromkeys(event.long_running_tool_ids or (), event))
    return list(asked.values())


def answered_ids(message: Any) -> set[str]:
    responses = (part.function_response for part in getattr(message, "parts", None) or ())
    return {each.id for each in responses if each and each.id and not each.will_continue}


def answered_nodes(events: Sequence[Any], message: Any) -> set[str]:
    """The paths of the nodes whose requests `message` answers."""
    if not (ids := answered_ids(message)):
        return set()
    return {
        event.node_info.path for event in events if ids & set(event.long_running_tool_ids or ())
    }


def has_ended(events: Sequence[Any], invocation_id: str, root: str) -> bool:
    return any(
        event.invocation_id == invocation_id and event.author == root and event.actions.end_of_agent
        for event in events
    )


def previous_invocation(events: Sequence[Any], invocation_id: str) -> str | None:
    others = (event.invocation_id for event in reversed(events) if event.author != "user")
    return next((other for other in others if other != invocation_id), None)

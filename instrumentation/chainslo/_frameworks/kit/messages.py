"""Reads messages in the forms that providers and frameworks use.

They come out as in OpenTelemetry's GenAI conventions: a role, and a list of parts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._judging.replies import is_json_data
from chainslo._tracker import UNKNOWN

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "model": "assistant"}
_SPEAKERS = ("user", "assistant", "system")
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_TOOL_CALLS = ("tool_use", "tool_call", "function_call")
_OTHER_FIELDS = ("audio", "function_call", "images", "parsed")
# These differ between two calls that say the same thing.
_IDS = frozenset({"id", "call_id", "tool_use_id", "index", "extras", "cache_control"})
_GEMINI_IDS = {
    "thought_signature": True,
    "executable_code": {"id"},
    "code_execution_result": {"id"},
}


def plain_text(message: Any) -> str | None:
    """The text of a dict that holds nothing else. Most messages are such, and this is quick."""
    if type(message) is not dict or message.get("role") not in _SPEAKERS:
        return None
    text = message.get("content")
    return text if type(text) is str and sum(map(bool, message.values())) == 2 and text else None


def role_of(message: Any) -> str:
    if type(message) is dict and (role := message.get("role")) in _SPEAKERS:
        return str(role)
    role = field(message, "role", "type") or "user"
    return _ROLES.get(role, str(role))


def conventional(message: Any) -> dict[str, object]:
    return {"role": role_of(message), "parts": _parts_of(message)}


def essence(message: Any) -> list[object]:
    """What a message says, without ids or reasoning, which is never worded the same way twice."""
    if text := plain_text(message):
        return [_text(text)]
    return [without_ids(part) for part in _parts_of(message) if part.get("type") not in _REASONING]


def text_of(message: Any) -> str:
    if text := plain_text(message):
        return text
    texts = [part["content"] for part in _parts_of(message) if part.get("type") == "text"]
    return "".join([text for text in texts if isinstance(text, str)])


def has_other_parts(reply: Any) -> bool:
    """Whether it holds a tool call, media or structured output."""
    extras = field(reply, "additional_kwargs")
    return any(field(holder, name) for holder in (reply, extras) for name in _OTHER_FIELDS) or any(
        not (part.get("type") in _REASONING or isinstance(part.get("content"), str))
        for part in _parts_of(reply)
    )


def has_malformed_call(reply: Any) -> bool:
    """Whether it asks for tools, and none of its calls can be read."""
    calls = field(reply, "tool_calls") or field(reply, "content")
    written = [field(field(call, "function") or call, "arguments") for call in _listed(calls)]
    written = [each for each in written if each is not None]
    if written and all(
        isinstance(each, str) and each and not is_json_data(each) for each in written
    ):
        return True
    return bool(field(reply, "invalid_tool_calls")) and not field(reply, "tool_calls")


def tool_names(tools: Any) -> list[str]:
    """The names in a request's list of tools."""
    declared = [
        each
        for tool in _listed(tools)
        for each in field(tool, "function_declarations")
        or [field(tool, "function", "toolSpec") or tool]
    ]
    return [name for each in declared if isinstance(name := field(each, "name"), str)]


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def system_of(prompt: Sequence[Any]) -> object:
    contents = (field(message, "content") for message in prompt if role_of(message) == "system")
    return [without_ids(content) for content in contents] or UNKNOWN


def newest_of(prompt: Sequence[Any], *, with_last_reply: bool) -> object:
    """Everything since the model last spoke: one turn may hold the results of several tools."""
    newest: list[object] = []
    for message in reversed(prompt):
        role = role_of(message)
        if role == "assistant" and newest and not with_last_reply:
            break
        if role != "system":
            newest.append(essence(message))
        if role == "assistant" and with_last_reply:
            break
    return newest or UNKNOWN


def without_ids(content: Any) -> object:
    """A part or a list of parts without its ids. Any other data stays as it is."""
    if isinstance(content, list) and all(map(_is_part, content)):
        return [without_ids(part) for part in content]
    if not _is_part(content):
        return content
    kept = {key: value for key, value in content.items() if key not in _IDS}
    if isinstance(kept.get("response"), list):
        kept["response"] = without_ids(kept["response"])
    return kept


def _is_part(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def _parts_of(message: Any) -> list[Mapping[str, Any]]:
    content = message if isinstance(message, str) else field(message, "content", "parts")
    calls = field(message, "tool_calls")
    if role_of(message) == "tool" and not _are_results(content):
        return [_tool_result(field(message, "tool_call_id"), content)]
    if isinstance(content, list):
        parts = [_part(item) for item in content if not field(item, "thought")]
    else:
        parts = [_text(content)]
    if calls is not None:  # the content may hold the same calls, in the provider's own form
        parts = [part for part in parts if part.get("type") not in _TOOL_CALLS]
    return [part for part in (*parts, *map(_part, calls or ())) if part not in _BLANKS]


def _are_results(content: object) -> bool:
    kinds = [field(part, "type") for part in content] if isinstance(content, list) else []
    return "tool_call_response" in kinds


def _part(item: Any) -> Mapping[str, Any]:
    if isinstance(text := item if isinstance(item, str) else field(item, "text"), str):
        return _text(text)
    if result := field(item, "function_response"):
        return _tool_result(field(result, "id"), field(result, "response"))
    # OpenAI has the call under `function`, Gemini under `function_call`, and others in the item.
    call = field(item, "function", "function_call") or item
    name, arguments = field(call, "name"), field(call, "arguments", "args", "input")
    if isinstance(name, str) and (call is not item or arguments is not None):
        call_id = field(item, "call_id", "id", "toolUseId") or field(call, "id")
        return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    if hasattr(type(item), "model_dump"):
        item = item.model_dump(exclude_none=True, exclude=_GEMINI_IDS)
    return item if isinstance(item, Mapping) else _text(item)


def _text(content: object) -> dict[str, object]:
    return {"type": "text", "content": content}


def _tool_result(call_id: object, response: object) -> dict[str, object]:
    return {"type": "tool_call_response", "id": call_id, "response": response}


_BLANKS = (_text(""), _text(None))

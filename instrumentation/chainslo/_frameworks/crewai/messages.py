"""Reads CrewAI's prompts, which are lists of dicts, and its models' answers."""

from collections.abc import Mapping
from typing import Any

from chainslo._tracker import UNKNOWN


def system_of(prompt: Any) -> object:
    return [each.get("content") for each in _listed(prompt) if _is(each, "system")] or UNKNOWN


def newest_of(prompt: Any) -> object:
    """Everything from the model's last turn on, without the ids of tool calls.

    That turn is included: without native tool calls, CrewAI appends the tool's result to it.
    """
    newest = []
    for message in reversed(_listed(prompt)):
        if not _is(message, "system"):
            newest.append(message.get("content"))
        if _is(message, "assistant"):
            break
    return newest or UNKNOWN


def essence(answer: Any) -> object:
    calls = _tool_calls(answer)
    return [(call["name"], call["arguments"]) for call in calls] if calls else answer


def conventional(prompt: Any) -> object:
    """A prompt in the form of the GenAI conventions, for users who capture content."""
    return [_conventional(each) for each in _listed(prompt) if not _is(each, "system")] or UNKNOWN


def conventional_answer(answer: Any) -> object:
    return [{"role": "assistant", "parts": _tool_calls(answer) or [_text(answer)]}]


def _conventional(message: Mapping[str, Any]) -> dict[str, object]:
    content = message.get("content")
    parts: list[object]
    if _is(message, "tool"):
        call_id = message.get("tool_call_id")
        parts = [{"type": "tool_call_response", "id": call_id, "response": content}]
    else:
        parts = list(content) if isinstance(content, list) else [_text(content)] if content else []
    return {"role": message.get("role"), "parts": parts + _tool_calls(message.get("tool_calls"))}


def _text(content: object) -> dict[str, object]:
    return {"type": "text", "content": content}


def _listed(prompt: Any) -> list[Mapping[str, Any]]:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    is_readable = isinstance(prompt, list) and all(isinstance(each, Mapping) for each in prompt)
    return prompt if is_readable else []


def _is(message: Mapping[str, Any], role: str) -> bool:
    return message.get("role") == role


def _tool_calls(answer: Any) -> list[Any]:
    """Each provider has its own form: OpenAI's `function`, Gemini's `function_call`, or flat."""
    calls = []
    for item in answer if isinstance(answer, list) else ():
        call = _field(item, "function", "function_call") or item
        if not isinstance(name := _field(call, "name"), str):
            return []
        call_id = _field(item, "call_id", "id", "toolUseId")
        arguments = _field(call, "arguments", "args", "input")
        calls.append({"type": "tool_call", "id": call_id, "name": name, "arguments": arguments})
    return calls


def _field(item: Any, *names: str) -> Any:
    values = (item.get(n) if isinstance(item, Mapping) else getattr(item, n, None) for n in names)
    return next((value for value in values if value is not None), None)

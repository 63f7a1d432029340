"""Reads ADK's requests, responses and events. An event is a response with more fields."""

from collections.abc import Iterable, Sequence
from typing import Any

from chainslo._tracker import UNKNOWN, Failure, Usage, is_block

_TRUNCATED = "MAX_TOKENS"
# These differ between two calls that say the same thing.
_VOLATILE = {
    "thought_signature": True,
    "function_call": {"id"},
    "function_response": {"id"},
    "executable_code": {"id"},
    "code_execution_result": {"id"},
}


def code_of(code: object) -> str | None:
    return None if code is None else str(getattr(code, "value", code))


def parts_of(content: Any) -> list[Any]:
    """What was said aloud. Reasoning is never worded the same way twice."""
    return [part for part in getattr(content, "parts", None) or () if not part.thought]


def failure_in(response: Any) -> Failure | None:
    """Why a response is of no use, if it is not. Text that was cut off is still an answer."""
    code, reason = code_of(response.error_code), code_of(response.finish_reason)
    empty = all(part.text is not None and not part.text for part in parts_of(response.content))
    if code and (code != _TRUNCATED or empty):
        return Failure(code, response.error_message)
    return Failure(reason) if reason and is_block(reason, empty=empty) else None


def says_something(event: Any) -> bool:
    """False for checkpoints and changes of state, though ADK calls those final responses too."""
    actions = event.actions
    return bool(
        event.content
        or event.error_code
        or event.output is not None
        or actions.escalate
        or actions.transfer_to_agent
    )


def usage_of(response: Any) -> Usage | None:
    if (counts := response.usage_metadata) is None:
        return None
    input_tokens = (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0)
    output_tokens, thoughts = counts.candidates_token_count or 0, counts.thoughts_token_count
    # Gemini counts thoughts beside the candidates, and LiteLLM inside them; the total tells.
    if thoughts and input_tokens + output_tokens != counts.total_token_count:
        output_tokens += thoughts
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=counts.cached_content_token_count,
        cache_write_tokens=getattr(response, "cache_creation_token_count", None)
        or getattr(counts, "cache_creation_input_tokens", None),
        reasoning_tokens=thoughts,
    )


def essence(parts: Iterable[Any]) -> list[object]:
    return [part.model_dump(exclude_none=True, exclude=_VOLATILE) for part in parts]


def newest_of(contents: Sequence[Any]) -> object:
    """Everything since the model last spoke: one turn may hold the results of several tools."""
    newest: list[object] = []
    for content in reversed(contents):
        if newest and content.role == "model":
            break
        newest.append(essence(parts_of(content)))
    return newest or UNKNOWN


def conventional(role: str | None, parts: Iterable[Any]) -> dict[str, object]:
    """A message in the form of the GenAI conventions, for users who capture content."""
    return {"role": "assistant" if role == "model" else "user", "parts": list(map(_part, parts))}


def _part(part: Any) -> object:
    if part.text is not None:
        return {"type": "text", "content": part.text}
    if call := part.function_call:
        return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args}
    if result := part.function_response:
        return {"type": "tool_call_response", "id": result.id, "response": result.response}
    return essence([part])[0]

"""Reads LangChain's messages and model results."""

from collections.abc import Mapping, Sequence
from typing import Any

from chainslo._tracker import UNKNOWN, Usage

# LangChain's names for providers, where the GenAI conventions have another.
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral",
    "xai": "x_ai",
}
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
# Parts of a content block that differ between two calls that say the same thing.
_VOLATILE_KEYS = frozenset({"id", "call_id", "tool_use_id", "index", "extras", "cache_control"})
# Tool calls are read from the message itself, and reasoning is never worded the same way twice.
_SKIPPED_BLOCKS = frozenset(
    {"tool_use", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning"}
)


def provider_of(metadata: Mapping[str, Any]) -> str | None:
    name = metadata.get("ls_provider")
    return _PROVIDERS.get(name, name) if isinstance(name, str) else None


def system_of(messages: Sequence[Any]) -> object:
    return [essence(message.content) for message in messages if message.type == "system"] or UNKNOWN


def newest_of(messages: Sequence[Any]) -> object:
    """Everything since the model last spoke: one turn may hold the results of several tools."""
    newest: list[object] = []
    for message in reversed(messages):
        if newest and _ROLES.get(message.type) == "assistant":
            break
        if message.type != "system":
            newest.append(essence(message))
    return newest if messages else UNKNOWN


def essence(value: Any) -> object:
    """What a message, a tool's result or their content says, without any ids."""
    if _is_message(value):
        calls = [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]
        return [essence(value.content), calls] if calls else essence(value.content)
    if isinstance(value, list) and all(map(_is_block, value)):
        return [
            {key: item for key, item in block.items() if key not in _VOLATILE_KEYS}
            for block in value
            if block["type"] not in _SKIPPED_BLOCKS
        ]
    return value


def result_of(output: Any) -> object:
    """A tool's result, from its message or from the `Command` that it returned."""
    if _is_message(output):
        # In a tool's own data, unlike in content blocks, an id is part of what it says.
        content = output.content
        made_up = isinstance(content, list) and all(
            _is_block(block) and str(block.get("id", "lc_")).startswith("lc_") for block in content
        )
        return essence(content) if made_up else content
    if type(output).__name__ == "Command" and isinstance(output.update, dict):
        update = dict(output.update)
        if isinstance(update.get("messages"), list):
            update["messages"] = [essence(message) for message in update["messages"]]
        return {"goto": output.goto, "update": update}
    return output


def conventional(message: Any) -> dict[str, object]:
    """A message in the form of the GenAI conventions, for users who capture content."""
    content = message.content
    parts: list[object]
    if message.type == "tool":
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": content}]
    else:
        blocks = content if isinstance(content, list) else [content] if content else []
        parts = [_part(block) for block in blocks]
    parts += [
        {"type": "tool_call", "id": call.get("id"), "name": call["name"], "arguments": call["args"]}
        for call in getattr(message, "tool_calls", ())
    ]
    return {"role": _ROLES.get(message.type, message.type), "parts": parts}


def _part(block: Any) -> object:
    if isinstance(block, str):
        return {"type": "text", "content": block}
    return _part(block.get("text", "")) if block.get("type") == "text" else block


def _is_message(value: Any) -> bool:
    return hasattr(type(value), "pretty_repr") and hasattr(value, "content")


def _is_block(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


class Reply:
    """One model call's `LLMResult`."""

    def __init__(self, result: Any) -> None:
        self._generations = [generation for group in result.generations for generation in group]
        self.messages = [each.message for each in self._generations if hasattr(each, "message")]
        self._output = result.llm_output or {}
        # Each of several choices repeats the whole call's usage.
        first = self.messages[0] if self.messages else None
        self._usage = getattr(first, "usage_metadata", None) or {}

    @property
    def is_cached(self) -> bool:
        return bool(self._usage.get("total_cost") == 0)

    @property
    def is_empty(self) -> bool:
        if self.messages:
            return not any(map(essence, self.messages))
        return not any(generation.text for generation in self._generations)

    @property
    def output(self) -> object:
        return [essence(getattr(each, "message", each.text)) for each in self._generations]

    @property
    def model(self) -> str | None:
        sources = [self._details(each) for each in self._generations[:1]] + [self._output]
        names = (source.get(key) for source in sources for key in ("model_name", "model"))
        return next((name for name in names if name and isinstance(name, str)), None)

    @property
    def finish_reasons(self) -> list[str]:
        reasons = []
        for generation in self._generations:
            details = self._details(generation)
            reason = next((details[key] for key in _FINISH_KEYS if details.get(key)), None)
            # OpenAI's Responses API has no finish reason, only why an answer is incomplete.
            reason = reason or (details.get("incomplete_details") or {}).get("reason")
            if reason:
                reasons.append(str(getattr(reason, "name", reason)))
        return reasons

    @property
    def usage(self) -> Usage | None:
        if self._usage:
            return _standard_usage(self._usage)
        counts = self._output.get("token_usage")
        if isinstance(counts, Mapping):
            return Usage(counts.get("prompt_tokens"), counts.get("completion_tokens"))
        return None

    @staticmethod
    def _details(generation: Any) -> dict[str, Any]:
        message = getattr(generation, "message", None)
        return {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}


def _standard_usage(usage: Mapping[str, Any]) -> Usage:
    inputs = usage.get("input_token_details") or {}
    input_tokens, output_tokens = usage.get("input_tokens"), usage.get("output_tokens")
    reasoning = _detail(usage.get("output_token_details") or {}, "reasoning")
    # Some providers count reasoning beside the output rather than in it; the total tells.
    if reasoning and (input_tokens or 0) + (output_tokens or 0) + reasoning == usage.get(
        "total_tokens"
    ):
        output_tokens = (output_tokens or 0) + reasoning
    # Anthropic's writes may be given only by lifetime, with the sum left at zero.
    for_an_hour = inputs.get("ephemeral_1h_input_tokens")
    by_lifetime = (inputs.get("ephemeral_5m_input_tokens") or 0) + (for_an_hour or 0)
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=_detail(inputs, "cache_read"),
        cache_write_tokens=_detail(inputs, "cache_creation") or by_lifetime or None,
        cache_write_1h_tokens=for_an_hour or None,
        reasoning_tokens=reasoning,
    )


def _detail(details: Mapping[str, Any], name: str) -> int | None:
    """OpenAI's service tiers put their own name first, as in `priority_cache_read`."""
    return next((count for key, count in details.items() if key.endswith(name) and count), None)

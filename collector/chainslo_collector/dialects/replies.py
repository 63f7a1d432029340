"""Reads a model's reply in order to judge it. Nothing of its text is kept."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from chainslo._judging.endings import is_block
from chainslo._judging.replies import flaw_of_reply
from chainslo._judging.values import Attributes, as_count, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects.fingerprints import HIDDEN, parsed

_CALLS_FOLLOW = ("tool_calls", "tool_call", "tool_use", "function_call")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "reasoningContent")
_TEXT_FIELDS = ("role", "content", "reasoning", "reasoning_content", "reasoning_details")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# A reply that was billed for more text than this, and shows none, was not recorded in full.
_MOST_TOKENS_OF_NOTHING = 64
_LONGEST_REMEMBERED = 50_000


class Reply(NamedTuple):
    """What a span shows of the reply."""

    text: str | None = None
    """None if it is not known."""

    has_other_parts: bool = False
    has_malformed_call: bool = False
    has_thoughts: bool = False
    finish_reason: object = None


NOT_SHOWN = Reply()


def of_parts(parts: Iterable[Any], finish_reason: object = None) -> Reply:
    """Read GenAI message parts, or the blocks of LangChain, Gemini or Bedrock."""
    texts: list[object] = []
    other = malformed = thoughts = False
    for part in parts:
        if not isinstance(part, dict):
            texts.append(part)
        elif part.get("type") in _THOUGHTS or part.get("thought") is True:
            thoughts = True
        elif part.get("type", "text" if "text" in part else None) == "text":
            texts.append(part.get("content", part.get("text")))
        else:
            other = True
            malformed |= part.get("type") == "tool_call" and _is_malformed(part.get("arguments"))
    shown = [text for text in texts if isinstance(text, str) and text not in HIDDEN]
    text = "".join(shown) if len(shown) == len(texts) else None
    return Reply(text, other, malformed, thoughts, finish_reason)


def of_messages(output: object) -> Reply:
    """Read `gen_ai.output.messages`."""
    messages = parsed(output)
    if not (isinstance(messages, list) and messages):
        return NOT_SHOWN
    reason = parsed(messages, -1, "finish_reason")
    each = [parsed(message, "parts") for message in messages]
    if not all(isinstance(parts, list) for parts in each):
        return Reply(finish_reason=reason)
    return of_parts((part for parts in each for part in parts), reason)


def of_flattened(messages: list[Attributes | None]) -> Reply:
    """Read OpenInference's or OpenLLMetry's messages. A role alone may be a hidden reply."""
    parts: list[Any] = []
    reason = None
    for message in messages:
        if message is None:
            return NOT_SHOWN
        reason = message.get("finish_reason")
        for key, value in message.items():
            field = key.rpartition(".")[2]
            if field == "arguments":
                parts.append({"type": "tool_call", "arguments": value})
            elif field in ("content", "text"):
                parts.append(value)
            elif field not in ("role", "finish_reason") and value != "text":
                parts.append({"type": field})
    return of_parts(parts, reason) if parts else Reply(finish_reason=reason)


def of_completion(response: object) -> Reply | None:
    """Read a whole response of OpenAI's chat API, which most gateways speak too."""
    choice = parsed(response, "choices", 0)
    message = parsed(choice, "message")
    if not isinstance(message, dict):
        return None
    content = message.get("content") or ""
    reply = of_parts(content if isinstance(content, list) else [content])
    other = any(value for key, value in message.items() if key not in _TEXT_FIELDS)
    return reply._replace(
        has_other_parts=reply.has_other_parts or other,
        finish_reason=parsed(choice, "finish_reason"),
    )


def judge(
    reply: Reply, finish_reason: object, attributes: Attributes, outputs: int, reasoning: int
) -> tuple[str, str]:
    """Return why the provider withheld the answer, if it did, and the reply's flaw."""
    # As in `FinishReason.MAX_TOKENS` and `content-filter`.
    reason = as_name(finish_reason or reply.finish_reason).rpartition(".")[2]
    reason = reason.lower().replace("-", "_")
    if is_block(reason, empty=False):
        return reason.upper(), ""
    text = reply.text
    if text == "" and outputs - reasoning > _MOST_TOKENS_OF_NOTHING and not reply.has_thoughts:
        text = None
    other = reply.has_other_parts or reason in _CALLS_FOLLOW
    flaw = flaw_of_reply(
        reason,
        text,
        has_other_parts=other,
        has_malformed_call=reply.has_malformed_call,
        # A reply that stopped at the limit is as long as the limit.
        max_tokens=_limit(attributes) or (None if "context" in reason else outputs),
        tools=_tool_names(attributes) if text and not other else (),
    )
    if flaw and text == "" and not other and is_block(reason, empty=True):
        return reason.upper(), ""
    return "", str(flaw)


def _is_malformed(arguments: object) -> bool:
    """Text that does not begin as JSON is what a free-form tool takes."""
    return isinstance(arguments, str) and arguments[:1] == "{" and parsed(arguments) is None


def _limit(attributes: Attributes) -> int | None:
    if Attribute.MAX_TOKENS in attributes:
        return as_count(attributes[Attribute.MAX_TOKENS])
    parameters = attributes.get("llm.invocation_parameters")
    if not (isinstance(parameters, str) and "max_" in parameters):
        return None
    parameters = parsed(parameters)
    return next(filter(None, (as_count(parsed(parameters, key)) for key in _LIMITS)), None)


def _tool_names(attributes: Attributes) -> list[str]:
    definitions = [attributes.get("gen_ai.tool.definitions")]
    while schema := attributes.get(f"llm.tools.{len(definitions) - 1}.tool.json_schema"):
        definitions.append(schema)
    return [
        name
        for each in filter(None, definitions)
        for name in (_remembered_names if _is_short(each) else _names)(each)
    ]


def _is_short(definitions: object) -> bool:
    return isinstance(definitions, str) and len(definitions) <= _LONGEST_REMEMBERED


def _names(definitions: object) -> list[str]:
    tools = parsed(definitions)
    names = (
        parsed(tool, "name") or parsed(tool, "function", "name")
        for tool in (tools if isinstance(tools, list) else [tools])
    )
    return [name for name in names if isinstance(name, str)]


_remembered_names = lru_cache(maxsize=256)(_names)

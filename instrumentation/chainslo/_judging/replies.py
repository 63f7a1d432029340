"""What is wrong with one reply of a model. It matters only if the run hands that reply back."""

import json
import re
from collections.abc import Collection

from chainslo._judging.endings import is_broken_off, is_cut_off
from chainslo._judging.vocabulary import Ending

# A limit this low asks for a word or a label, and is meant to be reached.
_LABEL_TOKENS = 16
_FENCE = re.compile(r"\A```\w*\s*|\s*```\Z")
_NAME = r"""(?:functions\.|default_api\.)?([\w.-]+)"""
_JSON_CALL = (
    r'\[?\s*\{(?:\s*"type":\s*"\w+",)?(?:\s*"function":\s*\{)?\s*'
    rf'"(?:name|tool|action)":\s*"{_NAME}",\s*"(?:arguments|parameters|args|input|action_input)"'
)
# The ways in which models write a call as text. Prose that only mentions a tool is none of them.
_WRITTEN_CALLS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?:\A|\n)Action: *([^\n]{1,100}?)\s*(?:/ )?Action Input:(?!.*Final Answer:)",
        rf"(?:\A|<tool_call>\s*|<\|python_tag\|>|\[TOOL_CALLS\]\s*){_JSON_CALL}",
        rf"""(?:\A|\n|>)\s*<(?:function=|(?:\w+:)?invoke name="){_NAME}""",
        rf"\A(?:print\(|\[)?{_NAME}\([^\n]*\)\]?\Z",
    )
]


def flaw_of_reply(
    finish_reason: str | None,
    text: str | None = None,
    *,
    has_other_parts: bool = False,
    has_malformed_call: bool = False,
    max_tokens: int | None = None,
    tools: Collection[str] = (),
) -> str:
    """Return an `Ending`, or nothing for a sound reply.

    Args:
        text: None if it is not known.
        has_other_parts: It holds a tool call, media or structured output.
        tools: The names of those that the model could have called.
    """
    if has_malformed_call or (text and tools and not has_other_parts and _calls(text, tools)):
        return Ending.BROKEN_TOOL_CALL
    if is_broken_off(finish_reason):
        return Ending.BROKEN_ANSWER
    if has_other_parts:
        return ""
    if is_cut_off(finish_reason):
        is_label = max_tokens is not None and 0 < max_tokens <= _LABEL_TOKENS
        return "" if is_label or (text and is_json_data(text)) else Ending.ANSWER_CUT_OFF
    return Ending.EMPTY_ANSWER if text is not None and not text.strip() else ""


def is_aside(size: int, longest_before: int) -> bool:
    """A reply that is much shorter than an earlier one is a title or a summary, not the answer."""
    return size * 2 < longest_before


def is_json_data(text: str) -> bool:
    try:
        return isinstance(json.loads(_FENCE.sub("", text.strip())), dict | list)
    except (ValueError, RecursionError):
        return False


def _calls(text: str, tools: Collection[str]) -> bool:
    # A call comes at the end of a reply, and a pattern is slow on a long one.
    bare = _FENCE.sub("", text[-8000:].strip())
    written = [found[1] for pattern in _WRITTEN_CALLS if (found := pattern.search(bare))]
    return bool(written) and not set(map(_spelling, written)).isdisjoint(map(_spelling, tools))


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()

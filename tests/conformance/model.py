"""A scripted model on loopback. Frameworks reach it through their real clients."""

import json
from contextlib import contextmanager
from typing import NamedTuple

from tests.instrumentation.provider import USAGE, completion, provider

MODEL = "gpt-4o-mini"


class Say(NamedTuple):
    text: str = "done"
    finish: str = "stop"


class Use(NamedTuple):
    tool: str = "lookup"
    arguments: dict | None = None


def uses(key):
    return Use("lookup", {"key": str(key)})


@contextmanager
def model(*script):
    """Each entry is a `Say`, a `Use`, an HTTP status, or a function that returns one.

    The last is repeated. With its tools taken away, the model says what it can.
    """

    def reply():
        request = server.requests[-1]
        entry = script[min(len(server.requests), len(script)) - 1]
        entry = entry() if callable(entry) else entry
        if isinstance(entry, int):
            return entry
        if "contents" in request:
            return _gemini(entry, is_stream="stream" in server.path)
        return _openai(entry, request)

    with provider(reply) as server:
        yield server


def _openai(entry, request):
    names = [tool["function"]["name"] for tool in request.get("tools") or ()]
    is_react = not names and "Final Answer:" in json.dumps(request["messages"])
    if isinstance(entry, Use) and is_react:
        entry = Say(f"Action: {entry.tool}\nAction Input: {json.dumps(entry.arguments or {})}")
    elif isinstance(entry, Say) and is_react and entry.text:
        entry = entry._replace(text=f"Final Answer: {entry.text}")
    elif isinstance(entry, Use) and (not names or request.get("tool_choice") == "none"):
        entry = Say("This is all that I found.")
    if isinstance(entry, Say):
        whole = completion(*entry)
    else:
        name = next((each for each in names if each.endswith(entry.tool)), entry.tool)
        function = {"name": name, "arguments": json.dumps(entry.arguments or {})}
        whole = completion([{"type": "function", "function": function}])
    return _chunks(whole) if request.get("stream") else whole


def _chunks(whole):
    [choice], head = whole["choices"], {**whole, "object": "chat.completion.chunk", "usage": None}
    text, calls = choice["message"].get("content"), choice["message"].get("tool_calls")
    deltas = [{"tool_calls": [{**calls[0], "index": 0}]}] if calls else []
    deltas += [{"content": piece} for piece in (text[:2], text[2:])] if text is not None else []
    choices = [{"index": 0, "delta": {"role": "assistant", **delta}} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    return [*({**head, "choices": [c]} for c in choices), {**head, "choices": [], "usage": USAGE}]


def _gemini(entry, is_stream):
    if isinstance(entry, Use):
        part, finish = {"functionCall": {"name": entry.tool, "args": entry.arguments}}, "stop"
    else:
        part, finish = {"text": entry.text}, entry.finish
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}[finish]
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 200, "cachedContentTokenCount": 400}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": reason}],
        "usageMetadata": {**counts, "totalTokenCount": 1200},
    }
    return [whole] if is_stream else whole

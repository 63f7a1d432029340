"""Cuts captured content to size. The end is kept, since that is where a run goes wrong."""

import json
from contextlib import suppress

_MARK = "[chainslo cut the start of this]"
_CUT_MESSAGES = json.dumps({"role": "chainslo", "parts": [{"type": "text", "content": _MARK}]})


def fitted(text: str, most_bytes: int) -> str:
    """A list of messages loses its oldest, and stays JSON, if its last one fits."""
    if len(text) * 4 <= most_bytes or len(whole := text.encode(errors="replace")) <= most_bytes:
        return text
    kept: list[str] = []
    room = most_bytes - len(_CUT_MESSAGES) - len("[]")
    for message in reversed(_messages(text)):
        written = json.dumps(message, ensure_ascii=False)
        if (room := room - len(written.encode(errors="replace")) - len(",")) < 0:
            break
        kept.append(written)
    if kept:
        return f"[{','.join([_CUT_MESSAGES, *reversed(kept)])}]"
    return _MARK + whole[len(_MARK) - most_bytes :].decode(errors="ignore")


def _messages(text: str) -> list[object]:
    with suppress(ValueError, RecursionError):
        value = json.loads(text) if text.startswith("[") else []
        if all(isinstance(each, dict) and "role" in each for each in value):
            return value
    return []

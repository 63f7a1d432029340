"""A model call in a framework that has message classes of its own.

Its adapter turns each message into a role and parts. A part is a text, or one of those made here.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._tracker import Scope

Message = dict[str, Any]

REASONING = {"type": "reasoning"}
MEDIA = {"type": "media"}


def message(role: str, parts: Iterable[object]) -> Message:
    return {"role": role, "content": [part for part in parts if part is not None]}


def call_part(call_id: object, name: object, arguments: object) -> Message:
    return {"type": "tool_call", "id": call_id, "name": name or "", "arguments": arguments or ""}


def result_part(call_id: object, response: object) -> Message:
    return {"type": "tool_call_response", "id": call_id, "response": response}


def prompt_of(
    scope: Scope, history: Sequence[Any], convert: Callable[[Any], Message]
) -> list[Message]:
    """Unless content is captured, only the newest turn is read, so a long run stays cheap."""
    prompt: list[Message] = []
    for each in reversed(history):
        prompt.append(convert(each))
        is_older = prompt[-1]["role"] == "assistant" and len(prompt) > 1
        if is_older and not scope.attempt.captures_content:
            break
    return prompt[::-1]


class ReplyObserver(ModelObserver):
    def reply(
        self,
        parts: Iterable[object],
        finish_reason: object = None,
        *,
        is_stream: bool = False,
        replayed: bool = False,
    ) -> None:
        """End the call. Frameworks drop or rename the finish reason, so the provider's wins."""
        seen = self.witness
        if seen is not None and seen.failure is not None:
            self.fail(seen.failure)
            self.scope.swallowed()
            return
        reason = field(seen, "finish_reason") or field(finish_reason, "value") or finish_reason
        self.answer(
            [message("assistant", parts)],
            [str(reason)] if reason else [],
            blocked=seen.blocked if seen else None,
            replayed=replayed,
            broke_off=bool(is_stream and seen and seen.must_finish and not seen.finish_reason),
        )


class StreamedParts:
    """Joins the pieces of a streamed reply."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._others: list[Message] = []

    def add(self, parts: Iterable[object]) -> None:
        for part in parts:
            if isinstance(part, str):
                self._texts.append(part)
            elif isinstance(part, dict):
                self._add_other(part)

    def _add_other(self, part: Message) -> None:
        last = self._others[-1] if self._others else {}
        if part["type"] != "tool_call" or last.get("type") != "tool_call":
            self._others += [] if part == last else [dict(part)]
        elif part["name"] and part["id"] != last["id"]:
            self._others.append(dict(part))
        elif isinstance(part["arguments"], str) and isinstance(last["arguments"], str):
            last["arguments"] += part["arguments"]

    def whole(self) -> list[object]:
        return ["".join(self._texts), *self._others]

"""Reads OpenAI's chat completions and responses, which many other providers copy."""

from typing import Any

from chainslo._frameworks.clients.readers import ResponseReader
from chainslo._frameworks.kit.fields import field

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ChatReader(ResponseReader):
    must_finish = reads_replies = True

    def read(self, response: dict[str, Any]) -> None:
        self.read_usage(response)
        if response.get("error"):  # Gateways send some errors with the status 200.
            self.fail(response["error"])
        for choice in response.get("choices") or ():
            reply = choice.get("message") or {"role": "assistant", "content": choice.get("text")}
            self.replies.append(reply)
            self.finish_reason = self.finish_reason or choice.get("finish_reason")
            self.blocked = "refusal" if reply.get("refusal") else None

    def read_event(self, event: dict[str, Any]) -> None:
        self.read_usage(event)
        if event.get("error"):
            self.fail(event["error"])
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            delta = choice.get("delta") or {}
            self.add_text(delta.get("content") or choice.get("text"))
            for call in delta.get("tool_calls") or ():
                function = call.get("function") or {}
                self.add_call(call.get("index"), function.get("name"), function.get("arguments"))
            if not self._others and any(map(delta.get, ("audio", "images", "function_call"))):
                self.add_other({"type": "media"})
            self.blocked = "refusal" if delta.get("refusal") else self.blocked
            self.finish_reason = choice.get("finish_reason") or self.finish_reason


class ResponsesReader(ResponseReader):
    must_finish = reads_replies = True

    def read(self, response: dict[str, Any]) -> None:
        self.read_usage(response)
        status = response.get("status") or "completed"
        if status == "failed":
            self.fail(response.get("error"))
        if status in ("queued", "in_progress"):  # It runs in the background, so it is unpriced.
            return
        self.finish_reason = (response.get("incomplete_details") or {}).get("reason") or status
        parts = output_parts(response.get("output"))
        self.blocked = "refusal" if any(part.get("type") == "refusal" for part in parts) else None
        self.replies = [{"role": "assistant", "content": parts}]

    def read_event(self, event: dict[str, Any]) -> None:
        if event.get("type") in _LAST_EVENTS:
            self.read(event["response"])
            self.is_whole = True
        elif event.get("type") == "error":
            self.fail(event.get("error") or event)


def output_parts(output: Any) -> list[Any]:
    """The `output` of a response, as the parts of one message."""
    return [
        part
        for item in output or ()
        for part in (field(item, "content") or () if field(item, "type") == "message" else [item])
    ]


def as_messages(given: Any) -> Any:
    """The `input` of a response, whose tool calls and results are items with no role."""
    return [_message(item) for item in given] if isinstance(given, list) else given


def _message(item: Any) -> Any:
    if not isinstance(item, dict) or "role" in item:
        return item
    if str(item.get("type")).endswith("_output"):
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    return {"role": "assistant", "content": [item]}
